"""Finds the records among a minute's plain ones that state the log's zone or year, for `sieve`.

`utc_offsets` decides what they say. Here it is only asked whether one can say anything new.
"""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo
from functools import lru_cache

from condor_ledger.events.parse import ParserState
from condor_ledger.events.plain_text import Minute, PlainText
from condor_ledger.events.timestamps import date_of
from condor_ledger.events.utc_offsets import LAGS_OF_REPEAT, SET_JUST_BEFORE

# Where its record starts, and its time in UTC, unless only the parser can tell that.
Witness = tuple[int, int | None]

TICKET = b"Job terminated of its own accord at "
# In these two, the group is missing if the line is not as HTCondor writes it. Z is the quickest byte to find.
_TICKET = re.compile(rb"Z(?<=%s.{20})(?:(?<=\n\t%s(.{20}))(?=.*+\n\.)|)" % (TICKET, TICKET))
_TRIGGER = re.compile(
    rb"TriggerEventTypeNumber(?! = (?:[2-9]|1[0-24-9]|[2-9]\d)\r?\n)(?:(?<=\n.{22}) = (0|1|13)\r?\n|)"
)
# By the trigger: the line with the time, and a name without which an ad has none.
_TIME_IN_AD = {
    b"0": (re.compile(rb'\nGlobalJobId = "[^"#\n]*#[^"#\n]*#(\d{1,10})"\r?\n'), b"GlobalJobId"),
    **{
        b"%d" % trigger: (re.compile(rb"\n%s = (\d{1,10})\r?\n" % name.encode()), name.encode())
        for trigger, name in SET_JUST_BEFORE.items()
    },
}
_AD = re.compile(rb"\n028 \(")


def tickets(text: PlainText, minute: Minute) -> Iterator[Witness]:
    for found in _TICKET.finditer(text.data, *minute.span()):
        start = text.start_of_record(found.start(), minute)
        if text.data.startswith(b"005", start):
            yield start, _seconds(found[1])


def ads_with_times(text: PlainText, minute: Minute) -> Iterator[Witness]:
    for found in _TRIGGER.finditer(text.data, *minute.span()):
        record = text.record_at(start := text.start_of_record(found.start(), minute))
        if not record.startswith(b"028"):
            continue
        if (trigger := found[1]) is None or record.count(b"TriggerEventTypeNumber") > 1:
            yield start, None
            continue
        line, name = _TIME_IN_AD[trigger]
        if mentions := record.count(name):
            yield start, int(time[1]) if mentions == 1 and (time := line.search(record)) else None
        elif trigger == b"0" and b"QDate" in record and not int(record.split(b".", 2)[1]):  # of proc 0
            yield start, None


def ads_with_years(text: PlainText, minute: Minute, state: ParserState) -> list[int]:
    """Their EventTime has the year that the stamp lacks. None is needed while that is the known one."""
    if b"/" not in minute["hour"]:
        return []
    other_year = re.compile(rb'EventTime =(?! "%d-)' % (state.year or 0))
    if _is_on_known_day(minute, state) and not other_year.search(text.data, *minute.span()):
        return []
    return [found.start() + 1 for found in _AD.finditer(text.data, *minute.span())]


def times_that_repeat(minute: Minute, state: ParserState, zone: tzinfo) -> range:
    """Those that repeat the offset last stated, at whatever second of the minute they are stamped."""
    stamp, offset = minute["stamp"], state.clues.stated_offset
    if b"/" in stamp:
        if not _is_on_known_day(minute, state):
            return range(0)
        stamp = b"%d-%s" % (state.year or 0, stamp.replace(b"/", b"-"))
    try:
        local = datetime.fromisoformat(f"{stamp.decode()}00").replace(tzinfo=zone)
    except ValueError:
        return range(0)
    if offset is None or {local.utcoffset(), local.replace(fold=1).utcoffset()} != {timedelta(0, offset)}:
        return range(0)
    began = int(local.timestamp())
    return range(began + 59 - LAGS_OF_REPEAT[-1], began - LAGS_OF_REPEAT[0] + 1)


def _is_on_known_day(minute: Minute, state: ParserState) -> bool:
    date = date_of(f"{minute['stamp'].decode()}00")
    return date is not None and date.day == state.day and not state.clues.year_is_guess


@lru_cache(maxsize=1024)
def _seconds(time: bytes | None) -> int | None:
    try:
        is_usual = time is not None and time[4::3] == b"--T::Z"
        return int(datetime.fromisoformat(time.decode()).timestamp()) if time and is_usual else None
    except ValueError:
        return None
