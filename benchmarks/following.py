"""The daemon under load: how soon an event shows, and what a large queue costs."""

import random
import shutil
import socket
import sqlite3
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from urllib.request import ProxyHandler, build_opener

from benchmarks import workload
from benchmarks.processes import ENVIRONMENT, LEDGER, cpu_seconds, resident_mb
from benchmarks.results import Result, at_most

EVENTS_PER_SECOND = 1000
LOAD_SECONDS = 20
IDLE_SECONDS = 30
DUE_JOBS = 1000
LIMIT = 3600
TEN_RULES = [
    f'clock = "attempt"\nlimit = {LIMIT}\nwhere = \'TIER =!= "Never"\'',
    'clock = "attempt"\nlimit = \'TIER =?= "Low" ? 20000 : 90000\'\nwarn_at = 0.8',
    'clock = "total"\nlimit = "3d"\nwhere = \'Owner != "user3"\'',
    'clock = "work"\nlimit = "2d"',
    'clock = "since_checkpoint"\nlimit = "12h"',
    'clock = "idle"\nlimit = "7d"',
    'clock = "held"\nlimit = "7d"',
    'clock = "transfer"\nlimit = "1d"',
    'where = "LedgerAttempts > 20"',
    "where = 'LedgerHolds > 5 && TIER =!= \"Critical\"'",
]


class Daemon(NamedTuple):
    pid: int
    url: str
    ready_seconds: float

    def get(self, path: str) -> bytes:
        with build_opener(ProxyHandler({})).open(self.url + path, timeout=60) as response:
            return bytes(response.read())


@contextmanager
def running(directory: Path, log: object = "log", **environment: str) -> Iterator[Daemon]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [*LEDGER, "run", str(log), "--db", "ledger.db", "--config", "config.toml", "--listen", address]
    command.append("--public")  # the logs in a temporary directory are private
    began = time.perf_counter()
    with (
        (directory / "output").open("a") as output,
        subprocess.Popen(command, cwd=directory, env=ENVIRONMENT | environment, stderr=output) as process,
    ):
        try:
            daemon = Daemon(process.pid, f"http://{address}", 0)
            while process.poll() is None and time.perf_counter() - began < 600:
                with suppress(OSError):
                    daemon.get("/readyz")
                    break
                time.sleep(0.1)
            else:
                raise SystemExit(f"the daemon did not get ready; see {directory / 'output'}")
            yield daemon._replace(ready_seconds=time.perf_counter() - began)
        finally:
            process.terminate()


def fresh(directory: Path) -> Path:
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    rules = (f'[[rule]]\nname = "r{n}"\naction = "notify"\n{keys}\n' for n, keys in enumerate(TEN_RULES))
    (directory / "config.toml").write_text("[work]\nreference = 2000000\n" + "".join(rules))
    return directory


def reader(directory: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"file:{directory / 'ledger.db'}?mode=ro", uri=True)


def latency(directory: Path, jobs: int) -> Iterator[Result]:
    """A file's count of events commits with their rows, so it tells when each has become visible."""
    directory = fresh(directory / "latency")
    records = [
        workload.record(*step)
        for step in islice(workload.busy_host(jobs, per_second=1), EVENTS_PER_SECOND * LOAD_SECONDS)
    ]
    written: list[float] = []
    delays: list[float] = []
    with (directory / "log").open("a") as log, running(directory), closing(reader(directory)) as ledger:
        began = time.perf_counter()
        while len(delays) < len(records) and time.perf_counter() - began < 10 * LOAD_SECONDS:
            for text in records[len(written) : int((time.perf_counter() - began) * EVENTS_PER_SECOND)]:
                log.write(text)
                log.flush()
                written.append(time.perf_counter())
            visible = int(ledger.execute("SELECT total(events) FROM files").fetchone()[0])
            delays += [time.perf_counter() - at for at in written[len(delays) : visible]]
            time.sleep(0.002)
    yield Result(
        f"Event written to row visible at {EVENTS_PER_SECOND:,} a second, median",
        f"{1000 * statistics.median(delays):.0f} ms",
    )
    p99 = statistics.quantiles(delays, n=100)[98]
    yield at_most("- p99", 1000 * p99, 250, " ms", 0)


def _append(log: Path, steps: Iterator[tuple[int, workload.Step]]) -> None:
    with log.open("a") as file:
        file.writelines(workload.record(*step, with_ad=True) for step in steps)


def large_queue(directory: Path, jobs: int) -> Iterator[Result]:
    directory, rng, now = fresh(directory / "queue"), random.Random(1), int(time.time())
    _append(directory / "log", ((index, workload.submission(now - 2 * LIMIT)) for index in range(jobs)))
    starts = (
        (index, step) for index in range(DUE_JOBS, DUE_JOBS + jobs // 4) for step in workload.start(rng, now)
    )
    _append(directory / "log", starts)
    with running(directory):
        pass
    with running(directory) as daemon:
        yield at_most(
            f"{jobs:,} live jobs, a quarter running, 10 rules: ready after a restart",
            daemon.ready_seconds,
            5,
            " s",
            1,
        )
        time.sleep(10)
        before = cpu_seconds(daemon.pid)
        time.sleep(IDLE_SECONDS)
        yield at_most("- idle, of one core", 100 * (cpu_seconds(daemon.pid) - before) / IDLE_SECONDS, 1, "%")
        scrapes = []
        for _ in range(20):
            began = time.perf_counter()
            daemon.get("/metrics")
            scrapes.append(time.perf_counter() - began)
        yield at_most("- the slowest of 20 scrapes", 1000 * max(scrapes), 50, " ms", 0)
        first_due = int(time.time()) + 5
        _append(
            directory / "log",
            ((n, step) for n in range(DUE_JOBS) for step in workload.start(rng, first_due + n % 10 - LIMIT)),
        )
        time.sleep(20)
        with closing(reader(directory)) as ledger:
            count, latest = ledger.execute(
                "SELECT count(*), max(decided_at - started_at - ?) "
                "FROM action_records JOIN attempt_records USING (job_key)",
                (LIMIT,),
            ).fetchone()
        if count != DUE_JOBS:
            raise SystemExit(f"{count} decisions were recorded, not {DUE_JOBS}")
        yield at_most(f"- the latest of {DUE_JOBS:,} deadlines", latest, 1, " s")
        yield at_most("- resident", resident_mb(daemon.pid), 400, " MB", 0)
