"""How the reading of each log stands."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime

from msgspec import Struct

from condor_ledger.record.segments import QUEUE_PREFIX
from condor_ledger.store.meta import DAEMON_SEEN_AT, LOG_PROBLEMS

_DAEMON_SILENCE_SECONDS = 60  # as in the views


class DamageRow(Struct):
    file: str
    offset: int
    length: int
    problem: str


class GapRow(Struct):
    after: datetime | None
    before: datetime | None
    certain: bool
    explanation: str


class SourceRow(Struct):
    source: str
    trusted: bool
    followed: bool
    files: int
    file: str | None  # the newest
    position: int  # in that file
    lag_bytes: int
    events: int
    first_event_at: datetime | None
    last_event_at: datetime | None
    unknown_events: int
    unknown_lines: int
    damaged_records: int
    gaps: int
    problem: str | None
    damage_list: list[DamageRow]
    gap_list: list[GapRow]


def daemon_is_running(ledger: sqlite3.Connection, now: float) -> bool:
    return float(_meta(ledger, DAEMON_SEEN_AT) or 0) > now - _DAEMON_SILENCE_SECONDS


def list_sources(
    ledger: sqlite3.Connection, now: float, size_of: Callable[[str], int | None]
) -> list[SourceRow]:
    """`size_of` gives a file's present size, which is known even while the daemon is down."""
    running = daemon_is_running(ledger, now)
    problems: dict[str, str] = json.loads(_meta(ledger, LOG_PROBLEMS) or "{}") if running else {}
    files: dict[str, list[sqlite3.Row]] = {log: [] for log in problems}
    # What the queue showed is stored like a log, but has no position and is never followed.
    of_logs = "SELECT * FROM files WHERE log NOT GLOB ? || '*' ORDER BY log, chain, rank"
    for file in ledger.execute(of_logs, [QUEUE_PREFIX]):
        files.setdefault(file["log"], []).append(file)
    damage, gaps = defaultdict(list), defaultdict(list)
    for log, *found in ledger.execute(
        'SELECT log, d.path, d."offset", length, problem FROM damage AS d JOIN files USING (file_id) '
        'ORDER BY chain, rank, d."offset"'
    ):
        damage[log].append(DamageRow(*found))
    for log, after, before, certain, explanation in ledger.execute(
        "SELECT log, after, before, certain, explanation FROM gaps JOIN files USING (file_id) ORDER BY after"
    ):
        gaps[log].append(GapRow(_time(after), _time(before), bool(certain), explanation))
    return [
        SourceRow(
            source=log,
            trusted=bool(each) and bool(each[-1]["trusted"]),
            followed=running and (log in problems or any(file["followed_since"] for file in each)),
            files=len(each),
            file=each[-1]["path"] if each else None,
            position=each[-1]["offset"] if each else 0,
            lag_bytes=_lag(each, size_of),
            events=sum(file["events"] for file in each),
            first_event_at=_time(min((file["first_at"] for file in each if file["first_at"]), default=None)),
            last_event_at=_time(max((file["last_at"] for file in each if file["last_at"]), default=None)),
            unknown_events=sum(file["unknown_events"] for file in each),
            unknown_lines=sum(file["unknown_lines"] for file in each),
            damaged_records=sum(file["damaged"] for file in each),
            gaps=len(gaps[log]),
            problem=problems.get(log),
            damage_list=damage[log],
            gap_list=gaps[log],
        )
        for log, each in sorted(files.items())
    ]


def most_pressing_first(source: SourceRow) -> tuple[int, ...]:
    return not source.problem, -source.gaps, -source.damaged_records, -source.lag_bytes, -source.events


def _lag(files: list[sqlite3.Row], size_of: Callable[[str], int | None]) -> int:
    kept = [file for file in files if not file["retired"]]
    lag = sum(max(0, file["size"] - file["offset"]) for file in kept)
    # Positions in a compressed file count its unpacked bytes.
    size = size_of(kept[-1]["path"]) if kept and not kept[-1]["path"].endswith(".gz") else None
    if size is None:
        return int(lag)
    # A file that has shrunk was rotated or truncated, and all of it is unread.
    return int(lag + (size - kept[-1]["size"] if size >= kept[-1]["size"] else size))


def _meta(ledger: sqlite3.Connection, name: str) -> str | None:
    row = ledger.execute("SELECT CAST(value AS TEXT) FROM meta WHERE name = ?", (name,)).fetchone()
    return row[0] if row else None


def _time(epoch: int | None) -> datetime | None:
    return None if epoch is None else datetime.fromtimestamp(epoch, UTC)
