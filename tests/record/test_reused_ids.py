"""What the queue showed must land on the job that it was about, when several have had the id."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from condor_ledger.record.history import History, history_of
from condor_ledger.record.observations import Acted, JobStatus, LeftQueue, Observed
from condor_ledger.record.schedds import Schedd
from condor_ledger.record.segments import Chain, EventChunk
from condor_ledger.schedd.messages import QueueAd
from condor_ledger.schedd.queue_diff import job_of
from tests.support.logtext import T0, JobLog
from tests.support.record import events_of

DAY = 86400


def seen(at, queued_at, started_at=None, **attributes):
    event = Observed(1, 0, 0, T0 + at, queued_at=T0 + queued_at, attributes=attributes or None)
    if started_at is not None:
        event.status, event.status_since, event.started_at = JobStatus.RUNNING, *[T0 + started_at] * 2
    return event


def first_seen(at, queued_at):
    return seen(at, queued_at, GlobalJobId=f"ap#1.0#{T0 + queued_at}")


def left(at, queued_at):
    return LeftQueue(1, 0, 0, T0 + at, queued_at=T0 + queued_at)


def jobs_of(logs, observations):
    runs = [EventChunk(Chain(f"log{n}", "condor", True), 0, events_of(log)) for n, log in enumerate(logs)]
    runs.append(EventChunk(Chain("queue:ap", "condor", True, configured_schedd="ap"), 0, observations))
    return history_of(runs).jobs


def states(jobs):
    return [(job.first_seen_at - T0, job.state) for job in jobs]


@pytest.mark.parametrize("noticed_at", [-1, 0, 1, 30])
def test_the_absence_of_an_old_job_does_not_end_the_one_that_has_its_id_now(noticed_at):
    old, new = JobLog().submit(-DAY).execute(1 - DAY), JobLog().submit(0).execute(1)
    jobs = jobs_of([old, new], [left(noticed_at, -DAY), first_seen(31, 0)])
    assert states(jobs) == [(-DAY, "gone"), (0, "running")]
    assert [job.queued_at for job in jobs] == [None, T0]


def test_a_new_job_seen_before_its_000_is_not_taken_for_the_old_one_that_was_just_found_absent():
    jobs = jobs_of([JobLog().submit(-DAY).execute(1 - DAY)], [left(0, -DAY), first_seen(1, 0)])
    assert [job.queued_at for job in jobs] == [None, T0]
    assert jobs[0].state == "gone"


def test_two_old_jobs_found_absent_in_one_second_are_both_gone():
    logs = [JobLog().submit(-2 * DAY), JobLog().submit(-DAY)]
    assert states(jobs_of(logs, [left(0, -2 * DAY), left(0, -DAY)])) == [(-2 * DAY, "gone"), (-DAY, "gone")]


def test_a_late_word_about_the_old_job_does_not_cut_the_new_one_s_observations_in_two():
    observations = [first_seen(-10, -DAY), first_seen(1, 0), left(2, -DAY), seen(3, 0, TIER=1)]
    assert [job.attributes for job in jobs_of([], observations)] == [{}, {"TIER": 1}]


def test_an_action_on_the_old_job_is_not_credited_to_the_new_one():
    old, new = JobLog().submit(-50).execute(-49), JobLog().submit(0).execute(0).evicted(5)
    acted = Acted(1, 0, 0, T0 + 1, queued_at=T0 - 50, explanation="runaway")
    jobs = jobs_of([old, new], [first_seen(-48, -50), first_seen(1, 0), acted])
    assert jobs[1].attempts[0].cause == "pool"


def test_a_job_that_was_materialized_late_keeps_its_cluster_s_queue_date():
    before, late = JobLog().submit(-100).execute(-99).terminated(-10), JobLog().submit(5000)
    jobs = jobs_of([before, late], [first_seen(5001, 0)])
    assert [job.queued_at for job in jobs] == [None, T0]


@pytest.mark.parametrize("later_log", [JobLog(), JobLog().image_size(120)])
def test_a_job_that_was_found_absent_and_is_there_again_runs_on(later_log):
    log = JobLog().submit().execute(1)
    log.records += later_log.records
    (job,) = jobs_of([log], [first_seen(2, 0), left(100, 0), seen(160, 0, started_at=1)])
    assert (job.state, job.ended_at) == ("running", None)
    assert [(a.outcome, a.started_at, a.inferred) for a in job.attempts] == [("running", T0 + 1, ())]


@pytest.mark.parametrize(("status", "state"), [(JobStatus.IDLE, "idle"), (JobStatus.HELD, "held")])
def test_a_job_from_an_older_copy_of_the_spool_is_back_and_its_attempt_is_over(status, state):
    back = Observed(1, 0, 0, T0 + 160, queued_at=T0, status=status, status_since=T0)
    (job,) = jobs_of([JobLog().submit().execute(50)], [first_seen(2, 0), left(100, 0), back])
    assert (job.state, job.ended_at, [a.outcome for a in job.attempts]) == (state, None, ["vanished"])


@pytest.mark.parametrize("edited_to", [-3 * DAY, 3 * DAY])
def test_editing_qdate_neither_makes_a_new_job_nor_revives_an_old_one(edited_to):
    logs = [JobLog().submit(-3 * DAY).aborted(9 - 3 * DAY), JobLog().submit().execute(1)]
    jobs = jobs_of(logs, [first_seen(2, 0), seen(500, edited_to, GlobalJobId=f"ap#1.0#{T0}")])
    assert states(jobs) == [(-3 * DAY, "removed"), (0, "running")]
    assert jobs[1].queued_at == T0 + edited_to


def test_a_global_job_id_with_no_time_does_not_tie_a_new_job_to_an_old_one():
    """GLOBAL_JOB_ID_WITH_TIME = false gives every job of an id the same one."""
    logs = [JobLog().submit(-DAY).aborted(9 - DAY), JobLog().submit().execute(1)]
    old, new = (seen(at + 2, at, GlobalJobId="ap#1.0") for at in (-DAY, 0))
    assert [job.queued_at for job in jobs_of(logs, [old, new])] == [T0 - DAY, T0]

    ad = QueueAd(1, 0, JobStatus.IDLE, T0, T0, *[None] * 6, new.attributes)
    jobs = jobs_of(logs, [old])
    assert job_of(ad, History(jobs, {}, False), Schedd("ap")) is jobs[1]


LIVES = st.lists(
    st.fixed_dictionaries(
        {
            "after": st.sampled_from([3, 20, 59, 61, 3600, 3 * DAY]),
            "fetched_after": st.sampled_from([None, 0, 1]),
            "missed_after": st.sampled_from([-2, 0, 1, 90]),  # the next job's submission
        }
    ),
    min_size=2,
    max_size=4,
)


@given(LIVES, st.booleans())
def test_each_job_of_an_id_gets_its_own_observations(lives, one_file):
    logs, observations, submitted = [], [], []
    for life in lives:
        at = (submitted[-1] if submitted else 0) + life["after"]
        if not (one_file and logs):
            logs.append(JobLog())
        logs[-1].submit(at).execute(at + 1)
        if life["fetched_after"] is not None:
            observations.append(first_seen(at + life["fetched_after"], at))
        if submitted:
            observations.append(left(at + life["missed_after"], submitted[-1]))
        submitted.append(at)

    jobs = jobs_of(logs, sorted(observations, key=lambda event: event.time))
    assert states(jobs) == [(at, "gone") for at in submitted[:-1]] + [(submitted[-1], "running")]
    assert [job.queued_at for job in jobs] == [
        None if life["fetched_after"] is None else T0 + at for life, at in zip(lives, submitted, strict=True)
    ]
