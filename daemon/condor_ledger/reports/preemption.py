"""Evictions and queue waits, by tier."""

import math
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from condor_ledger.errors import UsageError
from condor_ledger.reports import hourly, scope
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.groupings import grouping_notes, groupings
from condor_ledger.reports.report import Field, Report, ReportQuery, Section, hours
from condor_ledger.reports.sql import Sql, all_of, fetch, snapshot
from condor_ledger.text import counted

_YOUNG_SECONDS = 600
_OLD_SECONDS = 86400

_SUMS = {
    "evictions": "1",
    "by_pool": "cause = 'pool'",
    "by_user": "cause = 'user'",
    "by_policy": "cause = 'policy'",
    "by_ledger": "cause = 'ledger'",
    "by_other": "cause NOT IN ('pool', 'user', 'policy', 'ledger')",
    "under_10_minutes": f"age < {_YOUNG_SECONDS}",
    "from_10_minutes_to_24_hours": f"age BETWEEN {_YOUNG_SECONDS} AND {_OLD_SECONDS}",
    "over_24_hours": f"age > {_OLD_SECONDS}",
    "age_unknown": "age IS NULL",
    "with_min_run_time": "age IS NOT NULL AND typeof(promised) IN ('integer', 'real')",
    "before_min_run_time": "typeof(promised) IN ('integer', 'real') AND age < promised * 3600",
    "lost_core_hours": "lost * coalesce(cpus, nodes, 1)",
    "evictions_without_cores": "lost > 0 AND cpus IS NULL",
}
_WAITS = {"median_wait_seconds": 0.5, "p90_wait_seconds": 0.9, "longest_wait_seconds": 1}
_COLUMNS = ("tier", *_SUMS, "waits", *_WAITS, "still_waiting", "longest_still_waiting_seconds", "at_least")


def preemption(db: sqlite3.Connection, report_query: ReportQuery) -> Report:
    filters = report_query.filters
    if len(report_query.by) > 1:
        raise UsageError("the preemption report is grouped by one name, which stands for the tier")
    name = report_query.by[0] if report_query.by else scope.DEFAULT_TIER
    with snapshot(db):
        (grouping,) = groupings(db, [name], own=())
        tier = grouping.job_first
        inferred: set[str | None] = set()
        evictions = _evictions(db, filters, tier, inferred)
        waited = _waits(db, filters, tier, inferred)
        waiting = _still_waiting(db, report_query, grouping.of_job, inferred)
        keys = [{grouping.name: each} for each in {*evictions, *waited, *waiting}]
        notes = list(grouping_notes(db, [grouping], keys))

    rows = [
        {"tier": each} | _measures(evictions[each], waited[each], waiting.get(each, (0, None)))
        for each in {*evictions, *waited, *waiting}
    ]
    rows.sort(key=lambda row: (-row["evictions"], row["tier"] is None, str(row["tier"])))
    all_waiting = (
        sum(jobs for jobs, _ in waiting.values()),
        max((longest for _, longest in waiting.values()), default=None),
    )
    totals = _measures(_added(evictions.values()), _added(waited.values()), all_waiting)
    return Report(
        _COLUMNS,
        rows[: filters.limit],
        [*notes, *_notes(totals), *scope.guess_notes(inferred)],
        _sections(name, totals),
        totals,
        _summary(totals) if rows else "No attempts match.",
    )


def _added(counters: Iterable[Counter[Any]]) -> Counter[Any]:
    total: Counter[Any] = Counter()
    for counter in counters:
        total.update(counter)
    return total


def _evictions(
    db: sqlite3.Connection, filters: Filters, tier: Sql, inferred: set[str | None]
) -> defaultdict[Any, Counter[str]]:
    filters, has_result = scope.with_result_of_job(filters)
    promised = scope.attribute_of("attempt.machine", "MinRunTimeHours")
    columns = Sql(
        f"""{tier.text} AS tier, {promised.text} AS promised, attempt.cause, attempt.cpus,
        CASE WHEN attempt.executed IS 0 THEN 0 ELSE attempt.wall_seconds END AS age,
        attempt.wall_seconds - attempt.kept_seconds AS lost,
        json_array_length(attempt.node_hosts) AS nodes, job.inferred AS job_inferred""",
        [*tier.values, *promised.values],
    )
    sums = ", ".join(f"total({each})" for each in _SUMS.values())

    def statement(part: hourly.RecordPart) -> Sql:
        evicted = part.select(columns, Sql("attempt.outcome = 'evicted'"), has_result)
        # The LIMIT keeps SQLite from copying the attribute look-ups into every sum.
        return Sql(
            f"""SELECT {hourly.KEYS}, tier, {scope.GUESSES}, {sums} FROM ({evicted.text} LIMIT -1)
            GROUP BY {hourly.KEYS}, tier""",
            evicted.values,
        )

    found: defaultdict[Any, Counter[str]] = defaultdict(Counter)
    for each, guesses, *amounts in hourly.ended(db, filters, statement):
        found[each].update(dict(zip(_SUMS, amounts, strict=True)))
        inferred.add(guesses)
    return found


def _waits(
    db: sqlite3.Connection, filters: Filters, tier: Sql, inferred: set[str | None]
) -> defaultdict[Any, Counter[int]]:
    """For each tier, how many of the waits that ended in the window took each number of seconds."""
    filters, has_result = scope.with_result_of_job(filters)
    columns = Sql(
        f"{tier.text} AS tier, attempt.waited_seconds AS wait, job.inferred AS job_inferred", tier.values
    )

    def statement(part: hourly.RecordPart) -> Sql:
        opened = Sql("attempt.opened_at >= ?", part.edges[:1])
        ended = part.select(columns, opened, Sql(scope.NEEDS_A_SLOT), Sql(scope.GOT_A_SLOT), has_result)
        return Sql(
            f"""SELECT {hourly.KEYS}, tier, group_concat(wait), {scope.GUESSES} FROM ({ended.text})
            GROUP BY {hourly.KEYS}, tier""",
            ended.values,
        )

    lengths: defaultdict[Any, Counter[int]] = defaultdict(Counter)
    for each, waits, guesses in hourly.overlapping(db, filters, statement):
        inferred.add(guesses)
        if waits is not None:
            lengths[each].update(msgspec.json.decode(f"[{waits}]"))
    return lengths


def _still_waiting(
    db: sqlite3.Connection, report_query: ReportQuery, tier: Sql, inferred: set[str | None]
) -> dict[Any, tuple[int, int]]:
    """A tier that never gets a slot has no finished waits to show for it."""
    since, until = scope.edges(report_query.filters.window)
    end = min(until, scope.known_until(db, report_query.now))
    if report_query.filters["hosts"] or report_query.filters["results"] or end < since:
        return {}
    idle = Sql("job.ended_at IS NULL AND job.state = 'idle' AND job.state_since <= ?", [end])
    where = all_of([idle, Sql(scope.NEEDS_A_SLOT), *scope.job_conditions(report_query.filters)])
    so_far = f"""SELECT sum(coalesce(json_extract(span.value, '$[1]'), {scope.job_known_until(end)})
        - json_extract(span.value, '$[0]')) FROM json_each(job.idle_spans) AS span"""
    statement = Sql(
        f"SELECT {tier.text}, count(*), max(coalesce(({so_far}), 0)), group_concat(DISTINCT job.inferred) "
        f"FROM job_records AS job INDEXED BY jobs_in_queue WHERE {where.text} GROUP BY 1",
        [*tier.values, *where.values],
    )
    found = list(fetch(db, statement))
    inferred.update(guesses for *_, guesses in found)
    return {each: (jobs, longest) for each, jobs, longest, _ in found}


def _measures(sums: Counter[str], lengths: Counter[int], waiting: tuple[int, int | None]) -> dict[str, Any]:
    measures: dict[str, Any] = {name: int(sums[name]) for name in _SUMS}
    measures["lost_core_hours"] = hours(sums["lost_core_hours"])
    if sums["evictions"] and not sums["with_min_run_time"]:
        measures["before_min_run_time"] = None
    measures["waits"] = lengths.total()
    measures |= {name: _quantile(lengths, share) for name, share in _WAITS.items()}
    measures["still_waiting"], measures["longest_still_waiting_seconds"] = waiting
    measures["at_least"] = bool(sums["age_unknown"] or sums["evictions_without_cores"])
    return measures


def _quantile(lengths: Counter[int], share: float) -> int | None:
    rank = math.ceil(round(share * lengths.total(), 6))
    for seconds in sorted(lengths):
        rank -= lengths[seconds]
        if rank <= 0:
            return seconds
    return None


def _notes(totals: Mapping[str, Any]) -> Iterator[str]:
    if unknown := totals["evictions"] - totals["age_unknown"] - totals["with_min_run_time"]:
        yield (
            f"The machine's MinRunTimeHours is unknown for {counted(unknown, 'eviction')}. It is logged "
            "only by hosts that have it in STARTD_ATTRS, for jobs that have it in UserLogExecuteEventAttrs."
        )
    if unknown := totals["evictions_without_cores"]:
        yield f"The logs give no core count for {counted(unknown, 'eviction')}, counted as one core a node."


def _summary(totals: Mapping[str, Any]) -> str:
    if not totals["evictions"]:
        return "No evictions."
    early = totals["before_min_run_time"]
    before = "" if early is None else f", {early:,} before the machine's MinRunTimeHours"
    return f"{counted(totals['evictions'], 'eviction')}{before}."


def _sections(name: str, totals: Mapping[str, Any]) -> list[Section]:
    tier = Field("tier", name, "text")
    causes = [
        Field("evictions", "evictions"),
        Field("by_pool", "pool"),
        *(Field(f"by_{who}", who, optional=True) for who in ("user", "policy", "ledger", "other")),
        Field("lost_core_hours", "core-hours lost", "hours"),
    ]
    ages = [
        Field("under_10_minutes", "under 10m"),
        Field("from_10_minutes_to_24_hours", "10m to 24h"),
        Field("over_24_hours", "over 24h"),
        Field("age_unknown", "unknown", optional=True),
        Field("before_min_run_time", "before min run time"),
    ]
    queue = [
        Field("waits", "waits"),
        Field("median_wait_seconds", "median", "seconds"),
        Field("p90_wait_seconds", "90% within", "seconds"),
        Field("longest_wait_seconds", "longest", "seconds"),
        Field("still_waiting", "still idle", optional=True),
        Field("longest_still_waiting_seconds", "for up to", "seconds", optional=True),
    ]
    evictions = [Section("Evictions by cause", [tier, *causes]), Section("Evictions by age", [tier, *ages])]
    return [*(evictions if totals["evictions"] else []), Section("Waits in the queue", [tier, *queue])]
