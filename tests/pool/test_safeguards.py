"""What must not happen to a job."""

import time

import pytest

from tests.support.ledger import ledger
from tests.support.logtext import JobLog
from tests.support.paths import RECORDINGS
from tests.support.rules import (
    STARTED,
    rule,
    states,
    wait_for_detail,
    wait_for_states,
    wait_until_running_and_fetched,
)
from tests.support.waiting import wait_until

QUICK_TO_GIVE_UP = '[queue]\ntimeout = "2s"\ninterval = "2s"\n'


def decide_while_the_schedd_hangs(pool, start_daemon, job):
    """Leaves a stopped daemon with a pending hold, whose rule will not fire for a later attempt."""
    daemon = start_daemon(config=QUICK_TO_GIVE_UP + rule(limit="1h"), env=pool.environment)
    wait_until_running_and_fetched(daemon, job)
    pool.hang_schedd()
    only_this = f"LedgerStarts == 1 && EnteredCurrentStatus <= {int(time.time())}"
    daemon.reload(QUICK_TO_GIVE_UP + rule(limit="1s", where=only_this))
    wait_for_states(daemon, ["pending"], job)
    daemon.kill()
    pool.resume_schedd()
    return daemon


@pytest.mark.parametrize("meanwhile", ["finished", "restarted", "id reused"])
def test_a_decision_that_went_stale_changes_nothing(start_pool, start_daemon, meanwhile):
    pool = start_pool()
    script, flag = pool.until_told("finish")
    job = pool.submit(executable=script)
    daemon = decide_while_the_schedd_hangs(pool, start_daemon, job)
    began = pool.job(job)["JobCurrentStartDate"]
    if meanwhile == "finished":
        flag.touch()
        pool.wait_until_gone(job)
    elif meanwhile == "restarted":
        pool.run("condor_vacate_job", job)
    else:
        pool.stop_schedd()
        (pool.directory / "spool" / "job_queue.log").unlink()
        pool.start_schedd()
        assert pool.submit() == job
    if meanwhile != "finished":
        pool.wait_for_job(job, f"{STARTED} && JobCurrentStartDate > {began}")

    daemon.start()
    wait_for_states(daemon, ["stale"])
    ad = pool.history(job) if meanwhile == "finished" else pool.job(job)
    assert (ad["JobStatus"], ad.get("NumHolds")) == (4 if meanwhile == "finished" else 2, None)
    if meanwhile == "id reused":
        wait_until(lambda: [job["state"] for job in daemon.rows("jobs")] == ["gone", "running"], "two jobs")


def test_old_logs_act_on_nothing_and_a_deadline_missed_while_down_fires_once(
    start_pool, start_daemon, tmp_path
):
    pool = start_pool()
    told = tmp_path / "told"
    tell = rule("tell", "command", command=["/bin/sh", "-c", f"cat >> {told}"], limit="6s")
    # The recording is of a schedd with this one's name, and has jobs with the same ids still running.
    recording = (RECORDINGS / "lifecycle" / "EventLog").read_text()
    (tmp_path / "old.log").write_text(recording[: recording.index("004 (002.")])
    JobLog("2.0", time.time() - 86400).submit(schedd="ap.pool.test").execute(1).write(tmp_path / "older.log")
    config = rule(limit="8s", where="ClusterId == 2") + tell
    idle = pool.submit(requirements="false")
    daemon = start_daemon(pool.event_log, *tmp_path.glob("*.log"), config=config, env=pool.environment)
    job = pool.submit(hold=True)
    wait_until(
        lambda: any(j["global_job_id"] == pool.job(job)["GlobalJobId"] for j in daemon.rows("jobs")), job
    )
    daemon.stop()
    assert states(daemon) == []

    pool.run("condor_release", job)
    pool.wait_for_job(job, f"{STARTED} && time() > JobCurrentStartExecutingDate + 9")
    daemon.config_path.write_text(tell)
    daemon.start()
    wait_for_states(daemon, ["done"])
    daemon.stop()
    daemon.config_path.write_text(config)
    daemon.start()
    wait_for_states(daemon, ["done", "done"])
    assert [(a["job_id"], a["action"]) for a in daemon.rows("actions")] == [(job, "command"), (job, "hold")]
    assert len(told.read_text().splitlines()) == 1
    assert pool.job(idle)["JobStatus"] == 1


@pytest.mark.parametrize("with_global_log", [True, False])
def test_bob_s_log_neither_gets_alice_s_job_held_nor_stops_his_own_clock(pool, start_daemon, with_global_log):
    his_log = pool.work_directory("bob") / f"forged-{with_global_log}.log"
    his, hers = pool.submit("bob", log=his_log), pool.submit("alice")
    config = (
        '[queue]\ninterval = "2s"\n' + rule("his", limit="12s", where='Owner == "bob"') + rule(limit="1h")
    )
    logs = [his_log, pool.event_log] if with_global_log else [his_log]
    daemon = start_daemon(*logs, config=config, env=pool.environment, launcher=pool.launcher)
    wait_until_running_and_fetched(daemon, his)
    pool.wait_for_job(hers, STARTED)

    now = time.time()
    JobLog(hers, now - 7200).execute(0).append_to(his_log)
    JobLog(hers, now - 7200).submit(schedd="ap.pool.test").execute(1).append_to(his_log)
    JobLog(his, now).suspended(0).evicted(1).execute(1).terminated(1).terminated(86400).append_to(his_log)

    held = pool.wait_for_job(his, "JobStatus == 5")
    assert held["HoldReason"].startswith("his: ")
    assert pool.job(hers)["JobStatus"] == 2
    assert states(daemon, hers) == []


def test_a_critical_job_is_never_touched(pool, start_daemon):
    tiers = {
        name: pool.submit(**{"MY.TIER": f'"{tier}"'}) for name, tier in {"a": "Critical", "b": "Low"}.items()
    }
    for job in tiers.values():
        pool.wait_for_job(job, f"{STARTED} && time() > JobCurrentStartExecutingDate + 2")
    # Both are over the limit at the start, and the queue is never asked again unless a rule asks.
    config = '[queue]\ninterval = "1h"\n' + rule(where='TIER =!= "Critical"', limit="Slow =?= true ? 10 : 2")
    daemon = start_daemon(config=config, env=pool.environment)
    pool.wait_for_job(tiers["b"], "JobStatus == 5")

    promoted, witness = (pool.submit(hold=True, **{"MY.TIER": '"Low"', "MY.Slow": "true"}) for _ in range(2))
    wait_until(lambda: daemon.rows("jobs", promoted, "--attr", "TIER=Low"), "the old tier to be recorded")
    pool.run("condor_qedit", promoted, "TIER", '"Critical"')
    pool.run("condor_release", promoted, witness)
    pool.wait_for_job(witness, "JobStatus == 5 && HoldReasonCode == 1")
    pool.wait_for_job(promoted, f"{STARTED} && time() > JobCurrentStartExecutingDate + 11")
    wait_until(lambda: daemon.rows("jobs", promoted, "--attr", "TIER=Critical"), "the look at its deadline")

    assert [pool.job(job)["JobStatus"] for job in (tiers["a"], promoted)] == [2, 2]
    assert {action["job_id"] for action in daemon.rows("actions")} == {tiers["b"], witness}


def test_dagman_and_its_like_are_exempt_unless_a_rule_opts_in(pool, start_daemon):
    daemon = start_daemon(
        config=rule(limit="1s") + rule("all", limit="4s", scheduler_universe=True), env=pool.environment
    )
    job = pool.submit(universe="scheduler")
    assert pool.wait_for_job(job, "JobStatus == 5")["HoldReason"].startswith("all: ")
    assert [action["rule"] for action in daemon.rows("actions")] == ["all"]


def test_the_breaker_opens_for_one_owner_first_and_stays_open_until_resume(pool, start_daemon):
    config = "[breaker]\nper_owner = 3\noverall = 5\n" + rule("everything", clock="idle", limit="1s")
    daemon = start_daemon(config=config, env=pool.environment)

    def held(cluster):
        return pool.run("condor_q", cluster.split(".")[0], "-af", "JobStatus").split().count("5")

    def wait_for(**counts):
        wait_until(
            lambda: sorted(states(daemon)) == sorted(s for s, n in counts.items() for _ in range(n)),
            str(counts),
        )

    hers = pool.submit("alice", count=8, requirements="false")
    wait_for(done=3, blocked=5)
    his = pool.submit("bob", requirements="false")
    wait_for(done=4, blocked=5)
    assert (held(hers), held(his)) == (3, 1)
    assert daemon.metric("condor_ledger_breaker_open", rule="everything") == 1

    daemon.kill()
    daemon.start()
    more = pool.submit("bob", count=2, requirements="false")
    wait_for(done=5, blocked=6)
    assert "past 5 actions within 1h" in wait_for_detail(daemon, "the breaker is open: ")["detail"]

    ledger("rules", "resume", "--db", daemon.database)
    wait_for(done=9, blocked=8)
    assert (held(hers), held(more)) == (6, 2)


def test_a_pause_outlasts_a_restart_and_resume_catches_up(pool, start_daemon):
    daemon = start_daemon(config=rule(clock="idle", limit="1s"), env=pool.environment)
    ledger("rules", "pause", "--db", daemon.database)
    daemon.stop()
    daemon.start()
    job = pool.submit(requirements="false")
    wait_for_states(daemon, ["blocked"])
    assert (pool.job(job)["JobStatus"], daemon.metric("condor_ledger_rules_paused")) == (1, 1)
    ledger("rules", "resume", "--db", daemon.database)
    wait_for_states(daemon, ["blocked", "done"])
    assert pool.job(job)["JobStatus"] == 5
