"""A DAG as one object, across retries, sub-DAGs and rescue runs."""

import sqlite3
from collections.abc import Iterator, Sequence

from condor_ledger.record.model import Result, State
from condor_ledger.reports.dag_model import Dag, DagRun, Path, moment_if_known
from condor_ledger.reports.dag_names import DagJobs
from condor_ledger.reports.dag_nodes import Level, count_nodes, levels_of
from condor_ledger.reports.dag_path import deciding_path
from condor_ledger.reports.dag_runs import Run, read_runs
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.sql import snapshot
from condor_ledger.text import counted, first_few

__all__ = ["Dag", "find_dags", "jobs_of"]


def find_dags(db: sqlite3.Connection, name: str, owner: str | None = None) -> list[Dag]:
    """By the id of any of its DAGMan jobs, its file's name or its batch name. The oldest comes first."""
    with snapshot(db):
        found = sorted(read_runs(db, name, owner), key=lambda runs: (runs[0].dagman or runs[0].jobs[0]).began)
        return [_dag(db, runs) for runs in found]


def jobs_of(dag: Dag) -> Filters:
    """The jobs of all its nodes. That of a sub-DAG's node is a DAGMan job."""
    keys = (key for node in dag.nodes for tried in node.tries for key in tried.job_keys)
    return Filters(dags=[DagJobs.of(keys)])


def _dag(db: sqlite3.Connection, runs: list[Run]) -> Dag:
    outermost = [run for run in runs if run.parent is None]
    first, last = outermost[0], outermost[-1]
    levels = list(levels_of(runs))
    path = deciding_path(db, runs)
    shown_runs = list(_shown_runs(runs))
    return Dag(
        name=first.file_name or first.dag_job_id or "",
        dag_key=(first.dagman or first.jobs[0]).job_key,
        schedd=first.schedd,
        owner=next((run.owner for run in runs if run.owner), None),
        dag_job_ids=[run.dag_job_id for run in runs if run.dag_job_id],
        done=_is_done(last, runs),
        result=_result(last),
        counts=count_nodes(levels),
        runs=shown_runs,
        nodes=[node for level in levels for node in level.nodes.values()],
        path=path,
        notes=[
            *_note_on_unnamed_failures(levels),
            *_notes_on_runs(runs, shown_runs),
            *_notes_on_path(runs, path),
            *_note_on_scripts(runs),
        ],
    )


def _is_done(last: Run, runs: Sequence[Run]) -> bool | None:
    if last.dagman is not None:
        return last.has_ended
    return False if any(job.ended_at is None for run in runs for job in run.jobs) else None


def _result(run: Run) -> str | None:
    if run.dagman is None or not run.has_ended:
        return None
    return run.dagman.result or (Result.FAILED if run.dagman.state == State.REMOVED else None)


def _shown_runs(runs: Sequence[Run]) -> Iterator[DagRun]:
    ran_before: set[str] | None = None
    for run in runs:
        kind, inferred, job = "sub-dag", [], run.dagman
        if run.parent is None:
            kind = "first" if ran_before is None else "rescue"
            if ran_before is not None and not _skipped_finished_nodes(run, ran_before):
                inferred.append("kind")
            ran_before = ran_before or set()
            ran_before.update(each.node for each in run.jobs)
        yield DagRun(
            run.dag_job_id,
            job.job_key if job else None,
            kind,
            run.prefix[:-1] or None,
            job.state if job else None,
            _result(run),
            job.exit_code if job else None,
            moment_if_known(job.submitted_at if job else None),
            moment_if_known(job.ended_at if job else None),
            inferred,
        )


def _skipped_finished_nodes(run: Run, ran_before: set[str]) -> bool:
    """Whether it counted as done a node that only an earlier run ran, which proves it a rescue run."""
    skipped = ran_before - {job.node for job in run.jobs}
    if skipped and run.own_counts and run.own_counts.done == run.own_counts.total:
        return True
    return any(not skipped.isdisjoint(job.parents or ()) for job in run.jobs)


def _notes_on_runs(runs: Sequence[Run], shown: Sequence[DagRun]) -> Iterator[str]:
    if guessed := [run.dag_job_id or "" for run in shown if "kind" in run.inferred]:
        is_one = len(guessed) == 1
        yield (
            f"That {first_few(guessed, 3)} {'is a rescue run' if is_one else 'are rescue runs'} is a guess, "
            "from the file's name and the failure before."
        )
    last = next(run for run in reversed(runs) if run.parent is None)
    if last.dagman is None:
        yield "Without DAGMan's own job, the DAG's end and the nodes that never ran are unknown."
    elif not any(run.jobs for run in runs):
        yield "These logs have no job of any node; the DAG's .dagman.out file says what DAGMan did."
    elif last.own_counts is None and _result(last) != Result.SUCCEEDED:
        yield "Nodes without a job are not counted: those that never ran, or whose PRE script failed."
    if any(job.has_guessed_dag and job.is_scheduler_universe for run in runs for job in run.jobs):
        yield "These logs lack DAGManJobId, so a sub-DAG's nodes are shown as the outer DAG's own."


def _note_on_unnamed_failures(levels: Sequence[Level]) -> Iterator[str]:
    counted_by_dagman = ((level.final_counts, level.seen["failed"]) for level in levels)
    if unnamed := sum(max(0, counts.failed - seen) for counts, seen in counted_by_dagman if counts):
        yield (
            f"DAGMan counts {counted(unnamed, 'failed node')} that these logs cannot name, "
            "as when a PRE or POST script fails; see the DAG's .dagman.out file."
        )
    elif any(map(_failed_unexplained, levels)):
        yield (
            "DAGMan failed although no job did, as when a PRE or POST script fails, "
            "so a node that seems to have succeeded may not have; see the DAG's .dagman.out file."
        )


def _failed_unexplained(level: Level) -> bool:
    dagman = level.runs[-1].dagman
    return bool(dagman and dagman.exit_code and level.nodes and not level.seen["failed"])


def _note_on_scripts(runs: Sequence[Run]) -> Iterator[str]:
    if any(job.post_script_exit_code is not None for run in runs for job in run.jobs):
        yield "No job log has PRE scripts' results, but a node that has a job passed its own."
    elif any(run.jobs for run in runs):
        yield "Only the nodes log has POST scripts' results, and no job log has PRE scripts'."


def _notes_on_path(runs: Sequence[Run], path: Path | None) -> Iterator[str]:
    if path is None:
        if any(run.jobs for run in runs):
            yield (
                "These logs have no edges (DAGParentNodeNames), so the deciding path is unknown; "
                "HTCondor's history has them."
            )
        return
    if "edge" in path.inferred:
        yield "A step marked ? is placed by timing, as not all of its parents are known."
    if "held" in path.inferred:
        yield "The history does not date holds, so waiting and held time may be mixed up."
