"""Counting checkpoints from four kinds of evidence, each checkpoint once."""

from condor_ledger.record.model import Attempt, Checkpoint, Evidence, Job

# An output transfer this close to the job's own exit delivered its results and saved no state.
FINAL_OUTPUT_SECONDS = 60
# Different kinds of evidence this close together speak of one checkpoint.
SAME_CHECKPOINT_SECONDS = 60
_TRANSFER_ALONE = (Evidence.OUTPUT_TRANSFER,)


def note_checkpoint(attempt: Attempt, time: int, evidence: Evidence) -> Checkpoint:
    if attempt.checkpoints:
        last = attempt.checkpoints[-1]
        if evidence not in last.evidence and time - last.taken_at <= SAME_CHECKPOINT_SECONDS:
            last.evidence += (evidence,)
            return last
    attempt.checkpoints.append(Checkpoint(time, (evidence,)))
    return attempt.checkpoints[-1]


def note_output_transfer(attempt: Attempt, time: int) -> None:
    attempt.last_output = note_checkpoint(attempt, time, Evidence.OUTPUT_TRANSFER)


def discount_final_output(attempt: Attempt, time: int) -> None:
    """The attempt ends in a way that follows its final output: that transfer was no checkpoint."""
    output = attempt.last_output
    if (
        output is not None
        and output.evidence == _TRANSFER_ALONE
        and time - output.taken_at <= FINAL_OUTPUT_SECONDS
        and attempt.checkpoints
        and attempt.checkpoints[-1] is output
    ):
        attempt.checkpoints.pop()


def note_checkpoint_number(job: Job, number: int, time: int) -> None:
    previous = job.checkpoint_number
    if previous is None and job.submitted_at is not None:
        previous = -1  # HTCondor counts from 0
    job.checkpoint_number = number if previous is None else max(previous, number)
    if previous is None or number <= previous:
        return
    # The new number may show only once the next attempt has opened.
    index = next((i for i in reversed(range(len(job.attempts))) if job.attempts[i].executed), None)
    if index is None:
        return
    job.changed_from = min(job.changed_from, index)
    _confirm(job.attempts[index], number - previous, time)


def _confirm(attempt: Attempt, rise: int, time: int) -> None:
    """The number trails its upload, so it speaks of the oldest transfers that it has not yet confirmed."""
    first = len(attempt.checkpoints)
    while first and Evidence.CHECKPOINT_NUMBER not in attempt.checkpoints[first - 1].evidence:
        first -= 1
    if unconfirmed := attempt.checkpoints[first : first + rise]:
        for checkpoint in unconfirmed:
            checkpoint.evidence += (Evidence.CHECKPOINT_NUMBER,)
    elif attempt.last_output is not None and attempt.last_output.evidence == _TRANSFER_ALONE:
        attempt.last_output.evidence += (Evidence.CHECKPOINT_NUMBER,)
        attempt.checkpoints.append(attempt.last_output)  # it had been taken for the final output
    else:
        # Failed uploads use up numbers too, so a rise of several proves only one checkpoint.
        taken_at = time if attempt.ended_at is None else min(time, attempt.ended_at)
        attempt.checkpoints.append(Checkpoint(taken_at, (Evidence.CHECKPOINT_NUMBER,)))


def rests_on_transfers(attempt: Attempt) -> bool:
    return any(checkpoint.evidence == _TRANSFER_ALONE for checkpoint in attempt.checkpoints)
