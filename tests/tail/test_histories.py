"""History files: finding them, their rotations and saved copies, and following them."""

import errno
import gzip
import logging
import os
import shutil

import pytest

from condor_ledger.errors import LedgerError
from condor_ledger.tail import files
from condor_ledger.tail.cursor import is_history
from condor_ledger.tail.files import live_name
from condor_ledger.tail.follower import Follower
from condor_ledger.tail.trust import Trust
from tests.events.history_text import (
    QUEUED,
    body,
    epoch_ad,
    final_ad,
    history,
    json_output,
    long_output,
    quoted,
)
from tests.support.paths import RECORDINGS
from tests.tail.reading import ALICE, append, needs_root, open_files, sources, submits
from tests.tail.rotating_writer import RotatingWriter
from tests.tail.test_follower import ONLY_POLLING, either_way

OLDER, OLD = "history.20260101T000000", "history.20260102T000000"


class Schedd:
    """Writes and rotates a history as HTCondor does."""

    def __init__(self, path, rotations=2):
        self.path, self.rotations, self.written, self._day = path, rotations, [], 0

    def write(self, count=2):
        for _ in range(count):
            self.written.append(len(self.written) + 1)
            append(self.path, history(self.written[-1]))

    def rotate(self):
        for path in sorted(self.path.parent.glob(f"{self.path.name}.*"), reverse=True)[self.rotations - 1 :]:
            path.unlink()
        self._day += 1
        self.path.rename(f"{self.path}.202601{self._day:02}T000000")
        self.write()


def pack(path):
    packed = path.with_name(path.name + ".gz")
    packed.write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
    return packed


@pytest.fixture
def spool(tmp_path):
    for name, clusters in {OLDER: (1, 2), OLD: (3, 4), "history": (5, 6)}.items():
        (tmp_path / name).write_bytes(history(*clusters))
    return tmp_path


@pytest.mark.parametrize("name", ["history", "", "hist*"])
@pytest.mark.parametrize("packed", [[], [OLDER], [OLDER, OLD]], ids=len)
def test_rotations_are_one_log_and_one_chain(spool, store, name, packed):
    for each in packed:
        pack(spool / each)
    batches = store.load(spool / name)
    assert (store.logs, store.clusters, len(store.chains)) == (
        [str(spool / "history")],
        [1, 2, 3, 4, 5, 6],
        1,
    )
    assert all(
        is_history(batch.file) and not batch.file.is_global and not batch.has_header for batch in batches
    )
    assert (store.load(spool / name), store.gaps, store.damage) == ([], [], [])
    assert live_name(str(spool / f"{OLD}.gz")) == str(spool / "history")


def test_compressing_a_file_doubles_nothing(spool, store):
    (spool / f"{OLDER}.gz").write_bytes(gzip.compress(history(1, 2)))
    store.load(spool)
    pack(spool / OLD)
    store.load(spool)
    assert (store.clusters, store.gaps) == ([1, 2, 3, 4, 5, 6], [])


def test_rotated_files_can_be_imported_singly_in_any_order(spool, store):
    (spool / f"{OLD}.gz").write_bytes(gzip.compress(history(3, 4)))
    store.load(spool / f"{OLD}.gz")
    assert store.clusters == [3, 4]
    store.load(pack(spool / OLDER))
    assert store.clusters == [1, 2, 3, 4]
    store.load(spool / "history")
    assert (store.clusters, store.gaps, len(store.chains)) == ([1, 2, 3, 4, 5, 6], [], 1)


def test_a_cut_gzip_file_is_the_one_that_is_damaged(spool, store):
    packed = pack(spool / OLDER)
    packed.write_bytes(packed.read_bytes()[:-4])
    damaged = [(batch.file.path, batch.damage[0].problem) for batch in store.load(spool) if batch.damage]
    assert damaged == [(str(packed), "the gzip data is cut short, so the rest is missing")]
    assert store.clusters == [1, 2, 3, 4, 5, 6]


def test_the_live_file_may_be_missing(spool, store):
    (spool / "history").unlink()
    store.load(spool / "history")
    assert store.clusters == [1, 2, 3, 4]


@pytest.mark.parametrize("text", [history(1, 2).decode(), long_output(1, 2), json_output(1, 2)], ids=range(3))
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("as_stream", [False, True])
def test_saved_output(tmp_path, store, text, encoding, as_stream):
    (path := tmp_path / "saved").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    with path.open() as file:
        for _ in range(2):
            file.seek(0)
            store.load(f"/dev/fd/{file.fileno()}" if as_stream else tmp_path)
    assert (store.clusters, store.damage) == ([1, 2], [])


def test_each_per_job_file_is_a_log_and_the_directory_is_listed_once(tmp_path, store, monkeypatch):
    (tmp_path / "history").write_bytes(history(1))
    (tmp_path / "history.2.0").write_text(body(2))
    (tmp_path / f"history.ap.test#3.0#{QUEUED}").write_text(body(3))
    (tmp_path / ".history.4.0.tmp").write_text(body(4))
    (tmp_path / "job.runs.5.0.ads").write_text(epoch_ad(5, "SPAWN") + epoch_ad(5))
    listed, list_once = set(), files._list
    monkeypatch.setattr(files, "_list", lambda log, pattern: listed.add(log) or list_once(log, pattern))
    store.load(tmp_path)
    assert (store.clusters, len(store.logs), store.damage) == ([1, 2, 3, 5], 4, [])
    assert listed == {str(tmp_path / "history")}
    assert store.load(tmp_path) == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ((RECORDINGS / "history/late-event-log/queue-at-end.ads").read_text(), "still in the queue"),
        ("107 1 CreationTimestamp 1798799622\n101 0.0 Job Machine\n", "job queue"),
        (final_ad(1, StarterExitStatus=0), "history of an execute host"),
        (
            "12/29/26 10:28:13 *****\n12/29/26 10:28:13 ** condor_dagman (CONDOR_DAGMAN) STARTING UP\n",
            "DAGMan",
        ),
        ('ClusterId = 1\nProcId = 0\nOwner = "alice"\n\n', "ad without QDate.* -attributes"),
    ],
    ids=["condor_q", "job_queue.log", "startd_history", "dagman.out", "some attributes"],
)
def test_lookalikes_are_passed_over_or_named_for_what_they_are(tmp_path, store, content, cause):
    (tmp_path / "other").write_text(content)
    assert store.load(tmp_path) == []
    with pytest.raises(LedgerError, match=f"other is not an HTCondor event log or history: .*{cause}"):
        store.load(tmp_path / "other")


def test_events_in_a_job_s_string_do_not_make_a_history_an_event_log(tmp_path, store):
    writer = RotatingWriter(tmp_path / "EventLog")
    writer.write()
    (tmp_path / "history").write_text(final_ad(7, Args=quoted("\n" + writer.path.read_text())))
    (batch,) = store.load(tmp_path / "history")
    assert (store.clusters, batch.has_header, is_history(batch.file)) == ([7], False, True)


@pytest.mark.parametrize("before", [(), (1,)], ids=len)
def test_a_torn_ad_is_damage_until_it_is_completed(tmp_path, store, before):
    (path := tmp_path / "history").write_bytes(history(*before) + history(2)[:300])
    store.load(path)
    assert (store.clusters, len(store.damage)) == ([*before], 1)
    append(path, history(2)[300:])
    store.load(path)
    assert (store.clusters, store.damage, len(store.known)) == ([*before, 2], [], 1)


def test_a_long_ad_is_skipped_in_small_polls(tmp_path, tail):
    large = final_ad(1, Environment=quoted("x" * 3_000_000)).encode()
    (path := tmp_path / "history").write_bytes(large + history(2))
    store = tail(path, trust=Trust(histories=[str(path)])).catch_up(limit=4096)
    assert (store.clusters, [(each.offset, each.length) for each in store.damage]) == ([2], [(0, len(large))])


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("rotations", [1, 2])
def test_rotation_loses_and_repeats_nothing(tmp_path, tail, restarts, rotations):
    schedd, reader = Schedd(tmp_path / "history", rotations), tail(tmp_path / "history")
    for act in [schedd.write, schedd.rotate, schedd.rotate] * 3:
        act()
        append(schedd.path, history(len(schedd.written) + 1)[:200])
        reader.catch_up(limit=300)
        schedd.written.append(len(schedd.written) + 1)
        append(schedd.path, history(schedd.written[-1])[200:])
        if restarts:
            reader.stop()
    store = reader.catch_up()
    assert (store.clusters, store.gaps, store.damage, len(store.chains)) == (schedd.written, [], [], 1)


@pytest.mark.parametrize(
    ("name", "setting"),
    [("history", "MAX_HISTORY_ROTATIONS"), ("epoch_history", "MAX_EPOCH_HISTORY_ROTATIONS")],
)
def test_files_that_rotate_away_unread_are_a_gap(tmp_path, tail, name, setting):
    schedd, reader = Schedd(tmp_path / name), tail(tmp_path / name)
    schedd.write()
    reader.catch_up()
    reader.stop()
    for _ in range(4):
        schedd.rotate()
    store = reader.catch_up()
    (gap,) = store.gaps
    assert (store.clusters, len(store.chains)) == ([1, 2, 5, 6, 7, 8, 9, 10], 1)
    assert (gap.after, gap.before, gap.certain) == (QUEUED + 102, QUEUED + 105, False)
    assert setting in gap.explanation


def test_a_file_that_goes_just_after_it_was_read_is_no_gap(spool, tail):
    reader = tail(spool / "history")
    reader.step(limit=len(history(1, 2)))
    assert reader.store.clusters == [1, 2]
    (spool / OLDER).unlink()
    assert (reader.catch_up().clusters, reader.store.gaps) == ([1, 2, 3, 4, 5, 6], [])


def test_importing_a_compressed_file_closes_its_gap(tmp_path, tail):
    schedd, reader = Schedd(tmp_path / "history"), tail(tmp_path / "history")
    schedd.write()
    reader.catch_up()
    reader.stop()
    schedd.write()
    schedd.rotate()
    pack(tmp_path / OLDER)
    store = reader.catch_up()
    assert (store.clusters, len(store.gaps)) == ([1, 2, 5, 6], 1)
    revised = [batch.revised_gaps for batch in store.load(schedd.path) if batch.revised_gaps is not None]
    assert (store.clusters, revised) == ([1, 2, 3, 4, 5, 6], [[]])


@needs_root
@pytest.mark.parametrize("is_own", [False, True])
def test_htcondor_s_own_history_is_trusted_whoever_owns_it(spool, store, is_own):
    for path in spool.iterdir():
        os.chown(path, ALICE, ALICE)
    store.load(spool, trust=Trust(histories=[str(spool / "history")] if is_own else []))
    assert [file.trusted for file in store.known] == [is_own] * 3


@either_way
async def test_the_follower_goes_through_rotation(tmp_path, store, waking):
    schedd = Schedd(tmp_path / "history")
    trust = Trust(histories=[str(schedd.path)])
    async with Follower(sources(schedd.path), [], trust, histories=True, **waking) as follower:
        await store.follow(follower, follower.trusted_caught_up_at)
        assert list(follower.status()) == [str(schedd.path)]
        for act in [schedd.write, schedd.rotate] * 4:
            act()
            await store.follow(follower, lambda: len(store.events) == len(schedd.written))
    assert (store.clusters, store.gaps, open_files(tmp_path)) == (schedd.written, [], [])


async def test_each_follower_keeps_to_its_kind(tmp_path, store, caplog):
    (mixed := tmp_path / "mixed").mkdir()
    (mixed / "job.log").write_bytes(submits(1))
    (mixed / "history").write_bytes(history(2))
    store.load(mixed)
    paths = sources(mixed, later := tmp_path / "later")
    async with (
        Follower(paths, store.known, Trust(), **ONLY_POLLING) as of_events,
        Follower(paths, store.known, Trust(), histories=True, **ONLY_POLLING) as of_ads,
    ):
        await store.follow(of_events, lambda: str(later) in of_events.status())
        later.write_bytes(history(3))
        append(mixed / "history", history(4))
        await store.follow(of_events, lambda: list(of_events.status()) == [str(mixed / "job.log")])
        assert sorted(store.clusters) == [1, 2]
        await store.follow(of_ads, lambda: len(store.events) == 4)
        assert sorted(of_ads.status()) == [str(later), str(mixed / "history")]
    assert not any(file.retired for file in store.known)
    assert [record for record in caplog.records if record.levelno >= logging.WARNING] == []


async def test_per_job_files_come_and_go_without_gaps(tmp_path, store):
    async with Follower(
        sources(tmp_path), [], Trust(), histories=True, named=["Args"], **ONLY_POLLING
    ) as follower:
        for cluster in (1, 2):
            (tmp_path / "unfinished").write_text(body(cluster))
            path = (tmp_path / "unfinished").rename(tmp_path / f"history.{cluster}.0")
            await store.follow(follower, lambda cluster=cluster: cluster in store.clusters)
            assert open_files(tmp_path) == []
            path.unlink()
            await store.follow(follower, lambda: not follower.status())
            follower.keep_attributes(["Iwd"])
    assert (store.clusters, store.gaps) == ([1, 2], [])
    assert [(ad.attributes.get("Args"), ad.attributes.get("Iwd")) for ad in store.events] == [
        ("-n 3", None),
        (None, "/home/alice"),
    ]


async def test_a_backlog_comes_in_small_reads(tmp_path):
    (path := tmp_path / "history").write_bytes(history(*range(1, 4001)))
    async with Follower(sources(path), [], Trust(), histories=True) as follower:
        sizes = []
        while sum(sizes) < path.stat().st_size:
            sizes.append(sum(batch.bytes_read for batch in await follower.read()))
    assert max(sizes) <= 256 << 10


async def test_a_history_that_cannot_be_read_has_a_problem(spool, store, monkeypatch):
    def refuse(self, path):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(files.Files, "open", refuse)
    log = str(spool / "history")
    async with Follower(sources(log), [], Trust(histories=[log]), histories=True) as follower:
        await store.follow(follower, lambda: log in follower.status() and follower.status()[log].problem)
        assert follower.status()[log].problem == f"cannot read {log}: Permission denied"


def test_a_spool_can_be_restored_from_a_backup(spool, store, tmp_path_factory):
    store.load(spool)
    shutil.copytree(spool, backup := tmp_path_factory.mktemp("backup") / "spool")
    for path in backup.iterdir():
        path.replace(spool / path.name)
    append(spool / "history", history(7))
    store.load(spool)
    assert (store.clusters, store.gaps) == ([1, 2, 3, 4, 5, 6, 7], [])
