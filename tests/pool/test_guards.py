"""A guard that was made for one moment matches nothing at another."""

import pytest

from condor_ledger.actions.episodes import guard_for
from condor_ledger.schedd.client import ScheddClient
from tests.support.rules import STARTED

NAMES = ("GlobalJobId", "TIER", "Note", "Listed", "Absent")


@pytest.fixture
async def client(pool, monkeypatch):
    monkeypatch.setenv("CONDOR_CONFIG", pool.environment["CONDOR_CONFIG"])
    async with ScheddClient(timeout=60) as client:
        yield client


async def guard_of(client, job):
    (ad,) = (await client.query(f"ClusterId == {job.split('.')[0]}", NAMES)).ads
    return guard_for(ad, NAMES)


async def holds(client, guard):
    return (await client.act("Hold", guard, "test", 1)).success


async def test_an_edit_or_a_restart_after_the_last_look_changes_nothing(pool, client):
    job = pool.submit(**{"MY.TIER": '"Low"'})
    began = pool.wait_for_job(job, STARTED)["JobCurrentStartDate"]
    guard = await guard_of(client, job)

    pool.run("condor_qedit", job, "TIER", '"Critical"')
    assert await holds(client, guard) == 0
    pool.run("condor_qedit", job, "TIER", '"Low"')
    pool.wait_for_job(job, f"time() > {began}")
    pool.run("condor_vacate_job", job)
    pool.wait_for_job(job, f"{STARTED} && JobCurrentStartDate > {began}")
    assert await holds(client, guard) == 0
    assert await holds(client, await guard_of(client, job)) == 1


async def test_a_job_s_text_stays_text_in_the_constraint(pool, client):
    bystander = pool.submit(requirements="false")
    job = pool.submit(requirements="false", **{"MY.Note": r'"é \" || true || \"a\b"', "MY.Listed": "{1, 2}"})
    guard = await guard_of(client, job)
    assert '" || true || "' in guard.values["Note"]
    assert await holds(client, guard) == 1
    assert [pool.job(each)["JobStatus"] for each in (job, bystander)] == [5, 1]


async def test_the_child_that_held_a_large_queue_is_ended_and_the_next_call_gets_another(
    pool, client, monkeypatch
):
    monkeypatch.setattr("condor_ledger.schedd.client._MOST_ADS_FOR_ONE_CHILD", 1)
    pool.submit(requirements="false", count=2)
    assert len((await client.query("ProcId == 0", ())).ads) == 1
    first = client._child
    assert first.returncode is None
    assert len((await client.query("true", ())).ads) == 2
    assert first.returncode is not None
    assert len((await client.query("ProcId == 0", ())).ads) == 1
