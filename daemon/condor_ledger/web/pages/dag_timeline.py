"""A DAG's path, and a page of its nodes, as lanes on one time axis. Positions are percentages of it."""

import sqlite3
from collections.abc import Iterable, Sequence
from heapq import nlargest
from typing import NamedTuple

from condor_ledger.reports.dag_model import DagNode, Path, PathStep, TimeUse
from condor_ledger.reports.dag_runs import lifetimes
from condor_ledger.reports.dag_spans import Stretch, read_job_times
from condor_ledger.web.pages.timeline import Axis

_MOST_STEPS = 40
_THINNEST_BAR = 0.4


class DagBar(NamedTuple):
    part: TimeUse
    seconds: int
    left: float
    width: float


class PathTimeline(NamedTuple):
    axis: Axis
    shares: list[DagBar]  # of the whole, part by part
    lanes: list[tuple[PathStep, list[DagBar]]]


class NodesTimeline(NamedTuple):
    axis: Axis
    lanes: list[list[DagBar]]  # one for each node


def path_timeline(path: Path) -> PathTimeline:
    """Of a long path, only the longest steps have a lane."""
    longest = nlargest(_MOST_STEPS, range(len(path.steps)), key=lambda index: path.steps[index].seconds)
    steps = [path.steps[index] for index in sorted(longest)]
    began, ended = int(path.began_at.timestamp()), int(path.ended_at.timestamp())
    stops = [stretch for step in path.steps if step.job_id is None for stretch in _stretches(step)]
    edges = [began, *(edge for _, since, until in stops for edge in (since, until)), ended]
    axis = Axis(began, ended, zip(edges[::2], edges[1::2], strict=True))
    shares, left = [], 0.0
    for part, seconds in path.parts.items():
        if seconds:
            shares.append(DagBar(part, seconds, left, 100 * seconds / path.seconds))
            left += shares[-1].width
    return PathTimeline(axis, shares, [(step, _bars(_stretches(step), axis)) for step in steps])


def nodes_timeline(db: sqlite3.Connection, nodes: Sequence[DagNode]) -> NodesTimeline | None:
    keys = [tried.job_key for node in nodes for tried in node.tries]
    times, lives = read_job_times(db, keys), lifetimes(db, keys)
    if not lives:
        return None
    lanes = [
        [
            stretch
            for tried in node.tries
            if tried.job_key in lives  # else it was pruned a moment ago
            for stretch in times[tried.job_key].between(*lives[tried.job_key])
        ]
        for node in nodes
    ]
    axis = Axis(min(lives.values())[0], max(end for _, end in lives.values()), lives.values())
    return NodesTimeline(axis, [_bars(lane, axis) for lane in lanes])


def _stretches(step: PathStep) -> list[Stretch]:
    beginnings = ((span, int(span.began_at.timestamp())) for span in step.spans)
    return [(span.part, began, began + span.seconds) for span, began in beginnings]


def _bars(stretches: Iterable[Stretch], axis: Axis) -> list[DagBar]:
    """Each is wide enough to see. Like ones that then overlap become one, which bounds the page's size."""
    bars: list[DagBar] = []
    for part, since, until in sorted(stretches):
        left = min(axis.place(since), 100 - _THINNEST_BAR)
        right = max(axis.place(until), left + _THINNEST_BAR)
        if bars and (last := bars[-1]).part is part and left <= last.left + last.width:
            bars[-1] = DagBar(
                part, last.seconds + until - since, last.left, max(last.width, right - last.left)
            )
        else:
            bars.append(DagBar(part, until - since, left, right - left))
    return bars
