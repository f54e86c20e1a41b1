"""What a path on the command line stands for."""

import os
import time

import pytest

from condor_ledger.errors import LedgerError, UsageError
from condor_ledger.tail import discovery
from condor_ledger.tail.discovery import Search, check_sources
from condor_ledger.tail.model import Source
from condor_ledger.tail.read_all import read_to_end
from condor_ledger.tail.trust import Trust
from tests.support.paths import RECORDINGS
from tests.tail.reading import Store, open_files, sources, submits
from tests.tail.rotating_writer import RotatingWriter, submit

NOTES = b"These notes are long enough to be judged, and they are certainly no event log.\n"


def test_a_directory_is_searched_one_level_and_other_files_are_passed_over(tmp_path, store):
    (tmp_path / "job.log").write_bytes(submits(1))
    (tmp_path / "notes").write_bytes(NOTES)
    (tmp_path / "empty").touch()
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "deeper").mkdir()
    (tmp_path / "deeper" / "job.log").write_bytes(submits(2))
    skipped = []
    store.load(tmp_path, on_skip=skipped.append)
    assert store.clusters == [1]
    assert skipped == [str(tmp_path / name) for name in ("empty", "notes", "pipe")]
    store.load(tmp_path / "**" / "*.log")
    assert sorted(store.clusters) == [1, 2]


def test_user_logs_with_numbers_are_not_rotations(tmp_path, store):
    for cluster, name in enumerate(["job.log", "job.log.1", "job.log.2"], 1):
        (tmp_path / name).write_bytes(submits(cluster))
    store.load(tmp_path / "job.log")
    assert store.clusters == [1]
    store.load(tmp_path)
    assert len(store.logs) == 3


def test_one_rotated_file_is_read_alone_as_part_of_its_log(store):
    store.load(RECORDINGS / "rotation-text" / "EventLog.3")
    [file] = store.known
    assert (file.log, file.path) == (str(RECORDINGS / "rotation-text" / "EventLog"), f"{file.log}.3")


def test_rotated_files_are_found_while_the_live_one_is_absent(tmp_path, store):
    writer = RotatingWriter(tmp_path / "EventLog")
    writer.write(2)
    writer.rotate()
    store.load(writer.path)
    assert store.clusters == [1, 2]


def test_global_logs_come_first_whatever_the_order_of_arguments(tmp_path):
    RotatingWriter(tmp_path / "z").write()
    for name in "ab":
        (tmp_path / name).write_bytes(submits(1))
    for order in ("abz", "bza"):
        batches = Store().load(*(tmp_path / name for name in order))
        assert "".join(batch.file.log[-1] for batch in batches) == "zab"


def test_links_and_relative_paths_lead_to_one_log(tmp_path, store, monkeypatch):
    (tmp_path / "job.log").write_bytes(submits(1))
    (tmp_path / "link").symlink_to("job.log")
    (tmp_path / "here").symlink_to(tmp_path)
    monkeypatch.chdir(tmp_path)
    store.load("job.log", "link", "here/./link", f"../{tmp_path.name}/job.log", ".")
    assert (store.logs, store.clusters) == ([str(tmp_path / "job.log")], [1])


def test_the_total_is_what_is_then_read_and_no_file_stays_open(store):
    totals = []
    batches = store.load(RECORDINGS / "rotation-text", on_total=totals.append, batch_bytes=10_000)
    assert totals == [sum(batch.bytes_read for batch in batches)]
    assert open_files(RECORDINGS) == []


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent", "absent does not exist"),
        ("notes", "notes is not an HTCondor event log"),
        ("pipe", "pipe is not a regular file"),
        ("*.nothing", "no file matches"),
        ("loop", "Too many levels of symbolic links"),
        ("notes/job.log", "Not a directory"),
    ],
)
def test_a_bad_path_is_an_error_before_anything_is_read(tmp_path, name, message):
    (tmp_path / "a.log").write_bytes(submits(1))
    (tmp_path / "notes").write_bytes(NOTES)
    (tmp_path / "loop").symlink_to("loop")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(LedgerError, match=message):
        next(read_to_end(sources(tmp_path / "a.log", tmp_path / name), [], Trust()))


def test_an_empty_file_is_fine_and_a_daemon_may_wait_for_a_missing_one(tmp_path, store):
    (tmp_path / "empty").touch()
    check_sources(sources(tmp_path / "absent", tmp_path / "*.log"), must_exist=False)
    assert store.load(tmp_path / "empty") == []


@pytest.mark.parametrize("name", ["Mars/Olympus", "../etc", "Europe", ""])
def test_an_unknown_time_zone_is_named(tmp_path, name):
    with pytest.raises(UsageError, match=f"unknown time zone '{name}'"):
        check_sources([Source(str(tmp_path), timezone=name)], must_exist=True)


@pytest.mark.parametrize("setting", ["Europe/Berlin", "CET-1CEST,M3.5.0,M10.5.0/3"])
def test_local_times_follow_the_hosts_daylight_saving_rules(tmp_path, store, monkeypatch, setting):
    monkeypatch.setenv("TZ", setting)
    time.tzset()
    winter, summer = 1_736_942_400, 1_752_580_800
    (tmp_path / "job.log").write_bytes(submit(1, "json", winter) + submit(2, "json", summer))
    store.load(tmp_path / "job.log")
    assert [event.time for event in store.events] == [winter - 3600, summer - 7200]


def test_a_judged_file_is_opened_again_only_when_it_has_changed(tmp_path, monkeypatch):
    (tmp_path / "notes").write_bytes(NOTES)
    os.utime(tmp_path / "notes", (0, 0))
    search, opened, open_regular = Search(Source(str(tmp_path)), Trust()), [], discovery.open_regular
    monkeypatch.setattr(discovery, "open_regular", lambda *args: opened.append(args) or open_regular(*args))
    search.run()
    search.run()
    assert len(opened) == 1
    (tmp_path / "notes").write_bytes(submits(1))
    assert len(search.run().targets) == 1
