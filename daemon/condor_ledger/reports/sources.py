"""How the reading of each log stands."""

import json
import math
import sqlite3
import sys
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from typing import Literal

from msgspec import Struct

from condor_ledger.record.dates.zones import Dating, dating_of
from condor_ledger.record.segments import QUEUE_PREFIX
from condor_ledger.reports.overview import daemon_is_running
from condor_ledger.store.files import GAP_COLUMNS, decode_clock
from condor_ledger.store.meta import HISTORY_SINCE, LOG_PROBLEMS, read_meta
from condor_ledger.store.schedds import ScheddTable
from condor_ledger.tail.cursor import is_drained
from condor_ledger.tail.zones import all_zones

WHAT_EVENT_LOG_ADDS = (
    "idle and held periods; each checkpoint and suspension; attempts whose shadow died; news within a "
    "second; and rules that count all of a job's time, which owners' edits cannot reset"
)
WITHOUT_EVENT_LOG = (
    "No event log is read, so the record comes from HTCondor's history and its queue. EVENT_LOG would add "
    f"{WHAT_EVENT_LOG_ADDS}. To have it, run `condor-ledger setup` and condor_reconfig, "
    "and restart the daemon."
)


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
    filled: Literal["attempts", "endings"] | None = None  # what HTCondor's history has of that time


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
    missing: bool  # no file is where the log was last read
    inferred: list[str]  # "year" and "zone", where its times rest on a guess
    is_history: bool  # its events are ads


def follows_untrusted_logs_alone(db: sqlite3.Connection) -> bool:
    """Whether users' logs are followed with no trusted global log beside them."""
    query = "SELECT max(NOT trusted) AND NOT max(trusted AND is_global) FROM files WHERE followed_since"
    return bool(db.execute(query).fetchone()[0])


def follows_history_alone(db: sqlite3.Connection) -> bool:
    query = "SELECT min(has_epoch_ads OR has_final_ads) FROM files WHERE followed_since"
    return bool(db.execute(query).fetchone()[0])


def list_sources(db: sqlite3.Connection, now: float, size_of: Callable[[str], int | None]) -> list[SourceRow]:
    """`size_of` gives a file's present size, which is known even while the daemon is down.

    It raises FileNotFoundError for a file that is not there, and gives None where it cannot tell.
    """
    running = daemon_is_running(db, now)
    problems: dict[str, str] = json.loads(read_meta(db, LOG_PROBLEMS) or "{}") if running else {}
    files: dict[str, list[sqlite3.Row]] = {log: [] for log in problems}
    # What the queue showed is stored like a log, but has no position and is never followed.
    of_logs = "SELECT * FROM files WHERE log NOT GLOB ? || '*' ORDER BY log, chain, rank"
    for file in db.execute(of_logs, [QUEUE_PREFIX]):
        files.setdefault(file["log"], []).append(file)
    damage, gaps = defaultdict(list), defaultdict(list)
    for log, *found in db.execute(
        'SELECT log, d.path, d."offset", length, problem FROM damage AS d JOIN files USING (file_id) '
        'ORDER BY chain, rank, d."offset"'
    ):
        damage[log].append(DamageRow(*found))
    datings = cache(lambda log, chain: _dating([file for file in files[log] if file["chain"] == chain]))
    for log, chain, stored, after, before, certain, explanation in db.execute(
        f"SELECT log, chain, clock, {GAP_COLUMNS} FROM gaps JOIN files USING (file_id) ORDER BY after"
    ):
        if clock := decode_clock(stored):  # a gap's times are stored as they were read
            after, before = (time and clock.true_time(time, datings(log, chain)) for time in (after, before))
        gaps[log].append(GapRow(_time(after), _time(before), bool(certain), explanation))
    followed = {
        log: running and (log in problems or any(file["followed_since"] for file in each))
        for log, each in files.items()
    }
    _note_filled(db, files, gaps, followed)
    places = {log: _place(each, size_of, followed[log]) for log, each in files.items()}
    return [
        SourceRow(
            source=log,
            trusted=bool(each) and bool(each[-1]["trusted"]),
            followed=followed[log],
            files=len(each),
            file=each[-1]["path"] if each else None,
            position=places[log].position,
            lag_bytes=places[log].lag_bytes,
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
            missing=places[log].missing,
            inferred=_guesses(each, datings),
            is_history=any(file["has_epoch_ads"] or file["has_final_ads"] for file in each),
        )
        for log, each in sorted(files.items())
    ]


def _note_filled(
    db: sqlite3.Connection,
    files: dict[str, list[sqlite3.Row]],
    gaps: defaultdict[str, list[GapRow]],
    followed: dict[str, bool],
) -> None:
    """A gap is filled by a history of the same schedd that reaches over it, and has no gap there itself."""
    histories = {log: each for log, each in files.items() if any(file["history_of"] for file in each)}
    followed_since = int(read_meta(db, HISTORY_SINCE) or sys.maxsize)
    schedds = ScheddTable.load(db)

    def reaches_over(log: str, after: datetime, before: datetime) -> bool:
        first_at = min(file["first_at"] or sys.maxsize for file in files[log])
        last_at = math.inf if followed[log] else max(file["last_at"] or 0 for file in files[log])
        is_lost = any((gap.after or after) <= before and after <= (gap.before or after) for gap in gaps[log])
        since = min(first_at, followed_since) if followed[log] else first_at
        return since <= after.timestamp() and before.timestamp() <= last_at and not is_lost

    for log in [log for log, own in gaps.items() if own and histories and log not in histories]:
        names = {
            file["schedd"] or schedds.name_at(file["submit_address"])
            for file in files[log]
            if file["schedd"] or file["submit_address"]
        }
        for gap in gaps[log]:
            filling = [
                file
                for history, each in histories.items()
                if gap.after and gap.before and reaches_over(history, gap.after, gap.before)
                for file in each
                if not names or (file["schedd"] or file["history_of"]) in names
            ]
            if any(file["has_final_ads"] for file in filling):
                gap.filled = "attempts" if any(file["has_epoch_ads"] for file in filling) else "endings"


def _dating(chain: list[sqlite3.Row]) -> Dating:
    return dating_of([clock for file in chain if (clock := decode_clock(file["clock"]))], all_zones)


def _guesses(files: list[sqlite3.Row], datings: Callable[[str, int], Dating]) -> list[str]:
    found = {
        guess
        for file in files
        if (clock := decode_clock(file["clock"]))
        for guess in clock.uncertainty(datings(file["log"], file["chain"])).inferred
    }
    return sorted(found)


def most_pressing_first(source: SourceRow) -> tuple[int, ...]:
    return not source.problem, -source.gaps, -source.damaged_records, -source.lag_bytes, -source.events


class _ReadPosition(Struct):
    position: int = 0
    lag_bytes: int = 0
    missing: bool = False


def _place(files: list[sqlite3.Row], size_of: Callable[[str], int | None], followed: bool) -> _ReadPosition:
    if not files:
        return _ReadPosition()
    named = [file for file in files if not (file["retired"] or is_drained(file["resume"]))]
    newest = (named or files)[-1]
    path, position = newest["path"] if named else newest["log"], newest["offset"]
    lag = sum(max(0, file["size"] - file["offset"]) for file in named)
    try:
        size = size_of(path) if path.startswith("/") else None  # standard input has no file
    except FileNotFoundError:
        # HTCondor renames the global log's newest file, and makes the next only with its next event.
        return (
            _ReadPosition(position, lag, False)
            if newest["is_global"] and followed and named
            else _ReadPosition(position, 0, True)
        )
    if size is None:
        return _ReadPosition(position, lag, not named)
    if not named:  # another file has the name, and a daemon that follows it has found no event there
        return _ReadPosition(0, 0 if followed else size)
    if path.endswith(".gz"):  # its positions count unpacked bytes
        return _ReadPosition(position, lag)
    # A file that has shrunk was rotated or truncated, and all of it is unread.
    return _ReadPosition(position, lag + (size - newest["size"] if size >= newest["size"] else size))


def _time(epoch: int | None) -> datetime | None:
    return None if epoch is None else datetime.fromtimestamp(epoch, UTC)
