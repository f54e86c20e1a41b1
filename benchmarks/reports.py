"""Every report and page over a busy day, and how the reports' time grows with the record."""

import shutil
import sqlite3
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode

from benchmarks import workload
from benchmarks.following import Daemon, fresh, running
from benchmarks.importing import database_of, import_log, log_of, measure_tool
from benchmarks.processes import LEDGER, cpu_seconds, measure
from benchmarks.results import Result, at_least, at_most
from condor_ledger.processes import collect_garbage_rarely
from condor_ledger.reports.catalog import REPORTS
from condor_ledger.reports.reasons import general_reason
from tests.reports.asking import ask
from tests.reports.samples import NOON, Sample

QUESTIONS = [*REPORTS, "waste --by hour", "waste --by host"]
PAGES = ["/", "/jobs", "/actions", "/over-limit", "/owners/user7", "/hosts/wn0007.bench.test"]
PAGES += [f"/reports/{name}" for name in REPORTS]
# What 028 events would have given, which make the log three times as long. A third of the clusters run four
# jobs on each claim.
AS_WITH_ADS = """
    UPDATE job_records SET owner = 'user' || (cluster % 40), attributes = json_object('TIER', cluster % 4);
    UPDATE attempt_records SET claim = (
        SELECT printf('%08x%08x', cluster, CASE cluster % 3 WHEN 0 THEN proc / 4 ELSE proc END)
        FROM job_records AS job WHERE job.job_key = attempt_records.job_key
    );
"""


def reports(directory: Path, jobs: int) -> Iterator[Result]:
    yield from against_totals(directory, jobs // 2)
    yield from growth(jobs // 100)
    yield from over_a_day(directory, 9 * jobs // 2)


def _own_copy(directory: Path, log: Path) -> Path:
    if not database_of(log).exists():
        import_log(log)
    return Path(shutil.copy(database_of(log), fresh(directory / "reports") / "ledger.db"))


def _forget_sums(database: Path) -> None:
    Path(f"{database}-sums").unlink(missing_ok=True)


def _first_and_later(run: Callable[[int], float]) -> tuple[float, float]:
    """The first run, and the middle one of three more."""
    first = run(0)
    return first, statistics.median(map(run, (1, 2, 3)) if first < 8 else [run(1)])


def _report(database: Path, question: str, run: int, *, of_day: bool = True) -> float:
    """The first run finds no hourly sums, as after an import."""
    if not run:
        _forget_sums(database)
    window = [word for name, time in _day(run).items() for word in (f"--{name}", time)] if of_day else []
    return measure(*LEDGER, "report", *question.split(), *window, "--db", database).seconds


def _day(run: int) -> dict[str, str]:
    """Its edges cut hours. Each run has another, as a page remembers its slow panels."""
    since = workload.START + 3600 + run
    return {"since": workload.stamp(since), "until": workload.stamp(since + 86400)}


def _with_wal(database: Path, script: str = "") -> None:
    """As the writer leaves it. Without its -wal file it would pass for a backup."""
    with closing(sqlite3.connect(database)) as db:
        db.executescript(script)
    Path(f"{database}-wal").touch()


def against_totals(directory: Path, jobs: int) -> Iterator[Result]:
    log = log_of(directory, jobs)
    _with_wal(database := _own_copy(directory, log))
    theirs = statistics.median(measure_tool("condor_userlog", "-total", log).seconds for _ in range(3))
    found = {name: _first_and_later(partial(_report, database, name, of_day=False)) for name in REPORTS}
    slowest = max(found, key=lambda name: found[name][1])
    yield at_least(
        f"The slowest report on {jobs:,} jobs (`{slowest}`) against `condor_userlog -total` ({theirs:.2f} s)",
        theirs / found[slowest][1],
        5,
        "x",
    )
    for name, (first, later) in found.items():
        yield Result(f"- `{name}`", f"{theirs / later:.2f}x; the first time {theirs / first:.2f}x")


def over_a_day(directory: Path, jobs: int) -> Iterator[Result]:
    database = _own_copy(directory, log_of(directory, jobs))
    _with_wal(database, AS_WITH_ADS)
    job = f"{1000 + jobs // 2 // workload.JOBS_PER_CLUSTER}.7"
    shown = statistics.median(measure(*LEDGER, "show", job, "--db", database).seconds for _ in range(3))
    yield at_most(f"`show` on {jobs:,} jobs, as a whole process", shown, 0.3, " s")
    for question in QUESTIONS:
        found = _first_and_later(partial(_report, database, question))
        yield _under_a_second(f"`report {question}` over a day", *found)
    (database.parent / "log").touch()
    (database.parent / "config.toml").touch()
    _forget_sums(database)
    with running(database.parent) as daemon:
        yield Result("The daemon's first work on that record", f"{_until_idle(daemon):.0f} s of a core")
        for path in [*PAGES, f"/jobs/{job}", f"/jobs/{job.partition('.')[0]}"]:
            name, problems = f"The page `{path}` over a day", set[str]()
            found = _first_and_later(partial(_page, daemon, path, problems))
            yield _under_a_second(name, *found, *sorted(problems))


def _until_idle(daemon: Daemon) -> float:
    """It checks the stored events, and makes the usual sums. Returns the processor time that it has taken."""
    before, now = -10.0, 0.0
    while now - before > 1.5:
        time.sleep(10)
        before, now = now, cpu_seconds(daemon.pid)
    return now


def _page(daemon: Daemon, path: str, problems: set[str], run: int) -> float:
    began = time.perf_counter()
    try:
        page = daemon.get(path if path.startswith("/jobs/") else f"{path}?{urlencode(_day(run))}")
    except HTTPError as error:
        page = b""
        problems.add(f"status {error.code}")
    if b"took too long" in page:
        problems.add("a panel was left out")
    if b"too many attempts to judge" in page:
        problems.add("hosts are judged by the window's end")
    return time.perf_counter() - began


def _under_a_second(name: str, first: float, later: float, *problems: str) -> Result:
    found = "; ".join([f"{later:.2f} s", f"the first time {first:.2f} s", *problems])
    return Result(name, found, "under 1 s", later < 1 and not problems)


def growth(owners: int) -> Iterator[Result]:
    """Each owner has a tier and a host to itself, keeps a claim for three jobs, and waits from the start."""

    def seconds(number: int) -> dict[str, float]:
        sample = Sample()
        for index in range(3 * number):
            owner, at = f"user{index // 3}", NOON + 100 * index
            attempt = {"claim": owner, "host": owner, "waited_seconds": at + 40 - NOON}
            holds = [[at + 100, at + 110, f"file {index} is missing", 13, 2]]
            sample.job(f"{index}.0", attempt, at=at, owner=owner, attributes={"TIER": owner}, hold_list=holds)
        found = {}
        with closing(sample.connection) as db:
            for name in REPORTS:
                runs = []
                for _ in range(3):
                    general_reason.cache_clear()  # or only the smaller record would be remembered
                    began = time.process_time()
                    ask(name, db)
                    runs.append(time.process_time() - began)
                found[name] = min(runs)
        return found

    collect_garbage_rarely()  # as the command does
    few, many = seconds(owners // 2), seconds(5 * owners)
    for name in REPORTS:
        of = f"`report {name}`, {5 * owners:,} owners, tiers and hosts against {owners // 2:,}: time"
        yield at_most(of, many[name] / few[name], 12, "x")
