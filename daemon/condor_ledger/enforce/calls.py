"""Carrying an order out. Each call comes back within the schedd's time-out; none waits for its effect."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from condor_ledger.enforce.commands import SiteCommands
from condor_ledger.enforce.episodes import guard_for
from condor_ledger.enforce.live_queue import LiveQueue
from condor_ledger.enforce.make_room import confirmed_decisions
from condor_ledger.enforce.next_move import AWAITS_ATTEMPT, PAUSED, Answer, CallResult, Order
from condor_ledger.record.fold.causes import LEDGER_HOLD_SUBCODE
from condor_ledger.record.observations import HELD_FROM_SUBMISSION, JobStatus
from condor_ledger.rules.actions import ACTIONS, Call
from condor_ledger.rules.engine import Engine
from condor_ledger.rules.facts import AVOID_LIST
from condor_ledger.rules.raise_memory import REQUEST
from condor_ledger.schedd.client import ScheddClient, ScheddUnavailable
from condor_ledger.schedd.messages import MOVED_ON, Edited, JobAction
from condor_ledger.store.switches import Switches

NO_RIGHTS = (
    "the schedd refused: this account must own the job, or be in QUEUE_SUPER_USERS and have a user record"
)
# Written as the schedd prints it. The negated form, with ?: for a missing list, matches no machine at all.
_AVOID_CLAUSE = f"stringListIMember(TARGET.Machine,MY.{AVOID_LIST}) =!= true"
_HAS_SHADOW = "ShadowBday =!= undefined"
_NO_MATCH = Answer(CallResult.MISSED, "the guard matched no job")


class Caller:
    def __init__(
        self,
        client: ScheddClient,
        commands: SiteCommands,
        queue: LiveQueue,
        engine: Engine,
        switches: Switches,
        clock: Callable[[], float],
    ) -> None:
        self._client, self._commands, self._queue = client, commands, queue
        self._engine, self._switches, self._clock = engine, switches, clock

    async def call(self, order: Order, *others: Order) -> Answer:
        """Only a hand-over has others: those of its further victims."""
        match call := ACTIONS[order.action.action].call:
            case Call.AVOID_HOSTS:
                return await self._retry_elsewhere(order)
            case Call.ALLOW_HOSTS:
                edited = await self._client.edit(order.guard, {AVOID_LIST: ""})
                return _refusal(edited) or Answer(CallResult.DONE, "the edit was read back")
            case Call.RELEASE if refusal := _past_release_limit(order, await self._client.max_releases()):
                return refusal
            case Call.RAISE_MEMORY:
                return await self._raise_memory(order)
            case Call.CONDOR_NOW:
                return await self._hand_over([order, *others])
            case Call.PROGRAM:
                view = self._engine.view(order.job, self._clock())
                return await self._commands.start(order, order.rule.sees(view) if order.rule else view)
        assert call is not None
        return await self._act(call.value, order)

    async def _act(self, name: JobAction, order: Order) -> Answer:
        if order.ad.overruled and order.ad.has_shadow and order.job.running:
            name = await self._undo_edited_status(name, order)
        totals = await self._client.act(name, order.guard, order.action.explanation, LEDGER_HOLD_SUBCODE)
        if totals.success:
            return Answer(CallResult.ACCEPTED, "the schedd accepted it")
        if totals.permission_denied:
            return Answer(CallResult.FAILED, NO_RIGHTS)
        return Answer(CallResult.NO_EFFECT, "the schedd reported an error") if totals.error else _NO_MATCH

    async def _undo_edited_status(self, name: JobAction, order: Order) -> JobAction:
        """A job runs on whatever JobStatus its owner gives it, but the schedd picks jobs by that status.

        Returns the call that stops it. A hold or a removal that the ad shows may be real, so it stays.
        """
        shown = order.ad.status
        if shown == JobStatus.HELD:
            return "Hold" if name == "Vacate" else name
        if shown == JobStatus.REMOVED:  # the schedd lets it become nothing but held
            name, status = "Remove", JobStatus.HELD
        elif shown == JobStatus.COMPLETED or (name == "Vacate" and shown != JobStatus.RUNNING):
            status = JobStatus.RUNNING
        else:
            return name
        tests = order.guard.condition, f"member(JobStatus, {{{shown:d}, {status:d}}})", _HAS_SHADOW
        guard = replace(order.guard, condition=" && ".join(filter(None, tests)))
        await self._client.edit(guard, {"JobStatus": int(status)})
        return name

    async def _retry_elsewhere(self, order: Order) -> Answer:
        """Edit first: a vacated job can be back on the same host within seconds."""
        job = order.job
        retried = {action.attempt_key for action in self._engine.memory.retries_in_force(job.key)}
        # The ad also has the hosts of retries whose rows are lost.
        hosts = [*filter(None, (order.ad.avoided_hosts or "").split(","))]
        hosts += (host for each in job.attempts if job.attempt_key(each) in retried for host in each.hosts)
        if order.avoid == []:
            return Answer(
                CallResult.FAILED, "neither the logs nor the job's ad name the host of the failures"
            )
        hosts = list(dict.fromkeys([*hosts, *(order.avoid or ())]))
        return (
            _refusal(await self._client.edit(order.guard, {AVOID_LIST: ",".join(hosts)}))
            or _refusal(await self._client.require_also(order.guard, _AVOID_CLAUSE))
            or (order.avoid and Answer(CallResult.DONE, f"the job now avoids {', '.join(hosts)}"))
            or await self._act("Vacate", order)
        )

    async def _raise_memory(self, order: Order) -> Answer:
        """Edit first, or the job could start again as it was. To repeat the edit changes nothing."""
        assert order.memory is not None
        releases = order.memory.releases
        if releases and (refusal := _past_release_limit(order, await self._client.max_releases())):
            return refusal
        if refusal := _refusal(await self._client.edit(order.guard, {REQUEST: order.memory.megabytes})):
            return refusal
        released = await self._act("Release", order) if releases else None
        if released is None or released.result is CallResult.ACCEPTED:
            return Answer(CallResult.ACCEPTED, AWAITS_ATTEMPT)
        # The edit stands, so the call is not taken back: the queue will tell if the job is still held.
        return released if released.result is CallResult.FAILED else Answer(CallResult.WAIT, released.detail)

    async def _hand_over(self, orders: Sequence[Order]) -> Answer:
        """All the jobs are judged once more, and the schedd checks their guards just before the call."""
        first, rule, jobs = orders[0].action, orders[0].rule, self._queue.jobs
        assert rule is not None
        assert first.for_job_key is not None
        confirmation = await self._queue.confirm([first.for_job_key, *(each.job.key for each in orders)])
        if confirmation.problem:
            raise ScheddUnavailable(confirmation.problem)
        waiting = jobs.get(first.for_job_key)
        victims = [
            job
            for each in orders
            if (job := jobs.get(each.job.key)) and job.running_key == each.action.attempt_key
        ]
        decisions = confirmed_decisions(self._engine, rule, waiting, victims, confirmation) if waiting else []
        if [each.episode for each in decisions] != [each.action.episode for each in orders]:
            return Answer(CallResult.STALE, MOVED_ON)
        if self._engine.rule(rule.name) is not rule:
            return Answer(CallResult.NO_EFFECT, "the rules were reloaded meanwhile")
        if self._switches.is_paused():
            return Answer(CallResult.BLOCKED, PAUSED)
        # A slot cannot follow a rescheduling, so each guard pins the attempt and not the run.
        ads = [confirmation.ads[job.key] for job in victims]
        misses = orders[0].misses
        guards = {ad.slot or "": guard_for(ad, rule.attributes, misses=misses) for ad in ads}
        handed = await self._client.hand_over(
            guard_for(confirmation.ads[first.for_job_key], rule.attributes, misses=misses), guards
        )
        if handed.withheld:
            return _NO_MATCH if handed.withheld == MOVED_ON else Answer(CallResult.STALE, handed.withheld)
        if handed.error:
            return Answer(CallResult.FAILED, handed.error)
        return Answer(CallResult.ACCEPTED, "condor_now accepted it")


def _past_release_limit(order: Order, most: int | None) -> Answer | None:
    """The test that the schedd makes of condor_release, and spares a queue superuser."""
    logged = sum(hold.reason_code not in HELD_FROM_SUBMISSION for hold in order.job.hold_list)
    holds = max(order.ad.holds, logged)  # an owner can edit NumHolds
    if most is None or holds <= most:
        return None
    return Answer(
        CallResult.BLOCKED, f"SYSTEM_MAX_RELEASES is {most}, and this is the job's hold number {holds}"
    )


def _refusal(edited: Edited) -> Answer | None:
    if edited.kept:
        return None
    return Answer(CallResult.FAILED, NO_RIGHTS) if edited.matched else _NO_MATCH
