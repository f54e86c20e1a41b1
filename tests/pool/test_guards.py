"""A guard that was made for one moment matches nothing at another."""

import asyncio

import pytest

from condor_ledger.enforce.episodes import guard_for
from condor_ledger.rules.expressions import Expression
from condor_ledger.schedd.client import ScheddClient
from condor_ledger.schedd.guard import literal
from tests.support.rules import STARTED, rule, wait_for_states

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
    children, start = [], asyncio.create_subprocess_exec

    async def start_and_note(*arguments, **options):
        children.append(await start(*arguments, **options))
        return children[-1]

    monkeypatch.setattr(asyncio, "create_subprocess_exec", start_and_note)
    pool.submit(requirements="false", count=2)
    assert len((await client.query("ProcId == 0", ())).ads) == 1
    (first,) = children
    assert first.returncode is None
    assert len((await client.query("true", ())).ads) == 2
    assert first.returncode is not None
    assert len((await client.query("ProcId == 0", ())).ads) == 1


ODD_VALUES = [
    "random(1000000)",
    "time()",
    "ServerTime + Other",
    "{1, random(9)}",
    "[a = 1]",
    "error",
    "0.1 + 0.2",
    'real("NaN")',
    '"' + "x" * 5000 + '"',
]


def test_no_odd_value_and_no_stream_of_edits_defeats_the_readme_s_rule(pool, start_daemon):
    config = rule(limit="5s", where='TIER =!= "Critical"')
    daemon = start_daemon(config=config, env=pool.environment)
    edited, critical = pool.submit(), pool.submit(**{"MY.TIER": '"Critical"'})
    odd = [pool.submit(**{"MY.TIER": value, "MY.Other": "random(1000000)"}) for value in ODD_VALUES]
    loop = f"""
        until [ "$(condor_q {edited} -af JobStatus)" = 5 ]; do
            for _ in 1 2 3 4 5 6 7 8 9; do n=$((n + 1)); condor_qedit {edited} TIER $n; done
        done
    """
    pool.run(pool.script("edit", loop), user="alice")
    for job in (edited, *odd):
        assert pool.wait_for_job(job, "JobStatus == 5")["HoldReason"].startswith("runaway: ")
    wait_for_states(daemon, ["done"] * (1 + len(odd)))
    assert pool.job(critical)["JobStatus"] == 2


async def test_the_schedd_evaluates_the_rule_where_the_value_cannot_be_pinned(pool, client):
    job = pool.submit(requirements="false", **{"MY.TIER": "random(1000000000)"})
    (ad,) = (await client.query(f"ClusterId == {job.split('.')[0]}", NAMES)).ads
    where = Expression('MY.TIER =!= "Critical" && LedgerStarts == 0 && Machine == "wn1"')
    condition = where.with_values(
        {"LedgerStarts": 0}.get, {"Machine": "wn1"}.get, ["TIER", "Machine"], literal
    )
    guard = guard_for(ad, ["TIER"], condition=condition, misses=1)
    assert await holds(client, guard_for(ad, ["TIER"])) == 0

    pool.run("condor_qedit", job, "TIER", '"Critical"')
    assert await holds(client, guard) == 0
    pool.run("condor_qedit", job, "TIER", "random(1000000000)")
    assert await holds(client, guard) == 1
