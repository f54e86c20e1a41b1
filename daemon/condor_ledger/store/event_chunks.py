"""The stored events, from which every record can be folded again.

A chunk is one job id's events from one read of one file, and a row of the table `event_runs`. It is msgpack,
compressed against a dictionary of what nearly every job's events hold.

Each chunk has a CRC-32 of its job number, its file id and its bytes. That cannot show that a chunk is
missing, as it is when an index entry is damaged, so `event_totals` also holds one number for each job
id, made from its chunks' checksums in order. Both are written in the transaction that writes the chunks.
A job id that fails either check yields no events at all. New chunks can still be added to it, and it goes
on failing. The checks are against accidents: whoever can write the database can write checksums too.
"""

import json
import sqlite3
import struct
import threading
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import msgspec
import zstandard

from condor_ledger.events.model import Event, LogEvent
from condor_ledger.record.observations import Acted, Checked, LeftQueue, Observed, Stalled
from condor_ledger.store.statements import Row, Statement

if TYPE_CHECKING:  # the processes that fold do without asyncio
    from condor_ledger.store.database import Database

_ENCODER = msgspec.msgpack.Encoder()
_DECODER = msgspec.msgpack.Decoder(list[LogEvent | Observed | LeftQueue | Acted | Checked | Stalled])

# Part of the database's format: stored events cannot be read without these very bytes.
_DICTIONARY = (
    b"via condor_rm (by user \xabDAGNodeName\xb0CheckpointNumber\xadPublicClaimId\xa5Owner\xabJobUniverse\x05"
    b"\xabGlobalJobId\xabTimeExecute\xacTimeSlotBusy\xa4Mips\xb0CondorScratchDir/var/lib/condor/execute/dir_"
    b"\xa4Cpus\x01\xa4Disk\xa4GPUs\x00\xa6KFlops\xa6Memory\xcd\x08\x00slot1_"
    b":9618?addrs=-9618&alias=&noUDP&sock=schedd_&noUDP&sock=startd_\xc0\xc0\xc0\x90"
)
_WORTH_COMPRESSING = 160


class _Codec(threading.local):
    def __init__(self) -> None:
        dictionary = zstandard.ZstdCompressionDict(_DICTIONARY, zstandard.DICT_TYPE_RAWCONTENT)
        self.compress = zstandard.ZstdCompressor(level=-1, dict_data=dictionary).compress
        self.decompress = zstandard.ZstdDecompressor(dict_data=dictionary).decompress


_CODEC = _Codec()


def pack(events: Sequence[Event]) -> bytes:
    return _compressed(_ENCODER.encode(events))


def _compressed(plain: bytes) -> bytes:
    return plain if len(plain) < _WORTH_COMPRESSING else _CODEC.compress(plain)


def unpack(blob: bytes) -> Sequence[Event]:
    """No events at all if the bytes are not what `pack` makes."""
    compressed = blob.startswith(zstandard.FRAME_HEADER)  # no msgpack array starts so
    try:
        events: Sequence[Event] = _DECODER.decode(_CODEC.decompress(blob) if compressed else blob)
    except (msgspec.DecodeError, zstandard.ZstdError, ValueError, OverflowError, MemoryError):
        return ()
    return events


T = TypeVar("T")
StoredChunk = tuple[int, int, Sequence[Event]]  # job number, file id and events

_PARAMETERS_AT_ONCE = 500
_PLACE = struct.Struct("<qq")
_FACTOR, _MASK = 1_000_003, 0xFFFFFFFF
_LOWEST = -(2**63)
# A flipped bit can also change the type of a value.
_CHUNK = "job_number, CAST(file_id AS INTEGER), CAST(coalesce(events, '') AS BLOB)"
_OF_THESE = "job_number IN (SELECT value FROM json_each(?1))"
_ADD_TO_TOTAL = (
    f"ON CONFLICT (job_number) DO UPDATE SET total = (total * {_FACTOR} + excluded.total) & {_MASK}"
)


class Loaded(NamedTuple):
    chunks: list[StoredChunk]  # in the order they were read, and none of a damaged job id
    damaged: set[int]


def _checksum(job_number: int, file_id: int, blob: bytes) -> int:
    return zlib.crc32(blob, zlib.crc32(_PLACE.pack(job_number, file_id or 0)))


def chunk_row(job_number: int, file_id: int, events: Sequence[Event]) -> Row:
    blob = pack(events)
    return job_number, file_id, blob, _checksum(job_number, file_id, blob)


class UnwrittenChunks:
    """It encodes each event as it comes. They then take a fifth of the memory, and are quicker to join."""

    def __init__(self) -> None:
        self._by_file: defaultdict[int, defaultdict[int, list[bytes]]] = defaultdict(
            lambda: defaultdict(list)
        )

    def add(self, file_id: int, job_numbers: Iterable[int], events: Iterable[Event]) -> None:
        by_job = self._by_file[file_id]
        for number, encoded in zip(job_numbers, map(_ENCODER.encode, events), strict=True):
            by_job[number].append(encoded)

    def rows(self) -> Iterator[Row]:
        """As `chunk_row` makes them."""
        for file_id, by_job in self._by_file.items():
            for number, events in by_job.items():
                blob = _compressed(_array_header(len(events)) + b"".join(events))
                yield number, file_id, blob, _checksum(number, file_id, blob)


@lru_cache(maxsize=256)
def _array_header(length: int) -> bytes:
    return _ENCODER.encode([None] * length)[:-length]


def save_chunks(rows: Sequence[Row]) -> list[Statement]:
    return [
        ("INSERT INTO event_runs (job_number, file_id, events, checksum) VALUES (?, ?, ?, ?)", rows),
        _add_to_totals(rows),
    ]


def _add_to_totals(rows: Iterable[Row]) -> Statement:
    return f"INSERT INTO event_totals VALUES (?1, ?2) {_ADD_TO_TOTAL}", [(row[0], row[3]) for row in rows]


def delete_chunks(job_numbers: Iterable[int]) -> list[Statement]:
    rows = [(number,) for number in job_numbers]
    tables = ("event_runs", "event_totals", "damaged_jobs")
    return [(f"DELETE FROM {table} WHERE job_number = ?", rows) for table in tables]


def replace_chunks(job_numbers: Sequence[int], kept: Iterable[StoredChunk]) -> list[Statement]:
    """Keep only these events of these job ids, as one chunk for each file. Never pass a damaged id."""
    joined: defaultdict[tuple[int, int], list[Event]] = defaultdict(list)
    for number, file_id, events in kept:
        joined[number, file_id] += events
    rows = [chunk_row(*key, events) for key, events in joined.items() if events]
    return [*delete_chunks(job_numbers), *save_chunks(rows)]


def replace_chunks_where(condition: str, parameters: Sequence[Row], kept: Sequence[Row]) -> list[Statement]:
    """As far as an SQL condition on ?1, the job number, and ?2 still holds at the commit."""
    second = {row[0]: row[1] for row in parameters}
    rows = [(number, second[number], *rest) for number, *rest in kept]
    return [
        (f"DELETE FROM event_runs WHERE job_number = ?1 AND {condition}", parameters),
        (f"DELETE FROM event_totals WHERE job_number = ?1 AND {condition}", parameters),
        (
            "INSERT INTO event_runs (job_number, file_id, events, checksum) "
            f"SELECT ?1, ?3, ?4, ?5 WHERE {condition}",
            rows,
        ),
        (f"INSERT INTO event_totals SELECT ?1, ?5 WHERE {condition} {_ADD_TO_TOTAL}", rows),
    ]


def load_rows(db: sqlite3.Connection, job_numbers: Sequence[int]) -> tuple[list[Row], set[int]]:
    """Rows as `chunk_row` makes them, and the damaged ids. One query, so that no commit comes between."""
    found = db.execute(
        f"SELECT run_id, {_CHUNK}, CAST(checksum AS INTEGER) FROM event_runs WHERE {_OF_THESE} UNION ALL "
        f"SELECT 0, job_number, NULL, NULL, CAST(total AS INTEGER) FROM event_totals WHERE {_OF_THESE}",
        (json.dumps(list(job_numbers)),),
    ).fetchall()
    rows: list[Row] = []
    damaged: set[int] = set()
    stored: dict[int, int] = {}
    totals: dict[int, int] = {}
    found.sort(key=itemgetter(0))  # SQLite would copy every chunk to sort it
    for _, number, file_id, blob, checksum in found:
        if blob is None:
            stored[number] = checksum
            continue
        rows.append((number, file_id, blob, checksum))
        if checksum == _checksum(number, file_id, blob):
            totals[number] = (totals.get(number, 0) * _FACTOR + checksum) & _MASK
        else:
            damaged.add(number)
    return rows, damaged | {number for number, _ in stored.items() ^ totals.items()}


def load_chunks(db: sqlite3.Connection, job_numbers: Sequence[int]) -> Loaded:
    rows, damaged = load_rows(db, job_numbers) if job_numbers else ([], set())
    chunks = [(number, file_id, unpack(blob)) for number, file_id, blob, _ in rows if number not in damaged]
    damaged.update(number for number, _, events in chunks if not events)
    return Loaded([chunk for chunk in chunks if chunk[0] not in damaged], damaged)


def find_damaged(db: sqlite3.Connection, job_numbers: Sequence[int]) -> set[int]:
    """By the checksums alone, which is several times quicker than loading."""
    return load_rows(db, job_numbers)[1]


def next_numbers(db: sqlite3.Connection, after: int | None) -> list[int]:
    """The next few job ids that have events, or should have."""
    following = "WHERE job_number > ?1 AND typeof(job_number) = 'integer' ORDER BY 1 LIMIT ?2"
    rows = db.execute(
        f"SELECT * FROM (SELECT DISTINCT job_number FROM event_runs {following}) UNION "
        f"SELECT * FROM (SELECT job_number FROM event_totals {following}) ORDER BY 1 LIMIT ?2",
        (_LOWEST if after is None else after, _PARAMETERS_AT_ONCE),
    ).fetchall()
    return [number for (number,) in rows]


def totals_without(db: sqlite3.Connection, file_ids: Collection[int]) -> list[Statement]:
    """To go with deleting these files' chunks. A damaged job id stays so, unless nothing is left of it."""
    affected = db.execute(
        "SELECT DISTINCT job_number FROM event_runs WHERE file_id IN (SELECT value FROM json_each(?))",
        (json.dumps(list(file_ids)),),
    ).fetchall()
    renewed: list[Row] = []
    kept: list[Row] = []
    for numbers in in_groups([number for (number,) in affected]):
        rows, damaged = load_rows(db, numbers)
        left = [(number, None, None, crc) for number, file_id, _, crc in rows if file_id not in file_ids]
        damaged &= {row[0] for row in left}
        renewed += [(number,) for number in numbers if number not in damaged]
        kept += [row for row in left if row[0] not in damaged]
    return [
        ("DELETE FROM event_totals WHERE job_number = ?", renewed),
        ("DELETE FROM damaged_jobs WHERE job_number = ?", renewed),
        _add_to_totals(kept),
    ]


def load_unchecked(db: sqlite3.Connection, after: int | None) -> list[tuple[int, int, int, bytes]]:
    """The next few chunks of format 1, which has no checksums: row id, job number, file id and bytes."""
    return db.execute(
        f"SELECT run_id, {_CHUNK} FROM event_runs WHERE run_id > ? ORDER BY run_id LIMIT ?",
        (_LOWEST if after is None else after, 10 * _PARAMETERS_AT_ONCE),
    ).fetchall()


def save_checksums(chunks: Sequence[tuple[int, int, int, bytes]]) -> list[Statement]:
    rows = [
        (number, run_id, None, _checksum(number, file_id, blob)) for run_id, number, file_id, blob in chunks
    ]
    return [("UPDATE event_runs SET checksum = ?4 WHERE run_id = ?2", rows), _add_to_totals(rows)]


MARK_ALL_STALE: Statement = (
    "INSERT OR IGNORE INTO stale SELECT job_number FROM "
    "(SELECT job_number FROM event_totals UNION ALL SELECT job_number FROM event_runs) WHERE job_number >= 0",
    [()],
)


def mark_these_stale(job_numbers: Iterable[int]) -> Statement:
    return "INSERT OR IGNORE INTO stale VALUES (?)", [(number,) for number in job_numbers if number >= 0]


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


async def load_stale(database: "Database", limit: int) -> list[int]:
    return [number for (number,) in await database.query("SELECT job_number FROM stale LIMIT ?", (limit,))]


def clear_stale(job_numbers: Sequence[int]) -> Statement:
    return f"DELETE FROM stale WHERE {_OF_THESE}", [(json.dumps(list(job_numbers)),)] if job_numbers else []


async def load_horizons(database: "Database", job_numbers: Sequence[int]) -> dict[int, int]:
    """For each of these job ids that has been pruned: up to which time."""
    sql = f"SELECT job_number, until FROM pruned WHERE {_OF_THESE}"
    return dict(await database.query(sql, [json.dumps(job_numbers)])) if job_numbers else {}


async def load_latest_horizon(database: "Database") -> int:
    return int((await database.query("SELECT coalesce(max(until), 0) FROM pruned"))[0][0])


def in_groups(items: Sequence[T], size: int = _PARAMETERS_AT_ONCE) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))
