"""The table of the step that each kind of event takes, and the loop that applies it."""

from collections.abc import Callable, Iterable
from typing import Any

from condor_ledger.events import model as events
from condor_ledger.record import unread
from condor_ledger.record.fold import ads, endings, history_steps, progress
from condor_ledger.record.model import Job
from condor_ledger.record.observations import OBSERVATIONS, Acted, Checked, LeftQueue, Observed, Stalled

# A step that can revise an attempt before the last returns the indexes of those that it has.
_STEPS: dict[type[events.Event], Callable[[Job, Any], list[int] | None]] = {
    events.Submit: progress.submit,
    events.Execute: progress.execute,
    events.ExecutableError: endings.executable_error,
    events.Checkpointed: progress.checkpointed,
    events.Evicted: endings.evicted,
    events.Terminated: endings.terminated,
    events.ImageSize: progress.image_size,
    events.ShadowException: endings.shadow_exception,
    events.Aborted: endings.aborted,
    events.Suspended: progress.suspended,
    events.Unsuspended: progress.unsuspended,
    events.Held: endings.held,
    events.Released: endings.released,
    events.NodeExecute: progress.node_execute,
    events.NodeTerminated: endings.node_terminated,
    events.PostScriptTerminated: endings.post_script_terminated,
    events.RemoteError: endings.remote_error,
    events.Disconnected: progress.disconnected,
    events.Reconnected: progress.reconnected,
    events.ReconnectFailed: endings.reconnect_failed,
    events.GridSubmit: progress.grid_submit,
    events.JobAdInformation: ads.job_ad_information,
    events.AttributeUpdate: ads.attribute_update,
    events.FileTransfer: progress.file_transfer,
    events.CommonFiles: progress.common_files,
    events.Other: progress.other,
    Observed: ads.observed,
    LeftQueue: ads.left_queue,
    Acted: ads.acted,
    Checked: unread.checked,
    Stalled: ads.stalled,
    history_steps.Opened: history_steps.opened,
    history_steps.Started: history_steps.started,
    history_steps.Saved: history_steps.saved,
    history_steps.Ended: history_steps.ended,
    history_steps.Left: history_steps.left,
}
_NOT_LOGGED = OBSERVATIONS | {kind for kind in _STEPS if issubclass(kind, history_steps.FromHistory)}
# A transfer of common files can outlast the job that prompted it.
_NO_SIGNS_OF_LIFE = OBSERVATIONS | {events.CommonFiles}


def fold(job: Job, sequence: Iterable[events.Event], *, trusted: bool = True) -> int:
    """Returns the index of the first attempt that may have changed."""
    first_changed = len(job.attempts) - 1 if job.attempts else 0
    for event in sequence:
        before = job.running
        kind = type(event)
        if before is not None and before.inferred and kind not in _NOT_LOGGED:
            unread.note_logging(before, event)
        if (job.gaps or job.submitted_at is None) and kind not in _NOT_LOGGED:
            unread.before_event(job, event)
        if (step := _STEPS.get(kind)) and (revised := step(job, event)):
            first_changed = min(first_changed, *revised)
        if kind in _NO_SIGNS_OF_LIFE:
            continue  # it must not pass for the log's last word
        time, running = event.time, job.running
        if time > job.last_seen_at:
            job.last_seen_at = time
        if running is not None and time > running.last_seen_at:
            running.last_seen_at = time
        if not trusted:
            job.trusted = False
            for attempt in (before, *job.attempts[-1:]):
                if attempt is not None:
                    attempt.trusted = False
    return first_changed
