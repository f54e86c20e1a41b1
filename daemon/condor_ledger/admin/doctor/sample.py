"""A look at both ends of the global log's files: how fast it grows, and its newest events."""

import os
from contextlib import suppress
from datetime import datetime, tzinfo

from msgspec import Struct

from condor_ledger.events.model import Event
from condor_ledger.events.parse import ParserState, parse
from condor_ledger.tail.rotation import Entry, MovedError, list_rotations

_HEAD_BYTES = 64 << 10
_RECENT_BYTES = 2 << 20
_LISTINGS = 5
_DAY = 86400


class Sample(Struct, frozen=True):
    size: int = 0  # of all kept files
    seconds: int = 0  # from their first event to their last
    rotated_files: int = 0
    recent: list[Event] = []  # oldest first


def sample_log(path: str, zone: tzinfo) -> Sample:
    """Empty if the log cannot be read, which another check reports."""
    for _ in range(_LISTINGS):
        with suppress(MovedError, OSError):
            return _sample(_present_rotations(list_rotations(os.path.realpath(path))), zone)
    return Sample()


def _present_rotations(files: list[Entry]) -> list[Entry]:
    """A change of EVENT_LOG_MAX_ROTATIONS leaves files of the other naming behind for good."""
    old = [file for file in files if file.path.endswith(".old") and file.age]
    numbered = [file for file in files if file.age and file not in old]
    if not (old and numbered):
        return files
    stale = old if old[0].status.st_mtime < numbered[-1].status.st_mtime else numbered
    return [file for file in files if file not in stale]


def _sample(files: list[Entry], zone: tzinfo) -> Sample:
    recent: list[Event] = []
    wanted = _RECENT_BYTES
    for file in reversed(files):
        length = min(wanted, file.status.st_size)
        recent[:0] = _events(file, file.status.st_size - length, length, zone)
        if not (wanted := wanted - length):
            break
    first = _events(files[0], 0, _HEAD_BYTES, zone) if files else []
    seconds = max(0, recent[-1].time - first[0].time) if first and recent else 0
    return Sample(sum(f.status.st_size for f in files), seconds, sum(f.age > 0 for f in files), recent)


def _events(file: Entry, offset: int, length: int, zone: tzinfo) -> list[Event]:
    descriptor = os.open(file.path, os.O_RDONLY | os.O_NONBLOCK)  # a pipe must not make it wait
    try:
        data = os.pread(descriptor, length, offset)
    finally:
        os.close(descriptor)
    year = datetime.fromtimestamp(file.status.st_mtime, zone).year
    for guess in (year, year - 1):  # for dates with no year
        events = parse(data, offset=offset, state=ParserState(year=guess), zone=zone, final=False).events
        if not events or events[-1].time <= file.status.st_mtime + _DAY:
            break
    return events
