"""Keeping an action from being repeated when the rows that told of it are lost.

How it works. The audit trail says what a rule has done, and `store.journal` brings it through a restore.
When the journal is lost too, the job is the only witness. Its hold and release events carry the rule's name,
and its ad counts its holds and starts and lists the hosts that it avoids. Whatever these cannot rule out
counts as done. A decision that could be a repeat is still recorded, with the reason why it is withheld.

What it assumes. A first start cannot be told from the loss of everything, and is treated as one, except that
messages are sent. Only what came due before the loss is ever in doubt.

How it can fail. A command leaves no trace, so one that came due before the loss is not run, although it may
never have been. A vacate that HTCondor does not tell from a preemption is counted as the rule's.
"""

import math
import re
from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from condor_ledger.record.fold.causes import LEDGER_HOLD_SUBCODE
from condor_ledger.record.model import Attempt, Cause, Job, Outcome, State
from condor_ledger.rules.actions import ACTIONS, Call, Stops
from condor_ledger.rules.clocks import ON_A_SLOT
from condor_ledger.rules.decisions import ENDED, NOT_REPEATED, WARN, Decision
from condor_ledger.rules.engine import Engine
from condor_ledger.rules.rule import Rule

MAY_HAVE_BEEN_DONE = (
    f"{NOT_REPEATED}: it came due before the database was made or restored, and may have been done then"
)
_BY_USER = re.compile(r"\(by user ([^@)]+)[^)]*\)$")
_ROUNDING_SECONDS = 1
# A hold that closely follows an eviction is taken for its reason.
_MAY_BE_VACATED = (Outcome.EVICTED, Outcome.VANISHED, Outcome.HELD)


class Losses(Struct, frozen=True):
    lost_at: float = 0  # rows from before this time may be missing
    restored_at: float = 0  # rows were put back, but a job whose log is lost may not be known by them
    was_running: bool = False  # whether it is certain that a daemon ran before

    def moved(self, seconds: int) -> "Losses":
        lost_at, restored_at = (time and time + seconds for time in (self.lost_at, self.restored_at))
        return replace(self, lost_at=lost_at, restored_at=restored_at)


class AdCounts(Struct, frozen=True):
    """What the job's ad says."""

    holds: int = 0
    starts: int = 0
    last_hold_reason: str | None = None
    avoided_hosts: tuple[str, ...] | None = None  # None if it never had such a list


class Repeats:
    def __init__(self, engine: Engine, account: str | None) -> None:
        self.losses = Losses()
        self._engine, self._account = engine, account

    def review(self, job: Job, decision: Decision, ad_counts: AdCounts, now: float) -> Decision:
        """The decision as it is, or withheld, or with the action that follows when `times` is used up."""
        rule = self._engine.rule(decision.rule)
        if rule is None or decision.action not in (rule.action, WARN):
            return decision
        until = self._in_doubt_until(job)
        call = ACTIONS[decision.action].call if decision.enforce else None
        if call is None:
            was_told = self.losses.was_running and rule.settings.notify
            is_repeat = was_told and self._was_due(rule, job, decision, until, now)
            return replace(decision, withheld=MAY_HAVE_BEEN_DONE) if is_repeat else decision
        if call is Call.PROGRAM and self._was_due(rule, job, decision, until, now):
            return replace(decision, withheld=MAY_HAVE_BEEN_DONE)
        known = self._engine.memory.times(job.key, rule.name, rule.action, enforce=True)
        doubt_until = 0 if _was_too_young(rule, job, until) else until
        shown, possible = self._times_taken(rule, job, ad_counts, doubt_until, known)
        if call is Call.HOLD and rule.clock is None and possible > known and not self._has_ended(rule, job):
            return replace(decision, withheld=_because(shown > known))
        if rule.times is None or possible < rule.times:
            return decision
        if rule.kind.then and not rule.must_wait(rule.kind.then, self._engine.view(job, now)):
            return self._engine.used_up(rule, decision)
        return replace(decision, withheld=f"{_because(shown >= rule.times)}, and `times` is {rule.times}")

    def _in_doubt_until(self, job: Job) -> float:
        if not _has_unread_stretch(job):
            return self.losses.lost_at if job.first_seen_at <= self.losses.lost_at else 0
        until = max(self.losses.lost_at, self.losses.restored_at)
        return (
            until
            if (job.queued_at + job.moves.submission if job.queued_at else job.first_seen_at) <= until
            else 0
        )

    def _was_due(self, rule: Rule, job: Job, decision: Decision, until: float, now: float) -> bool:
        if not until or self._engine.memory.was_unselected(job.key, rule.name):
            return False
        if rule.clock is None:
            return not self._has_ended(rule, job)
        view, was_running = self._engine.view(job, now), self.losses.was_running
        began = view.run[0].opened_at if view.run and rule.clock.states <= ON_A_SLOT else job.state_since
        # With part of the job's life unread, its clock is the least that it can be, and was more before.
        return began <= until and (decision.due_since <= until or (was_running and _has_unread_stretch(job)))

    def _has_ended(self, rule: Rule, job: Job) -> bool:
        """Whether the `where` has been false since, which makes this a new case."""
        memory = self._engine.memory
        return memory.was_unselected(job.key, rule.name) or any(
            action.rule == rule.name and action.episode == ENDED and action.decided_at >= self.losses.lost_at
            for action in memory.of(job.key)
        )

    def _times_taken(
        self, rule: Rule, job: Job, ad_counts: AdCounts, until: float, known: int
    ) -> tuple[int, int]:
        """How often the job shows that the rule's action was taken, and how often it can have been."""
        call, is_unread = rule.kind.call, bool(until) and _has_unread_stretch(job, until)
        if call is Call.RELEASE:
            shown = sum(reason.startswith(f"{rule.name}: ") for reason in job.release_reasons)
            unseen = max(ad_counts.holds, job.holds) - 1 - len(job.release_reasons) if is_unread else 0
            return shown, max(known, shown + max(0, unseen))
        if not until or call is Call.REMOVE or (call is Call.AVOID_HOSTS and ad_counts.avoided_hosts is None):
            return known, known
        if call is Call.HOLD:
            shown = sum(
                hold.reason_subcode == LEDGER_HOLD_SUBCODE and self._is_the_rules(hold.reason, rule, job)
                for hold in job.hold_list
            )
            unseen = max(0, ad_counts.holds - job.holds) if is_unread else 0
            last = ad_counts.last_hold_reason
            if unseen and last and all(hold.reason != last for hold in job.hold_list):
                shown, unseen = shown + self._is_the_rules(last, rule, job), unseen - 1
            return shown, max(known, shown + unseen)
        decided = [
            action.decided_at for action in self._engine.memory.of(job.key) if action.rule == rule.name
        ]
        unexplained = sum(
            not any(start <= time <= end + _ROUNDING_SECONDS for time in decided)
            for start, end in _chances(rule, job, until)
        )
        unseen = (
            ad_counts.starts - sum(bool(attempt.executed) for attempt in job.attempts) if is_unread else 0
        )
        return known, max(known + unexplained + max(0, unseen), len(ad_counts.avoided_hosts or ()) > 0)

    def _is_the_rules(self, reason: str | None, rule: Rule, job: Job) -> bool:
        """An owner can give any reason for a hold, but the schedd adds who asked for it."""
        by = _BY_USER.search(reason or "")
        is_ours = by is not None and (by[1] != job.owner or by[1] == self._account)
        return is_ours and (reason or "").startswith(f"{rule.name}: ")


def _because(is_shown: bool) -> str:
    if is_shown:
        return f"{NOT_REPEATED}: the job shows that this rule has done it before"
    return f"{NOT_REPEATED}: this rule may have done it before the database was made or restored"


def _was_too_young(rule: Rule, job: Job, until: float) -> bool:
    """No clock but `work` runs faster than the job ages."""
    if (
        not job.queued_at
        or (rule.clock and rule.clock.uses_speeds)
        or not isinstance(rule.limit, int | float)
    ):
        return False
    return until - (job.queued_at + job.moves.submission) + _ROUNDING_SECONDS < rule.limit


def _has_unread_stretch(job: Job, until: float = math.inf) -> bool:
    since = job.submitted_at
    return since is None or any(after <= until and before >= since for after, before in job.gaps)


def _earliest_start(attempt: Attempt) -> int:
    """An ad's dates that are out of order, as after a step of the clock, do not tell how long it ran."""
    return 0 if attempt.ended_in_history and "started_at" in attempt.inferred else attempt.opened_at


def _chances(rule: Rule, job: Job, until: float) -> Iterator[tuple[float, float]]:
    """The job's past episodes in which the rule could have acted by this time."""
    runs = [run for run in job.runs() if run[-1] is not job.running and run[0] not in job.current_run]
    on_slots = [(_earliest_start(run[0]), run[-1].ended_at or run[-1].last_seen_at) for run in runs]
    holds = [(hold.held_at, hold.ended_at) for hold in job.hold_list if hold.ended_at is not None]
    spans: list[tuple[int, int]] = []
    if rule.kind.stops is Stops.RUN:
        spans = [
            span
            for span, run in zip(on_slots, runs, strict=True)
            if run[-1].outcome in _MAY_BE_VACATED and run[-1].cause is not Cause.HOST
        ]
    else:
        spans += on_slots if rule.states & ON_A_SLOT else ()
        spans += holds if State.HELD in rule.states else ()
        if State.IDLE in rule.states:
            now = [(job.state_since, job.state_since)] if job.state is not State.IDLE else []
            busy = sorted([(job.first_seen_at, job.first_seen_at), *on_slots, *holds, *now])
            spans += [(before[1], after[0]) for before, after in pairwise(busy)]
    is_per_episode = not (rule.clock and rule.clock.adds_up)
    shortest = rule.limit if is_per_episode and isinstance(rule.limit, int | float) else 0
    return ((start, end) for start, end in spans if min(end, until) - start + _ROUNDING_SECONDS >= shortest)
