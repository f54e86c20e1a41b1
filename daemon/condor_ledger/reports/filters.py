"""The table of filters. The command line's options, the web's parameters and forms, and the SQL come from it.

To add a filter, add a row to `FILTERS` and a line to the table in docs/queries.md.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, Self

from msgspec import Struct

from condor_ledger.errors import UsageError
from condor_ledger.record.model import Cause, Outcome, Result, State
from condor_ledger.reports.dag_names import is_in_dag
from condor_ledger.reports.host_names import ran_on
from condor_ledger.reports.job_names import JobName, keys_named, parse_job_selection
from condor_ledger.reports.sql import Sql, all_of, any_of, joined, one_of
from condor_ledger.reports.window import Window, parse_window
from condor_ledger.rules.decisions import ActionState

Alias = Literal["job", "attempt", "action"]  # of a table in a query
# "jobs" takes in their attempts, and "rates" are the reports that weigh one ending against the others.
Topic = Literal["jobs", "actions", "rates"]


class Parameter(Struct, frozen=True):
    name: str  # in a query string
    help: str
    metavar: str = ""  # by default the name
    label: str = ""  # in a form; by default the name
    example: str = ""
    choices: tuple[str, ...] = ()
    repeatable: bool = True
    is_number: bool = False
    parser: Callable[[str], object] = str

    @property
    def flag(self) -> str:
        return f"--{self.name.replace('_', '-')}"

    def parse(self, texts: Sequence[str]) -> Any:
        """A list of values if it is repeatable, and else one value or None."""
        values = [self._parse_one(text) for text in texts]
        return values if self.repeatable else next(reversed(values), None)

    def _parse_one(self, text: str) -> object:
        if self.choices:
            if text.lower() not in self.choices:
                raise UsageError(f"there is no {self.name} {text!r}; choose from {', '.join(self.choices)}")
            return text.lower()
        if self.is_number:
            if not (text.isascii() and text.strip().isdigit() and len(text) < 16):
                raise UsageError(f"{self.name} must be a whole number, not {text!r}")
            return int(text)
        return self.parser(text)


class Filter(Parameter, frozen=True, kw_only=True):
    applies_to: tuple[Topic, ...] = ("jobs", "actions", "rates")
    # The tables that can answer it. A list asks its own rows if they are among these, and else the first.
    on: tuple[Alias, ...] = ("job",)
    # The condition, from the table's alias and the values. By default, the column of the filter's name.
    sql: Callable[[Alias, Any], Sql] | None = None


def parse_attribute(text: str) -> tuple[str, str]:
    name, separator, value = text.partition("=")
    if not separator or not name.strip():
        raise UsageError(f"{text!r} is not an attribute filter; write NAME=VALUE, such as TIER=Critical")
    return name.strip(), value.strip()


def is_called(names: Sequence[str]) -> Sql:
    """A condition on `job`: one of the names is that of its DAG node, its batch or its DAG."""
    return any_of([*one_of("job.dag_node", names), *one_of("job.batch_name", names), *map(is_in_dag, names)])


def keys_selected(names: Sequence[JobName], table: str) -> Sql:
    """As `keys_named`, and also for the names that are no ids."""
    keys = keys_named(names, table)
    if not (texts := [name.text for name in names if name.kind == "name"]):
        return keys
    return joined(
        " ", [keys, Sql("UNION ALL SELECT job_key FROM job_records AS job WHERE"), is_called(texts)]
    )


def _is_named(alias: Alias, names: Sequence[JobName]) -> Sql:
    keys = keys_selected(names, f"{alias}_records")
    return Sql(f"{alias}.job_key IN ({keys.text})", keys.values)


def _is_in_batch(alias: Alias, names: Sequence[str]) -> Sql:
    return all_of(one_of("job.batch_name", names))


def _has_attribute(name: str, value: str) -> Sql:
    quoted = len(value) >= 2 and value[0] == value[-1] == '"'
    return Sql(
        """EXISTS (
            SELECT 1 FROM json_each(job.attributes) AS item
            WHERE item.key = ? COLLATE NOCASE AND CASE
                WHEN item.type = 'text' THEN item.atom = ?
                WHEN item.type IN ('integer', 'real') THEN item.atom = ?
                ELSE item.type = ? END  -- true or false
        )""",
        [name, value[1:-1] if quoted else value, _number(value), value.lower()],
    )


def _number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    # A float would round a large id.
    return int(text) if text.removeprefix("-").isdecimal() and abs(number) < 2**63 else number


FILTERS = {
    # An action names its job and the owner itself, as it outlasts the job's record.
    "jobs": Filter(
        "job",
        "A job id, a cluster, a GlobalJobId, a key, or the name of a DAG node, a batch or a DAG",
        example="12 or 12.0",
        parser=parse_job_selection,
        on=("job", "action"),
        sql=_is_named,
    ),
    "owners": Filter("owner", "The job's owner", "USER", on=("job", "action")),
    "hosts": Filter("host", "A full or short host name", on=("attempt",), sql=ran_on),
    "outcomes": Filter(
        "outcome",
        "How the attempt ended",
        choices=(*Outcome,),
        applies_to=("jobs", "actions"),
        on=("attempt",),
    ),
    "causes": Filter(
        "cause", "Who ended it", choices=(*Cause,), applies_to=("jobs", "actions"), on=("attempt",)
    ),
    # A job that failed once and then succeeded has not failed.
    "results": Filter(
        "result", "The result of the job or the attempt", choices=(*Result,), on=("job", "attempt")
    ),
    "states": Filter("state", "The job's state", choices=(*State,), applies_to=("jobs", "rates")),
    "action_states": Filter(
        "state", "The action's state", choices=(*ActionState,), applies_to=("actions",), on=("action",)
    ),
    "dag_nodes": Filter("dag_node", "The job's DAG node", "NODE", label="DAG node"),
    "batches": Filter("batch", "The job's batch name", "NAME", sql=_is_in_batch),
    "dags": Filter(
        "dag",
        "A DAG, by the id of its DAGMan job or by its file's name",
        label="DAG",
        sql=lambda _, names: any_of(map(is_in_dag, names)),
    ),
    "sites": Filter("site", "The site at which the attempt ran", on=("attempt",)),
    "attributes": Filter(
        "attr",
        "A kept attribute. All that are given must match",
        "NAME=VALUE",
        label="Attribute",
        example="NAME=VALUE",
        parser=parse_attribute,
        sql=lambda _, pairs: all_of(_has_attribute(*pair) for pair in pairs),
    ),
    "min_attempts": Filter(
        "min_attempts",
        "Jobs with at least this many attempts",
        "N",
        label="Least attempts",
        repeatable=False,
        is_number=True,
        sql=lambda _, least: Sql("job.attempts >= ?", [least]),
    ),
    # These two make the window, which each list and report holds against times of its own.
    "since": Filter(
        "since",
        "2h, today, yesterday, a date, or a date and time",
        "WHEN",
        example="7d, 2026-03-01 9:30",
        repeatable=False,
    ),
    "until": Filter(
        "until",
        "A time in the same forms; a day means the midnight that begins it",
        "WHEN",
        example="today, 2026-03-02",
        repeatable=False,
    ),
    "rules": Filter("rule", "The rule that decided", "NAME", applies_to=("actions",), on=("action",)),
}


def filters_for(topic: Topic) -> dict[str, Filter]:
    return {key: each for key, each in FILTERS.items() if topic in each.applies_to}


class Filters:
    """The values that were given, by their keys in `FILTERS`. A row must pass every filter."""

    def __init__(
        self,
        *,
        window: Window = Window(),  # noqa: B008 - it is a tuple
        limit: int | None = None,
        after: Sequence[int | str] = (),  # a place in the list's own order
        backwards: bool = False,
        **values: Any,
    ) -> None:
        self.window, self.limit, self.after, self.backwards = window, limit, after, backwards
        self._values: dict[str, Any] = dict.fromkeys(FILTERS, ()) | values

    @classmethod
    def at(cls, now: float, since: str | None = None, until: str | None = None, **values: Any) -> Self:
        """From parsed parameters, whose times can be relative to now."""
        return cls(window=parse_window(since, until, now), **values)

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def changed(self, **changes: Any) -> Self:
        place: dict[str, Any] = {
            "window": self.window,
            "limit": self.limit,
            "after": self.after,
            "backwards": self.backwards,
        }
        return type(self)(**place | self._values | changes)

    def conditions(self, alias: Alias, *, in_list_of: Alias) -> Iterator[Sql]:
        """Those that this table answers."""
        for key, value in self._values.items():
            row = FILTERS[key]
            if value and alias == (in_list_of if in_list_of in row.on else row.on[0]):
                yield from [row.sql(alias, value)] if row.sql else one_of(f"{alias}.{row.name}", value)
