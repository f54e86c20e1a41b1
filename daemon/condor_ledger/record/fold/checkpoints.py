"""Counting checkpoints from four kinds of evidence, each checkpoint once.

A vanilla job logs a checkpoint only as an output transfer, which looks like that of its results and is
called finished even if it failed. So each transfer counts as a checkpoint until the attempt's ending says
otherwise, and none does if the job's ad says that it takes none. Any other evidence is HTCondor's own word,
and is never taken back.
"""

from condor_ledger.events.model import RemoteError, ShadowException
from condor_ledger.record.attributes import look_up, spelling_in
from condor_ledger.record.fold.causes import JOB_REMOVED, is_failed_upload, is_limit_of_host
from condor_ledger.record.model import Account, Attempt, Checkpoint, Evidence, Job, Outcome, Upload

# `checkpoint_exit_code` sets the first. With neither, the starter uploads no checkpoint.
CHECKPOINT_ATTRIBUTES = ("WantFTOnCheckpoint", "WantCheckpointSignal")

# An event this soon after a transfer belongs to the same step of the starter.
_SAME_STEP_SECONDS = 5
# A busy schedd can keep a finished job's last event waiting, but not for longer than this.
_LONGEST_WAIT_FOR_ENDING = 300
# Different kinds of evidence this close together speak of one checkpoint.
SAME_CHECKPOINT_SECONDS = 60
_TRANSFER_ALONE = (Evidence.OUTPUT_TRANSFER,)
_ERROR_EVENTS = (RemoteError.number, ShadowException.number)


def note_checkpoint(attempt: Attempt, time: int, evidence: Evidence) -> Checkpoint:
    if attempt.checkpoints:
        last = attempt.checkpoints[-1]
        if evidence not in last.evidence and time - last.taken_at <= SAME_CHECKPOINT_SECONDS:
            last.evidence += (evidence,)
            return last
    attempt.checkpoints.append(Checkpoint(time, (evidence,)))
    return attempt.checkpoints[-1]


def note_output_transfer(job: Job, attempt: Attempt, time: int) -> None:
    if not takes_none(job):
        attempt.last_output = Upload(note_checkpoint(attempt, time, Evidence.OUTPUT_TRANSFER))


def takes_none(job: Job) -> bool:
    if spelling_in(job.attributes, CHECKPOINT_ATTRIBUTES[0]) is None:
        return False
    return not any(look_up(job.attributes, name) for name in CHECKPOINT_ATTRIBUTES)


def heed_ad(job: Job, first: int) -> list[int]:
    """The ad can be fetched after the transfers that it explains. Returns the indexes that changed."""
    revised, attempts = [], job.attempts[first:]
    has_uploads = any(attempt.checkpoints or attempt.last_output for attempt in attempts)
    for index, attempt in enumerate(attempts if has_uploads and takes_none(job) else (), first):
        attempt.last_output = None
        if rests_on_transfers(attempt):
            attempt.checkpoints = [each for each in attempt.checkpoints if each.evidence != _TRANSFER_ALONE]
            revised.append(index)
    return revised


def note_running_on(attempt: Attempt, time: int) -> None:
    upload = attempt.last_output
    if upload and upload.ran_on_at is None and time - upload.checkpoint.taken_at > _SAME_STEP_SECONDS:
        upload.ran_on_at = time


def note_disconnection(attempt: Attempt, time: int) -> None:
    if (upload := attempt.last_output) and time - upload.checkpoint.taken_at <= 1:
        upload.cut_off = True


def follows_final_output(attempt: Attempt, time: int) -> bool:
    """Whether an ending comes so promptly after a transfer that the job's exit must have caused both."""
    upload = attempt.last_output
    if upload is None or upload.checkpoint.evidence != _TRANSFER_ALONE:
        return False
    return time - upload.checkpoint.taken_at <= 2


def review_last_output(attempt: Attempt, told: Account) -> None:
    """Decide whether the last transfer was a checkpoint. Each event of the ending can change the answer."""
    upload = attempt.last_output
    if upload is None or upload.checkpoint.evidence != _TRANSFER_ALONE:
        return
    counted = bool(attempt.checkpoints) and attempt.checkpoints[-1] is upload.checkpoint
    if _saved_state(attempt, upload, told):
        if not any(each is upload.checkpoint for each in attempt.checkpoints[-2:]):
            attempt.checkpoints.append(upload.checkpoint)
    elif counted:
        attempt.checkpoints.pop()


def _saved_state(attempt: Attempt, upload: Upload, told: Account) -> bool:
    if upload.cut_off and attempt.outcome is Outcome.DISCONNECTED:
        return False
    if upload.ran_on_at is not None and told.time - upload.ran_on_at > _SAME_STEP_SECONDS:
        return True
    age = told.time - upload.checkpoint.taken_at
    if attempt.exited or is_failed_upload(told):
        return age > _LONGEST_WAIT_FOR_ENDING
    broke_down = attempt.accounts[0].event in _ERROR_EVENTS and not is_limit_of_host(told)
    if broke_down or attempt.outcome is Outcome.REMOVED or told.code == JOB_REMOVED:
        return age > _SAME_STEP_SECONDS
    return True  # the job was stopped, and what it sent is in the spool for its next start


def note_checkpoint_number(job: Job, number: int, time: int) -> list[int]:
    """Returns the index of the attempt that changed, if any."""
    previous = job.checkpoint_number
    if previous is None and job.submitted_at is not None:
        previous = -1  # HTCondor counts from 0
    job.checkpoint_number = number if previous is None else max(previous, number)
    if previous is None or number <= previous:
        return []
    # The new number may show only once the next attempt has opened.
    index = next((i for i in reversed(range(len(job.attempts))) if job.attempts[i].executed), None)
    if index is None:
        return []
    _confirm(job.attempts[index], number - previous, time)
    return [index]


def _confirm(attempt: Attempt, rise: int, time: int) -> None:
    """The number trails its upload, so it speaks of the oldest transfers that it has not yet confirmed."""
    first = len(attempt.checkpoints)
    while first and Evidence.CHECKPOINT_NUMBER not in attempt.checkpoints[first - 1].evidence:
        first -= 1
    if unconfirmed := attempt.checkpoints[first : first + rise]:
        for checkpoint in unconfirmed:
            checkpoint.evidence += (Evidence.CHECKPOINT_NUMBER,)
    elif (upload := attempt.last_output) and upload.checkpoint.evidence == _TRANSFER_ALONE:
        upload.checkpoint.evidence += (Evidence.CHECKPOINT_NUMBER,)
        attempt.checkpoints.append(upload.checkpoint)  # it had been taken for the final output
    else:
        # Failed uploads use up numbers too, so a rise of several proves only one checkpoint.
        taken_at = time if attempt.ended_at is None else min(time, attempt.ended_at)
        attempt.checkpoints.append(numbered(taken_at))


def numbered(time: int) -> Checkpoint:
    return Checkpoint(time, (Evidence.CHECKPOINT_NUMBER,))


def rests_on_transfers(attempt: Attempt) -> bool:
    return any(checkpoint.evidence == _TRANSFER_ALONE for checkpoint in attempt.checkpoints)
