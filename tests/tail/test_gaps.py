"""Files of the global log that are lost."""

import os

import pytest

from tests.tail.rotating_writer import FORMATS, START, RotatingWriter


@pytest.fixture
def path(tmp_path):
    return tmp_path / "EventLog"


def fill(writer, files):
    for _ in range(files):
        writer.write(3)
        writer.rotate()
    writer.write(3)


@pytest.mark.parametrize("style", FORMATS)
@pytest.mark.parametrize("down", [False, True])
def test_lost_files_make_one_gap_that_names_the_settings(path, tail, style, down):
    writer, reader = RotatingWriter(path, style), tail(path)
    writer.write(3)
    reader.catch_up()
    if down:
        reader.stop()
    writer.rotate()
    fill(writer, 3)
    reader.catch_up()
    reader.stop()
    [gap] = reader.catch_up().gaps
    assert reader.store.clusters == [1, 2, 3, *range(10, 16)]
    assert (gap.after, gap.before, gap.certain) == (START + 3, START + 10, style != "json")
    assert "EVENT_LOG_MAX_ROTATIONS" in gap.explanation
    assert "EVENT_LOG_MAX_SIZE" in gap.explanation


@pytest.mark.parametrize(("unread", "gaps"), [(0, []), (1, [True])])
def test_headers_prove_whether_a_deleted_file_was_read_to_its_end(path, tail, unread, gaps):
    writer, reader = RotatingWriter(path), tail(path)
    writer.write(3)
    reader.catch_up()
    reader.stop()
    writer.write(unread)
    writer.rotate()
    fill(writer, 1)
    assert [gap.certain for gap in reader.catch_up().gaps] == gaps


@pytest.mark.parametrize("style", FORMATS)
def test_what_was_gone_before_the_first_start_is_no_gap(path, tail, style):
    fill(RotatingWriter(path, style), 5)
    store = tail(path).catch_up()
    assert (len(store.events), store.gaps) == (6, [])


@pytest.mark.parametrize("style", FORMATS)
def test_a_hole_in_an_imported_set_is_one_gap(path, store, style):
    fill(RotatingWriter(path, style, max_rotations=9), 4)
    path.with_suffix(".2").unlink()
    store.load(path)
    store.load(path)
    assert [(gap.after, gap.before) for gap in store.gaps] == [(START + 6, START + 10)]


def test_a_file_left_out_of_the_command_line_is_a_gap(path, store):
    fill(RotatingWriter(path, max_rotations=9), 4)
    store.load(path.with_suffix(".1"), path.with_suffix(".3"))
    assert store.clusters == [4, 5, 6, 10, 11, 12]
    assert [gap.certain for gap in store.gaps] == [True]


@pytest.mark.parametrize("style", FORMATS)
def test_older_files_that_turn_up_later_go_first(path, store, style):
    writer = RotatingWriter(path, style, max_rotations=9)
    fill(writer, 4)
    archive = {age: writer.rotated(age).rename(path.with_name(f"archive{age}")) for age in (3, 4)}
    store.load(path)
    for age, kept in archive.items():
        kept.rename(writer.rotated(age))
    store.load(path)
    assert (store.clusters, store.gaps) == (writer.written, [])


def test_a_file_cut_short_by_a_power_failure_is_read_again_as_a_copy(path, tail):
    writer, reader = RotatingWriter(path), tail(path)
    writer.write(10)
    synced = path.stat().st_size
    writer.write(2)
    reader.catch_up()
    reader.stop()
    os.truncate(path, synced)
    fill(writer, 1)
    assert sorted(reader.catch_up().merged.elements()) == writer.written
    assert [gap.certain for gap in reader.store.gaps] == [False]


@pytest.mark.parametrize("down", [False, True])
def test_a_short_file_that_is_cut_does_not_stall_its_log(path, tail, down):
    writer, reader = RotatingWriter(path), tail(path)
    writer.write(1)
    synced = path.stat().st_size
    writer.write(1)
    reader.catch_up()
    if down:
        reader.stop()
    os.truncate(path, synced)
    assert [(gap.after, gap.before) for gap in reader.catch_up().gaps] == [(START + 2, None)]
