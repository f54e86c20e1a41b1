"""Keys for jobs and attempts. A key is made from content and then kept, whatever is learned later."""

from collections.abc import Sequence
from hashlib import blake2b

from condor_ledger.record.model import Attempt, Job


def inherit_keys(jobs: Sequence[Job], earlier: Sequence[Job]) -> dict[str, Job | None]:
    """Give freshly folded jobs their keys. Returns each key that lapses, with the job that absorbed it."""
    unclaimed = list(earlier)
    for same in (_same_submit, _overlap):
        for job in jobs:
            if not job.key and (old := next((old for old in unclaimed if same(old, job)), None)):
                unclaimed = [other for other in unclaimed if other is not old]
                job.key = old.key
                _inherit_tags(job.attempts, old.attempts)
    taken = {old.key for old in earlier}
    for job in jobs:
        job.key = job.key or _new_key(job, taken)
        taken.add(job.key)
        tag_new_attempts(job)
    return {old.key: next((job for job in jobs if _overlap(old, job)), None) for old in unclaimed}


def _same_submit(old: Job, job: Job) -> bool:
    return (
        old.submitted_at is not None
        and old.submitted_at == job.submitted_at
        and (old.dag_node == job.dag_node if job.is_noop else old.schedd.same_as(job.schedd) is not False)
        and (old.trusted == job.trusted or old.owner is None or old.owner == job.owner)
    )


def _overlap(old: Job, job: Job) -> bool:
    if old.submitted_at is not None and job.submitted_at not in (None, old.submitted_at):
        return False
    if old.schedd.name and job.schedd.name and old.schedd.name != job.schedd.name:
        return False
    if old.queued_at is not None and old.queued_at == job.queued_at:
        return True
    return old.first_seen_at <= _last(job) and job.first_seen_at <= _last(old)


def _last(job: Job) -> int:
    return max(job.first_seen_at, job.last_seen_at)


def _new_key(job: Job, taken: set[str]) -> str:
    schedd = job.schedd
    origin = job.dag_node if job.is_noop else schedd.alias or schedd.address or schedd.name
    seed = f"{origin} {job.job_id} {job.first_seen_at}"
    while (key := f"{job.job_id}-{blake2b(seed.encode(), digest_size=4).hexdigest()}") in taken:
        seed += f" {schedd.name}"
    return key


def _inherit_tags(attempts: Sequence[Attempt], earlier: Sequence[Attempt]) -> None:
    """Both lists are in order. An attempt can only have grown: an earlier opening, a later ending."""
    position = 0
    for old in earlier:
        while position < len(attempts) and _precedes(attempts[position], old):
            position += 1
        if position < len(attempts) and attempts[position].opened_at <= old.last_seen_at:
            attempts[position].tag, attempts[position].settled = old.tag, old.settled
            position += 1


def _precedes(attempt: Attempt, old: Attempt) -> bool:
    if attempt.ended_at is None or attempt.opened_at == old.opened_at:
        return False
    # In the second where one attempt ends and the next opens, the one that went on is the later.
    went_on = old.last_seen_at > old.opened_at or old.ended_at is None
    return attempt.ended_at < old.opened_at or (attempt.ended_at == old.opened_at and went_on)


def tag_new_attempts(job: Job) -> None:
    untagged = [attempt for attempt in job.attempts[job.changed_from :] if not attempt.tag]
    if not untagged:
        return
    taken = {attempt.tag for attempt in job.attempts}
    for attempt in untagged:
        tag, repeat = f"{attempt.opened_at:x}", 1
        while tag in taken:  # a broken host can end several attempts within a second
            repeat += 1
            tag = f"{attempt.opened_at:x}.{repeat}"
        attempt.tag = tag
        taken.add(tag)
