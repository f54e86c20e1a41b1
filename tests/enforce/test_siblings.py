"""Limits learned from siblings, through the whole cycle. Siblings of a minute give the floor, 10m."""

import pytest

from condor_ledger.enforce import enforcer
from condor_ledger.events.model import AdKind
from condor_ledger.record.observations import JobStatus
from condor_ledger.store.siblings import load_finished
from tests.support.logtext import JobLog
from tests.support.rules import rule
from tests.support.sweeps import as_one, sweep

SIZE = 60


def straggler(action="hold", **keys):
    return rule("straggler", action, None, "LedgerPeerLimit", **keys)


async def run_sweep(world, size=SIZE, **attributes):
    """Returns the job that hangs, a minute after its start."""
    hung, *others = (job.start() for job in world.schedd.submit_cluster(size + 1, **attributes))
    await world.pass_time(60)
    for job in others:
        job.finish()
    return hung


async def test_a_hung_job_is_held_at_the_limit_and_can_finish_once_released(world):
    await world.start(straggler(warn_at=0.5))
    hung = await run_sweep(world)
    await world.pass_time(539)
    assert hung.status == JobStatus.RUNNING
    await world.pass_time(2)
    assert hung.ad["HoldReason"] == (
        "straggler: attempt 1 has run 10m 0s on wn1; 95% of its 60 finished siblings took under 1m, "
        "and the limit is 10m (by user condor)"
    )
    hung.release().start()
    await world.pass_time(3600)
    await world.start()
    await world.pass_time(3600)
    assert hung.status == JobStatus.RUNNING
    assert [action.action for action in await world.actions()] == ["warn", "hold"]


async def test_a_retry_elsewhere_comes_once_and_so_does_the_hold_after_it(world):
    await world.start(straggler("retry_elsewhere"))
    hung = await run_sweep(world)
    for host in ("wn2", "wn3"):
        await world.pass_time(601)
        (hung.release() if hung.status == JobStatus.HELD else hung).start(host)
    await world.pass_time(3600)
    assert world.schedd.acted == ["Vacate", "Hold"]


async def test_the_endings_of_siblings_give_a_deadline_to_a_job_that_has_no_event(world):
    await world.start(straggler())
    hung = world.schedd.submit_cluster(SIZE + 1)[0].start()
    await world.pass_time(7200)
    others = [job.start() for job in world.schedd.jobs.values() if job is not hung]
    await world.pass_time(60)
    assert hung.status == JobStatus.RUNNING
    for job in others:
        job.finish()
    await world.pass_time(1)
    assert hung.status == JobStatus.HELD


async def test_a_second_wave_of_long_jobs_takes_the_limit_away(world):
    await world.start(straggler())
    jobs = world.schedd.submit_cluster(2 * SIZE)
    for job in jobs[:SIZE]:
        job.start()
    await world.pass_time(60)
    for short, long in zip(jobs[:SIZE], jobs[SIZE:], strict=True):
        short.finish()
        long.start()
    await world.pass_time(86400)
    assert await world.actions() == []


async def test_one_long_success_spares_its_like_at_once_also_in_a_large_sweep(world):
    await world.start(straggler())
    first, second, *others = world.schedd.submit_cluster(402)
    for job in others:
        job.start()
    for job in (first, second):
        await world.pass_time(10)
        job.start()
    await world.pass_time(40)
    for job in others:
        job.finish()
    await world.pass_time(548)
    first.finish()  # after 598 s, and 12 s before the second would reach the floor
    await world.pass_time(100)
    assert await world.actions() == []


@pytest.mark.parametrize("ends_while_down", [False, True])
async def test_siblings_that_have_left_count_after_a_restart(world, ends_while_down):
    await world.start(straggler())
    hung = await run_sweep(world)
    if not ends_while_down:
        await world.settle()
    await world.start()
    await world.pass_time(541)
    assert "95% of its 60 finished siblings took under 1m" in hung.ad["HoldReason"]


async def test_a_rule_that_a_reload_brings_knows_the_siblings_that_have_left(world):
    await world.start("rule = []")
    hung = await run_sweep(world)
    await world.pass_time(1000)
    await world.reload(straggler())
    await world.pass_time(1)
    assert hung.status == JobStatus.HELD


async def test_a_job_that_starts_long_after_its_siblings_have_left_has_their_limit(world):
    await world.start(straggler())
    late, *others = world.schedd.submit_cluster(SIZE + 1)
    for job in others:
        job.start()
    await world.pass_time(60)
    for job in others:
        job.finish()
    await world.pass_time(86400)
    late.start()
    await world.pass_time(601)
    assert late.status == JobStatus.HELD


@pytest.mark.parametrize(("owner", "status"), [("alice", JobStatus.HELD), ("bob", JobStatus.RUNNING)])
@pytest.mark.parametrize("restarts", [False, True])
async def test_only_its_owner_s_nodes_set_a_node_s_limit(world, owner, status, restarts):
    await world.start('attributes = ["DAGManJobId"]\n' + straggler())
    hung = world.schedd.submit(DAGManJobId=7, DAGNodeName="fit_0").start()
    others = [
        world.schedd.submit(DAGManJobId=7, DAGNodeName=f"fit_{n + 1}", Owner=owner).start()
        for n in range(SIZE)
    ]
    await world.pass_time(60)
    for job in others:
        job.finish()
    await world.settle()
    if restarts:
        await world.start()
    await world.pass_time(600)
    assert hung.status == status


@pytest.mark.parametrize("restarts", [False, True])
async def test_siblings_that_only_a_user_s_log_tells_of_set_no_limit(world, restarts):
    world.logs.untrusted = {"/home/alice/log"}
    await world.start(straggler())
    job = world.schedd.submit().start()
    invented = JobLog()
    invented.records = as_one(sweep(SIZE, 1)).records[1:]
    world.logs.write(invented, "/home/alice/log")
    await world.pass_time(10)
    if restarts:
        await world.start()
    await world.pass_time(3600)
    assert job.status == JobStatus.RUNNING


async def test_a_rule_can_read_the_facts_of_a_job_that_waits(world):
    await world.start(rule("enough", "remove", None, None, where="JobStatus == 1 && LedgerPeers >= 41"))
    waiting, *others = world.schedd.submit_cluster(42)
    for job in others:
        job.start()
    for job in others:
        await world.pass_time(1)
        assert waiting.status == JobStatus.IDLE
        job.finish()
    await world.pass_time(130)
    assert waiting.status == JobStatus.REMOVED
    assert "the job is idle and has 41 finished siblings" in (await world.actions())[0].explanation


async def test_a_dag_is_read_from_the_record_once_however_many_kinds_it_has(world, monkeypatch):
    asked = []

    def load(db, families, speed_name):
        asked.extend(family for family in families if family.dag_job_id)
        return load_finished(db, families, speed_name)

    monkeypatch.setattr(enforcer, "load_finished", load)
    await world.start('attributes = ["DAGManJobId"]\n' + straggler())
    for number in range(25):  # one at a time, so that a kind has no job in the queue in between
        for name in (f"fit_{number}", f"sample{number}_step1"):
            node = world.schedd.submit(DAGManJobId=7, DAGNodeName=name).start()
            await world.pass_time(10)
            node.finish()
    hung = world.schedd.submit(DAGManJobId=7, DAGNodeName="fit_99").start()
    await world.pass_time(601)
    assert "95% of its 25 finished siblings took under 10s" in hung.ad["HoldReason"]
    assert len(asked) == 1


async def test_the_built_in_rule_only_observes(world):
    await world.start("")
    hung = await run_sweep(world)
    await world.pass_time(600)
    assert [(action.rule, action.state) for action in await world.actions()] == [("straggler", "observed")]
    assert hung.status == JobStatus.RUNNING


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    ("own", "status"),
    [
        ({"Cmd": "/dag/0/fit_0.sh", "JobSubmitFile": "fit.sub"}, JobStatus.HELD),
        ({"Cmd": "/dag/0/merge.sh", "JobSubmitFile": "fit.sub"}, JobStatus.RUNNING),
        ({"Cmd": "/dag/0/fit_0.sh", "JobSubmitFile": "merge.sub"}, JobStatus.RUNNING),
    ],
)
async def test_nodes_that_are_named_alike_are_no_siblings_of_another_program(world, own, status, restarts):
    world.history_kinds = (AdKind.FINAL,)
    await world.start('attributes = ["DAGManJobId"]\n' + straggler())
    long = world.schedd.submit(DAGManJobId=7, DAGNodeName="job0", **own).start()
    others = [
        world.schedd.submit(
            DAGManJobId=7, DAGNodeName=f"job{n}", Cmd=f"/dag/{n}/fit_{n}.sh", JobSubmitFile="fit.sub"
        ).start()
        for n in range(1, SIZE + 1)
    ]
    world.schedd.submit(DAGManJobId=7, DAGNodeName="job99", Cmd="/dag/plot.sh").start().finish()
    await world.pass_time(60)
    for job in others:
        job.finish()
    await world.settle()
    if restarts:
        await world.start()
    await world.pass_time(600)
    assert long.status == status
