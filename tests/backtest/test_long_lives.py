"""The short cuts for jobs with very many attempts, suspensions or attributes give what the plain ways do."""

import random
from datetime import UTC

import pytest
from msgspec.structs import replace

from condor_ledger.backtest.job_events import job_events_of
from condor_ledger.backtest.playback import Playback
from condor_ledger.events.parse import ParserState, parse
from condor_ledger.record.fold import ads
from condor_ledger.record.history import history_of
from condor_ledger.record.segments import Chain, EventChunk
from condor_ledger.record.suspensions import Suspensions
from condor_ledger.rules import facts
from condor_ledger.rules.clocks import CLOCKS
from condor_ledger.rules.expressions import Expression
from condor_ledger.rules.kinship import demand_of
from condor_ledger.rules.raise_memory import shortage_of
from condor_ledger.rules.retry_elsewhere import at_last_ending
from condor_ledger.rules.settings import WorkSettings
from condor_ledger.rules.work import Speeds
from tests.support.logtext import T0, JobLog

SPEEDS = Speeds(WorkSettings(1000, "Mips"))
NAMES = [
    *facts.OWN_FACTS,
    *("NumJobStarts", "NumShadowStarts", "NumHolds", "RemoteWallClockTime"),
    *("CumulativeSuspensionTime", "TotalSuspensions"),
]
STEPS = [
    *[lambda job, at, rng: job.execute(at, f"wn{rng.randrange(3)}", Mips=rng.choice([0, 500, 3000]))] * 4,
    *[lambda job, at, rng: job.evicted(at, code=1025)] * 2,
    lambda job, at, rng: job.evicted(at),
    lambda job, at, rng: job.requeued(at, rng.randrange(3)),
    lambda job, at, rng: job.input_started(at).shadow_exception(at),
    lambda job, at, rng: job.held(at, 34, "Job has gone over memory limit").released(at),
    lambda job, at, rng: job.suspended(at),
    lambda job, at, rng: job.unsuspended(at),
    lambda job, at, rng: job.image_size(at, rng.randrange(4000)),
    lambda job, at, rng: job.output_started(at).output_finished(at),
    lambda job, at, rng: job.ad(at, 6, CheckpointNumber=at // 100),
    lambda job, at, rng: job.ad(at, 6, JobSuccessExitCode=at // 1500, WantFTOnCheckpoint=at < 3000),
    lambda job, at, rng: job.ad(at, 6, **{f"{rng.choice('aA')}{rng.randrange(9)}": at}),
]


def random_life(rng):
    """It may lack its beginning, and have gaps."""
    job, at = JobLog(), 0
    if rng.random() < 0.7:
        job.submit()
    for _ in range(90):
        rng.choice(STEPS)(job, at := at + rng.choice([0, 1, 20, 150]), rng)
    starts = sorted(rng.sample(range(T0, T0 + at), rng.choice([0, 0, 2])))
    chain = Chain("log", "alice", True, gaps=tuple((start, start + 200) for start in starts), last_at=T0 + at)
    events = parse(job.text.encode(), offset=0, state=ParserState(), zone=UTC, final=True).events
    return [EventChunk(chain, 0, events)]


def all_that_rules_see(job, now):
    view = facts.JobView(job, now, SPEEDS)
    before = at_last_ending(view)
    return (
        [[my(name) for my in view.possibilities(Expression("0"), [name])] for name in NAMES],
        [before.my(name) for name in NAMES],
        [clock.read(view) for clock in CLOCKS.values()],
        (view.run, shortage_of(view), demand_of(job, "Mips"), SPEEDS.caveat(job)),
    )


@pytest.mark.parametrize("seed", range(12))
def test_sums_that_a_replay_carries_forward_are_those_over_all_attempts(seed):
    (job_events,) = job_events_of(random_life(random.Random(seed)), [], 0)
    playback = Playback(job_events, {}, [])
    while (now := playback.next_change_at) < job_events.known_until:
        playback.advance(now)
        for time in (now, (now + playback.next_change_at) / 2):
            plain = replace(playback.job, carried=None)
            assert all_that_rules_see(playback.job, time) == all_that_rules_see(plain, time)
    assert playback.job.carried.final_attempts > 3


def test_a_job_is_folded_the_same_with_many_attempts_and_attributes(monkeypatch):
    lives = [random_life(random.Random(seed)) for seed in range(60)]
    plain = [history_of(life).jobs[0] for life in lives]
    monkeypatch.setattr(ads, "_MANY", 2)
    quick = [history_of(life).jobs[0] for life in lives]
    assert any(job.heeded for job in quick)
    assert [replace(job, heeded=None) for job in quick] == plain


def test_suspended_time_is_the_sum_of_each_suspensions_share():
    rng = random.Random(0)
    for _ in range(300):
        suspensions, at, least_step = Suspensions(), 0, rng.choice([0, 0, -3])
        for _ in range(rng.randrange(9)):
            since = at + rng.randint(least_step, 4)
            suspensions.add(since, at := since + rng.randrange(4))
        for _ in range(10):
            start, end = rng.randint(-2, 30), rng.randint(-2, 30)
            seconds = [second for span in suspensions.spans for second in range(*span)]
            assert suspensions.seconds_between(start, end) == sum(start <= second < end for second in seconds)
