"""The daemon is killed over and over while it follows a rotating log."""

import os
import random
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.ledger import DIE_WITH_PYTEST
from tests.support.ports import free_port
from tests.support.record import counted_endings, import_into, integrity_of, select, whole_record
from tests.support.waiting import wait_until

KILLS = 40 if os.environ.get("CI") == "true" else 200


@contextmanager
def running(module, *arguments):
    """A program that ends when its input closes."""
    command = [*DIE_WITH_PYTEST, sys.executable, "-m", module, *map(str, arguments)]
    with subprocess.Popen(
        command, cwd=Path(__file__).parents[2], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        yield process
    assert process.returncode == 0


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_many_kills_leave_the_ledger_of_one_clean_import(tmp_path, start_daemon):
    log, database, clean = tmp_path / "EventLog", tmp_path / "ledger.db", tmp_path / "clean.db"
    chance, died_in = random.Random(0), Counter()
    options = ["--db", database, "--listen", f"127.0.0.1:{free_port()}"]
    with running("tests.tail.busy_writer", log):
        wait_until(log.exists, "the writer to begin")
        with running("tests.tail.daemon_forker", log, *options) as forker:
            for _ in range(KILLS):
                moment = chance.choice("ffcccr"), chance.choice((1, 1, 2)), chance.expovariate(1 / 0.004)
                print(*moment, file=forker.stdin, flush=True)
                died_in[forker.stdout.readline().strip()] += 1
    assert set(died_in) <= set("rfc"), died_in
    assert min(died_in["f"], died_in["c"]) >= KILLS / 20, died_in
    assert select(database, "SELECT 1 FROM attempts"), "no killed daemon ever committed"

    daemon = start_daemon(log, database=database)
    summary = import_into(clean, log)
    wait_until(lambda: daemon.metric("condor_ledger_events_total") >= summary.events, "the last events")
    assert daemon.metric("condor_ledger_events_total") == summary.events
    assert not daemon.metric("condor_ledger_log_gaps_total")
    endings = Counter((a["outcome"], a["cause"]) for a in select(clean, "SELECT * FROM attempts"))
    # Those that vanished are counted last, once the sources have been searched for a history.
    wait_until(lambda: counted_endings(database) >= endings, lambda: counted_endings(database))
    assert daemon.stop() == 0

    print(f"died in {dict(died_in)}; {summary}")
    assert summary.files > 3
    assert whole_record(database) == whole_record(clean)
    assert select(database, "SELECT * FROM gaps") == select(database, "SELECT * FROM damage") == []
    assert counted_endings(database) == endings
    assert integrity_of(database) == "ok"
