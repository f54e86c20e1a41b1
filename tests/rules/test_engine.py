import math

import pytest

from condor_ledger.rules.decisions import ENDED, Action, ActionState
from condor_ledger.rules.engine import Engine
from condor_ledger.rules.rule import compile_rules
from condor_ledger.rules.settings import RuleSettings, WorkSettings
from condor_ledger.rules.work import Speeds
from tests.support.logtext import T0, JobLog
from tests.support.record import job_from


def engine_with(action="hold", **keys):
    keys = {"clock": "attempt", "limit": "100s", "enforce": True} | keys
    return Engine(compile_rules([RuleSettings("r", action, **keys)]), Speeds(None))


def job_of(log):
    job = job_from(log)
    job.key = "1.0-a"
    for number, attempt in enumerate(job.attempts):
        attempt.tag = str(number)
    return job


def fire(engine, log, at, state=ActionState.DONE, fresh=None):
    """Assess as the daemon does, and remember what is due as having ended in this state."""
    job, now = job_of(log), T0 + at
    assessment = engine.assess(job, now, fresh)
    for action in assessment.ended:
        action.episode = ENDED
    for d in assessment.due:
        names = (job.key, None, None, job.job_id, None, None)
        engine.memory.remember(
            Action(0, *names, d.rule, d.episode, d.action, state, d.explanation, now, now, tries=1)
        )
    return [decision.action for decision in assessment.due]


def running():
    return JobLog().submit().execute(10)


def test_it_sleeps_until_the_warning_and_then_until_the_deadline():
    engine, job = engine_with(warn_at=0.8), job_of(running())
    assert engine.assess(job, T0 + 20).look_again_at == pytest.approx(T0 + 90, abs=0.01)
    assert engine.assess(job, T0 + 95).look_again_at == pytest.approx(T0 + 110, abs=0.01)
    assert [fire(engine, running(), at) for at in (89, 90, 100, 110, 500)] == [[], ["warn"], [], ["hold"], []]


def test_a_warning_is_left_out_when_the_limit_has_passed_too():
    assert fire(engine_with(warn_at=0.8), running(), 500) == ["hold"]


def test_a_suspended_job_has_no_deadline():
    assert engine_with().assess(job_of(running().suspended(20)), T0 + 999).look_again_at == math.inf


def test_each_attempt_is_an_episode_of_its_own():
    engine = engine_with("vacate")
    assert fire(engine, running(), 110) == ["vacate"]
    assert fire(engine, running().evicted(111).execute(120), 220) == ["vacate"]


def test_an_attribute_that_is_merely_unfetched_fires_nothing():
    engine = engine_with(where='TIER =!= "Critical"')
    assessment = engine.assess(job_of(running()), T0 + 500)
    assert (assessment.due, assessment.needs_attributes) == ([], True)
    assert fire(engine, running().ad(10, 1, TIER="Low"), 500, fresh={"TIER": "Critical"}) == []
    assert fire(engine, running(), 500, fresh={"TIER": None}) == ["hold"]


@pytest.mark.parametrize(
    ("state", "resumed", "again"),
    [
        (ActionState.PENDING, False, False),
        (ActionState.FAILED, False, False),
        (ActionState.FAILED, True, True),
        (ActionState.STALE, False, True),
        (ActionState.BLOCKED, False, False),
        (ActionState.BLOCKED, True, True),
        (ActionState.OBSERVED, False, True),
    ],
)
def test_when_an_enforcing_rule_decides_again_in_one_episode(state, resumed, again):
    engine = engine_with()
    fire(engine, running(), 110, state)
    engine.memory.resumed_at = T0 + 150 if resumed else 0
    assert fire(engine, running(), 200) == (["hold"] if again else [])


def test_a_resume_does_not_repeat_a_command_that_failed():
    engine = engine_with("command", command="/bin/false")
    assert fire(engine, running(), 110, ActionState.FAILED) == ["command"]
    engine.memory.resumed_at = T0 + 150
    assert fire(engine, running(), 200) == []


def test_a_rule_that_only_told_decides_again_once_it_has_an_action():
    engine = engine_with("notify", enforce=False)
    assert fire(engine, running(), 110, ActionState.OBSERVED) == ["notify"]
    engine.rules = engine_with("hold").rules
    assert [fire(engine, running(), at) for at in (200, 300)] == [["hold"], []]


def test_an_ad_that_was_fetched_for_other_rules_fires_nothing():
    assert fire(engine_with(where='TIER =!= "Critical"'), running(), 500, fresh={"Owner": "alice"}) == []


@pytest.mark.parametrize("speed", ["1e-30", "1e-310"])
def test_an_absurdly_slow_host_dates_an_excess_within_the_job_s_life(speed):
    rules = compile_rules([RuleSettings("r", "hold", clock="work", limit="100s")], has_work=True)
    log = JobLog().submit().execute(10).checkpointed(500).evicted(500).execute(510, "wn2", KFlops=speed)
    (violation,) = Engine(rules, Speeds(WorkSettings(reference=1))).assess(job_of(log), T0 + 600).over_limit
    assert T0 <= violation.since <= T0 + 600


def test_a_job_held_by_a_rule_with_no_clock_can_be_released():
    engine = engine_with(clock=None, limit=None, where="LedgerStarts >= 2")
    twice = running().evicted(20).execute(30)
    assert [fire(engine, running(), 15), fire(engine, twice, 31)] == [[], ["hold"]]
    assert fire(engine, twice.held(32).released(40).execute(50), 51) == []


def test_a_rule_with_no_clock_fires_again_after_where_was_false():
    engine, log = engine_with("notify", clock=None, limit=None, where="JobStatus == 5"), running()
    assert fire(engine, log.held(20), 21) == ["notify"]
    assert fire(engine, log.released(30), 31) == []
    assert fire(engine, log.held(40), 41) == ["notify"]


def test_times_limits_releases():
    engine, log = engine_with("release", clock="held", limit="1s", times=2), JobLog().submit()
    fired = [fire(engine, log.released(at).held(at, 13), at + 5) for at in (10, 20, 30)]
    assert fired == [["release"], ["release"], []]


def test_retries_end_in_a_hold_and_the_avoid_list_is_dropped_when_the_job_sits_idle():
    engine, log = engine_with("retry_elsewhere", times=1, avoid_for=60), running()
    assert fire(engine, log, 110) == ["retry_elsewhere"]
    log.evicted(111)
    assert [fire(engine, log, at) for at in (170, 171, 172)] == [[], ["drop_avoid_list"], []]
    (decision,) = engine.assess(job_of(log.execute(200)), T0 + 300).due
    assert (decision.action, decision.explanation) == (
        "hold",
        "r: attempt 2 has run 1m 40s on wn1; the limit is 1m 40s, and it was already retried elsewhere once",
    )


def test_a_job_that_is_merged_into_another_takes_its_decisions_along():
    engine, job = engine_with("vacate"), job_of(running())
    names = ("1.0-old", "1.0-old-ff", None, "1.0", None, None, "r", "ff", "vacate")
    engine.memory.remember(action := Action(1, *names, ActionState.DONE, "", T0 + 110))
    engine.memory.move("1.0-old", job)
    assert (action.job_key, action.attempt_key) == (job.key, job.attempt_key(job.running))
    assert engine.assess(job, T0 + 120).due == []
