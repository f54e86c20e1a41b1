"""Sums over the attempts' run time, cut at the window's edges and shared among the rows of a report."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from condor_ledger.reports import hourly, scope
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.groupings import Grouping
from condor_ledger.reports.host_names import HostNames, is_address
from condor_ledger.reports.sql import Sql, joined
from condor_ledger.reports.window import PERIODS, Periods, period_name, zone_in_force
from condor_ledger.text import counted

_RUN = {
    "node_hosts": "attempt.node_hosts",
    "started": "attempt.started_at",
    "stopped": "attempt.started_at + attempt.wall_seconds + {unlogged}",
    "cores": "coalesce(attempt.cpus, json_array_length(attempt.node_hosts), 1)",
    "no_cpus": "attempt.cpus IS NULL",
    "no_start": "attempt.started_at IS NULL AND attempt.executed IS NOT 0",
    "no_end": "attempt.started_at IS NOT NULL AND attempt.outcome = 'vanished'",
    "job_inferred": "job.inferred",
}
# The counts of attempts whose hours are too few.
LOWER_BOUNDS = {
    "attempts_without_cores": "counts AND no_cpus AND started IS NOT NULL",
    "attempts_without_start": "counts AND no_start",
    "attempts_without_end": "counts AND no_end",
}
_ADDED_AT_ONCE = 16


class Summed(NamedTuple):
    groups: list[tuple[dict[str, Any], Counter[str]]]  # each row's keys, and its sums
    overall: Counter[str]
    guess_notes: list[str]


def sum_run_time(
    db: sqlite3.Connection,
    filters: Filters,
    by: Sequence[Grouping],
    columns: Mapping[str, str],
    sums: Mapping[str, str],
    *also: Sql,
) -> Summed:
    """`columns` are worked out from `attempt` and `job`, and `sums` from those, from `_RUN` and from these:

    `since` and `upto` bound the piece of the attempt that is in a row. `share` is the row's part of a
    parallel job. `counts` is true once for each attempt in each row, and once for each in the totals.
    """
    fields = [each.field for each in by]
    db.create_function("period_end", 1, Periods("hour" if "hour" in fields else "day").end)
    once = {name: sum_.replace("counts", "is_first") for name, sum_ in sums.items() if "counts" in sum_}
    statement = partial(_statement, by, {**_RUN, **columns}, [*sums.values(), *once.values()], also)
    found = hourly.overlapping(
        db,
        filters,
        statement,
        by_owner=all(field in ("owner", *PERIODS) for field in fields),
        depends_on=(zone_in_force(), "hour" in fields) if {*fields} & {*PERIODS} else None,
    )
    parts: defaultdict[Sequence[Any], list[Sequence[Any]]] = defaultdict(list)
    guesses = set()
    for row in found:
        guesses.add(row[-1])
        rows = parts[row[: len(by)]]
        rows.append(row[len(by) : -1])
        if len(rows) == _ADDED_AT_ONCE:
            rows[:] = [_added(rows)]
    hosts = _host_names(db, filters, [key[fields.index("host")] for key in parts] if "host" in fields else [])

    groups: defaultdict[tuple[Any, ...], Counter[str]] = defaultdict(Counter)
    overall: Counter[str] = Counter()
    for stored, rows in parts.items():
        key = tuple(_shown(field, value, hosts) for field, value in zip(fields, stored, strict=True))
        added = _added(rows)
        amounts = dict(zip(sums, added, strict=False))
        groups[key].update(amounts)
        overall.update(amounts | dict(zip(once, added[len(sums) :], strict=True)))
    names = [each.name for each in by]
    return Summed(
        [(dict(zip(names, key, strict=True)), amounts) for key, amounts in groups.items()],
        overall,
        list(scope.guess_notes(guesses)),
    )


def _added(rows: Sequence[Sequence[float]]) -> list[Any]:
    return list(map(sum, zip(*rows, strict=True)))


def _statement(
    by: Sequence[Grouping],
    columns: Mapping[str, str],
    sums: list[str],
    also: Sequence[Sql],
    part: hourly.RecordPart,
) -> Sql:
    fields = [each.field for each in by]
    values = {name: Sql(text) for name, text in columns.items()}
    values |= {f"key{index}": each.of_attempt for index, each in enumerate(by) if each.field not in PERIODS}
    selected = [Sql(f"{value.text} AS {alias}", value.values) for alias, value in values.items()]
    selected.append(Sql("max(attempt.opened_at, ?) AS since, ? AS until", part.edges))
    runs = part.select(joined(", ", selected), *also)
    carried = ", ".join([*values, "until", hourly.KEYS])

    if any(field in PERIODS for field in fields):
        pieces = f"""
            SELECT {carried}, since, min(until, period_end(since)) AS upto, 1 AS is_first_piece FROM run
            UNION ALL SELECT {carried}, upto, min(until, period_end(upto)), 0 FROM piece
            WHERE upto < min(stopped, until)"""
    else:
        pieces = "SELECT *, until AS upto, 1 AS is_first_piece FROM run"

    keys = ["period_end(since)" if field in PERIODS else f"key{index}" for index, field in enumerate(fields)]
    if "host" in fields:  # a parallel job's time is shared equally among its nodes
        keys[fields.index("host")] = f"coalesce(node_host, key{fields.index('host')})"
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

    grouped = ", ".join([hourly.KEYS, *keys])
    totals = ", ".join(f"total({each})" for each in sums)
    return Sql(
        f"""WITH RECURSIVE run AS ({runs.text}), piece AS ({pieces})
        SELECT {grouped}, {totals}, {scope.GUESSES} FROM ({shares}) GROUP BY {grouped}""",
        runs.values,
    )


def _host_names(db: sqlite3.Connection, filters: Filters, hosts: Sequence[str | None]) -> HostNames:
    if not any(host and is_address(host) for host in hosts):
        return HostNames([])

    def statement(part: hourly.RecordPart) -> Sql:
        pairs = part.select(Sql("attempt.host, attempt.address"), Sql("attempt.trusted"))
        return Sql(f"SELECT DISTINCT {hourly.KEYS}, host, address FROM ({pairs.text})", pairs.values)

    return HostNames({(host, address) for host, address in hourly.overlapping(db, filters, statement)})


def _shown(field: str | None, value: Any, hosts: HostNames) -> Any:
    if field in PERIODS:
        return period_name(field, value)
    return hosts.joined(value) if field == "host" and value is not None else value


def in_order(by: Sequence[Grouping], row: Mapping[str, Any], *amounts: float) -> tuple[Any, ...]:
    """A row's place: in order of time if there is one, and then the greatest amounts first."""
    times = [row[each.name] for each in by if each.field in PERIODS]
    return times, [-amount for amount in amounts], [str(row[each.name]) for each in by]


def lower_bound_notes(totals: Mapping[str, Any]) -> Iterator[str]:
    if unknown := totals["attempts_without_cores"]:
        yield (
            f"The logs give no core count for {counted(unknown, 'attempt')}, counted here as one core "
            "a node, so the core-hours are lower bounds."
        )
    if unknown := totals["attempts_without_start"]:
        yield f"The logs lack the start of {counted(unknown, 'attempt')}, whose time is not counted."
    if unknown := totals["attempts_without_end"]:
        yield f"The logs lack the end of {counted(unknown, 'attempt')}, counted here up to the last event."
