"""Core-hours and GPU-hours kept and lost, and who lost them."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from condor_ledger.errors import UsageError
from condor_ledger.reports import scope
from condor_ledger.reports.host_names import HostNames, is_address
from condor_ledger.reports.report import Field, Report, ReportQuery, Section, hours
from condor_ledger.reports.sql import Sql, fetch, joined, snapshot
from condor_ledger.reports.window import PERIODS, Periods, period_name
from condor_ledger.text import counted

_KEYS = {
    "owner": "job.owner",
    "host": "attempt.host",
    "outcome": "attempt.outcome",
    "cause": "attempt.cause",
    "result": "attempt.result",
}
GROUPINGS = (*_KEYS, *PERIODS)
_CHOICES = f"from {', '.join(GROUPINGS)}, or a kept attribute"
_MOST_KEYS = 8

# An attempt's run is kept up to `saved`, and the rest is lost, or unsaved while it runs.
_RUN = """
    attempt.cause, attempt.node_hosts, attempt.started_at AS started,
    attempt.started_at + attempt.kept_seconds AS saved,
    attempt.started_at + attempt.wall_seconds + {unlogged} AS stopped,
    attempt.ended_at IS NULL AS running, attempt.gpus, attempt.cpus IS NULL AS no_cpus,
    coalesce(attempt.cpus, json_array_length(attempt.node_hosts), 1) AS cores,
    attempt.started_at IS NULL AND attempt.executed IS NOT 0 AS no_start,
    attempt.started_at IS NOT NULL AND attempt.outcome = 'vanished' AS no_end,
    attempt.result IS 'failed' AS failed, job.inferred AS job_inferred,
    max(attempt.opened_at, ?) AS since, ? AS until"""
_RUN_COLUMNS = """cause, node_hosts, started, saved, stopped, running, gpus, no_cpus, cores, no_start, no_end,
    failed, job_inferred, until"""
_KEPT = "max(0, min(saved, upto) - max(started, since))"
_REST = "max(0, min(stopped, upto) - max(saved, since))"
_SUMS = {
    "attempts": "counts",
    "kept_core_hours": f"share * cores * {_KEPT}",
    "lost_core_hours": f"CASE WHEN NOT running THEN share * cores * {_REST} END",
    "lost_to_pool_core_hours": (
        f"CASE WHEN cause IN ('pool', 'host', 'network') THEN share * cores * {_REST} END"
    ),
    "lost_to_users_core_hours": f"CASE WHEN cause IN ('user', 'job') THEN share * cores * {_REST} END",
    "lost_to_policy_core_hours": f"CASE WHEN cause IN ('policy', 'ledger') THEN share * cores * {_REST} END",
    "lost_to_unknown_core_hours": f"CASE WHEN cause = 'unknown' THEN share * cores * {_REST} END",
    "unsaved_core_hours": f"CASE WHEN running THEN share * cores * {_REST} END",
    "kept_gpu_hours": f"CASE WHEN gpus THEN share * gpus * {_KEPT} END",
    "lost_gpu_hours": f"CASE WHEN gpus AND NOT running THEN share * gpus * {_REST} END",
    "unsaved_gpu_hours": f"CASE WHEN gpus AND running THEN share * gpus * {_REST} END",
    "attempts_without_cores": "counts AND no_cpus AND started IS NOT NULL",
    "attempts_without_start": "counts AND no_start",
    "attempts_without_end": "counts AND no_end",
    "failed_attempts": "counts AND failed",
}
_LOWER_BOUNDS = ("attempts_without_cores", "attempts_without_start", "attempts_without_end")
# An attempt can be in several rows, and must be in the totals once.
_ONCE = {name: sum_.replace("counts", "is_first") for name, sum_ in _SUMS.items() if "counts" in sum_}
_MEASURES = [*_SUMS, "lost_share", "at_least"]


def waste(db: sqlite3.Connection, report_query: ReportQuery) -> Report:
    with snapshot(db):
        by = _checked(db, report_query.by or ["owner"])
        periods = Periods("hour" if "hour" in by else "day")
        db.create_function("period_end", 1, periods.end)
        found = [tuple(row) for row in fetch(db, _statement(db, report_query, by))]
        names = _host_names(
            db, report_query, [row[by.index("host")] for row in found] if "host" in by else []
        )

    groups: defaultdict[tuple[Any, ...], Counter[str]] = defaultdict(Counter)
    overall: Counter[str] = Counter()
    for *row, _ in found:
        key = tuple(_shown(name, value, names) for name, value in zip(by, row, strict=False))
        sums = dict(zip(_SUMS, row[len(by) :], strict=False))
        groups[key].update(sums)
        overall.update(sums | dict(zip(_ONCE, row[-len(_ONCE) :], strict=True)))
    rows = [dict(zip(by, key, strict=True)) | _measures(sums) for key, sums in groups.items()]
    rows.sort(key=lambda row: _place(row, by))
    totals = _measures(overall)
    return Report(
        [*by, *_MEASURES],
        rows[: report_query.filters.limit],
        [*_notes(by, rows, totals), *scope.guess_notes(row[-1] for row in found)],
        _sections(by, totals),
        totals,
        "" if rows else "No attempts match.",
    )


def _checked(db: sqlite3.Connection, given: Sequence[str]) -> list[str]:
    by = [name.lower() if name.lower() in GROUPINGS else name for name in given]
    if len({name.lower() for name in by}) < len(by) or len(by) > _MOST_KEYS:
        raise UsageError(f"group by at most {_MOST_KEYS} names, each of them once")
    for name in by:
        if name in _MEASURES:
            raise UsageError(f"cannot group by {name!r}; choose {_CHOICES}")
        if name not in GROUPINGS:
            scope.check_attribute(db, name, _CHOICES)
    return by


def _statement(db: sqlite3.Connection, report_query: ReportQuery, by: Sequence[str]) -> Sql:
    values = {
        f"key{index}": Sql(_KEYS[name]) if name in _KEYS else scope.attribute_of("job.attributes", name)
        for index, name in enumerate(by)
        if name not in PERIODS
    }
    columns = [Sql(_RUN, scope.edges(report_query.filters.window))]
    columns += [Sql(f"{value.text} AS {alias}", value.values) for alias, value in values.items()]
    runs = scope.overlapping_window(report_query.filters, joined(", ", columns))
    carried = ", ".join([_RUN_COLUMNS, *values])

    if any(name in PERIODS for name in by):
        pieces = f"""
            SELECT {carried}, since, min(until, period_end(since)) AS upto, 1 AS is_first_piece FROM run
            UNION ALL SELECT {carried}, upto, min(until, period_end(upto)), 0 FROM piece
            WHERE upto < min(stopped, until)"""
    else:
        pieces = "SELECT *, until AS upto, 1 AS is_first_piece FROM run"

    keys = ["period_end(since)" if name in PERIODS else f"key{index}" for index, name in enumerate(by)]
    if "host" in by:  # a parallel job's time is shared equally among its nodes
        keys[by.index("host")] = f"coalesce(node_host, key{by.index('host')})"
        shares = """
            SELECT piece.*, node.value AS node_host,
                1.0 / coalesce(json_array_length(node_hosts), 1) AS share,
                is_first_piece AND coalesce(node.key, 0) = 0 AS is_first,
                node_hosts IS NULL OR node.key = (
                    SELECT min(other.key) FROM json_each(node_hosts) AS other WHERE other.value IS node.value
                ) AS counts
            FROM piece LEFT JOIN json_each(node_hosts) AS node"""
    else:
        shares = "SELECT *, 1 AS share, is_first_piece AS is_first, 1 AS counts FROM piece"

    sums = ", ".join(f"total({each})" for each in (*_SUMS.values(), *_ONCE.values()))
    return Sql(
        f"""WITH RECURSIVE run AS ({runs.text}), piece AS ({pieces})
        SELECT {", ".join(keys)}, {sums}, {scope.GUESSES} FROM ({shares}) GROUP BY {", ".join(keys)}""",
        runs.values,
    )


def _host_names(db: sqlite3.Connection, report_query: ReportQuery, hosts: Sequence[str | None]) -> HostNames:
    if not any(host and is_address(host) for host in hosts):
        return HostNames([])
    columns = Sql("DISTINCT attempt.host, attempt.address")
    pairs = scope.overlapping_window(report_query.filters, columns, Sql("attempt.trusted"))
    return HostNames((host, address) for host, address in fetch(db, pairs))


def _shown(name: str, value: Any, hosts: HostNames) -> Any:
    if name in PERIODS:
        return period_name(name, value)
    return hosts.joined(value) if name == "host" and value is not None else value


def _measures(sums: Mapping[str, float]) -> dict[str, Any]:
    measures = {name: hours(sums[name]) if name.endswith("_hours") else int(sums[name]) for name in _SUMS}
    settled = sums["kept_core_hours"] + sums["lost_core_hours"]
    return measures | {
        "lost_share": round(sums["lost_core_hours"] / settled, 4) if settled else None,
        "at_least": any(sums[name] for name in _LOWER_BOUNDS),
    }


def _place(row: Mapping[str, Any], by: Sequence[str]) -> tuple[Any, ...]:
    """In order of time if there is one, and then the greatest loss first."""
    times = [row[name] for name in by if name in PERIODS]
    return times, -row["lost_core_hours"], -row["kept_core_hours"], [str(row[name]) for name in by]


def _notes(by: Sequence[str], rows: Sequence[Mapping[str, Any]], totals: Mapping[str, Any]) -> Iterator[str]:
    if "owner" in by and any(row["owner"] is None for row in rows):
        yield scope.NO_OWNERS
    for name in by:
        if rows and name not in _KEYS and all(row[name] is None for row in rows):
            yield scope.missing_attribute(name)
    if unknown := totals["attempts_without_cores"]:
        yield (
            f"The logs give no core count for {counted(unknown, 'attempt')}, counted here as one core "
            "a node, so the core-hours are lower bounds."
        )
    if unknown := totals["attempts_without_start"]:
        yield f"The logs lack the start of {counted(unknown, 'attempt')}, whose time is not counted."
    if unknown := totals["attempts_without_end"]:
        yield f"The logs lack the end of {counted(unknown, 'attempt')}, counted here up to the last event."
    if "result" in by and any(row["result"] is None for row in rows):
        yield "An attempt has no result while it runs, or if it was ended before the job itself exited."
    if totals["unsaved_core_hours"]:
        yield "Unsaved time is still running and has no checkpoint yet: it is neither kept nor lost."


def _sections(by: Sequence[str], totals: Mapping[str, Any]) -> list[Section]:
    keys = [Field(name, name, "host" if name == "host" else "text") for name in by]
    failed = [] if "result" in by else [Field("failed_attempts", "failed", optional=True)]
    cores = [
        Field("attempts", "attempts"),
        *failed,
        Field("kept_core_hours", "kept", "hours"),
        Field("lost_core_hours", "lost", "hours"),
        Field("lost_share", "lost %", "share"),
        Field("unsaved_core_hours", "unsaved", "hours", optional=True),
    ]
    blame = [
        Field("lost_to_pool_core_hours", "the pool", "hours"),
        Field("lost_to_users_core_hours", "users", "hours"),
        Field("lost_to_policy_core_hours", "policy", "hours", optional=True),
        Field("lost_to_unknown_core_hours", "unknown", "hours", optional=True),
    ]
    gpus = [
        Field("kept_gpu_hours", "kept", "hours"),
        Field("lost_gpu_hours", "lost", "hours"),
        Field("unsaved_gpu_hours", "unsaved", "hours", optional=True),
    ]
    sections = [Section("Core-hours", [*keys, *cores])]
    if "outcome" in by:  # `completed` alone would pass failures off as successes
        keys += [field._replace(label="failed attempts") for field in failed]
    if totals["lost_core_hours"] and "cause" not in by:
        sections.append(Section("Core-hours lost, by who ended the attempt", [*keys, *blame]))
    if any(totals[field.key] for field in gpus):
        sections.append(Section("GPU-hours", [*keys, *gpus]))
    return sections
