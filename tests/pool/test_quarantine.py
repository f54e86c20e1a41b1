"""The example of docs/quarantine.md and the file of `setup --allow-quarantine`, with one host broken."""

import os
import re

import pytest

from tests.store.accounts import as_account, directory_of, need_root, open_directory
from tests.support.ledger import ledger
from tests.support.paths import CHECKOUT
from tests.support.pool_config import NODE_A, NODE_B
from tests.support.receivers import WebhookReceiver
from tests.support.rules import STARTED
from tests.support.waiting import wait_until

ALLOWING = (CHECKOUT / "daemon/condor_ledger/admin/setup/templates/quarantine.conf").read_text()
WRAPPED = "USER_JOB_WRAPPER = $(LOCAL_DIR)/scripts/wrapper\n"


def example(**amounts):
    """The pool has two hosts."""
    text = re.search(r"```toml\n(.*?)```", (CHECKOUT / "docs/quarantine.md").read_text(), re.DOTALL)[1]
    for key, amount in {"probes": 2, "max_share": 0.5, **amounts}.items():
        text, found = re.subn(rf"(?m)^{key} = .*", f"{key} = {amount!r}", text)
        assert found == 1
    return text


class BrokenHost:
    """Its wrapper kills each job after a second, and keeps its own count of them."""

    def __init__(self, pool):
        self._flag, self._killed = pool.directory / "broken", pool.directory / "killed"
        self._flag.touch()
        self._killed.touch()
        self._killed.chmod(0o666)
        fail = f"[ -e {self._flag} ] && sleep 1 && echo >> {self._killed} && exit 127"
        pool.script("wrapper", f'case "$_CONDOR_SCRATCH_DIR" in *{NODE_B}*) {fail};; esac\nexec "$@"\n')

    def killed(self):
        return len(self._killed.read_text())

    def repair(self):
        self._flag.unlink()


def sweep(pool, count, seconds):
    return pool.submit(count=count, arguments=seconds, on_exit_remove="ExitCode =?= 0")


def queue(pool):
    return pool.run("condor_q", "-allusers", "-af", "RemoteHost").split()


def running_on_b(pool):
    return sum(slot.endswith(NODE_B) for slot in queue(pool))


def restriction(pool):
    return pool.run("condor_config_val", "-schedd", "START_VANILLA_UNIVERSE", check=False)


def steps(daemon):
    return [(row["action"], row["state"]) for row in daemon.rows("actions", "--rule", "quarantine")]


def wait_for_step(daemon, step, timeout=60):
    __tracebackhide__ = True
    wait_until(lambda: step in steps(daemon), lambda: f"{step}\n{daemon.output()}", timeout, 0.5)


@pytest.mark.timeout(600)
def test_it_spares_four_fifths_of_the_failures_and_the_host_is_used_after_its_repair(
    start_pool, start_daemon
):
    guarded, unguarded = pools = start_pool(WRAPPED + ALLOWING), start_pool(WRAPPED)
    hosts = {pool: BrokenHost(pool) for pool in pools}
    daemon = start_daemon(config=example(duration="45s", longest="45s"), env=guarded.environment)
    for pool in pools:
        sweep(pool, 500, 2)
    killed = {}

    def have_done_the_same_work():
        """A sweep need never end without quarantine: its last job can go to the broken host every time."""
        for pool in pools:
            if pool not in killed and len(queue(pool)) <= 500 - 200:
                killed[pool] = hosts[pool].killed()
                if pool is unguarded:
                    pool.remove_all_jobs()
        return len(killed) == len(pools)

    wait_until(have_done_the_same_work, lambda: f"200 jobs to succeed in each pool: {killed}", 300, 1)
    print(f"failed attempts: {killed[guarded]} with quarantine, {killed[unguarded]} without")
    assert 0 < killed[guarded] <= 0.2 * killed[unguarded]
    assert steps(daemon)[:3] == [("quarantine", "done"), ("probe_host", "done"), ("quarantine", "done")]

    hosts[guarded].repair()
    wait_for_step(daemon, ("end_quarantine", "done"), 120)
    assert (
        daemon.rows("actions")[-1]["explanation"] == f"quarantine: {NODE_B} is open again: 2 probes ran well"
    )
    guarded.remove_all_jobs()
    guarded.submit(count=4, host=NODE_B)
    wait_until(lambda: running_on_b(guarded) == 4, "the whole host to be used")
    assert NODE_B not in restriction(guarded)


def test_the_service_s_account_restores_it_after_restarts_and_it_is_lifted_by_hand(start_pool, start_daemon):
    need_root()
    pool = start_pool(WRAPPED + ALLOWING.replace("condor-ledger@", "bob@"))
    BrokenHost(pool)
    with open_directory() as site, WebhookReceiver() as hook:
        config = f'{example()}notify = ["ops"]\n[notify.ops]\nwebhook = "{hook.url}"\nquiet = "0s"\n'
        settings = directory_of(pool.uid("bob"), site / "state") / "config.toml"
        settings.write_text(config)
        settings.chmod(0o400)
        os.chown(settings, pool.uid("bob"), -1)
        daemon = start_daemon(
            "--config",
            settings,
            env=pool.environment,
            launcher=[*pool.launcher, *as_account(pool.uid("bob"))],
            database=settings.with_name("ledger.db"),
        )
        long = pool.submit(host=NODE_A)
        pool.wait_for_job(long, STARTED)
        sweep(pool, 500, 1)
        wait_for_step(daemon, ("quarantine", "done"))
        told = wait_until(lambda: hook.requests, "the message")[0].json["text"]
        assert f"\nquarantine done: quarantine: {NODE_B} is a black hole" in told
        assert daemon.metric("condor_ledger_quarantined_hosts", state="closed") == 1
        assert f"In quarantine: {NODE_B}." in ledger("status", "--db", daemon.database).stdout
        wait_until(lambda: not running_on_b(pool), "the host to be idle")

        given, schedd, started = restriction(pool), pool.schedd_pid, pool.job(long, "JobCurrentStartDate")
        assert daemon.stop() == 0
        pool.run("condor_restart", "-fast", "-schedd")
        wait_until(lambda: pool.schedd_pid != schedd and restriction(pool) not in ("", given), "a new schedd")
        daemon.start()
        wait_until(lambda: restriction(pool) == given, "the expression to be put back")
        wait_until(lambda: "\n023 (001.000.000)" in pool.event_log.read_text(), "the job to be reconnected")
        assert pool.job(long, "JobCurrentStartDate") == started

        def lift():
            lifted = ledger("quarantine", "lift", "node-b", "--db", daemon.database, env=pool.environment)
            assert lifted.stdout == f"{NODE_B} is open again.\n"

        lift()
        wait_for_step(daemon, ("end_quarantine", "done"))
        wait_until(lambda: [row["closures"] for row in daemon.rows("quarantine", "list")] == [2], "a relapse")
        wait_until(lambda: NODE_B in restriction(pool), "the host to be closed again")
        assert daemon.stop() == 0
        lift()
        assert NODE_B not in restriction(pool)


def test_a_dead_daemon_s_host_is_probed_by_a_few_jobs_and_then_open(start_pool, start_daemon):
    pool = start_pool(WRAPPED + ALLOWING)
    broken = BrokenHost(pool)
    daemon = start_daemon(config=example(duration="25s"), env=pool.environment)
    sweep(pool, 500, 1)
    wait_for_step(daemon, ("quarantine", "done"))
    daemon.kill()
    probe_at, ends_at = map(int, re.findall(r"time\(\) < (\d+)", restriction(pool)))
    pool.remove_all_jobs()
    broken.repair()
    pool.submit(count=4, host=NODE_B)
    wait_until(lambda: running_on_b(pool) == 4, "the whole host to be used", 120)
    starts = sorted(map(int, pool.run("condor_q", "-allusers", "-af", "JobCurrentStartDate").split()))
    assert probe_at <= starts[0] <= starts[1] < ends_at <= starts[2]


def test_a_schedd_that_is_not_set_up_is_left_alone_and_the_admin_is_told(start_pool, start_daemon):
    pool = start_pool(WRAPPED)
    BrokenHost(pool)
    daemon = start_daemon(config=example(), env=pool.environment)
    sweep(pool, 500, 1)
    wait_for_step(daemon, ("quarantine", "failed"))
    (row,) = daemon.rows("quarantine", "list")
    assert "run `condor-ledger setup --allow-quarantine`" in row["detail"]
    assert daemon.metric("condor_ledger_quarantine_failing") == 1
    assert f"{NODE_B}  failed" in ledger("quarantine", "list", "--db", daemon.database).stdout
