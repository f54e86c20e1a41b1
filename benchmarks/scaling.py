"""Showing one job of a large log, and how each command's time grows with each dimension of its input."""

import re
import shutil
import statistics
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from pathlib import Path

from benchmarks import shared_ids, workload
from benchmarks.importing import log_of, measure_tool
from benchmarks.processes import LEDGER, measure
from benchmarks.results import Result, at_least, at_most
from tests.support.dags import DagLog
from tests.support.logtext import JobLog

# With the built-in rules they read each kind of clock and count. Some fire in every attempt or hold, and the
# others never, so none cuts a replay short.
RULES = """
rule = [
    {name = "long-attempt", action = "notify", clock = "attempt", limit = "3d"},
    {name = "restart-loop", action = "notify", where = "LedgerAttempts >= 20"},
    {name = "long-hold", action = "notify", clock = "held", limit = "7d"},
    {name = "straggler", action = "notify", limit = "LedgerPeerLimit"},
    {name = "each-attempt", action = "vacate", clock = "attempt", limit = "5s"},
    {name = "each-hold", action = "notify", clock = "held", limit = "2s"},
    {name = "in-all", action = "hold", clock = "total", limit = "900d"},
    {name = "budget", action = "hold", clock = "work", limit = "900d"},
    {name = "unsaved", action = "hold", clock = "since_checkpoint", limit = "900d"},
    {name = "restarts", action = "hold", where = "LedgerStarts + LedgerEvictions + LedgerHolds < 0"},
    {name = "losses", action = "hold", where = "LedgerCheckpoints + LedgerLostSeconds < 0"},
    {name = "moved", action = "notify", where = 'LedgerHostChanged && LedgerLastOutcome == "held"'},
    {name = "been-there", action = "notify", where = 'ExecutionHostHistory == "nowhere"'},
    {name = "more-memory", action = "raise_memory", max_memory = "16 GB"},
]
[work]
reference = 1000000
"""


def one_job(directory: Path, jobs: int) -> Iterator[Result]:
    jobs //= 2
    job_id = f"{1000 + jobs // 2 // workload.JOBS_PER_CLUSTER}.5"
    plain = log_of(directory, jobs)
    logs = {
        f"`show JOB --log`, {jobs:,} jobs": plain,
        "- with a ticket of execution in each ending": _with_tickets(plain),
        "- with those, and one an hour late": _with_late_ticket(_with_tickets(plain)),
        "- with a 028 after every event": log_of(directory, jobs, with_ads=True),
    }
    for name, log in logs.items():
        pairs = [
            (
                measure(*LEDGER, "show", job_id, "--log", log),
                measure_tool("condor_userlog", "-j", job_id, log),
            )
            for _ in range(3)
        ]
        ours, theirs = (statistics.median(cost.seconds for cost in each) for each in zip(*pairs, strict=True))
        yield at_least(
            f"{name} ({ours:.2f} s) against `condor_userlog -j` ({theirs:.2f} s)", theirs / ours, 2, "x"
        )


def _with_tickets(log: Path) -> Path:
    """As HTCondor 8.9 to 24.7 write them. Each states the log's zone."""

    def add_ticket(ending: re.Match[str]) -> str:
        exited = datetime.fromisoformat(ending[1]).isoformat()
        return f"{ending[0]}\n\n\tJob terminated of its own accord at {exited}Z with exit-code 0."

    path = log.with_stem(f"{log.stem}-tickets")
    if not path.exists():
        path.write_text(re.sub(r"\n005 \S+ (.{19}).*+(?:\n\t.*+)*+", add_ticket, log.read_text()))
    return path


def _with_late_ticket(log: Path) -> Path:
    """Such a ticket can state another zone, so every job's output transfer has to be parsed."""
    path = log.with_stem(f"{log.stem}-late")
    if not path.exists():
        before, words, rest = log.read_text().rpartition("own accord at ")
        exited = datetime.fromisoformat(rest[:19]) - timedelta(hours=1)
        path.write_text(f"{before}{words}{exited.isoformat()}{rest[19:]}")
    return path


def _repeated(step: Callable[[JobLog, int], object], *, in_one_attempt: bool = False) -> Callable[[int], str]:
    """One job that goes through a step every minute."""

    def text(count: int) -> str:
        job = JobLog().submit()
        if in_one_attempt:
            job.execute(1)
        for number in range(1, count + 1):
            step(job, 60 * number)
        end = 60 * count + 60
        return (job if in_one_attempt else job.execute(end)).terminated(end + 9).text

    return text


def _many(job: Callable[[int], JobLog]) -> Callable[[int], str]:
    return lambda count: "".join(job(number).text for number in range(count))


def _ran(job_id: str, at: int, host: str = "wn1", owner: str = "alice") -> JobLog:
    job = JobLog(job_id).submit(at).ad(at, 0, Owner=owner)
    return job.execute(at + 1, host).evicted(at + 9).execute(at + 20, host).terminated(at + 30, at % 2)


def _chain_of_nodes(count: int) -> str:
    dag = DagLog(1)
    for number in range(count):
        dag.node(
            2 + number, f"n{number}", 10 * number + 1, 10 * number + 9, f"n{number - 1}" if number else ""
        )
    return dag.end(10 * count + 1, Total=count, Done=count, Failed=0).text


def _fan_of_nodes(count: int) -> str:
    dag = DagLog(1)
    for number in range(count):
        dag.node(2 + number, f"n{number}", 1, 9 + number)
    dag.node(2 + count, "last", count + 10, count + 20, ",".join(f"n{number}" for number in range(count)))
    return dag.end(count + 21, Total=count + 1, Done=count + 1, Failed=0).text


def _retried_node(count: int) -> str:
    dag = DagLog(1)
    for number in range(count):
        dag.node(2 + number, "n", 10 * number + 1, 10 * number + 9, exit_code=1)
    return dag.end(10 * count + 1, 1, Total=1, Done=0, Failed=1).text


def _set_attribute(job: JobLog, at: int) -> JobLog:
    return job.event(33, at, f"Setting job attribute Step{at} to 1")


def _common_transfers(count: int) -> str:
    shadow = JobLog("1.-1000")
    for at in range(60, 60 * count + 1, 60):
        shadow.event(47, at, "Common files event: TransferStarted\n\tStarted transferring common files")
        shadow.starter_error(at + 9, f"wn{at}")
    return JobLog().submit().text + shadow.text


DIMENSIONS: dict[str, Callable[[int], str]] = {
    "attempts of a job": _repeated(lambda job, at: job.execute(at, f"wn{at}").evicted(at + 9)),
    "failed starts": _repeated(lambda job, at: job.input_started(at).shadow_exception(at + 2)),
    "reschedulings": _repeated(lambda job, at: job.execute(at, f"wn{at % 7}").evicted(at + 9, code=1025)),
    "holds": _repeated(lambda job, at: job.execute(at).held(at + 9, reason=f"r{at}").released(at + 20)),
    "checkpoints": _repeated(
        lambda job, at: job.output_started(at).output_finished(at + 1).image_size(at + 9), in_one_attempt=True
    ),
    "attempts that checkpoint": _repeated(
        lambda job, at: job.execute(at).output_started(at + 1).output_finished(at + 2).evicted(at + 30)
    ),
    "attempts with 028s": _repeated(
        lambda job, at: job.execute(at).ad(at, 1, JobSuccessExitCode=2).requeued(at + 9)
    ),
    "suspensions": _repeated(lambda job, at: job.suspended(at).unsuspended(at + 9), in_one_attempt=True),
    "attributes": _repeated(_set_attribute, in_one_attempt=True),
    "transfers of common files": _common_transfers,
    "hosts": _many(lambda number: _ran(f"1.{number}", number, host=f"wn{number}")),
    "owners": _many(lambda number: _ran(f"{1 + number}.0", number, owner=f"user{number}")),
    "DAG nodes": _chain_of_nodes,
    "parents of a DAG node": _fan_of_nodes,
    "retries of a DAG node": _retried_node,
    "files": _many(lambda number: _ran(f"1.{number}", number)),
}


def write_input(directory: Path, dimension: str, count: int) -> Path:
    """A folder with the rules and, in `logs`, the input."""
    folder = directory / f"{count}-{dimension.replace(' ', '-')}"
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "logs").mkdir(parents=True)
    (folder / "rules.toml").write_text(RULES)
    text = DIMENSIONS[dimension](count)
    for number, part in enumerate(re.split(r"(?<=\n)(?=000 )", text) if dimension == "files" else [text]):
        (folder / "logs" / f"{number}.log").write_text(part)
    return folder


def commands(folder: Path) -> dict[str, list[object]]:
    database = ["--db", folder / "ledger.db"]
    return {
        "import": ["import", folder / "logs", "--trusted", *database],
        "show": ["show", "1.0", *database],
        "show --all": ["show", "1", "--all", *database],
        "show --log": ["show", "1.0", "--log", folder / "logs"],
        "summary": ["summary", "--log", folder / "logs"],
        "jobs": ["jobs", *database],
        "attempts": ["attempts", *database],
        "rules test": ["rules", "test", "--config", folder / "rules.toml", *database],
    }


def ten_times(directory: Path, jobs: int) -> Iterator[Result]:
    few = jobs // 100
    for dimension in DIMENSIONS:
        small, large = (
            {
                name: measure(*LEDGER, *command).seconds
                for name, command in commands(write_input(directory, dimension, count)).items()
            }
            for count in (few, 10 * few)
        )
        ratio, worst = max((large[name] / small[name], name) for name in small)
        yield at_most(
            f"{10 * few:,} {dimension} against {few:,}: time of `{worst}`, the worst", ratio, 12, "x"
        )
    yield from shared_ids.ten_times(directory, few)
