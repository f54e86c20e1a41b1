"""Gzip, standard input and process substitution."""

import gzip
import os
import sys

import pytest

from condor_ledger.errors import LedgerError, UsageError
from condor_ledger.tail.follower import Follower
from condor_ledger.tail.trust import Trust
from tests.tail.reading import sources, submits

MANY = submits(*range(1, 5001))


@pytest.fixture
def pipe():
    readers = []

    def holding(data):
        reader, writer = os.pipe()
        os.write(writer, data)
        os.close(writer)
        readers.append(os.fdopen(reader))
        return readers[-1]

    yield holding
    for reader in readers:
        reader.close()


def test_gzip_is_known_by_its_content_and_read_once(tmp_path, store):
    (tmp_path / "job.log").write_bytes(gzip.compress(submits(1)) + gzip.compress(submits(2)) + bytes(9))
    (tmp_path / "notes.gz").write_bytes(gzip.compress(b"Dear admin,\n" * 20))
    store.load(tmp_path)
    assert (store.clusters, store.damage) == ([1, 2], [])
    assert store.load(tmp_path) == []


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [(lambda data: data[: len(data) // 2], "cut short"), (lambda data: data[:-8] + bytes(8), "corrupt")],
)
def test_damaged_gzip_gives_what_it_can(tmp_path, store, spoil, problem):
    (tmp_path / "job.log.gz").write_bytes(spoil(gzip.compress(MANY)))
    store.load(tmp_path / "job.log.gz")
    assert store.clusters[:2000] == list(range(1, 2001))
    assert problem in store.damage[-1].problem
    assert store.load(tmp_path / "job.log.gz") == []


def test_each_distinct_standard_input_is_a_log_of_its_own(store, pipe, monkeypatch):
    for name, data in [("-", submits(1)), ("/dev/stdin", gzip.compress(submits(1))), ("-", submits(2))]:
        monkeypatch.setattr(sys, "stdin", pipe(data))
        store.load(name)
    assert sorted(store.clusters) == [1, 2]
    assert all(file.log.startswith("stdin:") and file.trusted for file in store.known)


def test_process_substitution_is_read(store, pipe):
    store.load(*(f"/dev/fd/{pipe(submits(cluster)).fileno()}" for cluster in (1, 2)))
    assert sorted(store.clusters) == [1, 2]


def test_other_text_on_standard_input_is_an_error(store, pipe, monkeypatch):
    monkeypatch.setattr(sys, "stdin", pipe(b"hello\n"))
    with pytest.raises(LedgerError, match="standard input is not an HTCondor event log"):
        store.load("-")


def test_neither_can_be_followed(tmp_path, tail):
    with pytest.raises(UsageError, match="standard input cannot be followed"):
        Follower(sources("-"), [], Trust())
    (tmp_path / "job.log.gz").write_bytes(gzip.compress(submits(1)))
    assert "condor-ledger import" in tail(tmp_path / "job.log.gz").step().problem
