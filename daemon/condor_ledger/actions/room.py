"""The `make_room` action: a periodic pass that pairs jobs, and the call to condor_now."""

import asyncio
from asyncio.subprocess import DEVNULL, PIPE, STDOUT
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from condor_ledger.actions.audit import PAUSED, Audit
from condor_ledger.actions.context import Context
from condor_ledger.actions.episodes import confirms
from condor_ledger.actions.orders import Answer, Order, Result
from condor_ledger.record.model import Job
from condor_ledger.rules import room
from condor_ledger.rules.decisions import Action, Decision
from condor_ledger.rules.rule import Rule
from condor_ledger.schedd.client import ScheddUnavailable

_SHORTEST_REST_SECONDS = 2
_REST_PER_WORKING_SECOND = 10
_LONGEST_REST_SECONDS = 60
_WAITING_JOBS_PER_PASS = 20
_SLOTS_ASKED_ABOUT = 200
# A waiting job that suited no victim's slot steps aside for this long, so that those behind it get a turn.
_NO_MATCH_SECONDS = 15


class RoomMaker:
    def __init__(self, context: Context, audit: Audit) -> None:
        self._context, self._audit = context, audit
        self._served: dict[str, Action] = {}  # by the waiting job's key
        # By rule and waiting job: when it was tried, and how many victims there were to choose from.
        self._unmatched: dict[tuple[str, str], tuple[float, int]] = {}

    def take(self, actions: Sequence[Action]) -> None:
        self._served |= {action.for_job_key: action for action in actions if action.for_job_key}

    async def run(self) -> None:
        context = self._context
        while True:
            began = context.clock()
            self._served = {key: action for key, action in self._served.items() if key in context.jobs}
            self._unmatched = {
                key: tried for key, tried in self._unmatched.items() if began - tried[0] < _NO_MATCH_SECONDS
            }
            with suppress(ScheddUnavailable):  # the reconciler reports it
                for rule in context.engine.rules:
                    if rule.action == "make_room" and context.reconciler is not None:
                        await self._make_room(rule)
            rest = (context.clock() - began) * _REST_PER_WORKING_SECOND
            await asyncio.sleep(min(max(_SHORTEST_REST_SECONDS, rest), _LONGEST_REST_SECONDS))

    async def _make_room(self, rule: Rule) -> None:
        for waiting, victims in islice(self._turns(rule), _WAITING_JOBS_PER_PASS):
            if not await self._serve(rule, waiting, victims):
                self._unmatched[rule.name, waiting.key] = self._context.clock(), len(victims)

    def _turns(self, rule: Rule) -> Iterator[tuple[Job, list[Job]]]:
        """A job that has stepped aside goes last, and only if it has more victims to choose from now."""
        context, again = self._context, []
        local = [job for job in context.jobs.values() if job.queued_at is not None]
        for waiting, victims in room.pairings(context.engine, rule, local, context.clock()):
            if self._is_served(waiting, rule):
                continue
            if (tried := self._unmatched.get((rule.name, waiting.key))) is None:
                yield waiting, victims
            elif len(victims) > tried[1]:
                again.append((waiting, victims))
        yield from again

    def _is_served(self, waiting: Job, rule: Rule) -> bool:
        """One victim for each spell of waiting. A decision that went stale took none."""
        action = self._served.get(waiting.key)
        if action is None or action.decided_at < waiting.state_since:
            return False
        return self._context.engine.memory.stands(action, enforce=rule.enforce)

    async def _serve(self, rule: Rule, waiting: Job, victims: list[Job]) -> bool:
        context, engine = self._context, self._context.engine
        slots: dict[str, Job] = {}
        for job in victims:
            if (
                job.running
                and job.running.slot
                and room.may_be_victim(engine, rule, engine.view(job, context.clock()))
            ):
                slots[job.running.slot] = job
            if len(slots) == _SLOTS_ASKED_ABOUT:
                break
        if not slots:
            return False
        async with context.turn_at_schedd():
            suitable = set(await context.client.slots_for(waiting.cluster, waiting.proc, list(slots)))
        victim = next((job for slot, job in slots.items() if slot in suitable), None)
        decision = await confirmed_decision(context, rule, waiting.key, victim.key) if victim else None
        if victim is None or decision is None:
            return False
        victim = context.jobs[victim.key]
        # While the queue was asked, another rule may have taken it, or HTCondor moved it to another slot.
        is_in_place = victim.running is not None and victim.running.slot in suitable
        if is_in_place and room.may_be_victim(engine, rule, engine.view(victim, context.clock())):
            await self._audit.record([self._audit.draft(victim, decision)])
        return True


async def confirmed_decision(
    context: Context, rule: Rule, waiting_key: str, victim_key: str
) -> Decision | None:
    """The decision, if it holds for both jobs as the logs and the queue have them this moment."""
    keys = [waiting_key, victim_key]
    if len(await context.caught_up(keys)) < len(keys):
        return None
    ads, now = await context.ads_of(keys), context.clock()
    if not all(key in ads and confirms(ads[key], context.jobs[key], now) for key in keys):
        return None
    waiting, victim = (context.engine.view(context.jobs[key], now, ads[key].attributes) for key in keys)
    return room.decide(context.engine, rule, waiting, victim)


async def hand_over(context: Context, order: Order) -> Answer:
    """condor_now takes no constraint, so both jobs are checked once more just before it."""
    action = order.action
    assert order.rule is not None
    decision = await confirmed_decision(context, order.rule, action.for_job_key or "", action.job_key)
    if decision is None or decision.episode != action.episode or action.for_job_key is None:
        return Result.STALE, "one of the two jobs had moved on"
    victim = context.jobs[action.job_key]
    if victim.running is None or victim.attempt_key(victim.running) != action.attempt_key:
        return Result.STALE, "the job had left its slot"
    if context.engine.rule(action.rule) is not order.rule:
        return Result.NO_EFFECT, "the rules were reloaded meanwhile"
    if context.switches.is_paused():
        return Result.BLOCKED, PAUSED
    try:
        process = await asyncio.create_subprocess_exec(
            "condor_now",
            context.jobs[action.for_job_key].job_id,
            action.job_id,
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=STDOUT,
        )
    except OSError as error:
        return Result.FAILED, f"cannot run condor_now: {error.strerror}"
    try:
        async with asyncio.timeout(context.client.timeout):
            output, _ = await process.communicate()
    except TimeoutError:
        raise ScheddUnavailable("condor_now got no answer from the schedd") from None
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    if process.returncode:
        return Result.FAILED, f"condor_now failed: {' '.join(output.decode(errors='replace').split())[-300:]}"
    return Result.ACCEPTED, "condor_now accepted it"


def is_still_waiting(context: Context, action: Action) -> bool:
    waiting = context.jobs.get(action.for_job_key or "")
    return waiting is not None and waiting.running is None and waiting.state_since <= action.decided_at
