"""Logs that an editor or a shell has saved in another encoding, or with other line ends."""

import gzip
import os
import sys

import msgspec
import pytest

from condor_ledger.tail.cursor import from_format_1
from condor_ledger.tail.follower import Follower
from condor_ledger.tail.trust import Trust
from tests.events.reading import RECORDS, ad, as_json, as_xml, record
from tests.tail.reading import ALICE, Store, append, needs_root, sources, submits
from tests.tail.rotating_writer import RotatingWriter

WAYS = {
    **{
        encoding: lambda text, encoding=encoding: text.encode(encoding)
        for encoding in ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
    },
    "utf-16-be-bom": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "utf-16-crlf": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-cr": lambda text: text.replace("\n", "\r").encode("utf-16"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
}
each_way = pytest.mark.parametrize("save", WAYS.values(), ids=WAYS)
NOTES = ["Zoë", "🙂 €", "last"]
LOG = "".join(record(8, note) for note in NOTES)


def notes(store):
    return [event.text for event in store.events]


@each_way
@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_a_copy_gives_the_events_of_the_original_once(tmp_path, store, save, pack):
    text, original = "Hi,\nmy log:\n" + "".join(RECORDS), Store()
    (tmp_path / "original").write_text(text, encoding="utf-8")
    (tmp_path / "copy").write_bytes(pack(save(text)))
    original.load(tmp_path / "original")
    store.load(tmp_path / "copy")
    assert (len(store.events), store.events, store.damage) == (len(RECORDS), original.events, [])
    assert store.load(tmp_path / "copy") == []


@each_way
def test_a_copy_on_standard_input(tmp_path, store, save, monkeypatch):
    (tmp_path / "copy").write_bytes(save(LOG))
    for _ in range(2):
        with (tmp_path / "copy").open() as stream:
            monkeypatch.setattr(sys, "stdin", stream)
            store.load("-")
    assert notes(store) == NOTES


@each_way
def test_a_copy_that_grows_from_any_byte_neither_loses_nor_doubles(tmp_path, save):
    path, data = tmp_path / "job.log", save(LOG)
    first, second = (len(save("".join(record(8, note) for note in NOTES[:count]))) for count in (1, 2))
    for cut in range(first, second):
        store = Store()
        path.write_bytes(data[:cut])
        store.load(path)
        append(path, data[cut:])
        store.load(path)
        assert (cut, len(store.events), store.gaps, store.damage) == (cut, 3, [], [])


def test_characters_are_whole_across_the_chunks_of_a_large_copy(tmp_path, store):
    (tmp_path / "job.log").write_bytes((record(8, "🙂" * 500) * 2000).encode("utf-16"))
    store.load(tmp_path / "job.log")
    assert notes(store) == ["🙂" * 500] * 2000


@pytest.mark.parametrize("log", [record(8, "a?b"), as_json(ad(8, Info="a?b")), as_xml(ad(8, Info="a?b"))])
def test_a_lone_surrogate_does_not_cost_an_event(tmp_path, store, log):
    (tmp_path / "job.log").write_bytes(log.replace("?", "\ud800").encode("utf-16", "surrogatepass"))
    store.load(tmp_path / "job.log")
    assert notes(store) == ["a\ufffdb"]


@pytest.mark.parametrize(
    "start", [b"\0", b"0\0", b"\0\0\0\0", b"0\x000\0", b"\xff\xfe", b"\xfe\xff", b"0\r0"]
)
def test_damage_at_its_start_makes_no_copy_of_a_utf_8_log(tmp_path, store, tail, start):
    path, data = tmp_path / "job.log", LOG.encode()
    path.write_bytes(start + data[len(start) :])
    store.load(path)
    assert notes(store) == notes(tail(path).catch_up()) == NOTES[1:]
    assert store.known[0].offset == len(data)


@pytest.mark.parametrize("converted", ["EventLog*", "EventLog.1", "EventLog"])
def test_converted_rotations_are_still_one_log(tmp_path, store, converted):
    writer = RotatingWriter(tmp_path / "EventLog", max_rotations=5)
    for act in [writer.write, writer.rotate, writer.write, writer.rotate, writer.write]:
        act()
    for path in tmp_path.glob(converted):
        path.write_bytes(path.read_text().encode("utf-16"))
    store.load(writer.path)
    assert (store.clusters, len(store.chains), store.gaps) == (writer.written, 1, [])
    assert store.load(tmp_path) == []


@needs_root
def test_a_copy_is_trusted_no_more_than_its_owner(tmp_path, store):
    (tmp_path / "job.log").write_bytes(LOG.encode("utf-16"))
    os.chown(tmp_path / "job.log", ALICE, ALICE)
    store.load(tmp_path / "job.log")
    assert [file.trusted for file in store.known] == [False]


@each_way
def test_a_copy_is_not_followed(tmp_path, tail, save):
    (tmp_path / "job.log").write_bytes(save(LOG))
    reader = tail(tmp_path / "job.log")
    assert reader.step().problem == (
        f"{tmp_path}/job.log is not UTF-8 with LF or CRLF line ends, so it cannot be followed: "
        "read it with `condor-ledger import`"
    )
    assert reader.store.events == []


async def test_a_copy_in_a_followed_directory_is_named_once(tmp_path, store, caplog):
    (tmp_path / "copy.log").write_bytes(LOG.encode("utf-16"))
    async with Follower(sources(tmp_path), [], Trust(), poll_seconds=0.02) as follower:
        await store.follow(follower, follower.trusted_caught_up_at)
        (tmp_path / "job.log").write_bytes(submits(1))
        await store.follow(follower, lambda: store.events)
        assert list(follower.status()) == [f"{tmp_path}/job.log"]
    (message,) = caplog.messages
    assert message.startswith(f"{tmp_path}/copy.log is not UTF-8")


def test_a_position_that_format_1_stored_with_its_encoding_is_resumed(tmp_path, store):
    path = tmp_path / "job.log"
    path.write_bytes(submits(1))
    store.load(path)
    ((key, file),) = store.files.items()
    resume = msgspec.msgpack.decode(file.resume)
    resume["parser"]["framing"] |= {"encoding": "utf-8", "lone_cr": False}
    store.files[key] = msgspec.structs.replace(file, resume=msgspec.msgpack.encode(resume))
    append(path, submits(2))
    store.load(path)
    assert (store.clusters, store.gaps) == ([1, 2], [])


@pytest.mark.parametrize(
    ("framing", "gaps"),
    [({"encoding": "utf-16-le"}, 0), ({"encoding": "utf-8", "lone_cr": True}, 0), ({"encoding": "utf-8"}, 1)],
)
def test_a_copy_that_format_1_read_in_place_has_other_bytes_now_and_no_gap(tmp_path, store, framing, gaps):
    path = tmp_path / "job.log"
    path.write_bytes(submits(1))
    store.load(path)
    ((key, file),) = store.files.items()
    resume = msgspec.msgpack.decode(file.resume)
    resume["parser"]["framing"] |= framing
    store.files[key] = from_format_1(msgspec.structs.replace(file, resume=msgspec.msgpack.encode(resume)))
    path.write_bytes(submits(2))
    store.load(path)
    assert (store.clusters, len(store.gaps)) == ([1, 2], gaps)
