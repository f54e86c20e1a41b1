"""Folding in other processes leaves the database that the pipeline alone would leave."""

import asyncio
import random
import sqlite3
from contextlib import closing

import pytest

from condor_ledger.ingest import fold_worker, importer, parallel_fold, rebuild
from condor_ledger.ingest.parallel_fold import ParallelFold
from condor_ledger.ingest.pipeline import Pipeline
from tests.ingest.test_properties import any_files, record_of
from tests.record.feeding import LONG_AFTER, RESTART, File, at_once, feed, in_pieces, keep_up
from tests.support.logtext import T0, JobLog
from tests.support.paths import RECORDINGS
from tests.support.record import events_of, import_into, select, whole_record

LOGS = RECORDINGS / "scenarios", RECORDINGS / "rotation-text"


@pytest.fixture
def taken(monkeypatch):
    """The job numbers that workers have folded. They are used however few the jobs are."""
    numbers, save = [], Pipeline.save_folded
    monkeypatch.setattr(parallel_fold, "_WORTHWHILE_JOBS", 1)
    monkeypatch.setattr(parallel_fold, "_WORTHWHILE_LIVE_JOBS", 1)
    monkeypatch.setattr(parallel_fold, "_JOBS_PER_ORDER", 3)
    monkeypatch.setattr(parallel_fold, "usable_cores", lambda: 2)
    monkeypatch.setattr(importer, "_BYTES_FOR_WORKERS", 0)
    monkeypatch.setattr(Pipeline, "save_folded", lambda *given: numbers.extend(given[1]) or save(*given))
    return numbers


@pytest.fixture
def workers_in_this_process(monkeypatch):
    def ask(workers, order):
        return fold_worker.fill(parallel_fold.pickle.loads(order))

    monkeypatch.setattr(parallel_fold._FoldWorkers, "start", lambda workers: None)
    monkeypatch.setattr(parallel_fold._FoldWorkers, "_ask", ask)


def on_one_core(function, *arguments, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parallel_fold, "usable_cores", lambda: 1)
        return function(*arguments, **options)


def stored(database):
    """With the private columns, and whatever the schedds' numbers are."""
    jobs = "job_records JOIN schedds USING (schedd_id)"
    tables = (
        jobs,
        "attempt_records",
        "merged_jobs",
        "stale",
        "files",
        "counters",
        "event_runs",
        "event_totals",
    )
    with closing(sqlite3.connect(database)) as db:
        db.row_factory = sqlite3.Row
        rows = ([dict(row) | {"schedd_id": 0} for row in db.execute(f"SELECT * FROM {t}")] for t in tables)
        return [sorted(map(repr, own)) for own in rows]


async def take_in(database, steps, chance):
    async with ParallelFold(await Pipeline.open(database)) as folding:
        for step in steps:
            for batch in step if step != RESTART else ():
                await folding.add(batch, is_large=chance.random() < 0.8)
            await folding.end_group()
        await folding.fold_stale()


def test_any_import_and_rebuild_give_the_same_record(tmp_path, taken, workers_in_this_process):
    for seed in range(15):
        chance, folder = random.Random(seed), tmp_path / str(seed)
        files = any_files(chance)
        steps = in_pieces(chance, files)
        keep_up(folder / "parallel", take_in, steps, chance)
        assert record_of(folder / "parallel") == record_of(feed(folder / "plain", at_once(files))), seed
        # A stopped daemon has yet to count some endings.
        one, other = (feed(folder / name, steps[:8], daemon=True, settle=False) for name in ("one", "other"))
        on_one_core(keep_up, one, rebuild.rebuild)
        keep_up(other, rebuild.rebuild)
        assert stored(other) == stored(one), seed
    assert len(taken) > 30


async def restart(database):
    """The same catalog serves both, so that their jobs are equal only if they refer to its chains."""
    plain, parallel = [await Pipeline.open(database, lambda: LONG_AFTER) for _ in range(2)]
    parallel.catalog, told = plain.catalog, {plain: [], parallel: []}
    for pipeline, jobs in told.items():
        pipeline.listeners = [lambda changed, removed, jobs=jobs: jobs.extend(changed)]
    await parallel_fold.load_live_jobs(parallel)
    await plain.load_live_jobs()
    assert (parallel.live, parallel._unsettled) == (plain.live, plain._unsettled)
    assert told[parallel] == told[plain]
    assert all(job.running is None or job.running is job.attempts[-1] for job in told[parallel])


def test_any_restart_has_the_same_jobs_in_memory(tmp_path, taken, workers_in_this_process, monkeypatch):
    loaded, load = [], parallel_fold.load_histories
    monkeypatch.setattr(
        parallel_fold, "load_histories", lambda *given: loaded.extend(load(*given)) or load(*given)
    )
    for seed in range(30):
        chance = random.Random(seed)
        steps = in_pieces(chance, any_files(chance))[:6]
        keep_up(feed(tmp_path / str(seed), steps, daemon=True, settle=False), restart)
    assert len(loaded) > 10


@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo"])
def test_real_workers_import_and_rebuild_real_logs_alike(tmp_path, taken, monkeypatch, zone, caplog):
    monkeypatch.setenv("TZ", zone)
    expected = on_one_core(import_into, tmp_path / "plain", *LOGS)
    assert not taken
    assert import_into(tmp_path / "parallel", *LOGS) == expected
    assert stored(tmp_path / "parallel") == stored(tmp_path / "plain")
    imported = len(taken)
    keep_up(tmp_path / "parallel", rebuild.rebuild)
    assert stored(tmp_path / "parallel") == stored(tmp_path / "plain")
    assert 0 < imported < len(taken)
    assert "has failed" not in caplog.text


def test_an_edited_log_and_a_pruned_job_count_as_on_one_core(tmp_path, taken, workers_in_this_process):
    logs = [JobLog(f"{n}.0").submit().execute(10).terminated(20) for n in range(1, 6)]

    def import_twice(database):
        (tmp_path / "log").write_text("".join(log.text for log in logs[:4]))
        import_into(database, tmp_path / "log")
        with closing(sqlite3.connect(database)) as db, db:
            db.execute("INSERT INTO pruned VALUES (?, ?)", (5 << 32, T0 + 10))
        (tmp_path / "log").write_text("".join(log.text for log in logs[1:]))
        import_into(database, tmp_path / "log")
        return select(database, "SELECT events FROM files"), stored(database)[:2], stored(database)[-2:]

    assert (found := import_twice(tmp_path / "parallel")) == on_one_core(import_twice, tmp_path / "plain")
    assert found[0] == [{"events": 12}, {"events": 3}]
    assert taken


def test_the_work_of_workers_that_die_is_done_without_them(tmp_path, taken, monkeypatch, caplog):
    monkeypatch.setattr(parallel_fold, "_SERVE", "import sys; sys.stdin.buffer.read(1)")
    assert import_into(tmp_path / "parallel", *LOGS) == on_one_core(import_into, tmp_path / "plain", *LOGS)
    assert whole_record(tmp_path / "parallel", keys=True) == whole_record(tmp_path / "plain", keys=True)
    assert caplog.text.count("has failed") == 1


@pytest.mark.parametrize(("groups", "kept"), [(1, 0), (2, 2), (3, 2)])
def test_an_interrupted_import_keeps_no_position_without_its_rows(
    tmp_path, taken, workers_in_this_process, monkeypatch, groups, kept
):
    monkeypatch.setattr(parallel_fold, "_GROUPS_PER_COMMIT", 2)

    async def interrupted(database):
        async with ParallelFold(await Pipeline.open(database)) as folding:
            for number in range(1, groups + 1):
                log = File(f"/log{number}", events_of(JobLog(f"{number}.0").submit()))
                await folding.add(log.batch(), is_large=True)
                await folding.end_group()
            raise asyncio.CancelledError

    with pytest.raises(asyncio.CancelledError):
        keep_up(tmp_path / "db", interrupted)
    for table in ("files", "event_runs", "job_records"):
        assert len(select(tmp_path / "db", f"SELECT * FROM {table}")) == kept
