"""The path that decided a DAG's length.

A run ends when its last job does. That job was submitted once the node's try before it had failed, or else
once the last of its parents had finished, and so on back to the start of the run. A sub-DAG on the path is
replaced by its own path, and a DAG's runs follow each other. The steps are then laid end to end, and each
second is given to one part, so that the parts add up whatever the logs say.
"""

import sqlite3
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from condor_ledger.record.model import Result, State
from condor_ledger.reports.dag_model import Path, PathSpan, PathStep, TimeUse, moment
from condor_ledger.reports.dag_runs import DagJob, Run
from condor_ledger.reports.dag_spans import JobTime, Stretch, read_job_times

# DAGMan submits a node within this time of its becoming ready, unless a script or a throttle is in the way.
_PROMPTLY_SECONDS = 30


class _Leg(NamedTuple):
    run: Run
    job: DagJob | None  # None for the end of the run
    is_guessed: bool = False


class _RunOrder:
    """Which job of a run waited for which. A try is its last job to finish."""

    def __init__(self, run: Run) -> None:
        self._run = run
        finished = attrgetter("finished")
        tries = [max(jobs, key=finished) for _, jobs in groupby(run.jobs, attrgetter("cluster"))]
        self._latest: dict[str, DagJob] = {}
        self._try_before: dict[int, DagJob] = {}
        for job in tries:
            if job.node in self._latest:
                self._try_before[job.cluster] = self._latest[job.node]
            self._latest[job.node] = job
        self._by_end = sorted(tries, key=finished)

    def legs(self, ran_earlier: set[str]) -> Iterator[_Leg]:
        """Last first."""
        yield _Leg(self._run, None)
        job = self._last()
        while job is not None:
            before, is_guessed = self._before(job, ran_earlier)
            yield _Leg(self._run, job, is_guessed)
            job = before

    def _last(self) -> DagJob | None:
        """A DAG that succeeds removes its SERVICE nodes at the end, and did not wait for them."""
        dagman = self._run.dagman
        succeeded = dagman is not None and dagman.result == Result.SUCCEEDED
        jobs = (job for job in self._by_end if not (succeeded and job.state == State.REMOVED))
        return max(jobs, key=lambda job: (job.ended_at is None, job.finished, -job.began), default=None)

    def _before(self, job: DagJob, ran_earlier: set[str]) -> tuple[DagJob | None, bool]:
        if job.cluster in self._try_before:
            return self._try_before[job.cluster], False
        names = job.parents or []
        known = [self._latest[name] for name in names if name in self._latest]
        earlier = (parent for parent in known if parent.cluster < job.cluster)
        parent = max(earlier, key=attrgetter("finished"), default=None)
        # A parent with no job is a NOOP node, or was skipped, and can have parents of its own.
        is_complete = not job.may_lack_parents and all(n in self._latest or n in ran_earlier for n in names)
        if is_complete and (names or not self._is_like_final_node(job)):
            return parent, False
        latest = self._last_to_end_before(job)
        if latest is None or (parent is not None and parent.finished >= latest.finished):
            return parent, False
        return latest, True

    def _last_to_end_before(self, job: DagJob) -> DagJob | None:
        index = bisect_right(self._by_end, job.began, key=attrgetter("finished"))
        # Looking further back than a few would make a DAG of instant jobs quadratic.
        recent = self._by_end[max(0, index - 100) : index]
        return next((other for other in reversed(recent) if other.cluster < job.cluster), None)

    def _is_like_final_node(self, job: DagJob) -> bool:
        """A FINAL node has no parents, and waits for all the others."""
        if len(self._by_end) < 2 or job is not self._by_end[-1]:
            return False
        return 0 <= job.began - self._by_end[-2].finished <= _PROMPTLY_SECONDS


def _legs(runs: Sequence[Run]) -> list[_Leg]:
    ran_earlier: dict[str, set[str]] = {}
    backwards: dict[str, list[_Leg]] = {}
    for run in runs:
        names = ran_earlier.setdefault(run.prefix, set())
        backwards[run.key] = list(_RunOrder(run).legs(names))
        names.update(job.node for job in run.jobs)
    legs: list[_Leg] = []
    pending = [leg for run in reversed(runs) if run.parent is None for leg in backwards.pop(run.key)]
    while pending:
        leg = pending.pop()
        if leg.job is not None and (inner := backwards.pop(leg.job.job_key, None)):
            inner[-1] = inner[-1]._replace(is_guessed=leg.is_guessed)
            pending += inner
        else:
            legs.append(leg)
    return legs


def _beginning(run: Run) -> int:
    return min(job.began for job in ([run.dagman] if run.dagman else run.jobs))


def _end(run: Run) -> int:
    return max(job.finished for job in ([run.dagman] if run.has_ended and run.dagman else _all_jobs(run)))


def _all_jobs(run: Run) -> list[DagJob]:
    return [*run.jobs, run.dagman] if run.dagman else run.jobs


class _PathBuilder:
    """Lays steps end to end."""

    def __init__(self, began: int, times: dict[str, JobTime]) -> None:
        self.at, self._times = began, times
        self.steps: list[PathStep] = []
        self.parts = dict.fromkeys(TimeUse, 0)
        self.has_undated_holds = False
        self._prefixes: dict[Run, str] = {}

    def add(self, leg: _Leg) -> None:
        run, job = leg.run, leg.job
        began = self.at
        if run not in self._prefixes:
            self._prefixes[run] = run.prefix
            self._stop_until(run)
            began = self.at
        if job is None:
            spans = self._spans(self._of_dagman(run, _end(run)))
            node, job_id = None, run.dag_job_id
        else:
            spans = self._spans(self._of_dagman(run, job.began))
            spans += self._spans(self._of_job(job))
            spans += self._spans(self._of_dagman(run, job.finished))
            node, job_id = self._prefixes[run] + job.node, job.job_id
        if spans or job:
            job_key = job.job_key if job else run.dagman.job_key if run.dagman else None
            inferred = ("edge",) if leg.is_guessed else ()
            self.steps.append(
                PathStep(node, job_id, job_key, moment(began), self.at - began, spans, inferred)
            )

    def _stop_until(self, run: Run) -> None:
        """The path can enter a run through a sub-DAG."""
        while run.parent is not None:
            run = run.parent
        began = self.at
        if spans := self._spans([(TimeUse.STOPPED, began, _beginning(run))]):
            self.steps.append(PathStep(None, None, None, moment(began), self.at - began, spans))

    def _of_job(self, job: DagJob) -> Iterable[Stretch]:
        time = self._times[job.job_key]
        self.has_undated_holds |= time.has_undated_holds
        return time.between(self.at, job.finished if job.ended_at is None else job.ended_at)

    def _of_dagman(self, run: Run, until: int) -> Iterator[Stretch]:
        """DAGMan's job can itself be idle or held."""
        begin = self.at
        if run.dagman is not None:
            for part, since, end in self._times[run.dagman.job_key].between(begin, until):
                is_queued = run.dagman.began <= since and end <= run.dagman.finished
                if part is TimeUse.WAITING and since < run.dagman.began < end <= run.dagman.finished:
                    yield TimeUse.DAGMAN, since, run.dagman.began
                    since, is_queued = run.dagman.began, True
                yield (
                    part if is_queued and part in (TimeUse.WAITING, TimeUse.HELD) else TimeUse.DAGMAN,
                    since,
                    end,
                )
        else:
            yield TimeUse.DAGMAN, begin, until

    def _spans(self, stretches: Iterable[Stretch]) -> list[PathSpan]:
        spans: list[PathSpan] = []
        for part, since, until in stretches:
            if until <= since:
                continue
            if spans and spans[-1].part is part:
                spans[-1].seconds += until - since
            else:
                spans.append(PathSpan(part, moment(since), until - since))
            self.parts[part] += until - since
            self.at = until
        return spans


def deciding_path(db: sqlite3.Connection, runs: Sequence[Run]) -> Path | None:
    """None if no edges are known."""
    if all(job.parent_names is None for run in runs for job in run.jobs):
        return None
    legs = _legs(runs)
    keys = [job.job_key for leg in legs if (job := leg.job or leg.run.dagman)]
    began = _beginning(next(run for run in runs if run.parent is None))
    layout = _PathBuilder(began, read_job_times(db, keys))
    for leg in legs:
        layout.add(leg)
    guesses = {"edge": any(leg.is_guessed for leg in legs), "held": layout.has_undated_holds}
    inferred = [name for name, is_guessed in guesses.items() if is_guessed]
    return Path(moment(began), moment(layout.at), layout.at - began, layout.parts, layout.steps, inferred)
