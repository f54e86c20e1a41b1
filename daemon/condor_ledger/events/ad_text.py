"""The `Name = expression` lines of one ad in a history file.

HTCondor prints a string with its line breaks, and puts a backslash before each quote in it. So a line is
an attribute only if no string is open, and a string that ends in a backslash looks as if it went on.

A short write leaves the start of an ad with the next one glued to it. A line that makes no sense, or a name
that comes again, shows that. What follows is taken as an ad only if it has all that every job has.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from condor_ledger.events.history_ads import ENVIRONMENT, is_of_the_machine
from condor_ledger.events.literals import read_expression
from condor_ledger.events.model import Attributes, Value
from condor_ledger.events.records import decode_text

# A group that is repeated possessively must be atomic, `(?>...)*+`. Before 3.11.5, as on Debian 12, Python
# otherwise keeps what the last, failed repetition had consumed.
_NAME = r"[A-Za-z_][\w.]*+"
# Outside a nested ad, ` = ` can only be the next ad's first line.
_ASSIGNS = rf"""({_NAME}) = (?![^"'\[\n]* = )"""
_BARE = r"""[^"'\\\n\0]++"""
_IN_STRING = r'(?>[^"\0]++|(?<=\\)")'
_STRING_IN_LINE = r'"(?>[^"\n\0]++|(?<=\\)")*+"(?!\w)'
_NAME_IN_LINE = r"'(?>[^'\n\0]++|(?<=\\)')*+'"
_VALUE_IN_LINE = rf"(?>{_BARE}|{_STRING_IN_LINE}|{_NAME_IN_LINE})"
_AFTER_STRING = r"(?=[\r\n,;)\]}\[.]| [-+*/%<>=!&|^?:\]}i])"

_USUAL_LINE = re.compile(rf'({_NAME}) = (?:(\d{{1,18}})|(\d{{1,18}}\.\d++)|"([^"\0]*+)(?<!\\)")', re.ASCII)
_LINE = re.compile(rf"{_ASSIGNS}({_VALUE_IN_LINE}++)$", re.ASCII | re.MULTILINE)
_SEVERAL_LINES = re.compile(
    rf'{_ASSIGNS}((?>{_BARE}|"{_IN_STRING}*+"{_AFTER_STRING})++)$', re.ASCII | re.MULTILINE
)
_ENDS_IN_BACKSLASH = re.compile(rf'{_ASSIGNS}("(?:[^"\0]|(?<=\\)")*\\")\r*$', re.ASCII | re.MULTILINE)
_OPEN_NAME = re.compile(rf"{_ASSIGNS}{_VALUE_IN_LINE}*+'", re.ASCII)
_POSSIBLE_END = re.compile(r'\\"\r*\n')
_SPACE = re.compile(r"\s*", re.ASCII)
CLOSED_LINES = re.compile(rf"(?>{_NAME} = {_VALUE_IN_LINE}++\n)*+", re.ASCII)
# A quoted attribute name, such as 'a b', starts after one of these.
OPENING_APOSTROPHE = re.compile(r"(?<=[ (,.\[!~+-])'")

_EVERY_JOB_HAS = frozenset(
    {"clusterid", "procid", "qdate", "owner", "globaljobid", "jobstatus", "enteredcurrentstatus"}
    | {"cmd", "iwd", "out", "err", "jobprio", "jobuniverse", "imagesize", "requirements"}
)
_APPENDED = "epochwritedate"  # the shadow adds it, whether or not the job has one of its own
_MOST_CACHED_LINES = 2048  # a larger cache is slower
_LONGEST_CACHED_LINE = 1024
_MOST_CACHED_NAMES = 512


class AdText(NamedTuple):
    attributes: Attributes  # by names in lower case
    machine: Attributes  # those of the machine again, as they are spelt
    start: int = 0  # what comes before is damage

    @property
    def is_whole(self) -> bool:
        return self.attributes.keys() >= _EVERY_JOB_HAS


def read_ad_text(raw: str) -> AdText:
    """`raw` has a character for each byte, and no line end after its last line."""
    lines = decode_text(raw).split("\n")
    attributes = dict(map(_ASSIGNMENTS.__getitem__, lines))
    if len(attributes) != len(lines) or "" in attributes or len(lines) > _MOST_CACHED_NAMES:
        return _read_closely(raw + "\n")
    places = _machine_places(tuple(attributes))
    return AdText(attributes, {lines[at].partition(" ")[0]: attributes[name] for at, name in places})


@lru_cache(maxsize=64)
def _machine_places(names: tuple[str, ...]) -> list[tuple[int, str]]:
    return [(at, name) for at, name in enumerate(names) if is_of_the_machine(name)]


def _read_closely(raw: str) -> AdText:
    ad, at = AdText({}, {}), 0
    while (at := _after_space(raw, at)) < len(raw):
        entry = _LINE.match(raw, at) or _SEVERAL_LINES.match(raw, at) or _ENDS_IN_BACKSLASH.match(raw, at)
        if _may_be_in_quoted_name(entry[2]) if entry else _OPEN_NAME.match(raw, at):
            return AdText({}, {}, len(raw))
        if entry is None:
            at = raw.index("\n", at) + 1
            ad = AdText({}, {}, at)
            continue
        name, key = entry[1], entry[1].lower()
        if key in ad.attributes and (key != _APPENDED or raw[entry.end() : entry.end() + 2] != "\n"):
            ad = AdText({}, {}, at)
        ad.attributes[key] = read_expression(decode_text(entry[2]))
        if is_of_the_machine(name):
            ad.machine[name] = ad.attributes[key]
        at = entry.end()
    return ad


def _after_space(raw: str, at: int) -> int:
    space = _SPACE.match(raw, at)
    return space.end() if space else at


def _may_be_in_quoted_name(value: str) -> bool:
    """Such a name can hold line breaks and bare quotes, so nothing after its start can be relied on."""
    ended = _POSSIBLE_END.search(value)
    return bool(ended and OPENING_APOSTROPHE.search(value, ended.end()))


class _ReadLines(dict[str, tuple[str, Value]]):
    """Most lines repeat from ad to ad."""

    def __missing__(self, line: str) -> tuple[str, Value]:
        found: tuple[str, Value]
        if usual := _USUAL_LINE.fullmatch(line):
            name, integer, real, string = usual.groups()
            found = name.lower(), int(integer) if integer else float(real) if real else string
        elif other := _LINE.match(line):
            found = other[1].lower(), read_expression(other[2])
        else:
            return "", None
        if found[0] not in ENVIRONMENT and len(line) <= _LONGEST_CACHED_LINE:
            if len(self) >= _MOST_CACHED_LINES:
                self.clear()
            self[line] = found
        return found


_ASSIGNMENTS = _ReadLines()
