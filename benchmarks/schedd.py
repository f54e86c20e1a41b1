"""The daemon beside a real schedd with a large queue of idle jobs."""

import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.following import IDLE_SECONDS, Daemon, fresh, reader, running
from benchmarks.processes import cpu_seconds, resident_mb
from benchmarks.results import Result, at_most
from tests.support.installation import find_installation
from tests.support.pool import Pool
from tests.support.waiting import wait_until

JOBS_PER_CLUSTER = 5000
# The test pool's quick cycles would keep the schedd busy with so many jobs.
AS_ON_A_SUBMIT_HOST = "NEGOTIATOR_INTERVAL = 60\nSCHEDD_INTERVAL = 300\nEVENT_LOG_FSYNC = false"


def _wait_until_quiet(daemon: Daemon) -> float:
    """Returns the most memory that the daemon and its children took meanwhile."""
    peak, quiet_since, used = 0.0, time.perf_counter(), cpu_seconds(daemon.pid)
    while time.perf_counter() - quiet_since < 5:
        time.sleep(0.5)
        peak, before, used = max(peak, resident_mb(daemon.pid)), used, cpu_seconds(daemon.pid)
        if used - before > 0.05:
            quiet_since = time.perf_counter()
    return peak


def large_queue(directory: Path, jobs: int) -> Iterator[Result]:
    directory, pool = fresh(directory / "schedd"), Pool(find_installation(), AS_ON_A_SUBMIT_HOST)
    try:
        for first in range(0, jobs, JOBS_PER_CLUSTER):
            pool.submit(count=min(JOBS_PER_CLUSTER, jobs - first), requirements=False, **{"MY.TIER": '"Low"'})
        with running(directory, pool.event_log, **pool.environment) as daemon:
            with closing(reader(directory)) as ledger:
                fetched = "SELECT count(queued_at) FROM job_records"
                wait_until(lambda: ledger.execute(fetched).fetchone() == (jobs,), "the whole queue", 600, 1)
            _wait_until_quiet(daemon)
            name = f"{jobs:,} idle jobs in a real schedd, 10 rules: resident after the first start"
            yield at_most(name, resident_mb(daemon.pid), 400, " MB", 0)
        with running(directory, pool.event_log, **pool.environment) as daemon:
            yield at_most("- ready after a restart", daemon.ready_seconds, 5, " s", 1)
            before, peak = cpu_seconds(daemon.pid), _wait_until_quiet(daemon)
            cost = cpu_seconds(daemon.pid) - before
            yield Result("- comparing with the whole queue", f"{cost:.0f} s of a core, {peak:.0f} MB")
            before = cpu_seconds(daemon.pid)
            time.sleep(IDLE_SECONDS)
            idle = 100 * (cpu_seconds(daemon.pid) - before) / IDLE_SECONDS
            yield at_most("- idle between comparisons, of one core", idle, 1, "%")
            yield at_most("- resident between comparisons", resident_mb(daemon.pid), 400, " MB", 0)
    finally:
        pool.stop()
