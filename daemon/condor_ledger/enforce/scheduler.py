"""Each job's next deadline, and the decisions about those that the queue confirms."""

import math
from collections.abc import Callable, Iterable, Sequence

from condor_ledger.enforce.live_queue import Confirmation, LiveQueue
from condor_ledger.enforce.over_limit import OverLimit
from condor_ledger.events.model import Attributes
from condor_ledger.record.model import Job, State
from condor_ledger.rules.deadlines import Deadlines
from condor_ledger.rules.decisions import ENDED, Action, ActionState, Decision
from condor_ledger.rules.engine import Assessment, Engine

_JOBS_PER_STEP = 2000
_FETCH_SECONDS = 1
_AFTER_STALE_SECONDS = 2
_RECHECK_SECONDS = 2
_RECHECKS_PER_SECOND = 200
_FIRST_DELAY_SECONDS = 0.25
_LONGEST_DELAY_SECONDS = 60


class Scheduler:
    def __init__(self, queue: LiveQueue, engine: Engine, clock: Callable[[], float]) -> None:
        self.over_limit = OverLimit(queue, engine)
        self._queue, self._engine, self._clock = queue, engine, clock
        self._deadlines = Deadlines[str]()
        self._delays: dict[str, float] = {}
        self._amended: list[Action] = []
        # Jobs whose deadlines are to be worked out afresh. None until the first step, so that a restart
        # loads the queue and reads its backlog sooner.
        self._unwatched: list[str] | None = None

    def next_at(self) -> float:
        if self._unwatched != [] or self._amended:
            return 0
        return min(self._deadlines.next_at(), self._engine.siblings.next_at())

    def watch_all(self) -> None:
        if self._unwatched is not None:
            self._unwatched = list(self._queue.jobs)

    def on_change(self, jobs: list[Job], removed_keys: list[str]) -> None:
        memory, siblings, now = self._engine.memory, self._engine.siblings, self._clock()
        for key in removed_keys:
            siblings.forget(key, now)
        for job in jobs:
            siblings.note(job, now)
            self._engine.speeds.learn(job.attempts[-2:])
            if (lost_key := memory.other_key_of(job)) and lost_key not in self._queue.jobs:
                memory.move(lost_key, job)
                self._amended += memory.of(job.key)
        for key in [*removed_keys, *(job.key for job in jobs if not job.in_queue)]:
            self._deadlines.set(key, math.inf)
            self._delays.pop(key, None)
            self.over_limit.note(key, [])
        for key in filter(memory.of, removed_keys):
            heirs = [job for job in jobs if job.in_queue and key.startswith(f"{job.job_id}-")]
            if len(heirs) == 1:
                memory.move(key, heirs[0])
        for key in [*removed_keys, *(job.key for job in jobs if _has_left_for_good(job))]:
            memory.forget(key)
        if self._unwatched is not None:
            self._watch(job for job in jobs if job.in_queue)

    def reconsider(self, actions: Sequence[Action]) -> None:
        """An action that has ended can change what is due: a stale one frees its rule to fire again."""
        self.over_limit.touch(action.job_key for action in actions)
        for action in actions:
            if action.job_key not in self._queue.jobs:
                continue
            if action.state is ActionState.STALE:
                self._deadlines.bring_forward(action.job_key, self._clock() + _AFTER_STALE_SECONDS)
            elif action.tries:
                self._deadlines.bring_forward(action.job_key, 0)

    def due(self) -> list[str]:
        """The keys of the jobs of which, by the record alone, a rule has something to say."""
        jobs = self._queue.jobs
        moved = self._engine.siblings.refresh(self._clock())
        unwatched = list(jobs) if self._unwatched is None else self._unwatched + moved
        self._watch(jobs[key] for key in unwatched[:_JOBS_PER_STEP] if key in jobs)
        self._unwatched = unwatched[_JOBS_PER_STEP:]
        self._engine.recheck_seconds = max(_RECHECK_SECONDS, len(self._deadlines) / _RECHECKS_PER_SECOND)
        keys = self._deadlines.pop_due(self._clock(), _JOBS_PER_STEP)
        return [key for key in keys if key in jobs and self._is_urgent(jobs[key])]

    def decide(self, keys: Sequence[str], confirmation: Confirmation) -> list[tuple[Job, Decision]]:
        """A job that is not confirmed is put off, each time for longer."""
        now = self._clock()
        decisions: list[tuple[Job, Decision]] = []
        for job in filter(None, map(self._queue.jobs.get, keys)):
            ad = confirmation.confirming(job, now)
            # With a schedd to wait for, jobs that a user has made up must not use up the breaker.
            may_go_unconfirmed = confirmation.problem and (job.trusted or not self._queue.has_schedd)
            if ad or (may_go_unconfirmed and job.key in confirmation.read and self._queue.is_current(job)):
                assessment = self._assess(job, now, ad.attributes if ad else None)
                decisions += ((job, decision) for decision in assessment.due)
                self._deadlines.set(job.key, assessment.look_again_at)
                if not assessment.needs_attributes:
                    self._delays.pop(job.key, None)
                    continue
            delay = self._delays.get(job.key, _FIRST_DELAY_SECONDS)
            self._delays[job.key] = min(2 * delay, _LONGEST_DELAY_SECONDS)
            self._deadlines.bring_forward(job.key, now + delay)
        return decisions

    def take_amended(self) -> list[Action]:
        """Decisions whose `where` has been false again, or whose job has a new key, since the last call."""
        amended, self._amended = self._amended, []
        return amended

    def _watch(self, jobs: Iterable[Job]) -> None:
        now = self._clock()
        for job in jobs:
            assessment = self._assess(job, now)
            if assessment.needs_attributes:  # the reconciler is about to fetch them
                assessment.look_again(now + _FETCH_SECONDS)
            self._deadlines.set(job.key, now if assessment.due else assessment.look_again_at)

    def _is_urgent(self, job: Job) -> bool:
        assessment = self._assess(job, self._clock())
        self._deadlines.set(job.key, assessment.look_again_at)
        return (bool(assessment.due) or assessment.needs_attributes) and self._queue.may_be_local(job)

    def _assess(self, job: Job, now: float, fresh: Attributes | None = None) -> Assessment:
        assessment = self._engine.assess(job, now, fresh)
        for action in assessment.ended:
            action.episode = ENDED
        self._amended += assessment.ended
        violations = assessment.over_limit
        self.over_limit.note(job.key, violations if violations and self._queue.is_current(job) else [])
        return assessment


def _has_left_for_good(job: Job) -> bool:
    """The queue can show a job again that was gone, or that only its owner's log has ended."""
    return not job.in_queue and job.trusted and job.state is not State.GONE
