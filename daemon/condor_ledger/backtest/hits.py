"""What the rules would have decided. There can be millions, so they are sorted on disk."""

import sqlite3
from collections.abc import Iterator
from datetime import datetime

import msgspec
from msgspec import Struct


class Hit(Struct):
    """A row of `rules test`."""

    rule: str
    action: str
    job_key: str
    schedd: str | None
    job_id: str
    global_job_id: str | None
    owner: str | None
    attempt: int | None
    host: str | None
    decided_at: datetime
    explanation: str
    core_hours_saved: float
    core_hours_lost: float
    job_state: str
    exit_code: int | None
    succeeded: bool
    for_job_id: str | None = None
    breaker_open: bool = False


class HitSpool:
    def __init__(self) -> None:
        self._spool = sqlite3.connect("")  # a temporary file, once it outgrows the cache
        self._spool.execute("CREATE TABLE hits (time REAL, cluster INTEGER, proc INTEGER, hit BLOB)")

    def add(self, time: float, cluster: int, proc: int, hit: Hit) -> None:
        row = (time, cluster, proc, msgspec.msgpack.encode(hit))
        self._spool.execute("INSERT INTO hits VALUES (?, ?, ?, ?)", row)

    def in_order(self) -> Iterator[Hit]:
        decoder = msgspec.msgpack.Decoder(Hit)
        for (encoded,) in self._spool.execute("SELECT hit FROM hits ORDER BY time, cluster, proc, rowid"):
            yield decoder.decode(encoded)

    def close(self) -> None:
        self._spool.close()
