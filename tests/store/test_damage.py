import json
import random
import re
import shlex
import shutil
import sqlite3
import textwrap
import time
from contextlib import closing

import pytest

from condor_ledger.ingest.maintenance import Maintenance
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.ingest.rebuild import forget, rebuild
from condor_ledger.record.observations import Observed
from condor_ledger.store import event_chunks
from condor_ledger.store.damage import find_damage
from condor_ledger.store.reader import connect_read_only
from tests.mirror.ledgers import with_database
from tests.store.flips import execute, flip, flipped, ruin_page
from tests.support.ledger import ledger, rows
from tests.support.logtext import T0, JobLog
from tests.support.record import import_into, select, whole_record
from tests.support.rules import rule, wait_for_states
from tests.support.waiting import wait_until

METRIC = "condor_ledger_database_damaged_jobs"


@pytest.fixture
def database(tmp_path):
    """Jobs 1.0 to 3.0 have ended, and 4.0 runs. Each has two runs of events."""
    path, log = tmp_path / "ledger.db", tmp_path / "job.log"
    for cluster in range(1, 5):
        JobLog(f"{cluster}.0").submit().append_to(log)
    import_into(path, log)
    for cluster in range(1, 5):
        job = JobLog(f"{cluster}.0").execute(5).evicted(9).execute(20)
        (job.terminated(30) if cluster < 4 else job).append_to(log)
    import_into(path, log)
    return path


def damage_in(path):
    with closing(connect_read_only(path)) as connection:
        return find_damage(connection, path)


def set_aside(path):
    return [number >> 32 for (number,) in execute(path, "SELECT job_number FROM damaged_jobs")]


def stored(path, cluster):
    return execute(path, "SELECT * FROM event_runs WHERE job_number = ?", cluster << 32)


def finding(path):
    doctor = ledger("doctor", "--db", path, "--format", "json", check=False)
    return next(row for row in json.loads(doctor.stdout) if row["check"] == "database")


def restore(message, backup, elsewhere):
    """Do what the message says."""
    steps = r"move (\S+) and its -wal and -shm files to another directory, copy a backup into its place"
    path = re.search(steps, " ".join(message.split()))[1]
    elsewhere.mkdir()
    for file in backup.parent.glob(f"{path.rpartition('/')[2]}*"):
        if not file.name.endswith(".lock"):
            shutil.move(file, elsewhere)
    shutil.copy(backup, path)


def give_up(message):
    return ledger(*shlex.split(re.search(r"`condor-ledger (forget .*)`", message)[1]))


def test_none_of_500_flipped_bits_is_silent_or_changes_what_is_loaded(database):
    chance, numbers = random.Random(10), [cluster << 32 for cluster in range(1, 5)]
    columns = ["events"] * 6 + ["job_number", "file_id", "checksum", "total"]
    with closing(sqlite3.connect(database)) as connection:
        truth = event_chunks.load_chunks(connection, numbers).chunks
        assert len(truth) == 8
        for _ in range(500):
            column, hit = chance.choice(columns), chance.choice(numbers)
            table = "event_totals" if column == "total" else "event_runs"
            own = connection.execute(f"SELECT rowid, {column} FROM {table} WHERE job_number = ?", [hit])
            row, value = chance.choice(own.fetchall())
            change = flipped(value, chance.randrange(1 << 16)), row
            connection.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", change)
            loaded = event_chunks.load_chunks(connection, numbers)
            assert hit in loaded.damaged
            assert loaded.chunks == [run for run in truth if run[0] not in loaded.damaged]
            assert hit in find_damage(connection, database).jobs
            connection.rollback()
        assert not find_damage(connection, database)


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM event_runs WHERE run_id = 2",
        "DELETE FROM event_runs WHERE job_number = 2 << 32",
        "UPDATE event_runs SET run_id = 99 WHERE run_id = 2",
        "UPDATE event_runs SET file_id = 7 WHERE job_number = 2 << 32",
        "UPDATE event_runs SET events = CAST(x'ff91' AS TEXT) WHERE run_id = 2",
    ],
)
def test_a_rebuild_leaves_a_job_with_lost_or_misplaced_runs_as_it_was(database, damage):
    before = whole_record(database, keys=True)
    execute(database, damage)
    assert with_database(database, rebuild) == 3
    assert (set_aside(database), whole_record(database, keys=True)) == ([2], before)


@pytest.mark.parametrize("change", ["tag = 'x' || tag", "result = 'stcceeded'", "opened_at = x'00'"])
def test_a_record_that_cannot_be_read_back_sets_its_job_aside(database, change):
    execute(database, f"UPDATE attempt_records SET {change} WHERE job_key LIKE '2.0-%'")
    assert damage_in(database).jobs == {2 << 32}
    assert (with_database(database, rebuild), set_aside(database)) == (3, [2])


def test_new_events_wait_beside_the_damage_and_count_once_it_is_mended(database, tmp_path):
    flip(database, 4)
    before = whole_record(database)
    JobLog("4.0").terminated(50).append_to(tmp_path / "job.log")
    import_into(database, tmp_path / "job.log")
    assert (set_aside(database), whole_record(database)) == ([4], before)
    flip(database, 4)
    import_into(database, tmp_path / "job.log")
    import_into(tmp_path / "clean.db", tmp_path / "job.log")
    assert (set_aside(database), whole_record(database)) == ([], whole_record(tmp_path / "clean.db"))


async def join(opened):
    await Maintenance(await Pipeline.open(opened), lambda: 0).join_chunks([1 << 32, 2 << 32])


async def prune(opened):
    assert await Maintenance(await Pipeline.open(opened), lambda: 0).prune(T0 + 1000) == 2


async def reconcile(opened):
    loaded = await (await Pipeline.open(opened)).histories([1 << 32, 2 << 32])
    assert loaded.keys() == {1 << 32}


@pytest.mark.parametrize("work", [join, prune, reconcile])
def test_no_upkeep_rewrites_damaged_events(database, tmp_path, work):
    import_into(database, JobLog("2.0").submit(90_000).write(tmp_path / "later.log"))
    flip(database, 2)
    before = stored(database, 2)
    with_database(database, work)
    assert (set_aside(database), stored(database, 2)) == ([2], before)
    assert damage_in(database).jobs == {2 << 32}


def test_forgetting_one_log_of_a_damaged_job_mends_nothing_and_forgetting_all_takes_it_out(
    database, tmp_path
):
    async def observe(opened):
        seen = [Observed(cluster, 0, 0, T0 + 1, queued_at=T0) for cluster in (1, 2)]
        await (await Pipeline.open(opened)).observe("ap.example.org", "<192.0.2.1:9618>", seen)

    with_database(database, observe)
    import_into(database, shutil.copy(tmp_path / "job.log", tmp_path / "copy.log"))
    flip(database, 2)
    flip(database, 3)
    before = whole_record(database)
    with_database(database, lambda opened: forget(opened, str(tmp_path / "copy.log")))
    assert (set_aside(database), whole_record(database)) == ([2, 3], before)
    with_database(database, lambda opened: forget(opened, str(tmp_path / "job.log")))
    assert (set_aside(database), damage_in(database).jobs) == ([2], {2 << 32})
    assert [row["job_id"] for row in select(database, "SELECT job_id FROM jobs")] == ["1.0", "2.0"]


def test_trying_rules_passes_over_a_damaged_job_and_says_so(database, tmp_path):
    flip(database, 2)
    (config := tmp_path / "config.toml").write_text(textwrap.dedent(rule(limit="5s")))
    tried = ledger("rules", "test", "--db", database, "--config", config, "--format", "json")
    assert {hit["job_id"] for hit in json.loads(tried.stdout)} == {"1.0", "3.0", "4.0"}
    assert "the stored events of job 2.0" in tried.stderr


def test_the_daemon_reports_damage_and_goes_on_and_the_restore_steps_work(database, tmp_path, start_daemon):
    log, backup = tmp_path / "job.log", tmp_path / "backup.db"
    ledger("backup", backup, "--db", database)
    flip(database, 2)
    flip(database, 4)
    assert finding(database)["status"] == "failure"
    daemon = start_daemon(log, database=database)
    wait_until(lambda: daemon.metric(METRIC) == 2, daemon.output)
    JobLog("4.0").terminated(50).append_to(log)
    JobLog("5.0").submit().execute(5).terminated(9).append_to(log)
    wait_until(lambda: len(daemon.rows("jobs")) == 5, daemon.output)
    assert "stored events of jobs 2.0, 4.0." in " ".join(ledger("status", "--db", database).stdout.split())
    assert "jobs 2.0, 4.0 are damaged" in ledger("show", "4.0", "--db", database).stderr
    assert daemon.stop() == 0
    assert "Traceback" not in daemon.output()

    restore(daemon.output(), backup, tmp_path / "aside")
    daemon.start()
    assert (daemon.metric(METRIC), finding(database)["status"]) == (0, "ok")
    import_into(tmp_path / "clean.db", log)
    assert whole_record(database, keys=True) == whole_record(tmp_path / "clean.db", keys=True)


@pytest.mark.parametrize("while_running", [False, True])
def test_no_rule_acts_on_a_damaged_job(tmp_path, start_daemon, while_running):
    log, start = tmp_path / "job.log", time.time() - 100
    for job_id in ("1.0", "2.0"):
        JobLog(job_id, start).submit().execute(0).image_size(99).append_to(log)
    daemon = start_daemon(log, config=rule(limit="1h", enforce=False))
    if not while_running:
        daemon.stop()
    flip(daemon.database, 1)
    if while_running:  # a reused id makes the daemon read the stored events
        JobLog("1.0", start).submit(1).execute(2).append_to(log)
    else:
        daemon.start()
    wait_until(lambda: daemon.metric(METRIC) == 1, daemon.output)
    daemon.reload(rule(limit="10s", enforce=False))
    wait_for_states(daemon, ["observed"], "2.0")
    assert [action["job_id"] for action in daemon.rows("actions")] == ["2.0"]
    assert select(daemon.database, "SELECT wall_seconds FROM jobs WHERE job_id = '1.0'") == [
        {"wall_seconds": 99}
    ]


def test_with_no_backup_the_job_is_given_up_and_comes_back_from_a_copy_of_its_log(database, tmp_path):
    before = whole_record(database, keys=True)
    flip(database, 2)
    assert "job 2.0" in give_up(finding(database)["fix"]).stdout
    assert (finding(database)["status"], len(rows("jobs", "--db", database))) == ("ok", 3)
    import_into(database, shutil.copy(tmp_path / "job.log", tmp_path / "copy.log"))
    assert whole_record(database, keys=True) == before


@pytest.mark.parametrize("column", ["resume", '"offset"', "trusted"])
def test_a_damaged_read_position_is_refused_until_it_is_given_up(database, tmp_path, start_daemon, column):
    log = tmp_path / "job.log"
    ((value,),) = execute(database, f"SELECT {column} FROM files")
    execute(database, f"UPDATE files SET {column} = ?", flipped(value, 0))
    assert f"the read position of {log}" in finding(database)["message"]
    refused = ledger("import", log, "--db", database, check=False)
    assert (refused.returncode, len(refused.stderr.splitlines())) == (1, 1)
    give_up(refused.stderr)
    JobLog("4.0").terminated(50).append_to(log)
    assert start_daemon(log, database=database).stop() == 0
    import_into(tmp_path / "clean.db", log)
    assert whole_record(database, keys=True) == whole_record(tmp_path / "clean.db", keys=True)


@pytest.mark.parametrize(
    "damage", [lambda path: flip(path, 2), lambda path: ruin_page(path, "jobs_in_order")]
)
def test_a_backup_holds_damage_only_when_asked_and_only_in_a_new_file(database, tmp_path, damage):
    good, saved = tmp_path / "good.db", tmp_path / "saved.db"
    ledger("backup", good, "--db", database)
    before = good.read_bytes()
    damage(database)
    for arguments in ([saved], [good, "--force"], [good, "--force", "--even-if-damaged"]):
        refused = ledger("backup", *arguments, "--db", database, check=False)
        assert (refused.returncode, "To restore it" in refused.stderr) == (1, True)
    assert (good.read_bytes(), saved.exists()) == (before, False)
    assert "damaged too" in ledger("backup", saved, "--even-if-damaged", "--db", database).stderr
    assert execute(saved, "SELECT * FROM event_runs") == execute(database, "SELECT * FROM event_runs")


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: ruin_page(path, "job_records"),
        lambda path: path.write_bytes(path.read_bytes()[:20_000]),
        lambda path: path.write_bytes(bytes(16) + path.read_bytes()[16:]),
    ],
)
def test_a_malformed_database_says_how_to_restore_it(database, tmp_path, start_daemon, damage):
    log, backup = tmp_path / "job.log", tmp_path / "backup.db"
    ledger("backup", backup, "--db", database)
    damage(database)
    for command in (["jobs"], ["rebuild"], ["backup", tmp_path / "copy"]):
        refused = ledger(*command, "--db", database, check=False)
        assert (refused.returncode, len(refused.stderr.splitlines())) == (1, 1)
        assert "To restore it" in refused.stderr
    assert (found := finding(database))["status"] == "failure"
    assert "To restore it" in found["message"] + found["fix"]
    daemon = start_daemon(log, database=database, wait_ready=False)
    assert (daemon.wait_exit(), "Traceback" in daemon.output()) == (1, False)
    restore(daemon.output(), backup, tmp_path / "aside")
    daemon.start()
    assert len(daemon.rows("jobs")) == 4
