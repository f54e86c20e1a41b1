"""The jobs of one job id, as a pure function of the events stored under it and of the logs that hold them.

`history_of` dates the events and cuts them into segments (`segments.py`), groups those into jobs
(`identity.py`), drops what a user's log may not say (`trust.py`), merges the copies (`merge.py`), adds what
only HTCondor's history files tell (`witness.py`) and folds the result. `History.extend` is the short cut for
events that arrive in order. It declines whenever it cannot be sure of the same result, and the caller then
loads the stored events and starts again.
"""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import Any, cast

from msgspec import Struct
from msgspec.structs import replace

from condor_ledger.events.model import Event, Guess, HistoryAd, Submit
from condor_ledger.record.copy_groups import possible_copies
from condor_ledger.record.dates.alignment import DAYLIGHT_SAVING_STEPS, align
from condor_ledger.record.dates.repeated_hour import is_ambiguous
from condor_ledger.record.dates.zones import CERTAIN, Dating, Uncertainty, rests_on_guess
from condor_ledger.record.fold.dispatch import fold
from condor_ledger.record.identity import Identity, as_one_job, identify
from condor_ledger.record.merge import EventKind, interleave, kind_of, merge
from condor_ledger.record.model import NO_MOVES, Job, Span
from condor_ledger.record.observations import ON_A_SLOT, Checked, LeftQueue, Observation, Observed, Stalled
from condor_ledger.record.segments import (
    Chain,
    EventChunk,
    Segment,
    identity_in,
    is_noop_stand_in,
    on_one_clock,
    segment_of,
    segments_of,
)
from condor_ledger.record.single_runs import job_of_single_run
from condor_ledger.record.trust import accepted
from condor_ledger.record.unread import logs_of
from condor_ledger.record.witness import Step, Witness, add_logged_epochs, takes_in_order

# A log that is further behind than this costs one fold from the start.
_MOST_EVENTS_BEHIND = 256


class UnrepeatedEvents:
    """The events of a job that were folded after the last one that some log holds."""

    def __init__(self, after: int) -> None:
        self._after = after  # up to this second, the occurrence numbers are unknown
        self._events: deque[Event] = deque()
        self._passed: set[tuple[EventKind, int]] = set()

    def add(self, events: Sequence[Event]) -> None:
        self._events += events
        while len(self._events) > _MOST_EVENTS_BEHIND:
            self._after = max(self._after, self._events.popleft().time)

    def is_an_hour_off(self, events: Sequence[Event]) -> bool:
        """Whether one may be a copy that was read on the wrong side of a change of daylight saving."""
        times = {event.time + step for event in events for step in DAYLIGHT_SAVING_STEPS}
        return any(event.time in times for event in self._events)

    def repeated_by(self, events: Sequence[Event]) -> bool:
        """Whether these add neither a field nor an order. If they do, the backlog is of no further use."""
        for event in events:
            which = kind_of(event), event.time
            if event.time <= self._after or which in self._passed:
                return False
            self._after = event.time - 1
            self._passed = {passed for passed in self._passed if passed[1] >= event.time}
            while self._events and (next_up := (kind_of(self._events[0]), self._events[0].time)) != which:
                self._passed.add(next_up)
                self._events.popleft()
            if not self._events:
                return False
            if replace(self._events.popleft(), millis=event.millis, dating=event.dating) != event:
                return False
        return True


_File = tuple[Chain, float]
_TIME = attrgetter("time")
_LOOKS = frozenset({Observed, Checked, Stalled})


class History(Struct):
    jobs: list[Job]
    latest: dict[_File, int]  # the latest time in each file that holds events of this id, but no history
    in_one_piece: bool  # one job, from one segment in each chain, each believed in full or not at all
    backlogs: dict[Chain, UnrepeatedEvents] = {}
    # The logs whose zone or year nobody gave: how each was dated, and what that left uncertain.
    guesses: tuple[tuple[Chain, Dating, Uncertainty], ...] = ()
    ambiguous: bool = False  # some of its stamps lie in the hour that repeats
    covering_logs: Sequence[tuple[Chain, int]] = ()  # the followed, trusted logs of the job, and since when
    overruled: frozenset[Chain] = frozenset()  # users' logs of which those leave nothing

    @property
    def logs(self) -> set[str]:
        return {chain.log for chain, _ in self.latest}

    def extend(self, chunk: EventChunk, global_logs: Sequence[Chain]) -> int | None:
        """Fold events that come in order, and return the index of the first attempt that may have changed.

        None, with the jobs unchanged, if all must be folded again.
        """
        (chunk,), moves, is_present = on_one_clock([chunk])
        if moves != NO_MOVES or not is_present:
            return None
        if not (self.in_one_piece and self._keeps_identity(chunk.events) and self._keeps_dating(chunk)):
            return None
        job = self.jobs[0]
        if type(chunk.events[0]) is HistoryAd:
            is_plain = job.testimony is not None and job.trusted and chunk.chain.trusted
            return add_logged_epochs(job, chunk.events) if is_plain else None
        if job.testimony is not None and not takes_in_order(job, chunk.events):
            return None
        first_changed = len(job.attempts)
        if chunk.chain in self.overruled:
            done = self._is_covered(chunk.events)
        elif not chunk.chain.trusted and global_logs:
            done = False
        elif done := self._comes_last(chunk):
            first_changed = fold(job, chunk.events, trusted=chunk.chain.trusted)
            self._expect_copies(chunk)
        elif backlog := self.backlogs.pop(chunk.chain, None):
            done = self._ends_its_chain(chunk) and backlog.repeated_by(chunk.events)
            if done:
                self.backlogs[chunk.chain] = backlog
        if not done:
            return None
        _note_latest(self.latest, chunk)
        return first_changed

    def _expect_copies(self, chunk: EventChunk) -> None:
        self.backlogs.pop(chunk.chain, None)
        if chunk.chain.is_queue:  # the queue and the logs never repeat each other
            return
        for chain in {chain for chain, _ in self.latest if not chain.is_queue} - {
            chunk.chain,
            *self.overruled,
        }:
            if chain not in self.backlogs:
                self.backlogs[chain] = UnrepeatedEvents(max(self.latest.values()))
            self.backlogs[chain].add(chunk.events)

    def _is_covered(self, events: Sequence[Event]) -> bool:
        """Whether a followed, trusted log of the job was looking all that time."""
        return any(
            chain.followed_since
            and all(e.time >= since and not any(a <= e.time <= b for a, b in chain.gaps) for e in events)
            for chain, since in self.covering_logs
        )

    def _ends_its_chain(self, chunk: EventChunk) -> bool:
        earliest = min(event.time for event in chunk.events)
        return all(
            rank == chunk.rank or latest < earliest or (latest == earliest and rank < chunk.rank)
            for (chain, rank), latest in self.latest.items()
            if chain is chunk.chain
        )

    def _comes_last(self, chunk: EventChunk) -> bool:
        if len(self.latest) == 1 and (chunk.chain, chunk.rank) in self.latest:
            return True  # the usual case: one file has told it all
        earliest = min(event.time for event in chunk.events)
        chains = [
            (chain, latest) for (chain, _), latest in self.latest.items() if chain not in self.overruled
        ]
        return (
            any(chain is chunk.chain for chain, _ in chains)
            and all(chain is chunk.chain or latest < earliest for chain, latest in chains)
            and self._ends_its_chain(chunk)
        )

    def _keeps_dating(self, chunk: EventChunk) -> bool:
        uncertainty, known = chunk.chain.dating.uncertainty(chunk.events), CERTAIN
        for chain, dating, its_uncertainty in self.guesses:
            if chain.dating != dating:
                return False
            if chain is chunk.chain:
                known = its_uncertainty
        if (
            self.guesses
            and (backlog := self.backlogs.get(chunk.chain))
            and backlog.is_an_hour_off(chunk.events)
        ):
            return False
        return not uncertainty.hour and known.covers(uncertainty)

    def _keeps_identity(self, events: Sequence[Event]) -> bool:
        job = self.jobs[0]
        for event in events:
            if type(event) is Submit or (isinstance(event, Observation) and event.queued_at != job.queued_at):
                return False
        global_job_id, owner = identity_in(events)
        return global_job_id in (None, job.global_job_id) and owner in (None, job.owner)


def history_of(chunks: Sequence[EventChunk], global_logs: Sequence[Chain] = ()) -> History:
    """The chunks of one file must be in the order they were read; no other order matters."""
    if len(chunks) == 1 and len(chunks[0].events) == 1 and type(ad := chunks[0].events[0]) is HistoryAd:
        chain = chunks[0].chain
        if chain.eras.is_plain([ad.created_at]) and (job := job_of_single_run(ad, chain)):
            return History([job], {}, True)
    return _usual_history(chunks, global_logs) or history_with_identities(chunks, global_logs)[0]


def _usual_history(chunks: Sequence[EventChunk], global_logs: Sequence[Chain]) -> History | None:
    """The short cut for one job that one trusted log tells from its start, and the queue may have shown."""
    if not chunks or chunks[0].chain.eras.present:
        return None
    by_file: dict[_File, list[Event]] = {}
    for chunk in chunks:
        by_file.setdefault(_file(chunk.chain, chunk.rank), []).extend(chunk.chain.dating.date(chunk.events))
    latest: dict[_File, int] = {}
    log = queue = None
    last_rank = -math.inf
    events: list[Event] = []
    looks: list[Event] = []
    for file, own in by_file.items():
        chain = file[0]
        if not chain.trusted:
            return None
        if type(own[0]) in _LOOKS and queue is None and chain.is_queue:
            queue, looks = chain, own
        elif log is None:
            log, events = chain, own
        elif chain is log and file[1] > last_rank and min(map(_TIME, own)) >= max(map(_TIME, events)):
            events = events + own
        else:
            return None
        if chain is log:
            last_rank = file[1]
        latest[file] = max([event.time for event in own])
    if log is None or type(first := events[0]) is not Submit or first.cluster == 0:
        return None
    if Submit in map(type, events[1:]):
        return None
    logged, is_guess = segment_of(log, events), type(first.dating) is Guess or rests_on_guess(events)
    if logged.uncertainty.hour:
        return None
    job = Job(first.cluster, first.proc, first.time, 0, first.time, logged.schedd)
    job.gaps = log.gaps
    if queue is None:
        job.logs = _shared(logs_of(job, [logged], global_logs))
    else:
        queued_at = cast("Observation", looks[0]).queued_at
        for look in cast("list[Observation]", looks):
            if (
                type(look) not in _LOOKS
                or look.dating
                or look.queued_at != queued_at
                or look.time < first.time
            ):
                return None
        if not (identity := as_one_job(logged, segment_of(queue, looks), queued_at)):
            return None
        job.schedd = identity.schedd
        job.logs, events = _shared(logs_of(job, identity.segments, global_logs)), interleave(events, looks)
    if logged.uncertainty is not CERTAIN:
        job.inferred = _shared(logged.uncertainty.inferred)
    fold(job, events)
    guesses = _shared(((log, log.dating, logged.uncertainty),)) if is_guess else ()
    return History([job], latest, True, {}, guesses)


@lru_cache(maxsize=256)
def _shared(value: tuple[Any, ...]) -> tuple[Any, ...]:
    """One tuple for all the jobs that have its like."""
    return value


def history_with_identities(
    chunks: Sequence[EventChunk], global_logs: Sequence[Chain]
) -> tuple[History, list[Identity]]:
    """With the segments that each of its jobs was folded from."""
    chunks, moves, is_present = on_one_clock(chunks)
    segments = list(segments_of(chunks))
    guesses = tuple(
        (each.chain, each.chain.dating, each.uncertainty) for each in segments if rests_on_guess(each.events)
    )
    ambiguous = any(is_ambiguous(chunk.events) for chunk in chunks)
    settled = is_present and not ambiguous
    latest: dict[_File, int] = {}
    for chunk in chunks:
        if type(chunk.events[0]) is not HistoryAd:
            _note_latest(latest, chunk)
    if len(segments) == 1:  # the usual case
        identities = [Identity(segments, segments[0].schedd)]
    else:
        in_place = [align(group) for group in possible_copies(segments)] if guesses else []
        settled &= in_place in ([], [True])
        identities = [each for each in identify(segments) if not (guesses and _is_stranded(each))]
    folded = [(job, each) for each in identities if (job := _job_of(each, global_logs))]
    folded.sort(key=lambda pair: pair[0].first_seen_at)
    jobs = [job for job, _ in folded]
    for job in jobs:
        job.moves = job.judged.moves = moves
    chains = {segment.chain for segment in segments}
    in_one_piece = len(identities) == len(jobs) == 1 and len(chains) == len(segments)
    history = History(jobs, latest, in_one_piece and settled, {}, guesses, ambiguous)
    if history.in_one_piece and len(chains) > 1 and len({chain.trusted for chain in chains}) > 1:
        logged = (each for each in segments if each.chain.trusted and each.queued_at is None)
        history.covering_logs = [(each.chain, each.first_at) for each in logged if each.chain.followed_since]
        history.overruled = frozenset(chain for chain in chains if not chain.trusted)
        history.in_one_piece = jobs[0].vouched is None and all(
            history._is_covered(each.events) for each in segments if not each.chain.trusted
        )
    return history, [identity for _, identity in folded]


def _is_stranded(identity: Identity) -> bool:
    """The queue's lack of a job that has since moved to another zone's times is no job of its own."""
    return all(isinstance(event, LeftQueue) for segment in identity.segments for event in segment.events)


def _note_latest(latest: dict[_File, int], chunk: EventChunk) -> None:
    time, file = max(map(_TIME, chunk.events)), _file(chunk.chain, chunk.rank)
    latest[file] = max(time, latest.get(file, time))


@lru_cache(maxsize=256)
def _file(chain: Chain, rank: float) -> _File:
    """One tuple for all the jobs of a file."""
    return chain, rank


class _Sources(Struct):
    """What counts of a job's segments."""

    used: list[Segment] = []
    trusted: list[list[Event]] = []
    untrusted: list[list[Event]] = []
    witness: Witness | None = None
    has_trusted_ads: bool = False


def steps_of(identity: Identity, global_logs: Sequence[Chain]) -> list[Step]:
    """A job's events in the order that they are folded, each with whether a trusted log holds it."""
    evidence = _evidence_of(identity, global_logs)
    stretches = _stretches(_beginning(identity, evidence, global_logs), evidence)
    return [(event, vouched_for) for vouched_for, events in stretches for event in events]


def _evidence_of(identity: Identity, global_logs: Sequence[Chain]) -> _Sources:
    evidence = _Sources()
    ads: dict[bool, list[HistoryAd]] = {}
    followed_since = math.inf
    for segment in identity.segments:
        is_trusted = segment.chain.trusted
        events = segment.events if is_trusted else accepted(segment, identity, global_logs)
        if segment.chain.is_queue:
            events = _without_refuted_absences(events, identity)
        if not events:
            continue
        evidence.used.append(segment)
        if segment.is_history:
            ads.setdefault(is_trusted, []).extend(cast("list[HistoryAd]", events))
            followed_since = min(followed_since, segment.chain.followed_since or math.inf)
        else:
            (evidence.trusted if is_trusted else evidence.untrusted).append(events)
    if ads:
        evidence.has_trusted_ads = max(ads)
        evidence.witness = Witness(ads[max(ads)], trusted=max(ads), followed_since=followed_since)
    return evidence


def _without_refuted_absences(observations: list[Event], identity: Identity) -> list[Event]:
    """A job that the queue shows on its slot again had not left it, as when a spool is put back."""
    if not any(isinstance(event, LeftQueue) for event in observations):
        return observations
    seen = (event for segment in identity.segments for event in segment.events if isinstance(event, Observed))
    there_at = max((event.time for event in seen if event.status in ON_A_SLOT), default=0)
    return [event for event in observations if not isinstance(event, LeftQueue) or event.time >= there_at]


def _stretches(job: Job, evidence: _Sources) -> Iterable[tuple[bool, Iterable[Event]]]:
    trusted, untrusted = evidence.trusted, evidence.untrusted
    steps: Iterable[Step]
    if len(trusted) + len(untrusted) > 1:
        steps = merge(trusted, untrusted)
    elif evidence.witness is None:
        return [(bool(trusted), (trusted or untrusted)[0])]
    else:
        steps = ((event, bool(trusted)) for events in trusted or untrusted for event in events)
    if evidence.witness is not None:
        steps = evidence.witness.steps(job, list(steps))
    return ((vouched_for, map(itemgetter(0), own)) for vouched_for, own in groupby(steps, key=itemgetter(1)))


def _beginning(identity: Identity, evidence: _Sources, global_logs: Sequence[Chain]) -> Job:
    """The job before its first event."""
    used, logged = evidence.used, evidence.trusted + evidence.untrusted
    first = min((events[0] for events in logged), key=_TIME, default=used[0].events[0])
    first_at = first.time
    if evidence.witness is not None and type(first) is not Submit:
        first_at = min(first_at, evidence.witness.created_at)
    job = Job(first.cluster, first.proc, first_at, 0, first_at, identity.schedd)
    job.is_noop = is_noop_stand_in(first)
    job.gaps, job.logs = _common_gaps(used), logs_of(job, used, global_logs)
    if not (evidence.trusted or evidence.has_trusted_ads):
        job.owner, job.inferred = used[0].chain.owner, ("owner",)
    if uncertain := [segment.uncertainty for segment in used if segment.uncertainty is not CERTAIN]:
        job.inferred += Uncertainty(*map(any, zip(*uncertain, strict=True))).inferred
    return job


def _job_of(identity: Identity, global_logs: Sequence[Chain]) -> Job | None:
    evidence = _evidence_of(identity, global_logs)
    if not evidence.used:
        return None
    job = _beginning(identity, evidence, global_logs)
    for vouched_for, events in _stretches(job, evidence):
        fold(job, events, trusted=vouched_for)
    if evidence.witness is not None:
        job.testimony = evidence.witness.complete(job)
    if (evidence.untrusted or not job.trusted) and job.queued_at is not None:
        segments = [segment for segment in identity.segments if segment.chain.trusted]
        job.vouched = _job_of(Identity(segments, identity.schedd), global_logs)
    return job


def _common_gaps(segments: list[Segment]) -> tuple[Span, ...]:
    """The stretches that every log of the job has lost."""
    logs = [segment.chain.gaps for segment in segments if segment.queued_at is None]
    gaps = logs[0] if logs else ()
    for others in logs[1:]:
        overlaps = ((max(a, c), min(b, d)) for a, b in gaps for c, d in others)
        gaps = tuple(span for span in overlaps if span[0] <= span[1])
    return gaps
