"""The jobs that are past a limit now: in memory for the metrics, and in the database for queries."""

from collections.abc import Iterable
from itertools import chain

from msgspec.structs import astuple, replace

from condor_ledger.enforce.live_queue import NO_SCHEDD, LiveQueue
from condor_ledger.enforce.next_move import PAUSED
from condor_ledger.record.model import Job
from condor_ledger.rules.actions import ACTIONS
from condor_ledger.rules.decisions import ActionState, Mode, Outlook, Phase, Violation
from condor_ledger.rules.engine import Engine
from condor_ledger.rules.rule import Rule
from condor_ledger.store.statements import Statement

FORGET_ALL: Statement = ("DELETE FROM over_limit", [()])
_DRIFT_SECONDS = 0.5


class OverLimit:
    def __init__(self, queue: LiveQueue, engine: Engine) -> None:
        self.jobs: dict[str, list[Violation]] = {}  # by job key
        self._queue, self._engine = queue, engine
        self._stored: dict[str, list[tuple[Violation, Outlook]]] = {}
        self._touched: set[str] = set()
        self._paused = False

    def note(self, job_key: str, violations: list[Violation]) -> None:
        known = {each.rule: each for each in self.jobs.pop(job_key, ())}
        if violations:
            self.jobs[job_key] = [_continued(known.get(each.rule), each) for each in violations]
        if known or violations:
            self._touched.add(job_key)

    def touch(self, job_keys: Iterable[str]) -> None:
        """Their actions may have changed."""
        self._touched.update(key for key in job_keys if key in self.jobs)

    def take_changes(self, now: float, *, paused: bool) -> list[Statement]:
        if paused != self._paused:
            self._paused = paused
            self.touch(self.jobs)
        touched, self._touched = self._touched, set()
        changes = {}
        for key in touched:
            rows = [
                (violation, self._outlook(self._queue.jobs[key], rule, violation, now))
                for violation in self.jobs.get(key, ())
                if key in self._queue.jobs and (rule := self._engine.rule(violation.rule))
            ]
            if rows != self._stored.pop(key, []):
                changes[key] = [(key, *astuple(violation), *astuple(outlook)) for violation, outlook in rows]
            if rows:
                self._stored[key] = rows
        return [
            ("DELETE FROM over_limit WHERE job_key = ?", [(key,) for key in changes]),
            (f"INSERT INTO over_limit VALUES (?{', ?' * 12})", [*chain.from_iterable(changes.values())]),
        ]

    def _outlook(self, job: Job, rule: Rule, violation: Violation, now: float) -> Outlook:
        engine, view = self._engine, self._engine.view(job, now)
        action = engine.next_action(rule, job)
        if not rule.enforce:
            return Outlook(action, Mode.OBSERVES)
        if not self._queue.may_be_local(job):
            return Outlook(action, Mode.BLOCKED, "the job is not in this host's queue")
        if ACTIONS[action].call and not self._queue.has_schedd:
            return Outlook(action, Mode.BLOCKED, NO_SCHEDD)
        is_paused = self._paused and ACTIONS[action].restrained
        last = engine.memory.last_in_force(job.key, rule.name, enforce=True)
        if engine.is_open(rule, view, violation.episode):
            if is_paused:
                return Outlook(action, Mode.BLOCKED, PAUSED)
            waits = rule.awaits_next_slot(action, view)
            awaited = "the job runs again" if waits else "the job's logs and the schedd confirm it"
            return Outlook(action, Mode.ENFORCES, f"as soon as {awaited}")
        if last is None:
            return Outlook(action, Mode.DONE, "the rule's `times` is used up")
        if last.state is ActionState.PENDING:
            if is_paused and last.phase is Phase.DECIDED:
                return Outlook(action, Mode.BLOCKED, PAUSED)
            # A decision that a reload has overtaken is dropped, unless its call is out.
            holds = last.phase is not Phase.DECIDED or rule.can_take(last.action)
            return Outlook(last.action if holds else action, Mode.ENFORCES, last.detail or "under way")
        if last.state is ActionState.BLOCKED:
            return Outlook(action, Mode.BLOCKED, last.detail)
        if last.state is ActionState.FAILED:
            return Outlook(action, Mode.BLOCKED, f"{last.action} failed: {last.detail}")
        if last.action != action:
            return Outlook(action, Mode.DONE, f"the rule has fired already, with the action {last.action}")
        return Outlook(action, Mode.DONE)


def _continued(old: Violation | None, new: Violation) -> Violation:
    """The old one if it still tells the truth, and else the new one with the old beginning if that holds."""
    if old is None or (old.episode, old.clock, old.limit) != (new.episode, new.clock, new.limit):
        return new
    if old.rate == new.rate:
        if abs(old.seconds + old.rate * (new.read_at - old.read_at) - new.seconds) > _DRIFT_SECONDS:
            return new
        if old.sentence == new.sentence:
            return old
    return replace(new, since=old.since)
