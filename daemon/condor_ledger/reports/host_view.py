"""What the page of one host or site says of its verdict."""

import sqlite3
from collections import Counter
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from condor_ledger.reports.filters import Filters
from condor_ledger.reports.host_killed import killed_rows, killed_summary
from condor_ledger.reports.host_model import FAILING_VERDICTS, HostAttempt, Judged
from condor_ledger.reports.host_names import plain_host
from condor_ledger.reports.hosts import episode_rows, find, notes_on, place_rows
from condor_ledger.reports.quarantines import QuarantineRow, list_quarantines

_MOST_PLACES = 5  # a short name can stand for several hosts
_MOST_ROWS = 10

_Row = Mapping[str, Any]


class PlaceView(NamedTuple):
    row: _Row  # as in the hosts report
    addresses: Sequence[str]  # that the log gives in place of its name
    failures: Sequence[
        tuple[HostAttempt, int]
    ]  # the latest jobs: the last failure of each, and how many it had
    all_failures: int  # behind the verdict
    failed_jobs: int
    is_failing: bool
    is_doubtful: bool  # they are its last failures, which prove nothing yet
    past: Sequence[_Row]
    killed: Sequence[_Row]
    all_killed: int
    killed_summary: str


class VerdictView(NamedTuple):
    places: Sequence[PlaceView]
    notes: Sequence[str]


def verdict_view(db: sqlite3.Connection, filters: Filters, kind: str) -> VerdictView:
    found = find(db, filters, kind)
    places = [
        _place_view(db, kind, place, judged, found.evidence.names.logged_as(place) if kind == "host" else [])
        for place, judged in list(found.judged.items())[:_MOST_PLACES]
    ]
    return VerdictView(places, list(notes_on(found)))


def quarantines_of(
    db: sqlite3.Connection, name: str, view: VerdictView | None, now: float
) -> list[QuarantineRow]:
    """A host that is closed may have no attempt in the window, and so no place in the view."""
    name = plain_host(name)
    hosts = {name, *(place.row["host"] for place in (view.places if view else ()))}
    return [
        row for row in list_quarantines(db, now) if hosts & {row.host} or row.host.partition(".")[0] == name
    ]


def _place_view(
    db: sqlite3.Connection, kind: str, place: str, judged: Judged, addresses: Sequence[str]
) -> PlaceView:
    alone = {place: judged}
    is_failing = judged.verdict in FAILING_VERDICTS
    failures = judged.episodes[-1].failures if is_failing else judged.doubtful or judged.failures
    last = {failure.job_key: failure for failure in failures}
    latest = sorted(last.values(), key=attrgetter("at"), reverse=True)[:_MOST_ROWS]
    times = Counter(failure.job_key for failure in failures)
    killed = killed_rows(db, kind, alone)
    return PlaceView(
        row=place_rows(kind, alone)[0],
        addresses=addresses,
        failures=[(failure, times[failure.job_key]) for failure in latest],
        all_failures=len(failures),
        failed_jobs=len(last),
        is_failing=is_failing,
        is_doubtful=bool(judged.doubtful),
        past=[row for row in episode_rows(kind, alone) if row["ended_at"]][:_MOST_ROWS],
        killed=killed[:_MOST_ROWS],
        all_killed=len(killed),
        killed_summary=killed_summary(kind, killed),
    )
