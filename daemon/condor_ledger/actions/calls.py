"""The actions that are calls to the schedd, and how each is seen to have worked."""

from condor_ledger.actions.context import Context
from condor_ledger.actions.orders import NO_RIGHTS, Answer, Order, Result
from condor_ledger.record.causes import LEDGER_HOLD_SUBCODE
from condor_ledger.record.model import Job, Outcome, State
from condor_ledger.record.observations import JobStatus
from condor_ledger.rules.clocks import episode_of
from condor_ledger.rules.decisions import Action
from condor_ledger.schedd.messages import Edited, JobAction, QueueAd
from condor_ledger.store.audit import Aftermath

AVOID_LIST = "LedgerAvoidHosts"
# Written as the schedd prints it. The negated form, with ?: for a missing list, matches no machine at all.
_AVOID_CLAUSE = f"stringListIMember(TARGET.Machine,MY.{AVOID_LIST}) =!= true"
_JOB_ACTIONS: dict[str, JobAction] = {"hold": "Hold", "release": "Release", "remove": "Remove"}
_NO_MATCH = (Result.NO_EFFECT, "the guard matched no job")


async def act(context: Context, order: Order) -> Answer:
    name = _JOB_ACTIONS.get(order.action.action, "Vacate")
    totals = await context.client.act(name, order.guard, order.action.explanation, LEDGER_HOLD_SUBCODE)
    if totals.success:
        return Result.ACCEPTED, "the schedd accepted it"
    if totals.permission_denied:
        return Result.FAILED, NO_RIGHTS
    return (Result.NO_EFFECT, "the schedd reported an error") if totals.error else _NO_MATCH


async def retry_elsewhere(context: Context, order: Order) -> Answer:
    """Edit first: a vacated job can be back on the same host within seconds."""
    job = order.job
    retried = {action.attempt_key for action in context.engine.memory.retries_in_force(job.key)}
    hosts = [
        host for attempt in job.attempts if job.attempt_key(attempt) in retried for host in attempt.hosts
    ]
    return (
        _refusal(await context.client.edit(order.guard, {AVOID_LIST: ",".join(dict.fromkeys(hosts))}))
        or _refusal(await context.client.require_also(order.guard, _AVOID_CLAUSE))
        or await act(context, order)
    )


async def drop_avoid_list(context: Context, order: Order) -> Answer:
    edited = await context.client.edit(order.guard, {AVOID_LIST: ""})
    return _refusal(edited) or (Result.DONE, "the edit was read back")


def _refusal(edited: Edited) -> Answer | None:
    if edited.kept:
        return None
    return (Result.FAILED, NO_RIGHTS) if edited.matched else _NO_MATCH


def closed_by_event(action: Action, job: Job | None, aftermath: Aftermath) -> bool:
    """Whether the record shows what a call that was sent should bring about."""
    ours = (aftermath.reason or "").startswith(action.explanation)
    match action.action:
        case "hold":
            return aftermath.outcome == Outcome.HELD or ours
        case "remove":
            return aftermath.state == State.REMOVED
        case "release":
            return aftermath.state != State.REMOVED and (job is None or episode_of(job) != action.episode)
        case "vacate" | "retry_elsewhere" | "make_room":
            return aftermath.outcome == Outcome.EVICTED
    return False


def shown_by_queue(action: Action, ad: QueueAd | None) -> bool:
    """A job can take minutes to wind down and log its closing event, and a followed log may lack it."""
    if action.action == "hold" and ad is not None:
        return ad.status == JobStatus.HELD and (ad.hold_reason or "").startswith(action.explanation[:60])
    if action.action == "remove":
        return action.accepted if ad is None else ad.status == JobStatus.REMOVED
    return action.action == "release" and ad is not None and ad.status != JobStatus.HELD
