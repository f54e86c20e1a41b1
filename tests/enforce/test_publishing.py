"""What is written to job ads, and how often."""

import asyncio
import time

import pytest
from msgspec.structs import replace

from condor_ledger.config import PublishSettings
from condor_ledger.enforce import publisher
from condor_ledger.enforce.publisher import Publisher, facts_to_publish
from condor_ledger.rules.engine import Engine
from condor_ledger.rules.work import Speeds
from condor_ledger.schedd.client import ScheddUnavailable
from condor_ledger.schedd.messages import Edited
from tests.support.logtext import T0, JobLog
from tests.support.record import job_from

ENGINE = Engine([], Speeds(None))


def ran_on(*hosts, job_id="1.0"):
    log = JobLog(job_id).submit()
    for number, host in enumerate(hosts):
        if number:
            log.evicted(100 * number - 1)
        log.execute(100 * number, host)
    return log


def facts_of(log, max_hosts=100):
    return facts_to_publish(ENGINE.view(job_from(log), T0), max_hosts)


def test_the_cap_keeps_the_newest_hosts_and_the_count_of_all():
    facts = facts_of(ran_on("a", "b", "b", "c"), max_hosts=3)
    assert (facts["ExecutionHostHistory"], facts["LedgerStarts"]) == ("b,b,c", 4)


def test_long_names_are_dropped_whole_to_fit_a_line_of_chirp():
    hosts = [f"wn{number:02}.{'x' * 60}.example.org" for number in range(90)]
    history = facts_of(ran_on(*hosts))["ExecutionHostHistory"]
    assert 3900 < len(history) <= 4000
    assert history.split(",") == hosts[-history.count(",") - 1 :]


class Surroundings:
    """The queue and the schedd of a publisher."""

    def __init__(self):
        self.has_schedd, self.jobs = True, {}
        self.answers, self._writes = [], asyncio.Queue()

    def may_be_local(self, job):
        return True

    def as_recorded(self, key):
        return self.jobs.get(key)

    async def caught_up(self, keys):
        return keys

    async def edit(self, guard, values):
        self._writes.put_nowait((guard.cluster, values["ExecutionHostHistory"]))
        answer = self.answers.pop(0) if self.answers else Edited(matched=True, kept=True)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def tell(self, log, owner="alice"):
        job = replace(job_from(log), key=str(log.cluster), queued_at=T0, owner=owner)
        self.jobs[job.key] = job
        self.publisher.on_change([job], [])

    async def next_write(self):
        return await asyncio.wait_for(self._writes.get(), 30)


@pytest.fixture
async def world():
    surroundings = Surroundings()
    surroundings.publisher = Publisher(surroundings, ENGINE, surroundings, time.time)
    surroundings.publisher.configure(PublishSettings(enabled=True))
    task = asyncio.create_task(surroundings.publisher.run())
    yield surroundings
    task.cancel()
    await asyncio.wait([task])


async def test_a_burst_of_events_is_one_write_and_a_new_image_size_is_none(world):
    for hosts in ("a", "ab", "abc"):
        world.tell(ran_on(*hosts))
    assert await world.next_write() == (1, "a,b,c")
    world.tell(ran_on(*"abc").image_size(250))
    world.tell(ran_on("z", job_id="2.0"))
    assert await world.next_write() == (2, "z")


async def test_nothing_is_written_before_a_job_has_started(world):
    world.tell(JobLog("1.0").submit())
    world.tell(JobLog("2.0").submit().input_started(5))
    world.tell(ran_on("z", job_id="3.0"))
    assert await world.next_write() == (3, "z")


async def test_a_running_job_is_refreshed_and_an_idle_one_is_not(world):
    world.publisher.configure(PublishSettings(enabled=True, refresh=0.01))
    world.tell(ran_on("a").evicted(50))
    world.tell(ran_on("z", job_id="2.0"))
    assert [await world.next_write() for _ in range(4)] == [(1, "a"), *[(2, "z")] * 3]


async def test_a_write_that_the_schedd_missed_is_made_again(world, monkeypatch):
    monkeypatch.setattr(publisher, "_RETRY_SECONDS", 0)
    world.answers.append(ScheddUnavailable("it is down"))
    world.tell(ran_on("a").evicted(50))
    assert [await world.next_write() for _ in range(2)] == [(1, "a")] * 2


async def test_a_refusal_is_reported_once_and_stops_nothing_for_other_owners(world, caplog):
    world.answers.append(Edited(matched=True, kept=False))
    for job_id, owner in [("1.0", "bob"), ("2.0", "bob"), ("3.0", "alice")]:
        world.tell(ran_on("a", job_id=job_id), owner)
    assert [await world.next_write() for _ in range(2)] == [(1, "a"), (3, "a")]
    assert caplog.text.count("cannot publish to the jobs of bob") == 1
