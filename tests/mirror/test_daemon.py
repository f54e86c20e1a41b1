import os
import shutil
import signal
import time

import psycopg
import pytest

from tests.mirror.ledgers import act_on, ledger_with, local, mirrored, write_jobs
from tests.support.logtext import JobLog
from tests.support.postgres import PASSWORD, query
from tests.support.record import select
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

SESSIONS = (
    "SELECT pid FROM pg_stat_activity "
    "WHERE application_name = 'condor-ledger' AND datname = current_database()"
)


def config(url, timeout="30s"):
    return f'[mirror]\nurl = "{url}"\ninterval = "0.1s"\ntimeout = "{timeout}"\n'


def metric(daemon, name):
    return daemon.metric(f"condor_ledger_mirror_{name}")


def wait_recorded(daemon, count):
    sql = "SELECT count(*) AS n FROM jobs WHERE state = 'completed'"
    wait_until(lambda: select(daemon.database, sql)[0]["n"] == count, f"{count} jobs")


def assert_in_step(daemon, url, count):
    wait_recorded(daemon, count)
    wait_until(lambda: metric(daemon, "up") and not metric(daemon, "lag_seconds"), daemon.output)
    wait_until(lambda: not select(daemon.database, "SELECT 1 FROM mirror_queue"), daemon.output)
    assert mirrored(daemon.database, url) == local(daemon.database)
    assert PASSWORD not in daemon.output() + daemon.get("/metrics")[1]


def test_two_ledgers_with_the_same_ids_outlast_outages(tmp_path, postgres, url, start_daemon):
    logs = [write_jobs(tmp_path / name, range(1, 101), name) for name in ("ap1", "ap2")]
    daemons = [start_daemon(log, config=config(url)) for log in logs]
    for first in (101, 401):
        for log in logs:
            write_jobs(log, range(first, first + 200), log.name)
        postgres.stop()
        for log in logs:
            write_jobs(log, range(first + 200, first + 300), log.name)
        for daemon in daemons:
            wait_recorded(daemon, first + 299)
            wait_until(lambda d=daemon: metric(d, "lag_seconds") and not metric(d, "up"), "the lag to show")
            assert daemon.get("/readyz")[0] == 200
        postgres.start()
    for daemon in daemons:
        assert_in_step(daemon, url, 700)
    assert len(query(url, "SELECT * FROM jobs WHERE job_id = '5.0'")) == 2


@pytest.mark.parametrize("arrived", [False, True])
def test_a_kill_in_mid_batch_loses_and_doubles_nothing(tmp_path, url, start_daemon, arrived):
    log = write_jobs(tmp_path / "log", [1])
    daemon = start_daemon(log, config=config(url))
    assert_in_step(daemon, url, 1)
    # The batch stops at this lock: after its jobs and attempts, or else within its COMMIT.
    query(
        url,
        "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS "
        "'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';"
        "CREATE CONSTRAINT TRIGGER stall AFTER INSERT ON ledger_checkpoints "
        f"{'INITIALLY DEFERRED' if arrived else ''} FOR EACH ROW EXECUTE FUNCTION stall()",
    )
    with psycopg.connect(url) as obstacle:
        obstacle.execute("SELECT pg_advisory_xact_lock(1)")
        write_jobs(log, range(2, 101))
        wait_until(lambda: query(url, f"{SESSIONS} AND wait_event_type = 'Lock'"), "the batch to stall")
        daemon.kill()
    wait_until(lambda: not query(url, SESSIONS), "the session to end")
    assert (len(query(url, "SELECT 1 FROM jobs")) > 1) == arrived
    daemon.start()
    assert_in_step(daemon, url, 100)
    assert metric(daemon, "fills_total") == 0


@pytest.mark.parametrize("timeout", ["2s", "1h"])
def test_a_hung_server_delays_neither_reading_nor_stopping(tmp_path, url, start_daemon, timeout):
    log = write_jobs(tmp_path / "log", [1])
    daemon = start_daemon(log, config=config(url, timeout))
    assert_in_step(daemon, url, 1)
    backend = query(url, SESSIONS)[0]["pid"]
    os.kill(backend, signal.SIGSTOP)
    try:
        write_jobs(log, [2])
        wait_recorded(daemon, 2)
        wait_until(lambda: metric(daemon, "lag_seconds"), "the lag to show")
        if timeout == "2s":
            wait_until(lambda: "has not answered within 2 s" in daemon.output(), daemon.output)
        assert daemon.stop() == 0
    finally:
        os.kill(backend, signal.SIGCONT)


def test_running_time_counts_on_and_a_second_daemon_on_a_copy_is_kept_out(tmp_path, url, start_daemon):
    log = JobLog(start=time.time() - 1000).submit().execute(0).write(tmp_path / "log")
    daemon = start_daemon(log, config=config(url))
    wait_until(lambda: metric(daemon, "sent_total"), daemon.output)
    assert 1000 <= query(url, "SELECT wall_seconds FROM attempts")[0]["wall_seconds"] < 1300
    assert daemon.stop() == 0
    copy = shutil.copy(daemon.database, tmp_path / "copy.db")
    daemon.start()
    wait_until(lambda: metric(daemon, "up"), daemon.output)
    second = start_daemon(log, config=config(url), database=copy)
    wait_until(lambda: "another connection writes as this ledger" in second.output(), second.output)
    assert metric(second, "up") == 0


def test_retention_waits_for_a_mirror_that_is_down_and_the_mirror_keeps_what_is_pruned(
    tmp_path, postgres, url, start_daemon
):
    def clusters():
        return [row["cluster"] for row in select(database, "SELECT cluster FROM job_records ORDER BY 1")]

    database = ledger_with(tmp_path, "ap1", [1, 2])
    act_on(database, "1.0", "done")
    whole = local(database)
    postgres.stop()
    daemon = start_daemon(
        tmp_path / "ap1.log", config=config(url) + '[retention]\nkeep = "1s"', database=database
    )
    wait_until(lambda: metric(daemon, "failures_total") >= 3, daemon.output)
    assert local(database) == whole
    postgres.start()
    wait_until(lambda: not clusters(), daemon.output)
    assert mirrored(database, url) == whole

    daemon.reload(config(url))
    write_jobs(tmp_path / "ap1.log", [3], "ap1")
    wait_until(lambda: len(mirrored(database, url)["jobs"]) == 3, daemon.output)
    wait_until(lambda: not select(database, "SELECT 1 FROM mirror_queue"), daemon.output)
    postgres.stop()
    write_jobs(tmp_path / "ap1.log", [4], "ap1")
    wait_recorded(daemon, 2)
    daemon.reload(config(url) + '[retention]\nkeep = "1s"')
    wait_until(lambda: "pruned 1 jobs" in daemon.output(), daemon.output)
    assert clusters() == [4]
    postgres.start()
    query(url, "UPDATE ledgers SET mark = NULL")
    wait_until(lambda: metric(daemon, "fills_total") == 2 and not metric(daemon, "filling"), daemon.output)
    wait_until(lambda: len(mirrored(database, url)["attempts"]) == 8, daemon.output)
    assert mirrored(database, url)["actions"] == whole["actions"]
