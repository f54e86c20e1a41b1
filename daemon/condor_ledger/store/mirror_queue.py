"""What has yet to reach the mirror. Triggers note it, so that every command that writes is covered."""

import sqlite3
import uuid
from collections.abc import Container, Sequence

from msgspec import Struct

from condor_ledger.store.database import Database
from condor_ledger.store.statements import Statement

JOB, ACTION = "job", "action"

# A condition on job_records AS job: the mirror has all of it and of its actions.
NOT_WAITING_FOR_MIRROR = f"""(
    NOT EXISTS (
        SELECT 1 FROM mirror_state AS mirror WHERE mirror.tracking AND (
            NOT mirror.reached OR mirror.actions_filled_to IS NOT NULL OR mirror.jobs_filled_to < job.job_key
        )
    )
    AND NOT EXISTS (SELECT 1 FROM mirror_queue WHERE kind = '{JOB}' AND key = job.job_key)
    AND NOT EXISTS (
        SELECT 1 FROM action_records AS taken
        CROSS JOIN mirror_queue AS queue ON queue.kind = '{ACTION}' AND queue.key = +taken.action_id
        WHERE taken.job_key = job.job_key
    )
)"""

_NOW = "CAST(strftime('%s', 'now') AS INTEGER)"
_PRUNING = "(SELECT pruning FROM mirror_state)"


class MirrorState(Struct, frozen=True):
    ledger_id: str
    host: str
    reached: bool
    mark: str | None
    next_mark: str | None
    actions_filled_to: int | None
    jobs_filled_to: str | None
    filling_since: int | None


class Change(Struct, frozen=True):
    kind: str
    key: str | int
    version: int


def without_mirroring(statements: Sequence[Statement]) -> list[Statement]:
    """For one commit: what these statements delete stays in the mirror."""
    if not any(rows for _, rows in statements):
        return []
    return [_set("pruning = 1"), *statements, _set("pruning = 0")]


def _set(assignments: str, *values: object) -> Statement:
    return f"UPDATE mirror_state SET {assignments}", [values]


def _enqueue(kind: str, key: str, source: str = "WHERE 1") -> str:
    # An upsert, because the OR REPLACE of the statement that fires a trigger overrides an OR IGNORE in it.
    return (
        f"INSERT INTO mirror_queue (kind, key, since) SELECT '{kind}', {key}, {_NOW} {source} "
        "ON CONFLICT (kind, key) DO UPDATE SET version = version + 1, refused = 0"
    )


_JOBS_OF_SCHEDD = _enqueue(JOB, "job_key", "FROM job_records WHERE schedd_id = NEW.schedd_id")
_TRACKING_TRIGGERS = {
    "mirror_job_written": ("AFTER INSERT ON job_records", _enqueue(JOB, "NEW.job_key")),
    "mirror_job_updated": ("AFTER UPDATE ON job_records", _enqueue(JOB, "NEW.job_key")),
    "mirror_job_deleted": (f"AFTER DELETE ON job_records WHEN NOT {_PRUNING}", _enqueue(JOB, "OLD.job_key")),
    "mirror_action_written": ("AFTER INSERT ON action_records", _enqueue(ACTION, "NEW.action_id")),
    "mirror_action_updated": ("AFTER UPDATE ON action_records", _enqueue(ACTION, "NEW.action_id")),
    "mirror_schedd_written": (
        "BEFORE INSERT ON schedds WHEN EXISTS "
        "(SELECT 1 FROM schedds WHERE schedd_id = NEW.schedd_id AND shown IS NOT NEW.shown)",
        _JOBS_OF_SCHEDD,
    ),
    "mirror_schedd_updated": ("AFTER UPDATE ON schedds WHEN OLD.shown IS NOT NEW.shown", _JOBS_OF_SCHEDD),
}
# This one outlasts tracking: a later refill could not otherwise tell a forgotten job from a pruned one.
_WITHDRAWAL_TRIGGER = f"""
    CREATE TRIGGER mirror_job_withdrawn AFTER DELETE ON job_records BEGIN
        DELETE FROM mirror_withdrawn WHERE job_key = OLD.job_key;
        INSERT INTO mirror_withdrawn SELECT OLD.job_key WHERE NOT {_PRUNING};
    END
"""


async def start_tracking(database: Database, host: str) -> None:
    """The triggers are made here, not in the schema, so that a ledger with no mirror runs none."""
    triggers = [
        f"CREATE TRIGGER {name} {event} BEGIN {body}; END"
        for name, (event, body) in _TRACKING_TRIGGERS.items()
    ]
    identity = str(uuid.uuid4()), host
    await database.commit(
        [
            ("INSERT OR IGNORE INTO mirror_state (ledger_id, host) VALUES (?, ?)", [identity]),
            _set("tracking = 1, reached = 0"),  # the configuration may name another mirror by now
            ("UPDATE mirror_queue SET refused = 0 WHERE refused", [()]),
            *await _drop_triggers(database, {*_TRACKING_TRIGGERS, "mirror_job_withdrawn"}),
            *((sql, [()]) for sql in (*triggers, _WITHDRAWAL_TRIGGER)),
        ]
    )


async def stop_tracking(database: Database) -> None:
    """With no mark left, a mirror that is configured again is filled again."""
    await database.commit(
        [
            *await _drop_triggers(database, _TRACKING_TRIGGERS),
            ("DELETE FROM mirror_queue", [()]),
            _set("tracking = 0, reached = 0, mark = NULL, next_mark = NULL"),
        ]
    )


async def _drop_triggers(database: Database, names: Container[str]) -> list[Statement]:
    """Without IF EXISTS, as `executemany` refuses a statement that has nothing to write."""
    present = await database.query("SELECT name FROM sqlite_master WHERE type = 'trigger'")
    return [(f"DROP TRIGGER {name}", [()]) for (name,) in present if name in names]


async def is_behind(database: Database) -> bool:
    """Whether there is a mirror that has yet to be reached or filled, or that lags by over a minute."""
    rows = await database.query(
        f"""
        SELECT 1 FROM mirror_state WHERE tracking AND (
            NOT reached OR jobs_filled_to IS NOT NULL
            OR (SELECT since FROM mirror_queue WHERE NOT refused ORDER BY position LIMIT 1) < {_NOW} - 60
        )
        """
    )
    return bool(rows)


def load_state(connection: sqlite3.Connection) -> MirrorState:
    columns = ", ".join(MirrorState.__struct_fields__)
    return MirrorState(*connection.execute(f"SELECT {columns} FROM mirror_state").fetchone())


def save_host(host: str) -> Statement:
    return _set("host = ?", host)


def become_new_ledger(host: str) -> Statement:
    return _set("ledger_id = ?, host = ?, mark = NULL, next_mark = NULL", str(uuid.uuid4()), host)


def save_marks(mark: str | None, next_mark: str | None = None) -> Statement:
    """The mirror is in step while it shows either: a batch may or may not have arrived before a crash."""
    return _set("reached = 1, mark = ?, next_mark = ?", mark, next_mark)


def start_fill() -> list[Statement]:
    return [
        _set(f"actions_filled_to = 0, jobs_filled_to = '', filling_since = {_NOW}"),
        (_enqueue(JOB, "job_key", "FROM mirror_withdrawn WHERE 1"), [()]),
    ]


def continue_fill(state: MirrorState, count: int) -> list[Statement]:
    """Queue the next few rows, as queueing years of them at once would hold up the writer."""
    after: str | int | None
    if state.actions_filled_to is not None:
        kind, table, key, after = ACTION, "action_records", "action_id", state.actions_filled_to
    else:
        kind, table, key, after = JOB, "job_records", "job_key", state.jobs_filled_to
    following = f"FROM {table} WHERE {key} > ? ORDER BY {key} LIMIT {count}"
    return [
        (_enqueue(kind, key, following), [(after,)]),
        _set(f"{kind}s_filled_to = (SELECT max({key}) FROM (SELECT {key} {following}))", after),
    ]


def send_again(job_keys: Sequence[str]) -> Statement:
    return _enqueue(JOB, "?"), [(key,) for key in job_keys]


def load_changes(connection: sqlite3.Connection, limit: int) -> list[Change]:
    rows = connection.execute(
        "SELECT kind, key, version FROM mirror_queue WHERE NOT refused ORDER BY position LIMIT ?", (limit,)
    )
    return [Change(*row) for row in rows]


def acknowledge(changes: Sequence[Change], read_at: float) -> list[Statement]:
    """What changed again on the way goes to the back, so that a busy job cannot starve the others."""
    return [
        (
            "DELETE FROM mirror_queue WHERE kind = ? AND key = ? AND version = ?",
            [(change.kind, change.key, change.version) for change in changes],
        ),
        (
            "UPDATE mirror_queue SET position = (SELECT max(position) + 1 FROM mirror_queue), since = ? "
            "WHERE kind = ? AND key = ?",
            [(int(read_at), change.kind, change.key) for change in changes],
        ),
    ]


def set_aside(change: Change) -> Statement:
    """It stays queued, and so safe from pruning, until it changes or the daemon starts again."""
    return (
        "UPDATE mirror_queue SET refused = 1 WHERE kind = ? AND key = ? AND version = ?",
        [(change.kind, change.key, change.version)],
    )


class MirrorBacklog(Struct, frozen=True):
    waiting: int = 0
    refused: int = 0
    since: int | None = None
    filling: bool = False


def load_backlog(connection: sqlite3.Connection) -> MirrorBacklog:
    state = load_state(connection)
    queued, refused, since = connection.execute(
        """
        SELECT (SELECT count(*) FROM mirror_queue), (SELECT count(*) FROM mirror_queue WHERE refused),
            (SELECT since FROM mirror_queue WHERE NOT refused ORDER BY position LIMIT 1)
        """
    ).fetchone()
    filling = state.jobs_filled_to is not None
    times = [time for time in (since, state.filling_since if filling else None) if time is not None]
    return MirrorBacklog(queued - refused, refused, min(times, default=None), filling)
