"""All that the ledger knows of one job."""

import sqlite3
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cached_property

from msgspec import Struct, structs

from condor_ledger.errors import LedgerError
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.job_details import JobDetail, read_job_detail
from condor_ledger.reports.job_names import JobName
from condor_ledger.reports.lists import list_actions, list_attempts, list_checkpoints, list_jobs
from condor_ledger.reports.sql import Sql, select, snapshot
from condor_ledger.reports.usage import ResourceUse, compare, idle_gpu_words
from condor_ledger.store.rows import ActionRow, AttemptRow, CheckpointRow, JobRow

_MOST_SIBLINGS_TRANSFERS = 20


class NoSuchJob(LedgerError):
    """The record holds no job of that name."""


class AmbiguousJob(LedgerError):
    """Several schedds have used the id, or one has used it again."""

    def __init__(self, name: JobName, candidates: list[JobRow]) -> None:
        super().__init__(f"{len(candidates)} different jobs have the id {name.id}")
        self.candidates = candidates


class HoldRow(Struct, gc=False):
    held_at: datetime
    ended_at: datetime | None
    reason: str | None
    reason_code: int | None
    reason_subcode: int | None
    inferred: list[str]  # "ended_at" if it was released at some time before that

    @property
    def seconds(self) -> int:
        """0 while it lasts."""
        return int((self.ended_at - self.held_at).total_seconds()) if self.ended_at else 0


class CommonTransferRow(Struct, gc=False):
    job_id: str  # of the job that prompted it
    started_at: datetime
    ended_at: datetime | None
    host: str | None
    result: str | None
    cause: str | None
    reason: str | None
    reason_code: int | None
    reason_subcode: int | None


class StoryRow(JobRow, gc=False):
    """A job with all that belongs to it."""

    attempt_list: list[AttemptRow]
    checkpoint_list: list[CheckpointRow]
    hold_list: list[HoldRow]
    actions: list[ActionRow]
    common_transfer_list: list[CommonTransferRow]


class Story(Struct, dict=True):
    job: JobRow
    job_detail: JobDetail
    attempts: list[AttemptRow]
    checkpoints: list[CheckpointRow]
    holds: list[HoldRow]
    actions: list[ActionRow]
    common_transfers: list[CommonTransferRow] = []

    @property
    def seconds_held_from_submission(self) -> int:
        """HTCondor logs no hold for a job that is submitted on hold, so `holds` lacks it."""
        submitted_at, first_idle_at = self.job.submitted_at, self.job_detail.first_idle_at
        return int((first_idle_at - submitted_at).total_seconds()) if submitted_at and first_idle_at else 0

    @cached_property
    def usage(self) -> dict[int, list[ResourceUse]]:
        """What was requested and used, by the attempt's number."""
        return compare(self.attempts)

    @property
    def idle_gpu_words(self) -> str | None:
        return idle_gpu_words(self.attempts)

    def as_public(self) -> StoryRow:
        return StoryRow(
            **structs.asdict(self.job),
            attempt_list=self.attempts,
            checkpoint_list=self.checkpoints,
            hold_list=self.holds,
            actions=self.actions,
            common_transfer_list=self.common_transfers,
        )


def not_among_own_jobs(name: JobName, owner: str) -> NoSuchJob:
    return NoSuchJob(f"{name.text} is not among the jobs of {owner}, and you may see only your own")


def find_jobs(db: sqlite3.Connection, name: JobName, owner: str | None = None) -> list[JobRow]:
    """A cluster's jobs, or the one job that any other name means."""
    jobs = list(list_jobs(db, Filters(jobs=[name], owners=[owner] if owner else [])))
    if not jobs and owner:
        raise not_among_own_jobs(name, owner)
    if not jobs:
        raise NoSuchJob(_why_not_found(db, name))
    if len(jobs) > 1 and name.kind != "cluster":
        raise AmbiguousJob(name, jobs)
    return jobs


def _why_not_found(db: sqlite3.Connection, name: JobName) -> str:
    missing = f"there is no {'cluster' if name.kind == 'cluster' else 'job'} {name.text} in the record"
    # A user log seldom holds the GlobalJobId, so the job may well be there under its id.
    by_id = JobName("job_id", name.id, name.id)
    if any(list_jobs(db, Filters(jobs=[by_id], limit=1))):
        return f"{missing}, but there is one with the id {name.id}; try that"
    return f"{missing}; `condor-ledger jobs` lists those that are"


def read_stories(db: sqlite3.Connection, jobs: Iterable[JobRow]) -> Iterator[Story]:
    for listed in jobs:
        with snapshot(db):
            story = _read_story(db, JobName("job_key", listed.job_key, listed.job_id))
        if story is not None:  # else it was pruned a moment ago
            yield story


def _read_story(db: sqlite3.Connection, name: JobName) -> Story | None:
    its_own = Filters(jobs=[name])
    job = next(list_jobs(db, its_own), None)
    if job is None or (job_detail := read_job_detail(db, job.job_key)) is None:
        return None
    its_holds = Sql("FROM hold_rows AS held WHERE job_key = ? ORDER BY hold", [job.job_key])
    return Story(
        job,
        job_detail,
        list(list_attempts(db, its_own)),
        list(list_checkpoints(db, job.job_key)),
        list(select(db, HoldRow, "held", its_holds)),
        list(list_actions(db, its_own)),
        _common_transfers(db, job.job_key),
    )


def _common_transfers(db: sqlite3.Connection, job_key: str) -> list[CommonTransferRow]:
    """Those that the job prompted, and its cluster's last few failures that kept it waiting too."""
    clauses = f"""FROM (
        SELECT * FROM common_transfer_rows
        WHERE cluster = (SELECT cluster FROM job_records WHERE job_key = ?1) AND job_key = ?1
        UNION ALL SELECT * FROM (
            SELECT other.* FROM job_records AS job CROSS JOIN common_transfer_rows AS other
            WHERE job.job_key = ?1 AND other.cluster = job.cluster AND other.schedd_id = job.schedd_id
                AND other.job_key != ?1 AND other.result = 'failed' AND other.ended_at >= job.first_seen_at
                AND (job.state = 'idle' OR other.started_at <= job.state_since)
            ORDER BY other.started_at DESC LIMIT {_MOST_SIBLINGS_TRANSFERS}
        )
    ) AS transfer ORDER BY started_at"""
    return list(select(db, CommonTransferRow, "transfer", Sql(clauses, [job_key])))
