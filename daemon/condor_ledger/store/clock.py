"""What the daemon knows of the host's clock. It is in the database, and in a file that outlasts a restore."""

import sqlite3
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from condor_ledger.record.dates.clock_steps import ClockStep
from condor_ledger.store import audit
from condor_ledger.store.database import Database
from condor_ledger.store.meta import CLOCK, QUEUE_SEEN_AT, READ_UNTIL, read_meta, save_meta
from condor_ledger.store.statements import Statement


class ClockState(Struct, frozen=True):
    boot_id: str
    booted_at: float  # by the kernel
    uptime: float
    time: float  # by the schedd's clock, at that uptime
    skew: float = 0  # how far the daemon's own clock was ahead of that
    is_confirmed: bool = False  # the schedd has told its time since the boot
    steps: tuple[ClockStep, ...] = ()


def _decode(text: str | bytes | None) -> ClockState | None:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(text, type=ClockState) if text else None
    return None


def load_state(db: sqlite3.Connection) -> ClockState | None:
    return _decode(read_meta(db, CLOCK))


async def load_read_until(database: Database) -> float:
    rows = await database.query("SELECT CAST(value AS REAL) FROM meta WHERE name = ?", (READ_UNTIL,))
    return rows[0][0] or 0 if rows else 0


def read_steps(db: sqlite3.Connection) -> tuple[ClockStep, ...]:
    return state.steps if (state := load_state(db)) else ()


def save_state(state: ClockState) -> Statement:
    return save_meta(CLOCK, msgspec.json.encode(state).decode())


def read_copy(database: Path) -> ClockState | None:
    with suppress(OSError):
        return _decode(Path(f"{database.resolve()}.clock").read_bytes())
    return None


def write_copy(database: Path, state: ClockState) -> None:
    """Without it, a step is only placed less exactly."""
    path, new = (Path(f"{database.resolve()}.clock{suffix}") for suffix in ("", ".new"))
    with suppress(OSError):
        new.unlink(missing_ok=True)
        new.touch(0o600, exist_ok=False)
        new.write_bytes(msgspec.json.encode(state))
        new.replace(path)


async def move_to_present(database: Database, seconds: int) -> list[Statement]:
    """The jobs in the queue, their actions, and the stored times that are compared with now."""
    timers = (
        "UPDATE breakers SET opened_at = opened_at + ?1",
        "UPDATE outbox_news SET announced_at = announced_at + ?1",
        "UPDATE outbox_messages SET last_news_at = last_news_at + ?1, due_at = due_at + ?1",
        "UPDATE mirror_queue SET since = since + ?1",
        f"UPDATE meta SET value = value + ?1 WHERE name IN ('{QUEUE_SEEN_AT}', '{READ_UNTIL}')",
    )
    return [
        *((sql, [(seconds,)]) for sql in timers),
        audit.save_actions([action.moved(seconds) for action in await audit.load_queued_actions(database)]),
        ("INSERT OR IGNORE INTO stale SELECT job_number FROM job_records WHERE ended_at IS NULL", [()]),
    ]
