"""Files that end in the middle of a record."""

import os

import pytest

from tests.tail.reading import Store, append, submits
from tests.tail.rotating_writer import FORMATS, submit


@pytest.mark.parametrize("style", FORMATS)
def test_an_import_at_any_byte_neither_loses_nor_doubles(tmp_path, style):
    path, first, second = tmp_path / "job.log", submit(1, style), submit(2, style)
    for cut in range(1, len(second)):
        store = Store()
        path.write_bytes(first + second[:cut])
        store.load(path)
        assert store.load(path) == []
        append(path, second[cut:] + submit(3, style))
        store.load(path)
        assert (cut, store.clusters, store.gaps, store.damage) == (cut, [1, 2, 3], [], [])


@pytest.mark.parametrize("style", FORMATS)
def test_no_final_newline_gives_the_clean_result(tmp_path, store, style):
    (tmp_path / "job.log").write_bytes(submit(1, style) + submit(2, style).rstrip())
    store.load(tmp_path / "job.log")
    assert (store.clusters, store.damage) == ([1, 2], [])


def test_a_torn_tail_is_reported_once_though_the_file_goes_on(tmp_path, store):
    path = tmp_path / "job.log"
    path.write_bytes(submit(1) + submit(2)[:20] + b"\n")
    store.load(path)
    assert [damage.offset for damage in store.damage] == [len(submit(1))]
    append(path, submit(3))
    store.load(path)
    assert (store.clusters, len(store.damage)) == ([1, 3], 1)


def test_following_waits_for_the_rest_of_a_record(tmp_path, tail):
    path, data = tmp_path / "job.log", submits(1, 2, 3)
    reader = tail(path)
    for position in range(len(data)):
        append(path, data[position : position + 1])
        reader.catch_up()
    assert reader.store.clusters == [1, 2, 3]
    assert (reader.store.damage, reader.store.gaps) == ([], [])


def test_a_file_server_s_slow_clock_makes_no_damage_of_a_write_under_way(tmp_path, tail):
    path = tmp_path / "job.log"
    path.write_bytes(submit(1))
    reader = tail(path)
    reader.catch_up()
    append(path, submit(2)[:40])
    os.utime(path, (1_760_000_000, 1_760_000_000))
    reader.catch_up()
    assert reader.catch_up().damage_counted == 0


def test_a_torn_tail_dated_in_the_future_is_no_lag_for_ever(tmp_path, tail):
    path = tmp_path / "job.log"
    path.write_bytes(submit(1) + submit(2)[:40])
    os.utime(path, (4_000_000_000, 4_000_000_000))
    reader = tail(path)
    reader.catch_up()
    reader.now += 30
    assert ([each.length for each in reader.catch_up().damage], reader.log.lag_bytes) == ([40], 0)


def test_a_last_event_that_turns_out_torn_does_not_cost_the_next(tmp_path, store):
    path = tmp_path / "job.log"
    path.write_bytes(submits(1, 2).removesuffix(b"\n...\n"))
    store.load(path)
    append(path, bytes(9) + submit(3))
    store.load(path)
    assert store.clusters == [1, 2, 3]


def test_following_takes_a_last_record_that_has_long_been_left_as_it_is(tmp_path, tail):
    path = tmp_path / "job.log"
    path.write_bytes(submits(1, 2).rstrip())
    reader = tail(path)
    reader.catch_up()
    os.utime(path, (1_760_000_000, 1_760_000_000))
    assert reader.catch_up().clusters == [1, 2]
    append(path, b"\n" + submit(3))
    assert reader.catch_up().clusters == [1, 2, 3]
