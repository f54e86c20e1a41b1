"""A trial of a job's history gives the decisions that the daemon took while it happened."""

import asyncio
import random

import pytest

from condor_ledger.record.observations import JobStatus
from tests.backtest.trying import tried
from tests.support.rules import rule
from tests.support.world import World

CLOCKS = ("attempt", "total", "since_checkpoint", "idle", "held", "suspended", "transfer")
RULES = [
    *({"clock": clock, "limit": 70} for clock in CLOCKS),
    {"clock": "attempt", "limit": 70, "where": 'TIER =!= "Critical"', "warn_at": 0.5},
    {"clock": "idle", "limit": 20, "times": 2},
    {"where": "LedgerAttempts - LedgerStarts >= 2"},
    {"where": "LedgerHolds > 0 && JobStatus == 2"},
]
TURNS = {
    JobStatus.IDLE: ["start"] * 4 + ["fail_to_start", "hold"],
    JobStatus.RUNNING: ["evict", "reschedule", "suspend", "hold", "checkpoint", "start_output"],
    JobStatus.HELD: ["release"],
    JobStatus.SUSPENDED: ["unsuspend", "evict"],
}


@pytest.mark.parametrize("seed", range(3))
async def test_a_trial_gives_the_daemon_s_decisions(tmp_path, seed):
    chance, unset = random.Random(seed), {"clock": None, "limit": None}
    async with World(tmp_path) as world:
        await world.start("".join(rule(str(n), "notify", **unset | keys) for n, keys in enumerate(RULES)))
        job = world.schedd.submit(TIER="Low", WantFTOnCheckpoint=True)
        for _ in range(20):
            await world.pass_time(chance.choice([13, 37, 101]))
            turn = "checkpoint" if job.ad.get("TransferringOutput") else chance.choice(TURNS[job.status])
            getattr(job, turn)()
        await world.pass_time(40)
        job.remove()
        await world.settle()
        actions = await world.actions()
    assert len({action.rule for action in actions}) > len(RULES) / 2
    for number, keys in enumerate(RULES):
        hits, _ = await asyncio.to_thread(tried, world.path, "notify", **keys)
        decided = [action.decided_at for action in actions if action.rule == str(number)]
        tried_at = [hit.decided_at.timestamp() for hit in hits]
        assert tried_at == pytest.approx(decided, abs=1), keys
