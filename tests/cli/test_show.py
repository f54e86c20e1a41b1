import csv

import pytest

from tests.reports.samples import NOON, Sample, executing, held, submitted, write_log
from tests.support.ledger import ledger, rows
from tests.support.logtext import JobLog
from tests.support.paths import RECORDINGS

LIFECYCLE = RECORDINGS / "lifecycle"
CHECKPOINTING_JOB = """\
Job 2.0 on ap.pool.test: completed with exit code 0
  Submitted    2026-12-25 10:16:14
  Left queue   2026-12-25 10:16:36, 22s later

Attempt 1 on node-b.pool.test: evicted
  Waited       1s in the queue, then 1s on the slot before it started
  Ran          9s, 2026-12-25 10:16:16 to 10:16:25
  Slot         slot1_2, 1 CPU
  Memory       at least 5 MB of 64 MB requested (8%)
  CPU          1 core requested; its use is not recorded
  Disk         at least 1 MB of 1 MB requested
  Checkpoints  3, the last at 10:16:25 (inferred from output transfers)
  Ended by     the pool (no reason is recorded)
  Time         9s kept, 0s lost

Attempt 2 on node-a.pool.test: completed with exit code 0
  Waited       4s in the queue, then 1s on the slot before it started
  Ran          6s, 2026-12-25 10:16:30 to 10:16:36
  Slot         slot1_1, 1 CPU
  Memory       64 MB requested; no peak above an earlier attempt's 5 MB was
               logged
  CPU          0 of 1 core requested (0%)
  Disk         1 MB of 1 MB requested
  Checkpoints  1, at 10:16:33 (inferred from output transfers)

In all, 2 attempts: 15s kept, 0s lost
  Ran on       node-b.pool.test, node-a.pool.test

Times are UTC.
"""


@pytest.fixture
def sample(tmp_path):
    return Sample(tmp_path / "ledger.db")


def told(*args, **options):
    """The story as one line, whatever its wrapping and alignment."""
    return " ".join(ledger("show", *args, **options).stdout.split())


def test_the_story_of_a_job_that_checkpoints():
    assert ledger("show", "2.0", "--log", LIFECYCLE / "ckpt.log").stdout == CHECKPOINTING_JOB


@pytest.mark.parametrize(
    ("job", "log", "phrases"),
    [
        ("3.0", "lifecycle/retry.log", ["failed with exit code 1 and was requeued"]),
        ("4.0", "lifecycle/badinput.log", ["held before it started", "it never ran", "hold code 13"]),
        (
            "5.0",
            "lifecycle/holdrun.log",
            ["Suspended for 2s", "not counting the time on hold", "a user's command"],
        ),
        ("7.0", "lifecycle/shadowkill.log", ["vanished", "last sign of life", "Waited at most"]),
        ("10.0", "lifecycle/starterkill.log", ["disconnected", "Ended by a lost connection"]),
        ("2.0", "black-hole/job.log", ["failed to start", "Can no longer talk to condor_starter"]),
        ("1.0", "parallel/parallel.log", ["Attempt 1 on 2 nodes", "Nodes node-"]),
        ("8.0", "scenarios/periodic-hold.log", ["held Reason ", "subcode 42", "Last seen held at"]),
        ("11.0", "lifecycle/EventLog", ["Job 11.0 of alice", 'TIER = "Low"', "GlobalJobId"]),
    ],
)
def test_endings_in_words(job, log, phrases):
    story = told(job, "--log", RECORDINGS / log)
    assert [phrase for phrase in phrases if phrase not in story] == [], story


def test_what_the_log_does_not_say_is_called_unknown(tmp_path):
    log = write_log(tmp_path / "job.log", (6, 0, "Image size of job updated: 100"), held(60, "Enough"))
    story = told("1.0", "--log", log)
    assert "Submitted not in the log" in story
    assert "on an unknown host" in story
    assert "how long it ran is unknown" in story
    assert "run time unknown" in story


def test_a_running_attempt_has_lost_nothing_yet(tmp_path):
    log = write_log(tmp_path / "job.log", submitted(0), executing(5), (6, 65, "Image size of job updated: 1"))
    assert "0s kept, 0s lost, 1m 0s not yet saved" in told("1.0", "--log", log)


def test_holds_of_an_idle_job_are_told_after_its_release(tmp_path):
    events = JobLog(start=NOON).submit().held(10, 13, "No input", 2).released(70)
    events.held(80, 3, "Too big").released(85).held(90, 13, "No input", 2)
    log = ("--log", events.write(tmp_path / "job.log"))
    story = told("1.0", *log)
    assert "3 holds: 1m 5s on hold before the present one" in story
    assert "Hold 1 1m 0s, 2026-03-10 12:00:10 to 12:01:10 Reason No input Meaning input transfer" in story
    assert "Hold 3 since 2026-03-10 12:01:30, for the reason at the top" in story
    assert [tuple(hold.values()) for hold in rows("show", "1.0", *log)[0]["hold_list"]] == [
        ("2026-03-10T12:00:10Z", "2026-03-10T12:01:10Z", "No input", 13, 2, []),
        ("2026-03-10T12:01:20Z", "2026-03-10T12:01:25Z", "Too big", 3, 0, []),
        ("2026-03-10T12:01:30Z", None, "No input", 13, 2, []),
    ]


def test_of_many_holds_only_the_last_are_told_unless_all_are_asked_for(tmp_path):
    events = JobLog().submit()
    for at in range(10, 510, 10):
        events.held(at, reason="Again").released(at + 1)
    log = ("--log", events.write(tmp_path / "job.log"))
    story = told("1.0", *log)
    assert "50 holds: 50s on hold Earlier 47 holds Hold 48" in story
    assert "--all" in story
    assert told("1.0", *log, "--all").count("Again") == 50


def test_the_scheduler_universe_is_inferred_from_a_log_that_does_not_name_it():
    logs = ("--log", LIFECYCLE / "d.dag.dagman.log", "--log", LIFECYCLE / "local.log")
    assert {
        job["job_id"]: (job["universe"], job["inferred"]) for job in rows("jobs", *logs, "--timezone", "UTC")
    } == {
        "15.0": (None, []),
        "18.0": ("scheduler", ["universe"]),
    }
    assert "Universe scheduler (inferred" in told("18.0", *logs)


def test_times_are_local_and_the_zone_is_named(sample):
    sample.job("1.0", {})
    story = told("1.0", "--db", sample.path, env={"TZ": "JST-9"})
    assert "Submitted 2026-03-10 21:00:00" in story
    assert story.endswith("Times are JST.")


def test_actions_appear_with_their_attempt(sample):
    key = sample.job("1.0", {"outcome": "held", "cause": "ledger"}, {})
    sample.action(key, 1)
    sample.action(key, action="release", state="failed", explanation="let go", detail="permission denied")
    first, _, rest = told("1.0", "--db", sample.path).partition("Attempt 2")
    assert "Ledger hold, done (2026-03-10 12:01:39) runaway: it has run 1m 0s; the limit is 1m" in first
    assert "release, failed (2026-03-10 12:01:39) let go permission denied" in rest


def test_like_failures_are_told_once_unless_all_are_asked_for(sample):
    failures = [
        {"outcome": "error", "host": f"wn{n % 2}", "reason": f"Error from slot{n}@wn{n % 2}: no Docker"}
        for n in range(114)
    ]
    sample.job("1.0", *failures, {"outcome": "completed", "exit_code": 0, "kept_seconds": 60})
    story = told("1.0", "--db", sample.path)
    assert "Attempts 1 to 114: ended in an error, 114 times" in story
    assert "wn0 (57), wn1 (57)" in story
    assert "Attempt 115 on" in story
    assert "--all" in story
    assert told("1.0", "--db", sample.path, "--all").count("no Docker") == 114


def test_two_thousand_unlike_attempts_fit_in_a_few_screens(sample):
    key = sample.job(
        "1.0", *[{"outcome": ("error", "evicted")[n % 2], "host": f"wn{n}"} for n in range(2000)]
    )
    for attempt in range(1, 2000):
        sample.action(key, attempt)
    story = ledger("show", "1.0", "--db", sample.path).stdout
    assert len(story.splitlines()) < 100
    assert "Attempts 4 to 1997: 1,994 attempts with various endings" in story
    assert "997 times    ended in an error" in story
    assert "runaway: hold, done (1,994)" in story
    assert "In all, 2,000 attempts: 0s kept, 33h 20m lost" in story


def test_json_has_the_job_row_and_its_lists():
    log = ("--log", LIFECYCLE / "ckpt.log")
    (story,) = rows("show", "2.0", *log)
    assert story.pop("attempt_list") == rows("attempts", *log)
    assert len(story.pop("checkpoint_list")) == story["checkpoints"] == 4
    assert story.pop("hold_list") == story.pop("actions") == story.pop("common_transfer_list") == []
    assert [story] == rows("jobs", *log)


def test_csv_gives_the_attempts():
    output = ledger("show", "2", "--log", LIFECYCLE / "ckpt.log", "--format", "csv").stdout
    assert [row["outcome"] for row in csv.DictReader(output.splitlines())] == ["evicted", "completed"]


def test_a_small_cluster_is_told_and_a_big_one_summed_up(sample):
    for job_id in ["1.0", "1.1", *(f"2.{proc}" for proc in range(8))]:
        sample.job(job_id, {})
    assert told("1", "--db", sample.path).count("Attempt 1 on") == 2
    assert "done, but 8 did not succeed 8 jobs: 8 removed." in told("2", "--db", sample.path)
    assert told("2", "--db", sample.path, "--all").count("Attempt 1 on") == 8
    assert len(rows("show", "2", "--db", sample.path)) == 8


@pytest.mark.parametrize("output_format", ["table", "json"])
def test_an_ambiguous_id_lists_the_candidates(sample, output_format):
    keys = [sample.job("1.0"), sample.job("1.0", tag="bbbb0000", schedd="other.example.org", at=NOON + 5)]
    refused = ledger("show", "1.0", "--db", sample.path, "--format", output_format, check=False)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert all(key in refused.stderr for key in keys)
    assert "pick one by its job_key" in refused.stderr
    assert "on other.example.org" in told(keys[1], "--db", sample.path)


@pytest.mark.parametrize(
    ("job", "status", "message"),
    [("9.0", 1, "no job 9.0"), ("9", 1, "no cluster 9"), ("x", 1, "no DAG, batch or DAG node 'x'")],
)
def test_no_such_job(sample, job, status, message):
    refused = ledger("show", job, "--db", sample.path, check=False)
    assert (refused.returncode, refused.stdout) == (status, "")
    assert message in refused.stderr


def test_a_job_that_moves_on_after_a_checkpoint_has_not_failed(tmp_path):
    log = JobLog().submit().execute(10).output_started(69).output_finished(70)
    log.starter_error(70, message="Rescheduling\n\tCode 1025 Subcode 0").evicted(71, code=1025)
    story = told("1.0", "--log", log.write(tmp_path / "job.log"))
    assert "Attempt 1 on wn1: rescheduled after a checkpoint" in story
    assert "0s lost" in story


def test_a_wait_says_so_when_the_job_was_held_while_idle(tmp_path):
    log = JobLog().submit().held(5).released(50).execute(60).evicted(70)
    log.held(200).released(3600).execute(3670).evicted(3700).execute(3720)
    story = told("1.0", "--log", log.write(tmp_path / "job.log"))
    assert "Waited 15s in the queue, not counting the time on hold" in story
    assert "Waited 3m 20s in the queue, not counting the time on hold" in story
    assert "Waited 20s in the queue Ran at least" in story
