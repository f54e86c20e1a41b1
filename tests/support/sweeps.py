"""Logs of jobs that have siblings."""

from tests.support.logtext import JobLog


def ran(job_id, seconds, start=0, exit_code=0, node=None, ad=None, schedd=(), **machine):
    """The log of a job that is submitted at 0. With no `seconds` it is still running."""
    log = JobLog(job_id).submit(0, *schedd)
    if node:
        log.records[-1] = log.records[-1].replace("\n...", f"\n    DAG Node: {node}\n...")
    if ad:
        log.ad(0, 0, **ad)
    log.execute(start, **machine)
    return log if seconds is None else log.terminated(start + seconds, exit_code)


def sweep(count, seconds, cluster=1, first=1, **how):
    return [ran(f"{cluster}.{proc}", seconds, **how) for proc in range(first, first + count)]


def as_one(logs):
    """An event log with all their events, in order of time."""
    whole = JobLog().header()
    records = [record for log in logs for record in log.records]
    whole.records += sorted(records, key=lambda record: record.partition(") ")[2][:19])
    return whole
