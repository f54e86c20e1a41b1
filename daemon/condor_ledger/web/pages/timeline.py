"""A job's story as lanes of spans and marks on one time axis. Positions are percentages of that axis."""

import json
import sqlite3
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import accumulate, pairwise
from statistics import median
from typing import NamedTuple

from condor_ledger.record.model import Outcome, Result, State
from condor_ledger.reports.sql import Sql, fetch
from condor_ledger.reports.story import Story
from condor_ledger.store.rows import AttemptRow
from condor_ledger.web.pages.formats import local

Period = tuple[int, int]
Suspensions = dict[int, list[tuple[int, int | None]]]  # by attempt

_MOST_WAITING = 0.6  # of the axis; beyond that the longest waits are shortened
_SHORTENED_WAITING = 0.3
_MANY_WAITS = 8
_THINNEST_BAR = 0.4
_CLOSEST_MARKS = 1.2
_MOST_HOSTS = 12
_OFF_SLOT = ("waiting", "held")
# In the order of drawing, so that a later one covers an earlier.
KINDS = (*_OFF_SLOT, "transfer", "unknown", "unsaved", "lost", "kept", "suspended")
MARKS = ("no-start", "checkpoint", "action")


class Span(NamedTuple):
    kind: str
    begin: int
    end: int
    waited: int | None = None  # of a `waiting` span, which runs on beneath the holds

    @property
    def seconds(self) -> int:
        return self.end - self.begin if self.waited is None else self.waited


class Moment(NamedTuple):
    kind: str
    at: int
    words: str = ""


class Bar(NamedTuple):
    span: Span
    left: float
    width: float


class Mark(NamedTuple):
    moment: Moment
    left: float


class Lane(NamedTuple):
    attempts: Sequence[AttemptRow]  # none for the wait after the last attempt
    bars: list[Bar]
    marks: list[Mark]


class Axis:
    """Linear, except that long waits are shortened where they would squeeze the attempts out of sight."""

    def __init__(self, begin: int, end: int, on_slot: Iterable[Period]) -> None:
        self.begin, self.end = begin, max(end, begin + 1)
        waits = list(_between(self.begin, self.end, sorted(on_slot)))
        longest = _longest_wait([b - a for a, b in waits], self.end - self.begin)
        self.cuts = [(a, b) for a, b in waits if b - a > longest]
        self._times = sorted({self.begin, self.end, *(edge for cut in self.cuts for edge in cut)})
        cuts = set(self.cuts)
        lengths = [longest if piece in cuts else piece[1] - piece[0] for piece in pairwise(self._times)]
        whole = sum(lengths)
        self._places = [100 * length / whole for length in accumulate(lengths, initial=0)]

    def place(self, at: float) -> float:
        return _interpolate(at, self._times, self._places)

    def time(self, place: float) -> int:
        return round(_interpolate(place, self._places, self._times))


class Timeline(NamedTuple):
    axis: Axis
    lanes: list[Lane]

    @property
    def kinds(self) -> list[str]:
        """What its legend must explain."""
        drawn = {bar.span.kind for lane in self.lanes for bar in lane.bars}
        drawn |= {mark.moment.kind for lane in self.lanes for mark in lane.marks}
        return [kind for kind in (*KINDS, *MARKS) if kind in drawn]


class _LaneContent(NamedTuple):
    attempts: Sequence[AttemptRow]
    spans: list[Span]
    moments: list[Moment]


def read_suspensions(db: sqlite3.Connection, job_key: str) -> Suspensions:
    query = "SELECT attempt, suspensions FROM attempt_records WHERE job_key = ? AND suspensions IS NOT NULL"
    return {attempt: json.loads(listed) for attempt, listed in fetch(db, Sql(query, [job_key]))}


def timeline_by_attempt(story: Story, suspensions: Suspensions, now: float | None, shown: range) -> Timeline:
    """A lane for each attempt whose index is in `shown`. `now` is None unless the job is current."""
    contents = _contents(story, suspensions, now)
    return _lay_out(contents[shown.start : shown.stop if shown.stop < len(story.attempts) else None])


def timeline_by_host(story: Story, suspensions: Suspensions) -> Timeline:
    """Every attempt, in a lane for each of the busiest hosts and one for the rest."""
    hosts: defaultdict[str | None, list[_LaneContent]] = defaultdict(list)
    for content in _contents(story, suspensions, None)[: len(story.attempts)]:
        hosts[content.attempts[0].host].append(content)
    groups = sorted(hosts.values(), key=len, reverse=True)
    if len(groups) > _MOST_HOSTS + 1:
        groups[_MOST_HOSTS:] = [[content for group in groups[_MOST_HOSTS:] for content in group]]
    return _lay_out(
        [
            _LaneContent(
                [content.attempts[0] for content in group],
                [span for content in group for span in content.spans if span.kind not in _OFF_SLOT],
                [moment for content in group for moment in content.moments],
            )
            for group in groups
        ]
    )


def _contents(story: Story, suspensions: Suspensions, now: float | None) -> list[_LaneContent]:
    job, attempts = story.job, story.attempts
    present = max(_epoch(story.job_detail.last_seen_at), int(now or 0))
    contents = []
    on_hold = max(0, story.seconds_held_from_submission)
    since = None if job.submitted_at is None else _epoch(job.submitted_at) + on_hold
    for attempt in attempts:
        spans = list(_on_slot(attempt, suspensions.get(attempt.attempt, ()), present))
        opened = _epoch(attempt.opened_at)
        if since is not None and since < opened and attempt.waited_seconds is not None:
            spans.insert(0, Span("waiting", since, opened, attempt.waited_seconds))
        since = max(span.end for span in spans)
        never_ran = attempt.executed is False and attempt.outcome not in (Outcome.RUNNING, Outcome.COMPLETED)
        contents.append(_LaneContent([attempt], spans, [Moment("no-start", since)] if never_ran else []))

    if since is None:
        since = _epoch(story.holds[0].held_at if story.holds else story.job_detail.state_since)
    until = _epoch(job.ended_at) if job.ended_at else present
    waits = job.state in (State.IDLE, State.HELD)
    if waits or not attempts or (job.state == State.REMOVED and until > since):
        waited = sum(max(0, (end or until) - begin) for begin, end in story.job_detail.idle_spans or ())
        is_known = job.state != State.GONE and (waits or not story.job_detail.submitted_by_ad)
        last = Span("waiting", since, max(since, until), waited if is_known else None)
        contents.append(_LaneContent([], [last], []))

    beginnings = [content.spans[0].begin for content in contents]

    def content_at(at: int) -> _LaneContent:
        return contents[max(0, bisect_right(beginnings, at) - 1)]

    if on_hold:
        contents[0].spans.insert(0, Span("held", beginnings[0] - on_hold, beginnings[0]))
    for hold in story.holds:
        begin, end = _epoch(hold.held_at), _epoch(hold.ended_at) if hold.ended_at else until
        if end > begin or hold.ended_at is None:
            content_at(begin).spans.append(Span("held", begin, max(begin, end)))
    by_key = {content.attempts[0].attempt_key: content for content in contents if content.attempts}
    for checkpoint in story.checkpoints:
        by_key[checkpoint.attempt_key].moments.append(Moment("checkpoint", _epoch(checkpoint.taken_at)))
    for action in story.actions:
        at = _epoch(action.decided_at)
        content = by_key.get(action.attempt_key or "") or content_at(at)
        content.moments.append(Moment("action", at, action.explanation))
    return contents


def _on_slot(
    attempt: AttemptRow, suspensions: Iterable[tuple[int, int | None]], present: int
) -> Iterator[Span]:
    opened = _epoch(attempt.opened_at)
    if attempt.started_at is None:
        end = max(opened, _epoch(attempt.ended_at) if attempt.ended_at else present)
        yield Span("transfer" if attempt.executed is False else "unknown", opened, end)
    else:
        started = _epoch(attempt.started_at)
        saved, end = started + (attempt.kept_seconds or 0), started + (attempt.wall_seconds or 0)
        is_saved = attempt.result == Result.SUCCEEDED or attempt.outcome == Outcome.RESCHEDULED
        rest = "unsaved" if attempt.outcome == Outcome.RUNNING else "kept" if is_saved else "lost"
        if started > opened:
            yield Span("transfer", opened, started)
        if saved > started:
            yield Span("kept", started, saved)
        if end > saved or end == started:
            yield Span(rest, saved, end)
    for begin, resumed in suspensions:
        yield Span("suspended", begin, max(begin, min(resumed or end, end)))


def _lay_out(contents: Sequence[_LaneContent]) -> Timeline:
    spans = [span for content in contents for span in content.spans]
    times = [edge for span in spans for edge in (span.begin, span.end)]
    times += [moment.at for content in contents for moment in content.moments]
    axis = Axis(min(times), max(times), ((s.begin, s.end) for s in spans if s.kind not in _OFF_SLOT))
    return Timeline(axis, [Lane(c.attempts, _bars(c.spans, axis), _marks(c.moments, axis)) for c in contents])


def _bars(spans: Iterable[Span], axis: Axis) -> list[Bar]:
    """Each is wide enough to see. Like spans that then overlap become one, which bounds the page's size."""
    bars: list[Bar] = []
    for span in sorted(spans, key=lambda span: (KINDS.index(span.kind), span.begin)):
        left = min(axis.place(span.begin), 100 - _THINNEST_BAR)
        right = max(axis.place(span.end), left + _THINNEST_BAR)
        if bars and (last := bars[-1]).span.kind == span.kind and left < last.left + last.width:
            joined = last.span._replace(end=max(span.end, last.span.end))
            bars[-1] = Bar(joined, last.left, max(last.width, right - last.left))
        else:
            bars.append(Bar(span, left, right - left))
    return bars


def _marks(moments: Iterable[Moment], axis: Axis) -> list[Mark]:
    """Of like marks that would cover each other the latest stays: the last checkpoint is what counts."""
    marks: list[Mark] = []
    for moment in sorted(moments, key=lambda moment: (MARKS.index(moment.kind), -moment.at)):
        left = axis.place(moment.at)
        if not marks or marks[-1].moment.kind != moment.kind or marks[-1].left - left >= _CLOSEST_MARKS:
            marks.append(Mark(moment, left))
    return marks


def _between(begin: int, end: int, periods: Iterable[Period]) -> Iterator[Period]:
    for start, stop in [*periods, (end, end)]:
        if start > begin:
            yield begin, start
        begin = max(begin, stop)


def _longest_wait(waits: list[int], whole: int) -> float:
    """The length to which waits are cut, so that together they take their share of the axis."""
    on_slot = whole - sum(waits)
    if not on_slot or sum(waits) <= _MOST_WAITING * whole:
        return whole
    room = on_slot * _SHORTENED_WAITING / (1 - _SHORTENED_WAITING)
    for index, wait in enumerate(sorted(waits)):
        if wait > (even := room / (len(waits) - index)):
            # Among many waits, the usual ones are the job's rhythm and stay to scale.
            return max(even, 3 * median(waits)) if len(waits) >= _MANY_WAITS else even
        room -= wait
    return whole


def _interpolate(value: float, known: Sequence[float], results: Sequence[float]) -> float:
    index = min(max(bisect_right(known, value), 1), len(known) - 1)
    part = (value - known[index - 1]) / (known[index] - known[index - 1])
    return results[index - 1] + part * (results[index] - results[index - 1])


def _epoch(moment: datetime) -> int:
    return int(moment.timestamp())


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
