"""The recipe for central tracking, on two real schedds."""

from tests.support.pool_config import NODE_A, NODE_B
from tests.support.recipes import Recipe, seconds_between, wait_for_actions, wait_for_start

TRACKING = Recipe("Central tracking")
AWKWARD = r'regexp("^node-[ab]\.pool\.test$", TARGET.Machine) && size("say  \"é\" C:\new\\dir") == 21'


def test_jobs_with_one_id_are_told_apart_and_a_runaway_is_retried_twice_then_held(start_pool, start_daemon):
    local = start_pool(TRACKING.file("condor_config"))
    remote = start_pool(TRACKING.file("condor_config") + "NETWORK_HOSTNAME = ap2.pool.test")
    namesake = remote.submit(**TRACKING.submit_lines())
    job = local.submit(
        requirements=AWKWARD, rank=f'TARGET.Machine == "{NODE_A}"', hold=True, **{"MY.GUID": '"another"'}
    )
    assert job == namesake
    config = TRACKING.file("config.toml", {'"24h"': '"3s"', '"10m"': '"15s"'})
    for path, pool in [("/var/log/condor/EventLog", local), ("/net/ap2/var/log/condor/EventLog", remote)]:
        config = config.replace(f'"{path}"', f'"{pool.event_log}"')
    daemon = start_daemon(config=config, env=local.environment)
    requirements = local.run("condor_q", job, "-af:r", "Requirements").strip()
    local.run("condor_release", job)
    first_start = wait_for_start(remote, namesake)["JobCurrentStartDate"]

    local.wait_for_job(job, f'LedgerAvoidHosts == "{NODE_A},{NODE_B}"', timeout=120)
    held = local.wait_for_job(job, "JobStatus == 5", timeout=120)
    actions = wait_for_actions(daemon, 4)
    assert [(a["global_job_id"], a["action"], a["state"]) for a in actions] == [
        (held["GlobalJobId"], action, "done")
        for action in ("retry_elsewhere", "retry_elsewhere", "drop_avoid_list", "hold")
    ]
    assert "the limit is 3s, and it was already retried elsewhere twice" in held["HoldReason"]
    assert held["LedgerAvoidHosts"] == ""
    assert local.run("condor_q", job, "-af:r", "Requirements").strip() == (
        f"({requirements}) && (stringListIMember(TARGET.Machine,MY.LedgerAvoidHosts) =!= true)"
    )

    (story,) = daemon.rows(*TRACKING.command("condor-ledger show")[1:-1], held["GlobalJobId"])
    assert (story["hosts"], story["attributes"]["GUID"]) == ([NODE_A, NODE_B, NODE_A], "another")
    first, second, third = story["attempt_list"]
    assert [(a["outcome"], a["cause"]) for a in (first, second)] == [("evicted", "ledger")] * 2
    assert seconds_between(second["ended_at"], third["started_at"]) >= 15

    untouched = remote.job(namesake)
    assert (untouched["JobStatus"], untouched["JobCurrentStartDate"]) == (2, first_start)
    (by_guid,) = daemon.rows(*TRACKING.command("condor-ledger jobs")[1:])
    (by_global_id,) = daemon.rows("show", untouched["GlobalJobId"])
    assert by_guid["job_key"] == by_global_id["job_key"] != story["job_key"]
    assert (by_guid["schedd"], by_guid["starts"]) == ("ap2.pool.test", 1)
