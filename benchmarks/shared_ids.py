"""How time grows with the jobs that share an id, where several sources tell of them."""

import asyncio
import shutil
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from pathlib import Path

from benchmarks.processes import LEDGER, measure
from benchmarks.results import Result, at_most
from condor_ledger.ingest.importer import import_logs
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.record.observations import JobStatus, Observed
from condor_ledger.store.database import Database, open_database
from condor_ledger.tail.model import Source
from tests.support.logtext import T0, JobLog

_SECONDS_APART = 1009
_SCHEDD = "ap.example.org"

Fill = Callable[[Database, range], Awaitable[None]]  # from the jobs' times of submission


async def _import(database: Database, name: str, text: str, *, trusted: bool = True) -> None:
    (path := database.path.with_name(name)).write_text(text)
    await import_logs(database, [Source(str(path), trusted=trusted)])


def _records(times: Iterable[int]) -> list[str]:
    log = JobLog()
    for at in times:
        log.submit(at).execute(at + 1).evicted(at + 9).execute(at + 20).terminated(at + 30)
    return log.records


def _history(times: range, *, with_time: bool) -> str:
    def ad(at: int) -> str:
        name = f"{_SCHEDD}#1.0#{at}" if with_time else f"{_SCHEDD}#1.0"
        return (
            f'ClusterId = 1\nProcId = 0\nGlobalJobId = "{name}"\nJobStatus = 4\nQDate = {at}\n'
            f"EnteredCurrentStatus = {at + 30}\nCompletionDate = {at + 30}\n"
            f'*** Offset = 0 ClusterId = 1 ProcId = 0 Owner = "alice" CompletionDate = {at + 30}\n'
        )

    return "".join(ad(T0 + at) for at in times)


async def _two_logs(database: Database, times: range) -> None:
    await _import(database, "whole.log", "".join(_records(times)))
    await _import(database, "late.log", "".join(_records(times)[2:]))


async def _a_log_each(database: Database, times: range) -> None:
    (folder := database.path.with_name("logs")).mkdir()
    for at in times:  # days apart, or one would pass for the rest of another
        (folder / f"{at}.log").write_text("".join(_records([100 * at])[1:]))
    await import_logs(database, [Source(str(folder))])


async def _user_log_and_queue(database: Database, times: range) -> None:
    def seen(at: int) -> Observed:
        names = {"GlobalJobId": f"{_SCHEDD}#1.0#{at}"}
        return Observed(1, 0, 0, at, queued_at=at, status=JobStatus.IDLE, status_since=at, attributes=names)

    await (await Pipeline.open(database)).observe(_SCHEDD, "<192.0.2.1:9618>", [seen(T0 + t) for t in times])
    await _import(database, "user.log", "".join(_records(times)), trusted=False)


def _user_log_and_history(*, with_time: bool) -> Fill:
    async def fill(database: Database, times: range) -> None:
        await _import(database, "history", _history(times, with_time=with_time))
        await _import(database, "user.log", "".join(_records(times)), trusted=False)

    return fill


WITNESSES: dict[str, Fill] = {
    "two logs, of which one starts in the middle of a job": _two_logs,
    "a log for each, with no submit event": _a_log_each,
    "a user's log and the queue": _user_log_and_queue,
    "a user's log and the history": _user_log_and_history(with_time=True),
    "the same with no time in GlobalJobId": _user_log_and_history(with_time=False),
}


def _seconds(folder: Path, fill: Fill, count: int) -> dict[str, float]:
    async def run() -> None:
        async with open_database(folder / "ledger.db", "import") as database:
            await fill(database, range(0, count * _SECONDS_APART, _SECONDS_APART))

    shutil.rmtree(folder, ignore_errors=True)
    began = time.perf_counter()
    asyncio.run(run())  # the command cannot be told to distrust a log of one's own
    imported = time.perf_counter() - began
    return {"import": imported, "rebuild": measure(*LEDGER, "rebuild", "--db", folder / "ledger.db").seconds}


def ten_times(directory: Path, few: int) -> Iterator[Result]:
    for name, fill in WITNESSES.items():
        small, large = (_seconds(directory / "shared-id", fill, count) for count in (few, 10 * few))
        ratio, worst = max((large[command] / small[command], command) for command in small)
        yield at_most(
            f"{10 * few:,} jobs of one id against {few:,}, in {name}: time of `{worst}`", ratio, 12, "x"
        )
