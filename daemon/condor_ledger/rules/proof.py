"""How much time and how many starts can be proven of a job that has unread stretches.

How it works. Time that a log covered counts in full. An unread stretch counts once a look at the job's ad has
vouched that the attempt lasted through it, less the suspension that the ad tells of. If none has, the job
may have been suspended or restarted there, so nothing counts until its next sign of running. Where no log
covers the job at all, its clocks stand as they were at the last look. A count is a range: from the greater
of the logs' and the ad's, to the most that the ad leaves room for.

What it assumes. `record/unread.py` has folded the latest look at the ad, and a view with fresh attributes
has just had one.

How it can fail. An edited ad can take the unread stretches off a clock, once, and the time between two of
them in which the job gave no sign of running. It can take no other time.
"""

import math
from collections.abc import Hashable
from typing import NamedTuple

from condor_ledger.record.carried import over_attempts, sum_over_attempts
from condor_ledger.record.fold.checkpoints import takes_none
from condor_ledger.record.model import Attempt, Job, Outcome
from condor_ledger.record.observations import Figures
from condor_ledger.record.unread import Stretch, between, shows_state, stretches_of, unread_stretches


class Proven(NamedTuple):
    seconds: float
    is_bound: bool = False  # the job may have used more
    is_cut: bool = False  # it may have started anew on the way


def run_seconds(attempt: Attempt, until: float, since: float | None = None) -> float:
    """Time spent running, less suspension, if the logs have told all."""
    if attempt.started_at is None:
        return 0
    start = max(attempt.started_at, since or 0)
    if attempt.past_suspensions or attempt.suspended_since is not None:
        return max(0, until - start - attempt.suspended_between(start, until))
    return max(0, until - start)


class Proof:
    __slots__ = ("_is_fresh", "_job", "_now", "unread")

    def __init__(self, job: Job, now: float, *, is_fresh: bool = False) -> None:
        self._job, self._now, self._is_fresh = job, now, is_fresh
        self.unread = [stretch for stretch in unread_stretches(job) if stretch[0] <= now]

    @property
    def awaits_look(self) -> bool:
        """Whether the ad has not been looked at since a stretch."""
        job = self._job
        stretches = stretches_of(job.running, self.unread) if job.running else self.unread
        if self._is_fresh or not stretches:
            return False
        return job.checked is None or job.checked.time < stretches[-1][1] <= self._now

    @property
    def is_unwatched(self) -> bool:
        """Whether no log covers the job now."""
        return bool(self.unread) and self.unread[-1][1] > self._now

    @property
    def basis(self) -> Hashable:
        """All that the proven time of an attempt that has ended depends on, beside the attempt."""
        return *self.unread, self.is_unwatched

    @property
    def figures(self) -> Figures | None:
        """The ad's, if they take in every stretch."""
        return self._job.checked.figures if self._job.checked and not self.awaits_look else None

    @property
    def _checked_at(self) -> float:
        checked = self._job.checked
        return 0 if checked is None else max(self._now if self._is_fresh else 0, checked.time)

    def run_time(
        self, attempt: Attempt, until: float, since: float = 0, *, in_one_go: bool = True, spared: int = 0
    ) -> Proven:
        """With `in_one_go`, only what follows the last point at which the job may have been restarted."""
        if attempt.started_at is None:
            return Proven(0)
        start = max(attempt.started_at, since)
        stepped = sum(
            {seconds for time, seconds in self._job.moves.uncertain_stops if start <= time <= until}
        )
        if not (stretches := between(stretches_of(attempt, self.unread), start, until)):
            return Proven(max(0, run_seconds(attempt, until, start) - stepped), stepped > 0)
        vouched_at = self._vouched_at(attempt)
        seconds = in_doubt = 0.0
        is_cut, last_end = False, math.inf
        for begins, ends in stretches:
            known_until = min(until, ends, max(begins, vouched_at))
            # A suspension can reach from one stretch into the next, and the log between them not show it.
            is_joined = last_end < begins and not any(last_end <= time < begins for time in attempt.ran_at)
            in_doubt += run_seconds(attempt, known_until, max(start, last_end if is_joined else begins))
            last_end = ends
            if vouched_at >= min(ends, until):
                continue
            seconds += run_seconds(attempt, known_until, start)
            if ends > self._now:
                start = until
                break
            start = max(start, next((time for time in attempt.ran_at if time >= ends), until))
            if in_one_go:
                seconds, in_doubt, is_cut = 0, 0, True
        seconds += run_seconds(attempt, until, start)
        return Proven(
            max(0, seconds - stepped - min(in_doubt, attempt.unread_suspension - spared)), True, is_cut
        )

    def unsaved(self, attempt: Attempt) -> Proven:
        saved_at = last_saved_at(attempt) or 0
        spared = attempt.suspended_before_checkpoint if attempt.unread_checkpoint_at else 0
        return self.run_time(attempt, self._now, saved_at, spared=spared)

    def of_run(self, run: list[Attempt]) -> Proven:
        """Back to the start of the current run, or to where an unread stretch can hide a restart."""
        if not run:
            return Proven(0.0)
        attempts = self._job.attempts
        may_hide_restart = bool(self.unread) and self._may_hide_restart

        def add(so_far: Proven, index: int) -> Proven:
            ended_at = attempts[index].ended_at
            later = attempts[index + 1].opened_at if index + 1 < len(attempts) else self._now
            if may_hide_restart and ended_at is not None and between(self.unread, ended_at, later):
                return Proven(0.0, True)
            part = self.run_time(attempts[index], ended_at or self._now)
            earlier = Proven(0.0) if part.is_cut else so_far
            return Proven(earlier.seconds + part.seconds, earlier.is_bound or part.is_bound)

        first = len(attempts) - len(run)
        return over_attempts(self._job, ("run", first, may_hide_restart, self.basis), add, Proven(0.0), first)

    def total(self) -> Proven:
        attempts = self._job.attempts

        def add(so_far: Proven, index: int) -> Proven:
            attempt, later = attempts[index], self._now
            # One that vanished can have been given the events of the next.
            if index + 1 < len(attempts) and "opened_at" in attempts[index + 1].inferred:
                later = attempts[index + 1].opened_at
            until = min(max(attempt.ended_at or later, attempt.vouched_at), later)
            part = self.run_time(attempt, until, in_one_go=False)
            return Proven(
                so_far.seconds + part.seconds + self._seen_running(attempt), so_far.is_bound or part.is_bound
            )

        return over_attempts(self._job, ("total", self.basis), add, Proven(0.0, bool(self.unread)))

    def _seen_running(self, attempt: Attempt) -> float:
        """Of one that ended before its lost start was found, the time from its first event."""
        since, until = attempt.opened_at, attempt.ended_at
        if attempt.started_at is not None or not (attempt.start_hidden and attempt.executed and until):
            return 0
        is_covered = not between(self.unread, since, until)
        return until - since - attempt.suspended_between(since, until) if is_covered else 0

    def in_state(self) -> Proven:
        job = self._job
        is_shown = job.checked is not None and shows_state(job.checked, job)
        since = job.state_since
        if is_shown and job.checked and self.is_unwatched:  # it can have left the state and come back
            since = max(since, min(job.checked.status_since or 0, job.checked.time))
        return self._spell(since, self.unread, self._checked_at if is_shown else 0)

    def in_spell(self, attempt: Attempt, since: int) -> Proven:
        return self._spell(since, stretches_of(attempt, self.unread), self._vouched_at(attempt))

    def _spell(self, since: int, unread: list[Stretch], vouched_at: float) -> Proven:
        if not (stretches := between(unread, since, self._now)):
            return Proven(max(0, self._now - since))
        begins, ends = stretches[-1]
        if vouched_at >= min(ends, self._now):
            return Proven(max(0, self._now - since), True)
        if ends > self._now and (len(stretches) == 1 or vouched_at >= stretches[-2][1]):
            return Proven(max(0, max(begins, vouched_at) - since), True)
        return Proven(0, True)

    def _vouched_at(self, attempt: Attempt) -> float:
        job = self._job
        is_current = attempt is job.running and job.checked and attempt.vouched_at == job.checked.time
        return self._checked_at if is_current else attempt.vouched_at

    @property
    def _may_hide_restart(self) -> bool:
        return bool(self.hidden_attempts) or self.figures is None or self.figures.holds > self._job.holds

    @property
    def hidden_attempts(self) -> float:
        """The most attempts that the record can lack."""
        if not self.unread:
            return 0
        figures = self.figures
        if figures is None or figures.shadow_starts is None:
            return math.inf
        return max(0, figures.shadow_starts - len(self._job.attempts))

    @property
    def hidden_endings(self) -> float:
        """The most endings that no log told."""
        if not self.unread:
            return 0
        return self.hidden_attempts + sum_over_attempts(
            self._job, "vanished", lambda each: each.outcome is Outcome.VANISHED
        )

    @property
    def may_hide_checkpoints(self) -> bool:
        if not self.unread or takes_none(self._job):
            return False
        return self.figures is None or (self.figures.saved_at or -1) >= self.unread[0][0]


def last_saved_at(attempt: Attempt) -> int | None:
    return max(attempt.last_checkpoint_at or 0, attempt.unread_checkpoint_at) or None
