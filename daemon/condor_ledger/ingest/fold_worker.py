"""A process that folds stored events. It opens no file, and keeps nothing between two orders.

It takes only the job ids whose folding changes nothing but their own job. The pipeline does the rest.
"""

import io
import pickle
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from condor_ledger.events.model import StatedOffset
from condor_ledger.events.timestamps import QUARTER_HOUR
from condor_ledger.pipes import framed, read_frames
from condor_ledger.processes import collect_garbage_rarely
from condor_ledger.record.dates.alignment import borrowed_offsets
from condor_ledger.record.fold.attempts import settle
from condor_ledger.record.history import History, history_of
from condor_ledger.record.keys import KeyedJob, inherit_keys
from condor_ledger.record.model import Job
from condor_ledger.record.segments import Chain, EventChunk
from condor_ledger.store.event_chunks import unpack
from condor_ledger.store.record_rows import FoldedRows, RecordRows, leaves_its_schedd
from condor_ledger.store.schedds import ScheddTable
from condor_ledger.store.statements import Row


class FilePlaces(NamedTuple):
    """What folding needs of the catalog."""

    of_files: dict[int, tuple[Chain, float]]  # the chain and the rank, by file id
    global_logs: list[Chain]

    @property
    def chains(self) -> list[Chain]:
        return [*(chain for chain, _ in self.of_files.values()), *self.global_logs]


class FoldOrder(NamedTuple):
    places: bytes  # pickled
    chunks: list[Row]  # as `chunk_row` makes them
    earlier: dict[int, list[KeyedJob]]
    wants_rows: bool  # or else the jobs themselves


class FoldResult(NamedTuple):
    numbers: list[int]  # those that were taken
    offsets: list[tuple[int, StatedOffset]]  # to be borrowed, each for a file id
    rows: FoldedRows
    histories: bytes  # for `load_histories`


def fill(order: FoldOrder) -> FoldResult:
    places: FilePlaces = pickle.loads(order.places)
    file_ids = {place: file_id for file_id, place in places.of_files.items()}
    rows, histories, taken, offsets = RecordRows(ScheddTable({})), [], [], {}
    for number, chunks in _unpacked(order.chunks, places):
        history, earlier = history_of(chunks, places.global_logs), order.earlier.get(number, [])
        if len(history.jobs) != 1 or inherit_keys(history.jobs, earlier, chunks[0].chain.eras):
            continue
        if earlier and not _only_replaces(history.jobs[0], earlier[0]):
            continue
        job = history.jobs[0]
        if order.wants_rows and not _has_uncounted_ending(earlier):
            settle(job, 0, but_last=False)
            rows.add(number, job)
        elif not order.wants_rows and earlier and job.post_script_exit_code is None:  # which may be counted
            histories.append(history)
        else:
            continue
        taken.append(number)
        for chunk, stated in borrowed_offsets(chunks) if len(chunks) > 1 else ():
            file_id = file_ids[chunk.chain, chunk.rank]
            offsets[file_id, stated.time // QUARTER_HOUR, stated.offset, stated.agrees] = file_id, stated
    dumped = _dump_histories(histories, places.chains)
    return FoldResult(taken, list(offsets.values()), rows.for_another_process(), dumped)


def _unpacked(rows: list[Row], places: FilePlaces) -> Iterator[tuple[int, list[EventChunk]]]:
    blobs: defaultdict[int, list[tuple[tuple[Chain, float], bytes]]] = defaultdict(list)
    for number, file_id, blob, _ in rows:
        blobs[number].append((places.of_files[file_id], blob))
    for number, own in blobs.items():
        chunks = [EventChunk(chain, rank, unpack(blob)) for (chain, rank), blob in own]
        if all(chunk.events for chunk in chunks):
            yield number, chunks


def _only_replaces(job: Job, old: KeyedJob) -> bool:
    return len(job.attempts) >= len(old.attempts) and not leaves_its_schedd(old, job)


def _has_uncounted_ending(earlier: list[KeyedJob]) -> bool:
    return any(each.ended_at is not None and not each.settled for old in earlier for each in old.attempts)


def _dump_histories(histories: list[History], chains: list[Chain]) -> bytes:
    """Jobs must refer to the catalog's own chains, so these are pickled as `Chain(index)`."""
    indexes = {chain: index for index, chain in enumerate(chains)}
    pickler = pickle.Pickler(file := io.BytesIO())
    pickler.dispatch_table = {Chain: lambda chain: (Chain, (indexes[chain],))}
    pickler.dump(histories)
    return file.getvalue()


def load_histories(pickled: bytes, chains: Sequence[Chain]) -> list[History]:
    class WithOwnChains(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Callable[..., Any]:
            found = super().find_class(module, name)
            return chains.__getitem__ if found is Chain else found

    histories: list[History] = WithOwnChains(io.BytesIO(pickled)).load()
    return histories


def serve() -> None:
    collect_garbage_rarely()
    for encoded in read_frames(sys.stdin.buffer):
        reply = framed(fill(pickle.loads(encoded)))
        try:
            sys.stdout.buffer.write(reply)
            sys.stdout.buffer.flush()
        except BrokenPipeError:  # the import was killed
            return
