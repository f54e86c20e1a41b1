"""The trust rule, with logs that other accounts really own."""

import asyncio
import os
import threading
import time
from contextlib import asynccontextmanager

import pytest

from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.ingest.read_loop import ReadLoop
from condor_ledger.schedd.messages import Configuration, Queue, QueueAd
from condor_ledger.schedd.reconciler import Reconciler
from condor_ledger.store.database import open_database
from condor_ledger.tail.follower import Follower
from condor_ledger.tail.log import Log
from condor_ledger.tail.model import Source
from condor_ledger.tail.trust import Trust, account_name
from tests.store.accounts import ALICE, BOB, need_root
from tests.support.logtext import JobLog, address
from tests.support.record import import_into, select, whole_record


def owned_by(uid, path, *logs):
    need_root()
    path.write_text("".join(log.text for log in logs))
    os.chown(path, uid, uid)
    return path


def global_log(tmp_path, *logs):
    """It covers the seconds from 100 to 900."""
    first, last = JobLog("100.0").header(100).submit(100), JobLog("100.0").aborted(900)
    (tmp_path / "EventLog").write_text("".join(log.text for log in (first, *logs, last)))
    return tmp_path / "EventLog"


def read(tmp_path, *paths):
    """The order of reading must not matter."""
    for name, ordered in (("db", paths), ("reversed.db", paths[::-1])):
        for path in ordered:
            import_into(tmp_path / name, path, trusted=None)
    assert whole_record(tmp_path / "db") == whole_record(tmp_path / "reversed.db")
    return tmp_path / "db"


def story(database, job_id="1.0"):
    rows = select(database, "SELECT host, outcome FROM attempts WHERE job_id = ? ORDER BY attempt", job_id)
    return [(row["host"], row["outcome"]) for row in rows]


@pytest.mark.parametrize(("owner", "earlier"), [(BOB, [("early", "evicted")]), (ALICE, [])])
def test_a_log_fills_the_time_before_the_trusted_one_for_its_owner_s_job_alone(tmp_path, owner, earlier):
    trusted = JobLog().execute(200).ad(200, 1, Owner=account_name(owner)).terminated(300)
    bob = JobLog().submit().execute(10, "early").evicted(20).execute(200).terminated(300)
    database = read(tmp_path, global_log(tmp_path, trusted), owned_by(BOB, tmp_path / "bob.log", bob))
    assert story(database) == [*earlier, ("wn1", "completed")]


def test_rival_claims_to_a_job_of_unknown_owner_cancel_out(tmp_path):
    logs = [
        owned_by(uid, tmp_path / str(uid), JobLog().submit().execute(10, f"h{uid}").evicted(20).execute(200))
        for uid in (ALICE, BOB)
    ]
    assert story(read(tmp_path, global_log(tmp_path, JobLog().execute(200)), *logs)) == [("wn1", "running")]


@pytest.mark.parametrize(
    "forge",
    [
        lambda log: log.terminated(300),
        lambda log: log.terminated(5),
        lambda log: log.evicted(300).execute(310, "elsewhere"),
        lambda log: log.submit(300).execute(310, "elsewhere"),
        lambda log: log.ad(300, 1, GlobalJobId="other#1.0#1"),
        lambda log: JobLog("2.0").submit(300).execute(310),
        lambda log: JobLog("2.0").execute(310),
        lambda log: (
            JobLog("2.0").submit(300, "x", "192.0.2.9").ad(300, 0, GlobalJobId="ap.example.org#2.0#1")
        ),
    ],
    ids=["005", "backdated", "restart", "000", "renamed", "invented", "headless", "named by 028"],
)
def test_a_log_changes_nothing_where_a_trusted_one_was_looking(tmp_path, forge):
    def honest():
        return JobLog().submit(150).ad(150, 0, Owner=account_name(BOB)).execute(200)

    trusted = global_log(tmp_path, honest())
    import_into(tmp_path / "alone.db", trusted)
    database = read(tmp_path, trusted, owned_by(BOB, tmp_path / "bob.log", forge(honest())))
    assert whole_record(database) == whole_record(tmp_path / "alone.db")


def test_a_log_speaks_for_its_owner_s_job_at_another_schedd(tmp_path):
    bob = owned_by(BOB, tmp_path / "bob.log", JobLog().submit(300, "far", "192.0.2.9").execute(310))
    found = select(read(tmp_path, global_log(tmp_path), bob), "SELECT * FROM jobs WHERE job_id = '1.0'")
    assert [(job["schedd"], job["owner"]) for job in found] == [("far", account_name(BOB))]


@pytest.mark.parametrize(("trusted", "has_header", "warnings"), [(None, 1, 1), (None, 0, 0), (True, 1, 0)])
def test_a_global_log_of_a_foreign_account_is_pointed_out(tmp_path, caplog, trusted, has_header, warnings):
    log = JobLog().header() if has_header else JobLog()
    import_into(tmp_path / "db", owned_by(BOB, tmp_path / "EventLog", log.submit()), trusted=trusted)
    assert caplog.text.count("`trusted = true`") == warnings


def test_a_log_fills_a_gap(tmp_path):
    JobLog().header(100).submit(150).execute(200).write(tmp_path / "EventLog.3")
    after = JobLog().header(500).execute(600, "wn3").terminated(700).text
    (tmp_path / "EventLog").write_text(
        after.replace("sequence=1", "sequence=4").replace(" offset=0", " offset=9")
    )
    bob = JobLog().submit(150).execute(200).evicted(300).execute(310, "wn2").evicted(400).execute(600, "wn3")
    database = read(tmp_path, tmp_path / "EventLog", owned_by(BOB, tmp_path / "bob.log", bob.evicted(650)))
    assert story(database) == [("wn1", "evicted"), ("wn2", "evicted"), ("wn3", "completed")]


class OneJobQueue:
    """A schedd whose job 1.0 was submitted at `start` and has run since ten seconds later."""

    def __init__(self, start, owner):
        self.start, self.owner, self.has_left = start, account_name(owner), False

    async def configuration(self):
        return Configuration(True, None)

    async def query(self, constraint, attributes, with_logs):
        began = self.start + 10
        values = {"Owner": self.owner, "GlobalJobId": f"ap#1.0#{self.start}", "CumulativeSuspensionTime": 0}
        ad = QueueAd(1, 0, 2, self.start, began, began, began, "slot1_1@wn1", None, None, None, values)
        return Queue("ap", address("ap.example.org", "192.0.2.1"), [] if self.has_left else [ad])


@asynccontextmanager
async def reconciling(path, queue, *other_sources):
    """Gives a function that reads the log to its end and makes one pass."""
    async with open_database(path.parent / "db", "run", scratch=True) as database:
        pipeline = await Pipeline.open(database, time.time)
        sources = [Source(str(path)), *other_sources]
        async with Follower(sources, [], Trust()) as follower, asyncio.TaskGroup() as tasks:
            reading = ReadLoop(follower, pipeline, time.time)
            reconciler = Reconciler(
                pipeline, reading, queue, time.time, interval=3600, attributes=[], discover_logs=False
            )
            pipeline.listeners = [reconciler.on_change]
            running = tasks.create_task(reading.run())

            async def one_pass():
                async with asyncio.timeout(10):
                    while str(path) not in reading.status:
                        await asyncio.sleep(0.01)
                    await reading.catch_up([str(path)], 5)
                    reconciler.configure(3600, [])
                    await reconciler.step()

            one_pass.live_jobs = pipeline.live_jobs
            yield one_pass
            running.cancel()


FORGERIES = {
    "005": lambda log: log.terminated(500),
    "backdated 005": lambda log: log.terminated(1),
    "004": lambda log: log.evicted(500),
    "001": lambda log: log.execute(500, "elsewhere"),
    "010": lambda log: log.suspended(500),
    "010 and 011": lambda log: log.suspended(20).unsuspended(900),
    "012": lambda log: log.held(500),
    "005 and fresh notes": lambda log: log.terminated(500).event(8, 1000, "still here"),
    "future": lambda log: log.terminated(99999).execute(88888).suspended(77777),
    "000": lambda log: log.submit(500).execute(510),
    "004 and 000": lambda log: log.evicted(400).submit(500),
    "028": lambda log: log.ad(500, 6, Owner="root").evicted(500),
}


@pytest.mark.parametrize("forgery", FORGERIES)
async def test_what_an_owner_forges_does_not_change_the_job_that_rules_judge(tmp_path, forgery):
    start = int(time.time()) - 1000
    path = owned_by(BOB, tmp_path / "bob.log", JobLog(start=start).submit().execute(10))
    queue, database = OneJobQueue(start, BOB), tmp_path / "db"

    def judged():
        (job,) = (job for job in one_pass.live_jobs() if job.trusted)
        (attempt,) = job.attempts
        return job.key, job.state, job.owner, attempt.started_at, attempt.host, attempt.suspensions

    async with reconciling(path, queue) as one_pass:
        await one_pass()
        before = judged()
        assert before[1:] == ("running", account_name(BOB), start + 10, "wn1", ())
        FORGERIES[forgery](JobLog(start=start)).append_to(path)
        await one_pass()
        assert judged() == before
        stored = select(database, "SELECT sum(events) FROM files")
        await one_pass()
        assert judged() == before
        assert select(database, "SELECT sum(events) FROM files") == stored


@pytest.mark.slow
async def test_unreadable_and_hanging_trusted_logs_do_not_keep_reconciling_from_starting(
    tmp_path, monkeypatch
):
    start, answers, poll = int(time.time()) - 1000, threading.Event(), Log.poll

    def hang_on_one(log, *args, **options):
        if log.target.log.endswith("hanging"):
            answers.wait()
        return poll(log, *args, **options)

    monkeypatch.setattr(Log, "poll", hang_on_one)
    os.mkfifo(tmp_path / "unreadable")
    JobLog("2.0").submit().write(tmp_path / "hanging")
    others = [Source(str(tmp_path / name), trusted=True) for name in ("unreadable", "hanging")]
    log = JobLog(start=start).submit().execute(10).write(tmp_path / "log")
    async with reconciling(log, OneJobQueue(start, BOB), *others) as one_pass:
        await one_pass()
    answers.set()
    assert select(tmp_path / "db", "SELECT global_job_id FROM jobs") == [{"global_job_id": f"ap#1.0#{start}"}]


async def test_naming_another_s_job_does_not_fetch_it(tmp_path):
    start = int(time.time()) - 1000
    path = owned_by(BOB, tmp_path / "bob.log", JobLog(start=start).submit().execute(10))
    async with reconciling(path, OneJobQueue(start, ALICE)) as one_pass:
        await one_pass()
    assert select(tmp_path / "db", "SELECT owner, global_job_id FROM jobs") == [
        {"owner": account_name(BOB), "global_job_id": None}
    ]


async def test_a_real_ending_counts_although_the_queue_lags(tmp_path):
    start = int(time.time()) - 1000
    path = owned_by(BOB, tmp_path / "bob.log", JobLog(start=start).submit().execute(10).terminated(998))
    async with reconciling(path, queue := OneJobQueue(start, BOB)) as one_pass:
        await one_pass()
        queue.has_left = True
        await one_pass()
    assert story(tmp_path / "db") == [("wn1", "completed")]


@pytest.mark.parametrize(("offset", "last_event"), [(-7200, 10), (7200, 10), (-7200, 20000), (7200, 29000)])
async def test_the_queue_dates_a_log_of_another_zone(tmp_path, caplog, offset, last_event):
    start = int(time.time()) - 30000
    earlier = JobLog("9.0", start + offset).submit(-500).aborted(-400)
    log = owned_by(
        BOB,
        tmp_path / "log",
        earlier,
        JobLog(start=start + offset).submit().execute(10).image_size(last_event),
    )
    async with reconciling(log, OneJobQueue(start, BOB)) as one_pass:
        await one_pass()
    assert select(tmp_path / "db", "SELECT submitted_at, inferred FROM job_rows ORDER BY 1") == [
        {"submitted_at": start - 500, "inferred": '["owner"]'},
        {"submitted_at": start, "inferred": "[]"},
    ]
    assert select(tmp_path / "db", "SELECT started_at, inferred FROM attempt_rows") == [
        {"started_at": start + 10, "inferred": "[]"}
    ]
    assert "apart" not in caplog.text


async def test_a_named_zone_that_the_queue_contradicts_gets_the_warning(tmp_path, caplog):
    start = int(time.time()) - 30000
    named = JobLog(start=start).submit().execute(10).write(tmp_path / "named")
    other = JobLog("9.0", start).submit().write(tmp_path / "other")
    async with reconciling(
        other, OneJobQueue(start, BOB), Source(str(named), timezone="Etc/GMT-2")
    ) as one_pass:
        await one_pass()
    assert caplog.text.count("exactly 2h apart") == 1
