"""The files that have been read, and the chains that they form."""

import sqlite3
import sys
from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter

from msgspec.structs import replace

from condor_ledger.events.model import AdKind, Event, HistoryAd, StatedOffset, Submit
from condor_ledger.record.dates.clock_steps import NO_STEPS, Eras
from condor_ledger.record.dates.zones import Dating, Stamp, clock_for, dating_of
from condor_ledger.record.schedds import schedd_at, schedd_name_in
from condor_ledger.record.segments import QUEUE_PREFIX, Chain, EventChunk, identity_in, is_noop_stand_in
from condor_ledger.store import files as table
from condor_ledger.store.clock import read_steps
from condor_ledger.store.damage import load_sound_files
from condor_ledger.store.event_chunks import StoredChunk, mark_stale, mark_stale_in, mark_stale_since
from condor_ledger.store.files import FileCounts, StoredFile, is_answers
from condor_ledger.store.statements import Statement
from condor_ledger.tail.cursor import is_lost
from condor_ledger.tail.model import Batch, Gap, LogFile
from condor_ledger.tail.zones import all_zones

_ChainKey = tuple[str, int]


class Catalog:
    """A job's record depends on its chains too, so a change here can make stored records stale."""

    def __init__(self, files: Iterable[StoredFile], eras: Eras = NO_STEPS) -> None:
        self.eras = eras
        self.global_logs: list[Chain] = []
        self.may_have_stale_jobs = True
        self.private_log: str | None = None  # one that not every account could read
        self._by_id: dict[int, StoredFile] = {}
        self._by_position: dict[tuple[str, int], StoredFile] = {}
        self._by_log: dict[str, list[StoredFile]] = {}
        self._members: dict[_ChainKey, list[StoredFile]] = {}
        self._chains: dict[_ChainKey, Chain] = {}
        self._files_of: dict[Chain, list[StoredFile]] = {}
        self._has_untrusted = False
        self._last_id = 0
        for file in files:
            self._register(file)
        for key in self._members:
            self._describe_chain(key)

    @classmethod
    def load(cls, db: sqlite3.Connection) -> "Catalog":
        return cls(load_sound_files(db), Eras(read_steps(db)))

    @property
    def files(self) -> Collection[StoredFile]:
        return self._by_id.values()

    def files_of(self, log: str) -> list[StoredFile]:
        return self._by_log.get(log, [])

    def positions(self) -> list[LogFile]:
        return [file.position for file in self.files if not is_answers(file.position.log)]

    def place_of(self, file_id: int) -> tuple[Chain, float]:
        position = self._by_id[file_id].position
        return self._chains[position.log, position.chain], position.rank

    def by_job(self, stored: Iterable[StoredChunk]) -> dict[int, list[EventChunk]]:
        """What `load_chunks` found, by job number and ready to be folded."""
        chunks: dict[int, list[EventChunk]] = {}
        for number, file_id, events in stored:
            chunks.setdefault(number, []).append(EventChunk(*self.place_of(file_id), events))
        return chunks

    def true_times(self, file_id: int, events: Sequence[Event]) -> list[int]:
        """Of a file's stored events, which are as they were read."""
        return [event.time for event in self.place_of(file_id)[0].dating.date(events)]

    def stamps(self) -> frozenset[int]:
        """The times that the chains hold."""
        return frozenset(
            time
            for chain in self._chains.values()
            for times in ((chain.first_at, chain.last_at, chain.followed_since), *chain.gaps)
            for time in times
            if time
        )

    def borrow(self, offsets: Iterable[Iterable[tuple[EventChunk, StatedOffset]]]) -> list[Statement]:
        """Take in the offsets that other logs or the queue show for these chunks' files."""
        changed: dict[int, StoredFile] = {}
        for chunk, stated in (each for of_job in offsets for each in of_job):
            file = next(file for file in self._files_of[chunk.chain] if file.position.rank == chunk.rank)
            if file.clock and file.clock.vote(stated, borrowed=True):
                changed[file.file_id] = file
        statements = [table.save_files(changed.values())]
        for key in {(file.position.log, file.position.chain) for file in changed.values()}:
            statements += self._update_chain(key, False)
        return statements

    def add(
        self, batch: Batch, followed_since: int | None, submit_address: str | None = None
    ) -> tuple[int, list[Statement]]:
        """Returns the file's id, and statements to run before the batch's events are stored."""
        position = batch.file
        file = self._by_position.get((position.log, position.number))
        if file is None:
            file = StoredFile(self._last_id + 1, position, FileCounts())
            self._register(file)
        earlier, file.position = file.position, position
        if earlier.chain != position.chain:
            self._members[earlier.log, earlier.chain].remove(file)
            self._members.setdefault((position.log, position.chain), []).append(file)
        moved = bool(file.counts.first_at) and (earlier.chain, earlier.rank) != (
            position.chain,
            position.rank,
        )
        statements = table.save_damage(file, batch)
        self._has_untrusted |= not position.trusted
        _add_to_clock(file, batch.events)
        _add_to_counts(file.counts, batch, followed_since, submit_address)
        self._note_if_private(file)
        updates = self._update_chain((position.log, position.chain), moved)
        statements += [table.save_files([file]), *updates]
        gaps = (file.gaps if batch.revised_gaps is None else batch.revised_gaps) + batch.gaps
        if any(gap.before is None for gap in gaps) and not is_lost(position):
            gaps = _ended(gaps, file, batch)
        statements += self._set_gaps(file, gaps)
        for other in self._by_log[position.log]:
            if other.gaps and other.position.rank < position.rank:
                statements += self._set_gaps(other, _ended(other.gaps, file, batch))
        return file.file_id, statements

    def _set_gaps(self, file: StoredFile, gaps: list[Gap]) -> list[Statement]:
        if not (changed := set(file.gaps) ^ set(gaps)):
            return []
        file.gaps, position = gaps, file.position
        if file.counts.is_history:  # no record rests on what a history lacks
            return table.save_gaps(file)
        if position.is_global:
            chain = self.place_of(file.file_id)[0]
            stale = mark_stale_since(min(_true_time(gap.after, chain, file) or 0 for gap in changed))
        else:  # a user who deletes a log must not have everyone's jobs folded again
            stale = mark_stale("log = ?", (position.log,))
        key = position.log, position.chain
        return [*table.save_gaps(file), self._stale(stale), *self._update_chain(key, False)]

    def follow_only(self, logs: Collection[str], now: int, *, histories: bool) -> list[Statement]:
        """Among the history files, or among the others."""
        changed = [
            file
            for file in self.files
            if (file.position.log in logs) != (file.counts.followed_since is not None)
            and file.counts.is_history == histories
            and not file.position.log.startswith(QUEUE_PREFIX)
        ]
        for file in changed:
            file.counts.followed_since = now if file.position.log in logs else None
        statements = [table.save_files(changed)]
        for key in {(file.position.log, file.position.chain) for file in changed}:
            statements += self._update_chain(key, False)
        return statements

    def _register(self, file: StoredFile) -> None:
        position = file.position
        self._by_id[file.file_id] = self._by_position[position.log, position.number] = file
        self._by_log.setdefault(position.log, []).append(file)
        self._members.setdefault((position.log, position.chain), []).append(file)
        self._has_untrusted |= not position.trusted
        self._last_id = max(self._last_id, file.file_id)
        self._note_if_private(file)

    def _note_if_private(self, file: StoredFile) -> None:
        if file.counts.private and self.private_log is None:
            self.private_log = file.position.log

    def _update_chain(self, key: _ChainKey, moved: bool) -> list[Statement]:
        known = self._chains.get(key)
        had_events = known is not None and known.first_at is not None
        identity, coverage = _identity(known), _coverage(known)
        dating = known.dating if known else Dating()
        chain = self._describe_chain(key)
        statements = []
        if had_events and dating != chain.dating:
            files = self._members[key]
            statements.append(table.save_files(files))
            ranges = [(file.file_id, *file.clock.clusters) for file in files if file.clock]
            statements.append(self._stale(mark_stale_in(ranges)))
        if moved or (had_events and identity != _identity(chain)):
            statements.append(self._stale(mark_stale("log = ?", (chain.log,))))
        if self._has_untrusted and coverage != _coverage(chain) and (had_events or chain.is_global):
            statements.append(self._stale(mark_stale("NOT trusted")))
        return statements

    def _stale(self, statement: Statement) -> Statement:
        self.may_have_stale_jobs = True
        return statement

    def _describe_chain(self, key: _ChainKey) -> Chain:
        files = sorted(self._members[key], key=lambda file: file.position.rank)
        newest = files[-1].position
        chain = self._chains.setdefault(key, Chain(newest.log, newest.owner, newest.trusted))
        name = next((file.position.schedd for file in reversed(files) if file.position.schedd), None)
        chain.owner, chain.trusted, chain.configured_schedd = newest.owner, newest.trusted, name
        chain.is_global = newest.is_global and newest.trusted
        self._files_of[chain] = files
        _date_files(chain, files)
        all_counts = [file.counts for file in files]
        address = next((counts.submit_address for counts in all_counts if counts.submit_address), None)
        chain.schedd = schedd_at(address, name)
        chain.first_at = next((counts.first_at for counts in all_counts if counts.first_at), None)
        chain.last_at = max((counts.last_at for counts in all_counts if counts.last_at), default=None)
        chain.followed_since = min(
            (each.followed_since for each in all_counts if each.followed_since), default=None
        )
        chain.gaps = tuple(_span(gap, chain, file, files) for file in files for gap in file.gaps)
        _put_on_present_clock(chain, self.eras)
        if chain.is_global != (chain in self.global_logs):
            (self.global_logs.append if chain.is_global else self.global_logs.remove)(chain)
        return chain


def _add_to_clock(file: StoredFile, events: list[Event]) -> None:
    if not events:
        return
    if file.clock is None:
        counts = file.counts
        first = Stamp(counts.first_at, 0) if counts.first_at else Stamp(events[0].time, events[0].dating)
        file.clock = clock_for(events, first, Stamp(counts.last_at or 0, 0))
    if file.clock:
        file.clock.add(events)


def _date_files(chain: Chain, files: list[StoredFile]) -> None:
    if clocks := [file.clock for file in files if file.clock]:
        dating = dating_of(clocks, all_zones)
        chain.dating = chain.dating if dating == chain.dating else dating  # the jobs in memory share it
    for file in files:
        if file.clock:
            file.counts.first_at, file.counts.last_at = map(
                chain.dating.time_of, (file.clock.first, file.clock.last)
            )


def _put_on_present_clock(chain: Chain, eras: Eras) -> None:
    def present(stamp: int) -> int:
        return eras.time_in_catalog(stamp) if 0 < stamp < sys.maxsize else stamp

    chain.eras = eras
    if eras.present:
        times = chain.first_at, chain.last_at, chain.followed_since
        chain.first_at, chain.last_at, chain.followed_since = (time and present(time) for time in times)
        chain.gaps = tuple(eras.widest_gap(*gap) for gap in chain.gaps)


def _true_time(time: int | None, chain: Chain, file: StoredFile) -> int | None:
    return file.clock.true_time(time, chain.dating) if time and file.clock else time


def _span(gap: Gap, chain: Chain, holder: StoredFile, files: list[StoredFile]) -> tuple[int, int]:
    after = _true_time(gap.after, chain, holder) or 0
    return after, max(after, _true_time(gap.before, chain, holder) or _resumed(files, holder, after))


def _ended(gaps: list[Gap], file: StoredFile, batch: Batch) -> list[Gap]:
    """A gap that was found before any event had followed it ends with the first that is no repeat."""

    def end_of(after: int) -> int | None:
        goes_back = (file.first_as_read or 0) < after
        return next((event.time for event in batch.events if event.time > after or not goes_back), None)

    ends = ((gap, gap.before or end_of(gap.after or 0)) for gap in gaps)
    return [replace(gap, before=end and max(end, gap.after or 0)) for gap, end in ends]


def _resumed(files: list[StoredFile], holder: StoredFile, after: int) -> int:
    """When a gap ended whose end is not stored. Format 1 did not fill it in."""
    if not holder.position.is_global:
        return sys.maxsize
    later = (file.counts.first_at for file in files if file.position.rank >= holder.position.rank)
    return next((time for time in later if time and time >= after), sys.maxsize)


def _add_to_counts(
    counts: FileCounts, batch: Batch, followed_since: int | None, submit_address: str | None
) -> None:
    counts.followed_since = counts.followed_since or followed_since
    counts.private = counts.private or batch.private
    counts.events += len(batch.events) - batch.repeated_events
    counts.unknown_events += batch.unknown_events
    counts.unknown_lines += batch.unknown_lines
    counts.damaged += len(batch.damage) - len(batch.withdrawn_damage)
    if batch.events:
        counts.first_at = counts.first_at or batch.events[0].time
        counts.last_at = max(counts.last_at or 0, max(map(attrgetter("time"), batch.events)))
    if batch.events and isinstance(first := batch.events[0], HistoryAd):
        _add_ads(counts, first, batch.events)
    elif counts.submit_address is None:
        submits = (e.address for e in batch.events if isinstance(e, Submit) and not is_noop_stand_in(e))
        counts.submit_address = next(submits, submit_address)


def _add_ads(counts: FileCounts, first: HistoryAd, ads: list[Event]) -> None:
    kinds = set(map(attrgetter("kind"), ads))
    counts.has_epoch_ads |= AdKind.EPOCH in kinds
    counts.has_final_ads |= AdKind.FINAL in kinds
    counts.history_of = counts.history_of or schedd_name_in(identity_in([first])[0])
    if first.time > ads[-1].time:  # as condor_history lists them
        counts.first_at = min(counts.first_at or first.time, ads[-1].time)


def _identity(chain: Chain | None) -> object:
    return chain and (chain.owner, chain.trusted, chain.is_global, chain.configured_schedd, chain.schedd)


def _coverage(chain: Chain | None) -> object:
    """What decides which stretches of users' logs this chain overrules."""
    if chain is None or not chain.trusted or chain.is_queue:
        return None
    followed = chain.followed_since is not None
    return followed, chain.is_global and (chain.schedd, chain.gaps, chain.first_at, followed or chain.last_at)
