"""Deciding to make room: a periodic pass over the waiting jobs, one of them in each step of the cycle.

The rule says which running jobs may be victims, and `schedd/slots.py` which of their slots would do. Each
victim then has an action of its own, but they stand or fall together, and one call serves them all. A waiting
job for which there is no room is told why in a `no_room` row, and is tried again a little later.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from msgspec import Struct

from condor_ledger.enforce.live_queue import Confirmation, LiveQueue
from condor_ledger.enforce.next_move import Answer, CallResult, Order
from condor_ledger.pacing import Pace
from condor_ledger.record.model import Job, State
from condor_ledger.record.observations import JobStatus
from condor_ledger.rules import make_room
from condor_ledger.rules.decisions import Action, ActionState, Decision, Phase
from condor_ledger.rules.engine import Engine
from condor_ledger.rules.rule import Rule
from condor_ledger.schedd.client import ScheddClient, ScheddUnavailable
from condor_ledger.schedd.messages import MOVED_ON, Room
from condor_ledger.schedd.slots import parent_of
from condor_ledger.text import listed

_PACE = Pace(rest_per_working_second=10, shortest_rest=make_room.SHORTEST_REST_SECONDS, longest_rest=60)
_WAITING_JOBS_PER_PASS = 20
_SLOTS_ASKED_ABOUT = 2000
# A waiting job for which there was no room steps aside for this long, so that those behind it get a turn.
# A victim that the queue did not confirm does so too.
_NO_MATCH_SECONDS = 15
# After a hand-over, the collector goes on showing the host's free resources as they were.
_AD_LAG_SECONDS = 10
_LET_DOWN = {ActionState.BLOCKED: "was blocked", ActionState.FAILED: "failed"}
_UNITS = {"Cpus": "cores", "Memory": "MB of memory", "Disk": "KB of disk"}


class Pairing(Struct):
    rule: Rule
    waiting: str  # the job's key
    slots: dict[str, str] = {}  # by the key of each victim
    no_room: tuple[str, str] | None = None  # a name for the reason, and its words

    @property
    def keys(self) -> list[str]:
        return [self.waiting, *self.slots]


class _Try(Struct):
    at: float
    choice: int  # how many victims there were to choose from
    free: set[str] | None  # the hosts that have kept room for it since any was first seen to have some


class RoomMaker:
    def __init__(
        self, queue: LiveQueue, engine: Engine, client: ScheddClient, clock: Callable[[], float]
    ) -> None:
        self._queue, self._engine, self._client, self._clock = queue, engine, client, clock
        self._pass: Iterator[Pairing | tuple[Rule, Job, list[Job]]] | None = None
        self._worked = self._rests_until = 0.0
        self._tries: dict[tuple[str, str], _Try] = {}  # by rule and waiting job
        self._unconfirmed: dict[str, float] = {}  # by a victim's key

    def next_at(self) -> float:
        has_work = self._queue.has_schedd and any(rule.for_job for rule in self._engine.rules)
        return self._rests_until if has_work else math.inf

    async def due(self) -> Pairing | None:
        """The next waiting job, with its victims or with the reason why it has none."""
        now = self._clock()
        if now < self.next_at():
            return None
        if self._pass is None:
            self._worked, self._pass = 0, self._turns()
            jobs, recently = self._queue.jobs, now - _NO_MATCH_SECONDS
            self._tries = {k: v for k, v in self._tries.items() if k[1] in jobs and not jobs[k[1]].running}
            self._unconfirmed = {key: time for key, time in self._unconfirmed.items() if time > recently}
        turn, pairing = next(self._pass, None), None
        try:
            pairing = await self._pair(*turn) if isinstance(turn, tuple) else turn
        except ScheddUnavailable:  # the reconciler reports it
            turn = None
        self._worked += self._clock() - now
        if turn is None:
            self._rest()
        return pairing

    def decide(self, pairing: Pairing | None, confirmation: Confirmation) -> list[tuple[Job, Decision]]:
        if pairing is None or self._engine.rule(pairing.rule.name) is not pairing.rule:
            return []
        engine, rule, jobs = self._engine, pairing.rule, self._queue.jobs
        if confirmation.problem:
            self._rest()
        if (waiting := jobs.get(pairing.waiting)) is None or not confirmation.confirming(
            waiting, confirmation.at
        ):
            return []
        if pairing.no_room:
            told = make_room.no_room(engine, rule, waiting, *pairing.no_room)
            return [(waiting, told)] if told else []
        # While the queue was asked, another rule may have taken one, or HTCondor moved it to another slot.
        still_there = make_room.slots_of(
            engine, rule, filter(None, map(jobs.get, pairing.slots)), confirmation.at
        )
        victims = [job for slot, job, _ in still_there if pairing.slots[job.key] == slot]
        victims = [job for job in victims if confirmed_decisions(engine, rule, waiting, [job], confirmation)]
        if missing := pairing.slots.keys() - {job.key for job in victims}:
            self._unconfirmed |= dict.fromkeys(missing, confirmation.at)
            return []
        return list(
            zip(victims, confirmed_decisions(engine, rule, waiting, victims, confirmation), strict=True)
        )

    def _rest(self) -> None:
        self._rests_until = self._clock() + _PACE.rest_after(self._worked)
        self._pass = None

    def _turns(self) -> Iterator[Pairing | tuple[Rule, Job, list[Job]]]:
        for rule in self._engine.rules:
            yield from islice(self._turns_of(rule), _WAITING_JOBS_PER_PASS if rule.for_job else 0)

    def _turns_of(self, rule: Rule) -> Iterator[Pairing | tuple[Rule, Job, list[Job]]]:
        """A job that has stepped aside goes last, and only if it has more victims to choose from now."""
        engine, now, again, without = self._engine, self._clock(), [], []
        local = [job for job in self._queue.jobs.values() if job.queued_at is not None]
        for waiting, victims, paired in make_room.turns(engine, rule, local, now):
            tried = self._tries.get((rule.name, waiting.key))
            if not victims:
                without.append((waiting, paired))
            elif tried is None:
                yield rule, waiting, victims
            elif len(victims) > tried.choice or now - tried.at >= _NO_MATCH_SECONDS:
                again.append((tried.at, waiting, victims))
        yield from ((rule, *turn[1:]) for turn in sorted(again, key=lambda turn: turn[0]))
        # Only the front of the line, or a long queue would fill the audit trail.
        reasons = [
            (waiting, make_room.why_no_victim(engine, rule, paired, now))
            for waiting, paired in without[:_WAITING_JOBS_PER_PASS]
        ]
        for waiting, reason in [*reasons, *self._let_down(rule)]:
            if make_room.no_room(engine, rule, waiting, *reason):
                yield Pairing(rule, waiting.key, no_room=reason)

    def _let_down(self, rule: Rule) -> Iterator[tuple[Job, tuple[str, str]]]:
        """The jobs that still wait as their hand-over was blocked or has failed."""
        for action in self._engine.memory.hand_overs():
            job = self._queue.jobs.get(action.for_job_key or "")
            waits = job is not None and job.state is State.IDLE and job.state_since <= action.decided_at
            if job and waits and action.rule == rule.name and action.state in _LET_DOWN:
                yield job, (action.state, f"the hand-over {_LET_DOWN[action.state]}: {action.detail}")

    async def _pair(self, rule: Rule, waiting: Job, victims: list[Job]) -> Pairing | None:
        offers, left_out = self._offers(rule, victims)
        costs = {slot: cost for slot, (_, cost) in offers.items()}
        found = await self._client.find_room(waiting.cluster, waiting.proc, costs) if costs else Room()
        # Room that lasts is the negotiator's to give. Once it has gone to others, none is awaited.
        last = self._tries.get((rule.name, waiting.key))
        free = (set(found.free) or None) if not last or last.free is None else last.free & set(found.free)
        if offers:
            self._tries[rule.name, waiting.key] = _Try(self._clock(), len(victims) - left_out, free)
        if found.slots and not free:
            return Pairing(rule, waiting.key, {offers[slot][0].key: slot for slot in found.slots})
        reason = None if left_out or (found.free and not free) else _why_no_room(found, free)
        is_news = reason and make_room.no_room(self._engine, rule, waiting, *reason)
        return Pairing(rule, waiting.key, no_room=reason) if is_news else None

    def _offers(self, rule: Rule, victims: list[Job]) -> tuple[dict[str, tuple[Job, float]], int]:
        """By slot, for whole hosts; and how many are left out just for the moment."""
        now, changing = self._clock(), self._changing_hosts()
        by_host: defaultdict[str, dict[str, tuple[Job, float]]] = defaultdict(dict)
        left_out = 0
        for slot, job, cost in make_room.slots_of(self._engine, rule, victims, now):
            if job.key in self._unconfirmed or parent_of(slot) in changing:
                left_out += 1
            else:
                by_host[parent_of(slot)][slot] = job, cost
        offers: dict[str, tuple[Job, float]] = {}
        for slots in by_host.values():  # the host with the cheapest victim first
            if len(offers) < _SLOTS_ASKED_ABOUT:
                offers |= slots
        return offers, left_out

    def _changing_hosts(self) -> set[str]:
        """Two hand-overs on one host would both count on its free resources."""
        recently = self._clock() - _AD_LAG_SECONDS
        return {
            parent_of(attempt.slot)
            for action in self._engine.memory.hand_overs()
            if action.finished_at is None or (action.accepted and action.finished_at > recently)
            if (job := self._queue.jobs.get(action.job_key))
            for attempt in job.attempts
            if attempt.slot and job.attempt_key(attempt) == action.attempt_key
        }


def _why_no_room(found: Room, free: set[str] | None) -> tuple[str, str] | None:
    if free:
        return "free", (
            f"{_host(min(free))} has room for it already, so it waits for something else, such as the "
            "negotiator, a quota or a concurrency limit; `condor_q -better-analyze` may tell"
        )
    if found.too_small:
        host, lacking = min(
            found.too_small.items(), key=lambda item: sum(1 - has / asked for _, asked, has in item[1])
        )
        asked = listed(f"{amount:,.0f} {_UNITS.get(name, name)}" for name, amount, _ in lacking)
        most = listed(f"{amount:,.0f}" for _, _, amount in lacking)
        return "too small", (
            f"it asks for {asked}, and the nearest host, {_host(host)}, would have {most} "
            "without all the jobs that may be displaced there"
        )
    if found.unsuitable:
        return "unsuitable", (
            "its requirements, or the hosts' START, rule out every host on which jobs may be displaced"
        )
    if found.static:
        return "static", "the jobs that may be displaced have static slots, which condor_now cannot hand over"
    if found.unknown:
        return "unknown", "this pool's collector does not list the slots of the jobs that may be displaced"
    return None  # the job has left the queue


def _host(slot: str) -> str:
    return slot.rpartition("@")[2]


def confirmed_decisions(
    engine: Engine, rule: Rule, waiting: Job, victims: Sequence[Job], confirmation: Confirmation
) -> list[Decision]:
    """One for each victim, if they hold for all the jobs as the logs and the queue have them this moment."""
    views = [
        engine.view(job, confirmation.at, ad.attributes)
        for job in (waiting, *victims)
        if (ad := confirmation.confirming(job, confirmation.at))
        and (job is waiting or ad.status == JobStatus.RUNNING)
    ]
    return make_room.decide(engine, rule, views[0], views[1:]) if len(views) > len(victims) else []


def by_call(due: Iterable[Action], pending: Iterable[Action]) -> list[list[Action]]:
    """Each action alone, but the victims of one waiting job together, also those that are not due."""
    groups = {action.for_job_key or action.action_id: [action] for action in due}
    for action in pending if any(isinstance(key, str) for key in groups) else ():
        if (group := groups.get(action.for_job_key or "")) and action not in group:
            group.append(action)
    return [sorted(group, key=lambda action: action.action_id) for group in groups.values()]


def all_or_none(group: Sequence[Action], moves: Sequence[Order | Answer]) -> Sequence[Order | Answer]:
    """Either every move is an order, or none is."""
    answers = [move for move in moves if isinstance(move, Answer)]
    if not answers:
        return moves
    results = {answer.result for answer in answers}
    if results & {CallResult.ACCEPTED, CallResult.DONE} or any(
        each.phase is Phase.ACCEPTED for each in group
    ):
        shared = Answer(CallResult.ACCEPTED)  # the call has arrived, and the others are still winding down
    else:
        shared = Answer(CallResult.STALE, MOVED_ON) if CallResult.STALE in results else answers[0]
    return [move if isinstance(move, Answer) else shared for move in moves]
