"""Filling ledgers, mirroring them in this process, and comparing the two sides."""

import asyncio
import json
from datetime import UTC, datetime

from condor_ledger.config import convert
from condor_ledger.mirror.replicator import Mirror
from condor_ledger.mirror.settings import MirrorSettings
from condor_ledger.rules.decisions import Action
from condor_ledger.store import mirror_queue
from condor_ledger.store.audit import save_actions
from condor_ledger.store.database import open_database
from tests.support.logtext import JobLog
from tests.support.postgres import query
from tests.support.record import import_into, select

VIEWS = ("jobs", "attempts", "checkpoints", "actions")


def write_jobs(log, clusters, schedd="ap1", tier="Low"):
    for cluster in clusters:
        job = JobLog(f"{cluster}.0").submit(0, schedd)
        job.ad(0, 0, GlobalJobId=f"{schedd}#{cluster}.0#1790000000", TIER=tier, Rank=cluster)
        job.execute(10).checkpointed(20).evicted(30).execute(100, "wn2").terminated(200).append_to(log)
    return log


def ledger_with(directory, name, clusters, **how):
    database = directory / f"{name}.db"
    import_into(database, write_jobs(directory / f"{name}.log", clusters, name, **how))
    return database


def with_database(path, work):
    async def run():
        async with open_database(path, "test", scratch=True) as database:
            return await work(database)

    return asyncio.run(run())


def commit(path, statements):
    with_database(path, lambda database: database.commit(statements))


def act_on(path, job_id, state="pending", explanation="runaway: too long"):
    job, *_ = select(path, "SELECT job_key FROM jobs WHERE job_id = ? ORDER BY submitted_at", job_id)
    names = (job["job_key"], None, "ap1", job_id, None, "alice")
    commit(
        path, [save_actions([Action(1, *names, "runaway", "1", "hold", state, explanation, 1790000050.5)])]
    )


def sync(path, url, host="ap1", **settings):
    async def send_all(database):
        await mirror_queue.start_tracking(database, host)
        mirror = Mirror(database, convert({"url": url, **settings}, MirrorSettings), host)
        try:
            while await mirror.step():
                pass
        finally:
            await mirror.close()
        return mirror

    return with_database(path, send_all)


def prunable(path):
    rows = select(path, f"SELECT cluster FROM job_records AS job WHERE {mirror_queue.NOT_WAITING_FOR_MIRROR}")
    return {row["cluster"] for row in rows}


def _comparable(name, value):
    if isinstance(value, datetime):
        return value.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    if name in ("hosts", "attributes", "inferred", "machine") and isinstance(value, str):
        return json.loads(value)
    return value


def _in_order(rows):
    rows = [{k: _comparable(k, v) for k, v in row.items() if not k.startswith("ledger_")} for row in rows]
    keys = ("job_key", "attempt_key", "taken_at", "action_id")
    return sorted(rows, key=lambda row: [str(row.get(key)) for key in keys])


def local(path):
    return {view: _in_order(select(path, f"SELECT * FROM {view}")) for view in VIEWS}


def mirrored(path, url):
    (state,) = select(path, "SELECT ledger_id FROM mirror_state")
    sql = "SELECT * FROM {} WHERE ledger_id = %(ledger_id)s"
    return {view: _in_order(query(url, sql.format(view), state)) for view in VIEWS}
