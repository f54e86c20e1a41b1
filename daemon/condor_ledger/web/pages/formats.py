"""How the pages write times, numbers and links. Times are in the daemon's zone, under its name then."""

import json
from datetime import UTC, datetime
from urllib.parse import quote, urlencode

from markupsafe import Markup
from multidict import MultiMapping

from condor_ledger import text
from condor_ledger.durations import format_duration

NOTHING = "\N{EN DASH}"
_AT_LEAST = "\N{GREATER-THAN OR EQUAL TO}\N{NO-BREAK SPACE}"


def visible(value: object) -> object:
    """Applied to all that a template prints, before it is escaped."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return text.visible(value)
    return NOTHING if value is None else value


def local(moment: datetime | float) -> datetime:
    return (moment if isinstance(moment, datetime) else datetime.fromtimestamp(moment, UTC)).astimezone()


def clock(moment: datetime | float) -> str:
    return f"{local(moment):%Y-%m-%d %H:%M:%S %Z}"


def when(moment: datetime | float | None) -> str:
    if moment is None:
        return NOTHING
    time, _, zone = clock(moment).rpartition(" ")
    written = Markup('<time datetime="{}">{} <span class="zone">{}</span></time>')
    return written.format(local(moment).isoformat(), time, zone)


def duration(seconds: float | None, at_least: bool = False) -> str:
    return NOTHING if seconds is None else (_AT_LEAST if at_least else "") + format_duration(seconds)


def number(amount: float | None) -> str:
    if amount is None:
        return NOTHING
    is_whole = amount == int(amount) or abs(amount) >= 100
    return text.figure(amount, 0 if is_whole else 1 if abs(amount) >= 1 else 2)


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

    def to(self, path: str, **parameters: object) -> str:
        return self._root + path + _query_string(list(parameters.items()))

    def job(self, name: str, attempt: int | None = None) -> str:
        page = self.to(f"jobs/{_segment(name)}", attempt=attempt)
        return page if attempt is None else f"{page}#attempt-{attempt}"

    def host(self, name: str) -> str:
        return self._named("host", name)

    def owner(self, name: str) -> str:
        return self._named("owner", name)

    def changed(self, **parameters: object) -> str:
        """This page with other values for some parameters; None drops one."""
        kept: list[tuple[str, object]] = [pair for pair in self._query.items() if pair[0] not in parameters]
        return _query_string([*kept, *parameters.items()]) or "?"

    def same_query(self, path: str) -> str:
        pairs: list[tuple[str, object]] = [(n, v) for n, v in self._query.items() if v and n != "cursor"]
        return self._root + path + _query_string(pairs)

    def _named(self, kind: str, name: str) -> str:
        if name in (".", ".."):  # a browser resolves these, however they are escaped
            return self.to("jobs", **{kind: name})
        return self.to(f"{kind}s/{_segment(name)}")


def _segment(text: str) -> str:
    return quote(text, safe="", errors="replace")


def _query_string(pairs: list[tuple[str, object]]) -> str:
    given = [(name, str(value)) for name, value in pairs if value is not None]
    return f"?{urlencode(given, errors='replace')}" if given else ""
