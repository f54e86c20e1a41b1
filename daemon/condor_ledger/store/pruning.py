"""Taking finished jobs out, and remembering enough that reading their logs again does not bring them back."""

import json
from collections.abc import Callable, Sequence
from itertools import compress, groupby, takewhile
from operator import attrgetter
from typing import NamedTuple

from condor_ledger.events.model import Event
from condor_ledger.store import event_chunks
from condor_ledger.store.database import Database
from condor_ledger.store.mirror_queue import NOT_WAITING_FOR_MIRROR, without_mirroring
from condor_ledger.store.statements import Row, Statement

_JOBS_PER_STEP = 500
_PAGES_PER_STEP = 2000
_INCREMENTAL = 2

# A condition on job_records AS job: no correction, action, message or mirror still needs it.
_UNNEEDED = f"""(
    {NOT_WAITING_FOR_MIRROR}
    AND NOT EXISTS (SELECT 1 FROM stale WHERE stale.job_number = job.job_number)
    AND NOT EXISTS (SELECT 1 FROM damaged_jobs WHERE damaged_jobs.job_number = job.job_number)
    AND NOT EXISTS (
        SELECT 1 FROM action_records AS action WHERE action.job_key = job.job_key
        AND (action.state = 'pending' OR action_id IN (SELECT action_id FROM outbox_news))
    )
)"""
_UP_TO_HORIZON = "job_number = ?1 AND first_seen_at <= ?2"
_ALL_WENT = f"NOT EXISTS (SELECT 1 FROM job_records WHERE {_UP_TO_HORIZON})"
_JOB_WENT = "NOT EXISTS (SELECT 1 FROM job_records WHERE job_key = ?1)"


class _Candidate(NamedTuple):
    job_number: int
    job_key: str
    first_seen_at: int
    last_at: int
    is_due: bool


class PruningStep(NamedTuple):
    last_number: int
    job_keys: list[str]
    horizons: dict[int, int]  # by job number: its events up to this time are pruned
    damaged: set[int]  # job numbers that were passed over


async def take_step(
    database: Database, after: int, before: int, true_times: Callable[[int, Sequence[Event]], list[int]]
) -> PruningStep | None:
    """Prune among the next few job ids; None when there are no more. No record may change meanwhile."""
    rows = await database.query(
        f"""
        SELECT job_number, job_key, first_seen_at, max(first_seen_at, last_seen_at, coalesce(ended_at, 0)),
            ended_at < ?2 AND last_seen_at < ?2 AND {_UNNEEDED}
        FROM job_records AS job
        WHERE job_number IN (SELECT job_number FROM job_records WHERE job_number > ?1 ORDER BY 1 LIMIT ?3)
        ORDER BY job_number, first_seen_at
        """,
        (after, before, _JOBS_PER_STEP),
    )
    if not rows:
        return None
    keys: dict[int, list[str]] = {}
    horizons: dict[int, int] = {}
    reused: dict[int, int] = {}  # ids that a later job goes on using, and from when
    for number, grouped in groupby((_Candidate(*row) for row in rows), attrgetter("job_number")):
        jobs = list(grouped)
        if due := _separable(jobs):
            keys[number] = [job.job_key for job in due]
            horizons[number] = max(job.last_at for job in due)
            if len(due) < len(jobs):
                reused[number] = jobs[len(due)].first_seen_at
    stored_chunks, damaged = await database.read(event_chunks.load_chunks, list(reused))
    for number in damaged:
        del keys[number], horizons[number]
    kept = [
        event_chunks.chunk_row(number, file_id, later)
        for number, file_id, events in stored_chunks
        if (later := list(compress(events, (time >= reused[number] for time in true_times(file_id, events)))))
    ]
    await database.commit(_deletions([key for own in keys.values() for key in own], horizons, kept))
    stored = await event_chunks.load_horizons(database, list(horizons))
    went = {number: until for number, until in horizons.items() if stored.get(number, -1) >= until}
    return PruningStep(rows[-1][0], [key for number in went for key in keys[number]], went, damaged)


async def release_some_space(database: Database) -> bool:
    """Returns whether there is more: what a large `forget` left would stall reading if freed at once."""
    if await database.query("PRAGMA auto_vacuum") != [(_INCREMENTAL,)]:
        return False
    ((free,),) = await database.query("PRAGMA freelist_count")
    await database.release_pages(_PAGES_PER_STEP)
    return bool(free > _PAGES_PER_STEP)


def _separable(jobs: list[_Candidate]) -> list[_Candidate]:
    """The oldest jobs of one id that are due, as far as their events all precede those of the rest."""
    due = list(takewhile(attrgetter("is_due"), jobs))
    while 0 < len(due) < len(jobs) and max(job.last_at for job in due) >= jobs[len(due)].first_seen_at:
        due.pop()
    return due


def _deletions(keys: list[str], horizons: dict[int, int], kept: list[Row]) -> list[Statement]:
    """An action or the mirror can have come to need a job since it was chosen, so the commit asks again."""
    if not keys:
        return []
    by_id, by_key = list(horizons.items()), [(key,) for key in keys]
    return without_mirroring(
        [
            (
                f"DELETE FROM job_records WHERE {_UP_TO_HORIZON} AND NOT EXISTS "
                f"(SELECT 1 FROM job_records AS job WHERE {_UP_TO_HORIZON} AND NOT {_UNNEEDED})",
                by_id,
            ),
            (f"DELETE FROM attempt_records WHERE job_key = ?1 AND {_JOB_WENT}", by_key),
            (f"DELETE FROM action_records WHERE job_key = ?1 AND {_JOB_WENT}", by_key),
            (
                "DELETE FROM merged_jobs WHERE merged_into IN (SELECT value FROM json_each(?)) "
                "AND NOT EXISTS (SELECT 1 FROM job_records WHERE job_key = merged_into)",
                [(json.dumps(keys),)],
            ),
            *event_chunks.replace_chunks_where(_ALL_WENT, by_id, kept),
            (
                f"INSERT INTO pruned SELECT ?1, ?2 WHERE {_ALL_WENT} "
                "ON CONFLICT (job_number) DO UPDATE SET until = max(until, ?2)",
                by_id,
            ),
        ]
    )
