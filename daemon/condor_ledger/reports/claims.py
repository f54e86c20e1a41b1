"""Owners who kept a claim for job after job while other owners waited."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from condor_ledger.errors import UsageError
from condor_ledger.record.model import Span, merged
from condor_ledger.reports import scope
from condor_ledger.reports.backlog import WaitingJobs
from condor_ledger.reports.report import Field, Report, ReportQuery, Section, hours
from condor_ledger.reports.sql import Sql, fetch, snapshot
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


class _Claim(NamedTuple):
    jobs: int
    seconds: int
    reused: Span  # from the end of its first attempt, when it could have been handed back
    at_least: bool  # the log lacks the end of its last attempt


def claims(db: sqlite3.Connection, report_query: ReportQuery) -> Report:
    if report_query.by:
        raise UsageError("the claims report has a row for each owner, and cannot be grouped")
    since, until = scope.edges(report_query.filters.window)
    with snapshot(db):
        window = since, min(until, scope.known_until(db, report_query.now))
        kept, seen, inferred = _kept_claims(db, report_query, window)
        backlog = _backlog(db, window) if kept else WaitingJobs({})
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


def _kept_claims(
    db: sqlite3.Connection, report_query: ReportQuery, window: Span
) -> tuple[dict[str, list[_Claim]], Counter[str], set[str | None]]:
    filters, has_result = scope.with_result_of_job(report_query.filters)
    columns = Sql(
        """attempt.claim, job.owner, attempt.job_key, attempt.opened_at, attempt.outcome,
        job.inferred AS job_inferred,
        coalesce(attempt.ended_at, attempt.last_seen_at + {unlogged}) AS ended_at"""
    )
    ran = Sql(f"{scope.NEEDS_A_SLOT} AND (attempt.executed OR attempt.claim IS NOT NULL)")
    attempts = scope.overlapping_window(filters, columns, ran, has_result)
    # The many claims with few jobs come back as one row for each owner.
    statement = Sql(
        f"""SELECT owner, claim IS NOT NULL, CASE WHEN jobs >= ? THEN claim END, sum(attempts),
            jobs, opened_at, first_end, last_end, vanished_at IS last_end, {scope.GUESSES}
        FROM (
            SELECT claim, owner, count(*) AS attempts, count(DISTINCT job_key) AS jobs,
                min(opened_at) AS opened_at, min(ended_at) AS first_end, max(ended_at) AS last_end,
                max(CASE WHEN outcome = 'vanished' THEN ended_at END) AS vanished_at,
                {scope.GUESSES} AS job_inferred
            FROM ({attempts.text}) GROUP BY claim, owner
        ) GROUP BY 1, 2, 3""",
        [_MANY_JOBS, *attempts.values],
    )
    kept: defaultdict[str, list[_Claim]] = defaultdict(list)
    seen: Counter[str] = Counter()
    inferred = set()
    for owner, has_claim, claim, number, *about, guesses in fetch(db, statement):
        jobs, opened_at, first_end, last_end, vanished = about
        inferred.add(guesses)
        seen["attempts"] += number
        seen["without_claim"] += number * (not has_claim)
        seen["without_owner"] += number * (owner is None)
        if claim is not None and owner is not None:
            end = min(last_end, window[1])
            seconds = max(0, end - max(opened_at, window[0]))
            kept[owner].append(
                _Claim(jobs, seconds, (min(first_end, end), end), vanished and end < window[1])
            )
    return kept, seen, inferred


def _backlog(db: sqlite3.Connection, window: Span) -> WaitingJobs:
    """Everyone's waits, whatever the filters say: those that an attempt ended, and each job's last."""
    where = f"""(job.ended_at IS NULL OR job.ended_at >= ?1) AND job.first_seen_at < ?2
        AND job.owner IS NOT NULL AND {scope.NEEDS_A_SLOT}"""
    unbroken = "json_array(json_array(attempt.opened_at - attempt.waited_seconds, attempt.opened_at))"
    idle = Sql(
        f"""SELECT job.owner, coalesce(attempt.idle_spans, {unbroken}), NULL
        FROM job_records AS job CROSS JOIN attempt_records AS attempt ON attempt.job_key = job.job_key
        WHERE {where} AND attempt.waited_seconds > 0 AND {scope.GOT_A_SLOT}
        UNION ALL SELECT job.owner, job.idle_spans, {scope.job_known_until(window[1])}
        FROM job_records AS job WHERE {where} AND job.idle_spans IS NOT NULL""",
        window,
    )
    changes: defaultdict[tuple[int, str], int] = defaultdict(int)
    for owner, spans, known_until in fetch(db, idle):
        for start, end in msgspec.json.decode(spans):
            if start < (end := end or known_until):
                changes[start, owner] += 1
                changes[end, owner] -= 1
    return WaitingJobs(changes)


def _row(owner: str, kept: Sequence[_Claim], backlog: WaitingJobs) -> dict[str, Any] | None:
    contested = [claim for claim in kept if backlog.seconds_others_waited(owner, [claim.reused])]
    if not contested:
        return None
    spans = merged(claim.reused for claim in contested)
    others = backlog.others(owner, spans)
    return {
        "owner": owner,
        "claims": len(contested),
        "jobs": sum(claim.jobs for claim in contested),
        "longest_claim_seconds": max(claim.seconds for claim in contested),
        "owners_waiting": others.owners,
        "others_waited_hours": hours(backlog.seconds_others_waited(owner, spans)),
        "most_delayed_owner": others.most_delayed,
        "most_jobs_on_a_claim": max(claim.jobs for claim in contested),
        "reused_claim_hours": hours(sum(claim.reused[1] - claim.reused[0] for claim in contested)),
        "waited_job_hours": hours(others.job_seconds),
        "at_least": any(claim.at_least for claim in contested),
    }
