"""Real recordings against what is known to have happened in them."""

import random
import re
from collections import Counter

import pytest

from tests.support.ledger import ledger, rows
from tests.support.paths import RECORDINGS, SHARED_LOGS, needs_shared_logs
from tests.support.record import import_into, read_tsv, select, whole_record

LIFECYCLE = RECORDINGS / "lifecycle"
LIFECYCLE_LOGS = sorted(path for path in LIFECYCLE.iterdir() if path.suffix != ".tsv")
EXPECTED = read_tsv(LIFECYCLE / "expected.tsv")


def as_expected(attempts):
    return [{name: str(attempt[name]).lower() for name in EXPECTED[0]} for attempt in attempts]


def test_the_global_log_alone():
    assert as_expected(rows("attempts", "--log", LIFECYCLE / "EventLog")) == EXPECTED


def test_all_logs_imported_twice(tmp_path):
    database = tmp_path / "ledger.db"
    ledger("import", LIFECYCLE, "--trusted", "--db", database)
    first = whole_record(database, keys=True)
    assert "no new events" in ledger("import", LIFECYCLE, "--trusted", "--db", database).stdout
    assert whole_record(database, keys=True) == first
    assert as_expected(rows("attempts", "--db", database)) == EXPECTED


@pytest.mark.parametrize("seed", range(4))
def test_all_logs_one_at_a_time_in_any_order(tmp_path, seed):
    import_into(tmp_path / "together.db", LIFECYCLE)
    for path in random.Random(seed).sample(LIFECYCLE_LOGS, len(LIFECYCLE_LOGS)):
        import_into(tmp_path / "singly.db", path)
    assert whole_record(tmp_path / "singly.db") == whole_record(tmp_path / "together.db")
    assert as_expected(rows("attempts", "--db", tmp_path / "singly.db")) == EXPECTED


def test_a_black_hole_leaves_only_failed_starts(tmp_path):
    import_into(tmp_path / "db", RECORDINGS / "black-hole")
    attempts = select(tmp_path / "db", "SELECT outcome, cause, executed, host FROM attempts")
    failures = (RECORDINGS / "black-hole" / "job.log").read_text().count("Shadow exception!")
    assert attempts == [{"outcome": "error", "cause": "host", "executed": 0, "host": "127.0.0.1"}] * failures


def test_a_parallel_job_has_one_attempt_with_a_host_for_each_node():
    attempts = rows("attempts", "3.0", "--log", RECORDINGS / "parallel")
    assert [(a["outcome"], len(a["hosts"]), a["cpus"]) for a in attempts] == [
        ("evicted", 2, 2),
        ("completed", 2, 2),
    ]


def shared(name):
    return pytest.param(SHARED_LOGS / "pool" / name, id=name, marks=[needs_shared_logs, pytest.mark.slow])


@pytest.mark.parametrize("global_log_only", [False, True])
@pytest.mark.parametrize(
    "recording",
    [
        *(
            pytest.param(RECORDINGS / name, id=name)
            for name in ("lifecycle", "scenarios", "parallel", "rotation-text")
        ),
        pytest.param(RECORDINGS / "restart-and-move", id="restart-and-move"),
        *map(shared, ("rotation-json", "rotation-races", "rotation-format-change")),
    ],
)
def test_attempts_agree_with_the_epoch_history(tmp_path, recording, global_log_only):
    import_into(tmp_path / "db", recording / "EventLog" if global_log_only else recording)
    attempts = select(tmp_path / "db", "SELECT * FROM attempt_rows")
    epochs = Counter(
        (f"{e['ClusterId']}.{e['ProcId']}", e["RemoteHost"]) for e in read_tsv(recording / "epochs.tsv")
    )
    ours = Counter((attempt["job_id"], attempt["slot"]) for attempt in attempts)
    if recording.name == "restart-and-move" and global_log_only:
        assert ours.total() < epochs.total()  # most of its files are gone
        assert {job for job, _ in ours} <= {job for job, _ in epochs}
        return
    only_ours, only_theirs = (
        sorted(job for job, _ in extra.elements()) for extra in (ours - epochs, epochs - ours)
    )
    assert (only_ours, only_theirs) == {
        # Scheduler and local universe jobs have no shadow to write an epoch record.
        ("lifecycle", global_log_only): (["13.0", "15.0", "18.0"], []),
        # on_exit_hold writes two records for one run, and one shadow never got its slot.
        ("scenarios", global_log_only): ([], ["10.0", "2.0"]),
        # A header rewrite destroyed this job's 001, and with it the slot's name.
        ("rotation-format-change", True): (["3.186"], ["3.186"]),
    }.get((recording.name, global_log_only), ([], []))


@needs_shared_logs
@pytest.mark.slow
def test_every_public_log_gives_a_sane_record(tmp_path):
    logs = [path for path in (SHARED_LOGS / "public").iterdir() if path.suffix != ".tsv"]
    assert logs
    for number, log in enumerate(logs):
        database = tmp_path / f"{number}.db"
        import_into(database, log)
        starts = len(re.findall(rb"\b001 \(\d.* Job executing on host", log.read_bytes()))  # -1 is no job
        attempts = select(database, "SELECT * FROM attempt_rows WHERE started_at IS NOT NULL")
        assert len(attempts) == starts or log.suffix == ".xml", log.name
        assert all(0 <= a["kept_seconds"] + a["lost_seconds"] <= a["wall_seconds"] for a in attempts), (
            log.name
        )
