"""Taking finished jobs out, and remembering enough that reading their logs again does not bring them back."""

from itertools import groupby, takewhile
from operator import attrgetter
from typing import NamedTuple

from condor_ledger.store import runs
from condor_ledger.store.database import Database, Statement
from condor_ledger.store.mirroring import NOT_WAITING_FOR_MIRROR, without_mirroring

_JOBS_PER_STEP = 500


class _Candidate(NamedTuple):
    job_number: int
    job_key: str
    first_seen_at: int
    last_at: int
    is_due: bool


class Step(NamedTuple):
    last_number: int
    job_keys: list[str]
    horizons: dict[int, int]  # by job number: its events up to this time are pruned
    statements: list[Statement]


async def next_step(database: Database, after: int, before: int) -> Step | None:
    """Looks at the next few job ids. None when there are no more."""
    rows = await database.query(
        f"""
        SELECT job_number, job_key, first_seen_at, max(last_seen_at, coalesce(ended_at, 0)),
            ended_at < ?2 AND last_seen_at < ?2 AND ({NOT_WAITING_FOR_MIRROR}) AND NOT EXISTS (
                SELECT 1 FROM action_records AS action WHERE action.job_key = job.job_key
                AND (action.state = 'pending' OR action_id IN (SELECT action_id FROM outbox_news))
            )
        FROM job_records AS job
        WHERE job_number IN (SELECT job_number FROM job_records WHERE job_number > ?1 ORDER BY 1 LIMIT ?3)
        ORDER BY job_number, first_seen_at
        """,
        (after, before, _JOBS_PER_STEP),
    )
    if not rows:
        return None
    keys: list[str] = []
    horizons: dict[int, int] = {}
    reused: dict[int, int] = {}  # ids that a later job goes on using, and from when
    for number, grouped in groupby((_Candidate(*row) for row in rows), attrgetter("job_number")):
        jobs = list(grouped)
        due = _separable(jobs)
        if due:
            keys += (job.job_key for job in due)
            horizons[number] = max(job.last_at for job in due)
            if len(due) < len(jobs):
                reused[number] = jobs[len(due)].first_seen_at
    kept = [
        (number, file_id, [event for event in events if event.time >= reused[number]])
        for number, file_id, events in await runs.load_runs(database, list(reused))
    ]
    return Step(
        rows[-1][0], keys, horizons, _deletions(keys, horizons, runs.replace_runs(list(horizons), kept))
    )


def _separable(jobs: list[_Candidate]) -> list[_Candidate]:
    """The oldest jobs of one id that are due, as far as their events all precede those of the rest."""
    due = list(takewhile(attrgetter("is_due"), jobs))
    while 0 < len(due) < len(jobs) and max(job.last_at for job in due) >= jobs[len(due)].first_seen_at:
        due.pop()
    return due


def _deletions(keys: list[str], horizons: dict[int, int], of_events: list[Statement]) -> list[Statement]:
    if not keys:
        return []
    tables = ("attempt_records", "job_records", "action_records")
    remember = (
        "INSERT INTO pruned VALUES (?, ?) ON CONFLICT (job_number) DO UPDATE SET until = max(until, ?2)"
    )
    return without_mirroring(
        [
            *((f"DELETE FROM {table} WHERE job_key = ?", [(key,) for key in keys]) for table in tables),
            (f"DELETE FROM merged_jobs WHERE merged_into IN ({runs.placeholders(keys)})", [keys]),
            *of_events,
            (remember, list(horizons.items())),
        ]
    )
