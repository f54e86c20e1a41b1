"""The four reports on one run of a real pool, against a second reading of its event log."""

import time
from collections import Counter, defaultdict

import pytest

from tests.reports.asking import runs_in
from tests.support.ledger import ledger, rows
from tests.support.pool_config import NODE_A, NODE_B
from tests.support.record import import_into
from tests.support.waiting import wait_until

CONFIG = """
    EVENT_LOG_JOB_AD_INFORMATION_ATTRS = GlobalJobId, Owner, TIER, PublicClaimId
    MinRunTimeHours = 2
    STARTD_ATTRS = $(STARTD_ATTRS) MinRunTimeHours
    JOB_TRANSFORM_NAMES = LogMinRunTime
    JOB_TRANSFORM_LogMinRunTime @=end
       EVALSET UserLogExecuteEventAttrs join(",", UserLogExecuteEventAttrs, "MinRunTimeHours")
    @end
    NODE_B_ENVIRONMENT = "_CONDOR_NETWORK_HOSTNAME=node-b.pool.test _CONDOR_USER_JOB_WRAPPER=/bin/false"
"""
LOW, CRITICAL = {"MY.TIER": '"Low"'}, {"MY.TIER": '"Critical"'}
FIRST_ON_NODE_B = f'TARGET.Machine == ((NumJobCompletions ?: 0) == 0 ? "{NODE_B}" : "{NODE_A}")'


def wait_for_empty_queue(pool):
    wait_until(lambda: not pool.run("condor_q", "-allusers", "-af", "ClusterId"), "an empty queue", 120, 0.3)


def run_the_jobs(pool):
    """Returns the cluster that fails everywhere."""
    for user, tier in (("alice", LOW), ("bob", CRITICAL)):
        pool.submit(user, count=2, arguments=1, max_retries=1, requirements=FIRST_ON_NODE_B, **tier)
    fails = pool.script("fails", "sleep 1; exit 1")
    broken = pool.submit(
        "bob", count=3, executable=fails, max_retries=1, requirements=FIRST_ON_NODE_B, **CRITICAL
    )
    wait_for_empty_queue(pool)

    # Each fills the host, so bob waits while alice's claim goes from job to job.
    first = pool.submit("alice", count=4, host=NODE_A, arguments=2, request_cpus=4, **LOW)
    wait_until(lambda: pool.job(first, "JobStatus") != {"JobStatus": 1}, "its start")  # it is soon gone
    pool.submit("bob", host=NODE_A, arguments=1, request_cpus=4, **CRITICAL)
    wait_for_empty_queue(pool)

    once = pool.script("slow-once", "test -e started && exit 0; touch started; exec sleep 600")
    pool.submit("alice", host=NODE_A, executable=once, should_transfer_files="NO", request_cpus=2, **LOW)
    marker = pool.work_directory("alice") / "started"
    wait_until(lambda: marker.exists() and time.time() > marker.stat().st_mtime + 2, "work to lose")
    pool.run("condor_vacate", "-name", NODE_A)  # the pool's doing, where condor_vacate_job is a user's
    wait_for_empty_queue(pool)
    return int(broken.partition(".")[0])


@pytest.mark.slow
def test_reports_on_a_pool_with_a_broken_host(start_pool, tmp_path):
    pool = start_pool(CONFIG)
    broken = run_the_jobs(pool)
    database = tmp_path / "ledger.db"
    import_into(database, pool.event_log)
    runs = runs_in(pool.event_log, time.gmtime().tm_year)

    def report(name, key, *options):
        print(ledger("report", name, *options, "--db", database).stdout)
        return {row[key]: row for row in rows("report", name, *options, "--db", database)}

    hosts = report("hosts", "host")
    on = Counter(run.host for run in runs if run.job[0] != broken)
    assert (hosts[NODE_B]["verdict"], hosts[NODE_B]["owners_hit"]) == ("black_hole", 2)
    assert hosts[NODE_B]["failures"] == hosts[NODE_B]["attempts"] == on[NODE_B] == 4
    assert (hosts[NODE_A]["verdict"], hosts[NODE_A]["failures"]) == ("ok", 0)
    assert (hosts[NODE_A]["attempts"], hosts[NODE_A]["left_out"]) == (on[NODE_A], 3)
    assert {row["verdict"] for row in report("hosts", "host", str(broken)).values()} == {None}

    waste = report("waste", "owner")
    for owner in ("alice", "bob"):
        own = [run for run in runs if run.ad["Owner"] == owner]
        assert waste[owner]["attempts"] == len(own)
        for column, succeeded in (("kept_core_hours", True), ("lost_core_hours", False)):
            expected = sum(run.core_seconds for run in own if (run.exit_code == 0) == succeeded)
            assert round(waste[owner][column] * 3600) == expected
    (evicted,) = [run for run in runs if run.ending == 4 and run.exit_code is None]
    assert round(waste["alice"]["lost_to_pool_core_hours"] * 3600) == evicted.core_seconds >= 2

    tiers = report("preemption", "tier")
    assert [tiers["Low"][name] for name in ("evictions", "under_10_minutes", "before_min_run_time")] == [
        1
    ] * 3
    assert tiers["Critical"]["evictions"] == 0
    for tier, row in tiers.items():
        waits = [run.start - run.idle_since for run in runs if run.ad["TIER"] == tier]
        assert row["waits"] == len(waits)
        assert row["longest_wait_seconds"] == pytest.approx(max(waits), abs=2)  # less any input transfer

    by_claim = defaultdict(list)
    for run in runs:
        by_claim[run.claim].append(run)
    (kept,) = [its for its in by_claim.values() if len(its) == 4 and its[0].machine["Cpus"] == "4"]
    (delayed,) = [run for run in runs if run.ad["Owner"] == "bob" and run.machine["Cpus"] == "4"]
    alice = report("claims", "owner")["alice"]
    assert (alice["most_jobs_on_a_claim"], alice["most_delayed_owner"]) == (4, "bob")
    waited = min(kept[-1].end, delayed.start) - max(kept[0].end, delayed.idle_since)
    assert round(alice["others_waited_hours"] * 3600) == waited > 0

    stored = b"".join(path.read_bytes() for path in tmp_path.glob("ledger.db*"))
    assert not [claim for claim in by_claim if claim.encode() in stored]
