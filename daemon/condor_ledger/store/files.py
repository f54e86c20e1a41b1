"""Files with their read positions, and the damage and gaps found in them."""

import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec import DecodeError, Struct, msgpack
from msgspec.structs import astuple

from condor_ledger.record.offsets import FileClock
from condor_ledger.store.database import Database, Row, Statement
from condor_ledger.store.runs import placeholders
from condor_ledger.tail.model import Batch, Gap, LogFile

# The rest is only counted, so that a file of junk cannot fill the disk.
DAMAGE_KEPT_PER_FILE = 100

_POSITION = [
    "log",
    "number",
    "chain",
    "rank",
    "path",
    "owner",
    "trusted",
    "is_global",
    "schedd",
    "offset",
    "size",
    "retired",
    "resume",
]


class Tally(Struct):
    """What a file has held so far."""

    followed_since: int | None = None
    submit_address: str | None = None
    first_at: int | None = None
    last_at: int | None = None
    events: int = 0
    unknown_events: int = 0
    unknown_lines: int = 0
    damaged: int = 0


class StoredFile(Struct):
    file_id: int
    position: LogFile
    tally: Tally
    gaps: list[Gap] = []
    clock: FileClock | None = None


_COLUMNS = ["file_id", "clock", *_POSITION, *Tally.__struct_fields__]
_NAMES = ", ".join(f'"{column}"' for column in _COLUMNS)


async def load_files(database: Database) -> list[StoredFile]:
    files = {}
    for file_id, clock, *values in await database.query(f"SELECT {_NAMES} FROM files"):
        position = dict(zip(_POSITION, values, strict=False))
        position |= {flag: bool(position[flag]) for flag in ("trusted", "is_global", "retired")}
        files[file_id] = StoredFile(file_id, LogFile(**position), Tally(*values[len(_POSITION) :]))
        with suppress(ValueError, TypeError, DecodeError):  # its checksum reports that
            files[file_id].clock = clock and msgpack.decode(clock, type=FileClock)
    for file_id, after, before, certain, explanation in await database.query("SELECT * FROM gaps"):
        files[file_id].gaps.append(Gap(after, before, bool(certain), explanation))
    return list(files.values())


def _checksum(row: Row) -> int:
    # SQLite gives back 1.0 for a rank of 1, and 1 for True.
    return zlib.crc32(msgpack.encode([float(value) if isinstance(value, int) else value for value in row]))


async def find_damaged_files(database: Database) -> dict[int, str]:
    """The log of each file whose row fails its checksum, by file id."""
    rows = await database.query(f"SELECT log, checksum, {_NAMES} FROM files")
    return {row[0]: log for log, checksum, *row in rows if checksum != _checksum(row)}


def save_files(files: Iterable[StoredFile]) -> Statement:
    rows = (
        (
            file.file_id,
            file.clock and msgpack.encode(file.clock),
            *(getattr(file.position, name) for name in _POSITION),
            *astuple(file.tally),
        )
        for file in files
    )
    sql = f"INSERT OR REPLACE INTO files ({_NAMES}, checksum) VALUES ({placeholders(_COLUMNS)}, ?)"
    return sql, [(*row, _checksum(row)) for row in rows]


def save_findings(file: StoredFile, batch: Batch) -> list[Statement]:
    """Call it before the batch is added to the file's tally."""
    room = max(0, DAMAGE_KEPT_PER_FILE - file.tally.damaged)
    damage = [(file.file_id, d.offset, d.length, batch.file.path, d.problem) for d in batch.damage[:room]]
    found = [*(batch.revised_gaps or ()), *batch.gaps]
    gaps = [(file.file_id, gap.after, gap.before, gap.certain, gap.explanation) for gap in found]
    return [
        ("DELETE FROM gaps WHERE file_id = ?", [] if batch.revised_gaps is None else [(file.file_id,)]),
        ("INSERT OR REPLACE INTO damage VALUES (?, ?, ?, ?, ?)", damage),
        ("INSERT INTO gaps VALUES (?, ?, ?, ?, ?)", gaps),
    ]


def delete_files(files: Sequence[StoredFile]) -> list[Statement]:
    ids = ", ".join(str(file.file_id) for file in files)
    tables = ("event_runs", "damage", "gaps", "files")
    return [(f"DELETE FROM {table} WHERE file_id IN ({ids})", [()]) for table in tables]
