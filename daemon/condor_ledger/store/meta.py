"""Single values about the ledger itself."""

import sqlite3

CLOCK = "clock"  # JSON: see store/clock.py
DAEMON_SEEN_AT = "daemon_seen_at"  # the views count running attempts up to now while this is recent
QUEUE_SEEN_AT = "queue_seen_at"  # when the record was last compared with the schedd's queue
READ_UNTIL = "read_until"  # all that the trusted logs held at this time is stored
HISTORY_SINCE = "history_since"  # when a daemon first followed the history; what ended before is not counted
LOGS_READ_AT = "logs_read_at"  # only in the scratch database behind `--log`
LOG_PROBLEMS = "log_problems"  # JSON: why each unreadable log cannot be read
FORGOTTEN_PRIVATE_LOG = "forgotten_private_log"  # the last one

# The audit trail outlasts a forgotten log, and still tells of its jobs' owners, hosts and attributes.
PRIVATE_LOG_IN_ACTIONS = f"""
    SELECT value FROM meta WHERE name = '{FORGOTTEN_PRIVATE_LOG}'
    AND EXISTS (SELECT 1 FROM action_records WHERE job_key NOT IN (SELECT job_key FROM job_records))"""


def read_meta(db: sqlite3.Connection, name: str) -> str | None:
    row = db.execute("SELECT CAST(value AS TEXT) FROM meta WHERE name = ?", (name,)).fetchone()
    return row[0] if row else None


def save_meta(name: str, value: str | int | None) -> tuple[str, list[tuple[object, ...]]]:
    """A `Statement`. Importing that name would make each query load asyncio."""
    return "INSERT OR REPLACE INTO meta VALUES (?, ?)", [(name, value)]
