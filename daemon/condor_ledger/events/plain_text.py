"""Finds the stretches of a text log that need no close look, for `sieve`.

A plain record is a header, lines that start with a letter or a blank, and `...`. It holds nothing that could
make `framing` end it elsewhere. One pattern passes over all such records that were stamped in one minute.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

Minute = re.Match[bytes]  # its `stamp` ends before the second, and its `hour` includes the date

_ID = rb"[0-9]{1,9}+\.[0-9]{1,9}+\.[0-9]{1,9}+\) "
_MINUTE = rb"(?P<stamp>(?P<hour>(?:\d{4}-\d\d-|\d\d/)\d\d[ T]\d\d):(?P<minute>\d\d):)"
_SECOND = rb"[0-5][0-9](?:\.[0-9]{1,9}+|)"
# The bounds keep a record under the parser's limit of 1 MiB.
_LINES = rb"(?>[\t A-Za-z].{0,2000}+\n){0,250}+"

_NO_HEADER = b"".join(rb"(?<!\n0.. \(.{%d}\) ..)" % width for width in (12, 13, 14, 15, 11, 16, 17, 18))
_OPEN_STRING = rb'(?<= = ")[^"\n]*+(?:(?<=\\)"[^"\n]*+)*\n'
# What can end a record elsewhere than at its `...`, each with its first byte, which is quicker to find.
_SUSPECT = {
    b"\0": re.compile(rb"\0"),
    b")": re.compile(rb"\) [0-9][0-9]" + _NO_HEADER),
    b"{": re.compile(rb'\{\r*\n  "'),  # JSON or XML, glued on
    b'"': re.compile(rb'"(?:(?<=<a n=")|%s)' % _OPEN_STRING),
}
_NOT_IN_OUTLINE = bytes(set(range(256)) - set(b'"\\\n=<>'))
_OPEN_IN_OUTLINE = re.compile(rb'="[^"\n]*+\n')


@lru_cache(maxsize=8)
def _minute_pattern(wanted_id: bytes, line_end: bytes, with_ads: bool) -> re.Pattern[bytes]:
    # A generic event (008) can be a header, and a 047 can tell of a sibling's common files.
    number = rb"0(?!08|47)[0-9][0-9] \(" if with_ads else rb"0(?!08|47|28)[0-9][0-9] \("
    end = rb"\.\.\." + line_end
    body = rb" .{1,2000}+\n%s(?:%s|%s(?!\.)%s%s)" % (_LINES, end, line_end, _LINES, end)
    wanted = rb"(?P<wanted>(?=%s))?" % wanted_id
    first = number + wanted + _ID + _MINUTE + _SECOND + rb"(?P<zone>Z|[-+]\d\d:?\d\d|)" + body
    other = number + rb"(?!%s)" % wanted_id + _ID + rb"(?P=stamp)" + _SECOND + rb"(?P=zone)" + body
    return re.compile(first + rb"(?>" + other + rb")*+")


class PlainText:
    """Some bytes of a log. Each search goes over them once, however often it is asked."""

    def __init__(self, data: bytes, *, with_ads: bool) -> None:
        self.data = data
        self._line_end = b"\r\n" if data.endswith(b"\r", 0, data.find(b"\n", 1)) else b"\n"
        self.terminator = b"\n..." + self._line_end
        self._next_suspect = dict.fromkeys(_SUSPECT, -1)
        if with_ads and self._has_harmless_quotes():  # too many to look at each
            self._next_suspect[b'"'] = len(data)

    def minutes(self, start: int, wanted_id: bytes, *, with_ads: bool) -> Iterator[Minute]:
        """From the record at `start` for as long as they are plain. Only a minute's first can be wanted."""
        pattern, limit = _minute_pattern(wanted_id, self._line_end, with_ads), self._suspect_after(start)
        while minute := pattern.match(self.data, start, limit):
            yield minute
            start = minute.end()

    def start_of_record(self, place: int, minute: Minute) -> int:
        before = self.data.rfind(self.terminator, minute.start(), place)
        return minute.start() if before < 0 else before + len(self.terminator)

    def record_at(self, start: int) -> bytes:
        return self.data[start : self.data.index(self.terminator, start) + len(self.terminator)]

    def _has_harmless_quotes(self) -> bool:
        """Whether each string ends on its line, and none is in a tag of XML."""
        outline = self.data.translate(None, _NOT_IN_OUTLINE).rpartition(b"\n")[0] + b"\n"
        return not (b'<="' in outline or b'\\"' in outline or _OPEN_IN_OUTLINE.search(outline))

    def _suspect_after(self, start: int) -> int:
        """`start` is that of a record, whose own header is not suspect."""
        data = self.data
        for byte, pattern in _SUSPECT.items():
            if self._next_suspect[byte] < start:
                at = data.find(byte, start)
                found = None if at < 0 else pattern.search(data, at + (byte == b")"))
                self._next_suspect[byte] = found.start() if found else len(data)
        return min(self._next_suspect.values())
