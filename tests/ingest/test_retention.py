import asyncio
import shutil
import time

from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.ingest.tidying import Tidier
from condor_ledger.store.database import open_database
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
            return await work(Tidier(await Pipeline.open(opened), lambda: 0))

    return asyncio.run(run())


def job_ids(database):
    return [row["job_id"] for row in select(database, "SELECT job_id FROM job_rows ORDER BY job_number")]


def test_only_finished_jobs_past_their_time_go_and_reading_their_log_again_does_not_undo_it(tmp_path):
    database, log = tmp_path / "db", tmp_path / "job.log"
    kept = [JobLog("2.0").submit().execute(5), finished("3.0", T0 + DAY), finished("4.0", T0 + DAY)]
    log.write_text("".join(job.text for job in [finished("1.0"), finished("4.0"), *kept]))
    import_into(database, log)
    assert tidy(database, lambda tidier: tidier.prune(T0 + 1000)) == 2

    (tmp_path / "kept.log").write_text("".join(job.text for job in kept))
    import_into(tmp_path / "expected", tmp_path / "kept.log")
    import_into(database, shutil.copy(log, tmp_path / "copy.log"))
    ledger("rebuild", "--db", database)
    assert whole_record(database) == whole_record(tmp_path / "expected")

    import_into(database, finished("1.0", T0 + 2 * DAY).write(tmp_path / "reused.log"))
    assert job_ids(database) == ["1.0", "2.0", "3.0", "4.0"]


def test_the_space_goes_back_to_the_file_system(tmp_path):
    (tmp_path / "job.log").write_text("".join(finished(f"{n}.0").text for n in range(1, 2001)))
    import_into(tmp_path / "db", tmp_path / "job.log")
    before = (tmp_path / "db").stat().st_size
    assert tidy(tmp_path / "db", lambda tidier: tidier.prune(T0 + DAY)) == 2000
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
    tidy(database, lambda tidier: tidier.join_runs([1 << 32]))
    ledger("rebuild", "--db", database)
    assert select(database, "SELECT count(*) AS runs FROM event_runs") == [{"runs": 1}]
    assert whole_record(database, keys=True) == before
