import asyncio
import shutil
import time

import pytest

from condor_ledger.ingest.maintenance import Maintenance
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.store import event_chunks, pruning
from condor_ledger.store.database import open_database
from tests.mirror.ledgers import act_on, commit, with_database
from tests.support.ledger import ledger
from tests.support.logtext import T0, JobLog
from tests.support.record import import_into, integrity_of, select, whole_record
from tests.support.waiting import wait_until

DAY = 86400


def finished(job_id, start=T0):
    return JobLog(job_id, start).submit().execute(5, f"wn{job_id}").evicted(50).execute(60).terminated(99)


def tidy(database, work):
    async def run():
        async with open_database(database, "test") as opened:
            return await work(Maintenance(await Pipeline.open(opened), lambda: 0))

    return asyncio.run(run())


def job_ids(database):
    return [row["job_id"] for row in select(database, "SELECT job_id FROM job_rows ORDER BY job_number")]


def test_only_finished_jobs_past_their_time_go_and_reading_their_log_again_does_not_undo_it(tmp_path):
    database, log = tmp_path / "db", tmp_path / "job.log"
    kept = [JobLog("2.0").submit().execute(5), finished("3.0", T0 + DAY), finished("4.0", T0 + DAY)]
    log.write_text("".join(job.text for job in [finished("1.0"), finished("4.0"), *kept]))
    import_into(database, log)
    assert tidy(database, lambda maintenance: maintenance.prune(T0 + 1000)) == 2

    (tmp_path / "kept.log").write_text("".join(job.text for job in kept))
    import_into(tmp_path / "expected", tmp_path / "kept.log")
    import_into(database, shutil.copy(log, tmp_path / "copy.log"))
    ledger("rebuild", "--db", database)
    assert whole_record(database) == whole_record(tmp_path / "expected")

    import_into(database, finished("1.0", T0 + 2 * DAY).write(tmp_path / "reused.log"))
    assert job_ids(database) == ["1.0", "2.0", "3.0", "4.0"]


def test_the_space_goes_back_to_the_file_system(tmp_path, monkeypatch):
    monkeypatch.setattr(pruning, "_PAGES_PER_STEP", 10)
    (tmp_path / "job.log").write_text("".join(finished(f"{n}.0").text for n in range(1, 2001)))
    import_into(tmp_path / "db", tmp_path / "job.log")
    before = (tmp_path / "db").stat().st_size
    assert tidy(tmp_path / "db", lambda maintenance: maintenance.prune(T0 + DAY)) == 2000
    assert (tmp_path / "db").stat().st_size < before / 5
    assert integrity_of(tmp_path / "db") == "ok"


def test_the_daemon_prunes_only_when_told_to_and_the_counters_stay(tmp_path, start_daemon):
    (tmp_path / "job.log").write_text(
        finished("1.0", time.time() - 9 * DAY).text + finished("2.0", time.time() - DAY).text
    )
    daemon = start_daemon(tmp_path / "job.log", config="")
    assert job_ids(daemon.database) == ["1.0", "2.0"]
    daemon.reload('[retention]\nkeep = "7d"')
    wait_until(lambda: job_ids(daemon.database) == ["2.0"], "the old job to be pruned")
    assert daemon.metric("condor_ledger_attempts_total") == 4


def test_events_read_one_by_one_are_joined_and_give_the_same_record(tmp_path):
    database, log = tmp_path / "db", tmp_path / "job.log"
    for record in finished("1.0").records:
        with log.open("a") as file:
            file.write(record)
        import_into(database, log)
    before = whole_record(database, keys=True)
    tidy(database, lambda maintenance: maintenance.join_chunks([1 << 32]))
    ledger("rebuild", "--db", database)
    assert select(database, "SELECT count(*) AS runs FROM event_runs") == [{"runs": 1}]
    assert whole_record(database, keys=True) == before


@pytest.mark.parametrize("reused", [False, True])
def test_a_job_that_comes_to_be_needed_just_before_the_commit_stays_whole(tmp_path, reused):
    database, log = tmp_path / "db", tmp_path / "job.log"
    log.write_text(finished("1.0").text + finished("1.0", T0 + 2 * DAY).text * reused)
    import_into(database, log)
    act_on(database, "1.0", "done")
    before = whole_record(database, keys=True)
    import_into(database, finished("2.0").write(tmp_path / "other.log"))

    async def prune_beside_an_action(opened):
        plain_commit = opened.commit

        async def overtaken(statements):
            await plain_commit([("UPDATE action_records SET state = 'pending'", [()])])
            await plain_commit(statements)

        opened.commit = overtaken
        return await Maintenance(await Pipeline.open(opened), lambda: 0).prune(T0 + DAY)

    assert with_database(database, prune_beside_an_action) == 1
    assert whole_record(database, keys=True) == before
    assert select(database, "SELECT state FROM actions") == [{"state": "pending"}]
    assert select(database, "SELECT job_number FROM pruned") == [{"job_number": 2 << 32}]
    assert len(select(database, "SELECT 1 FROM event_runs")) == 1
    ledger("rebuild", "--db", database)
    assert whole_record(database, keys=True) == before


def test_a_job_that_an_interrupted_rebuild_has_yet_to_correct_stays(tmp_path):
    import_into(database := tmp_path / "db", finished("1.0").write(tmp_path / "job.log"))
    commit(database, [event_chunks.mark_stale()])
    assert tidy(database, lambda maintenance: maintenance.prune(T0 + DAY)) == 0


def test_a_new_retention_stops_a_pruning_under_way(tmp_path, monkeypatch):
    monkeypatch.setattr(pruning, "_JOBS_PER_STEP", 1)
    (tmp_path / "job.log").write_text(finished("1.0").text + finished("2.0").text)
    import_into(tmp_path / "db", tmp_path / "job.log")

    async def reload_after_one_step(opened):
        maintenance = Maintenance(pipeline := await Pipeline.open(opened), lambda: 0)
        pipeline.note_pruned = lambda *_: maintenance.configure(365 * DAY)
        await maintenance.prune(T0 + DAY)

    with_database(tmp_path / "db", reload_after_one_step)
    assert job_ids(tmp_path / "db") == ["2.0"]


def test_a_damaged_row_met_in_pruning_does_not_end_the_daemon(tmp_path, start_daemon):
    database, log, now = tmp_path / "db", tmp_path / "job.log", time.time()
    log.write_text(finished("1.0", now - 9 * DAY).text + finished("1.0", now - DAY).text)
    import_into(database, log)
    commit(database, [("UPDATE event_runs SET events = x'c1'", [()])])
    (live := tmp_path / "live.log").touch()
    daemon = start_daemon(live, config='[retention]\nkeep = "7d"', database=database)
    wait_until(lambda: "the stored events of job 1.0" in daemon.output(), daemon.output)
    finished("2.0", now - 200).append_to(live)
    wait_until(lambda: job_ids(database) == ["1.0", "1.0", "2.0"], daemon.output)
    assert daemon.stop() == 0


def test_a_live_job_that_reuses_a_pruned_id_goes_on_and_the_old_one_stays_away(tmp_path, start_daemon):
    (logs := tmp_path / "logs").mkdir()
    log, old = logs / "job.log", finished("1.0", time.time() - 9 * DAY)
    live = JobLog("1.0", time.time() - 300).submit().execute(5).append_to(old.write(log))
    daemon = start_daemon(logs, config="")
    _, kept = select(daemon.database, "SELECT job_key FROM jobs ORDER BY submitted_at")
    daemon.reload('[retention]\nkeep = "7d"')
    wait_until(lambda: "pruned 1 jobs" in daemon.output(), daemon.output)

    live.evicted(50).execute(60).append_to(log)
    (logs / "copy.log").write_text(old.text + JobLog("2.0", time.time()).submit().text)
    wait_until(lambda: "2.0" in job_ids(daemon.database), "the copy to be read")
    live.terminated(99).append_to(log)
    wait_until(lambda: daemon.metric("condor_ledger_attempts_total") == 4, daemon.output)
    assert daemon.stop() == 0
    sql = "SELECT job_key, state, attempts FROM jobs WHERE job_id = '1.0'"
    assert select(daemon.database, sql) == [{**kept, "state": "completed", "attempts": 2}]
    ledger("rebuild", "--db", daemon.database)
    assert select(daemon.database, sql) == [{**kept, "state": "completed", "attempts": 2}]
