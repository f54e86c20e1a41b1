"""A daemon in another zone than the schedd, which runs in UTC here."""

import pytest

from condor_ledger.record.observations import DISAGREEMENT_SECONDS
from tests.support.record import select
from tests.support.rules import STARTED, rule, wait_until_running_and_fetched
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

# Read in Tokyo's zone, the job would seem to be nine hours old.
CONFIG = '[queue]\ninterval = "1s"\n' + rule(limit="1h")


@pytest.mark.parametrize("zone", ["America/Chicago", "Asia/Tokyo"])
@pytest.mark.parametrize("source", ["user log", "event log"])
def test_a_job_has_one_attempt_at_its_true_time(pool, start_daemon, tmp_path, zone, source):
    user_log = pool.work_directory() / f"{tmp_path.name}.log"
    job = pool.submit(log=user_log)
    ad = pool.wait_for_job(job, STARTED)
    wait_until(lambda: "Job executing" in user_log.read_text(), "the execute event")
    assert "Z Job submitted" not in user_log.read_text() + pool.event_log.read_text()

    log = user_log if source == "user log" else pool.event_log
    daemon = start_daemon(log, config=CONFIG, env={**pool.environment, "TZ": zone}, launcher=pool.launcher)
    wait_until_running_and_fetched(daemon, job)
    assert pool.job(job)["JobStatus"] == 2
    pool.run("condor_rm", job)

    def rows(table):
        return select(daemon.database, f"SELECT * FROM {table} WHERE job_id = ?", job)

    wait_until(
        lambda: [row["state"] for row in rows("job_rows")] == ["removed"], lambda: str(rows("job_rows"))
    )
    (record,), (attempt,) = rows("job_rows"), rows("attempt_rows")
    assert abs(record["submitted_at"] - ad["QDate"]) <= 5
    assert abs(attempt["started_at"] - ad["JobCurrentStartExecutingDate"]) <= 2
    assert (record["inferred"], attempt["inferred"], attempt["outcome"]) == ("[]", "[]", "removed")
    pool.wait_until_gone(job)
    assert not pool.history(job).get("NumHolds")
    assert "apart" not in daemon.output()


@pytest.mark.parametrize("source", ["user log", "event log"])
def test_a_wrongly_named_zone_adds_no_attempt_and_holds_no_job(pool, start_daemon, tmp_path, source):
    user_log = pool.work_directory() / f"{tmp_path.name}.log"
    job = pool.submit(log=user_log)
    started_at = pool.wait_for_job(job, STARTED)["JobCurrentStartDate"]
    log = user_log if source == "user log" else pool.event_log
    restarts = rule("restarts", clock=None, limit=None, where="LedgerAttempts > 1")
    daemons = [
        start_daemon(
            config=f'{CONFIG}{restarts}[[source]]\npath = "{log}"\ntimezone = "{zone}"\n',
            env=pool.environment,
            launcher=pool.launcher,
            wait_ready=False,
        )
        for zone in ("America/Chicago", "Asia/Tokyo")
    ]
    # The queue is believed over a log only once it has disagreed for a while.
    pool.wait_for_job(job, f"time() > {started_at + DISAGREEMENT_SECONDS + 5}")
    for daemon in daemons:
        wait_until(
            lambda d=daemon: "wrong time zone, so no rule acts on its jobs" in d.output(), daemon.output
        )
        assert len(select(daemon.database, "SELECT 1 FROM attempt_rows WHERE job_id = ?", job)) == 1
        assert daemon.rows("actions") == []
    assert pool.job(job)["JobStatus"] == 2
