"""The recipes that make room: guaranteed run time, and tiers."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.support.ledger import ledger
from tests.support.pool_config import NODE_A, NODE_B
from tests.support.recipes import (
    POLL_SECONDS,
    Recipe,
    age_when_decided,
    wait_for_actions,
    wait_for_age,
    wait_for_start,
)
from tests.support.waiting import wait_until

GUARANTEE = Recipe("Guaranteed run time")
TIERS = Recipe("Tiers")
WHOLE_HOST = {"request_cpus": 4}
# The negotiator would give a freed slot back to alice, so only a hand-over gets such a job started.
LAST_IN_LINE = {"nice_user": True}
INTERACTIVE = {"MY.InteractiveJob": True, **LAST_IN_LINE}


def statuses(pool, *jobs):
    return [pool.job(job, "JobStatus")["JobStatus"] for job in jobs]


def wait_for_victims(daemon, count):
    def finished():
        actions = [action for action in daemon.rows("actions") if action["action"] == "make_room"]
        return len(actions) >= count and all(a["state"] != "pending" for a in actions) and actions

    return wait_until(finished, lambda: f"{count} victims: {daemon.rows('actions')}", 120, POLL_SECONDS)


def test_a_batch_job_makes_room_after_its_guaranteed_time_and_only_for_an_interactive_job(
    start_pool, start_daemon
):
    pool = start_pool(GUARANTEE.file("condor_config", {"Hours = 2": "Hours = 0.00334"}))  # 12 seconds
    daemon = start_daemon(config=GUARANTEE.file("config.toml", {'"30s"': '"1s"'}), env=pool.environment)
    veteran = pool.submit(host=NODE_B, **WHOLE_HOST)
    forerunner = pool.submit(host=NODE_A, arguments=4, priority=2, **WHOLE_HOST)
    heir = pool.submit(host=NODE_A, priority=1, **WHOLE_HOST)
    next_in_line = pool.submit(host=NODE_A, **WHOLE_HOST)
    wait_for_start(pool, veteran)
    wait_until(lambda: daemon.rows("attempts", forerunner), "alice to claim the other host")
    waiting_batch_job = pool.submit("bob", host=NODE_B, **WHOLE_HOST)
    first = pool.submit("bob", host=NODE_A, **WHOLE_HOST, **INTERACTIVE)

    (action,) = wait_for_victims(daemon, 1)
    assert (action["job_id"], action["action"], action["state"]) == (heir, "make_room", "done")
    assert f"on {NODE_A}; the limit is 12s, and job {first} has waited" in action["explanation"]
    assert age_when_decided(daemon, action) >= 12
    assert pool.history(forerunner, "ExitCode", "NumJobStarts") == {"ExitCode": 0, "NumJobStarts": 1}

    # For several passes the veteran is past its time, and only batch jobs wait.
    wait_for_age(pool, first, 5)
    assert statuses(pool, veteran, first, heir, next_in_line, waiting_batch_job) == [2, 2, 1, 1, 1]
    assert len(wait_for_victims(daemon, 1)) == 1

    second = pool.submit("bob", host=NODE_B, **WHOLE_HOST, **INTERACTIVE)
    wait_for_start(pool, second)
    assert [(a["job_id"], a["state"]) for a in wait_for_victims(daemon, 2)] == [
        (heir, "done"),
        (veteran, "done"),
    ]
    assert [(a["outcome"], a["cause"]) for a in daemon.rows("attempts", veteran)] == [("evicted", "ledger")]


@contextmanager
def interactive_session(pool, *commands):
    """A real `condor_submit -interactive`, up to the login: the pool has no sshd."""
    query = ("condor_q", "-allusers", "-constraint", "InteractiveJob", "-af:j", "RequestMemory")
    before = set(pool.run(*query).splitlines())
    ssh = pool.script("condor_ssh_to_job", 'until [ -e "$DONE" ]; do sleep 0.2; done')
    with TemporaryDirectory(dir=pool.directory) as folder, ThreadPoolExecutor() as threads:
        Path(folder).chmod(0o755)
        script = f'DONE={folder}/done PATH={ssh.parent}:$PATH exec condor_submit -interactive "$@"'
        threads.submit(pool.run, "sh", "-c", script, "sh", *commands, user="bob", check=False)
        try:
            (line,) = wait_until(lambda: set(pool.run(*query).splitlines()) - before, "the submission")
            yield line.split()[0]
        finally:
            Path(folder, "done").touch()
            pool.run("condor_rm", "-constraint", "InteractiveJob", check=False)


def test_a_real_interactive_session_gets_the_room_that_it_needs_or_is_told_why_not(start_pool, start_daemon):
    pool = start_pool(GUARANTEE.file("condor_config", {"Hours = 2": "Hours = 0.001"}))
    daemon = start_daemon(config=GUARANTEE.file("config.toml", {'"30s"': '"1s"'}), env=pool.environment)
    pool.submit(count=8, request_memory=128)
    for proc in range(8):
        wait_for_age(pool, f"1.{proc}", 4)
    pool.submit(count=8, request_memory=128)  # these would take any slot that is merely freed

    with (
        interactive_session(pool, "-append", "request_memory = 8000") as too_large,
        interactive_session(pool) as usual,
    ):
        assert wait_for_start(pool, usual)["MemoryProvisioned"] == 512
        (victim,) = wait_for_victims(daemon, 1)
        assert (victim["state"], victim["owner"]) == ("done", "alice")

        headline = ledger("show", too_large, "--db", daemon.database).stdout.partition("Submitted")[0]
        assert "Waiting interactive-first: no room is made for the job" in " ".join(headline.split())
        assert "no room is made for the job" in daemon.get(f"/jobs/{too_large}")[1].partition("Run time")[0]

        with interactive_session(pool, "-append", "request_cpus = 3") as wide:
            host = wait_for_start(pool, wide)["RemoteHost"].partition("@")[2]
            _, *three = wait_for_victims(daemon, 4)

        assert [action["state"] for action in three] == ["done"] * 3
        for action in three:
            assert f"job {wide} has waited" in action["explanation"]
            assert action["explanation"].endswith("and needs the slots of 3 jobs")
            attempt = daemon.rows("attempts", action["job_id"])[0]
            assert (attempt["host"], attempt["outcome"], attempt["cause"]) == (host, "evicted", "ledger")
        assert len([each for each in daemon.rows("attempts") if each["outcome"] == "evicted"]) == 4

        told = [a["explanation"] for a in daemon.rows("actions", too_large) if "8,000" in a["explanation"]]
        assert len(told) == 1
        assert "it asks for 8,000 MB of memory" in told[0]
        assert "would have 4,096" in told[0]
        assert told[0] in daemon.output()


def test_no_job_loses_a_static_slot_which_condor_now_could_not_hand_over(start_pool, start_daemon):
    static = "NUM_SLOTS_TYPE_1 = 1\nSLOT_TYPE_1 = 100%\nSLOT_TYPE_1_PARTITIONABLE = false\n"
    pool = start_pool(static + GUARANTEE.file("condor_config", {"Hours = 2": "Hours = 0"}))
    daemon = start_daemon(config=GUARANTEE.file("config.toml", {'"30s"': '"1s"'}), env=pool.environment)
    batch = pool.submit(host=NODE_A)
    wait_for_start(pool, batch)
    waiting = pool.submit("bob", host=NODE_A, **INTERACTIVE)
    wait_until(lambda: "static slots" in str(daemon.rows("actions", waiting)), "the reason")
    assert statuses(pool, batch, waiting) == [2, 1]

    pool.run("condor_now", waiting, batch)  # this is what it would have come to
    log = pool.directory / "log" / "SchedLog"
    wait_until(lambda: "coalesce failed: given slot is not dynamic" in log.read_text(), "HTCondor to give up")


@pytest.fixture
def tiered_pool(start_pool):
    return start_pool(TIERS.file("condor_config"))


def submit(pool, tier, user="alice", **commands):
    return pool.submit(user, **{"MY.TIER": f'"{tier}"'}, **commands)


def test_each_tier_has_its_own_limit_and_critical_jobs_run_on(tiered_pool, start_daemon):
    pool = tiered_pool
    limits = {'"36h"': '"3s"', '"3d"': '"6s"', '"7d"': '"9s"', '"14d"': '"2s"'}
    daemon = start_daemon(config=TIERS.file("config.toml", limits), env=pool.environment)
    critical, low = (
        submit(pool, "Critical"),
        pool.submit(**{"MY.TIER": 'JobStatus == 2 ? "Critical" : "Low"'}),
    )
    normal, high = pool.submit(), pool.submit(**TIERS.submit_lines())

    with pytest.raises(AssertionError, match="TIER must be Low, Normal or High"):
        submit(pool, "Critical", "bob")
    pool.run("condor_qedit", low, "TIER", '"Critical"', user="alice", check=False)
    assert pool.job(low, "TIER") == {"TIER": "Low"}

    actions = {action["job_id"]: action for action in wait_for_actions(daemon, 4)}
    for job, rule, limit in [(low, "low", 3), (normal, "normal", 6), (high, "high", 9)]:
        assert (actions[job]["rule"], actions[job]["state"]) == (rule, "done")
        assert age_when_decided(daemon, actions[job]) >= limit
    assert (actions[critical]["action"], actions[critical]["state"]) == ("notify", "observed")
    assert statuses(pool, low, normal, high, critical) == [5, 5, 5, 2]


def test_a_higher_tier_displaces_the_one_young_job_with_the_least_to_lose(tiered_pool, start_daemon):
    pool = tiered_pool
    older = submit(pool, "Low", host=NODE_A)
    wait_for_age(pool, older, 1)
    younger = submit(pool, "Low", host=NODE_A)
    wait_for_age(pool, younger, 1)
    youngest = [submit(pool, tier, host=NODE_A) for tier in ("Normal", "Critical")]
    for job in youngest:
        wait_for_start(pool, job)
    # Only now, or those two would count as waiting whenever the negotiator is slow.
    daemon = start_daemon(config=TIERS.file("config.toml", {'"60s"': '"2s"'}), env=pool.environment)

    # Those that have waited longest are served first, so this one has been passed over by the end.
    equal = submit(pool, "Low", "bob", host=NODE_A)
    higher = submit(pool, "Normal", "bob", host=NODE_A, **LAST_IN_LINE)
    wait_for_age(pool, higher, 4)
    (action,) = wait_for_victims(daemon, 1)
    assert (action["job_id"], action["rule"], action["state"]) == (younger, "displace", "done")
    assert f"job {higher} has waited" in action["explanation"]
    assert statuses(pool, older, *youngest, higher, younger, equal) == [2, 2, 2, 2, 1, 1]


def test_a_job_past_its_youth_is_displaced_only_once_it_is_a_runaway(tiered_pool, start_daemon):
    pool = tiered_pool
    shorter = {"< 600": "< 2", "> 86400": "> 14", '"60s"': '"3s"'}
    daemon = start_daemon(config=TIERS.file("config.toml", shorter), env=pool.environment)
    critical = submit(pool, "Critical", host=NODE_B, **WHOLE_HOST)
    runaway = submit(pool, "Normal", host=NODE_A, **WHOLE_HOST)
    for job in (critical, runaway):
        wait_for_start(pool, job)
    passed_over = [
        submit(pool, "Critical", host=NODE_B, **WHOLE_HOST),
        submit(pool, "Low", "bob", host=NODE_A, **WHOLE_HOST),
        submit(pool, "Normal", "bob", host=NODE_A, **WHOLE_HOST),
    ]
    higher = submit(pool, "High", "bob", host=NODE_A, **LAST_IN_LINE, **WHOLE_HOST)

    wait_for_start(pool, higher)
    wait_for_age(pool, critical, 18)
    (action,) = wait_for_victims(daemon, 1)
    assert (action["job_id"], action["state"]) == (runaway, "done")
    assert age_when_decided(daemon, action) > 14
    assert statuses(pool, critical, higher, runaway, *passed_over) == [2, 2, 1, 1, 1, 1]
