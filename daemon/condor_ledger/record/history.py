"""The jobs of one job id, as a pure function of the events stored under it."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import groupby
from operator import attrgetter, itemgetter

from msgspec import Struct

from condor_ledger.events.model import Event, Submit
from condor_ledger.record.aligning import align
from condor_ledger.record.copies import Backlog
from condor_ledger.record.dating import NO_DOUBTS, Dating, Doubts, rests_on_guess
from condor_ledger.record.fold import fold
from condor_ledger.record.identity import Identity, identify
from condor_ledger.record.merge import merge
from condor_ledger.record.model import NO_MOVES, Job, Span
from condor_ledger.record.observations import ON_A_SLOT, LeftQueue, Observation, Observed
from condor_ledger.record.repeated_hour import is_ambiguous
from condor_ledger.record.segments import (
    Chain,
    Run,
    Segment,
    identity_in,
    is_noop_stand_in,
    on_one_clock,
    segments_of,
)
from condor_ledger.record.trust import believed
from condor_ledger.record.unread import logs_of

_File = tuple[Chain, float]
_TIME = attrgetter("time")


class History(Struct):
    jobs: list[Job]
    latest: dict[_File, int]  # the latest time in each file that holds events of this id
    in_one_piece: bool  # one job, from one segment in each chain, each believed in full or not at all
    backlogs: dict[Chain, Backlog] = {}
    # The logs whose zone or year nobody gave: how each was dated, and what that left uncertain.
    guesses: tuple[tuple[Chain, Dating, Doubts], ...] = ()
    ambiguous: bool = False  # some of its stamps lie in the hour that repeats
    covering_logs: Sequence[tuple[Chain, int]] = ()  # the followed, trusted logs of the job, and since when
    overruled: frozenset[Chain] = frozenset()  # users' logs of which those leave nothing

    @property
    def logs(self) -> set[str]:
        return {chain.log for chain, _ in self.latest}

    def extend(self, run: Run, global_logs: Sequence[Chain]) -> bool:
        """Fold events that come in order. False, with the jobs unchanged, if all must be folded again."""
        (run,), moves, is_present = on_one_clock([run])
        if moves != NO_MOVES or not is_present:
            return False
        if not (self.in_one_piece and self._keeps_identity(run.events) and self._keeps_dating(run)):
            return False
        if run.chain in self.overruled:
            done = self._is_covered(run.events)
        elif not run.chain.trusted and global_logs:
            done = False
        elif done := self._comes_last(run):
            self._fold(run)
        elif backlog := self.backlogs.pop(run.chain, None):
            done = self._ends_its_chain(run) and backlog.repeated_by(run.events)
            if done:
                self.backlogs[run.chain] = backlog
        if done:
            _note_latest(self.latest, run)
        return done

    def _fold(self, run: Run) -> None:
        fold(self.jobs[0], run.events, trusted=run.chain.trusted)
        self.backlogs.pop(run.chain, None)
        if run.chain.is_queue:  # the queue and the logs never repeat each other
            return
        for chain in {chain for chain, _ in self.latest if not chain.is_queue} - {run.chain, *self.overruled}:
            if chain not in self.backlogs:
                self.backlogs[chain] = Backlog(max(self.latest.values()))
            self.backlogs[chain].add(run.events)

    def _is_covered(self, events: Sequence[Event]) -> bool:
        """Whether a followed, trusted log of the job was looking all that time."""
        return any(
            chain.followed_since
            and all(e.time >= since and not any(a <= e.time <= b for a, b in chain.gaps) for e in events)
            for chain, since in self.covering_logs
        )

    def _ends_its_chain(self, run: Run) -> bool:
        earliest = min(event.time for event in run.events)
        return all(
            rank == run.rank or latest < earliest or (latest == earliest and rank < run.rank)
            for (chain, rank), latest in self.latest.items()
            if chain is run.chain
        )

    def _comes_last(self, run: Run) -> bool:
        if len(self.latest) == 1 and (run.chain, run.rank) in self.latest:
            return True  # the usual case: one file has told it all
        earliest = min(event.time for event in run.events)
        chains = [
            (chain, latest) for (chain, _), latest in self.latest.items() if chain not in self.overruled
        ]
        return (
            any(chain is run.chain for chain, _ in chains)
            and all(chain is run.chain or latest < earliest for chain, latest in chains)
            and self._ends_its_chain(run)
        )

    def _keeps_dating(self, run: Run) -> bool:
        doubts, known = run.chain.dating.doubts(run.events), NO_DOUBTS
        for chain, dating, its_doubts in self.guesses:
            if chain.dating != dating:
                return False
            if chain is run.chain:
                known = its_doubts
        if self.guesses and (backlog := self.backlogs.get(run.chain)) and backlog.is_an_hour_off(run.events):
            return False
        return not doubts.hour and known.covers(doubts)

    def _keeps_identity(self, events: Sequence[Event]) -> bool:
        job = self.jobs[0]
        for event in events:
            if type(event) is Submit or (isinstance(event, Observation) and event.queued_at != job.queued_at):
                return False
        global_job_id, owner = identity_in(events)
        return global_job_id in (None, job.global_job_id) and owner in (None, job.owner)


def history_of(runs: Sequence[Run], global_logs: Sequence[Chain] = ()) -> History:
    """`runs` of one file must be in the order they were read; no other order matters."""
    dated, moves, is_present = on_one_clock(runs)
    history = _history_of(dated, global_logs)
    history.in_one_piece &= is_present
    for job in history.jobs:
        job.moves = job.judged.moves = moves
    return history


def _history_of(runs: Sequence[Run], global_logs: Sequence[Chain]) -> History:
    segments = list(segments_of(runs))
    guesses = tuple(
        (each.chain, each.chain.dating, each.doubts) for each in segments if rests_on_guess(each.events)
    )
    ambiguous = any(is_ambiguous(run.events) for run in runs)
    settled = not ambiguous
    latest: dict[_File, int] = {}
    for run in runs:
        _note_latest(latest, run)
    if len(segments) == 1:  # the usual case
        job = _job_of(Identity(segments, segments[0].schedd), global_logs)
        return History([job] if job else [], latest, job is not None and settled, {}, guesses, ambiguous)
    if guesses:
        settled &= align(segments)
    folded = [
        _job_of(each, global_logs) for each in identify(segments) if not (guesses and _is_stranded(each))
    ]
    jobs = sorted((job for job in folded if job is not None), key=lambda job: job.first_seen_at)
    chains = {segment.chain for segment in segments}
    in_one_piece = len(folded) == len(jobs) == 1 and len(chains) == len(segments)
    history = History(jobs, latest, in_one_piece and settled, {}, guesses, ambiguous)
    if history.in_one_piece and len({chain.trusted for chain in chains}) > 1:
        logged = (each for each in segments if each.chain.trusted and each.queued_at is None)
        history.covering_logs = [(each.chain, each.first_at) for each in logged if each.chain.followed_since]
        history.overruled = frozenset(chain for chain in chains if not chain.trusted)
        history.in_one_piece = jobs[0].vouched is None and all(
            history._is_covered(each.events) for each in segments if not each.chain.trusted
        )
    return history


def _is_stranded(identity: Identity) -> bool:
    """The queue's lack of a job that has since moved to another zone's times is no job of its own."""
    return all(isinstance(event, LeftQueue) for segment in identity.segments for event in segment.events)


def _note_latest(latest: dict[_File, int], run: Run) -> None:
    time, file = max(map(_TIME, run.events)), _file(run.chain, run.rank)
    latest[file] = max(time, latest.get(file, time))


@lru_cache(maxsize=256)
def _file(chain: Chain, rank: float) -> _File:
    """One tuple for all the jobs of a file."""
    return chain, rank


def aligned_segments(runs: Sequence[Run]) -> list[Segment]:
    """The segments that `history_of` folds."""
    segments = list(segments_of(on_one_clock(runs).runs))
    align(segments)
    return segments


def steps_of(identity: Identity, global_logs: Sequence[Chain]) -> list[tuple[Event, bool]]:
    """A job's events in the order that they are folded, each with whether a trusted log holds it."""
    _, trusted, untrusted = _believed_parts(identity, global_logs)
    return [
        (event, vouched_for) for vouched_for, events in _stretches(trusted, untrusted) for event in events
    ]


def _believed_parts(
    identity: Identity, global_logs: Sequence[Chain]
) -> tuple[list[Segment], list[list[Event]], list[list[Event]]]:
    """The segments of which anything counts, and what counts of the trusted and of the untrusted ones."""
    trusted: list[list[Event]] = []
    untrusted: list[list[Event]] = []
    used = []
    for segment in identity.segments:
        events = segment.events if segment.chain.trusted else believed(segment, identity, global_logs)
        if segment.queued_at is not None:
            events = _without_refuted_absences(events, identity)
        if events:
            (trusted if segment.chain.trusted else untrusted).append(events)
            used.append(segment)
    return used, trusted, untrusted


def _without_refuted_absences(observations: list[Event], identity: Identity) -> list[Event]:
    """A job that the queue shows on its slot again had not left it, as when a spool is put back."""
    if not any(isinstance(event, LeftQueue) for event in observations):
        return observations
    seen = (event for segment in identity.segments for event in segment.events if isinstance(event, Observed))
    there_at = max((event.time for event in seen if event.status in ON_A_SLOT), default=0)
    return [event for event in observations if not isinstance(event, LeftQueue) or event.time >= there_at]


def _stretches(
    trusted: list[list[Event]], untrusted: list[list[Event]]
) -> Iterable[tuple[bool, Iterable[Event]]]:
    if len(trusted) + len(untrusted) == 1:
        return [(bool(trusted), (trusted or untrusted)[0])]
    grouped = groupby(merge(trusted, untrusted), key=itemgetter(1))
    return ((vouched_for, map(itemgetter(0), steps)) for vouched_for, steps in grouped)


def _job_of(identity: Identity, global_logs: Sequence[Chain]) -> Job | None:
    used, trusted, untrusted = _believed_parts(identity, global_logs)
    if not used:
        return None
    first = min((events[0] for events in trusted + untrusted), key=lambda event: event.time)
    job = Job(first.cluster, first.proc, first.time, 0, first.time, identity.schedd)
    job.is_noop = is_noop_stand_in(first)
    job.gaps, job.logs = _common_gaps(used), logs_of(job, used, global_logs)
    if not trusted:
        job.owner, job.inferred = used[0].chain.owner, ("owner",)
    if doubts := [segment.doubts for segment in used if segment.doubts is not NO_DOUBTS]:
        job.inferred += Doubts(*map(any, zip(*doubts, strict=True))).inferred
    for vouched_for, events in _stretches(trusted, untrusted):
        fold(job, events, trusted=vouched_for)
    if untrusted and job.queued_at is not None:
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
