"""The file beside a database in which reports keep what they have summed up of each hour.

Nothing depends on it: it may be missing, locked, full or damaged, and the reports are only slower. It is a
file of its own so that a query never writes to the record. Only the database's owner writes it, and only that
account and root can read it.
"""

import os
import sqlite3
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from zlib import crc32

import msgspec

from condor_ledger.store.schema import shows_damage

Rows = Sequence[Sequence[Any]]

_MOST_BYTES = 256 << 20
_MOST_BYTES_OF_AN_HOUR = 4 << 20
_BUSY_SECONDS = 0.1
_SCHEMA = """
    PRAGMA auto_vacuum = FULL;
    PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS sums (question BLOB, hour INTEGER, stamp INTEGER, checksum INTEGER, rows BLOB);
    CREATE UNIQUE INDEX IF NOT EXISTS sums_by_question ON sums (question, hour);
    CREATE INDEX IF NOT EXISTS sums_by_stamp ON sums (hour, stamp);
"""
_DECODER = msgspec.msgpack.Decoder(list[tuple[Any, ...]])


class KeptSums:
    def __init__(self, database: Path) -> None:
        self._database, self._path = database, Path(f"{database}-sums")

    @property
    def is_readable(self) -> bool:
        """Another account could have put a file there, in a directory that is open to all."""
        try:
            status = self._path.lstat()
            is_genuine = stat.S_ISREG(status.st_mode) and status.st_uid == self._database.stat().st_uid
        except OSError:
            return False
        return is_genuine and os.access(self._path, os.R_OK)

    @property
    def is_writable(self) -> bool:
        """A backup has no -wal file, and stays one file."""
        try:
            is_own = self._database.stat().st_uid == os.geteuid()
        except OSError:
            return False
        is_usable = self.is_readable or not os.path.lexists(self._path)
        has_room = Path(f"{self._database}-wal").exists() and os.access(self._path.parent, os.W_OK)
        return is_own and is_usable and has_room

    def load(self, question: bytes, stamps: Mapping[int, int]) -> Iterator[tuple[int, Rows]]:
        """The hours that were saved under these stamps. No lock is held between two of them."""
        if not self.is_readable:
            return
        query = "SELECT checksum, rows FROM sums WHERE question = ? AND hour = ? AND stamp = ?"
        with self._survived(), closing(self._connect("ro")) as db:
            for hour, stamp in stamps.items():
                for checksum, rows in db.execute(query, (question, hour, stamp)).fetchall()[:1]:
                    if isinstance(rows, bytes) and _checksum(question, stamp, rows) == checksum:
                        yield hour, _DECODER.decode(rows)

    def save(self, question: bytes, stamps: Mapping[int, int], sums: Mapping[int, Rows]) -> None:
        if not self.is_writable:
            return
        packed = [(hour, msgspec.msgpack.encode(rows)) for hour, rows in sums.items()]
        with self._survived(), closing(self._connect_to_write()) as db, db:
            db.executemany(
                "INSERT OR REPLACE INTO sums VALUES (?, ?, ?, ?, ?)",
                [
                    (question, hour, stamps[hour], _checksum(question, stamps[hour], rows), rows)
                    for hour, rows in packed
                    if len(rows) <= _MOST_BYTES_OF_AN_HOUR
                ],
            )
            if self._path.stat().st_size > _MOST_BYTES:
                oldest = "SELECT rowid FROM sums ORDER BY 1 LIMIT (SELECT count(*) / 4 + 1 FROM sums)"
                db.execute(f"DELETE FROM sums WHERE rowid IN ({oldest})")

    def drop_outdated(self, stamps: Mapping[int, int]) -> None:
        """`stamps` are those of all hours. What was pruned or forgotten must not live on here."""
        if self.is_readable and self.is_writable:
            with self._survived(), closing(self._connect_to_write()) as db, db:
                kept = db.execute("SELECT DISTINCT hour, stamp FROM sums").fetchall()
                outdated = [(hour, stamp) for hour, stamp in kept if stamps.get(hour) != stamp]
                db.executemany("DELETE FROM sums WHERE hour = ? AND stamp = ?", outdated)

    def _connect(self, mode: str) -> sqlite3.Connection:
        address = f"{self._path.as_uri()}?mode={mode}"
        return sqlite3.connect(address, timeout=_BUSY_SECONDS, uri=True, check_same_thread=False)

    def _connect_to_write(self) -> sqlite3.Connection:
        with suppress(FileExistsError):
            self._path.touch(0o600, exist_ok=False)
        db = self._connect("rw")
        try:
            db.executescript(_SCHEMA)
        except BaseException:
            db.close()
            raise
        return db

    @contextmanager
    def _survived(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if shows_damage(error) and self.is_writable:
                with suppress(OSError):
                    self._path.unlink()


def _checksum(question: bytes, stamp: int, rows: bytes) -> int:
    """Of the key too, as a damaged index could lead to another's rows."""
    return crc32(rows, crc32(b"%b %d" % (question, stamp)))
