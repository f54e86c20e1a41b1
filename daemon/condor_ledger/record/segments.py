"""The stored events of one job id, cut into stretches that each belong to one job."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

from condor_ledger.events.model import (
    Aborted,
    AdKind,
    Event,
    Evicted,
    Execute,
    Guess,
    Held,
    HistoryAd,
    JobAdInformation,
    ReconnectFailed,
    Released,
    RemoteError,
    ShadowException,
    Submit,
    Suspended,
    Terminated,
)
from condor_ledger.record.attributes import look_up
from condor_ledger.record.dates.clock_steps import NO_STEPS, Eras
from condor_ledger.record.dates.repeated_hour import is_ambiguous, settle_passes
from condor_ledger.record.dates.zones import CERTAIN, Dating, Uncertainty
from condor_ledger.record.model import NO_MOVES, Moves, Span
from condor_ledger.record.observations import LeftQueue, Observation, Observed
from condor_ledger.record.schedds import UNKNOWN_SCHEDD, Schedd, schedd_at, schedd_name_in

NOT_A_JOB = -1
QUEUE_PREFIX = "queue:"  # observations are stored as if they were a log of this name
_WITH_ATTRIBUTES = frozenset({JobAdInformation, Observed, HistoryAd})
_LEAVES = frozenset({Terminated, Aborted, LeftQueue})
_COMES_OR_GOES = _LEAVES | {Submit, Execute, Held, Released}
_STOPS = frozenset({Evicted, Terminated, Held, ShadowException, Suspended, ReconnectFailed, RemoteError})
_NOOP_PROC = 2**31 - 1


def is_noop_stand_in(event: Event) -> bool:
    """DAGMan logs a NOOP node as cluster 0 and a reserved proc, with a counter as the subproc."""
    return event.cluster == 0 and event.proc == _NOOP_PROC


def is_departure(event: Event) -> bool:
    return type(event) in _LEAVES or (type(event) is HistoryAd and event.kind is AdKind.FINAL)


def job_number(event: Event) -> int:
    """One integer for a job id. Only events of the same number can belong to the same job."""
    if event.cluster > 0 and event.proc >= 0:
        return event.cluster << 32 | event.proc
    if event.proc < 0 or event.cluster < 0:
        return NOT_A_JOB
    if is_noop_stand_in(event):
        return 1 << 31 | event.subproc & _NOOP_PROC
    return number_of(event.cluster, event.proc)


def number_of(cluster: int, proc: int) -> int:
    return cluster << 32 | proc


def job_id_of(number: int) -> str:
    return f"{number >> 32}.{min(number & 0xFFFFFFFF, _NOOP_PROC)}"


class Chain(Struct, eq=False):
    """A user log, a global log with its rotated files, a history, or the observations of one queue."""

    log: str
    owner: str
    trusted: bool
    is_global: bool = False
    configured_schedd: str | None = None
    schedd: Schedd = UNKNOWN_SCHEDD  # that of its first 000
    gaps: tuple[Span, ...] = ()
    first_at: int | None = None
    last_at: int | None = None
    followed_since: int | None = None
    dating: Dating = Dating()
    eras: Eras = NO_STEPS  # the same for all chains, whose own times are by the present clock

    @property
    def is_queue(self) -> bool:
        return self.log.startswith(QUEUE_PREFIX)


class EventChunk(Struct):
    """Events of one job id that were read together from one file."""

    chain: Chain
    rank: float  # of the file within its chain
    events: Sequence[Event]

    def dated(self) -> "EventChunk":
        """Events are stored and handed over as they were read. This has them at their true times."""
        events = self.chain.dating.date(self.events)
        return self if events is self.events else EventChunk(self.chain, self.rank, events)


class Segment(Struct, eq=False):
    chain: Chain
    events: list[Event]
    submit: Submit | None
    schedd: Schedd
    global_job_id: str | None
    owner: str | None
    uncertainty: Uncertainty = CERTAIN

    @property
    def first_at(self) -> int:
        return self.events[0].time

    @property
    def queued_at(self) -> int | None:
        """None for a log's events."""
        first = self.events[0]
        return first.queued_at if isinstance(first, Observation | HistoryAd) else None

    @property
    def is_history(self) -> bool:
        return type(self.events[0]) is HistoryAd


class OnOneClock(NamedTuple):
    chunks: list[EventChunk]
    moves: Moves = NO_MOVES
    is_present: bool = True  # else the clock is the one by which the job left the queue


def on_one_clock(chunks: Sequence[EventChunk]) -> OnOneClock:
    """One job id's chunks at their true times, with no step of the host's clock between any two."""
    dated = [chunk.dated() for chunk in chunks]
    earliest = (e.created_at if type(e) is HistoryAd else e.time for chunk in dated for e in chunk.events)
    if not chunks or (eras := chunks[0].chain.eras).is_plain(earliest):
        return OnOneClock(dated)
    placed = [
        [(event, eras.era_of(stored, event.time)) for stored, event in zip(a.events, b.events, strict=True)]
        for a, b in zip(chunks, dated, strict=True)
    ]
    # A user's log has a say only where no trusted one tells of the job.
    changes = [
        (chunk.chain.trusted, event.time + eras.shifts[era], is_departure(event), era)
        for chunk, events in zip(chunks, placed, strict=True)
        for event, era in events
        if type(event) in _COMES_OR_GOES or (type(event) is Observed and event.status) or is_departure(event)
    ]
    _, _, has_left, last_era = max(changes, default=(False, 0, False, 0))
    to_era = last_era if has_left else eras.present
    _date_ads(placed, eras)
    moved, stamps, uncertain_stops = [], {}, set()
    for chunk, events in zip(chunks, placed, strict=True):
        moved.append(
            EventChunk(chunk.chain, chunk.rank, [eras.move(event, era, to_era) for event, era in events])
        )
        for stored, (event, _), new in zip(chunk.events, events, moved[-1].events, strict=True):
            if new.time != event.time:
                stamps[new.time] = event.time
            if type(event) in _STOPS and type(stored.dating) is Guess and stored.dating.or_earlier_by:
                uncertain_stops.add((new.time, stored.dating.or_earlier_by))
    first_era = min(to_era, *(era for events in placed for _, era in events))
    moves = Moves(eras.shifts[first_era] - eras.shifts[to_era], stamps, tuple(sorted(uncertain_stops)))
    return OnOneClock(moved, moves, to_era == eras.present)


def _date_ads(placed: list[list[tuple[Event, int]]], eras: Eras) -> None:
    if not (of_ads := [events for events in placed if type(events[0][0]) is HistoryAd]):
        return
    known = {
        time + eras.shifts[era] + slack
        for events in placed
        for event, era in events
        if type(event) in (Submit, Execute, Observed)
        for time in (event.time, getattr(event, "status_since", None), getattr(event, "started_at", None))
        if time
        for slack in (-1, 0, 1)
    }
    for events in of_ads:
        events[:] = [(eras.in_its_era(ad, era, known), era) for ad, era in events if type(ad) is HistoryAd]


def segments_of(chunks: Sequence[EventChunk]) -> Iterator[Segment]:
    """Of chunks that have been dated."""
    alone = len(chunks) == 1 and not is_ambiguous(chunks[0].events)
    sequences = [(chunks[0].chain, chunks[0].events)] if alone else _sequences(chunks)
    for chain, sequence in sequences:
        for stretch in _cut(sequence):
            yield segment_of(chain, stretch)


def _cut(sequence: Sequence[Event]) -> Iterable[list[Event]]:
    if type(sequence[0]) is HistoryAd:
        return _by_job_of_ad(sequence)
    return _by_queue_date(sequence) if isinstance(sequence[0], Observation) else _at_each_submit(sequence)


def _at_each_submit(sequence: Sequence[Event]) -> Iterable[list[Event]]:
    starts = [index for index, event in enumerate(sequence) if index and type(event) is Submit]
    return [list(sequence[start:end]) for start, end in pairwise([0, *starts, None])]


def _by_queue_date(observations: Sequence[Event]) -> Iterable[list[Event]]:
    """An old job can be found absent after the next of its id was first seen, so the two interleave."""
    stretches: dict[int, list[Event]] = {}
    for event in observations:
        assert isinstance(event, Observation)
        stretches.setdefault(event.queued_at, []).append(event)
    return stretches.values()


def _by_job_of_ad(ads: Sequence[Event]) -> Iterable[list[Event]]:
    """Saved output is newest first, and can be that of several schedds."""
    if len(ads) == 1:
        return [list(ads)]
    stretches: dict[tuple[int, object], list[Event]] = {}
    for ad in sorted(ads, key=attrgetter("time")):
        assert isinstance(ad, HistoryAd)
        stretches.setdefault((ad.queued_at, look_up(ad.attributes, "GlobalJobId")), []).append(ad)
    return stretches.values()


def _sequences(chunks: Sequence[EventChunk]) -> Iterator[tuple[Chain, Sequence[Event]]]:
    chains: dict[Chain, dict[float, list[Event]]] = {}
    for chunk in chunks:
        chains.setdefault(chunk.chain, {}).setdefault(chunk.rank, []).extend(chunk.events)
    sequences = {chain: _in_order([files[rank] for rank in sorted(files)]) for chain, files in chains.items()}
    for chain, sequence in sequences.items():
        if not is_ambiguous(sequence):
            yield chain, sequence
            continue
        # A user's log must not move the events of a trusted one.
        believed = [
            sequences[other] for other in chains if other is not chain and other.trusted >= chain.trusted
        ]
        yield chain, settle_passes(sequence, believed)


def _in_order(files: list[list[Event]]) -> list[Event]:
    # A shadow can append to a file long after its rotation, so time decides between files.
    return files[0] if len(files) == 1 else list(heapq.merge(*files, key=attrgetter("time")))


def segment_of(chain: Chain, events: list[Event]) -> Segment:
    submit = events[0] if isinstance(events[0], Submit) else None
    global_job_id, owner = identity_in(events)
    name = chain.configured_schedd or schedd_name_in(global_job_id)
    if submit is not None and not is_noop_stand_in(submit):
        schedd = schedd_at(submit.address, name)
    else:
        schedd = Schedd(name).completed_by(chain.schedd)
    return Segment(chain, events, submit, schedd, global_job_id, owner, chain.dating.uncertainty(events))


def identity_in(events: Iterable[Event]) -> tuple[str | None, str | None]:
    """The first GlobalJobId and Owner that these events give."""
    global_job_id = owner = None
    for event in events:
        if type(event) in _WITH_ATTRIBUTES:
            attributes = getattr(event, "attributes", None)
            global_job_id = global_job_id or _text(look_up(attributes, "GlobalJobId"))
            owner = owner or _text(look_up(attributes, "Owner"))
            if global_job_id and owner:
                break
    return global_job_id, owner


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None
