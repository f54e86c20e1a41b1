"""A daemon whose own clock is stepped by libfaketime, beside a schedd whose clock is not."""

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


def test_no_step_removes_a_job_early_or_late_or_prunes_it(pool, start_daemon, tmp_path):
    offset = tmp_path / "offset"
    offset.write_text("+0")
    faked = {
        "LD_PRELOAD": require_program("libfaketimeMT.so.1", ["libfaketime"], find=find_library),
        "FAKETIME_TIMESTAMP_FILE": offset,
        "FAKETIME_NO_CACHE": 1,
        "FAKETIME_DONT_FAKE_MONOTONIC": 1,  # as in a real step
    }
    launcher = [*pool.launcher, "env", *(f"{name}={value}" for name, value in faked.items())]
    daemon = start_daemon(config=CONFIG, env=pool.environment, launcher=launcher)

    def step(to, told):
        (tmp_path / "new").write_text(to)
        (tmp_path / "new").replace(offset)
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
