"""Pairing waiting jobs with the running ones that could make room."""

import pytest
from msgspec.structs import replace

from condor_ledger.rules import make_room
from condor_ledger.rules.decisions import Action, ActionState
from condor_ledger.rules.engine import Engine
from condor_ledger.rules.rule import Rule
from condor_ledger.rules.settings import RuleSettings
from condor_ledger.rules.work import Speeds
from tests.support.logtext import T0, JobLog
from tests.support.record import job_from

NOW = T0 + 1000
RULE = Rule(
    RuleSettings(
        "room", "make_room", clock="attempt", limit="100s", for_job="MY.Level > TARGET.Level", enforce=True
    )
)


@pytest.fixture
def engine():
    return Engine([RULE], Speeds(None))


def queued(log, level):
    job = job_from(log)
    return replace(job, key=job.job_id, attributes={"Level": level})


def waiting(job_id="9.0", since=0, level=2):
    return queued(JobLog(job_id).submit(since), level)


def running(job_id="1.0", since=0, level=1, **machine):
    return queued(JobLog(job_id).submit().execute(since, **machine), level)


def pairs(engine, *jobs):
    found = make_room.pairings(engine, RULE, jobs, NOW)
    return [(job.job_id, [victim.job_id for victim in victims]) for job, victims in found]


def remember(engine, job, rule, state):
    names = (job.key, None, None, job.job_id, None, None)
    engine.memory.remember(Action(1, *names, rule, job.running.tag, "make_room", state, "", NOW))


def test_victims_come_in_order_of_unsaved_core_seconds(engine):
    saved = queued(JobLog("4.0").submit().execute(0).checkpointed(990), 1)
    jobs = running("1.0", 500), running("2.0", 700), running("3.0", 800, Cpus=8), saved
    assert pairs(engine, waiting(), *jobs) == [("9.0", ["4.0", "2.0", "1.0", "3.0"])]


def test_the_longest_wait_comes_first_and_each_job_has_its_own_victims(engine):
    waiters = waiting("7.0", 20, level=3), waiting("8.0", 10, level=2), waiting("9.0", 0, level=1)
    assert pairs(engine, *waiters, running("1.0", 0, level=1), running("2.0", 10, level=2)) == [
        ("8.0", ["1.0"]),
        ("7.0", ["2.0", "1.0"]),
    ]


def test_both_the_wait_and_the_limit_must_have_passed(engine):
    assert pairs(engine, waiting(since=940), running(since=900)) == [("9.0", ["1.0"])]
    assert pairs(engine, waiting(since=941), running(since=900)) == []
    assert pairs(engine, waiting(since=940), running(since=901)) == []


def test_a_held_job_is_not_waiting_and_its_wait_begins_again_at_its_release(engine):
    log = JobLog("9.0").submit().held(10)
    assert pairs(engine, queued(log, 2), running()) == []
    assert pairs(engine, queued(log.released(990), 2), running()) == []


@pytest.mark.parametrize(
    "change",
    [
        {"trusted": False},
        {"attributes": {}},
        {"attributes": {"Level": None}},
        *({"universe": universe} for universe in ("scheduler", "local", "grid", "parallel", "java", "vm")),
    ],
    ids=str,
)
def test_such_a_job_takes_no_part_on_either_side(engine, change):
    def changed(job):
        for name, value in change.items():
            setattr(job, name, value)
        return job

    assert pairs(engine, changed(waiting()), running()) == []
    assert pairs(engine, waiting(), changed(running())) == []


@pytest.mark.parametrize(
    ("rule", "state", "is_victim"),
    [
        ("another", ActionState.PENDING, False),
        ("room", ActionState.FAILED, False),
        ("room", ActionState.STALE, True),
        ("another", ActionState.OBSERVED, True),
    ],
)
def test_an_attempt_is_a_victim_once(engine, rule, state, is_victim):
    victim = running()
    remember(engine, victim, rule, state)
    assert bool(pairs(engine, waiting(), victim)) is is_victim


def test_the_decision_names_both_jobs(engine):
    views = engine.view(waiting(since=900), NOW), [engine.view(running(), NOW)]
    (decision,) = make_room.decide(engine, RULE, *views)
    assert decision.explanation == (
        "room: attempt 1 has run 16m 40s on wn1; the limit is 1m 40s, and job 9.0 has waited 1m 40s"
    )
    assert (decision.action, decision.for_job_key) == ("make_room", "9.0")


def test_an_attribute_that_was_just_edited_overrules_the_record(engine):
    promoted = engine.view(running(), NOW, {"Level": 2})
    assert (
        make_room.decide(
            engine, RULE, engine.view(waiting(), NOW), [engine.view(running("2.0"), NOW), promoted]
        )
        == []
    )
