"""Reads one <c> element of ClassAd XML.

No XML library is involved: a log is not a document, its bytes need not be UTF-8, and a reader that
knows nothing of DTDs cannot be made to expand an entity.
"""

import re

from condor_ledger.events.encoding import decode
from condor_ledger.events.literals import Ad, Expression, Tree, parse_number
from condor_ledger.events.records import MAX_DEPTH, TOO_DEEP, TORN, XML_START, Found, Scan

_NAME = r'<a n="([^"<>\n\0]{0,1024})">'
_SIMPLE_ATTRIBUTE = re.compile(rf"\s*{_NAME}<([sir])>([^<\0]*)</\2></a>", re.ASCII)
_ATTRIBUTE = re.compile(_NAME)
_TAG = re.compile(r"\s*(<[^<>\n\0]{1,1040}>)", re.ASCII)
_UNFINISHED_TAG = re.compile(r"\s*(?:<[^<>\n\0]{0,1040})?\Z", re.ASCII)
_CONTENT = re.compile(r"[^<\0]*")
_NEXT_RECORD = re.compile(XML_START)
_SCALARS = frozenset({"<s>", "<i>", "<r>", "<e>", "<at>", "<rt>"})
_CONSTANTS: dict[str, Tree] = {
    '<bv="t"/>': True,
    '<bv="f"/>': False,
    "<un/>": None,
    "<er/>": Expression("error"),
    "<s/>": "",
}
_ESCAPE = re.compile(r"&(?:(lt|gt|amp|quot|apos)|#([0-9]{1,7})|#x([0-9a-fA-F]{1,6}));")
_NAMED_ESCAPES = {"lt": "<", "gt": ">", "amp": "&", "quot": '"', "apos": "'"}


class _UnreadableError(Exception):
    def __init__(self, found: Found, problem: str = TORN) -> None:
        self.found = found
        self.problem = problem


def scan_xml(units: str, start: int, limit: int, encoding: str) -> Scan:
    reader = _Reader(units, start + len("<c>"), limit, encoding)
    try:
        ad = reader.ad(depth=1)
    except _UnreadableError as error:
        return Scan(error.found, reader.understood, problem=error.problem)
    return Scan(Found.WHOLE, reader.position, ad)


class _Reader:
    def __init__(self, units: str, position: int, limit: int, encoding: str) -> None:
        self.position = position
        self.understood = position  # a record glued to this one cannot start earlier
        self._units = units
        self._limit = limit
        self._encoding = encoding

    def ad(self, depth: int) -> Ad:
        ad: Ad = {}
        while True:
            while simple := _SIMPLE_ATTRIBUTE.match(self._units, self.position, self._limit):
                ad[self._text(simple[1])] = self._scalar(simple[2], simple[3])
                self.position = simple.end()
            tag = self._tag()
            if tag == "</c>":
                return ad
            if not (attribute := _ATTRIBUTE.fullmatch(tag)):
                raise _UnreadableError(Found.BROKEN)
            ad[self._text(attribute[1])] = self._value(self._tag(), depth)
            if self._tag() != "</a>":
                raise _UnreadableError(Found.BROKEN)

    def _value(self, tag: str, depth: int) -> Tree:
        if tag in _SCALARS:
            start = self.position
            content = _CONTENT.match(self._units, start, self._limit)
            self.position = end = content.end() if content else start
            if self._tag(understood=start) != f"</{tag[1:]}":
                raise _UnreadableError(Found.BROKEN)
            return self._scalar(tag[1:-1], self._units[start:end])
        if tag in ("<c>", "<l>") and depth == MAX_DEPTH:
            raise _UnreadableError(Found.BROKEN, TOO_DEEP)
        if tag == "<c>" and not _NEXT_RECORD.match(self._units, self.position - len(tag), self._limit):
            return self.ad(depth + 1)
        if tag == "<l>":
            return [self._value(item, depth + 1) for item in iter(self._tag, "</l>")]
        if (constant := tag.replace(" ", "")) in _CONSTANTS:
            return _CONSTANTS[constant]
        raise _UnreadableError(Found.BROKEN)

    def _tag(self, understood: int | None = None) -> str:
        self.understood = understood or self.position
        if tag := _TAG.match(self._units, self.position, self._limit):
            self.position = tag.end()
            return tag[1]
        unfinished = _UNFINISHED_TAG.match(self._units, self.position, self._limit)
        raise _UnreadableError(Found.UNFINISHED if unfinished else Found.BROKEN)

    def _scalar(self, kind: str, units: str) -> Tree:
        if kind in ("i", "r"):
            return parse_number(units.strip())
        return Expression(self._text(units)) if kind == "e" else self._text(units)

    def _text(self, units: str) -> str:
        text = decode(units, self._encoding)
        return _ESCAPE.sub(_unescape, text) if "&" in text else text


def _unescape(escape: re.Match[str]) -> str:
    if escape[1]:
        return _NAMED_ESCAPES[escape[1]]
    code_point = int(escape[2]) if escape[2] else int(escape[3], 16)
    return chr(code_point) if 0 < code_point <= 0x10FFFF else "\ufffd"
