"""Importing a schedd's history, and looking a job up in it, against `condor_history -file`."""

import random
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.following import running
from benchmarks.importing import database_of, import_log, measure_tool
from benchmarks.processes import LEDGER, measure
from benchmarks.results import Result, at_least
from benchmarks.workload import HOSTS, JOBS_PER_CLUSTER, START
from tests.support.paths import RECORDINGS

_RECORDED = RECORDINGS / "history" / "late-event-log" / "history"
_FIRST_CLUSTER = 1000


def _template() -> dict[str, object]:
    """The first ad that a real schedd wrote, in its order."""
    lines = _RECORDED.read_text().partition("\n***")[0].split("\n")
    return dict(line.split(" = ", 1) for line in lines)


def _own_attributes(index: int, rng: random.Random) -> dict[str, object]:
    """All that differs from job to job on a real host."""
    cluster, proc = _FIRST_CLUSTER + index // JOBS_PER_CLUSTER, index % JOBS_PER_CLUSTER
    owner, host = f"user{cluster % 40}", f"wn{(number := rng.randrange(HOSTS))}.bench.test"
    address = f"10.0.{number // 250}.{number % 250 + 1}"
    queued, ended = START + (index - proc) // 5, START + 4000 + index // 5
    seconds, memory, disk = rng.randint(30, 3600), rng.randint(10_000, 2_000_000), rng.randint(50, 900_000)
    started = ended - seconds
    groups = {
        "JobStartDate LastMatchTime FirstJobMatchDate JobCurrentStartDate": started,
        "JobCurrentStartExecutingDate": started + 1,
        "CompletionDate JobFinishedHookDone LastJobLeaseRenewal EnteredCurrentStatus": ended,
        "CommittedTime ActivationDuration ActivationExecutionDuration StatsLifetimeStarter": seconds,
        "CommittedSlotTime CumulativeSlotTime RemoteWallClockTime LastRemoteWallClockTime": float(seconds),
        "RemoteUserCpu CumulativeRemoteUserCpu": float(rng.randrange(seconds)),
        "ResidentSetSize_RAW ImageSize_RAW": memory,
        "ResidentSetSize ImageSize": -(-memory // 25_000) * 25_000,
        "DiskUsage_RAW": disk,
        "DiskUsage": -(-disk // 2500) * 2500,
    }
    return {name: value for names, value in groups.items() for name in names.split()} | {
        "ClusterId": cluster,
        "ProcId": proc,
        "QDate": queued,
        "Owner": f'"{owner}"',
        "User": f'"{owner}@bench.test"',
        "GlobalJobId": f'"ap.bench.test#{cluster}.{proc}#{queued}"',
        "Args": f'"--seed {index}"',
        "Out": f'"out/{cluster}.{proc}"',
        "Environment": f'"RUN={index}"',
        "InitialWaitDuration": started - queued,
        "CpusUsage": rng.random(),
        "BytesSent": float(rng.randrange(10**7)),
        "ExitCode": int(rng.random() < 0.05),
        "LastRemoteHost": f'"slot1_{rng.randint(1, 64)}@{host}"',
        "LastPublicClaimId": f'"<{address}:9618?addrs={address}-9618&alias={host}>#{START}#{index}#..."',
    }


def history_of(directory: Path, jobs: int) -> Path:
    path = directory / f"{jobs}-finished-jobs.history"
    if not path.exists():
        template, rng = _template(), random.Random(1)
        with (unfinished := directory / "unfinished").open("w") as file:
            for index in range(jobs):
                ad = template | _own_attributes(index, rng)
                file.write("".join(f"{name} = {value}\n" for name, value in ad.items()))
                told = (f"{name} = {ad[name]}" for name in ("ClusterId", "ProcId", "Owner", "CompletionDate"))
                file.write(f"*** Offset = 0 {' '.join(told)} CurrentTime = {ad['CompletionDate']}\n")
        unfinished.rename(path)
    return path


def _seconds_to_serve(database: Path, route: str) -> float:
    """The first answer of a daemon that has just started, so that nothing of it is cached."""
    for name in ("config.toml", "log"):
        (database.parent / name).touch()
    with running(database.parent) as daemon:
        began = time.perf_counter()
        daemon.get(route)
        return time.perf_counter() - began


def against_condor_history(directory: Path, jobs: int) -> Iterator[Result]:
    path, oldest = history_of(directory, jobs), f"{_FIRST_CLUSTER}.0"
    ours, theirs = import_log(path), measure_tool("condor_history", "-file", path).seconds
    yield Result(
        f"`import`, a history of {jobs:,} jobs ({path.stat().st_size / 1e6:,.0f} MB)",
        f"{ours.seconds:.1f} s, {ours.peak_mb:.0f} MB",
    )
    yield at_least(
        f"- speed against `condor_history -file` ({theirs:.1f} s)", theirs / ours.seconds, 0.5, "x"
    )
    shown = statistics.median(
        measure(*LEDGER, "show", oldest, "--db", database_of(path)).seconds for _ in range(3)
    )
    found = measure_tool("condor_history", "-file", path, oldest).seconds
    name = f"- `show` ({shown:.2f} s) against `condor_history` finding the oldest job ({found:.1f} s)"
    yield at_least(name, found / shown, 20, "x")
    served = _seconds_to_serve(database_of(path), f"/api/v1/jobs/{oldest}")
    yield at_least(f"- the daemon's API ({1000 * served:.0f} ms) against the same", found / served, 20, "x")
    small = import_log(history_of(directory, jobs // 2))
    yield Result(
        "- peak memory against half as many jobs",
        f"{ours.peak_mb:.0f} MB against {small.peak_mb:.0f} MB",
        "no growth",
        ours.peak_mb < 1.2 * small.peak_mb,
    )
