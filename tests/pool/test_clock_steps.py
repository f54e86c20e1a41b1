"""libfaketime steps the daemon's clock, alone or with that of the schedd and its shadows."""

import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support.ledger import ledger
from tests.support.provisioning import require_program
from tests.support.rules import rule, wait_until_running_and_fetched
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

LIMIT = 20
CONFIG = '[retention]\nkeep = "30d"\n' + rule(action="remove", limit=f"{LIMIT}s")


def find_library(name):
    return next(Path("/usr/lib").glob(f"*/faketime/{name}"), None)


class FakedClock:
    def __init__(self, directory):
        library = require_program("libfaketimeMT.so.1", ["libfaketime"], find=find_library)
        self._offset = directory / "offset"
        self.set("+0")
        self.environment = [
            f"LD_PRELOAD={shutil.copy(library, directory)}",  # where a pool in its own root finds it too
            f"FAKETIME_TIMESTAMP_FILE={self._offset}",
            "FAKETIME_NO_CACHE=1",
            "FAKETIME_DONT_FAKE_MONOTONIC=1",  # as in a real step
        ]

    def set(self, offset):
        new = self._offset.with_name("new")
        new.write_text(offset)
        new.chmod(0o644)
        new.replace(self._offset)


@pytest.fixture
def clock():
    with tempfile.TemporaryDirectory(prefix="ledger-clock-", dir="/tmp") as directory:
        Path(directory).chmod(0o755)
        yield FakedClock(Path(directory))


def test_a_step_of_the_schedds_clock_too_is_no_run_time(clock, start_pool, start_daemon):
    pool = start_pool(f'SCHEDD_ENVIRONMENT = "{" ".join(clock.environment)}"\n')
    launcher = [*pool.launcher, "env", *clock.environment]
    daemon = start_daemon(config=CONFIG, env=pool.environment, launcher=launcher)
    job = pool.submit()
    wait_until_running_and_fetched(daemon, job)
    clock.set("+10m")
    wait_until(lambda: "the host's clock stepped forward by" in daemon.output(), daemon.output)
    pool.wait_until_gone(job)
    ad = pool.history(job)
    ran = ad["EnteredCurrentStatus"] - ad["JobCurrentStartExecutingDate"] - 600
    assert "runaway" in ad["RemoveReason"]
    assert ran >= LIMIT - 2
    wait_until(lambda: [row["state"] for row in daemon.rows("actions")] == ["done"], daemon.output)
    (attempt,) = daemon.rows("attempts")
    assert attempt["wall_seconds"] == pytest.approx(ran, abs=10)


def test_no_step_of_the_daemons_clock_removes_a_job_early_or_prunes_it(clock, pool, start_daemon):
    launcher = [*pool.launcher, "env", *clock.environment]
    daemon = start_daemon(config=CONFIG, env=pool.environment, launcher=launcher)

    def step(to, told):
        clock.set(to)
        wait_until(lambda: f"the daemon's own clock stepped {told}" in daemon.output(), daemon.output)
        daemon.wait_ready()

    job = pool.submit()
    wait_until_running_and_fetched(daemon, job)
    step("+3h", "forward by 3h")
    step("-1h", "back by 4h")
    pool.wait_until_gone(job)
    ad = pool.history(job)
    assert "runaway" in ad["RemoveReason"]
    assert LIMIT - 1 <= ad["EnteredCurrentStatus"] - ad["JobCurrentStartExecutingDate"] < 600

    wait_until(lambda: [row["state"] for row in daemon.rows("actions")] == ["done"], daemon.output)
    step("+400d", "forward by 400d 1h")
    assert daemon.metric("condor_ledger_clock_steps_total", clock="daemon") == 3
    assert daemon.metric("condor_ledger_clock_skew_seconds") == pytest.approx(400 * 86400, abs=2)
    daemon.stop()
    (attempt,) = [row for row in daemon.rows("attempts") if row["job_id"] == job]
    assert LIMIT - 1 <= attempt["wall_seconds"] < 600
    status = " ".join(ledger("status", "--db", daemon.database).stdout.split())
    assert "the daemon's own clock stepped forward by 400d 1h" in status
    assert "the host's clock" not in status
