"""Core-hours and GPU-hours kept and lost, and who lost them."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from condor_ledger.reports.groupings import Grouping, grouping_notes, groupings
from condor_ledger.reports.report import Field, Report, ReportQuery, Section, hours
from condor_ledger.reports.run_time import LOWER_BOUNDS, in_order, lower_bound_notes, sum_run_time
from condor_ledger.reports.sql import snapshot

# An attempt's run is kept up to `saved`, and the rest is lost, or unsaved while it runs.
_COLUMNS = {
    "cause": "attempt.cause",
    "saved": "attempt.started_at + attempt.kept_seconds",
    "running": "attempt.ended_at IS NULL",
    "gpus": "attempt.gpus",
    "failed": "attempt.result IS 'failed'",
}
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
    **LOWER_BOUNDS,
    "failed_attempts": "counts AND failed",
}
_SINCE_FIRST_RELEASE = (
    "attempts_without_end",
    "failed_attempts",
    "at_least",
)  # last, so CSV columns stay put
_MEASURES = [
    *(name for name in _SUMS if name not in _SINCE_FIRST_RELEASE),
    "lost_share",
    *_SINCE_FIRST_RELEASE,
]


def waste(db: sqlite3.Connection, report_query: ReportQuery) -> Report:
    with snapshot(db):
        by = groupings(db, report_query.by or ["owner"], _MEASURES)
        summed = sum_run_time(db, report_query.filters, by, _COLUMNS, _SUMS)
        rows = [keys | _measures(sums) for keys, sums in summed.groups]
        notes = list(grouping_notes(db, by, rows))
    rows.sort(key=lambda row: in_order(by, row, row["lost_core_hours"], row["kept_core_hours"]))
    totals = _measures(summed.overall)
    return Report(
        [*(each.name for each in by), *_MEASURES],
        rows[: report_query.filters.limit],
        [*notes, *_notes(rows, totals), *summed.guess_notes],
        _sections(by, totals),
        totals,
        "" if rows else "No attempts match.",
    )


def _measures(sums: Mapping[str, float]) -> dict[str, Any]:
    measures: dict[str, Any] = {
        name: hours(sums[name]) if name.endswith("_hours") else int(sums[name]) for name in _SUMS
    }
    settled = sums["kept_core_hours"] + sums["lost_core_hours"]
    measures |= {
        "lost_share": round(sums["lost_core_hours"] / settled, 4) if settled else None,
        "at_least": any(sums[name] for name in LOWER_BOUNDS),
    }
    return {name: measures[name] for name in _MEASURES}


def _notes(rows: Sequence[Mapping[str, Any]], totals: Mapping[str, Any]) -> Iterator[str]:
    yield from lower_bound_notes(totals)
    if any("result" in row and row["result"] is None for row in rows):
        yield "An attempt has no result while it runs, or if it was ended before the job itself exited."
    if totals["unsaved_core_hours"]:
        yield "Unsaved time is still running and has no checkpoint yet: it is neither kept nor lost."


def _sections(grouped_by: Sequence[Grouping], totals: Mapping[str, Any]) -> list[Section]:
    keys, by = [each.column for each in grouped_by], [each.field for each in grouped_by]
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
