"""What a list can be narrowed by, as SQL conditions on the aliases `job`, `attempt` and `action`."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from condor_ledger.errors import UsageError
from condor_ledger.reports.job_names import JobName
from condor_ledger.reports.sql import Sql, any_of
from condor_ledger.reports.window import Window

ACTION_STATES = ("observed", "pending", "done", "stale", "blocked", "failed")


class Filters(Struct, frozen=True, kw_only=True):
    """A row must pass every filter. Within one, any value will do, except that all attributes must match."""

    jobs: Sequence[JobName] = ()
    owners: Sequence[str] = ()
    states: Sequence[str] = ()
    dag_nodes: Sequence[str] = ()
    attributes: Sequence[tuple[str, str]] = ()
    min_attempts: int | None = None
    hosts: Sequence[str] = ()
    outcomes: Sequence[str] = ()
    causes: Sequence[str] = ()
    results: Sequence[str] = ()  # the attempt's; in the lists of jobs and actions, the job's
    rules: Sequence[str] = ()
    action_states: Sequence[str] = ()
    window: Window = Window()
    limit: int | None = None
    after: Sequence[int | str] = ()  # a place in the list's own order
    backwards: bool = False


def parse_attribute(text: str) -> tuple[str, str]:
    name, separator, value = text.partition("=")
    if not separator or not name.strip():
        raise UsageError(f"{text!r} is not an attribute filter; write NAME=VALUE, such as TIER=Critical")
    return name.strip(), value.strip()


def on_job(filters: Filters) -> Iterator[Sql]:
    """Not its name or owner, which an action also carries."""
    yield from one_of("job.state", filters.states)
    yield from one_of("job.dag_node", filters.dag_nodes)
    if filters.min_attempts:
        yield Sql("job.attempts >= ?", [filters.min_attempts])
    for name, value in filters.attributes:
        yield _has_attribute(name, value)


def on_attempt(filters: Filters) -> Iterator[Sql]:
    yield from one_of("attempt.outcome", filters.outcomes)
    yield from one_of("attempt.cause", filters.causes)
    yield from one_of("attempt.result", filters.results)
    if filters.hosts:
        yield any_of(map(_ran_on, filters.hosts))


def one_of(column: str, values: Sequence[str]) -> Iterator[Sql]:
    if values:
        yield Sql(f"{column} IN ({', '.join('?' * len(values))})", values)


def overlapping(window: Window, start: str, end: str) -> Iterator[Sql]:
    """What has no end yet reaches into every later window."""
    if window.since is not None:
        yield Sql(f"{end} IS NULL OR {end} >= ?", [window.since])
    if window.until is not None:
        yield Sql(f"{start} < ?", [window.until])


def _ran_on(host: str) -> Sql:
    """Either the user or the log may have left the domain out. Part of an IP address is no short name."""
    name = host.strip().rpartition("@")[2].lower()
    return Sql(
        """attempt.address = ? OR EXISTS (
            SELECT 1 FROM json_each(attempt.hosts) AS node
            WHERE node.value IN (?, ?) OR (instr(node.value, ?) = 1 AND node.value GLOB '*[^0-9.]*')
        )""",
        [name, name, name.partition(".")[0], f"{name}."],
    )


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
