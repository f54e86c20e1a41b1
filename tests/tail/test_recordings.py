"""Logs that real pools wrote."""

import random
import shutil
from collections import Counter

import pytest

from tests.support.paths import RECORDINGS, SHARED_LOGS, needs_shared_logs
from tests.tail.reading import Store, parsed_events

POOL = SHARED_LOGS / "pool"
ROTATED_SETS = [
    RECORDINGS / "rotation-text",
    pytest.param(POOL / "rotation-json", marks=needs_shared_logs),
    pytest.param(POOL / "rotation-races", marks=needs_shared_logs),
]


def tally(events):
    return Counter((e.number, e.cluster, e.proc, e.time) for e in events if e.number != 28)


@pytest.mark.parametrize("directory", ROTATED_SETS, ids=lambda path: path.name)
def test_rotated_files_hold_exactly_the_user_logs_events(directory, store):
    store.load(directory / "EventLog")
    assert len(store.chains) == 1
    assert tally(store.events) == tally(parsed_events(directory / "jobs.log", 2026))
    assert (store.gaps, store.damage) == ([], [])
    assert all(file.is_global for file in store.known)
    assert store.load(directory / "EventLog") == []


@pytest.mark.parametrize("directory", ROTATED_SETS[:2], ids=lambda path: path.name)
def test_importing_one_by_one_in_any_order_gives_the_same_chain(directory, store):
    whole = Store()
    whole.load(directory / "EventLog")
    paths = sorted(directory.glob("EventLog.*"))
    random.Random(1).shuffle(paths)
    for path in [*paths, directory / "EventLog"]:
        store.load(path)
    assert store.chains == whole.chains
    assert store.gaps == []


@pytest.mark.parametrize("directory", ROTATED_SETS, ids=lambda path: path.name)
def test_a_restored_copy_of_the_directory_yields_nothing_new(directory, store, tmp_path):
    shutil.copytree(directory, tmp_path / "log")
    store.load(tmp_path / "log" / "EventLog")
    shutil.copytree(tmp_path / "log", tmp_path / "copy")
    shutil.rmtree(tmp_path / "log")
    (tmp_path / "copy").rename(tmp_path / "log")
    assert store.load(tmp_path / "log" / "EventLog") == []


@needs_shared_logs
def test_overwritten_first_events_are_damage_and_no_gap(store):
    store.load(POOL / "rotation-format-change" / "EventLog")
    assert len(store.events) == 1661 - 3
    assert len(store.damage) >= 3
    assert store.gaps == []


def test_a_log_that_was_moved_by_hand_is_read_under_its_new_name(store):
    store.load(RECORDINGS / "restart-and-move" / "EventLog*")
    assert [log.rpartition("/")[2] for log in store.logs] == ["EventLog", "EventLog.moved"]
    assert store.gaps == []


def test_small_batches_give_the_same_events(store):
    path = RECORDINGS / "scenarios" / "mixed.log"
    assert len(store.load(path, batch_bytes=100)) > 5
    assert store.events == parsed_events(path, 2026)


def test_a_real_truncation_that_outgrew_the_old_size_is_noticed(store, tmp_path):
    before, after = (RECORDINGS / "scenarios" / f"truncated.{end}" for end in ("before", "log"))
    for version in (before, after):
        (tmp_path / "job.log").write_bytes(version.read_bytes())
        store.load(tmp_path / "job.log")
    assert store.chains == [parsed_events(before, 2026), parsed_events(after, 2026)]
    assert [gap.certain for gap in store.gaps] == [False]
