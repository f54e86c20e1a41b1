"""A checked rule."""

import difflib
import re
from collections.abc import Iterable, Sequence

from condor_ledger.durations import parse_duration
from condor_ledger.errors import UsageError
from condor_ledger.record.model import Job, State, as_number
from condor_ledger.rules import facts
from condor_ledger.rules.clocks import CLOCKS
from condor_ledger.rules.expressions import Expression, is_true
from condor_ledger.rules.facts import View
from condor_ledger.rules.settings import RuleSettings

_ON_A_SLOT = frozenset({State.RUNNING, State.SUSPENDED})
# The states in which each action means something.
ACTIONS = {
    "hold": _ON_A_SLOT | {State.IDLE},
}
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9 ._-]{0,63}")


class Rule:
    def __init__(self, settings: RuleSettings) -> None:
        self.settings = settings
        self.name, self.action, self.enforce = settings.name, settings.action, settings.enforce
        if not _NAME.fullmatch(self.name):
            raise self._mistake("name", "use up to 64 letters, digits, spaces, dots, dashes and underscores")
        self._choose("action", settings.action, ACTIONS)
        if settings.clock is not None:
            self._choose("clock", settings.clock, CLOCKS)
        self.clock = CLOCKS.get(settings.clock or "")
        self.where = self._expression("where", settings.where)
        self.limit = self._limit(settings.limit)
        if self.clock is None:
            raise self._mistake("clock", "it is missing")
        expressions = [each for each in (self.where, self.limit) if isinstance(each, Expression)]
        names = [name for each in expressions for name in each.my_names]
        self.attributes = tuple(dict.fromkeys(filter(facts.is_fetched_from_queue, names)))
        self.changes_with_time = any(map(facts.changes_with_time, names))

    def concerns(self, job: Job) -> bool:
        exempt = job.universe == "scheduler" and not self.settings.scheduler_universe
        return job.state in ACTIONS[self.action] and not exempt

    def selects(self, view: View) -> bool:
        return self.where is None or is_true(self.where.evaluate(view.my, view.machine))

    def limit_for(self, view: View) -> float | None:
        if not isinstance(self.limit, Expression):
            return self.limit
        seconds = as_number(self.limit.evaluate(view.my, view.machine))
        return seconds if seconds is not None and 0 <= seconds < 1e12 else None

    def _limit(self, limit: str | float | None) -> Expression | float | None:
        if (limit is None) != (self.clock is None):
            problem = "a clock needs a limit" if limit is None else "a limit needs a clock"
            raise self._mistake("limit" if limit is None else "clock", problem)
        if not isinstance(limit, str):
            if limit is not None and not 0 <= limit < 1e12:
                raise self._mistake("limit", f"{limit} is not a number of seconds")
            return limit
        if (seconds := parse_duration(limit)) is not None:
            return seconds
        if re.fullmatch(r"[\d.\s]+[A-Za-z][\w\s]*", limit) or not limit.strip():
            raise self._mistake("limit", f'{limit!r} is not a duration such as "90s", "1h30m" or "2d"')
        return self._expression("limit", limit)

    def _expression(self, key: str, text: str | None) -> Expression | None:
        try:
            return None if text is None else Expression(text)
        except UsageError as error:
            raise self._mistake(key, str(error)) from None

    def _choose(self, key: str, value: str, choices: Iterable[str]) -> None:
        if value not in choices:
            close = difflib.get_close_matches(value, choices, n=1)
            advice = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices)}"
            raise self._mistake(key, f"there is no {key} {value!r}; {advice}")

    def _mistake(self, key: str, problem: str) -> UsageError:
        return UsageError(f"rule {self.name!r}: {key}: {problem}")


def compile_rules(settings: Sequence[RuleSettings]) -> list[Rule]:
    """Raises one error that lists the first mistake of each rule."""
    rules, mistakes = [], []
    names = [each.name for each in settings]
    for index, each in enumerate(settings):
        try:
            rules.append(Rule(each))
        except UsageError as error:
            mistakes.append(str(error))
        if each.name in names[:index]:
            mistakes.append(f"rule {each.name!r}: name: another rule has it already")
    if mistakes:
        raise UsageError("\n".join(mistakes))
    return rules
