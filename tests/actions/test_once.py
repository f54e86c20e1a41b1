"""A rule fires once in each episode, also when the record of the job is revised."""

import asyncio
import math
from types import SimpleNamespace

import pytest

from condor_ledger.actions.context import Context
from condor_ledger.actions.enforcing import Enforcer
from condor_ledger.config import Config
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.ingest.reconciling import Reconciler
from condor_ledger.record.observations import JobStatus
from condor_ledger.rules.rule import compile_rules
from condor_ledger.rules.settings import RuleSettings
from condor_ledger.schedd.messages import Queue, QueueAd
from condor_ledger.store.database import open_database
from tests.record.feeding import File
from tests.support.logtext import T0, JobLog, address
from tests.support.record import events_of

LOG = "/EventLog"
DAY = 86400


class World:
    """It stands in for the schedd, and for logs that are always read up to now."""

    def __init__(self, database):
        self.database, self.now, self.ads = database, T0 + 1000, []

    async def start(self, clock, action="notify", **keys):
        def now():
            return self.now

        reading = SimpleNamespace(
            status={LOG: None},
            logs_of=lambda _: [],
            caught_up_at=lambda _: math.inf,
            unread_since=lambda _: math.inf,
            catch_up=lambda *_: asyncio.sleep(0),
        )
        self.pipeline = await Pipeline.open(self.database, now)
        self.reconciler = Reconciler(
            self.pipeline, reading, self, now, interval=60, attributes=(), discover_logs=False
        )
        self.context = Context(self.pipeline, reading, self.reconciler, self, now)
        self.enforcer = await Enforcer.open(self.context, Config(), lambda _: [])
        rule = RuleSettings("r", action, clock=clock, enforce=True, **({"limit": "100s"} | keys))
        await self.enforcer.configure(Config(), compile_rules([rule]))
        await self.pipeline.load_live_jobs()

    async def configuration(self):
        return SimpleNamespace(event_log=LOG)

    async def query(self, *_):
        return Queue("ap", address("ap.example.org", "192.0.2.1"), self.ads)

    async def read(self, log, path=LOG):
        await self.pipeline.ingest([File(path, events_of(log)).batch()])

    async def queue_shows(self, status=None, since=0):
        """One pass over the queue, a minute later, and then one of the rules."""
        began = T0 + since if status == JobStatus.RUNNING else None
        attributes = {"Owner": "alice", "GlobalJobId": f"ap#1.0#{T0}"}
        self.ads = [QueueAd(1, 0, status, T0, T0 + since, began, began, *[None] * 4, attributes)]
        self.ads = self.ads if status else []
        self.now += 60
        await self.reconciler._reconcile_all()
        await self.enforcer.watcher._judge(list(self.context.jobs))

    async def decided(self):
        return [action for (action,) in await self.database.query("SELECT action FROM action_records")]


@pytest.fixture
async def world(tmp_path):
    async with open_database(tmp_path / "db", "run", scratch=True) as database:
        yield World(database)


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_job_that_was_gone_and_is_back_keeps_its_decisions(world, restarts):
    await world.start("attempt")
    await world.read(JobLog().submit().execute(10))
    await world.queue_shows(JobStatus.RUNNING, 10)
    await world.queue_shows()
    assert not world.context.jobs
    if restarts:
        await world.start("attempt")
    await world.queue_shows(JobStatus.RUNNING, 10)
    assert world.context.jobs
    assert await world.decided() == ["notify"]


async def test_so_does_one_whose_action_ended_while_it_was_gone(world):
    await world.start("attempt", "hold", warn_at=0.5, limit="1100s")
    await world.read(JobLog().submit().execute(10))
    await world.queue_shows(JobStatus.RUNNING, 10)
    await world.queue_shows(JobStatus.RUNNING, 10)
    (key,) = world.context.jobs
    warning, hold = world.context.engine.memory.of(key)
    await world.queue_shows()
    await world.enforcer.executor._advance(hold)
    assert hold.state == "stale"
    assert warning in world.context.engine.memory.of(key)


async def test_a_job_that_has_finished_is_forgotten(world):
    await world.start("attempt")
    await world.read(JobLog().submit().execute(10))
    await world.queue_shows(JobStatus.RUNNING, 10)
    (key,) = world.context.jobs
    await world.read(JobLog().terminated(1070))
    assert not world.context.engine.memory.of(key)


@pytest.mark.parametrize(("limit", "decision"), [("100s", "notify"), ("1d", "warn")])
async def test_a_hold_that_the_queue_dates_a_second_earlier_is_the_same_hold(world, limit, decision):
    await world.start("held", limit=limit, warn_at=0.001)
    await world.read(JobLog().submit().held(10))
    await world.queue_shows(JobStatus.HELD, 9)
    await world.queue_shows()
    await world.queue_shows(JobStatus.HELD, 9)
    assert await world.decided() == [decision]


async def test_so_is_a_hold_after_an_older_log_has_told_of_earlier_ones(world):
    await world.start("held")
    await world.queue_shows(JobStatus.HELD, 50)
    await world.read(JobLog().submit().held(10).released(20).held(50), "/job.log")
    await world.queue_shows(JobStatus.HELD, 50)
    assert await world.decided() == ["notify"]


async def test_a_hold_that_follows_the_decision_at_once_is_a_new_one(world):
    await world.start("held", limit="1s")
    await world.read(JobLog().submit().held(1058))
    await world.queue_shows(JobStatus.HELD, 1058)
    await world.read(JobLog().released(1060).held(1060))
    await world.queue_shows(JobStatus.HELD, 1060)
    assert await world.decided() == ["notify", "notify"]


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_job_that_proves_to_be_part_of_another_keeps_its_decisions(world, restarts):
    def first_run():
        return JobLog().submit().execute(5).terminated(9)

    world.now += 3 * DAY
    await world.start("attempt")
    await world.read(first_run(), "/old")
    await world.read(JobLog().execute(3 * DAY))
    (job,) = world.context.jobs.values()
    (decision,) = world.context.engine.assess(job, world.now).due
    await world.enforcer.audit.record([world.enforcer.audit.draft(job, decision)])
    await world.read(first_run().input_started(3 * DAY - 9).execute(3 * DAY), "/whole")
    if restarts:
        await world.start("attempt")
    (whole,) = world.context.jobs.values()
    assert whole.key != job.key
    assert world.context.engine.assess(whole, world.now).due == []
