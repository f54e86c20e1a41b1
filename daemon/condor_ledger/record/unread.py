"""The stretches of a job's life that no log told of, and what its ad says fell in them.

How it works. A job is covered from its first event in a log for as long as that log is followed, less the
log's gaps. All other time is unread. While a job has such a stretch, each look at its ad that brings news is
stored as a `Checked` observation. Folding it vouches that the attempt is still the one that the record has,
and takes over the checkpoint and the suspension that no log told of. It also ends or dates anew a spell,
such as a transfer, whose last event was lost. `rules/proof.py` counts time from the result.

What it assumes. The shadow writes TransferOutFinished, the suspension totals and the transfer flags to the
queue within a moment of their events. A shadow that has logged one event goes on logging.

How it can fail. Owners can edit all of these attributes. So a date is taken only inside an unread stretch,
a total counts for no more than the stretches last, and two looks after a stretch settle what state the job
was left in. A shadow that started before EVENT_LOG was set logs nothing, so its attempts are unread.
"""

import math
from collections.abc import Sequence

from condor_ledger.events import model as events
from condor_ledger.events.model import Transfer
from condor_ledger.record.fold import attempts, endings
from condor_ledger.record.fold.checkpoints import takes_none
from condor_ledger.record.fold.progress import SAME_START_SECONDS
from condor_ledger.record.model import Attempt, Job, State, merged
from condor_ledger.record.observations import DISAGREEMENT_SECONDS, ON_A_SLOT, Checked, JobStatus, Observed
from condor_ledger.record.segments import Chain, Segment

Stretch = tuple[float, float]  # it ends at infinity while no log covers the job

_STATUS = {State.IDLE: JobStatus.IDLE, State.HELD: JobStatus.HELD}
# The schedd writes these, so they do not show that the job's shadow logs anything.
_NOT_BY_SHADOW = (events.AttributeUpdate, events.JobAdInformation)
_SIGNS_OF_RUNNING = (events.ImageSize, events.Checkpointed, events.Unsuspended, events.Suspended)
_SHORTEST_REFRESH_SECONDS = 60
_REFRESH_SHARE = 0.1


def logs_of(job: Job, used: Sequence[Segment], global_logs: Sequence[Chain]) -> tuple[tuple[Chain, int], ...]:
    """Each log that would hold the job's events, and since when. That is 0 if it has the submit event."""
    if len(used) == 1 and used[0].submit:
        return ((used[0].chain, 0),)
    if len(used) == 1 and used[0].is_history:
        return ()
    logged = [segment for segment in used if segment.queued_at is None]
    logs = [
        (segment.chain, 0 if segment.submit else first.time)
        for segment in [each for each in logged if each.chain.trusted] or logged
        if (first := next((e for e in segment.events if not isinstance(e, _NOT_BY_SHADOW)), None))
    ]
    seen = (event for segment in used if segment.chain.is_queue for event in segment.events)
    if shown := next((e for e in seen if isinstance(e, Observed) and e.status and e.status_since), None):
        since = shown.status_since or 0
        for chain in global_logs:
            may_log_nothing = shown.status in ON_A_SLOT and since <= _first_at(chain)
            if chain.schedd.same_as(job.schedd) is not False and not may_log_nothing:
                logs.append((chain, since))
    return tuple(logs)


def _first_at(chain: Chain) -> int:
    return min(filter(None, (chain.first_at, chain.followed_since)), default=0)


def unread_stretches(job: Job) -> list[Stretch]:
    """In order. They are worked out from the logs as these stand now, as a gap can be found at any time."""
    unread: list[Stretch] = [(0, math.inf)]
    for chain, since in job.logs:
        lacks: list[Stretch] = [(0, max(since, _first_at(chain)))] if since else []
        lacks += (gap for gap in chain.gaps if gap[1] >= (since or job.first_seen_at))
        # A user log with a gap was replaced, and a shadow goes on writing to the old file.
        if chain.last_at and (not chain.followed_since or (chain.gaps and not chain.is_global)):
            lacks.append((chain.last_at + 1, math.inf))
        if not lacks:
            return []
        overlaps = ((max(a, c), min(b, d)) for a, b in unread for c, d in lacks)
        unread = [(start, end) for start, end in overlaps if start <= end]
    return merged(unread)


def stretches_of(attempt: Attempt, unread: list[Stretch]) -> list[Stretch]:
    """Until the queue showed an attempt that no log opened, its events were taken for the last one's."""
    if "opened_at" not in attempt.inferred:
        return unread
    until = attempt.found_at or math.inf
    if not between(unread, attempt.opened_at - SAME_START_SECONDS, attempt.opened_at + SAME_START_SECONDS):
        # A log was watching and told of no start, so the shadow logs nothing. Only a new one will.
        until = max(until, attempt.first_logged_at or math.inf)
    return merged([*unread, (attempt.opened_at, until)])


def between(stretches: list[Stretch], since: float, until: float) -> list[Stretch]:
    """Those that can hide an event after the one at `since`."""
    return [(start, end) for start, end in stretches if (end > since or start >= since) and start <= until]


def _during(attempt: Attempt, unread: list[Stretch], until: int) -> list[Stretch]:
    """A start that no log told of can have been lost in the very second in which the attempt opened."""
    lacks_start = attempt.started_at is None and "opened_at" in attempt.inferred
    return between(stretches_of(attempt, unread), attempt.opened_at - lacks_start, until)


def has_unread_time(job: Job) -> bool:
    attempt = job.running
    may_be_unlogged = attempt and ("opened_at" in attempt.inferred or _saves_unlogged(job, attempt))
    return bool(may_be_unlogged or unread_stretches(job))


def _saves_unlogged(job: Job, attempt: Attempt) -> bool:
    return attempt.has_reconnected and not takes_none(job)


def is_news(job: Job, checked: Checked) -> bool:
    """Whether this look at the ad of a job with unread time is worth storing."""
    unread, attempt, last = unread_stretches(job), job.running, job.checked
    stretches = stretches_of(attempt, unread) if attempt else unread
    if last is None or (last.figures, last.dates) != (checked.figures, checked.dates):
        return True
    if attempt and attempt.vouched_at < last.time and _is_its_ad(attempt, checked, unread):
        return True
    if attempt and _denied_start(attempt, checked, unread):
        return True
    if not stretches:
        return False
    age = checked.time - last.time
    if (end := stretches[-1][1]) <= checked.time:
        return end > last.time or (end > job.settled_until and age >= DISAGREEMENT_SECONDS)
    # That nothing has changed proves time too. Saying so ever more rarely keeps the record small.
    return age >= max(_SHORTEST_REFRESH_SECONDS, _REFRESH_SHARE * (checked.time - job.state_since))


def note_logging(attempt: Attempt, event: events.Event) -> None:
    if not attempt.first_logged_at and not isinstance(event, _NOT_BY_SHADOW):
        attempt.first_logged_at = event.time


def before_event(job: Job, event: events.Event) -> None:
    """An event that follows an unread stretch can show that the end of a spell, or its start, was lost."""
    attempt, time = job.running, event.time
    if attempt is None:
        if isinstance(event, events.Held) and job.state is State.HELD:
            is_repeat = time - job.state_since <= SAME_START_SECONDS
            if not is_repeat and between(unread_stretches(job), job.state_since, time):
                attempts.enter(job, State.IDLE, time)
        return
    if not (unread := _during(attempt, unread_stretches(job), time)):
        return
    phase = (event.phase or 0) if isinstance(event, events.FileTransfer) else 0
    end = min(unread[-1][1], time)
    is_sign = isinstance(event, _SIGNS_OF_RUNNING) or phase > Transfer.INPUT_FINISHED
    if is_sign and (not attempt.ran_at or attempt.ran_at[-1] < end):
        attempt.ran_at += (time,)
    if isinstance(event, events.Unsuspended):
        past = attempt.past_suspensions
        if attempt.suspended_since is None and (past is None or past.spans[-1][1] < end):
            attempt.suspended_since = int(end)
    elif is_sign and attempt.suspended_since is not None:
        lost = between(unread, attempt.suspended_since, time)
        if lost and not isinstance(event, events.ImageSize):  # a suspended job's size can be logged too
            _resume(job, attempt, lost[0][0], time)
    if isinstance(event, events.Disconnected) and between(unread, attempt.disconnected_since or time, time):
        attempt.disconnected_since = None
    elif phase and between(unread, attempt.transferring_since or time, time):
        attempt.transferring_since = None


def checked(job: Job, event: Checked) -> None:
    last, job.checked = job.checked, event
    unread, attempt = unread_stretches(job), job.running
    if attempt is None:
        _mend_state(job, event, _unsettled(job, unread, event.time))
    elif _is_its_ad(attempt, event, unread):
        attempt.found_at = attempt.found_at or event.time
        stretches = between(stretches_of(attempt, unread), attempt.opened_at, event.time)
        _mend_attempt(job, attempt, event, stretches)
        _take_checkpoint(job, attempt, event, stretches)
        _take_checkpoint_number(job, attempt, event, last)
        _take_suspension(job, attempt, event)
        attempt.vouched_at = event.time
    elif event.status in ON_A_SLOT and (lost := between(unread, attempt.opened_at, event.time)):
        # A start that the logs would have told is an edit. The job has run since the stretch at least.
        end = lost[-1][1]
        is_edit = not _is_unread(event.start_date or math.inf, lost) and end <= event.time
        if is_edit and event.status != JobStatus.SUSPENDED and end not in attempt.ran_at:
            attempt.ran_at = tuple(sorted((*attempt.ran_at, int(end))))
    if attempt and (start := _denied_start(attempt, event, unread)):
        attempts.infer_start(attempt, start)
        attempt.transferring_since = None
    if last is not None and event.time - last.time >= DISAGREEMENT_SECONDS:
        job.settled_until = last.time


def shows_state(event: Checked, job: Job) -> bool:
    return event.status == _STATUS.get(job.state)


def _is_its_ad(attempt: Attempt, event: Checked, unread: list[Stretch]) -> bool:
    # A grid job has no start date.
    began: float | None = _unless_future(event.start_date, event) or _unless_future(event.status_since, event)
    if began is None:  # its owner has spoilt both, so only the logs can tell of a new start
        began = math.inf if between(unread, attempt.opened_at, event.time) else attempt.opened_at
    return event.status in ON_A_SLOT and began <= (attempt.started_at or attempt.opened_at) + 1


def _unless_future(date: int | None, event: Checked) -> int | None:
    return date if date and date <= event.time + SAME_START_SECONDS else None


def _unsettled(job: Job, stretches: list[Stretch], time: int) -> list[Stretch]:
    return [(start, end) for start, end in stretches if end > job.settled_until and start <= time]


def _latest_unread(date: float, stretches: list[Stretch]) -> int | None:
    """The date, or if a log covered it, the last moment before it that none did."""
    return next((int(min(date, end)) for start, end in reversed(stretches) if start <= date), None)


def _is_unread(date: float, stretches: list[Stretch]) -> bool:
    return any(start <= date <= end for start, end in stretches)


def _mend_state(job: Job, event: Checked, stretches: list[Stretch]) -> None:
    """The job can have left its state and come back to it."""
    told = min(event.status_since or 0, event.time)
    since = _latest_unread(told, between(stretches, job.state_since, event.time))
    if shows_state(event, job) and since is not None and since > job.state_since + SAME_START_SECONDS:
        attempts.enter(job, State.IDLE, since)
        if event.status == JobStatus.HELD:
            endings.hold(job, since, event.reason, event.code, event.subcode)
        job.state_since = since


def _mend_attempt(job: Job, attempt: Attempt, event: Checked, unread: list[Stretch]) -> None:
    stretches = _unsettled(job, unread, event.time)
    if attempt.started_at is None and (start := _unread_start(attempt, event, unread, stretches)):
        attempts.infer_start(attempt, start)
        attempt.transferring_since = None

    def mended(logged: int | None, told: int | None) -> int | None:
        """When a spell began, by the log and by the ad."""
        if told is None and any(start <= (logged or -1) < end for start, end in unread):
            return None  # a look that was a moment behind the log can have begun it again
        lost = between(stretches, logged or 0, event.time)
        if logged is None and attempt.ran_at and attempt.ran_at[-1] >= event.time - 1:
            return None  # the log told of its end in the second of this look
        # The queue dates a suspension by when it first shows it, which is at the stretch's end or later.
        if told is None or not (lost or _is_unread(told, stretches)):
            return None if lost else logged
        told = min(max(told, attempt.opened_at), event.time)
        if logged is not None and told > logged + SAME_START_SECONDS:
            return _latest_unread(told, lost) or logged
        return min(told, logged or told) if _is_unread(told, stretches) else logged

    figures, was = event.figures, attempt.suspended_since
    attempt.transferring_since = mended(attempt.transferring_since, figures.transferring_since)
    attempt.disconnected_since = mended(attempt.disconnected_since, figures.disconnected_since)
    since = mended(was, figures.suspended_since)
    if since is None and was is not None and event.time - was <= 1:
        since = was  # the look can be a moment behind the log
    if was is not None and (since is None or since > was):
        _resume(job, attempt, between(unread, was, event.time)[0][0], event.time)
        if figures.suspended_seconds <= attempt.suspended_between(was, event.time):
            # A step back of the clock has spoilt the ad's total, so it can have lasted until now.
            attempt.unread_suspension = max(attempt.unread_suspension, event.time - was)
    if since is not None:
        attempt.suspended_since = since
        attempts.enter(job, State.SUSPENDED, since)


def _unread_start(
    attempt: Attempt, event: Checked, unread: list[Stretch], unsettled: list[Stretch]
) -> int | None:
    told, figures = event.executing_date, event.figures
    # The event of a later date may be the next in the log.
    if told and (event.time - told >= DISAGREEMENT_SECONDS or _is_unread(told, unsettled)):
        return _latest_unread(told, unsettled)
    # An owner who spoils that date must not keep the clocks from ever starting.
    is_overdue = event.time - attempt.found_at >= DISAGREEMENT_SECONDS
    is_executing = attempt.executed or (is_overdue and figures.job_starts == figures.shadow_starts)
    if not is_executing:
        return None
    if not _unless_future(event.start_date, event) and "opened_at" in attempt.inferred:
        return _latest_unread(event.time, unread) or attempt.opened_at  # the count of starts can come late
    return _latest_unread(event.time, unsettled) or (attempt.opened_at if attempt.start_hidden else None)


def _denied_start(attempt: Attempt, event: Checked, unread: list[Stretch]) -> int | None:
    """A log that shows the job running, and never its start, outranks an ad that says it has not started."""
    if attempt.started_at is not None or not (attempt.executed and attempt.ran_at):
        return None
    if event.status not in ON_A_SLOT or event.time - attempt.ran_at[0] < DISAGREEMENT_SECONDS:
        return None  # its start or its ending may be the next event in the log
    lost = _during(attempt, unread, event.time)
    if _is_unread(event.start_date or -1, lost) and not _is_its_ad(attempt, event, unread):
        return None  # the signs can be those of a later attempt
    return _latest_unread(attempt.ran_at[0], lost)


def _resume(job: Job, attempt: Attempt, unread_from: float, time: int) -> None:
    """The suspension ends where it was last known. The ad's total tells of the rest."""
    attempts.end_suspension(attempt, int(max(unread_from, attempt.vouched_at)))
    attempts.enter(job, State.RUNNING, time)


def _take_checkpoint(job: Job, attempt: Attempt, event: Checked, stretches: list[Stretch]) -> None:
    told = min(event.figures.saved_at or 0, event.time)
    logged = attempt.last_checkpoint_at or 0
    known = max(logged, attempt.started_at or math.inf)
    if told <= max(known, logged + 1) or takes_none(job):
        return
    if _is_unread(told, stretches):
        attempt.last_upload_at = told
    if (saved_at := _latest_unread(told, stretches) or 0) > max(known, attempt.unread_checkpoint_at):
        _note_saved(attempt, saved_at)


def _take_checkpoint_number(job: Job, attempt: Attempt, event: Checked, last: Checked | None) -> None:
    """A shadow that has reconnected neither logs nor dates a checkpoint, so it counts as taken just now."""
    attempt.has_reconnected |= event.figures.has_reconnected
    number = event.figures.checkpoint_number
    is_new = number is not None and (last is None or last.figures.checkpoint_number != number)
    if is_new and _saves_unlogged(job, attempt):
        _note_saved(attempt, event.time)


def _note_saved(attempt: Attempt, time: int) -> None:
    attempt.unread_checkpoint_at = time
    if time >= attempt.vouched_at:
        attempt.suspended_before_checkpoint = attempt.unread_suspension


def _take_suspension(job: Job, attempt: Attempt, event: Checked) -> None:
    """HTCondor adds a suspension to the job's total when it is lifted, and not if the attempt ends first."""
    known = 0
    for each in job.attempts:
        lifted_by = math.inf if each is attempt else min(each.ended_at or 0, attempt.opened_at)
        known += sum(until - since for since, until in each.suspensions if until < lifted_by)
        known += 0 if each is attempt else each.unread_suspension
    attempt.unread_suspension = max(attempt.unread_suspension, event.figures.suspended_seconds - known)
