"""Which jobs belong to a DAG."""

from condor_ledger.reports.sql import Sql


def is_in_dag(name: str) -> Sql:
    """A condition on `job`. The name is the id of a DAGMan job, or the name of its DAG file."""
    name = name.strip()
    if (cluster := name.removesuffix(".0")).isdecimal():
        return Sql("job.dag_job_id = ?", [f"{cluster.lstrip('0')}.0"])
    return Sql(
        "job.dag_job_id IS NOT NULL AND job.batch_name > ? AND job.batch_name < ?", [f"{name}+", f"{name},"]
    )
