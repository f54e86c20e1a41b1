"""Telling an attribute that a job did not have from one that nobody was writing down."""

from collections.abc import Iterable, Iterator, Sequence

from condor_ledger.events.model import Event, JobAdInformation
from condor_ledger.record.model import Span
from condor_ledger.record.segments import Chain, Run
from condor_ledger.trial.stories import Story


class Coverage:
    """When each global log was recording each attribute: from the first 028 that has it to the last.

    EVENT_LOG_JOB_AD_INFORMATION_ATTRS is the same for every job. A user log's list is each job's own,
    so there one job's attributes prove nothing about another's.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self.names = {name.lower(): name for name in names}
        self._spans: dict[tuple[Chain, str], Span] = {}

    def learn(self, runs: Sequence[Run]) -> None:
        for run in runs:
            for ad in _ads(run.chain, run.events):
                for name in self.names.keys() & map(str.lower, ad.attributes or ()):
                    first, last = self._spans.get((run.chain, name), (ad.time, ad.time))
                    self._spans[run.chain, name] = min(first, ad.time), max(last, ad.time)

    def recorded_from(self, story: Story) -> dict[str, int]:
        """For each attribute, the time from which the job's not having it means that it is undefined."""
        times: dict[str, int] = {}
        for segment in story.segments:
            for lowered, name in self.names.items():
                if span := self._spans.get((segment.chain, lowered)):
                    ads = _ads(segment.chain, segment.events)
                    if ad := next((ad for ad in ads if span[0] <= ad.time <= span[1]), None):
                        times[name] = min(ad.time, times.get(name, ad.time))
        return times


def _ads(chain: Chain, events: Sequence[Event]) -> Iterator[JobAdInformation]:
    for event in events if chain.is_global else ():
        if isinstance(event, JobAdInformation) and event.trigger is not None:
            yield event
