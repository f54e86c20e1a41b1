"""From an action's phase and what is known of its job to the next move. No I/O and no clock."""

from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from condor_ledger.durations import format_duration
from condor_ledger.enforce.episodes import confirms, guard_for, was_rescheduled
from condor_ledger.record.attributes import look_up
from condor_ledger.record.hold_kinds import hold_kind
from condor_ledger.record.hosts import place_of
from condor_ledger.record.model import Attempt, Cause, Job, Outcome, State
from condor_ledger.record.observations import WIND_DOWN_SECONDS, JobStatus
from condor_ledger.record.unread import between, unread_stretches
from condor_ledger.rules import raise_memory
from condor_ledger.rules.actions import ACTIONS, Call, ObservedResult, Stops
from condor_ledger.rules.clocks import episode_of, spell_of
from condor_ledger.rules.decisions import Action, Phase
from condor_ledger.rules.engine import Engine
from condor_ledger.rules.retry_elsewhere import Blame, hosts_to_avoid
from condor_ledger.rules.rule import Rule
from condor_ledger.schedd.guard import Guard, literal
from condor_ledger.schedd.messages import QueueAd

PAUSED = "rules are paused; `condor-ledger rules resume` goes on"
AWAITS_ATTEMPT = "the request is raised, and the next attempt is awaited"
_BY_EVENT = "confirmed by the closing event"
_MOST_CALLS = 5
_HAND_OVER_SECONDS = 120
_MATCH_SECONDS = 60  # a match that was made before an edit can start an attempt this long after it
_HOLDS_AGAINST_A_RAISE = ("memory", "job_policy", "pool_policy", "unknown")


class Order(Struct):
    """The move that makes a call."""

    action: Action
    rule: Rule | None  # None only when an avoid list outlives its rule
    job: Job
    ad: QueueAd  # fetched a moment ago
    guard: Guard
    misses: int = 0  # see `guard_for`
    avoid: list[str] | None = None  # if given, these hosts are avoided and no attempt is touched
    memory: raise_memory.Raise | None = None  # what to ask for, and whether to release the job then


class CallResult(Enum):
    WAIT = auto()  # the phase stays
    RUNNING = auto()  # so it does while a site's command runs
    ACCEPTED = auto()  # it remains to be confirmed by the closing event
    NO_EFFECT = auto()  # back to DECIDED, for another try
    MISSED = auto()  # likewise, as the guard matched no job
    DONE = auto()
    STALE = auto()
    BLOCKED = auto()
    FAILED = auto()


class Answer(NamedTuple):
    """Any other move, and what a call comes back with."""

    result: CallResult
    detail: str | None = None
    attempt: Attempt | None = None  # the one that the call ended, if it was meant for an earlier one


class Situation(Struct):
    now: float
    job: Job | None  # None once it has left the queue
    waiting: Job | None  # the job that `make_room` serves
    observed: ObservedResult
    ad: QueueAd | None = None
    obstacle: str | None = None  # why the logs and the queue cannot tell just now
    paused: bool = False
    misses: int = 0  # calls for this attempt whose guard matched no job
    call_seconds: float = 0  # how long a call can be on its way


def next_move(action: Action, seen: Situation, engine: Engine) -> Order | Answer:
    """After a crash or a failed call, what happened is found out before anything is sent again."""
    if answer := shown_by_record(action, seen):
        return answer
    if seen.obstacle:
        return Answer(CallResult.WAIT, seen.obstacle)
    status, reason = (
        (seen.ad.status, seen.ad.hold_reason or seen.ad.other_reason or "") if seen.ad else (None, "")
    )
    if action.phase is not Phase.DECIDED and ACTIONS[action.action].in_queue(action, status, reason):
        return Answer(CallResult.DONE, "confirmed by the queue")
    if action.phase is Phase.SENT and _is_raised(action, seen):
        return Answer(CallResult.ACCEPTED, AWAITS_ATTEMPT)
    if action.phase is Phase.ACCEPTED:
        return _without_closing_event(action, seen)
    if seen.job is None or seen.ad is None or not confirms(seen.ad, seen.job, seen.now):
        return _unless_events_are_lost(action, seen, "the job had moved on")
    return _last_checks(action, seen.job, seen.ad, seen, engine)


def shown_by_record(action: Action, seen: Situation) -> Answer | None:
    """The move, if it needs no query."""
    if action.phase is not Phase.DECIDED and (wanted := _raise_of(action)):
        return _by_next_attempt(action, wanted, seen)
    if action.phase is Phase.DECIDED or not ACTIONS[action.action].in_record(action, seen.job, seen.observed):
        return None
    if not _is_still_waiting(action, seen.waiting):
        return Answer(CallResult.DONE, _BY_EVENT)
    return Answer(CallResult.ACCEPTED) if action.phase is Phase.SENT else None


def is_in_episode(job: Job, action: Action) -> bool:
    if action.attempt_key is not None:
        return job.running_key == action.attempt_key
    return job.in_queue and action.episode in (episode_of(job), spell_of(job))


def _last_checks(action: Action, job: Job, ad: QueueAd, seen: Situation, engine: Engine) -> Order | Answer:
    """A pause, a reload or an event can have arrived since the decision."""
    kind, rule = ACTIONS[action.action], engine.rule(action.rule)
    view = engine.view(job, seen.now, ad.attributes)
    if not engine.still_wants(action, view):
        why = "the rule no longer applies to the job"
        if is_in_episode(job, action):
            return Answer(CallResult.STALE, why)
        return _unless_events_are_lost(action, seen, why)
    if kind.call in (Call.RELEASE, Call.RAISE_MEMORY) and ad.hold_code != job.reason_code:
        return Answer(CallResult.STALE, "the job had been held again")
    # After a rescheduling, a decision follows the job's run, but a slot cannot.
    only_avoids = rule is not None and rule.only_avoids(action.action)
    has_moved = job.running_key != action.attempt_key and not only_avoids
    if has_moved and (kind.serves_another_job or (rule and rule.awaits_next_slot(action.action, view))):
        return Answer(CallResult.STALE, "the job had left its slot")
    if has_moved and rule and rule.must_wait(action.action, view):
        return Answer(CallResult.STALE, "the job had been started again")
    if kind.restrained and seen.paused:
        return Answer(CallResult.BLOCKED, PAUSED)
    misses = 0 if has_moved else seen.misses
    if max(misses, action.tries - misses) >= _MOST_CALLS and not has_moved:
        return Answer(CallResult.FAILED, f"gave up after {action.tries} calls: {action.detail}")
    if rule and (wanted := _raise_of(action)):
        return _raise_order(action, wanted, rule, job, ad, misses)
    if only_avoids and rule and rule.blame:
        # It is right in any state, and a job that fails to start changes its state every second.
        guard = Guard(ad.cluster, ad.proc, {"Owner": look_up(ad.attributes, "Owner")})
        return Order(action, rule, job, ad, guard, avoid=_failed_hosts(job, ad, rule.blame))
    whole_run = rule is not None and rule.judges_the_run and not kind.is_step and was_rescheduled(job)
    attributes, condition = (rule.attributes, rule.condition(view, literal)) if rule else ((), None)
    guard = guard_for(ad, attributes, whole_run=whole_run, condition=condition, misses=misses)
    return Order(action, rule, job, ad, guard, misses)


def _raise_of(action: Action) -> raise_memory.Raise | None:
    return raise_memory.raise_in(action.episode) if ACTIONS[action.action].call is Call.RAISE_MEMORY else None


def _request_in(ad: QueueAd) -> int:
    return raise_memory.whole_megabytes(look_up(ad.attributes, raise_memory.REQUEST)) or 0


def _raise_order(
    action: Action, wanted: raise_memory.Raise, rule: Rule, job: Job, ad: QueueAd, misses: int
) -> Order:
    """One guard serves the edit and the release, so it allows the old request and the new one."""
    name = raise_memory.REQUEST
    wanted = wanted._replace(
        releases=wanted.releases and job.state is State.HELD, megabytes=max(wanted.megabytes, _request_in(ad))
    )
    if wanted.releases:
        guard = guard_for(
            ad, [each for each in rule.named_attributes if each.lower() != name.lower()], misses=misses
        )
    else:  # it is right in any state, and an evicted job can be back on a slot within a second
        guard = Guard(ad.cluster, ad.proc, {"Owner": look_up(ad.attributes, "Owner")})
    not_raised_further = None if misses else f"({name} > {wanted.megabytes}) =!= true"
    return Order(action, rule, job, ad, replace(guard, condition=not_raised_further), misses, memory=wanted)


def _is_raised(action: Action, seen: Situation) -> bool:
    """Whether the queue shows that nothing is left to do of a call whose answer was lost."""
    wanted, ad = _raise_of(action), seen.ad
    if wanted is None or ad is None or _request_in(ad) < wanted.megabytes:
        return False
    was_held_again = seen.job is not None and seen.job.state_since > action.decided_at
    return not wanted.releases or ad.status != JobStatus.HELD or was_held_again


def _by_next_attempt(action: Action, wanted: raise_memory.Raise, seen: Situation) -> Answer | None:
    """A raise has worked once an attempt is given the memory. The job can wait days for that."""
    observed, job, sent_at = seen.observed, seen.job, action.sent_at or 0
    opened_at = None if observed.next_tag == wanted.tag else observed.next_opened_at
    if opened_at is not None and (given := observed.next_memory_mb):
        if given >= wanted.megabytes:
            return Answer(CallResult.DONE, f"confirmed by the next attempt, which has {given:,.0f} MB")
        was_released = job is not None and any(map(action.gave, job.release_reasons))
        if action.accepted and (was_released or opened_at > sent_at + _MATCH_SECONDS):
            return Answer(
                CallResult.FAILED, f"the request was raised, but the next attempt has {given:,.0f} MB"
            )
    if not action.accepted:
        return None
    if job is None:
        return Answer(CallResult.DONE, "the request was raised; the job left with no attempt to confirm it")
    is_by_policy = hold_kind(job.reason_code, job.reason_subcode, job.reason) in _HOLDS_AGAINST_A_RAISE
    is_stuck = job.state is State.HELD and opened_at is None and is_by_policy
    if is_stuck and wanted.releases and seen.now - sent_at > WIND_DOWN_SECONDS:
        return Answer(CallResult.FAILED, f"the request was raised, but the job is held: {job.reason}")
    return Answer(CallResult.WAIT)


def _failed_hosts(job: Job, ad: QueueAd, blame: Blame) -> list[str]:
    """A shadow that never reached its starter logs no host, but the ad of the idle job has it."""
    is_unnamed = job.running is None and job.attempts[-1].host is None
    last = place_of(ad.last_slot).host if is_unnamed else None
    return [*hosts_to_avoid(job, blame), *filter(None, [last])]


def _without_closing_event(action: Action, seen: Situation) -> Answer:
    job, waited = seen.job, seen.now - (action.sent_at or 0)
    # A removed job whose log lacks the event has left the queue before it leaves the record.
    if ACTIONS[action.action].call is Call.REMOVE and seen.ad is None and job is not None:
        return Answer(CallResult.DONE, "confirmed by the queue")
    if job is not None and is_in_episode(job, action):
        if waited <= WIND_DOWN_SECONDS:
            return Answer(CallResult.WAIT)
        detail = f"the schedd accepted it, but there is no closing event after {format_duration(waited)}"
        return Answer(CallResult.FAILED, detail)
    if ACTIONS[action.action].stops is Stops.JOB:
        return _how_it_stopped(action, seen)
    if job is not None and (attempt := _vacated_instead(action, job, seen.call_seconds)):
        return Answer(CallResult.DONE, _BY_EVENT, attempt)
    if job is None or not _is_still_waiting(action, seen.waiting):
        return _unless_events_are_lost(action, seen, "the attempt ended in another way first")
    if seen.now - job.state_since > _HAND_OVER_SECONDS or waited > WIND_DOWN_SECONDS:
        return Answer(CallResult.FAILED, "the slot was freed, but the waiting job did not get it")
    return Answer(CallResult.WAIT)


def _unless_events_are_lost(action: Action, seen: Situation, why_stale: str) -> Answer:
    """A call that may have worked counts, or it could be made more often than `times` allows."""
    if ACTIONS[action.action].call is Call.REMOVE and seen.ad and seen.ad.status != JobStatus.REMOVED:
        return Answer(CallResult.STALE, why_stale)  # a removal cannot be undone
    if _lacks_events(action, seen):
        return Answer(CallResult.DONE, "the job has moved on since the call, and no log tells why")
    return Answer(CallResult.STALE, why_stale)


def _lacks_events(action: Action, seen: Situation) -> bool:
    """Whether some since the call can be in no log."""
    return bool(
        action.sent_at and seen.job and between(unread_stretches(seen.job), action.sent_at - 1, seen.now)
    )


def _how_it_stopped(action: Action, seen: Situation) -> Answer:
    """The schedd accepted a hold or a removal, and nothing shows its sentence."""
    observed = seen.observed
    if observed.state == State.COMPLETED:
        return Answer(CallResult.STALE, "the job completed first")
    wanted = State.HELD if ACTIONS[action.action].call is Call.HOLD else State.REMOVED
    # A removal that is known from the queue alone has no reason, nor has a hold that the history only counts.
    if observed.state == wanted and (
        observed.reason or (wanted is State.HELD and not _lacks_events(action, seen))
    ):
        reason = f"another reason: {observed.reason}" if observed.reason else "no reason"
        return Answer(CallResult.FAILED, f"the job was {wanted}, but with {reason}")
    return Answer(CallResult.DONE, "the schedd accepted it, and the job has moved on")


def _vacated_instead(action: Action, job: Job, call_seconds: float) -> Attempt | None:
    """The later attempt that a vacate ended, as the job was rescheduled while the call was on its way."""
    keys = [job.attempt_key(attempt) for attempt in job.attempts]
    if action.for_job_key or action.attempt_key not in keys:
        return None
    run = next(job.runs(keys.index(action.attempt_key)))
    answered_by = (action.sent_at or 0) + call_seconds
    evicted = (each for each in run[1:] if each.outcome is Outcome.EVICTED and each.cause is not Cause.HOST)
    return next((attempt for attempt in evicted if attempt.opened_at <= answered_by), None)


def _is_still_waiting(action: Action, waiting: Job | None) -> bool:
    return waiting is not None and waiting.running is None and waiting.state_since <= action.decided_at
