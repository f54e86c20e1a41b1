"""Counting once what an edited or restored log says again.

Such a file is read from its start, as a new file under the old name. The record merges its events with
their copies. The counts of events and of damage need to be told which of them they have had before.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from condor_ledger.events.model import Event
from condor_ledger.ingest.catalog import Catalog
from condor_ledger.record.merge import EventKind, kind_of
from condor_ledger.record.segments import job_number
from condor_ledger.store.database import Database
from condor_ledger.store.event_chunks import load_chunks
from condor_ledger.store.files import StoredFile, load_damage
from condor_ledger.tail.model import Batch

_Key = tuple[int, EventKind, int]


def may_repeat(batch: Batch, catalog: Catalog) -> bool:
    """If not, `note_repeats` has nothing to say of it."""
    return any(file.position.chain != batch.file.chain for file in catalog.files_of(batch.file.log))


async def note_repeats(batches: Sequence[Batch], catalog: Catalog, database: Database) -> list[Batch]:
    """The batches with their repeats noted, after some that take repeated damage off the older files."""
    by_file: defaultdict[tuple[str, int], list[Batch]] = defaultdict(list)
    for batch in batches:
        by_file[batch.file.log, batch.file.number].append(batch)
    withdrawals = []
    for (log, number), own in by_file.items():
        files, position = catalog.files_of(log), own[-1].file
        stored = next((file for file in files if file.position.number == number), None)
        times = (event.time for batch in own for event in batch.events)
        first_at = (stored and stored.first_as_read) or next(times, None)
        replaced = [
            file
            for file in files
            if file.position.chain != position.chain
            and file.position.number < number
            and (file.position.path, file.position.owner) == (position.path, position.owner)
            and first_at
            and first_at <= (file.last_as_read or 0)
        ]
        if replaced:
            await _note_events(own, stored, replaced, database)
            withdrawals += await _note_damage(own, replaced, database)
    return [*withdrawals, *batches]


async def _note_events(
    batches: list[Batch], stored: StoredFile | None, replaced: list[StoredFile], database: Database
) -> None:
    until = max(file.last_as_read or 0 for file in replaced)
    numbers = {job_number(event) for batch in batches for event in batch.events if event.time <= until}
    held: defaultdict[int, Counter[_Key]] = defaultdict(Counter)
    for _, file_id, events in (await database.read(load_chunks, list(numbers))).chunks:
        held[file_id].update(map(_key, events))
    unmatched: Counter[_Key] = Counter()
    for file in replaced:
        unmatched |= held[file.file_id]
    if stored:
        unmatched -= held[stored.file_id]
    for batch in batches:
        repeated = unmatched & Counter(map(_key, batch.events))
        batch.repeated_events = repeated.total()
        unmatched -= repeated


async def _note_damage(batches: list[Batch], replaced: list[StoredFile], database: Database) -> list[Batch]:
    """An edit shifts offsets, so damage is known again by its length and its problem."""
    damaged = [batch for batch in batches if batch.damage]
    withdrawals = []
    for file in replaced if damaged else ():
        withdrawal = Batch(file.position)
        offsets = defaultdict(list)
        for damage in await load_damage(database, file):
            offsets[damage.length, damage.problem].append(damage.offset)
        for batch in damaged:
            for damage in batch.damage:
                if (same := offsets[damage.length, damage.problem]) and batch.repeated_damage < len(
                    batch.damage
                ):
                    withdrawal.withdrawn_damage.append(same.pop(0))
                    batch.repeated_damage += 1
        if withdrawal.withdrawn_damage:
            withdrawals.append(withdrawal)
    return withdrawals


def _key(event: Event) -> _Key:
    return job_number(event), kind_of(event), event.time
