"""An ending is the ledger's doing even if all that led to it happened within one second."""

import pytest

from condor_ledger.events.model import Evicted, Execute, JobAdInformation, Submit
from condor_ledger.record.merge import merge
from condor_ledger.record.observations import Acted, JobStatus, Observed


@pytest.mark.parametrize("started_at", [100, 101])
def test_an_action_comes_before_the_eviction_of_its_second(started_at):
    submit, start = Submit(4, 0, 0, 99), Execute(4, 0, 0, started_at)
    eviction, restart = Evicted(4, 0, 0, 101), Execute(4, 0, 0, 101)
    running = Observed(4, 0, 0, 101, queued_at=99, status=JobStatus.RUNNING)
    acted = Acted(4, 0, 0, 101, queued_at=99, explanation="runaway")
    idle = Observed(4, 0, 0, 101, queued_at=99, status=JobStatus.IDLE)
    log, queue = [submit, start, eviction, restart], [running, acted, idle]

    for sources in ([log, queue], [queue, log]):
        merged = [event for event, _ in merge(sources)]
        assert merged == [submit, start, running, acted, eviction, restart, idle]


@pytest.mark.parametrize("with_028s", [False, True])
@pytest.mark.parametrize("evicted_at", [101, 140])
@pytest.mark.parametrize(
    "earlier",
    [
        [Submit(4, 0, 0, 99)],
        [Submit(4, 0, 0, 101)],
        [Submit(4, 0, 0, 90), Execute(4, 0, 0, 91), Evicted(4, 0, 0, 101, requeued=True)],
    ],
)
def test_an_action_comes_after_the_start_of_its_second(earlier, evicted_at, with_028s):
    eviction, log = Evicted(4, 0, 0, evicted_at), []
    for event in [*earlier, Execute(4, 0, 0, 101), eviction]:
        log += [event, JobAdInformation(4, 0, 0, event.time, trigger=event.number)][: 1 + with_028s]
    acted = Acted(4, 0, 0, 101, queued_at=90, explanation="runaway")

    merged = [event for event, _ in merge([log, [acted]])]
    assert merged.index(acted) == merged.index(eviction) - 1
