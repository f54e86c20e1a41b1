"""Clocks, facts and decisions mean the same whether or not HTCondor reschedules a job after a checkpoint."""

import math

import pytest

from condor_ledger.rules import make_room
from condor_ledger.rules.clocks import CLOCKS
from condor_ledger.rules.facts import OWN_FACTS, JobView
from condor_ledger.rules.settings import WorkSettings
from condor_ledger.rules.work import Speeds
from tests.rules.test_engine import engine_with, fire, job_of
from tests.support.logtext import T0, JobLog
from tests.support.rescheduling import failed_start, piece, reschedule


def view(log, at):
    job = job_of(log)
    for attempt in job.attempts:
        attempt.settled = attempt.ended_at is not None
    return JobView(job, T0 + at, Speeds(WorkSettings(reference=1)))


def facts(log, at):
    return {name: value_of(view(log, at)) for name, value_of in OWN_FACTS.items()}


def ran_80_seconds():
    return piece(piece(JobLog().submit(), 10, 50), 100, 140, "wn2")


def test_every_fact_and_clock_is_what_it_would_be_had_the_job_stayed_on_its_slot():
    def story(checkpoint):
        log = JobLog().submit().execute(10, "wn0")
        checkpoint(log, 110, "wn0").evicted(150).execute(200)
        checkpoint(log, 300, "wn1").suspended(310).unsuspended(330)
        return checkpoint(log, 400, "wn1")

    stayed = story(lambda log, at, host: log.output_started(at).output_finished(at))
    moved = story(lambda log, at, host: reschedule(log, at, host).execute(at, host))
    expected = {
        "ExecutionHostHistory": "wn0,wn1",
        "LedgerAttempts": 2,
        "LedgerStarts": 2,
        "LedgerEvictions": 1,
        "LedgerHolds": 0,
        "LedgerCheckpoints": 3,
        "LedgerLostSeconds": 40,
        "LedgerWorkSeconds": 100 + 230,
        "LedgerAttemptSeconds": 230,
        "LedgerHostChanged": True,
        "LedgerLastOutcome": "evicted",
    }
    for log in (stayed, moved):
        assert facts(log, 450) == expected
        readings = {name: CLOCKS[name].read(view(log, 450)) for name in ("attempt", "total", "work")}
        assert [reading.seconds for reading in readings.values()] == [230, 140 + 230, 330]
        assert CLOCKS["since_checkpoint"].read(view(log, 450)).seconds == 50


def test_a_rescheduling_to_another_host_is_a_move_but_no_start():
    seen = facts(piece(ran_80_seconds(), 200, 240, "wn2"), 300)
    names = ("ExecutionHostHistory", "LedgerHostChanged", "LedgerStarts", "LedgerLastOutcome")
    assert [seen[name] for name in names] == ["wn1,wn2", True, 1, None]


def test_a_failed_attempt_gives_the_work_clock_only_what_it_checkpointed():
    seen = facts(ran_80_seconds().execute(200).checkpointed(210).requeued(300, 1).execute(400), 405)
    assert (seen["LedgerWorkSeconds"], seen["LedgerLostSeconds"]) == (80 + 10 + 5, 90)


@pytest.mark.parametrize(
    ("then", "seconds", "rate"),
    [
        (lambda log: log, 80, 0),
        (lambda log: log.input_started(900), 80, 0),
        (lambda log: log.execute(990), 90, 1),
        (lambda log: failed_start(log, 500), 80, 0),
        (lambda log: failed_start(log, 500).execute(990), 90, 1),
        (lambda log: log.held(500).released(600).execute(990), 10, 1),
        (lambda log: log.execute(500).evicted(600).execute(990), 10, 1),
    ],
)
def test_the_attempt_clock_waits_between_slots_and_only_a_real_ending_resets_it(then, seconds, rate):
    seen = view(then(ran_80_seconds()), 1000)
    reading = CLOCKS["attempt"].read(seen)
    assert (reading.seconds, reading.rate, seen.my("LedgerAttemptSeconds")) == (seconds, rate, seconds)


def test_the_deadline_leaves_out_the_waits():
    engine = engine_with()
    assert engine.assess(job_of(ran_80_seconds()), T0 + 900).look_again_at == math.inf
    running = engine.assess(job_of(ran_80_seconds().execute(1000)), T0 + 1000)
    assert running.look_again_at == pytest.approx(T0 + 1020, abs=0.01)


@pytest.mark.parametrize(
    ("clock", "log", "told"),
    [
        ("attempt", ran_80_seconds().execute(200), "run 2m 0s without a restart, now in attempt 3 on wn1"),
        ("attempt", ran_80_seconds(), "run 1m 20s without a restart, now waiting for its next slot"),
        ("total", ran_80_seconds(), "run 1m 20s in all, now waiting for its next slot"),
    ],
)
def test_the_sentence_does_not_give_one_attempt_the_time_of_all(clock, log, told):
    (decision,) = engine_with(clock=clock, limit="1m").assess(job_of(log), T0 + 240).due
    assert decision.explanation == f"r: the job has {told}; the limit is 1m"


@pytest.mark.parametrize(
    "keys",
    [
        {"clock": "attempt"},
        {"clock": "total"},
        {"action": "vacate"},
        {"clock": None, "limit": None, "where": 'JobStatus == 2 && TARGET.Name == "slot1_1@wn1"'},
        {"clock": None, "limit": None, "where": "LedgerAttemptSeconds > 100", "action": "vacate"},
    ],
)
def test_a_rule_fires_once_in_a_run_and_again_in_the_next(keys):
    engine, log, fired = engine_with(**({"action": "notify"} | keys)), JobLog().submit(), []
    for start in range(100, 1000, 100):
        fired += fire(engine, log.input_started(start - 5), start - 5)
        fired += fire(engine, log.execute(start), start + 30)
        fired += fire(engine, reschedule(log, start + 40), start + 50)
    assert len(fired) == 1
    assert fire(engine, log.execute(1000).evicted(1010), 1020) == []
    assert fire(engine, log.execute(1100), 1300) == fired


def test_a_run_is_known_again_when_a_late_log_shows_its_beginning():
    engine, log = engine_with("notify", limit="30s"), ran_80_seconds()
    assert fire(engine, log, 150) == ["notify"]
    engine.memory.of("1.0-a")[0].episode = job_of(log).attempts[1].tag
    assert fire(engine, log, 160) == []


@pytest.mark.parametrize(("action", "between_slots"), [("hold", True), ("vacate", False)])
def test_a_job_between_slots_stays_over_its_limit_but_has_no_slot_to_lose(action, between_slots):
    engine = engine_with(action, limit="1m")
    for log in (ran_80_seconds(), ran_80_seconds().input_started(190)):
        assessment = engine.assess(job_of(log), T0 + 200)
        assert (len(assessment.over_limit), bool(assessment.due)) == (1, between_slots)
    assert engine.assess(job_of(ran_80_seconds().execute(200)), T0 + 200).due


def test_the_run_goes_on_between_the_starter_s_message_and_the_eviction_event():
    log = ran_80_seconds().execute(200).output_started(210).output_finished(210)
    log.starter_error(210, message="Rescheduling after a checkpoint.\n\tCode 1025 Subcode 0")
    assert view(log, 210).my("LedgerAttemptSeconds") == 90


def test_the_wait_for_the_next_slot_is_idle_time():
    assert fire(engine_with(clock="idle"), ran_80_seconds(), 240) == ["hold"]


def test_a_guaranteed_run_time_is_not_granted_anew_on_each_slot():
    engine, waiting = engine_with("make_room", for_job="true"), job_of(JobLog("2.0").submit())

    def yields(log, at):
        pairs = make_room.pairings(engine, engine.rules[0], [waiting, job_of(log)], T0 + at)
        return any(job is waiting for job, _ in pairs)

    assert [yields(ran_80_seconds().execute(200), at) for at in (219, 220)] == [False, True]
    assert not yields(piece(ran_80_seconds(), 200, 240), 250)
