"""Files with their read positions, and the damage and gaps found in them."""

import sqlite3
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec import DecodeError, Struct, msgpack
from msgspec.structs import astuple

from condor_ledger.events.model import AdKind, Damage
from condor_ledger.record.dates.zones import FileClock
from condor_ledger.record.segments import QUEUE_PREFIX
from condor_ledger.store.database import Database
from condor_ledger.store.statements import Row, Statement, insert_or_replace
from condor_ledger.tail.model import Batch, Gap, LogFile

# The rest is only counted, so that a file of junk cannot fill the disk.
DAMAGE_KEPT_PER_FILE = 100
# Format 1 stored some gaps that end before they begin.
GAP_COLUMNS = "after, max(before, coalesce(after, before)), certain, explanation"

# What the schedd answers when it is asked for its history is stored like a log, under these names.
ASKED_LOGS = {AdKind.FINAL: "condor_history", AdKind.EPOCH: "condor_history -epochs"}

_POSITION = LogFile.__struct_fields__  # their order is part of the checksum


class FileCounts(Struct):
    """What a file has held so far."""

    followed_since: int | None = None
    submit_address: str | None = None
    first_at: int | None = None
    last_at: int | None = None
    events: int = 0
    unknown_events: int = 0
    unknown_lines: int = 0
    damaged: int = 0
    private: bool = False  # at some time when it was read, not every account could read it
    history_of: str | None = None  # the schedd that its first ad names
    has_epoch_ads: bool = False
    has_final_ads: bool = False

    @property
    def is_history(self) -> bool:
        return bool(self.has_epoch_ads or self.has_final_ads)


class StoredFile(Struct):
    file_id: int
    position: LogFile
    counts: FileCounts
    gaps: list[Gap] = []
    clock: FileClock | None = None

    # The times in `counts` are corrected for zone and year. Those of gaps and of stored events are not.
    @property
    def first_as_read(self) -> int | None:
        return self.clock.first.time if self.clock else self.counts.first_at

    @property
    def last_as_read(self) -> int | None:
        return self.clock.last.time if self.clock else self.counts.last_at


def queue_as_file(schedd: str) -> LogFile:
    """All stored events belong to a row of `files`, so a schedd's queue has one for its observations."""
    return _answers_as_file(QUEUE_PREFIX + schedd, schedd)


def history_as_file(kind: AdKind) -> LogFile:
    return _answers_as_file(ASKED_LOGS[kind], None)


def _answers_as_file(name: str, schedd: str | None) -> LogFile:
    return LogFile(
        log=name,
        number=0,
        chain=0,
        rank=0,
        path=name,
        owner="condor",
        trusted=True,
        is_global=False,
        schedd=schedd,
        offset=0,
        size=0,
        retired=False,
        resume=b"",
    )


def is_answers(log: str) -> bool:
    """Whether it holds what the schedd said, and so is no file."""
    return log.startswith(QUEUE_PREFIX) or log in ASKED_LOGS.values()


_COLUMNS = ["file_id", "clock", *_POSITION, *FileCounts.__struct_fields__]
_NAMES = ", ".join(f'"{column}"' for column in _COLUMNS)


def load_files(db: sqlite3.Connection) -> list[StoredFile]:
    files = {}
    for file_id, clock, *values in db.execute(f"SELECT {_NAMES} FROM files"):
        position = dict(zip(_POSITION, values, strict=False))
        position |= {flag: bool(position[flag]) for flag in ("trusted", "is_global", "retired")}
        files[file_id] = StoredFile(file_id, LogFile(**position), FileCounts(*values[len(_POSITION) :]))
        files[file_id].clock = decode_clock(clock)
    gaps = db.execute(f"SELECT file_id, {GAP_COLUMNS} FROM gaps").fetchall()
    for file_id, after, before, certain, explanation in gaps:
        files[file_id].gaps.append(Gap(after, before, bool(certain), explanation))
    return list(files.values())


def decode_clock(stored: bytes | None) -> FileClock | None:
    with suppress(ValueError, TypeError, DecodeError):  # its checksum reports that
        return msgpack.decode(stored, type=FileClock) if stored else None
    return None


def _checksum(row: Row) -> int:
    # SQLite gives back 1.0 for a rank of 1, and 1 for True.
    return zlib.crc32(msgpack.encode([float(value) if isinstance(value, int) else value for value in row]))


def find_damaged_files(db: sqlite3.Connection) -> dict[int, str]:
    """The log of each file whose row fails its checksum, by file id."""
    rows = db.execute(f"SELECT log, checksum, {_NAMES} FROM files").fetchall()
    return {row[0]: log for log, checksum, *row in rows if checksum != _checksum(row)}


def save_files(files: Iterable[StoredFile]) -> Statement:
    rows = (
        (
            file.file_id,
            file.clock and msgpack.encode(file.clock),
            *astuple(file.position),
            *astuple(file.counts),
        )
        for file in files
    )
    return insert_or_replace("files", [*_COLUMNS, "checksum"], [(*row, _checksum(row)) for row in rows])


def save_damage(file: StoredFile, batch: Batch) -> list[Statement]:
    """Call it before the batch is added to the file's counts."""
    room = max(0, DAMAGE_KEPT_PER_FILE - file.counts.damaged + len(batch.withdrawn_damage))
    damage = [(file.file_id, d.offset, d.length, batch.file.path, d.problem) for d in batch.damage[:room]]
    revised = [(d.length, d.problem, file.file_id, d.offset) for d in batch.revised_damage]
    withdrawn = [(file.file_id, offset) for offset in batch.withdrawn_damage]
    return [
        ('DELETE FROM damage WHERE file_id = ? AND "offset" = ?', withdrawn),
        ('UPDATE damage SET length = ?, problem = ? WHERE file_id = ? AND "offset" = ?', revised),
        ("INSERT OR REPLACE INTO damage VALUES (?, ?, ?, ?, ?)", damage),
    ]


async def load_damage(database: Database, file: StoredFile) -> list[Damage]:
    sql = 'SELECT "offset", length, problem FROM damage WHERE file_id = ? ORDER BY "offset"'
    return [Damage(*row) for row in await database.query(sql, (file.file_id,))]


def save_gaps(file: StoredFile) -> list[Statement]:
    return [
        ("DELETE FROM gaps WHERE file_id = ?", [(file.file_id,)]),
        ("INSERT INTO gaps VALUES (?, ?, ?, ?, ?)", [(file.file_id, *astuple(gap)) for gap in file.gaps]),
    ]


def delete_files(files: Sequence[StoredFile]) -> list[Statement]:
    ids = ", ".join(str(file.file_id) for file in files)
    tables = ("event_runs", "damage", "gaps", "files")
    return [(f"DELETE FROM {table} WHERE file_id IN ({ids})", [()]) for table in tables]
