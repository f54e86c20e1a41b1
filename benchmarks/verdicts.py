"""Verdicts on the hosts of a seeded, simulated pool, whose faults are known."""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.results import Result, at_most
from tests.reports.simulated_pool import DAEMONS_WINDOW, HOUR, Fault, SimulatedPool

HOSTS = 2000
WEEK = 7 * 24 * HOUR
BLACK_HOLES = 60
_BROKEN_AT = 7 * HOUR


def verdicts(directory: Path, jobs: int) -> Iterator[Result]:
    yield from _alike_hosts()
    yield from _black_holes()
    yield from _faults_of_no_host()


def _condemned(pool: SimulatedPool, moments: range | list[int]) -> set[str]:
    """By the daemon at any of these moments, or by a report on the whole record."""
    looks = [pool.judged(at, DAEMONS_WINDOW) for at in moments] + [pool.judged()]
    return {host for look in looks for host, judged in look.items() if judged.episodes}


def _alike_hosts() -> Iterator[Result]:
    pool = SimulatedPool(1, HOSTS, WEEK)
    name = f"A week of {HOSTS:,} alike hosts that fail 6% of {pool.attempts:,} attempts: hosts condemned"
    yield at_most(name, len(_condemned(pool, range(2 * HOUR, WEEK, 2 * HOUR))), 0, "", 0)
    for what, window in (("its last 6 hours", DAEMONS_WINDOW), ("the whole week", None)):
        began = time.process_time()
        pool.judged(window=window)
        yield Result(f"- judging {what}", f"{time.process_time() - began:.2f} s")


def _black_holes() -> Iterator[Result]:
    """One host after another breaks for an hour, by turns before and after the start of its jobs."""
    faults = [
        Fault(("no start", "exit")[n % 2], _BROKEN_AT + n * HOUR, _BROKEN_AT + (n + 1) * HOUR, f"wn{n}")
        for n in range(BLACK_HOLES)
    ]
    pool = SimulatedPool(2, HOSTS, _BROKEN_AT + (BLACK_HOLES + 1) * HOUR, faults)
    struck = [fault for fault in faults if len(fault.struck_at) >= 30]  # the others ran one long job
    needed = [pool.failures_until_named(fault, most=100) or len(fault.struck_at) for fault in struck]
    yield at_most(f"{len(struck)} black holes among them: most failures until named", max(needed), 10, "", 0)
    yield Result("- the median", f"{median(needed):g}")
    yield Result("- named within 10", f"{sum(each <= 10 for each in needed)} of {len(needed)}")
    yield at_most("- other hosts condemned", len(_condemned(pool, []) - {f.host for f in faults}), 0, "", 0)


def _faults_of_no_host() -> Iterator[Result]:
    until = _BROKEN_AT + 600
    faults = {
        "One owner's jobs all fail": Fault("exit", owner="user0"),
        "One owner's jobs all fail from one moment on": Fault("exit", _BROKEN_AT, owner="user0"),
        "Half of one owner's jobs fail": Fault("exit", owner="user0", share=0.5),
        "No job starts for 10 minutes": Fault("no start", _BROKEN_AT, until),
        "70% of all jobs fail for 10 minutes": Fault("exit", _BROKEN_AT, until, share=0.7),
    }
    moments = [_BROKEN_AT + seconds for seconds in (15, 30, 60, 120, 300, 600, 900, 1800, HOUR)]
    for seed, (name, fault) in enumerate(faults.items(), 3):
        pool = SimulatedPool(seed, HOSTS, _BROKEN_AT + 2 * HOUR, [fault])
        yield at_most(f"{name}: hosts condemned", len(_condemned(pool, moments)), 0, "", 0)
