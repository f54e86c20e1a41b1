"""How the pages write times, numbers and links. Times are in the daemon's zone, under its name then."""

import json
from datetime import UTC, datetime
from urllib.parse import quote, urlencode

from markupsafe import Markup
from multidict import MultiMapping

from condor_ledger import text
from condor_ledger.durations import format_duration
from condor_ledger.reports.filters import Parameter, Topic, filters_for

NOTHING = "\N{EN DASH}"
AT_LEAST = "\N{GREATER-THAN OR EQUAL TO}\N{NO-BREAK SPACE}"
_DOTS = (".", "..")  # a browser resolves these in a path, however they are escaped


def visible(value: object) -> object:
    """Applied to all that a template prints, before it is escaped."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return text.visible(value)
    return NOTHING if value is None else value


def local(moment: datetime | float) -> datetime:
    return (moment if isinstance(moment, datetime) else datetime.fromtimestamp(moment, UTC)).astimezone()


def clock(moment: datetime | float) -> str:
    return f"{local(moment):%Y-%m-%d %H:%M:%S %Z}"


def when(moment: datetime | float | str | None) -> str:
    """A report's rows have their times as text."""
    if moment is None:
        return NOTHING
    if isinstance(moment, str):
        moment = datetime.fromisoformat(moment)
    time, _, zone = clock(moment).rpartition(" ")
    written = Markup('<time datetime="{}">{} <span class="zone">{}</span></time>')
    return written.format(local(moment).isoformat(), time, zone)


def duration(seconds: float | None, at_least: bool = False) -> str:
    return NOTHING if seconds is None else (AT_LEAST if at_least else "") + format_duration(seconds)


def number(amount: float | None, at_least: bool = False) -> str:
    if amount is None:
        return NOTHING
    is_whole = amount == int(amount) or abs(amount) >= 100
    return text.figure(amount, 0 if is_whole else 1 if abs(amount) >= 1 else 2, at_least)


def percentage(share: float | None) -> str:
    return NOTHING if share is None else text.percentage(share)


def place(percent: float) -> str:
    return f"{percent:.2f}%"


def literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


class Links:
    """All are relative, so they also hold behind a proxy that adds a path prefix."""

    def __init__(self, raw_path: str, query: MultiMapping[str]) -> None:
        self._root = "../" * (raw_path.count("/") - 1) or "./"
        self._query = query
        self._subject: list[tuple[str, str]] = []
        self.here = self._root + raw_path[1:]

    def narrow(self, name: str, value: str) -> None:
        """Name the filter that this page's path stands for, so that links pass it on with the others."""
        self._subject = [(name, value)]

    def to(self, path: str, **parameters: object) -> str:
        return self._root + path + _query_string(list(parameters.items()))

    def within(self, path: str, topic: Topic = "jobs", /, **parameters: object) -> str:
        """Another page, with this one's window and those of its filters that the topic takes."""
        taken = {each.name: each for each in filters_for(topic).values() if each.name not in parameters}
        kept: list[tuple[str, object]] = [
            (name, value)
            for name, value in [*self._subject, *self._query.items()]
            if name in taken and _takes(taken[name], value)
        ]
        return self._root + path + _query_string([*kept, *parameters.items()])

    def job(self, name: str) -> str:
        """Of a cluster, a job or, by its attempt_key, an attempt."""
        return self.to(f"jobs/{_segment(name)}")

    def host(self, name: str) -> str:
        return self._named("hosts", "host", name)

    def site(self, name: str) -> str:
        return self._named("sites", "site", name)

    def owner(self, name: str) -> str:
        return self._named("owners", "owner", name)

    def batch(self, name: str) -> str:
        return self.to("jobs", batch=name) if name in _DOTS else self.to(f"batches/{_segment(name)}")

    def dag(self, name: str) -> str:
        return self.to("jobs", dag=name) if name in _DOTS else self.to(f"dags/{_segment(name)}")

    def of_group(self, column: str, value: str) -> str | None:
        """Where a report's cell leads, if it names some jobs."""
        match column:
            case "cluster":
                return self.within(f"jobs/{_segment(value)}", job=None)
            case "job_id" | "last_job_id":
                return self.job(value)
            case "dag":
                return self.dag(value)
            case "batch":
                return self._named("batches", "batch", value)
            case "site" | "dag_node":
                return self.within("jobs", **{column: value})
        return None

    def changed(self, **parameters: object) -> str:
        """This page with other values for some parameters; None drops one. Its rows begin again."""
        dropped = {*parameters, "cursor", "page"}
        kept: list[tuple[str, object]] = [pair for pair in self._query.items() if pair[0] not in dropped]
        return _query_string([*kept, *parameters.items()]) or "?"

    def _named(self, folder: str, kind: str, name: str) -> str:
        if name in _DOTS:
            return self.within("jobs", **{kind: name})
        return self.within(f"{folder}/{_segment(name)}", **{kind: None})


def _takes(parameter: Parameter, value: str) -> bool:
    """An empty `since` is the whole record. A job and an action have different states."""
    if not value.strip():
        return parameter.name == "since"
    return not parameter.choices or value.lower() in parameter.choices


def _segment(text: str) -> str:
    return quote(text, safe="", errors="replace")


def _query_string(pairs: list[tuple[str, object]]) -> str:
    """A list of values repeats its parameter."""
    written = urlencode([pair for pair in pairs if pair[1] is not None], doseq=True, errors="replace")
    return f"?{written}" if written else ""
