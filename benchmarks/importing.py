"""Importing against HTCondor's own readers, and how it scales."""

import os
import random
import shutil
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks import workload
from benchmarks.processes import LEDGER, Cost, measure
from benchmarks.results import Result, at_least, at_most
from tests.support.debian_root import debian_root

EMPTY_LOOP = "import sys, htcondor2\nfor _ in htcondor2.JobEventLog(sys.argv[1]).events(0): pass"
EVENTLOG_READ = "from htcondor_cli.cli import main; main()"
IN_ROOT = 'mount --bind "$2" "$1/mnt"; root=$1; shift 2; exec chroot "$root" env CONDOR_CONFIG=/dev/null "$@"'


def log_of(directory: Path, jobs: int, *, with_ads: bool = False, attempts: int | None = None) -> Path:
    path = (
        directory
        / f"{jobs}-jobs{f'-{attempts}-attempts' if attempts else ''}{'-028' if with_ads else ''}.log"
    )
    if not path.exists():
        workload.write_log(
            unfinished := directory / "unfinished",
            workload.busy_host(jobs, attempts=attempts),
            with_ads=with_ads,
        )
        unfinished.rename(path)
    return path


def database_of(log: Path) -> Path:
    return log.with_suffix("") / "ledger.db"


def import_log(log: Path) -> Cost:
    shutil.rmtree(database_of(log).parent, ignore_errors=True)
    return measure(*LEDGER, "import", log, "--db", database_of(log))


def measure_tool(tool: str, *arguments: str | Path) -> Cost:
    """One of HTCondor's tools, on the one file among its arguments."""
    if shutil.which(tool):
        return measure(tool, *arguments)
    (file,) = (each for each in arguments if isinstance(each, Path))
    in_root = (f"/mnt/{file.name}" if each is file else each for each in arguments)
    return measure(
        "unshare", "--mount", "sh", "-ec", IN_ROOT, "-", debian_root(), file.parent, tool, *in_root
    )


def against_peers(directory: Path, jobs: int) -> Iterator[Result]:
    for with_ads, kind in ((False, f"{jobs:,} jobs"), (True, "with a 028 after every event")):
        log = log_of(directory, jobs, with_ads=with_ads)
        ours = import_log(log)
        yield Result(
            f"`import`, {kind} ({log.stat().st_size / 1e6:,.0f} MB)",
            f"{ours.seconds:.1f} s, {ours.peak_mb:.0f} MB",
        )
        # The slowest peer reads a tenth as many jobs, and its time is multiplied by ten.
        tenth = log_of(directory, jobs // 10, with_ads=with_ads)
        peers = {
            "an empty `JobEventLog` loop": measure(sys.executable, "-c", EMPTY_LOOP, log).seconds,
            "`htcondor eventlog read`": 10
            * measure(sys.executable, "-c", EVENTLOG_READ, "eventlog", "read", tenth).seconds,
        }
        for name, seconds in peers.items():
            yield Result(f"- speed against {name} ({seconds:.1f} s)", f"{seconds / ours.seconds:.2f}x")
        seconds = measure_tool("condor_userlog", log).seconds
        yield at_least(
            f"- speed against `condor_userlog` ({seconds:.1f} s)", seconds / ours.seconds, 0.4, "x"
        )
        name, size = "- database size for each job", database_of(log).stat().st_size / jobs
        yield Result(name, f"{size:,.0f} B") if with_ads else at_most(name, size, 1200, " B", 0)
        again = measure(*LEDGER, "rebuild", "--db", database_of(log)).seconds
        yield at_least(f"- `rebuild` ({again:.1f} s) against `condor_userlog`", seconds / again, 0.4, "x")


def with_more_cores(directory: Path, jobs: int) -> Iterator[Result]:
    log, cores = log_of(directory, jobs), sorted(os.sched_getaffinity(0))
    times: dict[str, list[float]] = {"import": [], "rebuild": []}
    counts = sorted({1, min(2, len(cores)), min(4, len(cores)), len(cores)})
    try:
        for count in counts:
            os.sched_setaffinity(0, cores[:count])
            times["import"].append(import_log(log).seconds)
            times["rebuild"].append(measure(*LEDGER, "rebuild", "--db", database_of(log)).seconds)
    finally:
        os.sched_setaffinity(0, cores)
    for command, seconds in times.items():
        yield Result(
            f"`{command}`, {jobs:,} jobs, on {' and '.join(map(str, counts))} cores",
            " and ".join(f"{each:.1f} s" for each in seconds),
            "quicker with more",
            seconds[-1] < seconds[0],
        )


def shared_id(directory: Path, jobs: int) -> Iterator[Result]:
    """Each job has left before the next gets its id, as when a schedd's spool is wiped again and again."""
    costs, few = [], jobs // 50
    for count in (few, 10 * few):
        if not (log := directory / f"{count}-jobs-of-one-id.log").exists():
            rng, now, records = random.Random(1), workload.START, []
            for _ in range(count):
                steps = list(workload.life(rng, now + 60))
                records += (workload.record(0, step) for step in steps)
                now = steps[-1][0]
            log.write_text("".join(records))
        costs.append((import_log(log), measure(*LEDGER, "rebuild", "--db", database_of(log))))
    for command, small, large in zip(("import", "rebuild"), *costs, strict=True):
        name = f"`{command}`, {10 * few:,} jobs that share an id against {few:,}: time"
        yield at_most(name, large.seconds / small.seconds, 12, "x")


def many_attempts(directory: Path, jobs: int) -> Iterator[Result]:
    few = jobs // 20
    small, large = (import_log(log_of(directory, 1, attempts=count)) for count in (few, 10 * few))
    yield at_most(
        f"One job, {10 * few:,} attempts against {few:,}: time", large.seconds / small.seconds, 12, "x"
    )


def ten_times(directory: Path, jobs: int) -> Iterator[Result]:
    small, large = (import_log(log_of(directory, count)) for count in (jobs, 10 * jobs))
    yield at_most(
        f"`import`, {10 * jobs:,} jobs against {jobs:,}: time", large.seconds / small.seconds, 12, "x"
    )
    yield Result(
        "- peak memory",
        f"{large.peak_mb:.0f} MB against {small.peak_mb:.0f} MB",
        "no growth",
        large.peak_mb < 1.2 * small.peak_mb,
    )


def summary(directory: Path, jobs: int) -> Iterator[Result]:
    if not (log := directory / f"{jobs}-jobs-in-one-cluster.log").exists():
        with (unfinished := directory / "unfinished").open("w") as file:
            file.writelines(workload.record(*step, per_cluster=jobs) for step in workload.busy_host(jobs))
        unfinished.rename(log)
    import_log(log)
    runs = (measure(*LEDGER, "summary", 1000, "--db", database_of(log)).seconds for _ in range(3))
    yield at_most(
        f"`summary` of a cluster of {jobs:,} jobs, as a whole process", statistics.median(runs), 1, " s"
    )
