"""Running stories through the daemon's engine, in the time of their events."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from condor_ledger.record.model import State
from condor_ledger.reports.window import Window
from condor_ledger.rules.actions import ACTIONS, Stops
from condor_ledger.rules.clocks import episode_of
from condor_ledger.rules.deadlines import Deadlines
from condor_ledger.rules.decisions import ENDED, WARN, ActionState, Decision, action_for
from condor_ledger.rules.engine import Assessment, Engine
from condor_ledger.rules.rule import Rule
from condor_ledger.rules.work import Speeds
from condor_ledger.trial import room
from condor_ledger.trial.coverage import Coverage
from condor_ledger.trial.doubts import doubts_about, never_recorded
from condor_ledger.trial.hits import Hit, HitSpool
from condor_ledger.trial.playback import Playback, Standing
from condor_ledger.trial.savings import Savings, savings_of
from condor_ledger.trial.stories import Story
from condor_ledger.trial.tally import Tally

# For expressions that depend on the time. The second in which one turned true is then searched for.
_RECHECK_SECONDS = 60
_JUST_BEFORE = 0.001
_MOST_NAMES_KEPT = 1000


class Replay:
    """Each rule is tried alone. Jobs are too, unless a rule that makes room needs the whole queue."""

    def __init__(
        self,
        rules: Sequence[Rule],
        speeds: Speeds,
        coverage: Coverage,
        window: Window,
        spool: HitSpool | None,
    ) -> None:
        self.tallies = [Tally(rule) for rule in rules]
        self.jobs = 0
        self.job_attributes: set[str] = set()
        self.machine_attributes: set[str] = set()
        self.room_pass_seconds = 0.0  # the longest time between two passes
        self._engines = {rule.name: _enforcing(rule, speeds) for rule in rules}
        self._coverage, self._spool = coverage, spool
        self._since = -math.inf if window.since is None else window.since
        self._until = math.inf if window.until is None else window.until
        self._bare_names = {name for rule in rules for each in rule.expressions for name in each.bare_names}
        self._making_room = [tally for tally in self.tallies if tally.rule.for_job and spool]
        self._playing: dict[str, Playback] = {}
        self._deadlines = Deadlines[str]()
        self._room_pass_at = math.inf

    def add(self, stories: Sequence[Story]) -> None:
        """No later call may bring a job that began before the first of these."""
        if stories:
            self._run_until(stories[0].final.first_seen_at if self._making_room else math.inf)
        for story in stories:
            playback = Playback(story, self._coverage.recorded_from(story), self._bare_names)
            playback.standings = {name: Standing() for name in self._engines}
            self._playing[story.final.key] = playback
            self._deadlines.set(story.final.key, playback.next_event_at)

    def finish(self) -> None:
        self._run_until(math.inf)

    def _run_until(self, time: float) -> None:
        while (now := min(self._deadlines.next_at(), self._room_pass_at)) < time:
            for key in self._deadlines.pop_due(now, len(self._playing)):
                self._look_at(self._playing[key], now)
            if self._room_pass_at <= now:
                self._make_room(now)

    def _look_at(self, playback: Playback, now: float) -> None:
        end = min(playback.story.known_until + _JUST_BEFORE / 2, self._until)
        if now >= end:
            self._close(playback)
            return
        changed = playback.advance(now)
        job, again = playback.job, playback.next_change_at
        if not job.in_queue and playback.next_event_at == math.inf:
            self._close(playback)
            return
        for tally in self.tallies:
            standing = playback.standings[tally.rule.name]
            if changed:
                standing.looked_at = None
            if job.in_queue and _is_judged(playback, standing):
                again = min(again, self._judge(tally, playback, now, end))
        self._deadlines.set(job.key, min(again, end))
        if self._making_room and changed:
            self._room_pass_at = min(self._room_pass_at, self._next_room_pass(now))

    def _judge(self, tally: Tally, playback: Playback, now: float, end: float) -> float:
        """Returns when to look again."""
        job, engine = playback.job, self._engines[tally.rule.name]
        rule, standing = engine.rules[0], playback.standings[tally.rule.name]
        view, assessment = engine.view(job, now), engine.assess(job, now)
        if not rule.concerns(view):
            standing.exempt |= job.state in rule.states
            if rule.for_job and job.state is State.IDLE and now - job.state_since >= rule.waited_seconds:
                standing.doubts = never_recorded(rule, view)
        elif rule.clock is None or rule.clock.read(view):
            standing.doubts = doubts_about(rule, view)
        decided_at, is_rechecked = now, rule.changes_with_time(job)
        if assessment.due and is_rechecked and standing.looked_at is not None:
            decided_at, assessment = _first_due(engine, playback, standing.looked_at, now, assessment)
        for action in assessment.ended:
            action.episode = ENDED
        for decision in assessment.due:
            self._take(tally, playback, decision, decided_at)
        if decided_at < now and _is_judged(playback, standing):
            standing.looked_at = decided_at
            return self._judge(tally, playback, now, end)
        standing.looked_at = now
        last_chance = min(playback.next_change_at, end) - _JUST_BEFORE
        if is_rechecked and now < last_chance:
            return min(assessment.look_again_at, last_chance)
        if rule.for_job and job.state is State.IDLE and now < job.state_since + rule.waited_seconds:
            return job.state_since + rule.waited_seconds
        return assessment.look_again_at

    def _take(
        self, tally: Tally, playback: Playback, decision: Decision, now: float, for_job_id: str | None = None
    ) -> None:
        job, story, standing = playback.job, playback.story, playback.standings[decision.rule]
        self._engines[decision.rule].memory.remember(action_for(job, decision, now, ActionState.DONE))
        stops = None if decision.only_avoids else ACTIONS[decision.action].stops
        standing.is_over = stops is Stops.JOB
        if stops is Stops.RUN and job.running:
            standing.vacated = episode_of(job)
        if now < self._since or self._spool is None:
            return
        savings = savings_of(decision.action, job, story, round(now, 2)) if stops else Savings()
        hit = Hit(
            rule=decision.rule,
            action=decision.action,
            job_key=job.key,
            schedd=story.schedd,
            job_id=job.job_id,
            global_job_id=job.global_job_id,
            owner=job.owner,
            attempt=len(job.attempts) if job.running else None,
            host=job.running.host if job.running else None,
            decided_at=datetime.fromtimestamp(int(now), UTC),
            explanation=decision.explanation,
            core_hours_saved=round(savings.saved / 3600, 8),
            core_hours_lost=round(savings.lost / 3600, 8),
            job_state=story.final.state.value,
            exit_code=story.final.exit_code,
            succeeded=story.succeeded,
            for_job_id=for_job_id,
        )
        tally.count_hit(hit, standing)
        tally.assumes_one_core |= savings.assumes_one_core and decision.action != WARN
        self._spool.add(now, job.cluster, job.proc, hit)

    def _make_room(self, now: float) -> None:
        queue = [each for each in self._playing.values() if each.job.state_known and each.job.in_queue]
        for tally in self._making_room:
            name = tally.rule.name
            judged = [each for each in queue if _is_judged(each, each.standings[name])]
            for waiting, victim, decision in room.one_pass(self._engines[name], judged, now):
                self._take(tally, victim, decision, now, waiting.job_id)
        states = {each.job.state for each in queue}
        may_pair = State.IDLE in states and not states.isdisjoint((State.RUNNING, State.SUSPENDED))
        self._room_pass_at = self._next_room_pass(now + _JUST_BEFORE) if may_pair else math.inf

    def _next_room_pass(self, now: float) -> float:
        seconds = room.seconds_between_passes(len(self._playing))
        self.room_pass_seconds = max(self.room_pass_seconds, seconds)
        return math.ceil(now / seconds) * seconds

    def _close(self, playback: Playback) -> None:
        final = playback.story.final
        del self._playing[final.key]
        self.jobs += 1
        for tally in self.tallies:
            tally.count_job(playback.story, playback.standings[tally.rule.name])
            self._engines[tally.rule.name].memory.forget(final.key)
        if len(self.job_attributes) + len(self.machine_attributes) < _MOST_NAMES_KEPT:
            self.job_attributes.update(name for name, value in final.attributes.items() if value is not None)
            self.machine_attributes.update(name for each in final.attempts for name in each.machine or ())


def _enforcing(rule: Rule, speeds: Speeds) -> Engine:
    engine = Engine([Rule(replace(rule.settings, enforce=True))], speeds)
    engine.recheck_seconds = _RECHECK_SECONDS
    return engine


def _is_judged(playback: Playback, standing: Standing) -> bool:
    is_cut_short = standing.vacated is not None and standing.vacated == episode_of(playback.job)
    return not (standing.is_over or is_cut_short or playback.has_vanished)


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
