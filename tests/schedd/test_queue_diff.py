"""What an ad adds to a job's record, and what folding that does to the job."""

import pytest
from msgspec.structs import replace

from condor_ledger.record.fold.dispatch import fold
from condor_ledger.record.history import History
from condor_ledger.record.observations import JobStatus, LeftQueue
from condor_ledger.record.schedds import Schedd
from condor_ledger.schedd.messages import QueueAd
from condor_ledger.schedd.queue_diff import has_finished, job_of, observe
from tests.support.logtext import T0, JobLog
from tests.support.record import events_of, job_from

LOCAL = Schedd("ap", "ap.example.org", "192.0.2.1")
IDLE = QueueAd(
    1, 0, JobStatus.IDLE, T0, T0, None, None, None, None, None, None, {"Owner": "alice", "TIER": 1}
)


def running(since):
    at = T0 + since
    return replace(
        IDLE, status=JobStatus.RUNNING, status_since=at, start_date=at, executing_date=at + 1, slot="s@wn2"
    )


def held(since, code=1):
    return replace(IDLE, status=JobStatus.HELD, status_since=T0 + since, hold_code=code, hold_reason="why")


def reconciled(log, ad, at):
    job = job_from(log)
    fold(job, [observe(ad, job, T0 + at)])
    assert observe(ad, job, T0 + at) is None
    return job


def outcomes(job):
    return [attempt.outcome for attempt in job.attempts]


@pytest.mark.parametrize(
    ("log", "matches"),
    [
        (JobLog().submit(1), True),
        (JobLog().execute(5000), True),
        (JobLog().submit().execute(1).terminated(2), True),
        (JobLog().submit(-5000), False),
        (JobLog().submit(0, "other.example.org"), False),
    ],
)
def test_an_ad_finds_its_job(log, matches):
    job = job_from(log)
    assert (job_of(IDLE, History([job], {}, True), LOCAL) is job) == matches


def test_only_changed_attributes_are_news_whatever_their_case():
    job = reconciled(JobLog().submit().ad(0, 0, tier=0), IDLE, 1)
    assert (job.owner, job.attributes) == ("alice", {"tier": 1})
    event = observe(replace(IDLE, attributes={"Owner": "alice", "TIER": None}), job, T0 + 99)
    assert (event.attributes, event.status) == ({"TIER": None}, None)


def test_a_young_difference_is_left_to_the_log_and_an_old_one_is_mended():
    log = JobLog().submit().execute(10)
    assert outcomes(reconciled(log, running(100), 105)) == ["running"]
    job = reconciled(log, running(100), 200)
    assert outcomes(job) == ["vanished", "running"]
    assert (job.running.host, job.running.started_at) == ("wn2", T0 + 101)
    assert job.running.inferred == ("opened_at", "started_at")


def test_a_start_that_is_dated_ahead_is_no_new_attempt():
    job = reconciled(JobLog().submit().execute(10), running(86400), 200)
    assert [(attempt.outcome, attempt.started_at) for attempt in job.attempts] == [("running", T0 + 10)]


def test_a_held_job_has_time_to_wind_down():
    job = reconciled(JobLog().submit().execute(10), held(100), 400)
    fold(job, events_of(JobLog().evicted(500).held(500)))
    assert outcomes(job) == ["held"]
    job = reconciled(JobLog().submit().execute(10), held(100), 2000)
    assert (job.state, outcomes(job)) == ("held", ["vanished"])


def test_a_job_submitted_on_hold_is_held_at_once():
    job = reconciled(JobLog().submit(1), held(0, code=15), 1)
    assert (job.state, job.reason, job.reason_code) == ("held", "why", 15)


@pytest.mark.parametrize("ad", [IDLE, running(1), held(0, code=15)])
@pytest.mark.parametrize("at", [4, 8, 100])
def test_a_stale_ad_does_not_bring_a_finished_job_back(ad, at):
    job = job_from(JobLog().submit().execute(2).terminated(3))
    fold(job, [observe(ad, None, T0 + at)])
    assert (job.state, outcomes(job), job.owner) == ("completed", ["completed"], "alice")


def test_the_001_lands_on_the_attempt_that_the_queue_showed_first():
    job = job_from(JobLog().submit())
    fold(job, [observe(running(50), None, T0 + 51), *events_of(JobLog().execute(52, "wn2").terminated(60))])
    assert (outcomes(job), job.attempts[0].inferred) == (["completed"], ())


def test_a_job_that_left_unseen_ends_at_its_last_sign_of_life():
    job = job_from(JobLog().submit().execute(10).image_size(20))
    fold(job, [LeftQueue(1, 0, 0, T0 + 99)])
    assert (job.state, outcomes(job), job.attempts[0].ended_at) == ("gone", ["vanished"], T0 + 20)


def test_a_finished_job_that_is_left_in_the_queue_is_no_job():
    ad = replace(IDLE, status=JobStatus.COMPLETED)
    assert observe(ad, None, T0 + 99) is None
    assert (has_finished(ad, T0 + 1), has_finished(ad, T0 + 99)) == (False, True)


def test_a_028_describes_the_match_only_if_the_shadow_wrote_it():
    log = JobLog().submit().execute(1).ad(1, 1, MachineAttrMips0=7, MachineAttrMips1=3)
    job = job_from(log.ad(2, 33, MachineAttrKFlops0=9))
    assert (job.running.machine, job.attributes) == ({"Mips": 7}, {})


def test_a_033_sets_attributes_but_not_the_owner():
    log = JobLog().submit().ad(0, 0, Owner="alice").event(33, 1, 'Setting job attribute Owner to "root"')
    job = job_from(log.event(33, 2, "Setting job attribute Step to 4"))
    assert (job.owner, job.attributes) == ("alice", {"Step": 4})


def test_a_job_that_is_held_and_released_at_once_has_time_to_wind_down():
    log, ad = JobLog().submit().execute(10).released(102), replace(IDLE, status_since=T0 + 102)
    job = reconciled(log, ad, 160)
    fold(job, [observe(ad, None, T0 + 220), *events_of(JobLog().evicted(500))])
    assert outcomes(job) == ["evicted"]
    job = reconciled(log, ad, 2000)
    assert (job.state, outcomes(job)) == ("idle", ["vanished"])


def test_a_stale_ad_does_not_hold_a_job_that_was_released_in_the_second_of_its_submission():
    job = job_from(JobLog().submit().released(0))
    fold(job, [observe(held(0, code=16), None, T0)])
    assert job.state == "idle"
