"""Which running jobs could make room for which waiting ones, and the words for when none can."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from condor_ledger.durations import format_duration
from condor_ledger.record.model import Job, State
from condor_ledger.rules.clocks import spell_of
from condor_ledger.rules.decisions import NO_ROOM, ActionState, Decision
from condor_ledger.rules.engine import Engine
from condor_ledger.rules.facts import JobView
from condor_ledger.rules.rule import Rule
from condor_ledger.rules.work import unsaved_seconds

SHORTEST_REST_SECONDS = 2  # between two passes
_TAKEN_BY_CONDOR_NOW = (None, "vanilla")  # container jobs are vanilla ones to the schedd


def pairings(
    engine: Engine, rule: Rule, jobs: Collection[Job], now: float
) -> Iterator[tuple[Job, list[Job]]]:
    """The turns in which there are victims."""
    return ((waiting, victims) for waiting, victims, _ in turns(engine, rule, jobs, now) if victims)


def turns(
    engine: Engine, rule: Rule, jobs: Collection[Job], now: float
) -> Iterator[tuple[Job, list[Job], list[Job]]]:
    """One pass: each waiting job, the longest first, with the jobs that may be its victims now, the least
    unsaved work first, and all that `for_job` pairs it with.

    Remember each decision before asking for the next job.
    """
    views = [engine.view(job, now) for job in jobs if job.trusted and job.universe in _TAKEN_BY_CONDOR_NOW]
    waiting = [view for view in views if has_waited(rule, view)]
    waiting = [view for view in waiting if not engine.memory.is_served(view.job, enforce=rule.enforce)]
    if not waiting or rule.for_job is None or not _any_pair_passes(rule, waiting, views):
        return
    running = sorted((view for view in views if view.job.running), key=lambda v: (_unsaved(v), v.job.key))
    victims = {view.job.key for view in running if may_be_victim(engine, rule, view)}
    # Jobs that look alike to `for_job` share the answer.
    by_values: dict[tuple[object, ...], tuple[list[Job], list[Job]]] = {}
    for view in sorted(waiting, key=lambda view: (view.job.state_since, view.job.cluster, view.job.proc)):
        values = tuple(map(view.my, rule.for_job.my_names))
        if values not in by_values:
            paired = [other.job for other in running if rule.serves(view, other)]
            by_values[values] = [job for job in paired if job.key in victims], paired
        if by_values[values][1]:
            yield view.job, *by_values[values]


def slots_of(
    engine: Engine, rule: Rule, victims: Iterable[Job], now: float
) -> Iterator[tuple[str, Job, float]]:
    """The slots of those that may still be victims, each with the core-seconds that it would lose."""
    for job in victims:
        if job.running and job.running.slot and may_be_victim(engine, rule, view := engine.view(job, now)):
            yield job.running.slot, job, _unsaved(view)


def _any_pair_passes(rule: Rule, waiting: list[JobView], views: list[JobView]) -> bool:
    """Most passes end here: trying `for_job` on each kind of job costs far less than judging victims."""
    assert rule.for_job is not None
    idle = {tuple(map(view.my, rule.for_job.my_names)): view for view in waiting}
    running = {tuple(map(view.my, rule.for_job.target_names)): view for view in views if view.job.running}
    return any(rule.serves(one, other) for one in idle.values() for other in running.values())


def has_waited(rule: Rule, view: JobView) -> bool:
    job = view.job
    return (
        job.state is State.IDLE
        and view.now - job.state_since >= rule.waited_seconds
        and rule.has_attributes(view)
    )


def may_be_victim(engine: Engine, rule: Rule, view: JobView) -> bool:
    job = view.job
    if job.running is None or job.running.slot is None or rule.awaits_next_slot(rule.action, view):
        return False
    # For one job that is suspended or sends its output, condor_now refuses the whole call.
    if job.state is State.SUSPENDED or job.running.transferring_since is not None:
        return False
    if (breach := engine.breach(rule, view)) is None:
        return False
    winding_down = any(action.state is ActionState.PENDING for action in engine.memory.of(job.key))
    return not winding_down and engine.is_open(rule, view, breach.episode)


def decide(engine: Engine, rule: Rule, waiting: JobView, victims: Sequence[JobView]) -> list[Decision]:
    """One for each victim, or none at all: some of the slots are of no use."""
    breaches = [engine.breach(rule, victim) for victim in victims if rule.serves(waiting, victim)]
    if not has_waited(rule, waiting) or len(breaches) < len(victims) or None in breaches:
        return []
    job = waiting.job
    need = f"job {job.job_id} has waited {format_duration(waiting.now - job.state_since)}"
    if len(victims) > 1:
        need += f" and needs the slots of {len(victims)} jobs"
    return [
        Decision(
            rule.name, rule.action, each.episode, f"{each.explanation}, and {need}", rule.enforce, job.key
        )
        for each in filter(None, breaches)
    ]


def why_no_victim(engine: Engine, rule: Rule, paired: Sequence[Job], now: float) -> tuple[str, str]:
    """A name for the reason, and its words."""
    if rule.clock and all(rule.limit_for(engine.view(job, now)) is None for job in paired):
        return "no limit", (
            f"the rule's limit, {rule.settings.limit}, is undefined for every job that could make way, "
            "so none of them is ever displaced"
        )
    return "too early", "the rule does not yet allow any of the jobs that could make way to be displaced"


def no_room(engine: Engine, rule: Rule, waiting: Job, reason: str, words: str) -> Decision | None:
    """None if that reason has been given in this spell of waiting."""
    episode = f"{spell_of(waiting)} {reason}"
    if any(
        (action.rule, action.action) == (rule.name, NO_ROOM)
        and action.episode.endswith(f" {reason}")
        and action.decided_at >= waiting.state_since
        for action in engine.memory.of(waiting.key)
    ):
        return None
    return Decision(
        rule.name, NO_ROOM, episode, f"{rule.name}: no room is made for the job: {words}", rule.enforce
    )


def _unsaved(view: JobView) -> float:
    attempt = view.job.running
    return 0 if attempt is None else unsaved_seconds(attempt, view.now) * (attempt.cpus or 1)
