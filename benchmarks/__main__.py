"""Run the benchmarks and print the table of docs/performance.md."""

import argparse
import os
import platform
import sqlite3
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import (
    following,
    history,
    importing,
    peer_limits,
    quarantine,
    reports,
    scaling,
    schedd,
    verdicts,
)
from benchmarks.processes import LEDGER, measure

PARTS = {
    "peers": importing.against_peers,
    "cores": importing.with_more_cores,
    "shared": importing.shared_id,
    "history": history.against_condor_history,
    "attempts": importing.many_attempts,
    "latency": following.latency,
    "queue": following.large_queue,
    "schedd": schedd.large_queue,
    "quarantine": quarantine.closing_hosts,
    "verdicts": verdicts.verdicts,
    "limits": peer_limits.planted_hangs,
    "scale": importing.ten_times,
    "summary": importing.summary,
    "reports": reports.reports,
    "show": scaling.one_job,
    "growth": scaling.ten_times,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--jobs", type=int, default=100_000, help="the size of the workload")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the logs here, and use them again")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"there is no part {unknown.pop()}")
    measure(*LEDGER, "--help")  # compiles the bytecode
    print(
        f"{os.cpu_count()} cores, Python {platform.python_version()}, "
        f"SQLite {sqlite3.sqlite_version}, htcondor {version('htcondor')}\n"
    )
    print("| Measure | Found | Target | |\n|---|---|---|---|")
    with (
        nullcontext(arguments.keep) if arguments.keep else TemporaryDirectory(prefix="ledger-bench-") as name
    ):
        directory = Path(name).absolute()
        directory.mkdir(exist_ok=True)
        for part in arguments.parts or PARTS:
            for result in PARTS[part](directory, arguments.jobs):
                print(result, flush=True)


main()
