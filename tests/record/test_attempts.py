import pytest

from condor_ledger.record.model import Hold
from tests.support.logtext import T0, JobLog
from tests.support.record import job_from


def log():
    return JobLog().submit()


def running():
    return log().input_started(5).input_finished(8).execute(10)


def endings(job):
    return [(attempt.outcome, attempt.cause) for attempt in job.attempts]


@pytest.mark.parametrize(
    ("events", "expected", "state"),
    [
        (running(), [("running", None)], "running"),
        (running().suspended(20), [("running", None)], "suspended"),
        (running().disconnected(20).reconnected(30), [("running", None)], "running"),
        (running().terminated(20, exit_code=3), [("completed", "job")], "completed"),
        (running().terminated(20).terminated(90), [("completed", "job")], "completed"),
        (running().terminated(20).execute(30), [("completed", "job"), ("running", None)], "running"),
        (running().terminated(20).image_size(21), [("completed", "job")], "completed"),
        (running().terminated(20).aborted(21), [("completed", "job")], "removed"),
        (running().requeued(20), [("requeued", "job")], "idle"),
        (running().requeued(20).held(21), [("requeued", "job")], "held"),
        (running().disconnected(20).reconnect_failed(30), [("disconnected", "network")], "idle"),
        (running().disconnected(20).reconnect_failed(30).evicted(30), [("disconnected", "network")], "idle"),
        (running().shadow_exception(20), [("error", "host")], "idle"),
        (running().starter_error(20).evicted(20), [("error", "host")], "idle"),
        (running().starter_error(20).shadow_exception(20), [("error", "host")], "idle"),
        (running().starter_error(20).execute(90), [("error", "host"), ("running", None)], "running"),
        (running().starter_error(20).terminated(25), [("completed", "job")], "completed"),
        (running().evicted(20), [("evicted", "pool")], "idle"),
        (running().evicted(20, code=1018), [("evicted", "pool")], "idle"),
        (running().evicted(20, code=1004), [("evicted", "user")], "idle"),
        (running().evicted(20, code=1000), [("evicted", "policy")], "idle"),
        (running().evicted(20, code=1012), [("evicted", "host")], "idle"),
        (running().held(20, code=47, reason="too long"), [("held", "policy")], "held"),
        (running().held(20, subcode=19618), [("held", "ledger")], "held"),
        (
            running().aborted(20, "The job attribute X expression 'a' evaluated to TRUE"),
            [("removed", "policy")],
            "removed",
        ),
        (running().evicted(20).held(50).held(50), [("held", "user")], "held"),
        (running().evicted(20).held(51), [("evicted", "pool")], "held"),
        (running().evicted(20).aborted(25), [("removed", "user")], "removed"),
        (running().evicted(20).held(21).aborted(22), [("held", "user")], "removed"),
        (running().shadow_exception(20).held(21, 34, "out of memory"), [("held", "job")], "held"),
        (running().shadow_exception(20).aborted(21), [("error", "host")], "removed"),
        (running().held(20, 12, "write: No space left on device"), [("held", "host")], "held"),
        (running().execute(50), [("vanished", "unknown"), ("running", None)], "running"),
        (running().input_started(50), [("vanished", "unknown"), ("running", None)], "running"),
        (log().input_started(5).execute(10).input_finished(10), [("running", None)], "running"),
        (log().shadow_exception(5).shadow_exception(5), [("error", "host")] * 2, "idle"),
        (log().disconnected(5).reconnected(6).execute(7), [("running", None)], "running"),
        (log().held(5).released(9), [], "idle"),
        (log().aborted(5), [], "removed"),
    ],
)
def test_outcome_cause_and_state(events, expected, state):
    job = job_from(events)
    assert (endings(job), job.state) == (expected, state)


@pytest.mark.parametrize(
    ("events", "executed"),
    [
        (running().evicted(20), True),
        (log().input_started(5).evicted(20), False),
        (log().shadow_exception(5), False),
        (log().input_finished(5).image_size(9).evicted(20), True),
        (JobLog().evicted(20), None),
        (JobLog().image_size(9).evicted(20), True),
        (JobLog().terminated(20), True),
        (JobLog().released(1).evicted(20), False),
    ],
)
def test_executed_is_null_only_where_the_start_may_be_hidden(events, executed):
    assert job_from(events).attempts[0].executed is executed


def test_a_job_that_was_already_running_when_the_log_began_has_its_own_attempt():
    job = job_from(JobLog().image_size(0).execute(500))
    assert endings(job) == [("vanished", "unknown"), ("running", None)]
    assert job.submitted_at is None
    assert job.attempts[0].wall_seconds is None


def test_a_noop_job_completes_without_executing():
    usage = "\n".join(
        f"\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  {kind} Usage" for kind in ("Run Remote", "Run Local")
    )
    job = job_from(log().event(5, 1, f"Job terminated.\n\t(1) Normal termination (return value 0)\n{usage}"))
    assert [(attempt.outcome, attempt.executed) for attempt in job.attempts] == [("completed", False)]


def test_a_vanished_attempt_ends_at_its_last_sign_of_life():
    attempt = job_from(running().image_size(70).execute(500)).attempts[0]
    assert (attempt.ended_at, attempt.wall_seconds, attempt.inferred) == (T0 + 70, 60, ("ended_at",))


def test_time_is_kept_up_to_the_last_checkpoint():
    first, second = job_from(
        running().output_finished(110).evicted(300).execute(400).terminated(450)
    ).attempts
    assert (first.wall_seconds, first.kept_seconds, first.lost_seconds) == (290, 100, 190)
    assert (second.wall_seconds, second.kept_seconds, second.lost_seconds) == (50, 50, 0)


def test_nothing_is_lost_while_running_and_no_duration_is_negative():
    assert job_from(running().image_size(70)).attempts[0].lost_seconds == 0
    assert job_from(running().evicted(2)).attempts[0].wall_seconds == 0


def test_a_suspension_with_no_011_ends_with_the_attempt():
    attempt = job_from(running().suspended(20).unsuspended(25).suspended(30).evicted(37)).attempts[0]
    assert attempt.suspended_between(T0, T0 + 99) == 12


def test_one_hold_logged_twice_is_one_hold():
    assert job_from(running().evicted(20).held(20).held(20).released(30).held(40)).holds == 2


def test_a_hold_keeps_its_reason_after_a_release_or_a_removal():
    job = job_from(log().held(5, 13, "No input", 2).released(9).held(20, 1, "Wait").aborted(30))
    assert job.hold_list == [Hold(T0 + 5, T0 + 9, "No input", 13, 2), Hold(T0 + 20, T0 + 30, "Wait", 1, 0)]


@pytest.mark.parametrize(
    ("ran_at", "universe"),
    [
        ("<192.0.2.1:9618?sock=schedd_1_2>", "scheduler"),
        ("<192.0.2.1:9618?alias=ap&sock=schedd_1_2&noUDP>", "scheduler"),
        ("<192.0.2.1:9618?sock=starter_3_4>", None),
        ("<192.0.2.1:9619?sock=schedd_1_2>", None),
        ("<192.0.2.2:9618?sock=schedd_1_2>", None),
        ("<192.0.2.1:9618?sock=schedd_1_2>\n\tSlotName: slot1@ap", None),
    ],
)
def test_a_job_that_runs_at_its_schedds_address_is_of_the_scheduler_universe(ran_at, universe):
    events = JobLog().event(0, 0, "Job submitted from host: <192.0.2.1:9618?sock=schedd_1_2>")
    job = job_from(events.event(1, 5, f"Job executing on host: {ran_at}"))
    assert (job.universe, job.inferred_fields) == (universe, ["universe"] if universe else [])
    assert job.own_attributes()["jobuniverse"] is None  # so the queue is still asked
    stated = job_from(events.ad(5, 1, JobUniverse=5))
    assert (stated.universe, stated.inferred_fields) == ("vanilla", [])


@pytest.mark.parametrize(
    ("body", "host", "address"),
    [
        (
            "<192.0.2.7:1?alias=alias.org>\n\tSlotName: slot1@glidein_7@WN1.Example.org",
            "wn1.example.org",
            "192.0.2.7",
        ),
        ("<192.0.2.7:1?addrs=x&alias=WN2>", "wn2", "192.0.2.7"),
        ("<192.0.2.7:9618>", "192.0.2.7", "192.0.2.7"),
        ("<[2001:db8::7]:9618?noUDP>", "2001:db8::7", "2001:db8::7"),
        ("MPI_job", None, None),
    ],
)
def test_host(body, host, address):
    attempt = job_from(log().event(1, 5, f"Job executing on host: {body}")).attempts[0]
    assert (attempt.host, attempt.address) == (host, address)


@pytest.mark.parametrize(
    ("message", "host"),
    [
        ("Error from slot4@WN9.example.org: Failed to create a user nobody", "wn9.example.org"),
        ("Can no longer talk to condor_starter <192.0.2.9:4567>", "192.0.2.9"),
        ("STARTER at 192.0.2.9 failed to send file(s) to <192.0.2.1:9618>", None),
    ],
)
def test_a_failed_start_names_its_host(message, host):
    assert job_from(log().shadow_exception(5, message)).attempts[0].host == host


def test_a_grid_job_runs_on_its_resource():
    events = log().event(
        27, 2, "Job submitted to grid resource\n    GridResource: batch slurm\n    GridJobId: 7"
    )
    job = job_from(events.event(1, 9, "Job executing on host: batch slurm"))
    assert (job.universe, job.attempts[0].host) == ("grid", "batch slurm")


def test_attributes_kept_with_chirp_outlast_the_attempt_but_cannot_change_the_owner():
    events = running().ad(10, 1, Owner="alice").event(33, 20, 'Setting job attribute Stage to "two"')
    job = job_from(events.event(33, 21, 'Setting job attribute Owner to "root"').evicted(30))
    assert (job.attributes, job.owner) == ({"Stage": "two"}, "alice")


def test_an_attempt_that_never_ran_is_not_charged_with_the_previous_runs_usage():
    job = job_from(running().evicted(20).evicted(500).input_started(600).evicted(610))
    usage = [(attempt.cpu_seconds, attempt.peak_memory_mb, attempt.cpus) for attempt in job.attempts]
    assert usage == [(8, 300, 2), (None, None, 2), (None, None, 2)]


def test_a_grid_job_with_no_001_still_ran_on_its_resource():
    events = log().event(27, 2, "Job submitted to grid resource\n    GridResource: arc CE.example.org")
    (attempt,) = job_from(events.terminated(90)).attempts
    assert (attempt.host, attempt.executed, attempt.started_at) == ("arc ce.example.org", True, None)


@pytest.mark.parametrize(("code", "reason"), [(1022, "no upload"), (36, "in other words")])
def test_an_error_keeps_its_reason_when_the_004_is_for_something_else(code, reason):
    events = running().starter_error(20, message="no upload\n\tCode 36 Subcode 0")
    (attempt,) = job_from(events.evicted(20, code, "in other words")).attempts
    assert (attempt.cause, attempt.reason_code, attempt.reason) == ("job", 36, reason)
