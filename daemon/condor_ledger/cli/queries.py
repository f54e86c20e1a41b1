"""The commands that answer from the record with a list: jobs, attempts and actions."""

import sqlite3
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

import click

from condor_ledger.cli.options import filter_options, query_options
from condor_ledger.cli.output import lists
from condor_ledger.cli.output.json_csv import write_rows
from condor_ledger.cli.output.screen import Screen
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.job_details import JobDetails
from condor_ledger.reports.lists import list_actions, list_attempts, list_jobs
from condor_ledger.reports.over_limit import OverLimitRow
from condor_ledger.reports.sql import Row
from condor_ledger.store.rows import ActionRow, AttemptRow, JobRow


def _print_list(
    db: sqlite3.Connection,
    row_type: type[Row],
    rows: Iterable[Row],
    output_format: str,
    write_table: Callable[[Screen, Iterable[Row], JobDetails], int],
    plural: str,
) -> None:
    if output_format != "table":
        write_rows(output_format, row_type, rows)
    elif not write_table(Screen(sys.stdout), rows, JobDetails(db)):
        click.echo(f"No {plural} match.", err=True)


@click.command()
@filter_options("jobs")
@click.option("--over-limit", is_flag=True, help="Only jobs that are past a rule's limit, with the rule.")
@query_options
def jobs(db: sqlite3.Connection, output_format: str, over_limit: bool, **given: Any) -> None:
    """List jobs, with their attempts and time lost.

    JOB is 12.0, a cluster, a GlobalJobId, a job_key, or the name of a DAG node, a batch or a DAG.
    Repeat a filter to allow several values.
    --host, --outcome and --cause select the jobs that have such an attempt; --result is the job's own.
    """
    if over_limit:
        from condor_ledger.cli.rules import find_over_limit  # keeps the plain list quick

        config_path = click.get_current_context().params["config_path"]
        rows = find_over_limit(db, Filters.at(time.time(), **given), config_path)
        _print_list(db, OverLimitRow, rows, output_format, lists.write_over_limit, "jobs over a limit")
        return
    listed = list_jobs(db, Filters.at(time.time(), **given))
    _print_list(db, JobRow, listed, output_format, lists.write_jobs, "jobs")


@click.command()
@filter_options("jobs")
@query_options
def attempts(db: sqlite3.Connection, output_format: str, **given: Any) -> None:
    """List attempts: where each ran and how it ended.

    JOB is 12.0, a cluster, a GlobalJobId, a job_key, or the name of a DAG node, a batch or a DAG.
    Repeat a filter to allow several values.
    """
    rows = list_attempts(db, Filters.at(time.time(), **given))
    _print_list(db, AttemptRow, rows, output_format, lists.write_attempts, "attempts")


@click.command()
@filter_options("actions")
@query_options
def actions(db: sqlite3.Connection, output_format: str, **given: Any) -> None:
    """List what rules decided, and what came of it.

    JOB is 12.0, a cluster, a GlobalJobId, a job_key, or the name of a DAG node, a batch or a DAG.
    Repeat a filter to allow several values.
    """
    rows = list_actions(db, Filters.at(time.time(), **given))
    _print_list(db, ActionRow, rows, output_format, lists.write_actions, "actions")
