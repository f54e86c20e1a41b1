"""A checked rule."""

import difflib
import math
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import combinations

from msgspec.structs import replace

from condor_ledger.durations import MOST_SECONDS, Duration, duration_unless_expression
from condor_ledger.errors import UsageError
from condor_ledger.events.model import Attributes, Value
from condor_ledger.record.attributes import as_number
from condor_ledger.record.fold.causes import COMMANDED_HOLD, LEDGER_HOLD_SUBCODE
from condor_ledger.record.model import Job, State
from condor_ledger.rules import facts, raise_memory, retry_elsewhere
from condor_ledger.rules.actions import ACTIONS, IN_QUEUE, RULE_ACTIONS, ActionKind, Call, Stops
from condor_ledger.rules.clocks import CLOCKS, Clock
from condor_ledger.rules.expressions import (
    CURRENT_TIME,
    Condition,
    Expression,
    Fact,
    LookUp,
    NoValue,
    Spelling,
    is_true,
)
from condor_ledger.rules.facts import JobView
from condor_ledger.rules.settings import RuleSettings
from condor_ledger.text import listed

_MOST_SUSPECTS = 8
_GREATEST_FACTOR = 100
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9 ._-]{0,63}")
DEFAULT_AVOID_SECONDS = 600
_LEARNED = re.compile(rf"\b({facts.PEER_LIMIT}|{facts.PEER_SECONDS})\b", re.IGNORECASE)
_OWNERS_HOLD_CODES = (1, 3, 15)  # condor_hold, the job's own policy, and `hold = true`
_SPOOLING = 16  # the schedd lets nobody release this hold
_NO_HOLD_CODES = (0, 9999)  # one on each side of any range


class Rule:
    def __init__(self, settings: RuleSettings) -> None:
        self.learns_limit = isinstance(settings.limit, str) and bool(_LEARNED.search(settings.limit))
        if self.learns_limit and settings.clock is None:
            settings = replace(settings, clock="attempt")
        self.settings = settings
        self.name, self.action, self.enforce = settings.name, settings.action, settings.enforce
        self._mistakes: list[str] = []
        self.kind = RULE_ACTIONS.get(self.action, ActionKind("", ""))  # a wrong name is reported below
        self.raises_memory = self.kind.call is Call.RAISE_MEMORY
        self._check_keys()
        self.clock = self._clock()
        self.where = self._expression("where", settings.where)
        self.terms = Condition(self.where) if self.where else None
        self.blame: retry_elsewhere.Blame | None = None
        self.states = self.kind.states & (self.clock.states if self.clock else IN_QUEUE)
        if self.where and self.clock is None and self.kind.call is Call.AVOID_HOSTS:
            self.blame = retry_elsewhere.blame_for(self.where)
            self.states |= {State.IDLE} if self.blame else set()
        self._check_states()
        self.limit = self._limit(settings.limit)
        self.for_job = self._expression("for_job", settings.for_job)
        self.times = settings.times or (1 if self.learns_limit else self.kind.times)
        self.avoid_seconds = DEFAULT_AVOID_SECONDS if settings.avoid_for is None else settings.avoid_for
        self.waited_seconds = 60 if settings.waited is None else settings.waited
        self.timeout_seconds = 60 if settings.timeout is None else settings.timeout
        self.command = self._command(settings.command)
        if (
            settings.least_limit is not None
            and facts.PEER_LIMIT.lower() not in " ".join(settings.expressions).lower()
        ):
            self._mistake(
                "least_limit", f"it is the floor of {facts.PEER_LIMIT}, which this rule does not use"
            )
        if self._mistakes:
            raise UsageError("\n".join(self._mistakes))

        self.expressions = [each for each in (self.where, self.limit) if isinstance(each, Expression)]
        names = [name for each in self.expressions for name in each.my_names]
        pair = (*self.for_job.my_names, *self.for_job.target_names) if self.for_job else ()
        self.named_attributes = tuple(dict.fromkeys(filter(facts.is_fetched_from_queue, [*names, *pair])))
        # Those to fetch. The action's own are used where they are known, so a replay can do without them.
        self.attributes = self.named_attributes + (raise_memory.ATTRIBUTES if self.raises_memory else ())
        self.factor = settings.factor or raise_memory.DEFAULT_FACTOR
        mentioned = {name.lower() for name in names}
        self.peer_facts = {name.lower() for name in (*names, *pair)} & {*map(str.lower, facts.PEER_FACTS)}
        self.reads_peers = bool(self.peer_facts)
        self.uses_siblings = self.reads_peers or self.raises_memory
        self._reads_time = CURRENT_TIME.lower() in mentioned
        self.uses_speeds = bool(self.clock and self.clock.uses_speeds) or "ledgerworkseconds" in mentioned
        self._reads_running_total = any(name.lower() in mentioned for name in facts.RUNNING_TOTALS)
        self._counts_failed_starts = self.where is not None and retry_elsewhere.counts_failed_starts(
            self.where
        )
        self._spans_slots = self.clock is not None and self.clock.spans_slots
        # Whether what it says of a job is about the whole run, and so outlasts a rescheduling.
        self.judges_the_run = (self.clock is None or self._spans_slots) and mentioned.isdisjoint(
            ("jobstatus", "enteredcurrentstatus")
        )

    @property
    def outlasts_episodes(self) -> bool:
        """Whether it fires again only after its `where` has been false."""
        return self.clock is None and not self.kind.ends_episode

    def has_attributes(self, view: JobView) -> bool:
        return all(map(view.has_fetched, self.named_attributes))

    def concerns(self, view: JobView) -> bool:
        job = view.job
        in_its_states = job.state in self.states or (self._spans_slots and view.is_between_slots)
        return in_its_states and (job.universe != "scheduler" or self.settings.scheduler_universe)

    def awaits_next_slot(self, action: str, view: JobView) -> bool:
        """A job between two slots can be over its limit, but has no slot yet to be taken from it."""
        return ACTIONS[action].stops is Stops.RUN and self._spans_slots and view.is_between_slots

    def only_avoids(self, action: str) -> bool:
        return (self.blame is not None or self.raises_memory) and action == self.action

    def must_wait(self, action: str, view: JobView) -> bool:
        """A job is held for its failures only while it is idle, as the running attempt may be healthy."""
        spares_attempt = self.blame is not None and action == self.kind.then and view.job.running is not None
        return spares_attempt or self.awaits_next_slot(action, view)

    def sees(self, view: JobView) -> JobView:
        """The job, with the values that depend on the rule."""
        if self.settings.least_limit is not None:
            view = view.given(facts.PEER_LIMIT, facts.peer_limit(view, self.settings.least_limit))
        if self.raises_memory and (shortage := raise_memory.shortage_of(view)):
            view = view.given(raise_memory.REQUEST, shortage.asked)  # or the edit could stop its own release
        return view

    def as_judged(self, view: JobView) -> JobView:
        is_starting = view.job.running is not None and not view.job.running.executed
        at_last_ending = self.blame or (is_starting and self._counts_failed_starts)
        return self.sees(retry_elsewhere.at_last_ending(view) if at_last_ending else view)

    def can_take(self, action: str) -> bool:
        return action in (self.action, self.kind.then)

    def changes_with_time(self, job: Job) -> bool:
        return self._reads_time or (self._reads_running_total and job.running is not None)

    def selects(self, view: JobView) -> bool:
        return all(self._verdicts(view))

    def may_select(self, view: JobView) -> bool:
        """It differs from `selects` where an unread stretch leaves a fact open."""
        return any(self._verdicts(view))

    def _verdicts(self, view: JobView) -> Iterable[bool]:
        view = self.as_judged(view)
        if self.kind.call is Call.RELEASE and not self._may_release(view):
            return [False]
        if (where := self.where) is None:
            return [True]
        return map(is_true, _results(where, view))

    def limit_for(self, view: JobView) -> float | None:
        if not isinstance(self.limit, Expression):
            return self.limit
        limits = [as_seconds(limit) for limit in _results(self.limit, self.sees(view), is_limit=True)]
        return None if None in limits else max(limit or 0 for limit in limits)

    def condition(self, view: JobView, spell: Spelling) -> str | None:
        """What the rule asks of the job's attributes now, as text for the schedd, if it can be put so."""
        if self.for_job or not self.attributes:
            return None
        view = self.sees(view)
        tests = [self.where.with_values(view.my, view.machine, self.attributes, spell)] if self.where else []
        if isinstance(self.limit, Expression) and self.clock and (reading := self.clock.read(view)):
            limit = self.limit.with_values(view.my, view.machine, self.attributes, spell)
            tests.append(f"{limit} <= {math.ceil(reading.seconds)}")
        text = " && ".join(tests)
        return text if text and "\\" not in text else None  # escapes differ between ClassAd dialects

    def serves(self, waiting: JobView, running: JobView) -> bool:
        return (pair := self.for_job) is not None and all(
            is_true(pair.evaluate(my, target))
            for my in self.sees(waiting).possibilities(pair)
            for target in self.sees(running).possibilities(pair, pair.target_names)
        )

    def _may_release(self, view: JobView) -> bool:
        job = view.job
        return job.reason_code != _SPOOLING and (not _is_held_on_purpose(job) or self._asks_for_hold(view))

    def _asks_for_hold(self, view: JobView) -> bool:
        """Whether `where` singles this hold out, and would not just as well take one of any other kind."""
        others = (
            view.with_values({"holdreasoncode": code, "holdreasonsubcode": 0, "holdreason": ""})
            for code in _NO_HOLD_CODES
        )
        where = self.where
        return where is not None and not any(is_true(where.evaluate(my, view.machine)) for my in others)

    def _check_states(self) -> None:
        """Refuse a rule that can never act: its clock, its `where` and its action have no state in common."""
        clock, name = self.clock, self.settings.clock
        timed = set(clock.states if clock else IN_QUEUE)
        timed |= {State.IDLE} if clock and clock.spans_slots else set()  # between two slots
        chosen = {state for state in timed if self.terms is None or _can_hold(self.terms, state)}
        usable = {State.IDLE} if self.blame else self.states
        usable |= {State.IDLE} if clock and clock.spans_slots and self.kind.stops is not Stops.RUN else set()
        if self.raises_memory and clock:
            self._mistake("clock", f"{self.action} takes none, as it acts when a job has run out of memory")
        elif not self.states or name in self.kind.unfit_clocks:
            others = _actions_for(clock.states if clock else IN_QUEUE, name)
            self._mistake(
                "action", f"{self.action} does nothing to a job whose {name} clock runs; use {others}"
            )
        elif not chosen and clock:
            self._mistake(
                "where", f"it is never true while the {name} clock runs, when the job is {_or(timed)}"
            )
        elif not chosen:
            statuses = ", ".join(f"{int(status)} ({state})" for state, status in facts.STATUS.items())
            self._mistake("where", f"it is never true; JobStatus is one of {statuses}")
        elif chosen.isdisjoint(usable):
            self._mistake(
                "action",
                f"{self.action} needs a job that is {_or(usable)}, but `where` is true only of one that is "
                f"{_or(chosen)}; change `where`, or use {_actions_for(chosen, name)}",
            )

    def _check_keys(self) -> None:
        settings = self.settings
        if not _NAME.fullmatch(self.name):
            self._mistake("name", "use up to 64 letters, digits, spaces, dots, dashes and underscores")
        self._choose("action", settings.action, RULE_ACTIONS)
        if settings.clock is not None:
            self._choose("clock", settings.clock, CLOCKS)
        elif settings.where is None and settings.limit is None and not self.raises_memory:
            self._mistake("where", "a rule needs a clock with a limit, a `where`, or both")
        for action, kind in RULE_ACTIONS.items():
            for key in kind.keys:
                given = getattr(settings, key) is not None
                if given and key not in self.kind.keys and self.action in RULE_ACTIONS:
                    self._mistake(key, f'it belongs to action = "{action}"')
                if not given and self.action == action and key in kind.needs:
                    self._mistake(key, f'action = "{action}" needs it')
        if settings.factor is not None and not 1 < settings.factor <= _GREATEST_FACTOR:
            self._mistake("factor", f"it must be above 1 and at most {_GREATEST_FACTOR}, such as 1.5 or 2")
        if settings.times is not None and settings.times < 1:
            self._mistake("times", "it must be 1 or more")
        if settings.warn_at is not None and not 0 < settings.warn_at < 1:
            self._mistake("warn_at", "it is a fraction of the limit, between 0 and 1, such as 0.8")
        if settings.warn_at is not None and settings.clock is None:
            self._mistake("warn_at", "it needs a clock and a limit")

    def _clock(self) -> Clock | None:
        clock, is_trusted = CLOCKS.get(self.settings.clock or ""), self.settings.trust_cpu_time
        if clock is None or clock.without_cpu_time is None:
            if is_trusted is not None:
                self._mistake("trust_cpu_time", 'it belongs to clock = "stalled"')
            return clock
        return clock.without_cpu_time if is_trusted is False else clock

    def _command(self, command: str | Sequence[str] | None) -> tuple[str, ...]:
        try:
            words = tuple(shlex.split(command) if isinstance(command, str) else command or ())
        except ValueError as error:
            self._mistake("command", str(error).lower())
            return ()
        if command is not None and not (words and words[0]):
            self._mistake("command", "it is empty")
        if any("\0" in word for word in words):
            self._mistake("command", "it cannot hold a NUL character")
        return words

    def _limit(self, limit: str | float | None) -> Expression | float | None:
        if (limit is None) != (self.settings.clock is None):
            problem = "a clock needs a limit" if limit is None else "a limit needs a clock"
            self._mistake("limit" if limit is None else "clock", problem)
        if not isinstance(limit, str):
            if limit is not None and not 0 <= limit < MOST_SECONDS:
                self._mistake("limit", f"{limit} is not a number of seconds")
            return limit
        if limit.strip().lower() == facts.PEER_LIMIT.lower():
            return Fact(facts.PEER_LIMIT)
        try:
            if (duration := duration_unless_expression(limit)) is not None:
                return float(duration)
        except ValueError as error:
            self._mistake("limit", str(error))
            return None
        expression = self._expression("limit", limit)
        if expression and not (expression.my_names or expression.target_names):
            constant = expression.evaluate(lambda _: None, lambda _: None)
            if as_seconds(constant) is None:
                self._mistake(
                    "limit", f"`{expression.text}` gives neither a number of seconds nor a duration"
                )
        return expression

    def _expression(self, key: str, text: str | None) -> Expression | None:
        if text is None:
            return None
        try:
            # A waiting job must not qualify by an attribute of its victim.
            expression = Expression(text, bare_names_reach_target=key != "for_job")
        except UsageError as error:
            self._mistake(key, str(error))
            return None
        of_jobs = expression.my_names + (expression.target_names if key == "for_job" else ())
        for name in filter(facts.is_unknown_fact, dict.fromkeys(of_jobs)):
            meant = facts.likely_meant(name, facts.LEDGER_FACTS)
            advice = f"did you mean {meant}?" if meant else f"choose from {', '.join(facts.LEDGER_FACTS)}"
            self._mistake(key, f"there is no fact {name}; {advice}")
        for name in expression.target_names:
            if key != "for_job" and name.lower().startswith("ledger"):
                self._mistake(key, f"TARGET is the machine, which has no {name}; leave out `TARGET.`")
        return expression

    def _choose(self, key: str, value: str, choices: Iterable[str]) -> None:
        if value not in choices:
            close = difflib.get_close_matches(value, choices, n=1)
            advice = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices)}"
            self._mistake(key, f"there is no {key} {value!r}; {advice}")

    def _mistake(self, key: str, problem: str) -> None:
        self._mistakes.append(f"rule {self.name!r}: {key}: {problem}")


def _can_hold(where: Condition, state: State) -> bool:
    """Terms that read nothing but what the state settles are evaluated, and any other may be true."""
    known: Attributes = {"jobstatus": int(facts.STATUS[state])}
    if state is not State.HELD:
        known |= dict.fromkeys(("holdreason", "holdreasoncode", "holdreasonsubcode"))
    if state is State.RUNNING:
        known["lastsuspensiontime"] = 0

    def may_be_true(term: Expression) -> bool:
        names = {name.lower() for name in term.my_names}
        if not names or term.target_names or not names <= known.keys():
            return True
        return is_true(term.evaluate(lambda name: known[name.lower()], lambda _: None))

    return where.holds(may_be_true)


def _actions_for(states: Collection[State], clock: str | None) -> str:
    return _or(
        name
        for name, kind in RULE_ACTIONS.items()
        if not kind.states.isdisjoint(states) and clock not in kind.unfit_clocks
        if kind.call is not Call.RAISE_MEMORY  # it stands in for no other
    )


def _or(words: Iterable[str]) -> str:
    return listed(sorted(words), "or")


def _is_held_on_purpose(job: Job) -> bool:
    is_ours = job.reason_code == COMMANDED_HOLD and job.reason_subcode == LEDGER_HOLD_SUBCODE
    return job.reason_code in _OWNERS_HOLD_CODES and not is_ours


def _results(expression: Expression, view: JobView, *, is_limit: bool = False) -> Iterator[Value]:
    """One for each thing that may be true of the job.

    `TIER = 5` makes an error of a comparison with text, and must not free a job from a limit that it has with
    no TIER at all. So the fewest attributes that spoil the result count as unset. If that is ambiguous, each
    choice gives a result.
    """
    for my in view.possibilities(expression):
        result = expression.result(my, view.machine)
        is_negative = is_limit and isinstance(result, int | float) and result < 0
        results = [result]
        if result is NoValue.ERROR or is_negative:
            names = [name for name in expression.strict_names if facts.is_fetched_from_queue(name)]
            values = {name: value for name in names if (value := my(name)) is not None}
            if is_negative:
                suspects = [n for n, v in values.items() if not isinstance(v, str) and as_seconds(v) is None]
            else:
                suspects = [name for name, value in values.items() if value != 0 or not expression.divides]
            results = _without_some(expression, my, view.machine, suspects[:_MOST_SUSPECTS]) or results
        yield from (None if isinstance(each, NoValue) else each for each in results)


def _without_some(
    expression: Expression, my: LookUp, target: LookUp, names: list[str]
) -> list[Value | NoValue]:
    def without(unset: tuple[str, ...]) -> Value | NoValue:
        return expression.result(lambda name: None if name in unset else my(name), target)

    for count in range(1, len(names) + 1):
        results = list(map(without, combinations(names, count)))
        if set(results) != {NoValue.ERROR}:
            return [each for each in results if each is not NoValue.ERROR]
    return []


def as_seconds(limit: Value) -> float | None:
    try:
        seconds = float(Duration(limit)) if isinstance(limit, str) else as_number(limit)
    except ValueError:
        return None
    return seconds if seconds is not None and 0 <= seconds < MOST_SECONDS else None


def compile_rules(
    settings: Sequence[RuleSettings], targets: Collection[str] = (), has_work: bool = False
) -> list[Rule]:
    """Raises one error that lists the mistakes of every rule."""
    rules, mistakes = [], []
    names = [each.name for each in settings]
    for index, each in enumerate(settings):
        try:
            rules.append(Rule(each))
        except UsageError as error:
            mistakes.append(str(error))
        if each.name in names[:index]:
            mistakes.append(f"rule {each.name!r}: name: another rule has it already")
        if each.clock in CLOCKS and CLOCKS[each.clock].uses_speeds and not has_work:
            mistakes.append(
                f"rule {each.name!r}: clock: the {each.clock} clock needs a [work] section with a `reference`"
            )
        acts = each.enforce and each.action != "notify"
        if (
            acts
            and each.trust_cpu_time is None
            and each.clock in CLOCKS
            and CLOCKS[each.clock].without_cpu_time
        ):
            mistakes.append(
                f"rule {each.name!r}: trust_cpu_time: on a host without cgroups, a busy script of short "
                "processes shows no CPU time; set it to true if this rule's jobs all run in cgroups, "
                "or to false to judge only idle GPUs"
            )
        for target in each.notify:
            if target not in targets:
                mistakes.append(f"rule {each.name!r}: notify: there is no [notify.{target}] section")
    if mistakes:
        raise UsageError("\n".join(mistakes))
    return rules
