"""User logs that are truncated, deleted or replaced."""

import shutil

import pytest

from tests.tail.reading import append, open_files, submits


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "job.log"
    path.write_bytes(submits(1, 2))
    return path


def chains(store):
    return [[event.cluster for event in chain] for chain in store.chains]


@pytest.mark.parametrize("after", [[3], [3, 4], [3, 4, 5], [1, 4, 5]], ids=str)
@pytest.mark.parametrize("down", [False, True])
def test_truncation_starts_a_new_chain_with_an_uncertain_gap(path, tail, after, down):
    reader = tail(path)
    reader.catch_up()
    if down:
        reader.stop()
    path.write_bytes(submits(*after))
    reader.step(thorough=False)
    assert chains(reader.catch_up()) == [[1, 2], after]
    assert [gap.certain for gap in reader.store.gaps] == [False]
    assert [file.retired for file in reader.store.known] == [True, False]


def test_a_file_seen_empty_after_truncation_makes_one_gap(path, tail):
    reader = tail(path)
    reader.catch_up()
    path.write_bytes(b"")
    reader.catch_up()
    reader.stop()
    append(path, submits(3))
    assert (chains(reader.catch_up()), len(reader.store.gaps)) == ([[1, 2], [3]], 1)


def test_a_deleted_log_is_drained_beside_its_successor_and_then_closed(path, tail):
    reader = tail(path)
    reader.catch_up()
    with path.open("ab", buffering=0) as shadow:
        path.unlink()
        reader.catch_up()
        path.write_bytes(submits(4))
        reader.catch_up()
        shadow.write(submits(3))
    assert (chains(reader.catch_up()), reader.store.gaps) == ([[1, 2, 3], [4]], [])
    reader.now += 3600
    assert [file.retired for file in reader.catch_up().known] == [True, False]
    assert open_files(path.parent) == []


def test_replacing_a_file_that_was_not_open_is_an_uncertain_gap(path, tail):
    reader = tail(path, descriptors=0)
    reader.catch_up()
    path.unlink()
    path.write_bytes(submits(4))
    assert (chains(reader.catch_up()), len(reader.store.gaps)) == ([[1, 2], [4]], 1)


def test_a_longer_copy_put_in_its_place_is_read_on(path, store):
    store.load(path)
    append(shutil.copy(path, path.with_name("new")), submits(3))
    path.with_name("new").rename(path)
    store.load(path)
    assert (chains(store), store.gaps) == ([[1, 2, 3]], [])


def test_a_file_that_was_away_for_a_while_is_read_on(path, tail):
    reader = tail(path, descriptors=0)
    reader.catch_up()
    away = path.rename(path.with_name("away"))
    reader.catch_up()
    append(away.rename(path), submits(3))
    assert (chains(reader.catch_up()), reader.store.gaps) == ([[1, 2, 3]], [])
