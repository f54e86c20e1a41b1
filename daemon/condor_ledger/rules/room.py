"""Which running jobs could make room for which waiting ones."""

from collections.abc import Collection, Iterable, Iterator

from condor_ledger.durations import format_duration
from condor_ledger.record.model import Job, State
from condor_ledger.rules.decisions import ActionState, Decision
from condor_ledger.rules.engine import Engine
from condor_ledger.rules.facts import View
from condor_ledger.rules.rule import Rule
from condor_ledger.rules.work import unsaved_seconds

SHORTEST_REST_SECONDS = 2  # between two passes
_NOT_ON_EXECUTE_HOSTS = ("scheduler", "local", "grid", "parallel")


def pairings(
    engine: Engine, rule: Rule, jobs: Collection[Job], now: float
) -> Iterator[tuple[Job, list[Job]]]:
    """One pass: each waiting job, the longest first, with its victims, the least unsaved work first.

    Remember each decision before asking for the next job.
    """
    views = [
        engine.view(job, now) for job in jobs if job.trusted and job.universe not in _NOT_ON_EXECUTE_HOSTS
    ]
    waiting = [view for view in views if has_waited(rule, view)]
    waiting = [view for view in waiting if not engine.memory.is_served(view.job, enforce=rule.enforce)]
    if not waiting or rule.for_job is None or not _any_pair_passes(rule, waiting, views):
        return
    victims = [view for view in views if may_be_victim(engine, rule, view)]
    victims.sort(key=lambda view: (_unsaved(view), view.job.key))
    by_values: dict[tuple[object, ...], list[Job]] = {}  # jobs that look alike to `for_job` share the answer
    for view in sorted(waiting, key=lambda view: (view.job.state_since, view.job.cluster, view.job.proc)):
        values = tuple(map(view.my, rule.for_job.my_names))
        if values not in by_values:
            by_values[values] = [victim.job for victim in victims if rule.serves(view, victim)]
        if by_values[values]:
            yield view.job, by_values[values]


def slots_of(engine: Engine, rule: Rule, victims: Iterable[Job], now: float) -> Iterator[tuple[str, Job]]:
    """The slots of those that may still be victims."""
    for job in victims:
        if job.running and job.running.slot and may_be_victim(engine, rule, engine.view(job, now)):
            yield job.running.slot, job


def _any_pair_passes(rule: Rule, waiting: list[View], views: list[View]) -> bool:
    """Most passes end here: trying `for_job` on each kind of job costs far less than judging victims."""
    assert rule.for_job is not None
    idle = {tuple(map(view.my, rule.for_job.my_names)): view for view in waiting}
    running = {tuple(map(view.my, rule.for_job.target_names)): view for view in views if view.job.running}
    return any(rule.serves(one, other) for one in idle.values() for other in running.values())


def has_waited(rule: Rule, view: View) -> bool:
    job = view.job
    return (
        job.state is State.IDLE
        and view.now - job.state_since >= rule.waited_seconds
        and all(map(view.has_fetched, rule.attributes))
    )


def may_be_victim(engine: Engine, rule: Rule, view: View) -> bool:
    job = view.job
    if job.running is None or job.running.slot is None or rule.awaits_next_slot(rule.action, view):
        return False
    if (offence := engine.offence(rule, view)) is None:
        return False
    winding_down = any(action.state is ActionState.PENDING for action in engine.memory.of(job.key))
    return not winding_down and engine.is_open(rule, view, offence.episode)


def decide(engine: Engine, rule: Rule, waiting: View, victim: View) -> Decision | None:
    if not (has_waited(rule, waiting) and rule.serves(waiting, victim)):
        return None
    if (offence := engine.offence(rule, victim)) is None:
        return None
    waited = format_duration(waiting.now - waiting.job.state_since)
    explanation = f"{offence.explanation}, and job {waiting.job.job_id} has waited {waited}"
    return Decision(rule.name, rule.action, offence.episode, explanation, rule.enforce, waiting.job.key)


def _unsaved(view: View) -> float:
    attempt = view.job.running
    return 0 if attempt is None else unsaved_seconds(attempt, view.now) * (attempt.cpus or 1)
