"""A DAG's counts, tries and path in plain words. The result may hold users' text, unescaped."""

import signal
from collections import Counter
from collections.abc import Iterable
from itertools import groupby

from condor_ledger.durations import format_duration
from condor_ledger.record.model import Result, State
from condor_ledger.reports.dag_model import Dag, DagNode, DagRun, NodeTry, PathSpan, PathStep, TimeUse
from condor_ledger.text import counted, first_few

PARTS = {
    TimeUse.RUNNING: "running",
    TimeUse.WAITING: "waiting",
    TimeUse.HELD: "held",
    TimeUse.LOST: "lost",
    TimeUse.STARTING: "starting",
    TimeUse.DAGMAN: "DAGMan and scripts",
    TimeUse.STOPPED: "until the rescue run",
    TimeUse.UNKNOWN: "not in the logs",
}


def count_words(dag: Dag) -> str:
    counts = dag.counts
    amounts = {
        "succeeded": counts.succeeded,
        "failed": counts.failed,
        "running": counts.running,
        "idle": counts.idle,
        "held": counts.held,
        "with no known result": counts.unknown,
        "never ran" if dag.done else "not submitted yet": counts.not_run,
    }
    words = ", ".join(f"{amount:,} {label}" for label, amount in amounts.items() if amount)
    if retried := sum(len(node.tries) > 1 for node in dag.nodes):
        words += f"; {retried:,} tried more than once"
    whole = counted(counts.total, "node") + (" seen" if counts.not_run is None else "")
    return f"{whole}: {words}" if words else whole


def run_words(run: DagRun) -> str:
    words = run.result if run.state == State.COMPLETED else run.state
    if run.kind == "rescue":
        return f"rescue run{'?' if run.inferred else ''} {run.dag_job_id} {words or ''}".rstrip()
    return f"{run.dag_job_id} {words or ''}".rstrip()


def runs_words(dag: Dag) -> str:
    """The first run and the last few."""
    runs = [run_words(run) for run in dag.runs if run.kind != "sub-dag" and run.dag_job_id]
    if len(runs) > 3:
        runs[1:-1] = [f"{len(runs) - 2:,} more"]
    sub_dags = list(dict.fromkeys(run.node for run in dag.runs if run.node))
    return ", then ".join(runs) + (
        f"; sub-DAG{'s' * (len(sub_dags) > 1)} {first_few(sub_dags, 2)}" * bool(sub_dags)
    )


def _signal_words(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def try_words(tried: NodeTry) -> str:
    """How it ended: "exit 0, POST 1"."""
    words = tried.state
    if tried.state == State.COMPLETED and tried.exit_signal is not None:
        words = _signal_words(tried.exit_signal)
    elif tried.state == State.COMPLETED and tried.exit_code is not None:
        words = f"exit {tried.exit_code}"
    if (script := tried.post_script_exit_code) is not None:
        return f"{words}, POST {_signal_words(-script) if script < 0 else script}"
    if "result" in tried.inferred:
        return f"{words}, POST {'failed' if tried.result == Result.FAILED else 'passed'}?"
    return words


def tries_words(node: DagNode, most: int) -> str:
    """The last few: "exit 1 (13.0, 17.0); exit 0 (19.0)"."""
    shown = node.tries[-most:]
    alike = [f"{words} ({', '.join(t.job_id for t in tries)})" for words, tries in groupby(shown, try_words)]
    if earlier := len(node.tries) - len(shown):
        alike.insert(0, f"{earlier:,} earlier")
    return "; ".join(alike)


def parts_words(parts: Iterable[tuple[TimeUse, int]]) -> str:
    return ", ".join(f"{PARTS[part]} {format_duration(seconds)}" for part, seconds in parts if seconds)


def parts_of(spans: Iterable[PathSpan]) -> list[tuple[TimeUse, int]]:
    sums: Counter[TimeUse] = Counter()
    for span in spans:
        sums[span.part] += span.seconds
    return [(part, sums[part]) for part in TimeUse if sums[part]]


def step_name(step: PathStep) -> str:
    if step.node is None:
        return "(stopped)" if step.spans[0].part is TimeUse.STOPPED else "(DAGMan)"
    return f"{step.node}{'?' if step.inferred else ''}"
