"""A DAG's own part of `summary` and `show`."""

from collections.abc import Iterator
from itertools import groupby

from condor_ledger.cli.output.screen import Screen, cut, width_of, wrap
from condor_ledger.cli.output.table import Column, write_table
from condor_ledger.durations import format_duration
from condor_ledger.record.model import Result, State
from condor_ledger.reports import dag_wording
from condor_ledger.reports.dag_model import Dag, DagNode, Path
from condor_ledger.text import one_line

_MARGIN = 10
_MOST_NODES = 4
_MOST_TRIES = 3
_MOST_LINES_OF_NOTES = 5
_LONGEST_NAME = 28
_NEEDS_ATTENTION = {Result.FAILED: "Failed", State.HELD: "Held"}


def write_dag(screen: Screen, dag: Dag, *, in_full: bool = False) -> None:
    _write(screen, "Nodes", dag_wording.count_words(dag))
    if len(dag.runs) > 1:
        _write_line(screen, "Runs", dag_wording.runs_words(dag))
    if not in_full:
        _write_troubled_nodes(screen, dag)
    if dag.path is not None:
        _write_path(screen, dag, dag.path, in_full)
    if dag.notes:
        _write_notes(screen, dag.notes, in_full)
    if in_full:
        _write_tables(screen, dag)


def _write(screen: Screen, label: str, text: str) -> None:
    screen.labelled(label.ljust(_MARGIN), text)


def _write_line(screen: Screen, label: str, text: str) -> None:
    _write(screen, label, cut(one_line(text), screen.width - _MARGIN))


def _write_notes(screen: Screen, notes: list[str], in_full: bool) -> None:
    """The most important come first, so the last make room."""
    for kept in range(len(notes), 0, -1):
        text = " ".join(notes[:kept]) + (
            f" (`summary --all` has {len(notes) - kept} more.)" if notes[kept:] else ""
        )
        if in_full or len(list(wrap(text, screen.width - _MARGIN))) <= _MOST_LINES_OF_NOTES:
            break
    _write(screen, "Unknown", text)


def _write_troubled_nodes(screen: Screen, dag: Dag) -> None:
    """Those that failed or are held, and then those that needed more than one try."""
    troubled = [
        (label, n) for state, label in _NEEDS_ATTENTION.items() for n in dag.nodes if n.state == state
    ]
    troubled += [("Retried", n) for n in dag.nodes if len(n.tries) > 1 and n.state not in _NEEDS_ATTENTION]
    shown = troubled if len(troubled) <= _MOST_NODES else troubled[: _MOST_NODES - 1]
    before = None
    for label, node in shown:
        _write_line(screen, "" if label == before else label, _node_words(node))
        before = label
    for_label = groupby(label.lower() for label, _ in troubled[len(shown) :])
    if rest := [f"{len(list(nodes)):,} more {label}" for label, nodes in for_label]:
        _write_line(screen, "", f"and {', '.join(rest)}")


def _node_words(node: DagNode) -> str:
    words = f"{cut(one_line(node.name), _LONGEST_NAME)}: {dag_wording.tries_words(node, _MOST_TRIES)}"
    reason = node.tries[-1].reason
    return f"{words}: {reason}" if reason else words


def _write_path(screen: Screen, dag: Dag, path: Path, in_full: bool) -> None:
    length = format_duration(path.seconds) + (" so far" if dag.done is False else "")
    _write(screen, "Path", f"{length}: {dag_wording.parts_words(path.parts.items())}".removesuffix(": "))
    if not in_full:
        _write(screen, "", _route(path, 2 * (screen.width - _MARGIN) - _LONGEST_NAME))


def _route(path: Path, room: int) -> str:
    """Its nodes in order. Where they do not fit, the longest stay and the others are only counted."""
    steps = (step for step in path.steps if step.node is not None or step.job_id is None)
    hops = []
    for name, group in groupby(steps, dag_wording.step_name):
        seconds = [step.seconds for step in group]
        tries = f" x{len(seconds)}" if len(seconds) > 1 else ""
        hops.append(
            (sum(seconds), f"{cut(one_line(name), _LONGEST_NAME)}{tries} {format_duration(sum(seconds))}")
        )
    longest = sorted(range(len(hops)), key=lambda index: -hops[index][0])[:12]
    while True:
        route = " > ".join(_with_gaps([words for _, words in hops], sorted(longest)))
        if width_of(route) <= room or len(longest) == 1:
            return route
        longest.pop()


def _with_gaps(hops: list[str], kept: list[int]) -> Iterator[str]:
    before = -1
    for index in [*kept, len(hops)]:
        if index > before + 1:
            yield f"({index - before - 1:,} more)"
        yield from hops[index : index + 1]
        before = index


def _write_tables(screen: Screen, dag: Dag) -> None:
    if dag.path is not None:
        screen.write()
        columns = [
            Column("ON THE PATH", "name"),
            Column("JOB"),
            Column("TIME", "number"),
            Column("OF WHICH", "name"),
        ]
        steps = (
            (
                dag_wording.step_name(step),
                step.job_id,
                format_duration(step.seconds),
                dag_wording.parts_words(dag_wording.parts_of(step.spans)),
            )
            for step in dag.path.steps
        )
        write_table(screen, columns, steps)
    if dag.nodes:
        screen.write()
        columns = [
            Column("NODE", "name"),
            Column("STATE", "state"),
            Column("KEPT", "number"),
            Column("LOST", "number"),
            Column("TRIES", "name"),
        ]
        write_table(screen, columns, map(_node_row, dag.nodes))


def _node_row(node: DagNode) -> tuple[str, ...]:
    cost = format_duration(node.kept_seconds), format_duration(node.lost_seconds)
    return node.name, node.state, *cost, dag_wording.tries_words(node, len(node.tries))
