"""The commands that answer from the record: show, jobs, attempts and actions."""

import sqlite3
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

import click

from condor_ledger.cli.options import filter_options, query_options
from condor_ledger.cli.output import lists
from condor_ledger.cli.output.json_csv import write_json, write_rows
from condor_ledger.cli.output.screen import Screen
from condor_ledger.cli.output.story import write_cluster_summary, write_story
from condor_ledger.cli.remote import only_owner
from condor_ledger.errors import LedgerError
from condor_ledger.locations import hidden_by
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.job_details import JobDetails
from condor_ledger.reports.job_names import parse_job_name
from condor_ledger.reports.lists import list_actions, list_attempts, list_jobs
from condor_ledger.reports.over_limit import OverLimitRow, of_job
from condor_ledger.reports.overview import daemon_is_running
from condor_ledger.reports.sql import Row
from condor_ledger.reports.story import AmbiguousJob, NoSuchJob, find_jobs, read_stories
from condor_ledger.store.reader import path_of
from condor_ledger.store.rows import ActionRow, AttemptRow, JobRow

_MOST_STORIES = 5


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

    JOB is 12.0, a cluster, a GlobalJobId or a job_key. Repeat a filter to allow several values.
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

    JOB is 12.0, a cluster, a GlobalJobId or a job_key. Repeat a filter to allow several values.
    """
    rows = list_attempts(db, Filters.at(time.time(), **given))
    _print_list(db, AttemptRow, rows, output_format, lists.write_attempts, "attempts")


@click.command()
@filter_options("actions")
@query_options
def actions(db: sqlite3.Connection, output_format: str, **given: Any) -> None:
    """List what rules decided, and what came of it.

    JOB is 12.0, a cluster, a GlobalJobId or a job_key. Repeat a filter to allow several values.
    """
    rows = list_actions(db, Filters.at(time.time(), **given))
    _print_list(db, ActionRow, rows, output_format, lists.write_actions, "actions")


@click.command()
@click.argument("job")
@click.option("--all", "in_full", is_flag=True, help="Tell every attempt, and every job of a cluster.")
@query_options
def show(db: sqlite3.Connection, output_format: str, job: str, in_full: bool) -> None:
    """Tell one job's story, attempt by attempt.

    JOB is 12.0, a GlobalJobId, a job_key, or 12 for each job of the cluster.
    """
    name = parse_job_name(job)
    try:
        found = find_jobs(db, name, only_owner())
    except AmbiguousJob as ambiguity:
        lists.write_candidates(Screen(sys.stderr), ambiguity.candidates, JobDetails(db))
        example = ambiguity.candidates[-1].job_key
        raise LedgerError(f"{ambiguity}; pick one by its job_key, as in `show {example}`") from None
    except NoSuchJob as missing:
        if system := hidden_by(path_of(db)):
            raise NoSuchJob(
                f"{missing}. That is your own record; for this host's, add --db {system}"
            ) from None
        raise
    stories, screen = read_stories(db, found), Screen(sys.stdout)
    if output_format == "json":
        write_json(story.as_public() for story in stories)
    elif output_format == "csv":
        write_rows(output_format, AttemptRow, (attempt for story in stories for attempt in story.attempts))
    elif len(found) > _MOST_STORIES and not in_full:
        write_cluster_summary(screen, name.id, found, JobDetails(db))
    else:
        now = time.time()
        is_followed = daemon_is_running(db, now)
        for index, story in enumerate(stories):
            if index:
                screen.write(f"\n{'-' * screen.width}")
                screen.write()
            over_limit = of_job(db, story.job.job_key, now) if is_followed else []
            write_story(screen, story, over_limit, in_full=in_full)
