"""Failures, guesses, zones and lower bounds, as stories and lists tell them."""

import pytest

from tests.reports.samples import NOON, Sample
from tests.support.ledger import ledger, rows
from tests.support.logtext import JobLog
from tests.support.paths import RECORDINGS

CASES = RECORDINGS / "cases"
LONDON = {"TZ": "Europe/London"}
CLOCKS_GO_BACK = 1_792_890_000  # 2026-10-25 01:00 UTC


def said(*args, **options):
    return " ".join(ledger(*args, **options).stdout.split())


@pytest.mark.parametrize(
    ("case", "job", "phrases", "never"),
    [
        (
            "every-job-fails",
            "3.0",
            ["failed with signal 11 (SIGSEGV)", "0s kept, 4h 0m lost"],
            "completed",
        ),
        ("post-script-fails", "12.0", ["failed, as its POST script returned 2", "2h 0m lost"], "completed"),
        ("rescheduled", "1.0", ["Attempts 1 to 26: rescheduled after a checkpoint, 26 times"], "rror"),
        ("rescheduled-old-schedd", "1.0", ["rescheduled after a checkpoint", "0s lost"], "rror"),
        ("dataflow-skipped", "1.0", ["skipped without running"], "no-op"),
        (
            "plugin-broken-on-host",
            "1.0",
            [
                "a fault on the execute host",
                "input transfer failed, for a reason that",
                "(code 13, subcode -1004)",
            ],
            "output transfer",
        ),
        ("on-exit-hold-bad-host", "1.0", ["failed and was held", "the job itself"], "policy expression or"),
        ("no-year", "1.0", ["--year"], "?"),
    ],
)
def test_the_story_of_a_case(case, job, phrases, never):
    story = said("show", job, "--log", CASES / f"{case}.log")
    assert [phrase for phrase in phrases if phrase not in story] == [], story
    assert never not in story


@pytest.mark.parametrize("command", ["jobs", "attempts"])
def test_a_list_names_a_failure_and_what_decided_it(command):
    logs = "--log", CASES / "every-job-fails.log", "--log", CASES / "post-script-fails.log"
    table = ledger(command, *logs).stdout
    assert (table.count(" failed "), table.count("completed")) == (7, 0)
    assert [word for word in ("SIGSEGV", "SIGKILL", "255", "POST 2") if word not in table] == []


def test_a_job_has_its_own_result_and_an_attempt_its_own(tmp_path):
    log = tmp_path / "job.log"
    JobLog("1.0").submit().execute(1).requeued(5).execute(10).terminated(20).append_to(log)
    JobLog("2.0").submit().execute(1).evicted(5).execute(10).terminated(20, 3).append_to(log)
    assert [job["job_id"] for job in rows("jobs", "--result", "failed", "--log", log)] == ["2.0"]
    assert len(rows("jobs", "--result", "failed", "--outcome", "evicted", "--log", log)) == 1
    failed = rows("attempts", "--result", "failed", "--log", log)
    assert [(attempt["job_id"], attempt["attempt"]) for attempt in failed] == [("1.0", 1), ("2.0", 2)]


@pytest.mark.parametrize(
    ("result", "exit_code", "script", "words"),
    [
        ("succeeded", 3, None, "succeeded with exit code 3"),
        ("failed", 0, None, "failed with exit code 0"),
        ("succeeded", 1, 0, "succeeded, as its POST script returned 0 (the job's exit code was 1)"),
        ("failed", 0, -9, "failed, as its POST script was killed by signal 9 (SIGKILL)"),
        ("succeeded", 0, 0, "completed with exit code 0"),
        (None, None, None, "exited"),
    ],
)
def test_the_result_and_not_the_exit_code_chooses_the_word(tmp_path, result, exit_code, script, words):
    sample, ending = Sample(tmp_path / "ledger.db"), {"result": result, "exit_code": exit_code}
    sample.job(
        "1.0", {"outcome": "completed", **ending}, state="completed", post_script_exit_code=script, **ending
    )
    assert said("show", "1.0", "--db", sample.path).count(f": {words} ") == 2


def test_a_guess_is_marked_on_the_rows_that_rest_on_it(tmp_path):
    sample = Sample(tmp_path / "ledger.db")
    sample.job("1.0", {}, inferred=["year"])
    sample.job("2.0", {}, at=NOON + 3600)
    sample.job("3.0", {}, at=NOON + 7200, inferred=["zone"])
    for command in ("jobs", "attempts"):
        table = said(command, "--db", sample.path)
        assert [time in table for time in ("12:00?", "13:00 ", "14:00?")] == [True] * 3
        assert "--year and --timezone" in table
        assert "guess" not in said(command, "2", "--db", sample.path)
    assert said("show", "3.0", "--db", sample.path).endswith("zone is a guess; --timezone sets it.")
    assert "--year" in said("report", "waste", "--by", "day", "--db", sample.path)


def test_each_time_has_the_zone_of_its_own_day(tmp_path):
    sample = Sample(tmp_path / "ledger.db")
    sample.job("1.0", {}, at=CLOCKS_GO_BACK - 1800)
    sample.job("2.0", {}, at=CLOCKS_GO_BACK + 1800)
    sample.job("3.0", {}, at=CLOCKS_GO_BACK - 70)
    assert "SUBMITTED (BST)" in said("jobs", "1", "--db", sample.path, env=LONDON)
    both = said("jobs", "--db", sample.path, env=LONDON)
    assert "01:30 BST" in both
    assert "01:30 GMT" in both
    assert said("show", "1.0", "--db", sample.path, env=LONDON).endswith("Times are BST.")
    across = said("show", "3.0", "--db", sample.path, env=LONDON)
    assert "1m 0s, 2026-10-25 01:59:30 BST to 01:00:30 GMT" in across
    assert "Times are" not in across
    assert "(BST/GMT)" in said("report", "waste", "--by", "hour", "--db", sample.path, env=LONDON)


def test_a_lower_bound_stays_one_in_every_total(tmp_path):
    log = tmp_path / "job.log"
    for proc in range(6):
        job = JobLog(f"1.{proc}").submit()
        if proc == 0:  # it vanishes after ten minutes or more
            job.execute(0).image_size(600)
        job.execute(2000).terminated(2060).append_to(log)
    story = said("show", "1.0", "--log", log)
    assert "In all, 2 attempts: at least 1m 0s kept, at least 10m 0s lost" in story
    assert "Lost at least 10m 0s" in story
    cluster = said("jobs", "1", "--log", log)
    assert ">=11m 0s >=10m 0s" in cluster
    assert cluster.count(">=") == 3  # with the footnote
    assert "at least 0.20 kept, at least 0.17 lost" in said("show", "1", "--log", log)  # 2 cores, and 1


def test_a_lower_bound_of_a_few_seconds_is_not_also_an_upper_bound(tmp_path):
    log = tmp_path / "job.log"
    JobLog("1.0").submit().execute(0).image_size(5).execute(2000).terminated(2003).append_to(log)
    assert "at least 0 kept, at least 0 lost" in said("summary", log)
