"""Queued changes as rows that PostgreSQL accepts. All of this blocks, so it runs off the loop."""

import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from condor_ledger.store.mirror_queue import ACTION, Change, load_changes
from condor_ledger.store.reader import open_for_queries
from condor_ledger.store.rows import JSON_COLUMNS

MOST_CHARACTERS = 65_536
_FULL_BATCH_BYTES = 4 << 20
_COUNTS_ON = "SELECT presumed_until > strftime('%s', 'now') + 0 FROM job_rows WHERE job_key = job.job_key"
_VIEWS = ("jobs", "attempts", "checkpoints", "actions")


class MirrorBatch(Struct):
    read_at: float
    changes: list[Change] = []
    job_keys: list[str] = []  # of the jobs whose rows are replaced, by none if the job was withdrawn
    rows: dict[str, bytes] = {}  # a JSON array for each view
    full: bool = False
    counting_on: dict[str, bool] = {}  # of each running job, as in `read_counting_on`


def read_batch(path: Path, ledger_id: str, limit: int) -> MirrorBatch:
    batch, size = MirrorBatch(time.time()), 0
    encoded: dict[str, list[bytes]] = {view: [] for view in _VIEWS}
    with closing(open_for_queries(path)) as connection:
        connection.text_factory = lambda text: text.decode(errors="replace")
        connection.execute("BEGIN")  # one snapshot for the versions and the rows
        sender = {"ledger_id": ledger_id, "format": connection.execute("PRAGMA user_version").fetchone()[0]}
        for change in load_changes(connection, limit):
            if change.kind == ACTION:
                found = {"actions": _select(connection, "actions", "action_id", change.key)}
            elif found := _rows_of_job(connection, str(change.key)):
                batch.job_keys.append(str(change.key))
                for job in (job for job in found["jobs"] if "counted_to" in job):
                    batch.counting_on[job["job_key"]] = job["counted_to"] is not None
            for view, rows in found.items():
                for row in rows:
                    encoded[view].append(msgspec.json.encode(sender | row))
                    size += len(encoded[view][-1])
            batch.changes.append(change)
            batch.full = size >= _FULL_BATCH_BYTES or len(batch.changes) == limit
            if batch.full:
                break
    batch.rows = {view: b"[%b]" % b",".join(rows) for view, rows in encoded.items() if rows}
    return batch


def read_counting_on(connection: sqlite3.Connection) -> dict[str, bool]:
    """For each running job, whether the mirror's views should count it up to now."""
    rows = connection.execute(
        f"SELECT job_key, ({_COUNTS_ON}) FROM job_records AS job "
        "WHERE ended_at IS NULL AND running_as_of IS NOT NULL"
    )
    return {key: bool(counts_on) for key, counts_on in rows}


def _rows_of_job(connection: sqlite3.Connection, key: str) -> dict[str, list[dict[str, Any]]]:
    """Nothing at all for a job that was pruned, as the mirror is to keep what it has of it."""
    jobs = _select(connection, "jobs", "job_key", key)
    if not jobs:
        withdrawn = connection.execute("SELECT 1 FROM mirror_withdrawn WHERE job_key = ?", (key,)).fetchone()
        return {"jobs": []} if withdrawn else {}
    attempts = _select(connection, "attempts", "job_key", key)
    checkpoints = _select(connection, "checkpoints", "job_key", key) if jobs[0]["checkpoints"] else []
    for ordinal, checkpoint in enumerate(checkpoints):
        checkpoint["ordinal"] = ordinal
    for attempt in attempts:
        if attempt["outcome"] == "running" and attempt["wall_seconds"] is not None:
            _mark_running(connection, jobs[0], attempt)
    return {"jobs": jobs, "attempts": attempts, "checkpoints": checkpoints}


def _mark_running(connection: sqlite3.Connection, job: dict[str, Any], attempt: dict[str, Any]) -> None:
    """Send the times as logged, which the mirror's views count on from, so that they need no refreshing."""
    row = connection.execute(
        f"""
        SELECT running_as_of, job.wall_seconds, a.wall_seconds, a.suspended_seconds, ({_COUNTS_ON})
        FROM job_records AS job JOIN attempt_records AS a USING (job_key) WHERE job_key = ? AND attempt = ?
        """,
        (job["job_key"], attempt["attempt"]),
    ).fetchone()
    as_of, job["wall_seconds"], attempt["wall_seconds"], attempt["suspended_seconds"], goes_on = row
    job["counted_to"] = attempt["counted_to"] = as_of if goes_on else None
    attempt["suspended"] = job["state"] == "suspended"


def _select(connection: sqlite3.Connection, view: str, column: str, key: str | int) -> list[dict[str, Any]]:
    cursor = connection.execute(f"SELECT * FROM {view} WHERE {column} = ?", (key,))
    names = [description[0] for description in cursor.description]
    return [
        {
            name: _acceptable(json.loads(value) if name in JSON_COLUMNS else value)
            for name, value in zip(names, row, strict=True)
        }
        for row in cursor
    ]


def _acceptable(value: Any) -> Any:
    if isinstance(value, str):
        if len(value) > MOST_CHARACTERS:
            value = value[: MOST_CHARACTERS - 1] + "\N{HORIZONTAL ELLIPSIS}"
        return value.replace("\0", "\N{REPLACEMENT CHARACTER}")
    if isinstance(value, dict):
        return {_acceptable(name): _acceptable(item) for name, item in value.items()}
    if isinstance(value, list):
        return [*map(_acceptable, value)]
    return value
