"""User logs that are deleted, edited or replaced under the daemon's reader and pipeline."""

import asyncio
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from condor_ledger.ingest.lost_logs import LostLogs
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.store.database import open_database
from tests.support import record
from tests.support.logtext import T0, JobLog
from tests.tail.reading import Tail, append


def select(database, sql):
    return [tuple(row.values()) for row in record.select(database, sql)]


class Follow:
    """One run of the daemon's reading, a look at a time."""

    def __init__(self, directory, *paths, descriptors=100):
        self.path = directory / "db"
        self.tails = [Tail(path, descriptors=descriptors) for path in paths]

    async def __aenter__(self):
        self._opening = open_database(self.path, "run")
        self.pipeline = await Pipeline.open(await self._opening.__aenter__(), time.time)
        await self.pipeline.load_live_jobs()
        self.lost_logs = LostLogs(self.pipeline)
        await self.lost_logs.resume()
        await self.catch_up()
        return self

    async def __aexit__(self, *exception):
        for tail in self.tails:
            tail.stop()
        await self._opening.__aexit__(*exception)

    async def catch_up(self, limit=1 << 20):
        for tail in self.tails:
            for _ in range(100):
                look = tail.step(limit)
                await self.lost_logs.ingest(look.batches)
                if look.caught_up:
                    break
            else:
                raise AssertionError(f"the log is never caught up: {look}")
        await self.pipeline.fold_stale()

    @property
    def gaps(self):
        return select(self.path, f"SELECT after - {T0}, before - {T0} FROM gaps ORDER BY after")

    def counter(self, name):
        return select(self.path, f"SELECT total(value) FROM counters WHERE name = '{name}'")[0][0]


def running(job_id="1.0"):
    return JobLog(job_id).submit().execute(10).image_size(20)


def replace_with(path, text):
    path.with_name("new").write_text(text)
    path.with_name("new").rename(path)


LOSSES = {
    "deleted": Path.unlink,
    "moved": lambda path: path.rename(path.with_name("away")),
    "emptied": lambda path: path.write_text(""),
    "replaced": lambda path: replace_with(path, JobLog("2.0").submit(50).text),
    "edited": lambda path: path.write_text(path.read_text().replace("wn1", "node1")),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "job.log"


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("daemon", ["has it open", "has it closed", "is down"])
@pytest.mark.parametrize("in_queue", [True, False])
async def test_a_lost_log_is_a_gap_only_with_a_job_in_the_queue(tmp_path, path, loss, daemon, in_queue):
    (running() if in_queue else running().terminated(30)).write(path)
    follow = Follow(tmp_path, path, descriptors=int(daemon == "has it open"))
    async with follow:
        if daemon != "is down":
            LOSSES[loss](path)
            await follow.catch_up()
            assert len(follow.gaps) == in_queue
    if daemon == "is down":
        LOSSES[loss](path)
    for _ in range(2):
        async with follow:
            assert follow.gaps == ([(20, 50 if loss == "replaced" else None)] if in_queue else [])
            assert follow.counter("log_gaps") == in_queue


async def test_the_gap_goes_once_the_shadow_has_written_the_end_to_the_deleted_file(tmp_path, path):
    running().write(path)
    async with Follow(tmp_path, path) as follow:
        with path.open("ab", buffering=0) as shadow:
            path.unlink()
            await follow.catch_up()
            assert follow.gaps == [(20, None)]
            shadow.write(JobLog().terminated(30).text.encode())
        await follow.catch_up()
        assert (follow.gaps, select(follow.path, "SELECT state FROM jobs")) == ([], [("completed",)])


@pytest.mark.parametrize("descriptors", [0, 1])
async def test_the_gap_goes_when_the_log_comes_back(tmp_path, path, descriptors):
    running().write(path)
    async with Follow(tmp_path, path, descriptors=descriptors) as follow:
        away = path.rename(tmp_path / "away")
        await follow.catch_up()
        assert follow.gaps == [(20, None)]
        away.rename(path)
        await follow.catch_up()
        assert (follow.gaps, follow.counter("events")) == ([], 3)


async def test_a_job_that_ends_in_the_next_file_leaves_one_gap(tmp_path, path):
    running().write(path)
    async with (follow := Follow(tmp_path, path)):
        pass
    replace_with(path, JobLog().aborted(90).text)
    async with follow:
        assert (follow.gaps, follow.counter("log_gaps")) == ([(20, 90)], 1)


async def test_a_next_file_that_begins_in_the_middle_of_an_unknown_job_is_a_gap(tmp_path, path):
    running().terminated(30).write(path)
    async with (follow := Follow(tmp_path, path)):
        pass
    replace_with(path, JobLog("2.0").held(90).text)
    async with follow:
        assert follow.gaps == [(30, 90)]


async def test_a_crash_between_the_loss_and_its_gap_is_made_up_for(tmp_path, path):
    running().write(path)
    async with (follow := Follow(tmp_path, path, descriptors=0)):
        path.unlink()
        await follow.pipeline.ingest(follow.tails[0].step().batches)
    async with follow:
        assert follow.gaps == [(20, None)]


async def test_a_job_that_the_global_log_has_raises_no_alarm(tmp_path, path):
    (tmp_path / "EventLog").write_text(JobLog().header().text + running().text)
    async with Follow(tmp_path, tmp_path / "EventLog", running().write(path)) as follow:
        path.unlink()
        await follow.catch_up()
        assert (follow.gaps, follow.counter("log_gaps")) == ([(20, None)], 0)


@pytest.mark.parametrize("write", [Path.write_text, replace_with])
@pytest.mark.parametrize("limit", [100, 1 << 20])
async def test_an_edit_doubles_neither_events_nor_damage(tmp_path, path, write, limit):
    start = JobLog().submit().execute(10).text
    path.write_text(f"{start}junk\n{JobLog().image_size(20).image_size(20).text}")
    async with Follow(tmp_path, path) as follow:
        write(path, path.read_text().replace("slot1_1", "slot1_100"))
        await follow.catch_up(limit)
        JobLog().image_size(20).evicted(40).append_to(path)
        await follow.catch_up(limit)
        assert follow.gaps == [(20, 40)]
        assert (follow.counter("events"), follow.counter("damaged_records")) == (6, 1)
        assert select(follow.path, "SELECT sum(events), sum(damaged) FROM files") == [(6, 1)]
        assert select(follow.path, 'SELECT "offset" FROM damage') == [(len(start) + 2,)]
        assert select(follow.path, "SELECT outcome FROM attempts") == [("evicted",)]


CHANGES = ["write", "write", "edit", "editor", "cut", "restore", "delete", "clock set back", "restart"]


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(st.booleans(), st.lists(st.sampled_from(CHANGES), min_size=3, max_size=10), st.booleans())
def test_no_gap_ends_before_it_begins(is_global, changes, keeps_open):
    async def play(path):
        backup, now = (JobLog().header().text if is_global else "") + running().text, 20
        path.write_text(backup)
        async with Follow(path.parent, path, descriptors=int(keeps_open)) as follow:
            for change in changes:
                text = path.read_text() if path.exists() else ""
                now += -3600 if change == "clock set back" else 10
                if change == "edit":
                    path.write_text(text.replace("Image size", "Image  size").replace("wn", "wwn"))
                elif change == "editor":
                    replace_with(path, text.replace("wn", "wwn"))
                elif change == "cut":
                    path.write_text(text[: len(text) // 2])
                elif change == "restore":
                    replace_with(path, backup)
                elif change == "delete":
                    path.unlink(missing_ok=True)
                elif change == "restart":
                    follow.tails[0].stop()
                else:
                    append(path, JobLog().image_size(now).text.encode())
                await follow.catch_up(200)
                catalog = follow.pipeline.catalog
                in_memory = [gap for file in catalog.files for gap in catalog.place_of(file.file_id)[0].gaps]
                assert all(end is None or start <= end for start, end in follow.gaps + in_memory)

    with tempfile.TemporaryDirectory() as directory:
        asyncio.run(play(Path(directory, "log")))
