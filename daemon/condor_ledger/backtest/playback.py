"""One job, moved through its events as the daemon would have seen it."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field

from condor_ledger.backtest.diagnostics import Diagnostic
from condor_ledger.backtest.job_events import JobEvents
from condor_ledger.record.attributes import look_up, spelling_in
from condor_ledger.record.carried import Carried
from condor_ledger.record.fold.attempts import settle, settles_at
from condor_ledger.record.fold.dispatch import fold
from condor_ledger.record.model import Outcome

_MANY_ATTEMPTS = 8  # for fewer, carrying sums forward costs more than it saves


@dataclass
class RuleState:
    """What one rule has made of the job so far."""

    was_hit: bool = False
    exempt: bool = False
    is_over: bool = False  # it was held or removed, so the rest of its life would not have happened
    vacated: str | None = None  # the run whose rest would not have
    looked_at: float | None = None  # since the job last changed
    look_again_at: float = math.inf
    diagnostics: dict[Diagnostic, str] = field(default_factory=dict)


class Playback:
    def __init__(
        self, job_events: JobEvents, recorded_from: dict[str, int], bare_names: Collection[str]
    ) -> None:
        self.job_events, self.job = job_events, job_events.beginning()
        self.rule_states: dict[str, RuleState] = {}  # by rule
        self._recorded_from, self._bare_names = recorded_from, bare_names
        self._position = 0
        if len(job_events.final.attempts) >= _MANY_ATTEMPTS:
            self.job.carried = Carried()

    @property
    def next_event_at(self) -> float:
        steps = self.job_events.steps
        return steps[self._position][0].time if self._position < len(steps) else math.inf

    @property
    def next_change_at(self) -> float:
        return min(self.next_event_at, settles_at(self.job))

    @property
    def has_vanished(self) -> bool:
        """Whether the running attempt has given its last sign of life. The schedd would not confirm it."""
        if self.job.running is None:
            return False
        final = self.job_events.final.attempts[len(self.job.attempts) - 1]
        return final.outcome is Outcome.VANISHED and self.job.running.last_seen_at >= (final.ended_at or 0)

    def advance(self, now: float) -> bool:
        """Apply all that happened up to now. False if nothing did."""
        if self.next_change_at > now:
            return False
        job, first_changed = self.job, len(self.job.attempts)
        while self.next_event_at <= now:
            event, trusted = self.job_events.steps[self._position]
            first_changed = min(first_changed, fold(job, [event], trusted=trusted))
            self._position += 1
        for index in range(first_changed, len(job.attempts)):
            job.attempts[index].tag = f"{index:x}"  # it only has to tell the job's attempts apart
        settle(job, first_changed, but_last=now < settles_at(job))
        self._note_undefined(now)
        if job.carried:
            self._note_final_attempts(job.carried, first_changed, now)
        return True

    def _note_final_attempts(self, carried: Carried, first_changed: int, now: float) -> None:
        """A later event can still revise one, but the fold then says so."""
        carried.note_change(first_changed)
        for attempt in self.job.attempts[carried.final_attempts : -2]:
            if not attempt.settled or max(attempt.ended_at or 0, attempt.alive_at) > now:
                break
            carried.final_attempts += 1

    def _note_undefined(self, now: float) -> None:
        """Leave in the job what a query of the queue would have: None for an attribute that it lacks."""
        job = self.job
        names = [name for name, since in self._recorded_from.items() if since <= now]
        if job.attempts:  # a bare name that the machine has is the machine's
            names += (
                name for name in self._bare_names if look_up(job.attempts[-1].machine, name) is not None
            )
        for name in names:
            if spelling_in(job.attributes, name) is None and name.lower() not in job.own_attributes():
                job.attributes[name] = None
