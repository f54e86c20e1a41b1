"""Day one on a real pool: the record against `condor_history`, with no event log and just after it is set."""

import json
from datetime import datetime
from functools import partial

from condor_ledger.store.event_chunks import unpack
from tests.store.accounts import as_account, directory_of, need_root, open_directory
from tests.support.ledger import ledger
from tests.support.pool_config import NODE_A, NODE_B
from tests.support.record import select
from tests.support.rules import STARTED, rule, wait_for_states
from tests.support.waiting import wait_until

SECRET = "hunter2"
# HTCondor's defaults, under which 23.9 keeps no epoch history, but for a history that rotates once.
# A second rotation within the same second would overwrite the first, and condor_history would lack its jobs.
STOCK = """
    EVENT_LOG =
    MAX_HISTORY_LOG = 15000
    MAX_HISTORY_ROTATIONS = 100
    if version < 24.0.0
    JOB_EPOCH_HISTORY =
    endif
"""
SETTINGS = 'attributes = ["ChirpLastHost"]\n[queue]\ninterval = "2s"\n'
STATES = {1: "idle", 2: "running", 3: "removed", 4: "completed", 5: "held"}


def told_by_condor(pool):
    ads = json.loads(pool.run("condor_history", "-json") or "[]")
    ads += json.loads(pool.run("condor_q", "-allusers", "-json") or "[]")
    return {
        f"{ad['ClusterId']}.{ad['ProcId']}": {
            "owner": ad["Owner"],
            "global_job_id": ad["GlobalJobId"],
            "state": STATES[ad["JobStatus"]],
            "starts": max(ad["NumJobStarts"], ad["JobStatus"] == 2),  # the count lags while it runs
            "exit_code": ad["ExitCode"] if ad["JobStatus"] == 4 else None,
        }
        for ad in ads
    }


def wait_for_agreement(pool, daemon):
    def recorded():
        fields = ("owner", "global_job_id", "state", "starts", "exit_code")
        return sorted((job["job_id"], [*map(job.get, fields)]) for job in daemon.rows("jobs"))

    def told():
        return sorted((job_id, list(job.values())) for job_id, job in told_by_condor(pool).items())

    wait_until(lambda: recorded() == told(), lambda: f"{recorded()} to be {told()}\n{daemon.output()}")
    for job in daemon.rows("jobs", "--state", "completed"):
        ad, last = pool.history(job["job_id"]), daemon.rows("attempts", job["job_id"])[-1]
        assert (last["slot"], last["outcome"]) == (ad["LastRemoteHost"], "completed")
        for field, name in (("started_at", "JobCurrentStartExecutingDate"), ("ended_at", "CompletionDate")):
            assert abs(datetime.fromisoformat(last[field]).timestamp() - ad[name]) <= 1


def endings(daemon, job_id):
    return [(each["host"], each["outcome"], each["result"]) for each in daemon.rows("attempts", job_id)]


def test_a_first_start_agrees_with_condor_history_before_and_after_the_event_log_is_set(
    start_pool, start_daemon
):
    pool = start_pool(STOCK)
    has_epochs = pool.version >= (24,)
    chirp = pool.script("chirp", f"{pool.chirp} set_job_attr ChirpLastHost '\"kept\"'; exit 3")
    first, first_flag = pool.until_told("first")
    second, second_flag = pool.until_told("second")
    environment = {"environment": f"TOKEN={SECRET}"}
    failed = pool.submit(executable=chirp, host=NODE_A, want_io_proxy=True, **environment)
    vacated = pool.submit(executable=first, host=NODE_B, **environment)
    held, removed = pool.submit(host=NODE_A), pool.submit(host=NODE_B)
    running = pool.submit(executable=second, host=NODE_A, **environment)
    pool.submit(requirements="false")
    for job in (vacated, held, removed, running):
        pool.wait_for_job(job, STARTED)
    pool.run("condor_vacate_job", vacated)
    pool.run("condor_hold", held)
    pool.run("condor_rm", removed)
    pool.wait_for_job(vacated, f"NumShadowStarts == 2 && {STARTED}")
    first_flag.touch()
    for job in (failed, vacated, removed):
        pool.wait_until_gone(job)

    runaway = rule(limit="4s", where="Runaway =?= true")
    without = start_daemon(config=SETTINGS + runaway, env=pool.environment)
    wait_for_agreement(pool, without)
    assert "EVENT_LOG would add" in without.output()
    assert "EVENT_LOG would add" in " ".join(ledger("status", "--db", without.database).stdout.split())
    assert endings(without, failed) == [(NODE_A, "completed", "failed")]
    assert without.rows("jobs", failed)[0]["attributes"]["ChirpLastHost"] == "kept"
    assert endings(without, removed) == [(NODE_B, "removed", None)]
    assert endings(without, running) == [(NODE_A, "running", None)]
    assert endings(without, held) == [(NODE_A, "held", None)] * has_epochs
    earlier = [(NODE_B, "evicted", None)] * has_epochs
    assert endings(without, vacated) == [*earlier, (NODE_B, "completed", "succeeded")]
    assert without.rows("jobs", vacated)[0]["missing_attempts"] == (0 if has_epochs else 1)
    assert not without.metric("condor_ledger_attempts_total")  # the past is no news

    over = pool.submit(**{"MY.Runaway": True})
    wait_for_states(without, ["done"], over)
    ad = pool.job(over)
    assert (ad["JobStatus"], ad["HoldReasonSubCode"]) == (5, 19618)
    assert ad["EnteredCurrentStatus"] - ad["JobCurrentStartExecutingDate"] >= 4

    with pool.config_path.open("a") as config:
        config.write("EVENT_LOG = $(LOG)/EventLog\n")
    pool.run("condor_reconfig", "-schedd")
    wait_until(lambda: pool.run("condor_config_val", "-schedd", "EVENT_LOG", check=False), "the reconfig")
    just_after = start_daemon(config=SETTINGS, env=pool.environment)
    wait_until(lambda: endings(just_after, running) == [(NODE_A, "running", None)], "the running job")
    second_flag.touch()
    later = [pool.submit(arguments=1) for _ in range(3)]
    for job in (running, *later):
        pool.wait_until_gone(job)
    assert f"({running.partition('.')[0]:0>3}." not in pool.event_log.read_text()
    assert len(list(pool.directory.glob("spool/history.*"))) == 1
    for daemon in (without, just_after):
        wait_for_agreement(pool, daemon)
        assert endings(daemon, running) == [(NODE_A, "completed", "succeeded")]
        assert daemon.rows("jobs", running)[0]["lost_seconds"] == 0
        completed = partial(daemon.metric, "condor_ledger_attempts_total", outcome="completed")
        assert wait_until(lambda count=completed: count() >= 4 and count(), "the endings to settle") == 4
        assert not daemon.metric("condor_ledger_log_gaps_total")
        assert daemon.stop() == 0
        assert SECRET not in daemon.output()
        assert SECRET not in str(stored_events(daemon.database))


def stored_events(database):
    rows = select(database, "SELECT events FROM event_runs")
    return [event for row in rows for event in unpack(row["events"])]


def test_a_gap_in_the_event_log_is_filled(pool, start_daemon):
    script, flag = pool.until_told("gap")
    daemon = start_daemon(config=SETTINGS, env=pool.environment)
    job = pool.submit(executable=script, host=NODE_A)
    wait_until(lambda: [each for each in daemon.rows("attempts", job) if each["started_at"]], "its start")
    daemon.stop()
    pool.run("condor_vacate_job", job)
    pool.wait_for_job(job, f"NumShadowStarts == 2 && {STARTED}")
    flag.touch()
    pool.wait_until_gone(job)
    pool.event_log.unlink()
    pool.submit(requirements="false")  # its event starts a new one
    daemon.start()

    expected = [(NODE_A, "evicted", None), (NODE_A, "completed", "succeeded")]
    wait_until(lambda: endings(daemon, job) == expected, lambda: endings(daemon, job))
    assert not daemon.metric("condor_ledger_attempts_total", outcome="vanished")

    def filled():
        return [gap["filled"] for source in daemon.rows("status") for gap in source["gap_list"]]

    wait_until(lambda: filled() == ["attempts"], filled)
    assert "1, 1 filled" in ledger("status", "--db", daemon.database).stdout


def test_the_schedd_is_asked_where_its_spool_cannot_be_read(start_pool, start_daemon):
    need_root()
    pool = start_pool("EVENT_LOG =")
    script, flag = pool.until_told("asked")
    past, running = pool.submit(arguments=0, host=NODE_B), pool.submit(executable=script, host=NODE_A)
    pool.wait_until_gone(past)
    pool.wait_for_job(running, STARTED)
    (pool.directory / "spool").chmod(0o700)
    with open_directory() as directory:
        uid = pool.uid("bob")
        database = directory_of(uid, directory / "state") / "ledger.db"
        (directory / "config.toml").write_text(SETTINGS)
        daemon = start_daemon(
            *("--config", directory / "config.toml"),
            database=database,
            env=pool.environment,
            launcher=as_account(uid),
        )
        wait_for_agreement(pool, daemon)
        assert "so the schedd is asked" in daemon.output()
        daemon.stop()
        daemon.start()
        flag.touch()
        pool.wait_until_gone(running)
        wait_for_agreement(pool, daemon)
        assert endings(daemon, past) == [(NODE_B, "completed", "succeeded")]
        assert not daemon.metric("condor_ledger_attempts_total", outcome="vanished")
        # The two histories are asked in turn, and one ad can be enough for the agreement.
        wait_until(lambda: all(each["events"] >= 2 for each in daemon.rows("status")), "both answers")
        asked = {each["source"]: (each["events"], each["problem"]) for each in daemon.rows("status")}
        assert asked == {"condor_history": (2, None), "condor_history -epochs": (2, None)}
        daemon.stop()


def test_a_job_whose_own_log_is_lost_gets_its_ending_from_the_schedd(pool, start_daemon):
    script, flag = pool.until_told("own")
    log = pool.work_directory() / "own.log"
    job = pool.submit(executable=script, host=NODE_B, log=log)
    pool.wait_for_job(job, STARTED)
    wait_until(lambda: "Job executing" in log.read_text(), "its execute event")
    copy = log.with_name("copy.log")  # to which no shadow writes
    copy.write_text(log.read_text())
    daemon = start_daemon(copy, config=SETTINGS, env=pool.environment)
    wait_until(lambda: daemon.rows("jobs")[0]["global_job_id"], "its ad")
    flag.touch()
    wait_until(lambda: endings(daemon, job) == [(NODE_B, "completed", "succeeded")], daemon.output)
    assert [each["job_id"] for each in daemon.rows("jobs")] == [job]


def test_a_job_that_checkpoints_through_a_restart_of_the_schedd_is_left_alone(start_pool, start_daemon):
    pool = start_pool("")
    stop = pool.directory / "stop-saving"
    saving = pool.script("saving", f"touch state; sleep 2; [ -e {stop} ] && sleep 600; exit 85")
    daemon = start_daemon(config=SETTINGS + rule(clock="since_checkpoint", limit="20s"), env=pool.environment)
    files = {"should_transfer_files": "YES", "transfer_checkpoint_files": "state"}
    job = pool.submit(executable=saving, checkpoint_exit_code=85, **files)
    pool.wait_for_job(job, "CheckpointNumber >= 1")
    pool.restart_schedd()
    pool.wait_for_job(job, "JobStatus == 5 || time() - ShadowBday > 25 && NumShadowStarts == 2", timeout=120)
    assert daemon.rows("actions") == []
    stop.touch()
    wait_for_states(daemon, ["done"])
