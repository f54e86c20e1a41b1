"""Finding the end of one record in each of the three formats, and decoding it.

A short write leaves a torn event with the next header glued to it, and text that users control can
look just the same. What follows the header usually tells the two apart.

`raw` is a stretch of the log with one character for each byte, so that an index gives a file offset.
Only a whole record is decoded, as UTF-8.

No XML library is involved: a log is not a document, and a reader that knows nothing of DTDs cannot be
made to expand an entity.
"""

import codecs
import json
import re
from enum import Enum, auto
from typing import NamedTuple, cast

from condor_ledger.events.banners import BANNERS
from condor_ledger.events.literals import Ad, ExpressionText, Tree, parse_number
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


class Completeness(Enum):
    WHOLE = auto()
    UNFINISHED = auto()  # more bytes may complete it
    BROKEN = auto()


class Scan(NamedTuple):
    found: Completeness
    end: int  # of a whole record; otherwise where to look for the next one
    record: Record | None = None
    problem: str = TORN


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


# HTCondor copies a job's text byte for byte, so one log can hold UTF-8 beside a Western code page.
codecs.register_error("as-windows-1252", _as_windows_1252)


def decode_text(raw: str) -> str:
    if "\r" in raw:  # HTCondor for Windows
        raw = raw.replace("\r\r\n", "\n").replace("\r\n", "\n")
    return raw if raw.isascii() else raw.encode("latin-1").decode("utf-8", "as-windows-1252")


def is_job_id(*parts: int) -> bool:
    return all(-(2**31) <= part < 2**31 for part in parts)


_BOUNDARY = re.compile(
    rf"\n(?:(?P<terminator>{TERMINATOR})"
    rf'|\.{{0,3}}(?:\xef\xbb\xbf)?(?={TEXT_START}|\{{"|<c>|\0|{JSON_START}))'
    rf"|{JSON_START}|{XML_START}|\0",
    re.ASCII,
)
_LAST_TERMINATOR = re.compile(r"\n(\.\.\.[ \t\r]{0,80}|\.{0,2})\Z")

# Strings in these events are printed with their line breaks.
_JOB_AD_EVENT = 28
_EXECUTE_EVENTS = (1, 14)
_REST_OF_LINE = r'((?>[^"\n]|(?<=\\)")*+)(?=\n)'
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


def scan_text(raw: str, header: re.Match[str], limit: int, *, last: bool) -> Scan:
    """Scan the record that starts at `header`. `last` says that the file ends at `limit`."""
    start, number = header.start(), int(header[1])
    boundary = _BOUNDARY.search(raw, header.end(), limit)
    checked = start + 1  # no header before here starts a record
    line = checked
    while boundary and (opened := _open_string(raw, number, line, boundary.end())):
        quote = _BARE_QUOTE.search(raw, opened.end(), limit)
        if not last and (not quote or quote.end() == limit):
            return Scan(Completeness.UNFINISHED, checked)
        closed = _end_of_string(raw, opened.start(1), quote.end() + 1 if quote else limit)
        # The quote that seems to close it may open the next string instead.
        checked, line = max(checked, closed), max(opened.end(), closed - len('= "'))
        if boundary.start() < closed:
            boundary = _BOUNDARY.search(raw, closed, limit)

    if boundary:
        terminated, line_ended = boundary["terminator"] is not None, boundary[0][0] == "\n"
        body_end, end = boundary.start(), boundary.end() if line_ended else boundary.start()
    elif last:
        ending = _LAST_TERMINATOR.search(raw, max(header.end(), limit - LOOKAHEAD), limit)
        body_end, end = ending.start() if ending else limit, limit
        terminated, line_ended = bool(ending and ending[1].startswith("...")), ending is not None
    else:
        return Scan(Completeness.UNFINISHED, max(checked, limit - LOOKAHEAD))

    if glued := _glued_header(raw, number, header.end(), checked, body_end):
        return Scan(Completeness.BROKEN, glued)
    body = decode_text(raw[header.end() : body_end]).removeprefix(" ").rstrip("\r\n")
    at_clear_end = line_ended or (boundary is None and body.endswith(_CLEAR_LINE_ENDS))
    if not terminated and not (at_clear_end and _is_whole(number, body)):
        return Scan(Completeness.BROKEN, body_end)
    if not is_job_id(int(header[2]), int(header[3]), int(header[4])):
        return Scan(Completeness.BROKEN, body_end, problem=BAD_JOB_ID)
    return Scan(Completeness.WHOLE, end, cast(TextRecord, (*header.groups(), body)))


def _open_string(raw: str, number: int, start: int, end: int) -> re.Match[str] | None:
    """The first string that may go on beyond its line."""
    if number == _JOB_AD_EVENT:
        return _OPEN_STRING_AT_ANY_DEPTH.search(raw, start, end)
    # A machine's string gets the benefit of the doubt, as no later quote may come to settle it.
    for opened in _OPEN_STRING.finditer(raw, start, end) if number in _EXECUTE_EVENTS else ():
        if not opened[1].rstrip("\r").endswith('"') and not TEXT_HEADER.search(opened[1] + "\n"):
            return opened
    return None


def _end_of_string(raw: str, start: int, end: int) -> int:
    """Just past the closing quote, or 0 if the string is torn.

    HTCondor puts a backslash before each quote in a string, and leaves other backslashes alone. So the
    string cannot reach beyond the next bare quote. The last quote up to there that ends a value closes it.
    """
    return max(raw.rfind(f'"{after}', start, end) for after in "\n\r; ") + 1


def _glued_header(raw: str, number: int, body_start: int, start: int, end: int) -> int | None:
    """Where another event starts inside this one."""
    if not PART_OF_HEADER.search(raw, body_start, end):
        return None
    if not (headers := list(TEXT_HEADER.finditer(raw, start, end + 1))):
        return None
    inner = headers[-1]
    rest = raw[inner.start() : end].replace("\r", "").rstrip()
    line_start = raw.rfind("\n", body_start, inner.start()) + 1
    if line_start:
        if not _starts_as(int(inner[1]), raw[inner.end() : end]):
            return None
        before = raw[line_start : inner.start()]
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


_STRING_SO_FAR = r'"[^"\\\n\0]*(?:\\.[^"\\\n\0]*)*'
_UP_TO_BRACKET = re.compile(rf'[\s\w,:.+-]*(?:{_STRING_SO_FAR}"[\s\w,:.+-]*)*', re.ASCII)
_UNFINISHED = re.compile(rf"(?:{_STRING_SO_FAR}\\?)?\Z")
_NEXT_JSON_RECORD = re.compile(rf"{JSON_START}|(?<=\n)\{{")
_DECODER = json.JSONDecoder(strict=False)


def scan_json(raw: str, start: int, limit: int) -> Scan:
    position, depth = start + 1, 1
    while depth:
        plain = _UP_TO_BRACKET.match(raw, position, limit)
        position = plain.end() if plain else position
        bracket = raw[position] if position < limit else ""
        if bracket in ("}", "]"):
            depth -= 1
        elif bracket in ("{", "[") and depth == MAX_DEPTH:
            return Scan(Completeness.BROKEN, _line_start(raw, start, position), problem=TOO_DEEP)
        elif bracket in ("{", "[") and not _NEXT_JSON_RECORD.match(raw, position, limit):
            depth += 1
        else:
            found = (
                Completeness.UNFINISHED if _UNFINISHED.match(raw, position, limit) else Completeness.BROKEN
            )
            return Scan(found, _line_start(raw, start, position))
        position += 1
    text = decode_text(raw[start:position])
    try:
        ad = _DECODER.decode(text)
    except ValueError:
        return Scan(Completeness.BROKEN, position, problem=JUNK)
    return Scan(Completeness.WHOLE, position, _mark_expressions(ad) if "/Expr(" in text else ad)  # type: ignore[arg-type]


def _line_start(raw: str, start: int, position: int) -> int:
    """A record that was glued to a torn one starts in the line where the syntax broke."""
    return max(start + 1, raw.rfind("\n", start, position))


def _mark_expressions(tree: Tree) -> Tree:
    if isinstance(tree, dict):
        return {name: _mark_expressions(value) for name, value in tree.items()}
    if isinstance(tree, list):
        return [_mark_expressions(value) for value in tree]
    if isinstance(tree, str) and tree.startswith("/Expr(") and tree.endswith(")/"):
        return ExpressionText(tree[6:-2])
    return tree


_NAME = r'<a n="([^"<>\n\0]{0,1024})">'
_SIMPLE_ATTRIBUTE = re.compile(rf"\s*{_NAME}<([sir])>([^<\0]*)</\2></a>", re.ASCII)
_ATTRIBUTE = re.compile(_NAME)
_TAG = re.compile(r"\s*(<[^<>\n\0]{1,1040}>)", re.ASCII)
_UNFINISHED_TAG = re.compile(r"\s*(?:<[^<>\n\0]{0,1040})?\Z", re.ASCII)
_CONTENT = re.compile(r"[^<\0]*")
_NEXT_XML_RECORD = re.compile(XML_START)
_SCALARS = frozenset({"<s>", "<i>", "<r>", "<e>", "<at>", "<rt>"})
_CONSTANTS: dict[str, Tree] = {
    '<bv="t"/>': True,
    '<bv="f"/>': False,
    "<un/>": None,
    "<er/>": ExpressionText("error"),
    "<s/>": "",
}
_ESCAPE = re.compile(r"&(?:(lt|gt|amp|quot|apos)|#([0-9]{1,7})|#x([0-9a-fA-F]{1,6}));")
_NAMED_ESCAPES = {"lt": "<", "gt": ">", "amp": "&", "quot": '"', "apos": "'"}


class _UnreadableError(Exception):
    def __init__(self, found: Completeness, problem: str = TORN) -> None:
        self.found = found
        self.problem = problem


def scan_xml(raw: str, start: int, limit: int) -> Scan:
    reader = _Reader(raw, start + len("<c>"), limit)
    try:
        ad = reader.ad(depth=1)
    except _UnreadableError as error:
        return Scan(error.found, reader.understood, problem=error.problem)
    return Scan(Completeness.WHOLE, reader.position, ad)


class _Reader:
    def __init__(self, raw: str, position: int, limit: int) -> None:
        self.position = position
        self.understood = position  # a record glued to this one cannot start earlier
        self._raw = raw
        self._limit = limit

    def ad(self, depth: int) -> Ad:
        ad: Ad = {}
        while True:
            while simple := _SIMPLE_ATTRIBUTE.match(self._raw, self.position, self._limit):
                ad[self._text(simple[1])] = self._scalar(simple[2], simple[3])
                self.position = simple.end()
            tag = self._tag()
            if tag == "</c>":
                return ad
            if not (attribute := _ATTRIBUTE.fullmatch(tag)):
                raise _UnreadableError(Completeness.BROKEN)
            ad[self._text(attribute[1])] = self._value(self._tag(), depth)
            if self._tag() != "</a>":
                raise _UnreadableError(Completeness.BROKEN)

    def _value(self, tag: str, depth: int) -> Tree:
        if tag in _SCALARS:
            start = self.position
            content = _CONTENT.match(self._raw, start, self._limit)
            self.position = end = content.end() if content else start
            if self._tag(understood=start) != f"</{tag[1:]}":
                raise _UnreadableError(Completeness.BROKEN)
            return self._scalar(tag[1:-1], self._raw[start:end])
        if tag in ("<c>", "<l>") and depth == MAX_DEPTH:
            raise _UnreadableError(Completeness.BROKEN, TOO_DEEP)
        if tag == "<c>" and not _NEXT_XML_RECORD.match(self._raw, self.position - len(tag), self._limit):
            return self.ad(depth + 1)
        if tag == "<l>":
            return [self._value(item, depth + 1) for item in iter(self._tag, "</l>")]
        if (constant := tag.replace(" ", "")) in _CONSTANTS:
            return _CONSTANTS[constant]
        raise _UnreadableError(Completeness.BROKEN)

    def _tag(self, understood: int | None = None) -> str:
        self.understood = understood or self.position
        if tag := _TAG.match(self._raw, self.position, self._limit):
            self.position = tag.end()
            return tag[1]
        unfinished = _UNFINISHED_TAG.match(self._raw, self.position, self._limit)
        raise _UnreadableError(Completeness.UNFINISHED if unfinished else Completeness.BROKEN)

    def _scalar(self, kind: str, raw: str) -> Tree:
        if kind in ("i", "r"):
            return parse_number(raw.strip())
        return ExpressionText(self._text(raw)) if kind == "e" else self._text(raw)

    def _text(self, raw: str) -> str:
        text = decode_text(raw)
        return _ESCAPE.sub(_unescape, text) if "&" in text else text


def _unescape(escape: re.Match[str]) -> str:
    if escape[1]:
        return _NAMED_ESCAPES[escape[1]]
    code_point = int(escape[2]) if escape[2] else int(escape[3], 16)
    return chr(code_point) if 0 < code_point <= 0x10FFFF else "\ufffd"
