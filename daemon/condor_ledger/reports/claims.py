"""Owners who kept a claim for job after job while other owners waited."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, compress
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec

from condor_ledger.errors import UsageError
from condor_ledger.record.model import Span, merged
from condor_ledger.reports import hourly, scope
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
    listed = ", ".join(
        f"CASE WHEN claim IS NOT NULL THEN json_group_array({column}) END"
        for column in ("claim", "job_key", "opened_at", "ended_at", "outcome = 'vanished'")
    )

    def statement(part: hourly.RecordPart) -> Sql:
        attempts = part.select(columns, ran, has_result)
        return Sql(
            f"""SELECT {hourly.KEYS}, owner, count(*), {scope.GUESSES}, {listed} FROM ({attempts.text})
            GROUP BY {hourly.KEYS}, owner, claim IS NULL""",
            attempts.values,
        )

    seen: Counter[str] = Counter()
    inferred = set()
    of_owner = defaultdict(list)
    for owner, number, guesses, *lists in hourly.overlapping(db, filters, statement, by_owner=True):
        inferred.add(guesses)
        seen["attempts"] += number
        seen["without_claim"] += number * (lists[0] is None)
        seen["without_owner"] += number * (owner is None)
        if owner is not None and lists[0] is not None:
            of_owner[owner].append(lists)
    kept = {owner: its for owner, parts in of_owner.items() if (its := list(_with_many_jobs(parts, window)))}
    return kept, seen, inferred


def _with_many_jobs(parts: Sequence[Sequence[str]], window: Span) -> Iterator[_Claim]:
    """Each part has some of one owner's attempts, as a JSON list for each column."""
    names, keys, *rest = (
        msgspec.json.decode(f"[{','.join(text[1:-1] for text in column)}]")
        for column in zip(*parts, strict=True)
    )
    jobs = Counter(map(itemgetter(0), set(zip(names, keys, strict=True))))
    many: dict[str, list[Sequence[Any]]] = {name: [] for name, number in jobs.items() if number >= _MANY_JOBS}
    for attempt in compress(zip(names, *rest, strict=True), map(many.__contains__, names)) if many else ():
        many[attempt[0]].append(attempt)
    for name, attempts in many.items():
        _, opened, ended, vanished = zip(*attempts, strict=True)
        end = min(max(ended), window[1])
        seconds = max(0, end - max(min(opened), window[0]))
        lacks_end = end < window[1] and end in compress(ended, vanished)
        yield _Claim(jobs[name], seconds, (min(*ended, end), end), lacks_end)


def _backlog(db: sqlite3.Connection, window: Span) -> WaitingJobs:
    """Everyone's waits, whatever the filters say: those that an attempt ended, and each job's last."""
    where = f"""(job.ended_at IS NULL OR job.ended_at >= ?1) AND job.first_seen_at < ?2
        AND job.owner IS NOT NULL AND {scope.NEEDS_A_SLOT}"""
    # Nearly all waits are unbroken, and those come back in one row for each owner.
    unbroken = "CASE WHEN attempt.idle_spans IS NULL THEN attempt.opened_at END"
    by_owner = f"""SELECT job.owner, group_concat({unbroken} - attempt.waited_seconds),
            group_concat({unbroken}), group_concat(attempt.idle_spans), NULL
        FROM job_records AS job CROSS JOIN attempt_records AS attempt ON attempt.job_key = job.job_key
        WHERE {where} AND attempt.waited_seconds > 0 AND {scope.GOT_A_SLOT} GROUP BY job.owner
        UNION ALL SELECT job.owner, NULL, NULL, job.idle_spans, {scope.job_known_until(window[1])}
        FROM job_records AS job WHERE {where} AND job.idle_spans IS NOT NULL"""
    waits: defaultdict[str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for owner, *lists, known_until in fetch(db, Sql(by_owner, window)):
        starts, ends, broken = (msgspec.json.decode(f"[{text or ''}]") for text in lists)
        for start, end in chain.from_iterable(broken):
            if start < (end := end or known_until):
                starts.append(start)
                ends.append(end)
        if starts:
            waits[owner][0].extend(starts)
            waits[owner][1].extend(ends)
    return WaitingJobs(waits)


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
