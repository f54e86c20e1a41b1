"""Small queries of the whole record: whether a daemon keeps it, how many, and what happened last."""

import sqlite3

from condor_ledger.reports.filters import Filters
from condor_ledger.reports.sql import Sql, all_of, fetch, one_of
from condor_ledger.store.meta import DAEMON_SEEN_AT, read_meta

_DAEMON_SILENCE_SECONDS = 60  # as in the views


def daemon_is_running(db: sqlite3.Connection, now: float) -> bool:
    return float(read_meta(db, DAEMON_SEEN_AT) or 0) > now - _DAEMON_SILENCE_SECONDS


def jobs_in_queue(db: sqlite3.Connection, filters: Filters) -> dict[str, int]:
    """By state."""
    where = all_of([Sql("ended_at IS NULL"), *one_of("owner", filters["owners"])])
    query = Sql(f"SELECT state, count(*) FROM job_records WHERE {where.text} GROUP BY state", where.values)
    return {state: jobs for state, jobs in fetch(db, query)}  # noqa: C416


def silent_jobs(db: sqlite3.Connection, filters: Filters) -> dict[str, int]:
    """Those of `jobs_in_queue` that may have left it long ago, by state."""
    where = all_of([Sql("ended_at IS NULL AND is_silent"), *one_of("owner", filters["owners"])])
    query = Sql(f"SELECT state, count(*) FROM job_rows WHERE {where.text} GROUP BY state", where.values)
    return {state: jobs for state, jobs in fetch(db, query)}  # noqa: C416


def first_event_at(db: sqlite3.Connection) -> int | None:
    ((first,),) = fetch(db, Sql("SELECT min(first_at) FROM files"))
    return None if first is None else int(first)


def last_event_at(db: sqlite3.Connection) -> int | None:
    ((last,),) = fetch(db, Sql("SELECT max(last_at) FROM files"))
    return None if last is None else int(last)


def knows_owner(db: sqlite3.Connection, owner: str) -> bool:
    return any(fetch(db, Sql("SELECT 1 FROM job_records WHERE owner = ? LIMIT 1", [owner])))


def knows_host(db: sqlite3.Connection, host: str) -> bool:
    return has_attempts(db, Filters(hosts=[host]))


def knows_site(db: sqlite3.Connection, site: str) -> bool:
    return has_attempts(db, Filters(sites=[site]))


def has_attempts(db: sqlite3.Connection, filters: Filters) -> bool:
    where = attempts_matching(filters)
    query = Sql(f"SELECT 1 FROM attempt_rows AS attempt WHERE {where.text} LIMIT 1", where.values)
    return any(fetch(db, query))


def attempts_matching(filters: Filters) -> Sql:
    conditions = [
        *filters.window.overlaps("attempt.opened_at", "attempt.ended_at"),
        *one_of("attempt.owner", filters["owners"]),
        *filters.conditions("attempt", in_list_of="attempt"),
    ]
    if on_job := list(filters.changed(owners=()).conditions("job", in_list_of="attempt")):
        where = all_of(on_job)
        its_job = f"SELECT 1 FROM job_rows AS job WHERE job.job_key = attempt.job_key AND {where.text}"
        conditions.append(Sql(f"EXISTS ({its_job})", where.values))
    return all_of(conditions)
