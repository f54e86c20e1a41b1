import pytest

from condor_ledger.rules.clocks import CLOCKS
from condor_ledger.rules.engine import Engine
from condor_ledger.rules.facts import JobView
from condor_ledger.rules.rule import Rule
from condor_ledger.rules.settings import RuleSettings, WorkSettings
from condor_ledger.rules.work import Speeds
from tests.support.logtext import T0, JobLog
from tests.support.record import job_from

WORK = WorkSettings(reference=2_000_000)


def running(**machine):
    return JobLog().submit().execute(100, **machine)


def read(clock, log, at):
    return CLOCKS[clock].read(JobView(job_from(log), T0 + at, Speeds(WORK)))


def sentence(clock, log, at, speeds=()):
    engine = Engine([Rule(RuleSettings("r", "notify", clock=clock, limit="1m"))], Speeds(WORK, speeds))
    (decision,) = engine.assess(job_from(log), T0 + at).due
    return decision.explanation


SENTENCES = {
    "attempt": (running(), "attempt 1 has run 15m 0s on wn1"),
    "total": (
        running().evicted(300).execute(900, "wn2"),
        "the job has run 5m 0s in all, now in attempt 2 on wn2",
    ),
    "since_checkpoint": (running().checkpointed(700), "attempt 1 has run 5m 0s on wn1 with no checkpoint"),
    "work": (running(KFlops=8_000_000), "the job has done 1h 0m of reference work, now in attempt 1 on wn1"),
    "idle": (running().evicted(400), "the job has been idle for 10m 0s"),
    "held": (JobLog().submit().held(880), "the job has been held for 2m 0s"),
    "suspended": (running().suspended(930), "attempt 1 has been suspended for 1m 10s on wn1"),
    "disconnected": (running().disconnected(700), "attempt 1 on wn1 has been disconnected for 5m 0s"),
    "transfer": (
        JobLog().submit().input_started(40),
        "attempt 1 on wn1 has been transferring files for 16m 0s",
    ),
}


# No log tells of a stall. See tests/enforce/test_stalls.py.
@pytest.mark.parametrize("clock", [clock for clock in CLOCKS if clock != "stalled"])
def test_each_clock_has_its_sentence(clock):
    log, told = SENTENCES[clock]
    assert sentence(clock, log, 1000) == f"r: {told}; the limit is 1m"


@pytest.mark.parametrize("clock", ["attempt", "total", "since_checkpoint", "work"])
class TestClocksOfARunningJob:
    def test_it_does_not_exist_during_input_transfer(self, clock):
        assert read(clock, JobLog().submit().input_started(10), 500) is None

    def test_it_does_not_exist_between_attempts(self, clock):
        assert read(clock, running().evicted(200), 500) is None

    def test_it_does_not_exist_when_the_start_is_unknown(self, clock):
        assert read(clock, JobLog().image_size(10), 500) is None

    def test_it_stands_still_during_suspension(self, clock):
        reading = read(clock, running().suspended(150), 500)
        assert (reading.seconds, reading.rate) == (50, 0)

    def test_it_goes_on_after_suspension(self, clock):
        reading = read(clock, running().suspended(150).unsuspended(450), 500)
        assert (reading.seconds, reading.rate) == (100, 1)

    def test_it_is_never_negative(self, clock):
        assert read(clock, running(), 50).seconds == 0

    def test_a_new_attempt_is_a_new_episode(self, clock):
        first, second = job_from(running()), job_from(running().evicted(200).execute(300))
        first.running.tag, second.running.tag = "a", "b"
        one, other = (CLOCKS[clock].read(JobView(job, T0 + 400, Speeds(None))) for job in (first, second))
        assert one.episode != other.episode


def test_total_leaves_out_the_suspension_of_earlier_attempts():
    assert read("total", running().suspended(150).evicted(400).execute(500), 510).seconds == 60


def test_an_output_transfer_is_a_checkpoint_at_once_and_begins_an_episode():
    after = read("since_checkpoint", running().output_started(190).output_finished(200), 205)
    assert after.seconds == 5
    assert after.episode != read("since_checkpoint", running(), 205).episode


def test_suspension_before_a_checkpoint_is_not_taken_off_after_it():
    log = running().suspended(110).unsuspended(190).checkpointed(200)
    assert read("since_checkpoint", log, 230).seconds == 30


def test_work_counts_what_was_kept_at_the_speed_of_each_host():
    log = running(KFlops=1_000_000).checkpointed(300).evicted(900).execute(1000, "wn2", KFlops=4_000_000)
    reading = read("work", log, 1050)
    assert (reading.seconds, reading.rate) == (200 * 0.5 + 50 * 2, 2)


@pytest.mark.parametrize(
    ("speeds", "time", "used"),
    [((), "15m 0s", "the reference"), ([("wn1", 4_000_000, T0)], "30m 0s", "its last known value")],
)
def test_work_says_when_a_speed_was_assumed(speeds, time, used):
    assert sentence("work", running(), 1000, speeds) == (
        f"r: the job has done {time} of reference work, now in attempt 1 on wn1 "
        f"(KFlops of wn1 is unknown, so {used} was used); the limit is 1m"
    )


@pytest.mark.parametrize(
    ("clock", "log"),
    [
        ("suspended", running().suspended(110).unsuspended(120)),
        ("disconnected", running().disconnected(110).reconnected(120)),
        ("transfer", JobLog().submit().input_started(10).input_finished(20)),
        ("transfer", running().output_started(110).output_finished(120)),
    ],
)
def test_a_clock_ends_with_its_state(clock, log):
    assert read(clock, log, 500) is None


def test_a_second_hold_starts_the_clock_again():
    first = read("held", JobLog().submit().held(10), 100)
    second = read("held", JobLog().submit().held(10).released(20).held(30), 100)
    assert (first.seconds, second.seconds) == (90, 70)
    assert first.episode != second.episode
