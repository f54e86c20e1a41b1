"""Files and links that belong to users."""

import os

import pytest

from condor_ledger.errors import LedgerError
from condor_ledger.tail.follower import Follower
from condor_ledger.tail.log import Progress
from condor_ledger.tail.model import Source
from condor_ledger.tail.trust import Trust
from tests.tail.reading import ALICE, BOB, append, needs_root, submits
from tests.tail.rotating_writer import RotatingWriter


def owned(path, uid, data=None):
    if data is not None:
        path.write_bytes(data)
    os.chown(path, uid, uid, follow_symlinks=False)
    return path


def link(path, target, uid):
    path.symlink_to(target)
    return owned(path, uid)


@needs_root
@pytest.mark.parametrize(
    ("uid", "marked", "is_event_log", "trusted"),
    [
        (0, None, False, True),
        (0, False, True, False),
        (ALICE, None, False, False),
        (ALICE, True, False, True),
        (ALICE, None, True, True),
    ],
)
def test_only_a_trusted_file_is_global(tmp_path, store, uid, marked, is_event_log, trusted):
    path = tmp_path / "EventLog"
    RotatingWriter(path).write()
    owned(path, uid)
    store.load(Source(str(path), trusted=marked), trust=Trust(str(path) if is_event_log else None))
    assert [(file.trusted, file.is_global) for file in store.known] == [(trusted, trusted)]


@needs_root
def test_a_users_file_under_a_rotated_name_stays_out_of_the_global_chain(tmp_path, store):
    tmp_path.chmod(0o1777)
    RotatingWriter(tmp_path / "EventLog").write(2)
    RotatingWriter(tmp_path / "EventLog.1", now=1_740_000_000).write()
    owned(tmp_path / "EventLog.1", ALICE)
    store.load(tmp_path / "EventLog", trust=Trust(str(tmp_path / "EventLog")))
    assert [(file.trusted, file.is_global) for file in store.known] == [(False, False), (True, True)]
    assert (len(store.chains), store.gaps) == (2, [])


@needs_root
@pytest.mark.parametrize("through_directory", [False, True])
@pytest.mark.parametrize(("link_owner", "allowed"), [(ALICE, False), (BOB, True), (0, True)])
def test_a_link_must_be_the_file_owners_or_trusted(tmp_path, store, through_directory, link_owner, allowed):
    (tmp_path / "bob").mkdir()
    real = owned(tmp_path / "bob" / "job.log", BOB, submits(1))
    path = link(tmp_path / "link", real.parent if through_directory else real, link_owner)
    path = path / "job.log" if through_directory else path
    if allowed:
        store.load(path)
        assert store.clusters == [1]
    else:
        with pytest.raises(LedgerError, match="symbolic link of another owner"):
            store.load(path)


@needs_root
def test_a_link_to_a_file_that_appears_later_is_judged_then(tmp_path, tail):
    reader = tail(link(tmp_path / "link", tmp_path / "job.log", ALICE))
    reader.catch_up()
    owned(tmp_path / "job.log", BOB, submits(1))
    assert "symbolic link of another owner" in reader.step().problem
    assert reader.store.events == []


@pytest.mark.parametrize("swapped", ["work", "work/job.log"])
def test_a_link_swapped_in_after_discovery_is_not_followed(tmp_path, tail, swapped):
    for cluster, directory in enumerate(["work", "other"], 1):
        (tmp_path / directory).mkdir()
        (tmp_path / directory / "job.log").write_bytes(submits(cluster))
    reader = tail(tmp_path / "work" / "job.log")
    reader.catch_up()
    (tmp_path / swapped).rename(tmp_path / "away")
    (tmp_path / swapped).symlink_to(tmp_path / swapped.replace("work", "other"))
    assert reader.step().progress is Progress.FAILED
    assert reader.store.clusters == [1]


def test_a_fifo_in_a_logs_place_does_not_block(tmp_path, tail):
    os.mkfifo(tmp_path / "job.log")
    assert "not a regular file" in tail(tmp_path / "job.log").step().problem


@needs_root
def test_a_replacement_is_judged_by_its_own_owner(tmp_path, tail):
    path = owned(tmp_path / "job.log", 0, submits(1))
    reader = tail(path, descriptors=0)
    reader.catch_up()
    owned(tmp_path / "new", ALICE, submits(1)).rename(path)
    append(path, submits(2))
    store = reader.catch_up()
    trusted = [
        [event.cluster for event in store.events_by_file[key]]
        for key, file in store.files.items()
        if file.trusted
    ]
    assert (trusted, store.merged) == ([[1]], {1: 1, 2: 1})
    assert not reader.log.trusted


@needs_root
async def test_one_users_link_cannot_keep_anothers_log_from_being_read(tmp_path, store):
    real = owned(tmp_path / "job.log", BOB, submits(1))
    decoy = link(tmp_path / "link", real, ALICE)
    async with Follower([], [], Trust(), poll_seconds=0.02) as follower:
        follower.follow_discovered([str(decoy)])
        await store.follow(follower, lambda: any(each.problem for each in follower.status().values()))
        follower.follow_discovered([str(decoy), str(real)])
        await store.follow(follower, lambda: store.events)
    assert [(file.owner, file.trusted) for file in store.known] == [(str(BOB), False)]
