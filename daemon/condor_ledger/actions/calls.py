"""Carrying an order out. Each call comes back within the schedd's time-out; none waits for its effect."""

import asyncio
from asyncio.subprocess import DEVNULL, PIPE, STDOUT
from collections.abc import Callable
from contextlib import suppress

from condor_ledger.actions.commands import Commands
from condor_ledger.actions.evidence import LiveQueue
from condor_ledger.actions.moves import PAUSED, Answer, Order, Result
from condor_ledger.actions.room import confirmed_decision
from condor_ledger.record.causes import LEDGER_HOLD_SUBCODE
from condor_ledger.rules.actions import ACTIONS, Call
from condor_ledger.rules.engine import Engine
from condor_ledger.schedd.client import ScheddClient, ScheddUnavailable
from condor_ledger.schedd.messages import Edited, JobAction
from condor_ledger.store.switches import Switches

AVOID_LIST = "LedgerAvoidHosts"
NO_RIGHTS = (
    "the schedd refused: this account must own the job, or be in QUEUE_SUPER_USERS and have a user record"
)
# Written as the schedd prints it. The negated form, with ?: for a missing list, matches no machine at all.
_AVOID_CLAUSE = f"stringListIMember(TARGET.Machine,MY.{AVOID_LIST}) =!= true"
_NO_MATCH = Answer(Result.NO_EFFECT, "the guard matched no job")


class Caller:
    def __init__(
        self,
        client: ScheddClient,
        commands: Commands,
        queue: LiveQueue,
        engine: Engine,
        switches: Switches,
        clock: Callable[[], float],
    ) -> None:
        self._client, self._commands, self._queue = client, commands, queue
        self._engine, self._switches, self._clock = engine, switches, clock

    async def call(self, order: Order) -> Answer:
        match call := ACTIONS[order.action.action].call:
            case Call.AVOID_HOSTS:
                return await self._retry_elsewhere(order)
            case Call.ALLOW_HOSTS:
                edited = await self._client.edit(order.guard, {AVOID_LIST: ""})
                return _refusal(edited) or Answer(Result.DONE, "the edit was read back")
            case Call.CONDOR_NOW:
                return await self._hand_over(order)
            case Call.PROGRAM:
                return await self._commands.start(order, self._engine.view(order.job, self._clock()))
        assert call is not None
        return await self._act(call.value, order)

    async def _act(self, name: JobAction, order: Order) -> Answer:
        totals = await self._client.act(name, order.guard, order.action.explanation, LEDGER_HOLD_SUBCODE)
        if totals.success:
            return Answer(Result.ACCEPTED, "the schedd accepted it")
        if totals.permission_denied:
            return Answer(Result.FAILED, NO_RIGHTS)
        return Answer(Result.NO_EFFECT, "the schedd reported an error") if totals.error else _NO_MATCH

    async def _retry_elsewhere(self, order: Order) -> Answer:
        """Edit first: a vacated job can be back on the same host within seconds."""
        job = order.job
        retried = {action.attempt_key for action in self._engine.memory.retries_in_force(job.key)}
        # The ad also has the hosts of retries whose rows are lost.
        hosts = [*filter(None, (order.ad.avoided_hosts or "").split(","))]
        hosts += (host for each in job.attempts if job.attempt_key(each) in retried for host in each.hosts)
        return (
            _refusal(await self._client.edit(order.guard, {AVOID_LIST: ",".join(dict.fromkeys(hosts))}))
            or _refusal(await self._client.require_also(order.guard, _AVOID_CLAUSE))
            or await self._act("Vacate", order)
        )

    async def _hand_over(self, order: Order) -> Answer:
        """condor_now takes no constraint, so both jobs are checked once more just before it."""
        action, jobs = order.action, self._queue.jobs
        assert order.rule is not None
        assert action.for_job_key is not None
        evidence = await self._queue.confirm([action.for_job_key, action.job_key])
        if evidence.problem:
            raise ScheddUnavailable(evidence.problem)
        waiting, victim = jobs.get(action.for_job_key), jobs.get(action.job_key)
        decision = confirmed_decision(self._engine, order.rule, waiting, victim, evidence)
        if waiting is None or victim is None or decision is None or decision.episode != action.episode:
            return Answer(Result.STALE, "one of the two jobs had moved on")
        if victim.running_key != action.attempt_key:
            return Answer(Result.STALE, "the job had left its slot")
        if self._engine.rule(action.rule) is not order.rule:
            return Answer(Result.NO_EFFECT, "the rules were reloaded meanwhile")
        if self._switches.is_paused():
            return Answer(Result.BLOCKED, PAUSED)
        return await _condor_now(waiting.job_id, victim.job_id, self._client.timeout)


async def _condor_now(waiting_id: str, victim_id: str, timeout: float) -> Answer:
    try:
        process = await asyncio.create_subprocess_exec(
            "condor_now", waiting_id, victim_id, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT
        )
    except OSError as error:
        return Answer(Result.FAILED, f"cannot run condor_now: {error.strerror}")
    try:
        async with asyncio.timeout(timeout):
            output, _ = await process.communicate()
    except TimeoutError:
        raise ScheddUnavailable("condor_now got no answer from the schedd") from None
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    if process.returncode:
        said = " ".join(output.decode(errors="replace").split())[-300:]
        return Answer(Result.FAILED, f"condor_now failed: {said}")
    return Answer(Result.ACCEPTED, "condor_now accepted it")


def _refusal(edited: Edited) -> Answer | None:
    if edited.kept:
        return None
    return Answer(Result.FAILED, NO_RIGHTS) if edited.matched else _NO_MATCH
