"""Two ways to keep a large queue's jobs off some hosts, in a real schedd."""

import asyncio
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

from benchmarks.processes import cpu_seconds
from benchmarks.results import Result
from benchmarks.schedd import AS_ON_A_SUBMIT_HOST
from condor_ledger.rules.quarantine import Quarantine, Stage, restriction
from condor_ledger.schedd.client import ScheddClient
from tests.support.installation import find_installation
from tests.support.paths import CHECKOUT
from tests.support.pool import Pool

ALLOWING = CHECKOUT / "daemon/condor_ledger/admin/setup/templates/quarantine.conf"
HOSTS = [f"wn{number}.example.org" for number in range(100)]
JOBS_PER_SUBMISSION = 5000
AFTERMATH_SECONDS = 10
# condor_qedit and Schedd.edit both turn a cluster's id into an edit of each of its jobs.
EDIT_CLUSTERS = """
import htcondor2, sys
from htcondor2.htcondor2_impl import _schedd_edit_job_ids
_schedd_edit_job_ids(htcondor2.Schedd()._addr, sys.stdin.read(), "Requirements", sys.argv[1], 0)
"""


def _submit(pool: Pool, jobs: int, cluster_size: int) -> None:
    """Each change of the executable starts a cluster."""
    programs = [
        ("/bin/true", "/bin/false")[n % 2] for n in range(max(1, JOBS_PER_SUBMISSION // cluster_size))
    ]
    lines = "".join(f"executable = {program}\nqueue {cluster_size}\n" for program in programs)
    for _ in range(0, jobs, JOBS_PER_SUBMISSION):
        pool.submit_text(f"requirements = false\ntransfer_executable = false\n{lines}")


def _restrict(pool: Pool) -> None:
    later = int(time.time()) + 1800
    closed = [Quarantine(host, Stage.CLOSED, True, 1, 0, later, later + 1800, "", "") for host in HOSTS]

    async def call() -> None:
        async with ScheddClient(300) as client:
            assert (await client.restrict(restriction(closed, 3))).problem is None

    with patch.dict(os.environ, pool.environment):
        asyncio.run(call())


def _edit(pool: Pool, clusters: set[str]) -> None:
    """All the cluster ads in one transaction, which is the best case for edits."""
    avoiding = f'false && !stringListIMember(TARGET.Machine, "{",".join(HOSTS)}")'
    command, ids = (
        [sys.executable, "-c", EDIT_CLUSTERS, avoiding],
        ",".join(f"{each}.-1" for each in clusters),
    )
    subprocess.run(command, input=ids.encode(), env=os.environ | pool.environment, check=True)


def _cost(pool: Pool, change: Callable[[], None]) -> str:
    queue_log, schedd = pool.directory / "spool" / "job_queue.log", pool.schedd_pid
    size, used, began = queue_log.stat().st_size, cpu_seconds(schedd), time.perf_counter()
    change()
    took = time.perf_counter() - began
    pool.run("condor_reschedule")  # either way, the schedd sorts its jobs anew for the next negotiation
    time.sleep(AFTERMATH_SECONDS)
    written = (queue_log.stat().st_size - size) / 1e6
    return f"{took:.1f} s, {cpu_seconds(schedd) - used:.1f} s of the schedd's CPU, {written:.1f} MB written"


def closing_hosts(directory: Path, jobs: int) -> Iterator[Result]:
    for cluster_size in (JOBS_PER_SUBMISSION, 2):
        pool = Pool(find_installation(), f"{AS_ON_A_SUBMIT_HOST}\n{ALLOWING.read_text()}")
        try:
            _submit(pool, jobs, cluster_size)
            queued = pool.run("condor_q", "-allusers", "-af", "ClusterId").split()
            clusters = set(queued)
            _cost(pool, lambda: None)  # it sorts the new jobs
            name = f"{len(queued):,} idle jobs in {len(clusters):,} clusters: no change"
            yield Result(name, _cost(pool, lambda: None))
            yield Result(
                f"- closing {len(HOSTS)} hosts, as quarantine does", _cost(pool, partial(_restrict, pool))
            )
            yield Result("- the same by editing each cluster", _cost(pool, partial(_edit, pool, clusters)))
            assert HOSTS[0] in pool.run("condor_q", "1.1", "-af:r", "Requirements")
        finally:
            pool.stop()
