"""A job's events in the order that its record was folded from, and how it all ended."""

from collections.abc import Sequence

from msgspec import Struct

from condor_ledger.events.model import Event, HistoryAd
from condor_ledger.record.fold.history_steps import take_attributes
from condor_ledger.record.history import history_with_identities, steps_of
from condor_ledger.record.model import Job, Result
from condor_ledger.record.segments import Chain, EventChunk, Segment
from condor_ledger.rules.raise_memory import OWN_RETRY, REQUEST, was_retried_by_htcondor

TrustedEvent = tuple[Event, bool]  # with whether a trusted log holds it


class JobEvents(Struct):
    final: Job
    steps: list[TrustedEvent]
    segments: list[Segment]
    known_until: float  # the logs say nothing of what came later
    schedd: str | None = None

    @property
    def succeeded(self) -> bool:
        return self.final.result is Result.SUCCEEDED

    def beginning(self) -> Job:
        """The job before its first event, with what never changes and the queue would have told at once."""
        final, first_at = self.final, self.final.first_seen_at
        job = Job(final.cluster, final.proc, first_at, 0, first_at, final.schedd, final.key)
        job.owner, job.global_job_id, job.gaps = final.owner, final.global_job_id, final.gaps
        job.universe, job.logs = final.universe, final.logs
        job.is_noop = final.is_noop
        if final.submitted_at is not None and final.dag_node is None:
            job.attributes["DAGNodeName"] = None  # its 000 would have named it
        if was_retried_by_htcondor(final):
            job.attributes[OWN_RETRY] = REQUEST
        for segment in self.segments:
            if isinstance(first := segment.events[0], HistoryAd):
                take_attributes(job, [first], is_latest=False)
        return job


def job_events_of(
    chunks: Sequence[EventChunk], global_logs: Sequence[Chain], followed_until: float
) -> list[JobEvents]:
    """One for each job of a job id, oldest first."""
    history, identities = history_with_identities(chunks, global_logs)
    found = []
    for job, identity in zip(history.jobs, identities, strict=True):
        steps = steps_of(identity, global_logs)
        read_until = max(_read_until(segment.chain, followed_until) for segment in identity.segments)
        known_until = max(read_until, *(event.time for event, _ in steps))
        found.append(JobEvents(job, steps, identity.segments, known_until))
    return found


def _read_until(chain: Chain, followed_until: float) -> float:
    return max(chain.last_at or 0, followed_until if chain.followed_since else 0)
