"""A `where` taken apart at its && and ||, to tell which parts are true of a job, or can never be."""

import re
from collections.abc import Callable, Iterator

from condor_ledger.rules.expressions import Expression

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|=\?=|=!=|&&|\|\||[<>=!]=|<<|>>>?|.', re.DOTALL)
_COMPARISONS = ("<", "<=", ">", ">=")


class Condition:
    def __init__(self, expression: Expression) -> None:
        self.expression, self._combine = expression, all
        self._parts: list[Condition] = []
        # For `Name >= 2 * 1024` or the like: the operator, and the other side if it names no attribute.
        self.comparison: tuple[str, Expression] | None = None
        tokens = _without_brackets(_TOKEN.findall(expression.unparsed))
        if len(_split(tokens, "?")) > 1:  # it binds more loosely than the others
            return
        for operator, combine in (("||", any), ("&&", all)):
            if len(parts := _split(tokens, operator)) > 1:
                self._parts, self._combine = [Condition(Expression(part)) for part in parts], combine
                return
        for operator in _COMPARISONS:
            sides = _split(tokens, operator)
            if len(sides) == 2 and re.fullmatch(r"\s*[\w.]+\s*", sides[0]):
                other = Expression(sides[1])
                self.comparison = None if other.my_names or other.target_names else (operator, other)

    def holds(self, test: Callable[[Expression], bool]) -> bool:
        """The whole, if this is the truth of each term."""
        if not self._parts:
            return test(self.expression)
        return self._combine(part.holds(test) for part in self._parts)

    def reasons(self, test: Callable[[Expression], bool]) -> Iterator["Condition"]:
        """The terms that make it true. Of alternatives, one is enough."""
        if not self._parts:
            yield self
        true_parts = [part for part in self._parts if part.holds(test)] or self._parts
        for part in true_parts[:1] if self._combine is any else self._parts:
            yield from part.reasons(test)


def _depths(tokens: list[str]) -> Iterator[tuple[str, int]]:
    """A bracket counts as inside itself."""
    depth = 0
    for token in tokens:
        depth += token in "([{"
        yield token, depth
        depth -= token in ")]}"


def _without_brackets(tokens: list[str]) -> list[str]:
    tokens = _TOKEN.findall("".join(tokens).strip())
    is_wrapped = tokens[0] == "(" and all(depth for _, depth in _depths(tokens))
    return _without_brackets(tokens[1:-1]) if is_wrapped else tokens


def _split(tokens: list[str], operator: str) -> list[str]:
    parts = [""]
    for token, depth in _depths(tokens):
        if token == operator and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return parts
