"""Where a timeline's axis is labelled."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from condor_ledger.reports.timeline import Axis
from condor_ledger.web.pages.formats import local

_DAY = 86400
_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)
_MOST_TICKS = 6
_CLOSEST = 14  # percent of the axis


class Tick(NamedTuple):
    left: float
    time: str
    day: str  # empty where it is that of the tick before
    zone: str  # likewise


def ticks_of(axis: Axis) -> list[Tick]:
    times = list(_around_cuts(axis) if axis.cuts else _round_times(axis))
    close = len(times) < 2 or min(b - a for a, b in pairwise(times)) < 300
    pattern = "%H:%M:%S" if close and any(at % 60 for at in times) else "%H:%M"
    ticks, last_day, last_zone = [], "", ""
    for at in times:
        moment = local(at)
        day, zone = f"{moment.day} {moment:%b}", f"{moment:%Z}"
        news = "" if day == last_day else day, "" if zone == last_zone else zone
        ticks.append(Tick(axis.place(at), moment.strftime(pattern), *news))
        last_day, last_zone = day, zone
    return ticks


def _round_times(axis: Axis) -> range:
    least = (axis.end - axis.begin) / _MOST_TICKS
    step = next((step for step in _STEPS if step >= least), _DAY * (int(least // _DAY) + 1))
    offset = local(axis.begin).utcoffset()
    into_step = (axis.begin + int(offset.total_seconds() if offset else 0)) % min(step, _DAY)
    return range(axis.begin + -into_step % min(step, _DAY), axis.end + 1, step)


def _around_cuts(axis: Axis) -> Iterator[int]:
    """Even steps, each moved to the nearer edge of a shortened wait, inside which a time would mislead."""
    last = -100.0
    for place in range(0, 101, 25):
        at = axis.time(place)
        for begin, end in axis.cuts:
            if begin < at < end:
                at = begin if at - begin < end - at else end
        if axis.place(at) - last >= _CLOSEST:
            last = axis.place(at)
            yield at
