"""Rotation of the global log that loses nothing."""

import os
import shutil

import pytest

from condor_ledger.tail.log import Progress
from tests.tail.reading import open_files
from tests.tail.rotating_writer import FORMATS, RotatingWriter

every_format = pytest.mark.parametrize("style", FORMATS)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "EventLog"


def assert_complete(reader, writer):
    store = reader.catch_up()
    assert sorted(store.clusters) == writer.written
    assert len(store.chains) == 1
    assert store.gaps == []


@every_format
@pytest.mark.parametrize("max_rotations", [1, 5])
@pytest.mark.parametrize("down", [False, True])
@pytest.mark.parametrize("seen", [0, 1, 20])
def test_rotation_is_followed(path, tail, style, max_rotations, down, seen):
    writer, reader = RotatingWriter(path, style, max_rotations=max_rotations), tail(path)
    for _ in range(8):
        writer.begin()
        writer.write(seen)
        reader.catch_up()
        if down:
            reader.stop()
        writer.write(3)
        writer.rotate()
    writer.write()
    assert_complete(reader, writer)
    assert reader.store.clusters == writer.written


@every_format
def test_polling_between_any_two_renames_is_harmless(path, tail, style):
    writer, reader = RotatingWriter(path, style, max_rotations=6), tail(path)
    for _ in range(4):
        writer.write(2)
        writer.rotate()
    writer.write(2)
    for _ in writer.rotation_steps():
        reader.step()
    assert reader.step().problem is None
    path.touch()
    reader.step()
    writer.write()
    assert_complete(reader, writer)


def test_a_rename_during_the_listing_is_noticed(path, tail, monkeypatch):
    writer, reader = RotatingWriter(path, "json", max_rotations=5), tail(path)
    writer.write(2)
    reader.catch_up()
    scandir = os.scandir

    def rotate_after_first_listing(directory):
        if len(calls) == 1:
            writer.rotate()
            writer.write(2)
        calls.append(directory)
        return scandir(directory)

    calls = []
    monkeypatch.setattr(os, "scandir", rotate_after_first_listing)
    assert reader.step().progress is Progress.RENAMING
    assert_complete(reader, writer)


@every_format
def test_late_appends_reach_us_in_any_kept_file(path, tail, style):
    writer, reader = RotatingWriter(path, style, max_rotations=30), tail(path)
    for _ in range(20):
        writer.write(2)
        writer.rotate()
    reader.catch_up()
    writer.write_late(1)
    writer.write_late(19)
    assert_complete(reader, writer)


def test_a_late_append_to_a_deleted_file_is_drained(path, tail):
    writer, reader = RotatingWriter(path), tail(path)
    writer.write(2)
    with path.open("ab", buffering=0) as shadow:
        for _ in range(3):
            reader.catch_up()
            writer.rotate()
            writer.write(2)
        shadow.write(writer.next_event())
    assert_complete(reader, writer)


@pytest.mark.parametrize("down", [False, True])
@pytest.mark.parametrize(("old", "new"), [("text", "iso"), ("iso", "text")])
@pytest.mark.parametrize("seen", [0, 3, 30])
def test_a_header_of_another_length_does_not_make_a_new_file(path, tail, down, old, new, seen):
    writer, reader = RotatingWriter(path, old), tail(path)
    writer.begin()
    writer.write(seen)
    reader.catch_up()
    if down:
        reader.stop()
    writer.write(2)
    writer.rotate(header_style=new)
    writer.write()
    overwritten = 1 if not seen and new == "iso" else 0
    assert reader.catch_up().clusters == writer.written[overwritten:]
    assert len(reader.store.known) == 2


@every_format
def test_files_that_begin_with_the_same_event_are_told_apart(path, tail, style):
    writer, reader = RotatingWriter(path, style, max_rotations=5), tail(path)
    writer.write()
    reader.catch_up()
    reader.stop()
    writer.rotate()
    writer.repeat()
    writer.write()
    writer.rotate()
    assert_complete(reader, writer)


@every_format
@pytest.mark.parametrize("down", [False, True])
def test_a_file_renamed_by_hand_is_read_to_its_end(path, tail, style, down):
    writer, reader = RotatingWriter(path, style), tail(path)
    writer.write(5)
    reader.catch_up()
    if down:
        reader.stop()
    moved = path.rename(path.with_suffix(".moved"))
    reader.catch_up()
    with moved.open("ab") as shadow:
        shadow.write(writer.next_event())
    writer.write(2)
    assert_complete(reader, writer)


@every_format
def test_a_copy_under_a_rotated_name_is_not_a_second_occurrence(path, tail, style):
    writer, reader = RotatingWriter(path, style), tail(path)
    writer.write(5)
    reader.catch_up()
    shutil.copy(path, path.with_suffix(".1"))
    writer.write(2)
    assert sorted(reader.catch_up().merged.elements()) == writer.written
    assert reader.store.gaps == []


def test_copy_and_truncate_loses_nothing(path, tail):
    writer, reader = RotatingWriter(path), tail(path)
    writer.write(10)
    reader.catch_up()
    writer.write(2)
    shutil.copy(path, path.with_suffix(".1"))
    os.truncate(path, 0)
    writer.write(20)
    assert_complete(reader, writer)


@pytest.mark.parametrize("settings", [(1, 3), (3, 1)])
def test_dot_old_takes_its_place_among_numbered_files(path, store, settings):
    writer = RotatingWriter(path)
    for writer.max_rotations in settings:
        writer.write(2)
        writer.rotate()
    writer.write()
    store.load(path)
    assert (store.clusters, store.gaps) == (writer.written, [])


def test_year_less_files_are_dated_across_new_year(path, store):
    writer = RotatingWriter(path, max_size=600, max_rotations=20, now=1_704_067_190)
    writer.write(20)
    store.load(path)
    assert [event.time for event in store.events] == list(range(1_704_067_191, 1_704_067_211))


def test_many_rotations_leave_bounded_state_and_few_row_updates(path, tail):
    writer, reader = RotatingWriter(path, max_rotations=12), tail(path)
    for _ in range(100):
        writer.write(2)
        batches = reader.step().batches
        writer.rotate()
    assert len(batches) <= 3
    assert len(reader.log.stored_files()) < 50
    assert len(open_files(path.parent)) <= 8
    assert_complete(reader, writer)


def test_a_long_forgotten_file_that_comes_back_is_a_copy(path, tail):
    writer, reader = RotatingWriter(path, max_rotations=2), tail(path)
    writer.write(2)
    backup = path.read_bytes()
    for _ in range(60):
        reader.catch_up()
        writer.rotate()
        writer.write()
    path.with_suffix(".9").write_bytes(backup)
    assert sorted(reader.catch_up().merged.elements()) == writer.written
    assert reader.store.gaps == []
