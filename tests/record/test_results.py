import pytest

from tests.support.logtext import JobLog
from tests.support.record import job_from


def running():
    return JobLog().submit().input_finished(8).execute(10)


def killed(log, at, signal):
    return log.event(
        5, at, f"Job terminated.\n\t(0) Abnormal termination (signal {signal})\n\t(0) No core file"
    )


def post_script(log, at, status):
    return log.event(16, at, f"POST Script terminated.\n\t{status}\n    DAG Node: fit")


RETURNED = "(1) Normal termination (return value {})".format


def fired(attribute, expression):
    return f"The job attribute {attribute} expression '{expression}' evaluated to TRUE"


@pytest.mark.parametrize(
    ("events", "attempts", "job"),
    [
        (running(), [None], None),
        (running().evicted(20).aborted(20), [None], None),
        (running().terminated(20), ["succeeded"], "succeeded"),
        (running().terminated(20, 1), ["failed"], "failed"),
        (killed(running(), 20, 11), ["failed"], "failed"),
        (running().requeued(20), ["failed"], None),
        (running().requeued(20, 0).execute(30).terminated(40, 2), ["succeeded", "failed"], "failed"),
        (running().requeued(20).execute(30).aborted(40), ["failed", None], None),
        # leave_in_queue: the job is removed after it has completed
        (running().terminated(20, 1).aborted(900), ["failed"], "failed"),
        (running().terminated(20, 1).execute(30), ["failed", None], None),
        (running().ad(10, 1, JobSuccessExitCode=3).terminated(20, 3), ["succeeded"], "succeeded"),
        (running().ad(10, 1, JobSuccessExitCode=3).terminated(20, 0), ["failed"], "failed"),
        (
            running().requeued(20, 0).execute(30).terminated(40, 3).ad(40, 5, jobsuccessexitcode=3),
            ["failed", "succeeded"],
            "succeeded",
        ),
        (post_script(running().terminated(20, 1), 25, RETURNED(0)), ["succeeded"], "succeeded"),
        (post_script(running().terminated(20), 25, RETURNED(1)).terminated(26), ["failed"], "failed"),
        (
            post_script(running().requeued(15, 0).execute(16).terminated(20), 25, RETURNED(1)),
            ["succeeded", "failed"],
            "failed",
        ),
        (post_script(running().aborted(20), 25, RETURNED(0)), [None], None),
    ],
)
def test_results(events, attempts, job):
    found = job_from(events)
    assert ([attempt.result for attempt in found.attempts], found.result) == (attempts, job)


def test_a_killed_post_script_fails_its_node():
    job = job_from(post_script(running().terminated(20), 25, "(0) Abnormal termination (signal 9)"))
    assert (job.result, job.post_script_exit_code, job.exit_code) == ("failed", -9, 0)


def test_a_failure_keeps_what_it_had_checkpointed():
    events = running().output_finished(3610).output_finished(7000)
    (attempt,) = job_from(killed(events, 7001, 11)).attempts
    assert (attempt.cause, attempt.kept_seconds, attempt.lost_seconds) == ("job", 3600, 3391)


@pytest.mark.parametrize(
    ("output_at", "reason", "cause", "result", "checkpoints"),
    [
        (None, fired("OnExitHold", "ExitCode != 0"), "job", "failed", 0),
        (50, fired("OnExitHold", "ExitBySignal"), "job", "failed", 0),
        (100, fired("OnExitHold", "true"), "job", None, 0),  # nothing tells how it exited
        (100, fired("OnExitHold", "ExitCode == 0"), "job", None, 0),
        (100, fired("OnExitHold", "ExitBySignal == false && time() - JobStartDate < 600"), "job", None, 0),
        (100, fired("OnExitHold", "!(ExitBySignal == false && ExitCode == 0)"), "job", "failed", 0),
        (100, fired("OnExitHold", "(ExitBySignal == false) && (ExitCode != 0)"), "job", "failed", 0),
        (100, "The job ran for too long", "policy", None, 1),
        (100, "Exceeded its memory limit", "policy", None, 1),
        (100, "Exit code 3: memory limit", "job", "failed", 0),
        (100, "Please look at this one", "job", "failed", 0),
        (None, "The job exited with code 7", "job", "failed", 0),
        (100, fired("PeriodicHold", "ExitCode =?= 85"), "policy", None, 1),
        (90, "It did not exit in time", "policy", None, 1),
        (None, "Too slow", "policy", None, 0),
    ],
)
def test_a_hold_on_exit_is_told_from_a_periodic_one(output_at, reason, cause, result, checkpoints):
    events = running().output_finished(output_at) if output_at else running()
    (attempt,) = job_from(events.held(100, 3, reason)).attempts
    assert (attempt.outcome, attempt.cause, attempt.result) == ("held", cause, result)
    assert len(attempt.checkpoints) == checkpoints
