import pytest

from tests.reports.asking import ask, database_of, keyed
from tests.reports.samples import NOON, Sample
from tests.support.logtext import T0, JobLog
from tests.support.paths import RECORDINGS
from tests.support.record import import_into

HOUR, DAY = 3600, 86400
END = 10 * DAY


def missing_output(proc, host):
    return f"Transfer output files failure at execution point slot1@{host}: no file /scratch/out.{proc}"


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    """alice's four jobs were held 30 min, 2 h, 2 d and 9 d before the log ends. bob's was released twice."""
    logs = []
    for proc, age in enumerate([1800, 2 * HOUR, 2 * DAY, 9 * DAY]):
        host = ["ant", "bee"][proc % 2]
        log = JobLog(f"1.{proc}").submit().ad(0, 0, Owner="alice").execute(10, host)
        logs.append(log.held(END - age, 12, missing_output(proc, host), 2))
    bob = JobLog("2.0").submit().ad(0, 0, Owner="bob").held(100).released(100 + HOUR).execute(2 * HOUR, "cat")
    bob.held(3 * HOUR, 12, missing_output(0, "cat"), 2).released(5 * HOUR).execute(6 * HOUR, "ant")
    return database_of(tmp_path_factory.mktemp("holds"), *logs, bob.terminated(END))


def test_reasons_that_differ_in_a_host_and_a_path_are_one_row_for_each_owner(ledger):
    report = ask("holds", ledger)
    assert [(row["kind"], row["owner"], row["holds"], row["still_held"]) for row in report.rows] == [
        ("output", "alice", 4, 4),
        ("command", "bob", 1, 0),
        ("output", "bob", 1, 0),
    ]
    assert report.rows[0]["reason"] == report.rows[2]["reason"]
    assert (report.rows[0]["last_job_id"], report.rows[0]["last_reason"]) == ("1.0", missing_output(0, "ant"))
    assert report.summary == "6 holds of 5 jobs. 4 were still held when last seen."


def test_ages(ledger):
    rows = keyed(ask("holds", ledger, "owner"))
    assert [value for name, value in rows["alice"].items() if name.startswith("held_")] == [266.5, 1, 1, 1, 1]
    assert (rows["alice"]["oldest_seconds"], rows["bob"]["oldest_seconds"]) == (9 * DAY, None)
    assert (rows["bob"]["jobs"], rows["bob"]["held_hours"]) == (1, 3)
    assert keyed(ask("holds", ledger, "age"), "holds") == {
        "0-1h": (1,),
        "1-24h": (3,),
        "1-7d": (1,),
        "7d+": (1,),
    }


def test_a_window_shows_what_was_held_at_its_end(ledger):
    report = ask("holds", ledger, "owner", since=T0 + 2 * HOUR, until=T0 + 4 * HOUR)
    assert keyed(report, "holds", "still_held", "held_hours", "oldest_seconds") == {"bob": (1, 1, 1, HOUR)}


def test_a_job_that_fell_silent_on_hold_is_in_no_later_window(ledger):
    assert ask("holds", ledger, since=T0 + END + 1).rows == []


def test_a_hold_has_the_host_of_the_attempt_that_it_ended(ledger):
    assert keyed(ask("holds", ledger, "host"), "holds") == {"ant": (2,), "bee": (2,), "cat": (1,), None: (1,)}
    assert keyed(ask("holds", ledger, "owner", hosts=["ant"]), "holds") == {"alice": (2,)}
    assert keyed(ask("holds", ledger, "owner", hosts=["cat"]), "holds") == {"bob": (1,)}


def test_the_result_and_the_state_are_the_job_s(ledger):
    assert keyed(ask("holds", ledger, "result"), "holds") == {None: (4,), "succeeded": (2,)}
    assert keyed(ask("holds", ledger, "owner", results=["succeeded"]), "holds") == {"bob": (2,)}
    assert keyed(ask("holds", ledger, "owner", states=["held"]), "holds") == {"alice": (4,)}


def test_a_held_job_with_no_hold_event_counts():
    sample = Sample()
    sample.job(
        "1.0", state="held", ended_at=None, reason="submitted on hold", reason_code=15, state_since=NOON
    )
    assert keyed(ask("holds", sample.connection, "kind"), "holds", "still_held") == {"submitted": (1, 1)}


def test_the_kinds_of_real_holds(tmp_path):
    import_into(tmp_path / "ledger.db", *(RECORDINGS / "htcondor-25" / "userlogs").iterdir())
    kinds = {
        row["job_id"]: row["kind"] for row in ask("holds", tmp_path / "ledger.db", "job_id", "kind").rows
    }
    assert kinds == {
        **dict.fromkeys(["2.0", "3.0", "25.0"], "time_limit"),
        **dict.fromkeys(["4.0", "26.0"], "memory"),
        **dict.fromkeys(["23.0", "28.0"], "command"),
        "9.0": "job_policy",
        "11.0": "input",
        "27.0": "output",
    }
