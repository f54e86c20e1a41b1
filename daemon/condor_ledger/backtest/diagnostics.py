"""Why a rule's expression has no answer for a job: it lacked an attribute, or nobody was recording it."""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from condor_ledger.backtest.job_events import JobEvents
from condor_ledger.events.model import Event, JobAdInformation, Value
from condor_ledger.record.model import Span
from condor_ledger.record.segments import Chain, EventChunk
from condor_ledger.rules.expressions import Expression, NoValue
from condor_ledger.rules.facts import PEER_FACTS, JobView, is_fetched_from_queue
from condor_ledger.rules.rule import Rule, as_seconds


class Why(Enum):
    NEVER_RECORDED = auto()  # the job may have had the attribute
    JOB_LACKS = auto()
    MACHINE_LACKS = auto()
    NO_FACT_YET = auto()
    FEW_SIBLINGS = auto()
    UNUSABLE = auto()  # an error, or the wrong kind of value


class Diagnostic(NamedTuple):
    key: str
    why: Why
    subject: str  # an attribute's name; for UNUSABLE, what the result is


def diagnostics_of(rule: Rule, view: JobView) -> dict[Diagnostic, str]:
    """Each diagnostic, with the values that led to it."""
    if unrecorded := never_recorded(rule, view):
        return unrecorded
    view = rule.sees(view)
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


def never_recorded(rule: Rule, view: JobView) -> dict[Diagnostic, str]:
    return {
        Diagnostic(key_that_mentions(rule, name), Why.NEVER_RECORDED, name): ""
        for name in rule.named_attributes
        if not view.has_fetched(name)
    }


def key_that_mentions(rule: Rule, name: str) -> str:
    for key, expression in (("where", rule.where), ("limit", rule.limit)):
        if isinstance(expression, Expression) and name in expression.my_names:
            return key
    return "for_job"


def _explain(key: str, expression: Expression, result: object, view: JobView) -> dict[Diagnostic, str]:
    missing = {Diagnostic(key, why, name): "" for why, name in _missing(expression, view)}
    if result is NoValue.UNDEFINED and (missing or not view.job.attempts):
        return missing
    if isinstance(result, NoValue):
        what = result.value
    else:
        what = "text, not true or false" if key == "where" else "neither a number of seconds nor a duration"
    values = [(name, _value_of(name, expression, view)) for name in expression.my_names]
    values += [(f"TARGET.{name}", view.machine(name)) for name in expression.target_names]
    return {Diagnostic(key, Why.UNUSABLE, what): ", ".join(f"{name} is {_spelled(v)}" for name, v in values)}


def _missing(expression: Expression, view: JobView) -> Iterator[tuple[Why, str]]:
    for name in expression.my_names:
        if _value_of(name, expression, view) is not None:
            continue
        if name.lower() in map(str.lower, PEER_FACTS):
            yield Why.FEW_SIBLINGS, name
        else:
            yield Why.JOB_LACKS if is_fetched_from_queue(name) else Why.NO_FACT_YET, name
    for name in expression.target_names:
        if view.job.attempts and view.machine(name) is None:
            yield Why.MACHINE_LACKS, name


def _value_of(name: str, expression: Expression, view: JobView) -> Value:
    value = view.my(name)
    return view.machine(name) if value is None and name in expression.bare_names else value


def _spelled(value: Value) -> str:
    if isinstance(value, str):
        return f'"{value[:40]}"'
    return "undefined" if value is None else str(value).lower()


class Coverage:
    """When each global log was recording each attribute: from the first 028 that has it to the last.

    EVENT_LOG_JOB_AD_INFORMATION_ATTRS is the same for every job. A user log's list is each job's own,
    so there one job's attributes prove nothing about another's.
    """

    def __init__(self, rules: Iterable[Rule]) -> None:
        self.names = {name.lower(): name for rule in rules for name in rule.named_attributes}
        self._spans: dict[tuple[Chain, str], Span] = {}

    def learn(self, chunks: Sequence[EventChunk]) -> None:
        for chunk in chunks:
            for ad in _ads(chunk.chain, chunk.events):
                for name in self.names.keys() & map(str.lower, ad.attributes or ()):
                    first, last = self._spans.get((chunk.chain, name), (ad.time, ad.time))
                    self._spans[chunk.chain, name] = min(first, ad.time), max(last, ad.time)

    def recorded_from(self, job_events: JobEvents) -> dict[str, int]:
        """For each attribute, the time from which the job's not having it means that it is undefined."""
        times: dict[str, int] = {}
        for segment in job_events.segments:
            for lowered, name in self.names.items():
                if span := self._spans.get((segment.chain, lowered)):
                    ads = _ads(segment.chain, segment.events)
                    if ad := next((ad for ad in ads if span[0] <= ad.time <= span[1]), None):
                        times[name] = min(ad.time, times.get(name, ad.time))
        return times


def _ads(chain: Chain, events: Sequence[Event]) -> Iterator[JobAdInformation]:
    for event in events if chain.is_global else ():
        if isinstance(event, JobAdInformation) and event.trigger is not None:
            yield event
