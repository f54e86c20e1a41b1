"""The command that tells a job's story. To keep that quick, what sums up many jobs is imported late."""

import functools
import sqlite3
import sys
import time
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from condor_ledger import locations
from condor_ledger.cli.names import as_job_name, taking_logs_as_names
from condor_ledger.cli.options import query_options
from condor_ledger.cli.output.json_csv import write_json, write_rows
from condor_ledger.cli.output.screen import Screen, ruled_off, write_rule
from condor_ledger.cli.output.story import write_story
from condor_ledger.cli.remote import only_owner
from condor_ledger.errors import LedgerError, UsageError
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.job_details import JobDetails
from condor_ledger.reports.job_names import JobName
from condor_ledger.reports.lists import list_jobs
from condor_ledger.reports.over_limit import of_job
from condor_ledger.reports.overview import daemon_is_running
from condor_ledger.reports.sql import snapshot
from condor_ledger.reports.story import AmbiguousJob, NoSuchJob, find_jobs, not_among_own_jobs, read_stories
from condor_ledger.store.reader import path_of
from condor_ledger.store.rows import AttemptRow, JobRow

if TYPE_CHECKING:
    from condor_ledger.reports.summary import Summary

_MOST_STORIES = 5


def _one_job(given: dict[str, Any]) -> JobName | None:
    name = as_job_name(given["names"][0]) if len(given["names"]) == 1 else None
    return name if name and name.kind != "cluster" else None


@click.command()
@click.argument("names", metavar="[JOB]", nargs=-1)
@click.option("--all", "in_full", is_flag=True, help="Tell every attempt, and every job of a cluster.")
@taking_logs_as_names
@functools.partial(query_options, only_job=_one_job)
def show(db: sqlite3.Connection, output_format: str, names: Sequence[str], in_full: bool) -> None:
    """Tell one job's story, attempt by attempt.

    JOB is 12.0, a GlobalJobId or a job_key. For a cluster, a DAG, a DAG node, a batch or a log, it gives
    the summary and then the story of each job, if they are few.
    """
    if len(names) > 1 or not (names or click.get_current_context().params["logs"]):
        raise UsageError(
            "name one job, cluster, DAG, DAG node, batch or log, as in `show 12.0` or `show job.log`"
        )
    with snapshot(db):
        jobs, leading = _find(db, names[0] if names else None, for_people=output_format == "table")
        found = list(jobs if in_full or output_format != "table" else islice(jobs, _MOST_STORIES + 1))
    stories, screen = read_stories(db, found), Screen(sys.stdout)
    if output_format == "json":
        write_json(story.as_public() for story in stories)
        return
    if output_format == "csv":
        write_rows(output_format, AttemptRow, (attempt for story in stories for attempt in story.attempts))
        return
    if len(found) == 1 and not any(each.dag for each in leading):
        leading = []
    for each in ruled_off(screen, leading):
        from condor_ledger.cli.output.summary import write_summary

        write_summary(screen, each, in_full=in_full)
    if len(found) > _MOST_STORIES and not in_full:
        screen.write()
        screen.paragraph(
            f"Name one job, such as {found[0].job_id}, for its story, or add --all for every story. "
            "`condor-ledger jobs` lists them."
        )
        return
    if leading and found:
        write_rule(screen)
    is_followed = daemon_is_running(db, now := time.time())
    for story in ruled_off(screen, stories):
        write_story(screen, story, of_job(db, story.job.job_key, now) if is_followed else [], in_full=in_full)


def _find(
    db: sqlite3.Connection, text: str | None, *, for_people: bool
) -> tuple[Iterable[JobRow], list["Summary"]]:
    """The jobs whose stories are asked for, and the summaries that come before them."""
    owner = only_owner()
    filters, name = Filters(owners=[owner] if owner else []), as_job_name(text or "")
    try:
        if name is not None and name.kind != "cluster":
            jobs = find_jobs(db, name, owner)
            may_be_dagman = for_people and jobs[0].universe == "scheduler"
            return jobs, _summaries_of_dags(db, name.id, filters) if may_be_dagman else []
        from condor_ledger.reports.summary import subjects_of, summarise

        subjects = subjects_of(db, [] if text is None else [text], filters)
    except AmbiguousJob as ambiguity:
        from condor_ledger.cli.output.lists import write_candidates

        write_candidates(Screen(sys.stderr), ambiguity.candidates, JobDetails(db))
        example = ambiguity.candidates[-1].job_key
        raise LedgerError(f"{ambiguity}; pick one by its job_key, as in `show {example}`") from None
    except NoSuchJob as missing:
        if owner and name is not None and name.kind == "cluster":
            raise not_among_own_jobs(name, owner) from None
        if system := locations.hidden_by(path_of(db)):
            raise NoSuchJob(
                f"{missing}. That is your own record; for this host's, add --db {system}"
            ) from None
        raise
    if text is None and not subjects:
        raise NoSuchJob("these logs tell of no job")
    if name is not None or text is None:
        chosen = [filters.changed(jobs=[name] if name else [])]
    else:
        chosen = [subject.filters for subject in subjects]
    summaries = [summarise(db, subject, time.time()) for subject in subjects if for_people]
    return (job for each in chosen for job in list_jobs(db, each)), summaries


def _summaries_of_dags(db: sqlite3.Connection, job_id: str, filters: Filters) -> list["Summary"]:
    from condor_ledger.reports.summary import summarise
    from condor_ledger.reports.summary_subjects import dags_named

    return [summarise(db, dag, time.time()) for dag in dags_named(db, job_id, filters)]
