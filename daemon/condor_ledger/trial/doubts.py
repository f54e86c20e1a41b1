"""Why a rule's expression has no answer for a job."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from condor_ledger.events.model import Value
from condor_ledger.rules.expressions import Expression, NoValue
from condor_ledger.rules.facts import View, is_fetched_from_queue
from condor_ledger.rules.rule import Rule, as_seconds


class Why(Enum):
    NEVER_RECORDED = auto()  # the job may have had the attribute
    JOB_LACKS = auto()
    MACHINE_LACKS = auto()
    NO_FACT_YET = auto()
    UNUSABLE = auto()  # an error, or the wrong kind of value


class Doubt(NamedTuple):
    key: str
    why: Why
    subject: str  # an attribute's name; for UNUSABLE, what the result is


def doubts_about(rule: Rule, view: View) -> dict[Doubt, str]:
    """Each doubt, with the values that led to it."""
    if unrecorded := never_recorded(rule, view):
        return unrecorded
    if rule.where is not None:
        result = rule.where.result(view.my, view.machine)
        if not isinstance(result, int | float):
            return _explain("where", rule.where, result, view)
        if not result:
            return {}
    if isinstance(rule.limit, Expression):
        result = rule.limit.result(view.my, view.machine)
        if isinstance(result, NoValue) or as_seconds(result) is None:
            return _explain("limit", rule.limit, result, view)
    return {}


def never_recorded(rule: Rule, view: View) -> dict[Doubt, str]:
    return {
        Doubt(key_that_mentions(rule, name), Why.NEVER_RECORDED, name): ""
        for name in rule.attributes
        if not view.has_fetched(name)
    }


def key_that_mentions(rule: Rule, name: str) -> str:
    for key, expression in (("where", rule.where), ("limit", rule.limit)):
        if isinstance(expression, Expression) and name in expression.my_names:
            return key
    return "for_job"


def _explain(key: str, expression: Expression, result: object, view: View) -> dict[Doubt, str]:
    missing = {Doubt(key, why, name): "" for why, name in _missing(expression, view)}
    if result is NoValue.UNDEFINED and (missing or not view.job.attempts):
        return missing
    if isinstance(result, NoValue):
        what = result.value
    else:
        what = "text, not true or false" if key == "where" else "neither a number of seconds nor a duration"
    values = [(name, _value_of(name, expression, view)) for name in expression.my_names]
    values += [(f"TARGET.{name}", view.machine(name)) for name in expression.target_names]
    return {Doubt(key, Why.UNUSABLE, what): ", ".join(f"{name} is {_spelled(v)}" for name, v in values)}


def _missing(expression: Expression, view: View) -> Iterator[tuple[Why, str]]:
    for name in expression.my_names:
        if _value_of(name, expression, view) is None:
            yield Why.JOB_LACKS if is_fetched_from_queue(name) else Why.NO_FACT_YET, name
    for name in expression.target_names:
        if view.job.attempts and view.machine(name) is None:
            yield Why.MACHINE_LACKS, name


def _value_of(name: str, expression: Expression, view: View) -> Value:
    value = view.my(name)
    return view.machine(name) if value is None and name in expression.bare_names else value


def _spelled(value: Value) -> str:
    if isinstance(value, str):
        return f'"{value[:40]}"'
    return "undefined" if value is None else str(value).lower()
