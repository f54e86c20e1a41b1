"""When quarantine would first have closed each host, by what was known at that moment."""

import math
import sqlite3
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from condor_ledger.backtest.hits import Hit, HitSpool
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.host_model import Episode
from condor_ledger.reports.window import Window
from condor_ledger.rules.decisions import QUARANTINE
from condor_ledger.rules.quarantine import Quarantine, QuarantineSettings, next_stage, obstacle
from condor_ledger.text import counted, one_line

_EACH_OF_THE_FIRST = 10  # failures. Later ones are tried at wider steps, as each try judges all hosts
_LATE_CONFIRMATION_SECONDS = 60


class Closing(NamedTuple):
    entry: Quarantine
    until: float  # when the host was in fact mended
    later_failures: int
    obstacle: str | None


def replay_quarantine(db: sqlite3.Connection, settings: QuarantineSettings, window: Window) -> list[Closing]:
    # Here, as they load numpy, and every `rules` command and `--help` load this module.
    from condor_ledger.reports.host_states import host_states
    from condor_ledger.reports.host_verdicts import judge_hosts

    judged = judge_hosts(db, Filters(window=window))
    episodes = [(host, episode) for host, each in judged.items() for episode in each.episodes]
    closings: list[Closing] = []
    for host, episode in sorted(episodes, key=lambda pair: pair[1].since):
        for now in _moments(episode):
            found = host_states(db, now)
            if entry := next_stage(host, None, found.states.get(host), settings, now):
                others = sum(each.until > now and not each.obstacle for each in closings)
                why_not = obstacle(host, found.states[host], others, len(found.hosts), settings.max_share)
                later = sum(failure.opened_at > now for failure in episode.failures)
                closings.append(Closing(entry, episode.until or math.inf, later, why_not))
                break
    return closings


def _moments(episode: Episode) -> Iterator[int]:
    times, index = sorted({failure.at for failure in episode.failures}), 0
    while index < len(times):
        yield times[index]
        index += 1 if index < _EACH_OF_THE_FIRST else index
    yield times[-1] + _LATE_CONFIRMATION_SECONDS


def add_hits(db: sqlite3.Connection, closings: Sequence[Closing], spool: HitSpool) -> None:
    columns = "cluster, proc, state, exit_code, result, schedd, job_id, global_job_id, owner"
    for entry in (each.entry for each in closings if not each.obstacle):
        row = db.execute(f"SELECT {columns} FROM job_rows WHERE job_key = ?", (entry.job_key,)).fetchone()
        cluster, proc, state, exit_code, result, schedd, job_id, global_job_id, owner = row
        hit = Hit(
            *(QUARANTINE, QUARANTINE, entry.job_key, schedd, job_id, global_job_id, owner, None, entry.host),
            *(datetime.fromtimestamp(entry.since, UTC), entry.explanation, 0, 0, state, exit_code),
            succeeded=result == "succeeded",
        )
        spool.add(entry.since, cluster, proc, hit)


def summary(closings: Sequence[Closing]) -> Iterator[str]:
    closed = [each for each in closings if not each.obstacle]
    hosts = len({each.entry.host for each in closed})
    yield f"{QUARANTINE}: it would have closed {counted(hosts, 'host') if hosts else 'no host'}."
    if closed:
        later = counted(sum(each.later_failures for each in closed), "later attempt")
        yield f"{later} failed there. All but the probes would have gone elsewhere."
    for each in closings:
        if each.obstacle:
            yield f"It would have left {one_line(each.entry.host, 255)} open: {each.obstacle}."
