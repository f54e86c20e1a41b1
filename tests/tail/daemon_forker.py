"""Forks a daemon with its modules already imported for each line of input, and kills it as the line says.

python -m tests.tail.daemon_forker ARGUMENTS_OF_RUN...

A line is `PHASE NTH DELAY`: kill it DELAY seconds after it enters PHASE for the NTH time. The answer is the
phase in which it died: r for reading or waiting, f for folding, c for committing.
"""

import os
import signal
import sys
import time
import traceback

import condor_ledger.cli.run
import condor_ledger.service  # noqa: F401
from condor_ledger.cli import main as command_line
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.store.database import Database

PATIENCE_SECONDS = 60


def announce_phases(pipe):
    ingest, commit, ingesting = Pipeline.ingest, Database.commit, []

    async def announced_ingest(*arguments):
        os.write(pipe, b"f")
        ingesting.append(True)
        await ingest(*arguments)
        ingesting.pop()
        os.write(pipe, b"r")

    async def announced_commit(*arguments, **options):
        if ingesting:
            os.write(pipe, b"c")
        await commit(*arguments, **options)

    Pipeline.ingest, Database.commit = announced_ingest, announced_commit


def run_and_kill(phase, nth, delay):
    phases, pipe = os.pipe()
    if not (daemon := os.fork()):
        try:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(2, 1)
            signal.alarm(PATIENCE_SECONDS)
            announce_phases(pipe)
            command_line(["run", *sys.argv[1:]])
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(1)
    os.close(pipe)
    with os.fdopen(phases, "rb", buffering=0) as announced:
        seen = b""
        while seen.count(phase.encode()) < nth and (more := announced.read(1)):
            seen += more
        time.sleep(delay)
        os.kill(daemon, signal.SIGKILL)
        killed = os.waitstatus_to_exitcode(os.waitpid(daemon, 0)[1]) == -signal.SIGKILL
        return (seen + announced.read())[-1:].decode() if killed else "exited"


if __name__ == "__main__":
    for line in sys.stdin:
        phase, nth, delay = line.split()
        print(run_and_kill(phase, int(nth), float(delay)), flush=True)
