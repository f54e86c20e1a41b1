"""Reading a query string: the command line's filters, and the parameters that only the web has."""

from collections.abc import Sequence
from typing import Any

from multidict import MultiMapping

from condor_ledger.errors import UsageError
from condor_ledger.reports.filters import Filters, Parameter, Topic, filters_for
from condor_ledger.reports.report import ReportQuery, parse_grouping
from condor_ledger.text import listed

LIMIT = Parameter("limit", "Rows on a page: 100 by default, 1000 at most", repeatable=False, is_number=True)
CURSOR = Parameter("cursor", "Where to go on, as given in the Link header", repeatable=False)
BY = Parameter("by", "What to group by, separated by commas", label="Group by", example="TIER")
PAGE = Parameter("page", "Which page of a report to show", repeatable=False, is_number=True)
FORMAT = Parameter(
    "format", "Send all rows as a download, or the first `limit`", choices=("csv", "json"), repeatable=False
)
NAME = Parameter("name", "A cluster, a DAG, a batch or a DAG node. With none, all jobs that pass the filters")
ATTEMPT = Parameter("attempt", "One that a job's page is to show", repeatable=False, is_number=True)

_MOST_VALUES = 100


def parameters_for(topic: Topic, *also: Parameter) -> list[Parameter]:
    return [*filters_for(topic).values(), *also]


def filters_from(query: MultiMapping[str], now: float, topic: Topic, *also: Parameter) -> Filters:
    refuse_unknown(query, [parameter.name for parameter in parameters_for(topic, *also)])
    return Filters.at(now, **{key: value_of(query, each) for key, each in filters_for(topic).items()})


def refuse_unknown(query: MultiMapping[str], known: Sequence[str]) -> None:
    """Ignoring a parameter would answer another question."""
    for name in query:
        if name not in known:
            raise UsageError(f"there is no parameter {name!r} here; use {listed(known, 'or')}")


def report_query_from(query: MultiMapping[str], now: float, *also: Parameter) -> ReportQuery:
    filters = filters_from(query, now, "jobs", BY, *also)
    return ReportQuery(filters=filters, by=parse_grouping(value_of(query, BY)), now=now)


def value_of(query: MultiMapping[str], parameter: Parameter) -> Any:
    texts = [text for text in query.getall(parameter.name, ()) if text.strip()]  # a form sends empty fields
    if len(texts) > (_MOST_VALUES if parameter.repeatable else 1):
        raise UsageError(f"{parameter.name} is given too often")
    return parameter.parse(texts)
