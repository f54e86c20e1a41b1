"""What each second of a job's time in the queue went on."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from condor_ledger.record.model import State
from condor_ledger.reports.dag_model import TimeUse
from condor_ledger.reports.sql import Sql, fetch

Stretch = tuple[TimeUse, int, int]
FOR_EVER = 2**62


class JobTime(NamedTuple):
    stretches: list[Stretch]  # by their beginnings
    otherwise: TimeUse  # the time that none of them covers
    has_undated_holds: bool  # so some of the waiting can have been a hold, or the reverse

    def between(self, begin: int, end: int) -> Iterator[Stretch]:
        """Stretches that cover that time exactly once."""
        for part, since, until in self.stretches:
            since, until = max(since, begin), min(until, end)
            if since < until:
                if begin < since:
                    yield self.otherwise, begin, since
                yield part, since, until
                begin = until
        if begin < end:
            yield self.otherwise, begin, end


def read_job_times(db: sqlite3.Connection, job_keys: Iterable[str]) -> dict[str, JobTime]:
    keys = [json.dumps(sorted(set(job_keys)))]
    wanted = "job_key IN (SELECT value FROM json_each(?))"
    on_slot: defaultdict[str, list[Stretch]] = defaultdict(list)
    attempts = f"""SELECT job_key, opened_at, started_at, ended_at, executed, kept_seconds, wall_seconds
        FROM attempt_records WHERE {wanted} ORDER BY job_key, attempt"""
    for job_key, *attempt in fetch(db, Sql(attempts, keys)):
        on_slot[job_key] += _on_slot(*attempt)
    jobs = f"""SELECT job_key, hold_list, submitted_at, first_idle_at, state, missing_attempts,
        submitted_by_ad FROM job_records WHERE {wanted}"""
    return {row[0]: _job_time(on_slot[row[0]], row[1:]) for row in fetch(db, Sql(jobs, keys))}


def _on_slot(
    opened: int, started: int | None, ended: int | None, executed: int | None, kept: int, wall: int
) -> Iterator[Stretch]:
    until = FOR_EVER if ended is None else ended
    if started is None:
        yield TimeUse.STARTING if executed == 0 else TimeUse.UNKNOWN, opened, until
        return
    yield TimeUse.STARTING, opened, started
    if ended is None:
        yield TimeUse.RUNNING, started, until
        return
    yield TimeUse.RUNNING, started, started + kept
    yield TimeUse.LOST, started + kept, started + wall


def _job_time(stretches: list[Stretch], row: Sequence[Any]) -> JobTime:
    hold_list, submitted_at, first_idle_at, state, missing_attempts, by_ad = row
    holds = json.loads(hold_list) if hold_list else []
    stretches += [(TimeUse.HELD, hold[0], FOR_EVER if hold[1] is None else hold[1]) for hold in holds]
    if submitted_at is not None and first_idle_at is not None:
        stretches.append((TimeUse.HELD, submitted_at, first_idle_at))
    if state == State.GONE:
        stretches.append((TimeUse.UNKNOWN, max((end for _, _, end in stretches), default=0), FOR_EVER))
    stretches.sort(key=lambda stretch: stretch[1])
    lacks_attempts = missing_attempts or (missing_attempts is None and not by_ad)
    is_undated = bool(by_ad) or any(len(hold) > 5 and hold[5] for hold in holds)
    return JobTime(stretches, TimeUse.UNKNOWN if lacks_attempts else TimeUse.WAITING, is_undated)
