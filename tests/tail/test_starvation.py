"""Logs that flood, hang or are very many."""

import asyncio
import os
import subprocess
import sys
import threading

import pytest

from condor_ledger.tail import files
from condor_ledger.tail.follower import Follower
from condor_ledger.tail.model import Source
from condor_ledger.tail.trust import Trust
from tests.tail.reading import SetClock, append, open_files, sources, submits
from tests.tail.rotating_writer import RotatingWriter


@pytest.fixture
def hang(monkeypatch):
    """Opening a file with "hung" in its name blocks, as on a dead NFS server, until this is set."""
    answer, open_regular = threading.Event(), files.open_regular
    answer.has_begun = threading.Event()

    def open_slowly(path, owners):
        if "hung" in path.rpartition("/")[2]:
            answer.has_begun.set()
            answer.wait()
        return open_regular(path, owners)

    monkeypatch.setattr(files, "open_regular", open_slowly)
    yield answer
    answer.set()


async def test_a_flood_gets_only_its_share(tmp_path, store):
    (tmp_path / "flood.log").write_bytes(submits(1) * 100_000)
    (tmp_path / "quiet.log").write_bytes(submits(2))
    writer = RotatingWriter(tmp_path / "EventLog")
    users = [Source(str(tmp_path / name), trusted=False) for name in ("flood.log", "quiet.log")]
    async with Follower([*users, *sources(writer.path)], [], Trust()) as follower:
        await store.follow(follower, lambda: store.events)
        writer.write()
        while len(store.logs) < 3:
            batches = store.commit(await follower.read())
            assert sum(batch.bytes_read for batch in batches) <= 4 << 20
            assert batches == sorted(batches, key=lambda batch: not batch.file.trusted)
        assert follower.status()[users[0].path].lag_bytes > 0


async def test_a_hanging_log_stops_no_other_and_is_named(tmp_path, store, hang):
    hung, other = tmp_path / "hung.log", tmp_path / "other.log"
    hung.write_bytes(submits(1))
    other.write_bytes(submits(2))
    clock = SetClock()
    async with Follower(sources(tmp_path), [], Trust(), clock=clock) as follower:
        await store.follow(follower, lambda: len(follower.status()) == 2)
        assert await asyncio.to_thread(hang.has_begun.wait, 20)
        clock.now += 1
        await store.follow(follower, lambda: store.events)
        assert follower.status()[str(hung)].problem is None
        clock.now += 30
        await store.follow(follower, lambda: follower.status()[str(hung)].problem)
        assert "does not answer" in follower.status()[str(hung)].problem
        assert (store.clusters, follower.trusted_caught_up_at()) == ([2], None)
        hang.set()
        await store.follow(follower, follower.trusted_caught_up_at)
    assert store.clusters == [1, 2]


async def test_a_log_beside_a_hanging_one_waits_for_a_thread_only_once(tmp_path, store, hang):
    (tmp_path / "hung.log").write_bytes(submits(1))
    (tmp_path / "other.log").write_bytes(submits(2) * 20_000)
    clock = SetClock()
    async with Follower(sources(tmp_path), [], Trust(), clock=clock) as follower:
        await store.follow(follower, lambda: len(follower.status()) == 2)
        assert await asyncio.to_thread(hang.has_begun.wait, 20)
        clock.now += 1
        await store.follow(follower, lambda: len(store.events) == 20_000)
    assert set(store.clusters) == {2}


async def test_many_backlogs_are_handed_over_a_share_at_a_time(tmp_path, store):
    for number in range(20):
        (tmp_path / f"{number}.log").write_bytes(submits(number + 1) * 2000)
    async with Follower(sources(tmp_path), [], Trust(), clock=SetClock()) as follower:
        while len(store.events) < 40_000:
            batches = store.commit(await follower.read())
            assert sum(batch.bytes_read for batch in batches) <= (512 + 256) << 10


async def test_hanging_user_logs_cannot_take_the_global_logs_thread(tmp_path, store, hang):
    for number in range(40):
        (tmp_path / f"hung{number}.log").write_bytes(submits(7))
    writer = RotatingWriter(tmp_path / "EventLog")
    writer.write()
    async with Follower(
        [Source(f"{tmp_path}/*.log", trusted=False), *sources(writer.path)], [], Trust()
    ) as f:
        await store.follow(f, f.trusted_caught_up_at)
        writer.write()
        await store.follow(f, lambda: len(store.events) == 2)
    assert store.clusters == [1, 2]


def test_a_hanging_log_does_not_keep_the_process_alive(tmp_path):
    (tmp_path / "job.log").write_bytes(submits(1))
    program = """
import asyncio, sys, threading
from condor_ledger.tail import files, follower, model, trust
stuck = threading.Event()
files.open_regular = lambda *args: stuck.set() or threading.Event().wait()
async def main():
    async with follower.Follower([model.Source(sys.argv[1])], [], trust.Trust(), poll_seconds=0.01) as f:
        while not stuck.is_set():
            await f.read()
asyncio.run(main())
"""
    assert subprocess.run([sys.executable, "-c", program, tmp_path], timeout=30).returncode == 0


@pytest.mark.slow
async def test_ten_thousand_logs_need_few_descriptors_and_threads(tmp_path, store):
    paths = [tmp_path / f"{cluster % 500}" / f"{cluster}.log" for cluster in range(1, 10_001)]
    for cluster, path in enumerate(paths, 1):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(submits(cluster))
    descriptors, threads = len(list(os.scandir("/proc/self/fd"))), threading.active_count()
    async with Follower(sources(tmp_path / "*" / "*.log"), [], Trust()) as follower:
        await store.follow(follower, follower.trusted_caught_up_at, timeout=120)
        assert len(store.events) == 10_000
        assert len(list(os.scandir("/proc/self/fd"))) - descriptors < 350
        assert threading.active_count() - threads < 100
        append(paths[-1], submits(10_001))
        await follower.catch_up([str(paths[-1])])
        await store.follow(follower, lambda: len(store.events) == 10_001)
    assert open_files(tmp_path) == []
