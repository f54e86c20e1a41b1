"""Stand-ins for the store, and ways to drive the readers."""

import asyncio
import os
import time
from collections import Counter
from datetime import UTC
from pathlib import Path

import pytest

from condor_ledger.events.parse import ParserState, parse
from condor_ledger.tail.discovery import Search
from condor_ledger.tail.files import DescriptorBudget
from condor_ledger.tail.log import Log
from condor_ledger.tail.model import Source
from condor_ledger.tail.read_all import read_to_end
from condor_ledger.tail.trust import Trust
from tests.tail.rotating_writer import submit

ALICE, BOB = 61001, 61002
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files to other accounts")


def submits(*clusters):
    return b"".join(submit(cluster) for cluster in clusters)


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def sources(*paths):
    return [path if isinstance(path, Source) else Source(str(path)) for path in paths]


def parsed_events(path, year):
    state = ParserState(year=year)
    return parse(path.read_bytes(), offset=0, state=state, zone=UTC, final=True, zone_is_guess=True).events


def open_files(directory):
    links = (os.path.realpath(entry.path) for entry in list(os.scandir("/proc/self/fd")))
    return [link for link in links if link.startswith(f"{directory}/")]


class SetClock:
    """It stands still until a test moves it."""

    def __init__(self):
        self.now = time.time()

    def __call__(self):
        return self.now


class Store:
    """Keeps what a ledger would have committed."""

    def __init__(self):
        self.files, self.events_by_file, self.gaps, self._damage = {}, {}, [], {}
        self.damage_counted = 0

    def commit(self, batches):
        batches = list(batches)
        for batch in batches:
            key = batch.file.log, batch.file.number
            self.files[key] = batch.file
            self.events_by_file.setdefault(key, []).extend(batch.events)
            self.gaps += batch.gaps
            for offset in batch.withdrawn_damage:
                del self._damage[key, offset]
            self._damage |= {(key, each.offset): each for each in batch.damage + batch.revised_damage}
            self.damage_counted += len(batch.damage)
            assert all(gap.after <= gap.before for gap in batch.gaps if gap.after and gap.before)
        return batches

    def load(self, *paths, trust=None, **options):
        return self.commit(read_to_end(sources(*paths), self.known, trust or Trust(), **options))

    async def follow(self, follower, until, timeout=20):
        async with asyncio.timeout(timeout):
            while not until():
                self.commit(await follower.read())

    @property
    def damage(self):
        return [damage for _, damage in sorted(self._damage.items())]

    @property
    def known(self):
        return list(self.files.values())

    @property
    def logs(self):
        return sorted({file.log for file in self.known})

    @property
    def chains(self):
        """The events of each (log, chain), in rank order."""
        chains = {}
        for key, file in sorted(self.files.items(), key=lambda item: (item[1].log, item[1].rank)):
            chains.setdefault((file.log, file.chain), []).extend(self.events_by_file[key])
        return list(chains.values())

    @property
    def events(self):
        return [event for chain in self.chains for event in chain]

    @property
    def clusters(self):
        return [event.cluster for event in self.events]

    @property
    def merged(self):
        """How often each cluster's event counts: repeats within a chain do, copies in other chains do not."""
        merged = Counter()
        for chain in self.chains:
            merged |= Counter(event.cluster for event in chain)
        return merged


class Tail:
    """Follows one log as the daemon does, but a step at a time and on a clock of its own.

    The clock stands at the last change in the log's directory, plus the seconds that a test adds to `now`.
    """

    def __init__(self, path, trust=None, descriptors=100):
        self.path, self.trust, self.descriptors = path, trust or Trust(), descriptors
        self.store, self.log, self.now, self._changed_at = Store(), None, 0.0, 0.0

    def clock(self):
        return self._changed_at + self.now

    def step(self, limit=1 << 20, keep=None, thorough=True):
        """Poll once. With `keep`, crash after committing that many batches."""
        directory = Path(sources(self.path)[0].path).parent
        changes = (path.lstat().st_ctime for path in [directory, *directory.iterdir()])
        self._changed_at = max(self._changed_at, *changes)
        if self.log is None:
            target = Search(*sources(self.path), self.trust).named_target(check_rotations=True)
            self.log = Log(
                target,
                self.store.known,
                self.trust,
                descriptors=DescriptorBudget(self.descriptors),
                clock=self.clock,
            )
        poll = self.log.poll(limit, thorough=thorough)
        self.store.commit(poll.batches[:keep])
        if keep is not None:
            self.stop()
        return poll

    def catch_up(self, limit=1 << 20):
        for _ in range(1000):
            if self.step(limit).caught_up:
                return self.store
        raise AssertionError("the log is never caught up")

    def stop(self):
        if self.log:
            self.log.close()
        self.log = None
