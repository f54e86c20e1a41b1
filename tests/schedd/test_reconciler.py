"""The queue overrules a log only on what the log has had its chance to tell."""

import asyncio
from types import SimpleNamespace

import pytest

from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.ingest.read_loop import ReadLoop
from condor_ledger.record.observations import JobStatus, Observed
from condor_ledger.schedd.messages import Configuration, Queue, QueueAd
from condor_ledger.schedd.reconciler import Reconciler
from condor_ledger.store.database import open_database
from condor_ledger.tail.model import LogStatus
from tests.record.feeding import File, feed
from tests.support.logtext import T0, JobLog, address
from tests.support.record import events_of

LOG = "/EventLog"


class World:
    """It stands in for the follower and for the schedd."""

    trusted_caught_up_at = staticmethod(lambda: T0)

    def __init__(self, pipeline):
        self.pipeline, self.now = pipeline, T0
        self._reads = asyncio.Queue()
        self.reading = ReadLoop(self, pipeline, lambda: self.now)
        self.reconciler = Reconciler(
            pipeline, self.reading, self, lambda: self.now, interval=60, attributes=(), discover_logs=False
        )
        pipeline.listeners = [self.reconciler.on_change]

    async def configuration(self):
        return Configuration(True, LOG)

    async def read(self):
        return await self._reads.get()

    def check_for(self, logs):
        pass

    def status(self):
        return {LOG: self._status}

    async def catch_up(self, logs):
        pass

    async def has_read(self, log, until, lag_bytes=0, problem=None):
        self._status = LogStatus(LOG, True, lag_bytes, T0 + until, problem)
        self._reads.put_nowait([File(LOG, events_of(log), is_global=True).batch()])
        while self.reading.status.get(LOG) != self._status:
            await asyncio.sleep(0.01)

    async def outcomes_after(self, status, since, asked_at, answered_at):
        async def query(*_):
            self.now = T0 + answered_at
            start_date = T0 + since if status == JobStatus.RUNNING else None
            ad = QueueAd(1, 0, status, T0, T0 + since, start_date, *[None] * 5, {"Owner": "alice"})
            return Queue("ap", address("ap.example.org", "192.0.2.1"), [ad])

        self.now = T0 + asked_at
        await self.reconciler.fetch({(1, 0)}, SimpleNamespace(query=query))
        (job,) = self.pipeline.live_jobs()
        return [attempt.outcome for attempt in job.attempts]


@pytest.fixture
async def world(tmp_path):
    async with open_database(tmp_path / "db", "run", scratch=True) as database:
        world = World(await Pipeline.open(database, lambda: T0))
        reading = asyncio.create_task(world.reading.run())
        yield world
        reading.cancel()
        await asyncio.wait([reading])


async def test_a_slow_answer_does_not_end_an_attempt_that_began_while_it_was_on_its_way(world):
    await world.has_read(JobLog().submit().execute(3), until=21)
    assert await world.outcomes_after(JobStatus.IDLE, 0, asked_at=1, answered_at=21) == ["running"]


@pytest.mark.parametrize(
    ("standing", "outcomes"),
    [
        ({"lag_bytes": 5000}, ["running"]),
        ({"lag_bytes": 0}, ["running"]),  # the log would have told of a new start
        ({"lag_bytes": 5000, "problem": "permission denied"}, ["vanished", "running"]),
    ],
)
async def test_an_attempt_has_not_vanished_while_its_ending_may_be_unread(world, standing, outcomes):
    await world.has_read(JobLog().submit().execute(3), until=50, **standing)
    assert await world.outcomes_after(JobStatus.RUNNING, 100, asked_at=200, answered_at=200) == outcomes


async def test_nor_has_it_before_a_restarted_daemon_has_looked_at_its_logs(world):
    await world.pipeline.ingest([File(LOG, events_of(JobLog().submit().execute(3))).batch()])
    assert await world.outcomes_after(JobStatus.RUNNING, 100, asked_at=200, answered_at=200) == ["running"]


@pytest.mark.parametrize(("queued_at", "job_ids"), [(40, {"1.0", "2.0"}), (60, {"1.0"})])
async def test_a_job_whose_000_is_still_to_be_read_is_left_to_its_log(world, queued_at, job_ids):
    await world.has_read(JobLog().submit(), until=50, lag_bytes=5000)
    await world.outcomes_after(JobStatus.IDLE, 0, asked_at=55, answered_at=55)
    ad = QueueAd(2, 0, JobStatus.IDLE, T0 + queued_at, T0 + queued_at, *[None] * 6, {"Owner": "alice"})

    async def query(*_):
        world.now = T0 + 81
        return Queue("ap", address("ap.example.org", "192.0.2.1"), [ad])

    async def give_up(logs, timeout):
        pass

    world.now, world.query, world.reading.catch_up = T0 + 61, query, give_up
    await world.reconciler.step()
    assert {job.job_id for job in world.pipeline.live_jobs()} == job_ids


def test_no_event_is_kept_in_memory_for_the_queue_to_repeat(tmp_path):
    log = File(LOG, events_of(JobLog().submit().execute(20).image_size(30)), is_global=True)
    seen = [Observed(1, 0, 0, T0 + at, queued_at=T0, attributes={"TIER": at}) for at in (1, 10)]
    queue, kept = File("queue:ap", seen, schedd="ap"), []

    async def note(pipeline):
        kept.append([history.backlogs for history in pipeline.live.values()] == [{}])

    steps = [log.batch(0, 1), queue.batch(0, 1), queue.batch(1, 2), log.batch(1, 2), log.batch(2, 3)]
    feed(tmp_path / "db", [[step] for step in steps], daemon=True, after_each=note)
    assert kept == [True] * 5
