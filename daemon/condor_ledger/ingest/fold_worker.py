"""A process that folds stored events into rows. It opens no file, and keeps nothing between two orders.

It takes only the job ids whose folding changes nothing but their own rows. The pipeline does the rest.
"""

import pickle
import sys
from collections import defaultdict
from typing import NamedTuple

from condor_ledger.events.model import StatedOffset
from condor_ledger.events.timestamps import QUARTER_HOUR
from condor_ledger.pipes import framed, read_frames
from condor_ledger.processes import collect_garbage_rarely
from condor_ledger.record.dates.alignment import borrowed_offsets
from condor_ledger.record.fold.attempts import settle
from condor_ledger.record.history import history_of
from condor_ledger.record.keys import KeyedJob, inherit_keys
from condor_ledger.record.model import Job
from condor_ledger.record.segments import Chain, EventChunk
from condor_ledger.store.database import Row
from condor_ledger.store.event_chunks import unpack
from condor_ledger.store.records import FoldedRows, RecordChanges, leaves_its_schedd
from condor_ledger.store.schedds import ScheddTable


class FoldOrder(NamedTuple):
    chains: bytes  # pickled: the chain and rank of each file by its id, and the global logs
    chunks: list[Row]  # as `chunk_row` makes them
    earlier: dict[int, list[KeyedJob]]


class FoldResult(NamedTuple):
    numbers: list[int]  # those that were taken
    rows: FoldedRows
    offsets: list[tuple[int, StatedOffset]]  # to be borrowed, each for a file id


def fill(order: FoldOrder) -> FoldResult:
    places: dict[int, tuple[Chain, float]]
    places, global_logs = pickle.loads(order.chains)
    file_ids = {place: file_id for file_id, place in places.items()}
    blobs: defaultdict[int, list[tuple[tuple[Chain, float], bytes]]] = defaultdict(list)
    for number, file_id, blob, _ in order.chunks:
        blobs[number].append((places[file_id], blob))
    changes, taken, offsets = RecordChanges(ScheddTable({})), [], {}
    for number, own in blobs.items():
        chunks = [EventChunk(chain, rank, unpack(blob)) for (chain, rank), blob in own]
        if not all(chunk.events for chunk in chunks):
            continue
        jobs, earlier = history_of(chunks, global_logs).jobs, order.earlier.get(number, [])
        if len(jobs) != 1 or inherit_keys(jobs, earlier, chunks[0].chain.eras):
            continue
        if earlier and not _only_replaces(jobs[0], earlier[0]):
            continue
        settle(jobs[0], 0, but_last=False)
        changes.save(number, jobs[0])
        taken.append(number)
        for chunk, stated in borrowed_offsets(chunks) if len(chunks) > 1 else ():
            file_id = file_ids[chunk.chain, chunk.rank]
            offsets[file_id, stated.time // QUARTER_HOUR, stated.offset, stated.agrees] = file_id, stated
    return FoldResult(taken, changes.as_rows(), list(offsets.values()))


def _only_replaces(job: Job, old: KeyedJob) -> bool:
    is_left_to_daemon = any(last.ended_at is not None and not last.settled for last in old.attempts[-1:])
    return len(job.attempts) >= len(old.attempts) and not (is_left_to_daemon or leaves_its_schedd(old, job))


def serve() -> None:
    collect_garbage_rarely()
    for encoded in read_frames(sys.stdin.buffer):
        reply = framed(fill(pickle.loads(encoded)))
        try:
            sys.stdout.buffer.write(reply)
            sys.stdout.buffer.flush()
        except BrokenPipeError:  # the import was killed
            return
