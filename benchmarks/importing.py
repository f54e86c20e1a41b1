"""Importing against HTCondor's own readers, and how it scales."""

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
            "an empty `JobEventLog` loop": (measure(sys.executable, "-c", EMPTY_LOOP, log).seconds, 0.5),
            "`htcondor eventlog read`": (
                10 * measure(sys.executable, "-c", EVENTLOG_READ, "eventlog", "read", tenth).seconds,
                2,
            ),
            "`condor_userlog`": (measure_tool("condor_userlog", log).seconds, 1),
        }
        for name, (seconds, wanted) in peers.items():
            yield at_least(f"- speed against {name} ({seconds:.1f} s)", seconds / ours.seconds, wanted, "x")
        name, size = "- database size for each job", database_of(log).stat().st_size / jobs
        yield Result(name, f"{size:,.0f} B") if with_ads else at_most(name, size, 1200, " B", 0)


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


def queries(directory: Path, jobs: int) -> Iterator[Result]:
    log = log_of(directory, 10 * jobs)
    if not database_of(log).exists():
        import_log(log)

    def median(*arguments: str) -> float:
        return statistics.median(
            measure(*LEDGER, *arguments, "--db", database_of(log)).seconds for _ in range(3)
        )

    job = f"{1000 + 5 * jobs // workload.JOBS_PER_CLUSTER}.7"
    yield at_most(f"`show` on {10 * jobs:,} jobs, as a whole process", median("show", job), 0.3, " s")
    for report in ("waste", "hosts", "preemption", "claims"):
        for span, hours, limit in (("a day", 24, True), ("an hour", 1, False)):
            since, until = (workload.stamp(workload.START + 3600 * hour) for hour in (2, 2 + hours))
            seconds = median("report", report, "--since", since, "--until", until)
            name = f"`report {report}` over {span}"
            yield at_most(name, seconds, 1, " s") if limit else Result(name, f"{seconds:.2f} s")
