"""Owners who kept a claim for job after job while other owners waited."""

import sqlite3
from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np

from condor_ledger.errors import UsageError
from condor_ledger.record.model import Span, merged
from condor_ledger.reports import scope
from condor_ledger.reports.arrays import Bools, Ints, Labels, begins_run, combinations, stable_order
from condor_ledger.reports.backlog import WaitingJobs
from condor_ledger.reports.columns import Columns, ColumnSql, pack_hours, read_columns
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.report import Field, Report, ReportQuery, Section, hours
from condor_ledger.reports.sql import Sql, all_of, fetch, snapshot
from condor_ledger.reports.window import Window
from condor_ledger.text import counted

_MANY_JOBS = 3
_FIELDS = [
    Field("owner", "owner", "text"),
    Field("claims", "claims"),
    Field("jobs", "jobs"),
    Field("longest_claim_seconds", "longest", "seconds"),
    Field("owners_waiting", "waiters"),
    Field("others_waited_hours", "waited (h)", "hours"),
    Field("most_delayed_owner", "most delayed", "text"),
]
_COLUMNS = (
    *(field.key for field in _FIELDS),
    "most_jobs_on_a_claim",
    "reused_claim_hours",
    "waited_job_hours",
    "at_least",
)
_WORKLIFE = (
    "A schedd reuses a claim for its owner's next job, with no negotiation, until CLAIM_WORKLIFE has passed. "
    "Lower that on the execute hosts to hand slots back sooner. The record does not say whether the waiting "
    "jobs would have matched these slots."
)
_ON_CLAIMS = ColumnSql(
    numbers={"ended_at": "attempt.ended_at", "opened_at": "attempt.opened_at"},
    labels={"owner": "job.owner", "vanished": "attempt.outcome = 'vanished'", "inferred": "job.inferred"},
    keys={
        "claim": "coalesce(attempt.claim, '')",
        "job": "CASE WHEN attempt.claim IS NULL THEN '' ELSE attempt.job_key END",
    },
)
_RAN = Sql(f"{scope.NEEDS_A_SLOT} AND (attempt.executed OR attempt.claim IS NOT NULL)")
# Only a wait that a hold broke has `idle_spans`.
_WAITS = ColumnSql(
    numbers={
        "ended_at": "attempt.ended_at",
        "opened_at": "attempt.opened_at",
        "seconds": "attempt.waited_seconds",
    },
    labels={"owner": "job.owner", "idle_spans": "attempt.idle_spans"},
    keys={},
)
_CAN_WAIT = f"job.owner IS NOT NULL AND {scope.NEEDS_A_SLOT}"
_WAITED = f"attempt.waited_seconds > 0 AND {scope.GOT_A_SLOT}"
_IS_A_WAIT = Sql(f"{_CAN_WAIT} AND {_WAITED}")


class _Claims(NamedTuple):
    jobs: Ints
    seconds: Ints
    reused: Ints  # spans, from the end of the first attempt, when the claim could have been handed back
    at_least: Bools  # the log lacks the end of its last attempt

    def rows(self, rows: Ints | Bools) -> "_Claims":
        return _Claims._make(column[rows] for column in self)


def claims(db: sqlite3.Connection, report_query: ReportQuery) -> Report:
    if report_query.by:
        raise UsageError("the claims report has a row for each owner, and cannot be grouped")
    since, until = scope.edges(report_query.filters.window)
    with snapshot(db):
        window = since, min(until, scope.known_until(db, report_query.now))
        kept, seen, inferred = _kept_claims(db, report_query.filters, window)
        backlog = WaitingJobs(_waits(db, window) if kept else {})
    rows = [row for owner, its in kept.items() if (row := _row(owner, its, backlog))]
    rows.sort(key=lambda row: (-row["others_waited_hours"], row["owner"]))

    notes = [_WORKLIFE] if rows else []
    if seen["without_claim"]:
        notes.append(
            f"The claim is unknown for {counted(seen['without_claim'], 'attempt')}. Add PublicClaimId to "
            "EVENT_LOG_JOB_AD_INFORMATION_ATTRS in HTCondor's configuration; only a hash of it is stored."
        )
    if seen["without_owner"]:
        notes.append(scope.NO_OWNERS)
    notes += scope.guess_notes(inferred)
    if not seen["attempts"]:
        summary = "No attempts match."
    elif seen["attempts"] == seen["without_claim"]:
        summary = "No claims are on record."
    else:
        who = counted(len(rows), "owner") if rows else "No owner"
        summary = f"{who} kept a claim for {_MANY_JOBS} jobs or more while others waited."
    sections = [Section("Claims kept while others waited", _FIELDS)]
    return Report(_COLUMNS, rows[: report_query.filters.limit], notes, sections, summary=summary)


def pack_in_advance(db: sqlite3.Connection, window: Window) -> None:
    pack_hours(db, window, _ON_CLAIMS, _selection(Filters())[1])
    pack_hours(db, window, _WAITS, _IS_A_WAIT)


def _selection(given: Filters) -> tuple[Filters, Sql]:
    filters, has_result = scope.with_result_of_job(given)
    return filters, all_of([_RAN, has_result])


def _kept_claims(
    db: sqlite3.Connection, given: Filters, window: Span
) -> tuple[dict[str, _Claims], dict[str, int], set[str | None]]:
    filters, where = _selection(given)
    until = scope.edges(filters.window)[1]
    so_far = _ON_CLAIMS.changed(ended_at="coalesce(attempt.ended_at, attempt.last_seen_at + {unlogged})")
    not_ended = scope.overlapping_window(filters, so_far.sql, where, ended_from=until)
    attempts = read_columns(db, filters, _ON_CLAIMS, where, [not_ended])
    overlaps, claim = attempts.numbers["opened_at"] < until, attempts.keys["claim"]
    has_claim, has_owner = (claim.values != b"")[claim.codes], ~attempts.labels["owner"].among(None)
    seen = {
        "attempts": int(overlaps.sum()),
        "without_claim": int((overlaps & ~has_claim).sum()),
        "without_owner": int((overlaps & ~has_owner).sum()),
    }
    inferred = {guess for (guess,) in combinations(attempts.labels["inferred"][overlaps])}
    return _with_many_jobs(attempts, np.flatnonzero(overlaps & has_claim & has_owner), window), seen, inferred


def _with_many_jobs(attempts: Columns, rows: Ints, window: Span) -> dict[str, _Claims]:
    """Each owner's claims, among these rows."""
    owners, job, names = attempts.labels["owner"], attempts.keys["job"].codes, attempts.keys["claim"].codes
    claim = names.astype(np.int64) * len(owners.values) + owners.codes
    order = rows[stable_order(job[rows])]
    order = order[stable_order(claim[order])]
    begins_claim = begins_run(claim[order])
    firsts = np.flatnonzero(begins_claim)
    opened, ended = attempts.numbers["opened_at"][order], attempts.numbers["ended_at"][order]
    end = np.minimum(np.maximum.reduceat(ended, firsts), window[1])
    is_last = ended == end[np.cumsum(begins_claim) - 1]
    vanished_last = np.logical_or.reduceat(attempts.labels["vanished"][order].where(bool) & is_last, firsts)
    every = _Claims(
        jobs=np.add.reduceat(begins_claim | begins_run(job[order]), firsts, dtype=np.int64),
        seconds=np.maximum(0, end - np.maximum(np.minimum.reduceat(opened, firsts), window[0])),
        reused=np.column_stack([np.minimum(np.minimum.reduceat(ended, firsts), end), end]),
        at_least=vanished_last & (end < window[1]),
    )
    many = np.flatnonzero(every.jobs >= _MANY_JOBS)
    return {owner: every.rows(many[its]) for owner, its in owners[order[firsts[many]]].groups()}


def _waits(db: sqlite3.Connection, window: Span) -> dict[str, Ints]:
    """The spans of everyone's waits, whatever the filters say."""
    attempts = read_columns(db, Filters(window=Window(*window)), _WAITS, _IS_A_WAIT, [])
    owners, idle_spans = attempts.labels["owner"], attempts.labels["idle_spans"]
    is_broken, opened = idle_spans.where(bool), attempts.numbers["opened_at"]
    unbroken = np.column_stack([opened - attempts.numbers["seconds"], opened])[~is_broken]
    broken = zip(owners[is_broken].listed(), idle_spans[is_broken].listed(), repeat(None), strict=False)
    other_owners, others = _decoded(chain(broken, fetch(db, _other_waits(window))))
    spans = np.concatenate([unbroken, others])
    return {owner: spans[rows] for owner, rows in Labels.joined([owners[~is_broken], other_owners]).groups()}


def _other_waits(window: Span) -> Sql:
    """Of the window's jobs: each one's last wait, and those for attempts that did not end in the window."""
    unbroken = "json_array(json_array(attempt.opened_at - attempt.waited_seconds, attempt.opened_at))"
    crosses_an_edge = "job.first_seen_at < ?1 OR coalesce(max(job.ended_at, job.last_seen_at) >= ?2, 1)"
    text = f"""WITH some AS (
            SELECT job_key, owner, idle_spans FROM job_records AS job
            WHERE (job.ended_at IS NULL OR job.ended_at >= ?1) AND job.first_seen_at < ?2
                AND ({crosses_an_edge} OR job.idle_spans IS NOT NULL) AND {_CAN_WAIT}
        )
        SELECT job.owner, coalesce(attempt.idle_spans, {unbroken}), NULL
        FROM some AS job CROSS JOIN attempt_records AS attempt ON attempt.job_key = job.job_key
        WHERE {_WAITED} AND coalesce(attempt.ended_at < ?1 OR attempt.ended_at >= ?2, 1)
        UNION ALL SELECT job.owner, job.idle_spans, {scope.job_known_until(window[1])}
        FROM some AS job WHERE job.idle_spans IS NOT NULL"""
    return Sql(text, window)


def _decoded(waits: Iterable[Sequence[Any]]) -> tuple[Labels, Ints]:
    """Each is an owner, a JSON list of spans, and the end for a span that has none."""
    owners, times = [], []
    for owner, spans, known_until in waits:
        for start, end in msgspec.json.decode(spans):
            if start < (end := end or known_until):
                owners.append(owner)
                times += [start, end]
    return Labels.of(owners), np.array(times, np.int64).reshape(-1, 2)


def _row(owner: str, kept: _Claims, backlog: WaitingJobs) -> dict[str, Any] | None:
    contested = kept.rows(backlog.seconds_others_waited(owner, kept.reused) > 0)
    if not len(contested.jobs):
        return None
    starts, ends = contested.reused.T.tolist()
    spans = merged(zip(starts, ends, strict=True))
    others = backlog.others(owner, spans)
    return {
        "owner": owner,
        "claims": len(contested.jobs),
        "jobs": int(contested.jobs.sum()),
        "longest_claim_seconds": int(contested.seconds.max()),
        "owners_waiting": others.owners,
        "others_waited_hours": hours(int(backlog.seconds_others_waited(owner, spans).sum())),
        "most_delayed_owner": others.most_delayed,
        "most_jobs_on_a_claim": int(contested.jobs.max()),
        "reused_claim_hours": hours(sum(ends) - sum(starts)),
        "waited_job_hours": hours(others.job_seconds),
        "at_least": bool(contested.at_least.any()),
    }
