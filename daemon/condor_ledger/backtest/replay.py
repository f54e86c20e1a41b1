"""Running jobs' events through the daemon's engine in their own time, and adding up what rules would save.

A rule that makes room has to guess, as no slot ads are stored. A waiting job is taken to need the cores and
GPUs that it got in the end, or else one core. Any host is taken to suit it and to have the memory, but no
core free.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from condor_ledger.backtest.diagnostics import Coverage, Diagnostic, Why, diagnostics_of, never_recorded
from condor_ledger.backtest.hits import Hit, HitSpool
from condor_ledger.backtest.job_events import JobEvents
from condor_ledger.backtest.playback import Playback, RuleState
from condor_ledger.pacing import Pace
from condor_ledger.record.model import Attempt, Job, State
from condor_ledger.reports.window import Window
from condor_ledger.rules import make_room
from condor_ledger.rules.actions import ACTIONS, Stops
from condor_ledger.rules.clocks import episode_of
from condor_ledger.rules.deadlines import Deadlines
from condor_ledger.rules.decisions import ENDED, WARN, ActionState, Decision, action_for
from condor_ledger.rules.engine import Assessment, Engine, interest_of
from condor_ledger.rules.expressions import Fact
from condor_ledger.rules.fitting import Offer, cheapest, price
from condor_ledger.rules.raise_memory import PROVISIONED, is_of_unknown_size, shortage_of
from condor_ledger.rules.rule import Rule
from condor_ledger.rules.siblings import Siblings
from condor_ledger.rules.work import Speeds, unsaved_seconds


class Savings(NamedTuple):
    """In core-seconds."""

    saved: float = 0
    lost: float = 0  # the unsaved work that the action throws away
    assumes_one_core: bool = False


def savings_of(action: str, job: Job, job_events: JobEvents, now: float) -> Savings:
    """For an action that stops the job or its run. `job` is as it was at `now`."""
    kind = ACTIONS[action]
    first = len(job.attempts) - (job.running is not None)
    attempts = (
        next(job_events.final.runs(first), [])
        if kind.stops is Stops.RUN
        else job_events.final.attempts[first:]
    )
    lost = unsaved_seconds(job.running, now) * _cores(attempts[0]) if job.running else 0
    used = sum(_seconds_after(attempt, now, job_events.known_until) * _cores(attempt) for attempt in attempts)
    # A slot that is handed over stays as busy as it was.
    saved = used if kind.stops is Stops.JOB else 0 if kind.serves_another_job else used - lost
    return Savings(saved, lost, any(a.cpus is None and a.started_at is not None for a in attempts))


def _seconds_after(attempt: Attempt, now: float, known_until: float) -> float:
    if attempt.started_at is None:
        return 0
    end = known_until if attempt.ended_at is None else attempt.ended_at
    return max(0, end - max(now, attempt.started_at))


def _cores(attempt: Attempt) -> float:
    return 1 if attempt.cpus is None else attempt.cpus


@dataclass
class RuleTotals:
    rule: Rule
    jobs: int = 0  # those that were hit; a warning is no hit
    succeeded: int = 0
    unfinished: int = 0
    by_owners_log: int = 0  # those of them that the daemon judges by the queue alone
    actions: Counter[str] = field(default_factory=Counter)
    core_hours_saved: float = 0
    core_hours_lost: float = 0
    assumes_one_core: bool = False
    exempt: int = 0
    unjudged: int = 0
    unwatched: int = 0  # they ran, and the rule's clock needs the queue, in which no daemon saw them
    with_few_siblings: int = 0
    diagnostics: Counter[Diagnostic] = field(default_factory=Counter)  # how many jobs each is about
    examples: dict[Diagnostic, tuple[str, str]] = field(default_factory=dict)  # a job's id, and its values
    first_blocked: Hit | None = None
    blocked: int = 0

    def count_hit(self, hit: Hit, state: RuleState) -> None:
        self.actions[hit.action] += 1
        self.core_hours_saved += hit.core_hours_saved
        self.core_hours_lost += hit.core_hours_lost
        state.was_hit |= not ACTIONS[hit.action].is_step

    def count_job(self, job_events: JobEvents, state: RuleState) -> None:
        if state.was_hit:
            self.jobs += 1
            self.succeeded += job_events.succeeded
            self.unfinished += job_events.final.in_queue
            self.by_owners_log += job_events.final.vouched is not None
            return
        final, clock = job_events.final, self.rule.clock
        self.unwatched += bool(clock and clock.needs_queue and final.queued_at is None and final.hosts)
        self.exempt += state.exempt
        self.with_few_siblings += any(diagnostic.why is Why.FEW_SIBLINGS for diagnostic in state.diagnostics)
        self.unjudged += any(diagnostic.why is Why.NEVER_RECORDED for diagnostic in state.diagnostics)
        for diagnostic, values in state.diagnostics.items():
            self.diagnostics[diagnostic] += 1
            self.examples.setdefault(diagnostic, (job_events.final.job_id, values))


# A pass looks at the whole queue, so, as in the daemon, a larger one is passed over less often.
_PASS_PACE = Pace(rest_per_working_second=1, shortest_rest=make_room.SHORTEST_REST_SECONDS, longest_rest=300)
_JOBS_PER_SECOND = 5  # stands in for a measured time, so that a backtest always gives the same result


def one_pass(
    engine: Engine, queue: Sequence[Playback], now: float
) -> Iterator[tuple[Job, Playback, Decision]]:
    """Each waiting job with each of its victims. Remember each decision before asking for the next."""
    rule = engine.rules[0]
    by_schedd: defaultdict[str | None, dict[str, Playback]] = defaultdict(dict)
    for each in queue:
        by_schedd[each.job_events.schedd][each.job.key] = each
    for playbacks in by_schedd.values():
        jobs = [each.job for each in playbacks.values()]
        for waiting, victims in make_room.pairings(engine, rule, jobs, now):
            slots = make_room.slots_of(engine, rule, victims, now)
            chosen = [
                playbacks[offer.name] for offer in _cheapest(playbacks[waiting.key].job_events.final, slots)
            ]
            views = [engine.view(each.job, now) for each in chosen]
            decisions = make_room.decide(engine, rule, engine.view(waiting, now), views)
            for victim, decision in zip(chosen, decisions, strict=False):
                yield waiting, victim, decision


def _cheapest(waiting: Job, slots: Iterable[tuple[str, Job, float]]) -> list[Offer]:
    cores, gpus = next(((each.cpus, each.gpus or 0) for each in waiting.attempts if each.cpus), (1, 0))
    sizes: dict[str, tuple[float, float]] = {}
    by_host: defaultdict[str | None, list[Offer]] = defaultdict(list)
    for _, job, cost in slots:
        attempt = job.attempts[-1]
        sizes[job.key] = attempt.cpus or 1, attempt.gpus or 0
        by_host[attempt.host].append(Offer(job.key, cost, sizes[job.key]))

    def is_enough(offers: Sequence[Offer]) -> bool:
        freed = [sizes[offer.name] for offer in offers]
        return sum(size[0] for size in freed) >= cores and sum(size[1] for size in freed) >= gpus

    return min(filter(None, (cheapest(each, is_enough) for each in by_host.values())), key=price, default=[])


# For expressions that depend on the time. The second in which one turned true is then searched for.
_RECHECK_SECONDS = 60
_JUST_BEFORE = 0.001
_MOST_NAMES_KEPT = 1000


class Replay:
    """Each rule is tried alone. Jobs are too, unless a rule needs their siblings or the whole queue."""

    def __init__(self, rules: Sequence[Rule], speeds: Speeds, window: Window, spool: HitSpool | None) -> None:
        self.rule_totals = [RuleTotals(rule) for rule in rules]
        self.jobs = 0
        # With no spool only warnings are wanted, and a learned limit on its own can give none.
        self._tried = [totals for totals in self.rule_totals if spool or not _has_only_a_fact(totals.rule)]
        self.using_siblings = [totals.rule for totals in self._tried if totals.rule.uses_siblings]
        self.job_attributes: set[str] = set()
        self.machine_attributes: set[str] = set()
        self.room_pass_seconds = 0.0  # the longest time between two passes
        self._siblings = Siblings(interest_of(self.using_siblings, speeds.settings))
        self._engines = {rule.name: _enforcing(rule, speeds, self._siblings) for rule in rules}
        self.coverage, self._spool = Coverage(rules), spool
        self._since = -math.inf if window.since is None else window.since
        self._until = math.inf if window.until is None else window.until
        self._bare_names = {name for rule in rules for each in rule.expressions for name in each.bare_names}
        self._making_room = [totals for totals in self.rule_totals if totals.rule.for_job and spool]
        self._playing: dict[str, Playback] = {}
        self._deadlines = Deadlines[str]()
        self._room_pass_at = math.inf

    def add(self, jobs_of_id: Sequence[JobEvents]) -> None:
        """Until `finish`, no later call may bring a job that began before the first of these."""
        if jobs_of_id:
            is_together = self._making_room or self._siblings.interest
            self._run_until(jobs_of_id[0].final.first_seen_at if is_together else math.inf)
        for job_events in jobs_of_id:
            playback = Playback(job_events, self.coverage.recorded_from(job_events), self._bare_names)
            playback.rule_states = {name: RuleState() for name in self._engines}
            self._playing[job_events.final.key] = playback
            self._deadlines.set(job_events.final.key, playback.next_event_at)

    def finish(self) -> None:
        self._run_until(math.inf)

    def _run_until(self, time: float) -> None:
        while (now := min(self._deadlines.next_at(), self._siblings.next_at(), self._room_pass_at)) < time:
            for key in self._deadlines.pop_due(now, len(self._playing)):
                self._look_at(self._playing[key], now)
            for key in self._siblings.refresh(now):
                for rule in self.using_siblings:
                    state = self._playing[key].rule_states[rule.name]
                    state.looked_at = None  # what is due now was not due by what was known before
                self._deadlines.bring_forward(key, now)
            if self._room_pass_at <= now:
                self._make_room(now)

    def _look_at(self, playback: Playback, now: float) -> None:
        end = min(playback.job_events.known_until + _JUST_BEFORE / 2, self._until)
        if now >= end:
            self._close(playback, now)
            return
        changed = playback.advance(now)
        job, again = playback.job, playback.next_change_at
        if changed:
            self._siblings.note(job, now)
        if not job.in_queue and playback.next_event_at == math.inf:
            self._close(playback, now)
            return
        for totals in self._tried:
            state = playback.rule_states[totals.rule.name]
            if changed:
                state.looked_at = None
            if job.in_queue and _is_judged(playback, state):
                if state.looked_at is None or state.look_again_at <= now:
                    state.look_again_at = self._judge(totals, playback, now, end)
                again = min(again, state.look_again_at)
        self._deadlines.set(job.key, min(again, end))
        if self._making_room and changed:
            self._room_pass_at = min(self._room_pass_at, self._next_room_pass(now))

    def _judge(self, totals: RuleTotals, playback: Playback, now: float, end: float) -> float:
        """Returns when to look again."""
        job, engine = playback.job, self._engines[totals.rule.name]
        rule, state = engine.rules[0], playback.rule_states[totals.rule.name]
        view, assessment = engine.view(job, now), engine.assess(job, now)
        if not rule.concerns(view):
            state.exempt |= job.state in rule.states
            if rule.for_job and job.state is State.IDLE and now - job.state_since >= rule.waited_seconds:
                state.diagnostics = never_recorded(rule, view)
        elif rule.clock.read(view) if rule.clock else not rule.raises_memory or shortage_of(view):
            state.diagnostics = diagnostics_of(rule, view)
        elif rule.raises_memory and is_of_unknown_size(view):
            state.diagnostics = {Diagnostic("action", Why.NEVER_RECORDED, PROVISIONED): ""}
        decided_at, is_rechecked = now, rule.changes_with_time(job)
        if assessment.due and is_rechecked and state.looked_at is not None:
            decided_at, assessment = _first_due(engine, playback, state.looked_at, now, assessment)
        for action in assessment.ended:
            action.episode = ENDED
        for decision in assessment.due:
            self._take(totals, playback, decision, decided_at)
        if decided_at < now and _is_judged(playback, state):
            state.looked_at = decided_at
            return self._judge(totals, playback, now, end)
        state.looked_at = now
        last_chance = min(playback.next_change_at, end) - _JUST_BEFORE
        if is_rechecked and now < last_chance:
            return min(assessment.look_again_at, last_chance)
        if rule.for_job and job.state is State.IDLE and now < job.state_since + rule.waited_seconds:
            return job.state_since + rule.waited_seconds
        return assessment.look_again_at

    def _take(
        self,
        totals: RuleTotals,
        playback: Playback,
        decision: Decision,
        now: float,
        for_job_id: str | None = None,
    ) -> None:
        job, job_events, state = playback.job, playback.job_events, playback.rule_states[decision.rule]
        self._engines[decision.rule].memory.remember(action_for(job, decision, now, ActionState.DONE))
        stops = None if decision.only_avoids else ACTIONS[decision.action].stops
        state.is_over = stops is Stops.JOB
        if stops is Stops.RUN and job.running:
            state.vacated = episode_of(job)
        if now < self._since or self._spool is None:
            return
        savings = savings_of(decision.action, job, job_events, round(now, 2)) if stops else Savings()
        hit = Hit(
            rule=decision.rule,
            action=decision.action,
            job_key=job.key,
            schedd=job_events.schedd,
            job_id=job.job_id,
            global_job_id=job.global_job_id,
            owner=job.owner,
            attempt=len(job.attempts) if job.running else None,
            host=job.running.host if job.running else None,
            decided_at=datetime.fromtimestamp(int(now), UTC),
            explanation=decision.explanation,
            core_hours_saved=round(savings.saved / 3600, 8),
            core_hours_lost=round(savings.lost / 3600, 8),
            job_state=job_events.final.state.value,
            exit_code=job_events.final.exit_code,
            succeeded=job_events.succeeded,
            for_job_id=for_job_id,
        )
        totals.count_hit(hit, state)
        totals.assumes_one_core |= savings.assumes_one_core and decision.action != WARN
        self._spool.add(now, job.cluster, job.proc, hit)

    def _make_room(self, now: float) -> None:
        queue = [each for each in self._playing.values() if each.job.state_known and each.job.in_queue]
        for totals in self._making_room:
            name = totals.rule.name
            judged = [each for each in queue if _is_judged(each, each.rule_states[name])]
            for waiting, victim, decision in one_pass(self._engines[name], judged, now):
                self._take(totals, victim, decision, now, waiting.job_id)
        states = {each.job.state for each in queue}
        may_pair = State.IDLE in states and not states.isdisjoint((State.RUNNING, State.SUSPENDED))
        self._room_pass_at = self._next_room_pass(now + _JUST_BEFORE) if may_pair else math.inf

    def _next_room_pass(self, now: float) -> float:
        seconds = _PASS_PACE.rest_after(len(self._playing) // _JOBS_PER_SECOND)
        self.room_pass_seconds = max(self.room_pass_seconds, seconds)
        return math.ceil(now / seconds) * seconds

    def _close(self, playback: Playback, now: float) -> None:
        final = playback.job_events.final
        del self._playing[final.key]
        self._siblings.forget(final.key, now)
        is_in_window = (
            final.ended_at or playback.job_events.known_until
        ) >= self._since  # else only a sibling
        self.jobs += is_in_window
        for totals in self.rule_totals:
            if is_in_window:
                totals.count_job(playback.job_events, playback.rule_states[totals.rule.name])
            self._engines[totals.rule.name].memory.forget(final.key)
        if len(self.job_attributes) + len(self.machine_attributes) < _MOST_NAMES_KEPT:
            self.job_attributes.update(name for name, value in final.attributes.items() if value is not None)
            self.machine_attributes.update(name for each in final.attempts for name in each.machine or ())


def _enforcing(rule: Rule, speeds: Speeds, siblings: Siblings) -> Engine:
    engine = Engine([Rule(replace(rule.settings, enforce=True))], speeds, siblings)
    engine.recheck_seconds = _RECHECK_SECONDS
    return engine


def _has_only_a_fact(rule: Rule) -> bool:
    return rule.learns_limit and isinstance(rule.limit, Fact) and not (rule.where or rule.for_job)


def _is_judged(playback: Playback, state: RuleState) -> bool:
    is_cut_short = state.vacated is not None and state.vacated == episode_of(playback.job)
    return not (state.is_over or is_cut_short or playback.has_vanished)


def _first_due(
    engine: Engine, playback: Playback, not_due_at: float, due_at: float, assessment: Assessment
) -> tuple[float, Assessment]:
    """The first whole second between two looks at which something was due."""
    low, high = math.floor(not_due_at), math.ceil(due_at)
    while high - low > 1:
        middle = (low + high) // 2
        if (earlier := engine.assess(playback.job, middle)).due:
            high = middle
            due_at, assessment = middle, earlier
        else:
            low = middle
    return due_at, assessment
