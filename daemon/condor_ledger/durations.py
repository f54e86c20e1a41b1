"""Durations as people write and read them: 90s, 1h30m, 2 hours, 2-00:00:00."""

import re
from contextlib import suppress
from typing import Self

_UNITS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
_SPELLINGS = {
    spelling: _UNITS[unit]
    for unit, spellings in {
        "w": "w wk wks week weeks",
        "d": "d day days",
        "h": "h hr hrs hour hours",
        "m": "m min mins minute minutes",
        "s": "s sec secs second seconds",
    }.items()
    for spelling in spellings.split()
} | {"ms": 0.001}
_DAYS_IN = {"mo|mos|mon|months?": 30, "y|yrs?|years?": 365}
_NUMBER = r"(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)"
_PART = rf"({_NUMBER}) ?([A-Za-z]+)"
_PARTS = re.compile(rf"{_PART}(?:(?:,? and |, | )?{_PART})*")
# Days are set off as Slurm (2-), condor_q (2+), job logs (2 ) or Python (2 days, ) does it.
_COLONS = re.compile(r"(?:([0-9]+)(?:[-+ ]| ?d(?:ays?)?,? ?))?([0-9]+):([0-5][0-9])(?::([0-5][0-9]))?")
_ISO_8601 = re.compile(rf"P(?=.)((?:{_NUMBER}[YMWD])*)(?:T((?:{_NUMBER}[HMS])+))?")
_DAYS_HOURS = r"([0-9]{1,3}) ?([-+]) ?([0-9]{1,2})"
# Text that starts as a duration does, and is no arithmetic.
_ATTEMPT = re.compile(
    r"|[\d.,\s]+(?![eE][-+]?\d)[A-Za-z][\w.,:\s]*|[\d.+\s-]+:[\d.:\s]*|\d{1,3}-\d{1,2}(?:[-.]\d{1,2})+"
)
# In an expression: a whole operand such as 2-0, or a branch of ?: that is a string with an amount.
_IN_EXPRESSION = re.compile(
    r'[?:] ?"(?P<string>(?:PT?)?[0-9][^"\\]*)"|"(?:[^"\\]|\\.)*"'
    rf"|(?:^|[(?:,]) ?(?P<sum>{_DAYS_HOURS})(?= ?(?:$|[):,]))"
)
_LONGEST_TEXT = 100
MOST_SECONDS = 1e12
_HOURS_UP_TO = 2 * 86400


class AmbiguousDuration(ValueError):
    """The text has two readings, or no fixed length. The message says what to write."""


class _NoDuration(ValueError):
    def __init__(self, text: str) -> None:
        super().__init__(f'{text!r} is not a duration such as "90s", "1h30m" or "2d"')


class Duration(float):
    """Seconds, made from what a person wrote. Raises a ValueError that says what to write instead."""

    __slots__ = ("text",)
    text: str  # as it was written, for messages

    def __new__(cls, text: object) -> Self:
        if isinstance(text, bool) or not isinstance(text, str | int | float):
            raise ValueError('it must be a duration in quotes, such as "90s", "1h30m" or "2d"')
        seconds = _seconds(" ".join(str(text).split()))
        if seconds >= MOST_SECONDS:
            raise ValueError(f"{text!r} is too long a time")
        duration = super().__new__(cls, seconds)
        duration.text = str(text)
        return duration

    def __getnewargs__(self) -> tuple[str]:  # type: ignore[override]
        return (self.text,)


class PositiveDuration(Duration):
    __slots__ = ()

    def __init__(self, text: object) -> None:
        if not self:
            raise ValueError("it must be above 0")


def _seconds(text: str) -> float:
    if len(text) <= _LONGEST_TEXT:
        if colons := _COLONS.fullmatch(text):
            return _with_colons(text, *colons.groups())
        if iso := _ISO_8601.fullmatch(text):
            return _with_units(text, re.findall(_PART, iso[1].replace("M", "mo") + (iso[2] or "").lower()))
        if _PARTS.fullmatch(text):
            return _with_units(text, re.findall(_PART, text))
        if re.fullmatch(_NUMBER, text):
            raise AmbiguousDuration(f'{text} has no unit; write "{text}s", "{text}m" or "{text}h"')
        if both := re.fullmatch(_DAYS_HOURS, text):
            days, hours = int(both[1]), int(both[3])
            meant = f"{days}d{hours}h" if hours else f"{days}d"
            raise AmbiguousDuration(
                f"{text!r} could be days and hours, or arithmetic; "
                f'write "{meant}" or "{days}-{hours:02}:00:00" for days and hours'
            )
    raise _NoDuration(text)


def _with_colons(text: str, days: str | None, first: str, second: str, third: str | None) -> int:
    if days is None and third is None:
        large, small = int(first), int(second)
        raise AmbiguousDuration(
            f"{text!r} could be hours and minutes, or minutes and seconds; "
            f'write "{large}h{small}m" or "{large}m{small}s"'
        )
    return int(days or 0) * 86400 + int(first) * 3600 + int(second) * 60 + int(third or 0)


def _with_units(text: str, parts: list[tuple[str, str]]) -> float:
    units = [_SPELLINGS.get(spelling.lower(), 0) for _, spelling in parts]
    for amount, spelling in parts:
        if spelling == "M" and _UNITS["h"] not in units and _UNITS["s"] not in units:
            raise AmbiguousDuration(
                f'{text!r} could be minutes or months; write "{amount}min" or "{float(amount) * 30:g}d"'
            )
        for pattern, days in _DAYS_IN.items():
            if re.fullmatch(pattern, spelling.lower()):
                raise AmbiguousDuration(
                    f"{text!r} has no fixed length, as months and years differ; "
                    f'write days, such as "{float(amount) * days:g}d"'
                )
    if not all(units):
        raise _NoDuration(text)
    return sum(float(amount) * unit for (amount, _), unit in zip(parts, units, strict=True))


def duration_unless_expression(text: str) -> Duration | None:
    """For a key that takes either. An expression is refused if a part of it is an ambiguous duration."""
    text = " ".join(text.split())
    if _ATTEMPT.fullmatch(text) or _ISO_8601.fullmatch(text):
        return Duration(text)
    for part in _IN_EXPRESSION.finditer(text):
        if written := part["string"] or part["sum"]:
            with suppress(_NoDuration):
                Duration(written)
    return None


def format_duration(seconds: float) -> str:
    """A measured time, in its two largest units: 45s, 5m 3s, 24h 0m, 7d 2h."""
    whole = max(0, int(seconds))
    if whole < 60:
        return f"{whole}s"
    large, small = "ms" if whole < 3600 else "hm" if whole < _HOURS_UP_TO else "dh"
    return f"{whole // _UNITS[large]}{large} {whole % _UNITS[large] // _UNITS[small]}{small}"


def format_limit(seconds: float) -> str:
    """A chosen time, exactly and without empty units: 24h, 1h 30m, 7d."""
    rest, parts = max(0, round(seconds)), []
    for unit in "dhms" if rest >= _HOURS_UP_TO else "hms":
        amount, rest = divmod(rest, _UNITS[unit])
        if amount:
            parts.append(f"{amount}{unit}")
    return " ".join(parts) or "0s"
