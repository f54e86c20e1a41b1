import pytest

from condor_ledger.rules.facts import OWN_FACTS, JobView, is_fetched_from_queue, likely_meant
from condor_ledger.rules.settings import WorkSettings
from condor_ledger.rules.work import Speeds
from tests.support.logtext import T0, JobLog
from tests.support.record import job_from


def view(log, at=1000, fresh=None):
    return JobView(job_from(log), T0 + at, Speeds(WorkSettings(reference=1000)), fresh)


def facts_of(seen):
    return {name: seen.my(name) for name in OWN_FACTS}


def test_the_facts_of_a_job_that_has_not_run():
    assert facts_of(view(JobLog().submit())) == dict.fromkeys(OWN_FACTS, 0) | {
        "ExecutionHostHistory": "",
        "LedgerHostChanged": False,
        "LedgerLastOutcome": None,
    }


def test_the_facts_of_a_job_with_a_past():
    log = JobLog().submit().execute(100, "wn1", KFlops=2000).checkpointed(200).evicted(250)
    log.input_started(300, "wn2").shadow_exception(310).held(400).released(500)
    seen = view(log.execute(900, "wn3", KFlops=500))
    for attempt in seen.job.attempts[:2]:
        attempt.settled = True
    assert facts_of(seen) == {
        "ExecutionHostHistory": "wn1,wn3",
        "LedgerAttempts": 3,
        "LedgerStarts": 2,
        "LedgerEvictions": 1,
        "LedgerHolds": 1,
        "LedgerCheckpoints": 1,
        "LedgerLostSeconds": 50,
        "LedgerWorkSeconds": 250,
        "LedgerAttemptSeconds": 100,
        "LedgerHostChanged": True,
        "LedgerLastOutcome": "error",
    }


def test_an_ending_is_no_fact_until_it_has_settled():
    seen = view(JobLog().submit().execute(10).evicted(20))
    assert (seen.my("LedgerEvictions"), seen.my("LedgerLastOutcome")) == (0, None)


def test_an_ending_that_awaits_the_history_hides_the_one_before_it():
    seen = view(JobLog().submit().execute(10).evicted(20).execute(100).execute(900))
    seen.job.attempts[0].settled = True
    assert [attempt.outcome for attempt in seen.job.attempts] == ["evicted", "vanished", "running"]
    assert seen.my("LedgerLastOutcome") is None


@pytest.mark.parametrize("last_host", ["wn1", None])
def test_the_same_host_or_an_unknown_one_is_no_change(last_host):
    seen = view(JobLog().submit().execute(10).evicted(20).execute(30))
    seen.job.attempts[-1].host = last_host
    assert seen.my("LedgerHostChanged") is False


def test_a_job_cannot_set_a_fact():
    log = JobLog().submit().ad(0, 0, LedgerAttempts=99)
    assert view(log).my("ledgerattempts") == view(log, fresh={"LedgerAttempts": 99}).my("LedgerAttempts") == 0


def test_the_status_and_the_hold_reason_come_from_the_log():
    log = JobLog("12.3").submit().held(10, code=13, reason="no input", subcode=2)
    names = ["ClusterId", "ProcId", "JobStatus", "EnteredCurrentStatus", "CurrentTime"]
    reasons = ["HoldReason", "HoldReasonCode", "HoldReasonSubCode"]
    assert list(map(view(log).my, names + reasons)) == [12, 3, 5, T0 + 10, T0 + 1000, "no input", 13, 2]
    assert list(map(view(log.released(20)).my, reasons)) == [None] * 3
    assert not any(map(is_fetched_from_queue, names + reasons))


def test_attributes_are_found_in_any_case_and_fresh_ones_win():
    log = JobLog().submit().ad(0, 0, TIER="Low", Owner="alice")
    assert (view(log).my("tier"), view(log).my("OWNER")) == ("Low", "alice")
    assert view(log, fresh={"Tier": "Critical"}).my("TIER") == "Critical"


def test_unfetched_differs_from_undefined():
    seen = view(JobLog().submit())
    assert not seen.has_fetched("TIER")
    assert not seen.has_fetched("Owner")
    seen.job.attributes["Tier"] = None
    assert seen.has_fetched("TIER")


def test_the_machine_is_that_of_the_last_attempt():
    assert view(JobLog().submit()).machine("Machine") is None
    seen = view(JobLog().submit().execute(10, KFlops=1).evicted(20).execute(30, "wn2", KFlops=2))
    assert list(map(seen.machine, ["kflops", "Machine", "Name", "Mips"])) == [2, "wn2", "slot1_1@wn2", None]


@pytest.mark.parametrize(("name", "meant"), [("TEIR", "TIER"), ("tier", None), ("Project", None)])
def test_misspellings(name, meant):
    assert likely_meant(name, ["TIER", "Owner"]) == meant
