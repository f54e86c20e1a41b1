"""Judging one job at one time: what is due, and when to look again."""

import math
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from condor_ledger.durations import format_duration, format_limit
from condor_ledger.events.model import Attributes
from condor_ledger.record.model import Job, State
from condor_ledger.rules.actions import ACTIONS, Call
from condor_ledger.rules.clocks import ON_A_SLOT, ClockReading, episode_of, is_same_episode, spell_of
from condor_ledger.rules.decisions import (
    DROP_AVOID_LIST,
    ENDED,
    NO_MORE_MEMORY,
    TIME,
    WARN,
    Action,
    ActionState,
    Decision,
    Violation,
)
from condor_ledger.rules.facts import PEER_COUNT, JobView
from condor_ledger.rules.past_decisions import PastDecisions
from condor_ledger.rules.peer_limit import LEAST_LIMIT_SECONDS
from condor_ledger.rules.proof import Proof
from condor_ledger.rules.raise_memory import (
    REQUEST,
    Raise,
    next_request,
    raise_in,
    shortage_of,
    whole_megabytes,
)
from condor_ledger.rules.retry_elsewhere import Blame, last_failure
from condor_ledger.rules.rule import DEFAULT_AVOID_SECONDS, Rule
from condor_ledger.rules.sentences import tell, tell_of_peers
from condor_ledger.rules.settings import DEFAULT_SPEED, WorkSettings
from condor_ledger.rules.siblings import Interest, Siblings
from condor_ledger.rules.work import Speeds
from condor_ledger.text import one_line, times


class Assessment(Struct):
    due: list[Decision] = []
    look_again_at: float = math.inf
    needs_attributes: bool = False  # something may be due, but an attribute has not been fetched
    over_limit: list[Violation] = []  # decided or not
    ended: list[Action] = []  # decisions of rules with no clock whose `where` is false again

    def look_again(self, time: float) -> None:
        self.look_again_at = min(self.look_again_at, time)


def interest_of(rules: Sequence[Rule], work: WorkSettings | None) -> Interest | None:
    """None if no rule needs to know of siblings. A command is given all the facts."""
    readers = [rule for rule in rules if rule.reads_peers or rule.kind.call is Call.PROGRAM]
    if not (readers or any(rule.uses_siblings for rule in rules)):
        return None
    floors = [rule.settings.least_limit for rule in rules if rule.settings.least_limit is not None]
    return Interest(
        work.speed if work else DEFAULT_SPEED,
        min([LEAST_LIMIT_SECONDS, *floors]),
        any(rule.for_job or not rule.states <= ON_A_SLOT for rule in readers),
        any(PEER_COUNT.lower() in rule.peer_facts for rule in rules),
    )


class Engine:
    def __init__(self, rules: Sequence[Rule], speeds: Speeds, siblings: Siblings | None = None) -> None:
        self.rules, self.speeds, self.siblings = rules, speeds, siblings or Siblings()
        self.memory = PastDecisions()
        self.recheck_seconds = 2.0  # for expressions that depend on the time

    def rule(self, name: str) -> Rule | None:
        return next((rule for rule in self.rules if rule.name == name), None)

    def view(self, job: Job, now: float, fresh: Attributes | None = None) -> JobView:
        return JobView(job, now, self.speeds, fresh, self.siblings)

    def assess(self, job: Job, now: float, fresh: Attributes | None = None) -> Assessment:
        """A rule that makes room is never due by itself: it takes a waiting job too."""
        view = self.view(job, now, fresh)
        assessment = self._assess(view)
        if view.proof.awaits_look:
            assessment.needs_attributes |= any(rule.concerns(view) for rule in self.rules)
        if fresh is None and view.proof.is_unwatched:
            # Its clocks stand at the last look. What would be due if the ad is unchanged calls for another.
            view.proof = Proof(job, now, is_fresh=True)
            unchanged = self._assess(view)
            assessment.look_again_at = unchanged.look_again_at
            assessment.needs_attributes |= bool(unchanged.due)
            if not unchanged.due:
                assessment.over_limit = unchanged.over_limit
        return assessment

    def _assess(self, view: JobView) -> Assessment:
        assessment, job = Assessment(), view.job
        for rule in self.rules:
            if rule.uses_siblings and not self.siblings.are_known(job):
                continue
            if rule.raises_memory:
                self._judge_memory(rule, view, assessment)
                continue
            if rule.clock is None:
                self._note_if_ended(rule, view, assessment)
            if rule.concerns(view):
                self._judge(rule, view, assessment)
        if job.state is State.IDLE and self.memory.of(job.key):
            self._judge_avoid_list(view, assessment)
        return assessment

    def breach(self, rule: Rule, view: JobView) -> Decision | None:
        """What the rule says of the job now, whatever has been decided before."""
        if not rule.concerns(view) or not rule.has_attributes(view):
            return None
        reading, limit = _reading(rule, view), _limit(rule, view)
        if reading is None or limit is None or reading.seconds < limit or not rule.selects(view):
            return None
        return Decision(
            rule.name, rule.action, reading.episode, _explain(rule, view, reading, limit), rule.enforce
        )

    def still_wants(self, action: Action, view: JobView) -> bool:
        """Whether a decision that is yet to be carried out holds for the job and the rules as they are."""
        if action.action == DROP_AVOID_LIST:
            return spell_of(view.job) == action.episode
        rule = self.rule(action.rule)
        if rule and rule.raises_memory and (wanted := raise_in(action.episode)):
            shortage = shortage_of(view) if rule.enforce and rule.has_attributes(view) else None
            most = max(rule.settings.max_memory or 0, whole_megabytes(view.my(REQUEST)) or 0)
            is_allowed = wanted.megabytes <= most
            return bool(shortage and shortage.attempt.tag == wanted.tag and is_allowed and rule.selects(view))
        breach = self.breach(rule, view) if rule and rule.can_take(action.action) else None
        return breach is not None and breach.enforce and breach.episode == action.episode

    def is_open(self, rule: Rule, view: JobView, episode: str) -> bool:
        """Whether the rule may still fire in this episode."""
        job = view.job
        if rule.blame is not None:
            return not self._has_answered(rule, rule.blame, job)
        last = self.memory.last_in_force(job.key, rule.name, enforce=rule.enforce)
        if last is not None and ACTIONS[last.action].call is None and rule.kind.call is not None:
            last = None  # the rule has been given something to do since
        if last and (_is_about(last, view, episode) or (rule.outlasts_episodes and last.episode != ENDED)):
            return False
        return not self._has_had_its_say(rule, job)

    def _has_had_its_say(self, rule: Rule, job: Job) -> bool:
        """A learned limit holds a job only once, so that a long one that its owner releases can finish."""
        if rule.kind.then is None:
            return self._is_used_up(rule, job)
        return (
            rule.learns_limit
            and self.memory.times(job.key, rule.name, rule.kind.then, enforce=rule.enforce) > 0
        )

    def next_action(self, rule: Rule, job: Job) -> str:
        return rule.kind.then if rule.kind.then and self._is_used_up(rule, job) else rule.action

    def _has_answered(self, rule: Rule, blame: Blame, job: Job) -> bool:
        """A decision answers the failures before it, and starts on their hosts that were under way."""
        failure = last_failure(job, blame)
        assert failure is not None
        first_there = next(each for each in job.attempts if each.host == failure.host and blame(each))
        return any(
            (failure.ended_at or 0) <= action.decided_at
            or (first_there.ended_at or 0) <= action.decided_at >= failure.opened_at - rule.avoid_seconds
            for action in self.memory.of(job.key)
            if action.rule == rule.name
            and rule.can_take(action.action)
            and self.memory.is_in_force(action, enforce=rule.enforce)
        )

    def used_up(self, rule: Rule, decision: Decision) -> Decision:
        """What takes the decision's place once the rule's action has been taken `times` times."""
        if rule.kind.then is None:
            return decision
        tries = times(rule.times or 0)
        explanation = f"{decision.explanation}, and it was already retried elsewhere {tries}"
        return replace(decision, action=rule.kind.then, explanation=explanation, only_avoids=False)

    def _judge(self, rule: Rule, view: JobView, assessment: Assessment) -> None:
        job, now = view.job, view.now
        if (reading := _reading(rule, view)) is None:
            return
        # `TIER =!= "Critical"` is true while TIER is merely unknown.
        if not rule.has_attributes(view):
            assessment.needs_attributes = True
            return
        if rule.changes_with_time(job) and not rule.kind.serves_another_job:
            assessment.look_again(now + self.recheck_seconds)
        if (limit := _limit(rule, view)) is None:
            return
        if not rule.selects(view):
            if rule.outlasts_episodes and not view.is_between_slots and not rule.may_select(view):
                self.memory.note_unselected(job.key, rule.name)
            return
        if reading.seconds < limit:
            self._before_limit(rule, view, reading, limit, assessment)
        elif not rule.kind.serves_another_job:
            if not (rule.blame and job.running and job.running.executed):  # or its failures are over
                assessment.over_limit.append(_violation(rule, view, reading, limit))
            if self.is_open(rule, view, reading.episode):
                decision = self._decide(rule, view, reading, limit)
                if not rule.must_wait(decision.action, view):
                    assessment.due.append(decision)

    def _judge_memory(self, rule: Rule, view: JobView, assessment: Assessment) -> None:
        job = view.job
        if not rule.concerns(view) or (shortage := shortage_of(view)) is None or self._is_used_up(rule, job):
            return
        if not rule.has_attributes(view):
            assessment.needs_attributes = True
            return
        if rule.changes_with_time(job):
            assessment.look_again(view.now + self.recheck_seconds)
        megabytes, told = next_request(shortage, view, rule.factor, rule.settings.max_memory or 0)
        name, wanted = (
            rule.action if megabytes else NO_MORE_MEMORY,
            Raise(shortage.attempt.tag, shortage.is_held, megabytes or 0),
        )
        if self._may_raise(rule, job, name, wanted) and rule.selects(view):
            explanation = f"{rule.name}: {one_line(told)}"
            since = shortage.attempt.ended_at or 0
            assessment.due.append(
                Decision(
                    rule.name,
                    name,
                    wanted.episode,
                    explanation,
                    rule.enforce,
                    due_since=since,
                    only_avoids=True,
                )
            )

    def _may_raise(self, rule: Rule, job: Job, name: str, wanted: Raise) -> bool:
        """An attempt earns one release at most. After a raise that did not help, more would only loop."""
        for action in self.memory.of(job.key):
            is_its_own = (action.rule, action.action) == (rule.name, name)
            if is_its_own and self.memory.is_in_force(action, enforce=rule.enforce):
                earlier = raise_in(action.episode)
                is_answered = earlier and earlier.tag == wanted.tag and earlier.releases >= wanted.releases
                if is_answered or action.state is ActionState.FAILED:
                    return False
        return True

    def _before_limit(
        self, rule: Rule, view: JobView, reading: ClockReading, limit: float, assessment: Assessment
    ) -> None:
        mark = limit
        if rule.settings.warn_at is not None and not (
            rule.learns_limit and self._has_had_its_say(rule, view.job)
        ):
            warned = self.memory.last_in_force(view.job.key, rule.name, enforce=rule.enforce, step=WARN)
            if reading.seconds < limit * rule.settings.warn_at:
                mark = limit * rule.settings.warn_at
            elif warned is None or not _is_about(warned, view, reading.episode):
                explanation = _explain(rule, view, reading, limit)
                since = _passed_at(view, reading, limit * rule.settings.warn_at)
                assessment.due.append(
                    Decision(rule.name, WARN, reading.episode, explanation, rule.enforce, due_since=since)
                )
        if reading.rate > 0:
            # The millisecond keeps rounding from waking us just short of the mark.
            assessment.look_again(view.now + (mark - reading.seconds) / reading.rate + 0.001)

    def _decide(self, rule: Rule, view: JobView, reading: ClockReading, limit: float) -> Decision:
        explanation, since = _explain(rule, view, reading, limit), _passed_at(view, reading, limit)
        decision = Decision(
            rule.name,
            rule.action,
            reading.episode,
            explanation,
            rule.enforce,
            due_since=since,
            only_avoids=rule.only_avoids(rule.action),
        )
        return self.used_up(rule, decision) if self._is_used_up(rule, view.job) else decision

    def _is_used_up(self, rule: Rule, job: Job) -> bool:
        return rule.times is not None and rule.times <= self.memory.times(
            job.key, rule.name, rule.action, enforce=rule.enforce
        )

    def _note_if_ended(self, rule: Rule, view: JobView, assessment: Assessment) -> None:
        last = self.memory.last_in_force(view.job.key, rule.name, enforce=rule.enforce)
        if last is None or last.episode == ENDED or last.state is ActionState.PENDING:
            return
        if view.is_between_slots:  # a `where` about the running job or its machine is false only meanwhile
            return
        if rule.has_attributes(view) and not rule.may_select(view):
            assessment.ended.append(last)

    def _judge_avoid_list(self, view: JobView, assessment: Assessment) -> None:
        job = view.job
        if not (retries := self.memory.retries_in_force(job.key)):
            return
        name, episode = retries[-1].rule, spell_of(job)
        last = self.memory.last_in_force(job.key, name, enforce=True, step=DROP_AVOID_LIST)
        if last is not None and _is_about(last, view, episode):
            return
        rule = self.rule(name)  # the list must go even if its rule has
        since = max(job.state_since, retries[-1].decided_at)
        deadline = since + (rule.avoid_seconds if rule else DEFAULT_AVOID_SECONDS)
        if view.now < deadline:
            assessment.look_again(deadline)
        else:
            idle = format_duration(view.now - job.state_since)
            explanation = f"{name}: the job has been idle for {idle}, so it may use the hosts that it avoided"
            assessment.due.append(Decision(name, DROP_AVOID_LIST, episode, explanation, enforce=True))


def _is_about(action: Action, view: JobView, episode: str) -> bool:
    if is_same_episode(action.episode, action.decided_at, episode):
        return True
    # A run is named after its first attempt, and a log that is read late can show an earlier one.
    run = view.run
    return bool(run) and episode == run[0].tag and any(each.tag == action.episode for each in run)


def _violation(rule: Rule, view: JobView, reading: ClockReading, limit: float) -> Violation:
    since, sentence = _passed_at(view, reading, limit), _explain(rule, view, reading, limit, TIME)
    clock, rate = rule.settings.clock, reading.rate if rule.clock else 0
    return Violation(
        rule.name, reading.episode, since, sentence, clock, limit, view.now, reading.seconds, rate
    )


def _passed_at(view: JobView, reading: ClockReading, mark: float) -> int:
    # On a host that claims to be next to standing still, the quotient has no bound.
    return int(max(view.job.first_seen_at, view.now - (reading.seconds - mark) / (reading.rate or 1)))


def _reading(rule: Rule, view: JobView) -> ClockReading | None:
    if rule.blame:
        failure = last_failure(view.job, rule.blame)
        return ClockReading(f"failed@{failure.tag}", 0) if failure else None
    return rule.clock.read(view) if rule.clock else ClockReading(episode_of(view.job, view.run), 0)


def _limit(rule: Rule, view: JobView) -> float | None:
    return rule.limit_for(view) if rule.clock else 0


def _explain(rule: Rule, view: JobView, reading: ClockReading, limit: float, time: str | None = None) -> str:
    if rule.clock is None:
        assert rule.terms is not None
        failure = last_failure(view.job, rule.blame) if rule.blame else None
        on_host = f"; the last failure was on {failure.host}" if failure and failure.host else ""
        return f"{rule.name}: {one_line(tell(rule.terms, rule.as_judged(view)) + on_host)}"
    caveat = view.speeds.caveat(view.job) if rule.clock.uses_speeds else None
    told = rule.clock.tell(view, reading, time) + (f" ({caveat})" if caveat else "")
    peers = (
        f"{tell_of_peers(view.peers)}, and " if rule.learns_limit and view.peers.seconds is not None else ""
    )
    return f"{rule.name}: {one_line(told)}; {peers}the limit is {format_limit(limit)}"
