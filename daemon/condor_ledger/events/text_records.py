"""Finds the end of a text record when its terminator alone cannot be trusted.

A short write leaves a torn event with the next header glued to it, and text that users control can
look just the same. What follows the header usually tells the two apart.
"""

import re
from typing import cast

from condor_ledger.events.encoding import decode
from condor_ledger.events.records import (
    BAD_JOB_ID,
    JSON_START,
    LOOKAHEAD,
    PART_OF_HEADER,
    TERMINATOR,
    TEXT_HEADER,
    TEXT_START,
    XML_START,
    Found,
    Scan,
    TextRecord,
    is_job_id,
)
from condor_ledger.events.wordings import BANNERS

_BOUNDARY = re.compile(
    rf"\n(?:(?P<terminator>{TERMINATOR})"
    rf'|\.{{0,3}}(?:\xef\xbb\xbf|\ufeff)?(?={TEXT_START}|\{{"|<c>|\0|{JSON_START}))'
    rf"|{JSON_START}|{XML_START}|\0",
    re.ASCII,
)
_LAST_TERMINATOR = re.compile(r"\n(\.\.\.[ \t\r]{0,80}|\.{0,2})\Z")

# Strings in these events are printed with their line breaks.
_JOB_AD_EVENT = 28
_EXECUTE_EVENTS = (1, 14)
_REST_OF_LINE = r'((?:[^"\n]|(?<=\\)")*+)(?=\n)'
_OPEN_STRING = re.compile(rf'\n\t?\w+ = "{_REST_OF_LINE}', re.ASCII)
_OPEN_STRING_AT_ANY_DEPTH = re.compile(rf'= "{_REST_OF_LINE}')
_BARE_QUOTE = re.compile(r'(?<!\\)"|\0')

_CODES = r"\n\s+Code -?\d+ Subcode -?\d+"
_STOCK_ENDING = r".*(?:\(by user \S{1,256}\)|evaluated to [A-Z]+)"
_REST_OF_AD = r'(?:[^"\n]|(?<=\\)")*"(?:[; ].*)?(?:\n\t?\w+ = .*)*'
_REST_OF_NOTES = r".*(?:\n    .*){0,2}"
# From a header that is only quoted in an event of this number to the end of that event.
_AFTER_QUOTED_HEADER = {
    number: re.compile(pattern, re.ASCII)
    for number, pattern in {
        0: _REST_OF_NOTES,
        1: _REST_OF_AD,
        4: r".*(?:\n\s+Partitionable Resources(?s:.*))?",
        7: r".*(?:\n\s+\d+  -  Run Bytes .*){2}",
        8: r".*",
        9: rf"{_STOCK_ENDING}(?:\s+Job terminated .*)?",
        12: rf".*{_CODES}",
        13: _STOCK_ENDING,
        14: _REST_OF_AD,
        21: rf"(?!0(?:12|21) )(?:.*\n\t)*Code -?\d+ Subcode -?\d+|.*{_CODES}",
        28: _REST_OF_AD,
        33: r".*",
        35: _REST_OF_NOTES,
        37: r".*(?:\n\t(?:Pause|Hold)Code -?\d+)*",
    }.items()
}
# The line up to a quoted header, where users' text has a fixed place.
_BEFORE_QUOTED_HEADER = {
    0: re.compile(r"    (?!DAG Node: |D.{0,8}$).*"),
    4: re.compile(r"\t(?:Reason: |The job attribute |Error from |Transfer ).*"),
}

# What an event holds once it has been written in full, beyond its first line.
_RUN_BYTES = r"Run Bytes Received By Job$"
_TOTAL_BYTES = r"Total Bytes Received By (?:Job|Node)$"
_LAST_REQUIRED_LINE = {
    number: re.compile(pattern, re.ASCII | re.MULTILINE)
    for number, pattern in {
        3: r"Run Local Usage$",
        4: rf"\A(?![^\n]*\n[^\n]*requeued)(?s:.*){_RUN_BYTES}|ormal termination \(.{{1,40}}\)$",
        5: _TOTAL_BYTES,
        7: _RUN_BYTES,
        10: r"suspended: \d+$",
        12: r"Subcode -?\d+$",
        15: _TOTAL_BYTES,
        16: r"ormal termination \(.{1,40}\)$",
        21: r"\n\t",
        22: r" reconnect to \S+ <",
        23: r"starter address: <",
        24: r"rescheduling job$",
        27: r"GridJobId: ",
        28: r"^TriggerEventTypeNumber = ",
    }.items()
}
_CLEAR_LINE_ENDS = (">", ")", ".", " files", " job", " By Job", " By Node")


def scan_text(units: str, header: re.Match[str], limit: int, encoding: str, *, last: bool) -> Scan:
    """Scan the record that starts at `header`. `last` says that the file ends at `limit`."""
    start, number = header.start(), int(header[1])
    boundary = _BOUNDARY.search(units, header.end(), limit)
    checked = start + 1  # no header before here starts a record
    line = checked
    while boundary and (opened := _open_string(units, number, line, boundary.end())):
        quote = _BARE_QUOTE.search(units, opened.end(), limit)
        if not last and (not quote or quote.end() == limit):
            return Scan(Found.UNFINISHED, checked)
        closed = _end_of_string(units, opened.start(1), quote.end() + 1 if quote else limit)
        # The quote that seems to close it may open the next string instead.
        checked, line = max(checked, closed), max(opened.end(), closed - len('= "'))
        if boundary.start() < closed:
            boundary = _BOUNDARY.search(units, closed, limit)

    if boundary:
        terminated, line_ended = boundary["terminator"] is not None, boundary[0][0] == "\n"
        body_end, end = boundary.start(), boundary.end() if line_ended else boundary.start()
    elif last:
        ending = _LAST_TERMINATOR.search(units, max(header.end(), limit - LOOKAHEAD), limit)
        body_end, end = ending.start() if ending else limit, limit
        terminated, line_ended = bool(ending and ending[1].startswith("...")), ending is not None
    else:
        return Scan(Found.UNFINISHED, max(checked, limit - LOOKAHEAD))

    if glued := _glued_header(units, number, header.end(), checked, body_end):
        return Scan(Found.BROKEN, glued)
    body = decode(units[header.end() : body_end], encoding).removeprefix(" ").rstrip("\r\n")
    at_clear_end = line_ended or (boundary is None and body.endswith(_CLEAR_LINE_ENDS))
    if not terminated and not (at_clear_end and _is_whole(number, body)):
        return Scan(Found.BROKEN, body_end)
    if not is_job_id(int(header[2]), int(header[3]), int(header[4])):
        return Scan(Found.BROKEN, body_end, problem=BAD_JOB_ID)
    return Scan(Found.WHOLE, end, cast(TextRecord, (*header.groups(), body)))


def _open_string(units: str, number: int, start: int, end: int) -> re.Match[str] | None:
    """The first string that may go on beyond its line."""
    if number == _JOB_AD_EVENT:
        return _OPEN_STRING_AT_ANY_DEPTH.search(units, start, end)
    # A machine's string gets the benefit of the doubt, as no later quote may come to settle it.
    for opened in _OPEN_STRING.finditer(units, start, end) if number in _EXECUTE_EVENTS else ():
        if not opened[1].rstrip("\r").endswith('"') and not TEXT_HEADER.search(opened[1] + "\n"):
            return opened
    return None


def _end_of_string(units: str, start: int, end: int) -> int:
    """Just past the closing quote, or 0 if the string is torn.

    HTCondor puts a backslash before each quote in a string, and leaves other backslashes alone. So the
    string cannot reach beyond the next bare quote. The last quote up to there that ends a value closes it.
    """
    return max(units.rfind(f'"{after}', start, end) for after in "\n\r; ") + 1


def _glued_header(units: str, number: int, body_start: int, start: int, end: int) -> int | None:
    """Where another event starts inside this one."""
    if not PART_OF_HEADER.search(units, body_start, end):
        return None
    if not (headers := list(TEXT_HEADER.finditer(units, start, end + 1))):
        return None
    inner = headers[-1]
    rest = units[inner.start() : end].replace("\r", "").rstrip()
    line_start = units.rfind("\n", body_start, inner.start()) + 1
    if line_start:
        if not _starts_as(int(inner[1]), units[inner.end() : end]):
            return None
        before = units[line_start : inner.start()]
        if number == 21 and before == "\t":
            return None
        if number in _BEFORE_QUOTED_HEADER and not _BEFORE_QUOTED_HEADER[number].fullmatch(before):
            return inner.start()
    elif number not in (8, 33) or inner.start() <= body_start:
        return inner.start()
    quoted = _AFTER_QUOTED_HEADER.get(number)
    return None if quoted and quoted.fullmatch(rest) else inner.start()


def _starts_as(number: int, body: str) -> bool:
    return number not in BANNERS or bool(BANNERS[number].fullmatch(body.partition("\n")[0].strip()))


def _is_whole(number: int, body: str) -> bool:
    required = _LAST_REQUIRED_LINE.get(number)
    return _starts_as(number, body) and (required is None or required.search(body) is not None)
