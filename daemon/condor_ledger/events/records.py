"""What the three formats' scanners share: how records start, their limits, and a scan's result."""

import re
from enum import Enum, auto
from typing import NamedTuple

from condor_ledger.events.literals import Ad
from condor_ledger.events.timestamps import STAMP

MAX_RECORD_BYTES = 1 << 20
MAX_DEPTH = 32
# No pattern that finds the start of a record needs to see more characters than this.
LOOKAHEAD = 256

TEXT_START = rf"(\d{{3}}) \((-?\d{{1,10}})\.(-?\d{{1,10}})\.(-?\d{{1,10}})\) {STAMP}(?=[ \r\n])"
# The indentation of the second line tells a record from an ad nested in one.
JSON_START = r'\{\r{0,2}\n  "'
XML_START = r'<c>\r{0,2}\n    <a n="'
TERMINATOR = r"\.\.\.[ \t\r]{0,80}\n"

TEXT_HEADER = re.compile(TEXT_START, re.ASCII)
PART_OF_HEADER = re.compile(r"\) \d\d")  # far quicker to search for

TORN = "torn event"
JUNK = "not an event"
NULS = "NUL bytes"
OVERSIZED = "record over 1 MiB"
TOO_DEEP = f"record nested over {MAX_DEPTH} deep"
BAD_JOB_ID = "impossible job id"
BAD_DATE = "impossible date"

# Event number, cluster, proc, subproc, date and time, fraction, zone, body.
TextRecord = tuple[str, str, str, str, str, str | None, str | None, str]
Record = TextRecord | Ad


class Found(Enum):
    WHOLE = auto()
    UNFINISHED = auto()  # more bytes may complete it
    BROKEN = auto()


class Scan(NamedTuple):
    found: Found
    end: int  # of a whole record; otherwise where to look for the next one
    record: Record | None = None
    problem: str = TORN


def is_job_id(*parts: int) -> bool:
    return all(-(2**31) <= part < 2**31 for part in parts)
