"""Filters from a query string, under the command line's names."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from multidict import MultiMapping

from condor_ledger.errors import UsageError
from condor_ledger.record.model import Cause, Outcome, Result, State
from condor_ledger.reports.catalog import ReportQuery
from condor_ledger.reports.filters import ACTION_STATES, Filters, parse_attribute
from condor_ledger.reports.job_names import parse_job_name
from condor_ledger.reports.window import parse_window


class Parameter(NamedTuple):
    meaning: str
    repeatable: bool = True
    choices: tuple[str, ...] = ()
    is_number: bool = False


def _words(choices: Iterable[object]) -> tuple[str, ...]:
    return tuple(map(str, choices))


FILTERS = {
    "job": Parameter("A job id, a cluster, a GlobalJobId or a job_key."),
    "owner": Parameter("The job's owner."),
    "host": Parameter("A full or short host name."),
    "outcome": Parameter("How the attempt ended.", choices=_words(Outcome)),
    "cause": Parameter("Who ended it.", choices=_words(Cause)),
    "result": Parameter(
        "The job's result in a list of jobs or actions, the attempt's in a list of attempts.",
        choices=_words(Result),
    ),
    "state": Parameter("The job's state.", choices=_words(State)),
    "dag_node": Parameter("The job's DAG node."),
    "attr": Parameter("NAME=VALUE of a kept attribute. All must match."),
    "min_attempts": Parameter("Jobs with at least this many attempts.", repeatable=False, is_number=True),
    "since": Parameter("2h, today, yesterday, a date, or a date and time.", repeatable=False),
    "until": Parameter("As `since`. A day means the midnight that begins it.", repeatable=False),
}
ACTION_FILTERS = FILTERS | {
    "state": Parameter("The action's state.", choices=ACTION_STATES),
    "rule": Parameter("The rule that decided."),
}
PAGING = {
    "limit": Parameter("Rows on a page: 100 by default, 1000 at most.", repeatable=False, is_number=True),
    "cursor": Parameter("Where to go on, as given in the Link header.", repeatable=False),
}
GROUPING = {"by": Parameter("What to group by, separated by commas.")}


def filters_from(
    query: MultiMapping[str],
    now: float,
    *,
    of_actions: bool = False,
    also: Collection[str] = (*PAGING, *GROUPING),
) -> Filters:
    """A parameter that is not understood is refused: ignoring it would answer another question."""
    known = ACTION_FILTERS if of_actions else FILTERS
    for name in query:
        if name not in known and name not in also:
            raise UsageError(f"there is no parameter {name!r} here; use {', '.join([*known, *also])}")
    given = {name: _values(query, name, parameter) for name, parameter in known.items()}
    since, until = (next(iter(given[name]), None) for name in ("since", "until"))
    return Filters(
        jobs=[parse_job_name(name) for name in given["job"]],
        owners=given["owner"],
        hosts=given["host"],
        outcomes=given["outcome"],
        causes=given["cause"],
        results=given["result"],
        states=() if of_actions else given["state"],
        action_states=given["state"] if of_actions else (),
        rules=given.get("rule", ()),
        dag_nodes=given["dag_node"],
        attributes=[parse_attribute(text) for text in given["attr"]],
        min_attempts=number_from(query, "min_attempts"),
        window=parse_window(since, until, now),
    )


def report_query_from(query: MultiMapping[str], now: float) -> ReportQuery:
    by = [name.strip() for text in query.getall("by", ()) for name in text.split(",") if name.strip()]
    return ReportQuery(filters=filters_from(query, now, also=GROUPING), by=by, now=now)


def number_from(query: MultiMapping[str], name: str) -> int | None:
    text = query.get(name, "").strip()
    if text and not (text.isascii() and text.isdigit() and len(text) < 16):
        raise UsageError(f"{name} must be a whole number, not {text!r}")
    return int(text) if text else None


def _values(query: MultiMapping[str], name: str, parameter: Parameter) -> list[str]:
    values = [value for value in query.getall(name, ()) if value.strip()]  # a form sends its empty fields
    if len(values) > (100 if parameter.repeatable else 1):
        raise UsageError(f"{name} is given too often")
    for value in values:
        if parameter.choices and value not in parameter.choices:
            raise UsageError(f"there is no {name} {value!r}; choose from {', '.join(parameter.choices)}")
    return values
