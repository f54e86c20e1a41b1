"""However junk arrives in a followed log, it is reported as an import of the same bytes reports it."""

import os
import tempfile
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from condor_ledger.events.model import Damage
from tests.tail.reading import Store, Tail, append, submits
from tests.tail.rotating_writer import FORMATS, submit

JUNK = [b"x", b"junk\n", b"x" * 255, b"x" * 1000, b"some junk\n" * 100, b"\xff\xfe\x01", b"{x}"]
NULS = [bytes(1), bytes(100), bytes(5000)]


@pytest.mark.parametrize("style", FORMATS)
@pytest.mark.parametrize("junk", [*JUNK, *NULS, b"y" * 3_000_000], ids=len)
def test_junk_that_arrives_by_itself_is_reported_promptly_and_once(tmp_path, tail, style, junk):
    path, first = tmp_path / "job.log", submit(1, style)
    path.write_bytes(first)
    reader = tail(path)
    reader.catch_up()
    append(path, junk)
    reader.catch_up()
    reader.now += 2
    expected = [Damage(len(first), len(junk), "NUL bytes" if junk in NULS else "not an event")]
    assert (reader.catch_up().damage, reader.log.lag_bytes) == (expected, 0)
    reader.stop()
    append(path, submit(2, style))
    store = reader.catch_up()
    assert (store.damage, store.damage_counted, store.clusters) == (expected, 1, [1, 2])


@pytest.mark.parametrize("style", FORMATS)
@pytest.mark.parametrize("junk", [b"xyz", b"x" * 1000], ids=len)
def test_a_half_written_event_behind_junk_is_no_part_of_it(tmp_path, tail, style, junk):
    path, first = tmp_path / "job.log", submit(1, style)
    path.write_bytes(first + junk)
    reader = tail(path)
    for byte in submit(2, style):
        append(path, bytes([byte]))
        assert reader.catch_up().damage == [Damage(len(first), len(junk), "not an event")]
    assert (reader.store.clusters, reader.store.damage_counted) == ([1, 2], 1)


def test_zeros_that_nfs_shows_for_a_moment_are_no_damage(tmp_path, tail):
    path = tmp_path / "job.log"
    path.write_bytes(submits(*range(1, 20)) + bytes(len(submit(20))))
    reader = tail(path)
    reader.catch_up()
    path.write_bytes(submits(*range(1, 21)))
    reader.catch_up()
    reader.now += 2
    store = reader.catch_up()
    assert (store.clusters, store.damage_counted, store.gaps) == (list(range(1, 21)), 0, [])


def test_a_torn_tail_that_format_1_reported_is_not_reported_again(tmp_path, store):
    path = tmp_path / "job.log"
    path.write_bytes(submit(1) + submit(2)[:40])
    store.load(path)
    ((key, file),) = store.files.items()
    resume = msgspec.msgpack.decode(file.resume)
    del resume["unfinished_damage"]
    store.files[key] = msgspec.structs.replace(file, resume=msgspec.msgpack.encode(resume))
    append(path, submit(3))
    store.load(path)
    assert (store.clusters, store.damage_counted) == ([1, 3], 1)


NOISE = [*JUNK, *NULS, b"\n", b"...\n", b"12", b"<", b"{", b"\r"]
pieces = st.lists(st.sampled_from(NOISE) | st.none() | st.integers(1, 70), min_size=1, max_size=8)
writes = st.lists(st.tuples(st.integers(1, 400), st.sampled_from([0, 0, 2, 30]), st.booleans()), max_size=15)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(FORMATS), pieces, writes, st.sampled_from([300, 1 << 20]))
def test_following_and_importing_find_the_same(style, pieces, writes, limit):
    """A piece is noise, a whole event (None), or so many bytes of one."""
    data = b"".join(
        piece if isinstance(piece, bytes) else submit(cluster, style)[:piece]
        for cluster, piece in enumerate(pieces, 1)
    )
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "job.log")
        reader, imported = Tail(path), Store()
        path.write_bytes(b"" if None in pieces else submit(99, style))
        try:
            for length, pause, restart in [*writes, (len(data), 30, False)]:
                append(path, data[:length])
                os.utime(path, (path.stat().st_ctime + reader.now,) * 2)
                data = data[length:]
                reader.catch_up(limit)
                reader.now += pause
                followed = reader.catch_up(limit)
                if restart:
                    reader.stop()
            lag = reader.log.lag_bytes
        finally:
            reader.stop()
        if not followed.events:  # what is no event log is refused by both
            return
        imported.load(path)
    assert (followed.damage, followed.gaps, lag) == (imported.damage, [], 0)
    # An event that lacked only its last line may have been taken before junk made damage of it.
    assert [cluster for cluster in followed.clusters if cluster in imported.clusters] == imported.clusters
    if all(pause < 30 for _, pause, _ in writes):
        assert (followed.damage_counted, followed.clusters) == (len(imported.damage), imported.clusters)
