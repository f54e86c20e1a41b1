import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from condor_ledger.ingest.rebuild import forget, rebuild
from condor_ledger.mirror.batches import MOST_CHARACTERS
from condor_ledger.mirror.replicator import Mirror, open_mirror
from condor_ledger.mirror.settings import MirrorError, MirrorSettings
from condor_ledger.store import mirror_queue
from tests.mirror.ledgers import (
    VIEWS,
    act_on,
    commit,
    ledger_with,
    local,
    mirrored,
    prunable,
    sync,
    with_database,
    write_jobs,
)
from tests.support.logtext import JobLog
from tests.support.postgres import query
from tests.support.record import import_into, select

pytestmark = pytest.mark.slow


@pytest.fixture
def ledger(tmp_path, url):
    path = ledger_with(tmp_path, "ap1", [1, 2, 3])
    act_on(path, "1.0")
    sync(path, url)
    return path


def test_the_views_have_the_same_columns_with_proper_types(ledger, url):
    assert all(local(ledger).values())
    assert mirrored(ledger, url) == local(ledger)
    for view in VIEWS:
        names = list(select(ledger, f"SELECT * FROM {view}")[0])
        theirs = list(query(url, f"SELECT * FROM {view}")[0])
        assert [name for name in theirs if name not in ("ledger_id", "ledger_host")] == names
        assert len(theirs) == len(names) + 2
    sql = (
        "SELECT concat_ws(',', pg_typeof(executed), pg_typeof(ended_at), pg_typeof(machine)) t FROM attempts"
    )
    assert query(url, sql)[0]["t"] == "boolean,timestamp with time zone,jsonb"


def test_two_ledgers_create_the_mirror_at_once(tmp_path, url):
    paths = [ledger_with(tmp_path, name, [1, 2]) for name in ("ap1", "ap2")]
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda path: sync(path, url, path.stem), paths))
    assert [mirrored(path, url) for path in paths] == [local(path) for path in paths]


def test_corrections_renames_and_rebuilds_follow(ledger, url, tmp_path):
    import_into(ledger, JobLog("9.0").submit(0, "ap1").execute(5).write(tmp_path / "late.log"))
    sync(ledger, url)
    assert mirrored(ledger, url) == local(ledger)
    JobLog("9.0").terminated(50).append_to(tmp_path / "late.log")
    import_into(ledger, tmp_path / "late.log")
    act_on(ledger, "1.0", "done")
    assert sync(ledger, url).sent == 2
    rename = (
        "INSERT OR REPLACE INTO schedds SELECT schedd_id, name, alias, address, trusted, 'new' FROM schedds"
    )
    commit(ledger, [(rename, [()])])
    sync(ledger, url)
    assert query(url, "SELECT DISTINCT schedd FROM attempts") == [{"schedd": "new"}]
    with_database(ledger, rebuild)
    assert sync(ledger, url).fills == 0
    assert mirrored(ledger, url) == local(ledger)


@pytest.mark.parametrize("tracking", [True, False])
def test_forgotten_jobs_leave_and_pruned_jobs_stay(ledger, url, tmp_path, tracking):
    before = local(ledger)
    import_into(ledger, write_jobs(tmp_path / "wrong.log", [7]))
    sync(ledger, url)
    if not tracking:
        with_database(ledger, lambda database: open_mirror(database, None))
    tables = ("attempt_records", "job_records", "action_records")
    pruning = [(f"DELETE FROM {table} WHERE job_key LIKE '1.0-%'", [()]) for table in tables]
    commit(ledger, mirror_queue.without_mirroring(pruning))
    assert select(ledger, "SELECT * FROM mirror_queue") == []
    with_database(ledger, lambda database: forget(database, str(tmp_path / "wrong.log")))
    assert bool(select(ledger, "SELECT * FROM mirror_queue")) == tracking
    sync(ledger, url)
    assert mirrored(ledger, url) == before


def test_only_what_is_mirrored_may_be_pruned(tmp_path, url):
    path = ledger_with(tmp_path, "ap1", [1, 2])
    assert select(path, "SELECT * FROM sqlite_master WHERE type = 'trigger' AND name LIKE 'mirror%'") == []
    assert prunable(path) == {1, 2}
    with_database(path, lambda database: mirror_queue.start_tracking(database, "ap1"))
    assert prunable(path) == set()
    sync(path, url)
    act_on(path, "1.0")
    import_into(path, write_jobs(tmp_path / "ap1.log", [3]))
    assert prunable(path) == {2}
    sync(path, url)
    assert prunable(path) == {1, 2, 3}
    commit(path, mirror_queue.start_fill())
    assert prunable(path) == set()
    with_database(path, lambda database: open_mirror(database, None))
    assert prunable(path) == {1, 2, 3}


@pytest.mark.parametrize(
    "damage",
    [
        "TRUNCATE ledger_attempts",
        "TRUNCATE ledgers, ledger_jobs, ledger_actions",
        "DELETE FROM ledger_jobs",
        "DROP TABLE ledger_checkpoints CASCADE",
        "DROP TABLE ledger_format",
        "DROP VIEW jobs",
        "DROP SCHEMA public CASCADE; CREATE SCHEMA public",
    ],
)
def test_an_emptied_mirror_refills(ledger, url, damage):
    query(url, damage)
    sync(ledger, url)
    assert mirrored(ledger, url) == local(ledger)


def test_a_mirror_restored_to_an_older_state_catches_up(ledger, url, postgres, tmp_path):
    name = url.rpartition("/")[2]
    query(postgres.url(), f"CREATE DATABASE {name}_old TEMPLATE {name}")
    import_into(ledger, write_jobs(tmp_path / "new.log", [8]))
    with_database(ledger, lambda database: forget(database, str(tmp_path / "ap1.log")))
    sync(ledger, url)
    sync(ledger, f"{url}_old")
    assert mirrored(ledger, f"{url}_old") == local(ledger)


def test_a_ledger_restored_from_its_backup_goes_on(ledger, url, tmp_path):
    backup = shutil.copy(ledger, tmp_path / "backup.db")
    act_on(ledger, "1.0", "done")
    import_into(ledger, write_jobs(tmp_path / "ap1.log", [4]))
    sync(ledger, url)
    assert sync(backup, url).fills == 1
    assert len(mirrored(backup, url)["jobs"]) == 4
    import_into(backup, tmp_path / "ap1.log")
    sync(backup, url)
    assert mirrored(backup, url) == local(backup)


def test_a_copy_on_another_host_must_say_what_it_is(ledger, url, tmp_path):
    copy, moved = (shutil.copy(ledger, tmp_path / name) for name in ("copy.db", "moved.db"))
    act_on(copy, "1.0", "failed")
    with pytest.raises(MirrorError, match='copied_from = "ap1"'):
        sync(copy, url, "ap2")
    sync(copy, url, "ap2", copied_from="ap1")
    assert mirrored(copy, url) == local(copy) != local(ledger) == mirrored(ledger, url)
    sync(moved, url, "ap3", moved_from="ap1")
    with pytest.raises(MirrorError, match="belong to the host ap3"):
        sync(ledger, url)


def test_a_newer_or_foreign_database_is_left_alone(ledger, url, postgres):
    query(url, "UPDATE ledger_format SET version = 99")
    with pytest.raises(MirrorError, match="newer condor-ledger"):
        sync(ledger, url)
    query(foreign := postgres.new_database(), "CREATE VIEW jobs AS SELECT 1 AS mine")
    with pytest.raises(MirrorError, match="already has jobs"):
        sync(ledger, foreign)
    assert query(foreign, "SELECT * FROM jobs") == [{"mine": 1}]


def test_awkward_values_do_not_block_the_queue(ledger, url):
    act_on(ledger, "1.0", explanation="a\0b" + "x" * 3_000_000)
    update = "UPDATE job_records SET {} WHERE cluster = {}"
    awkward = "attributes = ?, global_job_id = hex(randomblob(9000)), owner = CAST(x'ff' AS TEXT)"
    commit(
        ledger,
        [(update.format("exit_code = 1e30", 2), [()]), (update.format(awkward, 3), [('{"A":"\\u0000"}',)])],
    )
    assert sync(ledger, url).backlog == mirror_queue.MirrorBacklog(refused=1)
    assert prunable(ledger) == {1, 3}
    rows = mirrored(ledger, url)
    assert rows["jobs"][2]["attributes"] == {"A": "\ufffd"}
    assert rows["actions"][0]["explanation"] == "a\ufffdb".ljust(MOST_CHARACTERS - 1, "x") + "…"


def test_a_merged_job_leaves_and_its_attempts_and_actions_go_to_the_other(tmp_path, url):
    path, days = tmp_path / "db", 3 * 86400
    first = JobLog().submit().execute(5).terminated(9)
    second = JobLog().execute(days).terminated(days + 5)
    import_into(path, first.write(tmp_path / "first.log"), second.write(tmp_path / "second.log"))
    act_on(path, "1.0", "done")
    sync(path, url)
    assert len(mirrored(path, url)["jobs"]) == 2
    (tmp_path / "whole.log").write_text(first.text + second.text)
    import_into(path, tmp_path / "whole.log")
    sync(path, url)
    assert mirrored(path, url) == local(path)
    (job,) = query(url, "SELECT job_key FROM jobs")
    assert query(url, "SELECT job_key FROM attempts UNION ALL SELECT job_key FROM actions") == [job] * 3


def test_a_running_job_counts_on_only_while_its_log_is_alive(tmp_path, url):
    path, now = tmp_path / "ledger.db", int(time.time())
    import_into(
        path, JobLog(start=now - 3 * 86400).submit().execute(0).image_size(60).write(tmp_path / "log")
    )

    async def walls(database):
        await mirror_queue.start_tracking(database, "ap1")
        mirror, found = Mirror(database, MirrorSettings(url), "ap1"), []
        for change in (f"followed_since = {now}", f"last_at = {now}", "followed_since = NULL"):
            await database.commit([(f"UPDATE files SET {change}", [()])])
            await mirror.recount()
            while await mirror.step():
                pass
            found.append(query(url, "SELECT wall_seconds FROM jobs")[0]["wall_seconds"])
        await mirror.close()
        return found

    assert with_database(path, walls) == [60, pytest.approx(3 * 86400, abs=600), 60]
