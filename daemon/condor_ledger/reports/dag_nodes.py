"""A DAG's nodes, each with its tries in all the runs, and how many of them are in each state."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter

from condor_ledger.record.model import Result, State
from condor_ledger.reports.dag_model import DagNode, NodeCounts, NodeTry, moment_if_known
from condor_ledger.reports.dag_runs import DagJob, OwnCounts, Run

_COUNTED_AS: dict[str, str] = {
    Result.SUCCEEDED: "succeeded",
    Result.FAILED: "failed",
    State.RUNNING: "running",
    State.SUSPENDED: "running",
    State.IDLE: "idle",
    State.HELD: "held",
}
_MOST_TELLING: dict[str, int] = {State.HELD: 3, State.RUNNING: 2, State.SUSPENDED: 2, State.IDLE: 1}


class Level:
    """The outermost DAG, or one sub-DAG, across its runs."""

    def __init__(self, prefix: str, runs: Sequence[Run], sub_dags: set[str]) -> None:
        self.runs = runs
        self.nodes: dict[str, DagNode] = {}
        for run in runs:
            for _, jobs in groupby(run.jobs, attrgetter("cluster")):
                self._add_try(prefix, run, list(jobs), sub_dags)
        self._weigh_unseen_scripts()
        self.seen = Counter(_COUNTED_AS.get(node.state, "unknown") for node in self.nodes.values())

    def _add_try(self, prefix: str, run: Run, jobs: list[DagJob], sub_dags: set[str]) -> None:
        first = jobs[0]
        if (node := self.nodes.get(first.node)) is None:
            node = self.nodes[first.node] = DagNode(prefix + first.node, "", False, None, [], 0, 0, 0, 0)
        elif _is_unscripted(node.tries[-1], Result.SUCCEEDED) and self._is_retry(node.tries[-1], run):
            _overrule(node.tries[-1], Result.FAILED)
        if (parents := first.parents) is not None:
            node.parents = [prefix + parent for parent in parents] if prefix else parents
        node.is_sub_dag |= first.job_key in sub_dags
        node.tries.append(_try_of(run, jobs))
        node.state = node.tries[-1].result or node.tries[-1].state
        for job in jobs:
            node.kept_seconds += job.kept_seconds
            node.lost_seconds += job.lost_seconds
            node.kept_core_hours = round(node.kept_core_hours + job.kept_core_seconds / 3600, 6)
            node.lost_core_hours = round(node.lost_core_hours + job.lost_core_seconds / 3600, 6)

    def _is_retry(self, before: NodeTry, run: Run) -> bool:
        """A sub-DAG that succeeded starts from the top if its own node is tried again."""
        earlier = next(each for each in reversed(self.runs) if each.dag_job_id == before.dag_job_id)
        return earlier is run or earlier.dagman is None or earlier.dagman.exit_code != 0

    def _weigh_unseen_scripts(self) -> None:
        """Only the nodes log has the POST scripts' results, but what DAGMan did next can give them away."""
        last, counts = self.runs[-1], self.final_counts
        all_failed = counts is not None and counts.done == 0
        all_succeeded = counts is not None and counts.done == counts.total
        has_children = {parent for job in last.jobs for parent in job.parents or ()}
        for name, node in self.nodes.items():
            latest = node.tries[-1]
            if latest.dag_job_id != last.dag_job_id:
                continue
            if all_failed and _is_unscripted(latest, Result.SUCCEEDED):
                node.state = _overrule(latest, Result.FAILED)
            elif (all_succeeded or name in has_children) and _is_unscripted(latest, Result.FAILED):
                node.state = _overrule(latest, Result.SUCCEEDED)

    @property
    def final_counts(self) -> OwnCounts | None:
        """DAGMan's own, if they settle every node. Those from the queue can be out of date."""
        counts = self.runs[-1].own_counts
        if counts is None or not self.runs[-1].has_ended or counts.total < len(self.nodes):
            return None
        return counts if counts.done + counts.failed + counts.futile == counts.total else None

    def counts(self) -> NodeCounts:
        if final := self.final_counts:
            return NodeCounts(final.total, final.done, final.failed, not_run=final.futile)
        counts = NodeCounts(len(self.nodes), **self.seen)
        if totals := [run.own_counts.total for run in self.runs if run.own_counts]:
            counts.total = max(counts.total, totals[-1])
            counts.not_run = counts.total - len(self.nodes)
        return counts


def _is_unscripted(tried: NodeTry, result: Result) -> bool:
    return tried.result == result and tried.post_script_exit_code is None


def _overrule(tried: NodeTry, result: Result) -> Result:
    tried.result, tried.inferred = result, ("result",)
    return result


def _try_of(run: Run, jobs: list[DagJob]) -> NodeTry:
    job = jobs[0] if len(jobs) == 1 else max(jobs, key=_weight)
    script = next((j.post_script_exit_code for j in jobs if j.post_script_exit_code is not None), None)
    ends = [each.ended_at for each in jobs if each.ended_at is not None]
    ended_at = max(ends) if len(ends) == len(jobs) else None
    result = job.result if ended_at is not None else None
    if script is not None:
        result = Result.FAILED if script else Result.SUCCEEDED
    elif ended_at is not None and job.has_failed:
        result = Result.FAILED
    return NodeTry(
        run.dag_job_id,
        job.job_id,
        job.job_key,
        [each.job_key for each in jobs],
        job.state,
        result,
        job.exit_code,
        job.exit_signal,
        script,
        job.reason,
        moment_if_known(jobs[0].submitted_at),
        moment_if_known(ended_at),
    )


def _weight(job: DagJob) -> tuple[int, bool, bool, bool, int]:
    """When one job of a node fails, DAGMan removes the others, so a failed exit tells more than a removal."""
    exited_badly = job.result == Result.FAILED and bool(job.exit_code or job.exit_signal)
    return _MOST_TELLING.get(job.state, 0), exited_badly, job.has_failed, job.result is None, job.finished


def levels_of(runs: Sequence[Run]) -> Iterator[Level]:
    sub_dags = {run.key for run in runs if run.parent}
    by_prefix: defaultdict[str, list[Run]] = defaultdict(list)
    for run in runs:
        by_prefix[run.prefix].append(run)
    return (Level(prefix, its_runs, sub_dags) for prefix, its_runs in by_prefix.items())


def count_nodes(levels: Sequence[Level]) -> NodeCounts:
    """A sub-DAG counts as a node, and so does each of its own."""
    each = [level.counts() for level in levels]
    sums = {name: sum(getattr(counts, name) or 0 for counts in each) for name in NodeCounts.__struct_fields__}
    total = NodeCounts(**sums)
    if all(counts.not_run is None for counts in each):
        total.not_run = None
    return total
