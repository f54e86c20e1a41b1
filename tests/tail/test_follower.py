"""The follower: wake-ups, polling, discovery and status."""

import asyncio
import errno
import logging
import os

import pytest

from condor_ledger.tail import files
from condor_ledger.tail.follower import Follower
from condor_ledger.tail.log import Log
from condor_ledger.tail.trust import Trust
from tests.tail.reading import SetClock, append, open_files, sources, submits
from tests.tail.rotating_writer import RotatingWriter

ONLY_WATCHDOG = {"poll_seconds": 3600}
ONLY_POLLING = {"poll_seconds": 0.02, "max_watches": 0}
either_way = pytest.mark.parametrize("waking", [ONLY_WATCHDOG, ONLY_POLLING], ids=["watchdog", "polling"])


@either_way
async def test_rotation_and_late_appends_are_noticed(tmp_path, store, waking):
    writer = RotatingWriter(tmp_path / "EventLog", max_rotations=20)
    async with Follower(sources(writer.path), [], Trust(), **waking) as follower:
        for act in [writer.write, writer.write, writer.rotate, writer.write, writer.write_late] * 4:
            act()
            await store.follow(follower, lambda: len(store.events) == len(writer.written))
    assert (sorted(store.clusters), store.gaps) == (writer.written, [])
    assert open_files(tmp_path) == []


@either_way
@pytest.mark.parametrize("pattern", ["", "*.log"])
async def test_logs_that_appear_later_are_found(tmp_path, store, waking, pattern):
    (tmp_path / "a.log").touch()
    async with Follower(sources(tmp_path / pattern), [], Trust(), **waking) as follower:
        await store.follow(follower, follower.trusted_caught_up_at)
        for cluster, name in enumerate(["a.log", "b.log"], 1):
            append(tmp_path / name, submits(cluster))
            await store.follow(follower, lambda cluster=cluster: cluster in store.clusters)
    assert store.clusters == [1, 2]


async def test_a_log_deleted_from_a_directory_is_still_drained(tmp_path, store):
    path = tmp_path / "job.log"
    path.write_bytes(submits(1))
    async with Follower(sources(tmp_path), [], Trust(), **ONLY_POLLING) as follower:
        await store.follow(follower, lambda: store.events)
        with path.open("ab", buffering=0) as shadow:
            path.unlink()
            (tmp_path / "other.log").write_bytes(submits(3))
            await store.follow(follower, lambda: 3 in store.clusters)
            shadow.write(submits(2))
        await store.follow(follower, lambda: 2 in store.clusters)
    assert store.clusters == [1, 2, 3]


async def test_caught_up_only_once_everything_has_been_returned(tmp_path, store):
    (tmp_path / "job.log").write_bytes(submits(*range(1, 8001)))
    paths = sources(tmp_path / "job.log", tmp_path / "absent.log")
    async with Follower(paths, [], Trust(), clock=lambda: 42.0) as follower:
        assert follower.trusted_caught_up_at() is None
        await store.follow(follower, lambda: store.events)
        status = follower.status()[paths[0].path]
        assert (status.caught_up_at, status.lag_bytes > 0) == (None, True)
        await store.follow(follower, follower.trusted_caught_up_at)
        assert len(store.events) == 8000
        await store.follow(follower, lambda: follower.status()[paths[1].path].caught_up_at)
        assert [(each.lag_bytes, each.caught_up_at) for each in follower.status().values()] == [(0, 42.0)] * 2


async def test_catch_up_does_not_wait_for_the_poll(tmp_path, store):
    path, now = tmp_path / "job.log", [1.0]
    path.write_bytes(submits(1))
    async with Follower(
        sources(path), [], Trust(), clock=lambda: now[0], poll_seconds=3600, max_watches=0
    ) as f:
        await store.follow(f, f.trusted_caught_up_at)
        for data in (submits(2), b""):
            append(path, data)
            now[0] += 1
            await f.catch_up([str(path), "/not/followed"])
            await store.follow(f, lambda: f.status()[str(path)].caught_up_at == now[0])
            assert store.clusters == [1, 2]


async def test_user_logs_take_turns_by_the_clock_and_the_global_log_has_each(tmp_path, store):
    writer, clock = RotatingWriter(tmp_path / "EventLog"), SetClock()
    writer.write()
    for number in range(499):
        (tmp_path / f"{number}.log").write_bytes(submits(7))
    async with Follower(sources(tmp_path), [], Trust(), clock=clock, max_watches=0) as follower:

        def polled():
            return {log for log, status in follower.status().items() if status.caught_up_at == clock.now}

        await store.follow(follower, follower.trusted_caught_up_at)
        seen = set()
        for most in (250, 251):  # the global log's own place is among the first 250
            clock.now += 1
            writer.write()
            for path in tmp_path.glob("*.log"):
                append(path, submits(8))
            await store.follow(follower, lambda most=most: len(polled()) >= most)
            assert (len(polled()), str(writer.path) in polled()) == (most, True)
            seen |= polled()
    assert len(seen) == 500


async def test_a_discovered_log_is_drained_when_dropped_and_resumed_when_named_again(tmp_path, store):
    path = tmp_path / "job.log"
    path.write_bytes(submits(1))
    async with Follower([], [], Trust(), poll_seconds=3600, max_watches=0) as follower:
        follower.follow_discovered([str(path), "relative.log"])
        await store.follow(follower, lambda: store.events)
        append(path, submits(2))
        follower.follow_discovered([])
        await store.follow(follower, lambda: not follower.status())
        assert store.clusters == [1, 2]
        append(path, submits(3))
        follower.follow_discovered([str(path)])
        await store.follow(follower, lambda: 3 in store.clusters)
    assert store.clusters == [1, 2, 3]


async def test_an_unreadable_log_is_logged_once_and_read_when_mended(tmp_path, store, monkeypatch, caplog):
    path, refusals = tmp_path / "job.log", []
    path.write_bytes(submits(1))

    def refuse(*args):  # file modes would not stop root
        refusals.append(args)
        raise PermissionError(errno.EACCES, "Permission denied")

    async with Follower(sources(path), [], Trust(), **ONLY_POLLING) as follower:
        with monkeypatch.context() as patch, caplog.at_level(logging.WARNING):
            patch.setattr(files, "open_regular", refuse)
            await store.follow(follower, lambda: len(refusals) > 3)
            assert follower.status()[str(path)].problem == f"cannot read {path}: Permission denied"
            assert follower.trusted_caught_up_at() is None
        await store.follow(follower, lambda: store.events)
        assert follower.status()[str(path)].problem is None
    assert caplog.messages == [f"cannot read {path}: Permission denied"]


async def test_reading_does_not_wake_the_follower(tmp_path, store, monkeypatch):
    path, polls, poll = tmp_path / "job.log", [], Log.poll
    monkeypatch.setattr(Log, "poll", lambda *args, **options: polls.append(1) or poll(*args, **options))
    path.write_bytes(submits(1))
    async with Follower(sources(tmp_path), [], Trust(), **ONLY_WATCHDOG) as follower:
        await store.follow(follower, lambda: store.events)
        with pytest.raises(asyncio.TimeoutError):
            await store.follow(follower, lambda: False, timeout=0.3)
    assert len(polls) <= 3


async def test_a_poll_that_meets_a_rotation_is_repeated_unprompted(tmp_path, store, monkeypatch):
    writer, scandir, calls = RotatingWriter(tmp_path / "EventLog", max_rotations=5), os.scandir, []
    writer.write()

    def rotate_after_first_listing(directory):
        calls.append(directory)
        if len(calls) == 2:
            writer.rotate()
            writer.write()
        return scandir(directory)

    async with Follower(sources(writer.path), [], Trust(), poll_seconds=3600, max_watches=0) as follower:
        await store.follow(follower, follower.trusted_caught_up_at)
        monkeypatch.setattr(os, "scandir", rotate_after_first_listing)
        await follower.catch_up([str(writer.path)])
        await store.follow(follower, lambda: len(store.events) == 2)
    assert (store.clusters, store.gaps) == ([1, 2], [])
