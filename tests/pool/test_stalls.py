"""The example of the `stalled` clock in docs/learned-limits.md, on a pool that reports every few seconds."""

import re

from tests.support.paths import CHECKOUT
from tests.support.recipes import wait_for_actions, wait_for_start

OFTEN = "STARTER_UPDATE_INTERVAL = 2\nSHADOW_QUEUE_UPDATE_INTERVAL = 2"


def example(limit):
    page = (CHECKOUT / "docs" / "learned-limits.md").read_text().partition("\n## Stalled jobs\n")[2]
    return re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1].replace('"2h"', f'"{limit}"')


def test_a_hung_job_is_held_and_no_other(start_pool, start_daemon):
    pool = start_pool(f"{OFTEN}\nMACHINE_RESOURCE_GPUs = CUDA0")
    daemon = start_daemon(config=example("30s") + '[queue]\ninterval = "1s"\n', env=pool.environment)
    others = {
        "working": pool.submit(executable=pool.script("work", "while :; do :; done")),
        "exempt": pool.submit(**{"MY.MayWait": True}),
        "with GPUs that are not monitored": pool.submit(request_gpus=1),
        "suspended": pool.submit(),
    }
    for job in others.values():
        wait_for_start(pool, job)
    pool.run("condor_suspend", others["suspended"])
    hung = pool.submit(should_transfer_files="yes")
    pool.wait_for_job(hung, "StatsLifetimeStarter >= 8")
    pool.restart_schedd()

    (action,) = wait_for_actions(daemon, 1)
    assert (action["job_id"], action["state"]) == (hung, "done")
    ad = pool.job(hung, "JobStatus", "HoldReason", "StatsLifetimeStarter")
    assert ad["JobStatus"] == 5
    assert ad["StatsLifetimeStarter"] >= 30
    assert re.match(
        r"hung: attempt 1 has shown no CPU progress for at least 3\ds on node-.\.pool\.test; "
        "the limit is 30s",
        ad["HoldReason"],
    )
    pool.wait_for_job(others["working"], f"StatsLifetimeStarter > {ad['StatsLifetimeStarter']} + 5")
    assert len(daemon.rows("actions")) == 1
    assert [name for name, job in others.items() if pool.job(job, "JobStatus")["JobStatus"] == 5] == []
