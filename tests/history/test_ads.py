"""What ads mean, and whose they are, in cases that no recording has."""

import time

import pytest

from condor_ledger.record.fold import results
from condor_ledger.record.history import history_of
from condor_ledger.record.segments import Chain, EventChunk
from tests.events.history_text import read
from tests.history.ads import epoch, evicted, exited, final, write
from tests.ingest.test_retention import tidy
from tests.support.ledger import ledger
from tests.support.logtext import T0, JobLog
from tests.support.record import import_into, select

DAY = 86400


@pytest.fixture
def record(tmp_path):
    """Imports ads and logs, and returns a function from a view's columns to its rows."""

    def read(*ads, log=None, **how):
        if log:
            import_into(tmp_path / "db", log.write(tmp_path / "job.log"), **how)
        import_into(tmp_path / "db", write(tmp_path / "history", *ads))

        def rows(view, columns):
            found = select(tmp_path / "db", f"SELECT {columns} FROM {view} ORDER BY {ORDER[view]}")
            return [tuple(row.values()) for row in found]

        return rows

    return read


ORDER = {"jobs": "submitted_at, schedd", "attempts": "opened_at"}


@pytest.mark.parametrize(
    ("ad", "expected"),
    [
        (exited(1, 5, 50), ("completed", "job", "[]")),
        (exited(1, 5, 50, code=1, OnExitRemove=False), ("requeued", "job", '["outcome"]')),
        (
            exited(1, 5, 50, code=1, OnExitRemove=False, JobMaxRetries=0),
            ("completed", "job", '["outcome"]'),
        ),
        (evicted(1, 5, 50, code=0), ("evicted", "unknown", '["outcome"]')),
        (evicted(1, 5, 50, code=34, VacateReasonSubCode=102), ("held", "job", "[]")),
        (evicted(1, 5, 50, code=34, TransformOnEvict="RequestMemory"), ("error", "job", '["outcome"]')),
        (evicted(1, 5, 50, code=13, VacateReasonSubCode=-1002), ("error", "host", '["outcome"]')),
        (evicted(1, 5, 50, code=1, VacateReasonSubCode=19618), ("held", "ledger", "[]")),
        (evicted(1, 5, 50, code=1025, ExitCode=85), ("rescheduled", "pool", "[]")),
        (epoch(1, 5, 50, LastVacateTime=50, ExitCode=85), ("evicted", "pool", '["outcome"]')),
    ],
)
def test_an_epoch_ad_that_nothing_follows(record, ad, expected):
    assert record(ad)("attempts", "outcome, cause, inferred") == [expected]


def test_a_job_whose_last_ad_leaves_it_in_the_queue_has_a_presumed_state(record):
    assert record(evicted(1, 5, 50))("jobs", "state, inferred") == [("idle", '["state"]')]


def test_a_start_date_that_is_left_over_is_no_start(record):
    stale = {"JobCurrentStartExecutingDate": 5, "NumJobStarts": 1, "RemoteUserCpu": 40}
    rows = record(evicted(1, 5, 50), evicted(2, 61, 62, "wn2", 1007, **stale))
    assert rows("attempts", "host, executed, wall_seconds, cpu_seconds")[1] == ("wn2", 0, None, None)


def test_no_wait_or_release_is_invented_around_a_hold(record, tmp_path):
    held = {"NumHolds": 1, "LastHoldReasonCode": 1}
    rows = record(evicted(1, 11, 50, code=1), evicted(2, 501, 550, **held), final(3, 561, 600, **held))
    assert rows("attempts", "outcome, waited_seconds") == [("held", 10), ("evicted", None), ("completed", 10)]
    assert "1 hold: at most 7m 30s on hold" in ledger("show", "1.0", "--db", tmp_path / "db").stdout


def test_an_attempt_with_no_ad_is_counted_and_its_checkpoints_go_to_no_other(record):
    rows = record(
        evicted(1, 11, 50, CheckpointNumber=1, JobLastCheckpointTime=40, CommittedTime=29),
        evicted(3, 201, 250, CheckpointNumber=5, RemoteWallClockTime=140, CommittedTime=109),
    )
    assert rows("attempts", "checkpoints, kept_seconds, waited_seconds") == [(2, 29, 10), (0, 0, 150)]
    totals = "missing_attempts, starts, checkpoints, wall_seconds, kept_seconds"
    assert rows("jobs", totals) == [(1, 3, 6, 39 + 100 + 49, 29 + 80)]
    assert "waited_seconds" in rows("attempts", "inferred")[1][0]


def test_suspension_is_each_attempt_s_own(record):
    rows = record(
        evicted(1, 5, 50, CumulativeSuspensionTime=10, LastSuspensionTime=45),
        final(2, 61, 100, CumulativeSuspensionTime=17),
    )
    assert rows("attempts", "suspended_seconds") == [(10 + 5,), (7,)]


def test_the_final_ad_has_the_last_word_on_attributes_and_the_success_code(record):
    log = JobLog().submit().execute(5).ad(5, 1, JobBatchName="early").terminated(50, 3)
    rows = record(final(1, 5, 50, ExitCode=3, JobSuccessExitCode=3, JobBatchName="late"), log=log)
    assert rows("jobs", "owner, result, json_extract(attributes, '$.JobBatchName')") == [
        ("alice", "succeeded", "late")
    ]


def test_a_job_that_never_ran(record):
    never = {"JobCurrentStartDate": None, "JobCurrentStartExecutingDate": None, "NumJobStarts": 0}
    rows = record(final(0, 0, 90, JobStatus=3, LastJobStatus=1, RemoveReason="not needed", **never))
    assert rows("jobs", "state, reason, attempts, missing_attempts") == [("removed", "not needed", 0, 0)]


def test_jobs_of_one_id_stay_apart(record):
    log = JobLog().submit().execute(5).terminated(50)
    ads = [final(1, 5, 50), final(1, 5, 70, "wn2", start=T0 + 30 * DAY), final(1, 105, 170, schedd="other")]
    rows = record(*ads[:2], ads[2].replace(f"#{T0}", f"#{T0 + 100}"), log=log)
    assert rows("jobs", "schedd, wall_seconds") == [
        ("ap.example.org", 45),
        ("other", 65),
        ("ap.example.org", 65),
    ]


@pytest.mark.parametrize(
    "edit",
    [
        {"QDate": -DAY},
        {"GlobalJobId": f"ap.example.org#1.0#{T0 - DAY}"},
        {"JobCurrentStartDate": 40, "JobCurrentStartExecutingDate": 41},
        {"JobCurrentStartDate": DAY, "JobCurrentStartExecutingDate": DAY},
        {"JobCurrentStartDate": -DAY, "JobCurrentStartExecutingDate": -DAY},
        {"NumJobStarts": 2**63 - 1, "NumJobMatches": 2**63 - 1, "RemoteWallClockTime": 2**63 - 1},
        {"RemoteUserCpu": 2**63 - 1, "RemoteSysCpu": 2**63 - 1, "CheckpointNumber": 2**63 - 1},
    ],
    ids=lambda edit: "-".join(edit),
)
def test_an_owner_s_edits_change_nothing_that_a_log_tells(record, edit):
    log = JobLog().submit().execute(5).evicted(50).execute(60, "wn2")
    rows = record(evicted(1, 5, 50, **edit), log=log)
    assert rows("jobs", "state, starts") == [("running", 2)]
    assert rows("attempts", "host, outcome, wall_seconds") == [("wn1", "evicted", 45), ("wn2", "running", 0)]


def test_absurd_counts_in_an_ad_are_no_counts(record):
    absurd = dict.fromkeys(["NumJobStarts", "RemoteUserCpu", "RemoteSysCpu", "CheckpointNumber"], 2**63 - 1)
    rows = record(final(1, 5, 50, MaxHosts=2**62, CpusProvisioned=2**62, ResidentSetSize=-1, **absurd))
    assert rows("attempts", "wall_seconds, cpu_seconds, cpus, peak_memory_mb") == [(45, None, None, None)]
    assert rows("jobs", "starts, checkpoints") == [(1, 0)]


def test_an_expression_does_not_replace_the_value_that_a_log_gave(record):
    log = JobLog().submit().execute(5).ad(5, 1, JobBatchName="ab").terminated(50)
    ad = final(1, 5, 50, JobBatchName=0).replace("JobBatchName = 0", 'JobBatchName = strcat("a", "b")')
    assert record(ad, log=log)("jobs", "json_extract(attributes, '$.JobBatchName')") == [("ab",)]


def test_the_history_dates_a_log_whose_zone_was_guessed(record):
    rows = record(final(1, 5, 50), log=JobLog(start=T0 + 7200).submit().execute(5).terminated(50))
    started = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(T0 + 5))
    assert rows("attempts", "started_at") == [(started,)]


def test_a_user_s_own_history_speaks_only_of_that_user_s_jobs(tmp_path, monkeypatch):
    monkeypatch.setattr("condor_ledger.tail.match_files.account_name", lambda uid: "alice")
    ads = final(1, 5, 50), final(1, 5, 50, ClusterId=2, Owner="bob")
    import_into(tmp_path / "db", write(tmp_path / "history", *ads), trusted=False)
    assert select(tmp_path / "db", "SELECT job_id, trusted FROM job_rows") == [
        {"job_id": "1.0", "trusted": 0}
    ]


def test_the_history_does_not_bring_a_pruned_job_back(tmp_path):
    database = tmp_path / "db"
    import_into(database, JobLog().submit().execute(5).terminated(50).write(tmp_path / "job.log"))
    assert tidy(database, lambda maintenance: maintenance.prune(T0 + DAY)) == 1
    import_into(database, write(tmp_path / "history", final(1, 5, 51), final(1, 5, 50, start=T0 + DAY)))
    assert select(database, "SELECT first_seen_at FROM job_rows") == [{"first_seen_at": T0 + DAY}]


def test_a_replay_takes_no_checkpoint_for_missing_that_the_ads_only_count(tmp_path):
    rules = tmp_path / "rules.toml"
    rules.write_text(
        '[[rule]]\nname = "unsaved"\nclock = "since_checkpoint"\nlimit = "100s"\naction = "hold"\n'
        "where = 'JobBatchName == \"sweep\"'\n"
    )
    saving = {"CheckpointNumber": 9, "JobLastCheckpointTime": 480, "WantFTOnCheckpoint": True}
    ads = (
        exited(1, 5, 500, JobBatchName="sweep", **saving),
        exited(1, 5, 500, JobBatchName="sweep", ClusterId=2),
    )
    output = ledger("rules", "test", "--config", rules, "--log", write(tmp_path / "history", *ads)).stdout
    assert "2.0" in output
    assert "1.0" not in output
    assert "attempt 1 has run at least 1m 40s on wn1" in output


def test_an_exit_is_not_yet_the_last_while_a_followed_history_may_tell_of_its_hold():
    (first,) = read(exited(1, 5, 50, code=9, OnExitHold=True).encode()).events

    def state(followed_since):
        chain = Chain("epochs", "condor", True, followed_since=followed_since)
        return history_of([EventChunk(chain, 0, [first])]).jobs[0].state

    assert (state(T0), state(T0 + 51), state(None)) == ("idle", "completed", "completed")


def test_the_ads_of_a_looping_job_go_over_its_attempts_once(record, monkeypatch):
    judged = []
    monkeypatch.setattr(results, "judge", lambda job, attempt: judged.append(attempt))
    record(*(evicted(n, 10 * n, 10 * n + 5) for n in range(1, 301)))
    assert len(judged) == 300
