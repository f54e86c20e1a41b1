"""The stored events, from which every record can be folded again."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from condor_ledger.events.model import Event
from condor_ledger.store.database import Database, Row, Statement
from condor_ledger.store.packing import pack, unpack

T = TypeVar("T")

_PARAMETERS_AT_ONCE = 500


def run_row(job_number: int, file_id: int, events: Sequence[Event]) -> Row:
    return job_number, file_id, pack(events)


def save_runs(rows: Sequence[Row]) -> Statement:
    return "INSERT INTO event_runs (job_number, file_id, events) VALUES (?, ?, ?)", rows


async def load_runs(database: Database, job_numbers: Sequence[int]) -> list[tuple[int, int, Sequence[Event]]]:
    """Job number, file id and events, in the order they were read."""
    found: list[tuple[int, int, Sequence[Event]]] = []
    for numbers in in_chunks(job_numbers):
        rows = await database.query(
            "SELECT job_number, file_id, events FROM event_runs "
            f"WHERE job_number IN ({placeholders(numbers)}) ORDER BY run_id",
            numbers,
        )
        found += ((number, file_id, unpack(blob)) for number, file_id, blob in rows)
    return found


def replace_runs(
    job_numbers: Sequence[int], kept: Iterable[tuple[int, int, Sequence[Event]]]
) -> list[Statement]:
    """Keep only these events of these job ids, as one run for each file."""
    joined: defaultdict[tuple[int, int], list[Event]] = defaultdict(list)
    for number, file_id, events in kept:
        joined[number, file_id] += events
    return [
        ("DELETE FROM event_runs WHERE job_number = ?", [(number,) for number in job_numbers]),
        save_runs([run_row(*key, events) for key, events in joined.items() if events]),
    ]


def mark_stale(condition: str = "1", parameters: Row = ()) -> Statement:
    """Queue every job id with events in a file that meets this SQL condition to be folded again."""
    return (
        "INSERT OR IGNORE INTO stale SELECT job_number FROM event_runs "
        f"WHERE job_number >= 0 AND file_id IN (SELECT file_id FROM files WHERE {condition})",
        [parameters],
    )


def mark_stale_in(files: Iterable[tuple[int, int, int]]) -> Statement:
    """The job ids of a few files, each given with its lowest and highest cluster so that the index serves."""
    return (
        "INSERT OR IGNORE INTO stale SELECT job_number FROM event_runs "
        "WHERE file_id = ?1 AND job_number >= max(0, ?2) << 32 "
        "AND job_number <= (?3 << 32 | 0xFFFFFFFF)",
        list(files),
    )


def mark_stale_since(time: int) -> Statement:
    return (
        "INSERT OR IGNORE INTO stale SELECT job_number FROM job_records "
        "WHERE ended_at IS NULL OR last_seen_at >= ?",
        [(time,)],
    )


async def load_stale(database: Database, limit: int) -> list[int]:
    return [number for (number,) in await database.query("SELECT job_number FROM stale LIMIT ?", (limit,))]


def clear_stale(job_numbers: Sequence[int]) -> Statement:
    return "DELETE FROM stale WHERE job_number = ?", [(number,) for number in job_numbers]


async def load_horizons(database: Database, job_numbers: Sequence[int]) -> dict[int, int]:
    """For each of these job ids that has been pruned: up to which time."""
    horizons: dict[int, int] = {}
    for numbers in in_chunks(job_numbers):
        sql = f"SELECT job_number, until FROM pruned WHERE job_number IN ({placeholders(numbers)})"
        horizons.update(await database.query(sql, numbers))
    return horizons


async def load_latest_horizon(database: Database) -> int:
    return int((await database.query("SELECT coalesce(max(until), 0) FROM pruned"))[0][0])


def in_chunks(items: Sequence[T], size: int = _PARAMETERS_AT_ONCE) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def placeholders(items: Sequence[object]) -> str:
    return ", ".join("?" * len(items))
