"""Memory-hours, core-hours and GPU-hours that were reserved, and how many of them went unused."""

import signal
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from condor_ledger.record.reservations import EXITS, USES
from condor_ledger.reports import scope
from condor_ledger.reports.groupings import Grouping, grouping_notes, groupings
from condor_ledger.reports.report import Field, Report, ReportQuery, Section, hours
from condor_ledger.reports.run_time import LOWER_BOUNDS, in_order, lower_bound_notes, sum_run_time
from condor_ledger.reports.sql import Sql, snapshot
from condor_ledger.reports.usage import IDLE_GPU_SECONDS, IDLE_GPU_SHARE
from condor_ledger.text import counted, listed, percentage

# As record/reservations.py has it for one attempt.
_NODES = "coalesce(json_array_length(attempt.node_hosts), 1)"
_EXITED = f"(attempt.outcome IN {tuple(map(str, EXITS))} OR attempt.result IS NOT NULL)"
_SLOT_MEMORY = """CASE WHEN json_type(attempt.machine, '$.Memory') IN ('integer', 'real')
    THEN json_extract(attempt.machine, '$.Memory') END"""
_COLUMNS = {
    "memory": f"coalesce(nullif(attempt.request_memory_mb, 0), {_SLOT_MEMORY}) * {_NODES} / 1024.0",
    "memory_measured": f"CASE WHEN {_NODES} = 1 THEN attempt.peak_memory_mb / 1024.0 END",
    "memory_is_final": f"{_EXITED} AND attempt.exit_signal IS NOT {signal.SIGKILL:d}",
    "cores_measured": f"CASE WHEN {_NODES} = 1 THEN 1.0 * attempt.cpu_seconds / attempt.wall_seconds END",
    "cores_is_final": _EXITED,
    "gpus": "attempt.gpus",
    "gpus_measured": f"CASE WHEN {_NODES} = 1 THEN attempt.gpu_usage END",
    "gpus_is_final": "1",
}
_SECONDS = "share * max(0, min(stopped, upto) - max(started, since))"
# The unit in the columns' names, what is reserved, and the words for it.
_RESOURCES = {
    "memory_gb": ("memory", "memory"),
    "core": ("cores", "core time"),
    "gpu": ("gpus", "GPU time"),
}
_TITLES = {
    "memory_gb": "Memory in GB-hours, with each attempt's peak as its use",
    "core": "Core-hours",
    "gpu": "GPU-hours",
}
_PARTS = ("reserved", *USES)


def _sums_of(unit: str, amount: str) -> dict[str, str]:
    used = f"min({amount}, max(0, {amount}_measured))"  # null, and so not summed, if nothing was measured
    is_final = f"{amount} > 0 AND {amount}_is_final"
    return {
        f"reserved_{unit}": f"CASE WHEN {amount} > 0 THEN {amount} * {_SECONDS} END",
        f"used_{unit}": f"CASE WHEN {amount} > 0 THEN {used} * {_SECONDS} END",
        f"unused_{unit}": f"CASE WHEN {is_final} THEN ({amount} - {used}) * {_SECONDS} END",
        f"measured_{unit}": f"{is_final} AND {amount}_measured IS NOT NULL",
    }


_COUNTS = {
    "attempts": "counts",
    "idle_gpu_attempts": (
        f"counts AND gpus_measured < {IDLE_GPU_SHARE} * gpus AND stopped - started >= {IDLE_GPU_SECONDS}"
    ),
    "attempts_without_memory": "counts AND memory IS NULL AND started IS NOT NULL",
    **LOWER_BOUNDS,
}
_SUMS = _COUNTS | {
    name: sum_ for unit, (amount, _) in _RESOURCES.items() for name, sum_ in _sums_of(unit, amount).items()
}
_RAN_ON_A_SLOT = Sql(f"attempt.executed IS NOT 0 AND {scope.NEEDS_A_SLOT}")


def resources(db: sqlite3.Connection, report_query: ReportQuery) -> Report:
    measures = list(_measures(dict.fromkeys(_SUMS, 0)))
    with snapshot(db):
        by = groupings(db, report_query.by or ["owner"], measures)
        summed = sum_run_time(db, report_query.filters, by, _COLUMNS, _SUMS, _RAN_ON_A_SLOT)
        rows = [keys | _measures(sums) for keys, sums in summed.groups]
        notes = list(grouping_notes(db, by, rows))
    unused = ("unused_gpu_hours", "unused_memory_gb_hours", "unused_core_hours")
    rows.sort(key=lambda row: in_order(by, row, *(row[name] for name in unused)))
    totals = _measures(summed.overall)
    return Report(
        [*(each.name for each in by), *measures],
        rows[: report_query.filters.limit],
        [*notes, *_notes(totals), *summed.guess_notes],
        list(_sections(by, totals)),
        totals,
        _summary(totals) if rows else "No attempts match.",
    )


def _measures(sums: Mapping[str, float]) -> dict[str, Any]:
    measures: dict[str, Any] = {"attempts": int(sums["attempts"])}
    for unit in _RESOURCES:
        reserved, used, unused = (sums[f"{part}_{unit}"] for part in _PARTS[:3])
        amounts = reserved, used, unused, max(0.0, reserved - used - unused)
        measures |= {f"{part}_{unit}_hours": hours(each) for part, each in zip(_PARTS, amounts, strict=True)}
        is_known = reserved and sums[f"measured_{unit}"]
        measures[_share_of(unit)] = round(unused / reserved, 4) if is_known else None
    measures |= {name: int(sums[name]) for name in _COUNTS}
    return measures | {"at_least": any(sums[name] for name in ("attempts_without_memory", *LOWER_BOUNDS))}


def _share_of(unit: str) -> str:
    return f"unused_{unit.removesuffix('_gb')}_share"


def _summary(totals: Mapping[str, Any]) -> str:
    shares = [
        f"{percentage(share)} of the {words}"
        for unit, (_, words) in _RESOURCES.items()
        if (share := totals[_share_of(unit)]) is not None
    ]
    if not shares:
        return "The logs do not tell how much of what was reserved went unused."
    idle = totals["idle_gpu_attempts"]
    warning = f" GPUs sat idle in {counted(idle, 'attempt')}." if idle else ""
    return f"Known to have gone unused: {listed(shares)}.{warning}"


def _notes(totals: Mapping[str, Any]) -> Iterator[str]:
    if any(totals[f"unknown_{unit}_hours"] for unit in _RESOURCES):
        yield (
            "Unknown hours may have been used or not: the attempt still runs, was stopped before it exited, "
            "or has no measurement in the logs."
        )
    if unknown := totals["attempts_without_memory"]:
        yield f"The logs lack the memory of {counted(unknown, 'attempt')}, which is not counted."
    yield from lower_bound_notes(totals)


def _sections(by: Sequence[Grouping], totals: Mapping[str, Any]) -> Iterator[Section]:
    for unit, title in _TITLES.items():
        if unit != "core" and not totals[f"reserved_{unit}_hours"]:
            continue
        count = Field("idle_gpu_attempts", "idle attempts", optional=True)
        # Not an optional field, which a narrow screen may leave out.
        parts = _PARTS if totals[f"unknown_{unit}_hours"] else _PARTS[:3]
        fields = [
            Field(f"{part}_{unit}_hours", part, "hours", says_at_least=part == "reserved") for part in parts
        ]
        fields.append(Field(_share_of(unit), "unused %", "share"))
        fields.append(count if unit == "gpu" else Field("attempts", "attempts"))
        yield Section(title, [*(each.column for each in by), *fields])
