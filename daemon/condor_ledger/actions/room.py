"""Deciding to make room: a periodic pass over the waiting jobs, one of them in each step of the cycle."""

import math
from collections.abc import Callable, Iterator
from itertools import islice

from msgspec import Struct

from condor_ledger.actions.evidence import Evidence, LiveQueue
from condor_ledger.record.model import Job
from condor_ledger.rules import room
from condor_ledger.rules.decisions import Decision
from condor_ledger.rules.engine import Engine
from condor_ledger.rules.rule import Rule
from condor_ledger.schedd.client import ScheddClient, ScheddUnavailable

_REST_PER_WORKING_SECOND = 10
_LONGEST_REST_SECONDS = 60
_WAITING_JOBS_PER_PASS = 20
_SLOTS_ASKED_ABOUT = 200
# A waiting job that suited no victim's slot steps aside for this long, so that those behind it get a turn.
_NO_MATCH_SECONDS = 15


class Pairing(Struct):
    rule: Rule
    keys: tuple[str, str]  # of the waiting job and of its victim
    suitable: set[str]  # the slots that would take the waiting job
    choice: int  # how many victims there were to choose from


class RoomMaker:
    def __init__(
        self, queue: LiveQueue, engine: Engine, client: ScheddClient, clock: Callable[[], float]
    ) -> None:
        self._queue, self._engine, self._client, self._clock = queue, engine, client, clock
        self._pass: Iterator[tuple[Rule, Job, list[Job]]] | None = None
        self._worked = self._rests_until = 0.0
        # By rule and waiting job: when it was tried, and how many victims there were to choose from.
        self._unmatched: dict[tuple[str, str], tuple[float, int]] = {}

    def next_at(self) -> float:
        has_work = self._queue.has_schedd and any(rule.for_job for rule in self._engine.rules)
        return self._rests_until if has_work else math.inf

    async def due(self) -> Pairing | None:
        """The next waiting job, with the best victim whose slot suits it."""
        now = self._clock()
        if now < self.next_at():
            return None
        if self._pass is None:
            self._worked, self._pass = 0, self._turns()
            self._unmatched = {
                key: tried for key, tried in self._unmatched.items() if now - tried[0] < _NO_MATCH_SECONDS
            }
        turn, pairing = next(self._pass, None), None
        try:
            pairing = await self._pair(*turn) if turn else None
        except ScheddUnavailable:  # the reconciler reports it
            turn = None
        self._worked += self._clock() - now
        if turn is None:
            self._rest()
        return pairing

    def decide(self, pairing: Pairing | None, evidence: Evidence) -> list[tuple[Job, Decision]]:
        if pairing is None or self._engine.rule(pairing.rule.name) is not pairing.rule:
            return []
        engine, rule = self._engine, pairing.rule
        waiting, victim = map(self._queue.jobs.get, pairing.keys)
        decision = confirmed_decision(engine, rule, waiting, victim, evidence)
        if evidence.problem:
            self._rest()
        elif victim is None or decision is None:
            self._unmatched[rule.name, pairing.keys[0]] = evidence.at, pairing.choice
        # While the queue was asked, another rule may have taken it, or HTCondor moved it to another slot.
        elif pairing.suitable & dict(room.slots_of(engine, rule, [victim], evidence.at)).keys():
            return [(victim, decision)]
        return []

    def _rest(self) -> None:
        rest = self._worked * _REST_PER_WORKING_SECOND
        self._rests_until = self._clock() + min(max(room.SHORTEST_REST_SECONDS, rest), _LONGEST_REST_SECONDS)
        self._pass = None

    def _turns(self) -> Iterator[tuple[Rule, Job, list[Job]]]:
        for rule in self._engine.rules:
            for waiting, victims in islice(
                self._turns_of(rule), _WAITING_JOBS_PER_PASS if rule.for_job else 0
            ):
                yield rule, waiting, victims

    def _turns_of(self, rule: Rule) -> Iterator[tuple[Job, list[Job]]]:
        """A job that has stepped aside goes last, and only if it has more victims to choose from now."""
        again = []
        local = [job for job in self._queue.jobs.values() if job.queued_at is not None]
        for waiting, victims in room.pairings(self._engine, rule, local, self._clock()):
            if (tried := self._unmatched.get((rule.name, waiting.key))) is None:
                yield waiting, victims
            elif len(victims) > tried[1]:
                again.append((waiting, victims))
        yield from again

    async def _pair(self, rule: Rule, waiting: Job, victims: list[Job]) -> Pairing | None:
        slots = dict(islice(room.slots_of(self._engine, rule, victims, self._clock()), _SLOTS_ASKED_ABOUT))
        suitable = await self._client.slots_for(waiting.cluster, waiting.proc, list(slots)) if slots else []
        if victim := next((job for slot, job in slots.items() if slot in suitable), None):
            return Pairing(rule, (waiting.key, victim.key), set(suitable), len(victims))
        self._unmatched[rule.name, waiting.key] = self._clock(), len(victims)
        return None


def confirmed_decision(
    engine: Engine, rule: Rule, waiting: Job | None, victim: Job | None, evidence: Evidence
) -> Decision | None:
    """The decision, if it holds for both jobs as the logs and the queue have them this moment."""
    views = [
        engine.view(job, evidence.at, ad.attributes)
        for job in (waiting, victim)
        if job and (ad := evidence.confirming(job, evidence.at))
    ]
    return room.decide(engine, rule, *views) if len(views) == 2 else None
