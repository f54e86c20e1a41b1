"""The commands that tell how things went: summary, and show."""

import functools
import getpass
import os
import sqlite3
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

import click

from condor_ledger import locations
from condor_ledger.cli.options import filter_option, query_options
from condor_ledger.cli.output import lists
from condor_ledger.cli.output.json_csv import write_json, write_rows
from condor_ledger.cli.output.screen import Screen
from condor_ledger.cli.output.story import write_story
from condor_ledger.cli.output.summary import write_summary
from condor_ledger.cli.remote import Command, only_owner
from condor_ledger.errors import LedgerError, UsageError
from condor_ledger.reports.filters import Filters, filters_for
from condor_ledger.reports.job_details import JobDetails
from condor_ledger.reports.job_names import JobName, parse_job_name
from condor_ledger.reports.lists import list_jobs
from condor_ledger.reports.over_limit import of_job
from condor_ledger.reports.overview import daemon_is_running
from condor_ledger.reports.sql import snapshot
from condor_ledger.reports.story import AmbiguousJob, NoSuchJob, find_jobs, not_among_own_jobs, read_stories
from condor_ledger.reports.summary import Summary, subjects_of, summarise
from condor_ledger.reports.summary_problems import KINDS, Problem
from condor_ledger.reports.summary_subjects import Subject, dags_named, still_named
from condor_ledger.store.reader import path_of
from condor_ledger.store.rows import AttemptRow, JobRow
from condor_ledger.web.command_protocol import Task

T = TypeVar("T")

_MOST_STORIES = 5
_RECENT = "7d"
_FILTERS = [key for key in filters_for("jobs") if key != "jobs"]
_STRAGGLERS = "stragglers"


def _taking_logs_as_names(command: Command) -> Command:
    """`job.log` means `--log job.log`. The daemon is never asked about files, so it must not look for one."""

    @functools.wraps(command)
    def sorted_out(**given: Any) -> None:
        context = click.get_current_context()
        if context.find_object(Task) is None:
            found = {name: _logs_meant_by(name, given) for name in given["names"]}
            given["names"] = tuple(name for name, logs in found.items() if not logs)
            given["logs"] += tuple(log for logs in found.values() for log in logs)
            context.params.update(given)
        command(**given)

    return sorted_out


def _logs_meant_by(name: str, given: dict[str, Any]) -> list[str]:
    if name.endswith(".dag"):
        beside = [log for log in (f"{name}.nodes.log", f"{name}.dagman.log") if os.path.isfile(log)]  # noqa: PTH113
        return beside if beside and not _has_record(given) else []
    is_file = os.path.isfile(name) and not os.access(name, os.X_OK)  # noqa: PTH113 - a name can be too long for Path
    return [name] if name == "-" or name.endswith(".log") or (is_file and not _job_name(name)) else []


def _has_record(given: dict[str, Any]) -> bool:
    if given["logs"] or given["url"] or given["database_path"] or os.environ.get("CONDOR_LEDGER_URL"):
        return True
    try:
        database = locations.database_to_read(None, given["config_path"])
    except LedgerError:
        return False
    return locations.is_closed(database) or database.exists()


def _job_name(text: str) -> JobName | None:
    try:
        return parse_job_name(text)
    except UsageError:
        return None


def _of_caller_by_default(command: Command) -> Command:
    """The defaults are added to what was typed, since a daemon that answers does not know who asks."""

    @functools.wraps(command)
    def with_defaults(**given: Any) -> None:
        context = click.get_current_context()
        is_told = given["names"] or given["logs"] or given["owners"]
        if not is_told and context.find_object(Task) is None:
            given["owners"] = [getpass.getuser()]
            context.meta["typed"].insert(1, f"--owner={getpass.getuser()}")
            if not given["since"] and not given["until"]:
                given["since"] = _RECENT
                context.meta["typed"].insert(1, f"--since={_RECENT}")
        command(**given)

    return with_defaults


def _filter_options(command: Command) -> Command:
    return functools.reduce(lambda wrapped, key: filter_option(key)(wrapped), reversed(_FILTERS), command)


@click.command()
@click.argument("names", metavar="[CLUSTER | DAG | BATCH | LOG]...", nargs=-1)
@click.option("--all", "in_full", is_flag=True, help="List every reason, straggler and DAG node.")
@click.option(
    "--ids",
    metavar="WHICH",
    help=f"Print only job ids, for condor_rm or condor_release: those that are {', '.join(KINDS)} or "
    f"{_STRAGGLERS}, or those with the same reason as a job, such as 12.3.",
)
@_filter_options
@_taking_logs_as_names
@_of_caller_by_default
@query_options
def summary(
    db: sqlite3.Connection,
    output_format: str,
    names: Sequence[str],
    in_full: bool,
    ids: str | None,
    **given: Any,
) -> None:
    """Tell how a cluster, a DAG or a batch went, and what to request next time.

    With no argument it covers the --log files, or else your own jobs of the last 7 days.
    """
    with snapshot(db):
        subjects = subjects_of(db, names, Filters.at(time.time(), **given))
        found = [summarise(db, each if ids is None else still_named(each), time.time()) for each in subjects]
    if ids is not None:
        if not given["owners"] and len({owner for each in found for owner in each.owners}) > 1:
            raise UsageError("these jobs are of several owners; say whose ids you mean with --owner")
        sys.stdout.writelines(f"{job_id}\n" for job_id in dict.fromkeys(_ids(found, ids.strip().lower())))
    elif output_format == "json":
        write_json(found)
    elif output_format == "csv":
        write_rows(output_format, Problem, (problem for each in found for problem in each.problems))
    else:
        screen = Screen(sys.stdout)
        for each in _ruled_off(screen, found):
            write_summary(screen, each, in_full=in_full)
    if not found:
        whose = f" of {', '.join(given['owners'])}" if given["owners"] else ""
        since = f" since {given['since']}{' ago' * (given['since'] == _RECENT)}" if given["since"] else ""
        click.echo(
            f"No jobs{whose}{since} match. Name a cluster, a DAG, a batch or a log, or use --owner.", err=True
        )


def _ids(found: Sequence[Summary], which: str) -> Iterator[str]:
    """An id alone must not lead condor_rm to another job than the one that is meant."""
    if len({schedd for each in found for schedd in each.schedds}) > 1:
        raise UsageError("these jobs are of several schedds, and an id does not say which; use --format json")
    problems = [problem for each in found for problem in each.problems]
    if which == _STRAGGLERS:
        return (job.job_id for each in found for job in each.stragglers if job.state != "completed")
    if which in KINDS:
        chosen = [problem for problem in problems if problem.kind == which]
    elif (name := _job_name(which)) is None or name.kind == "cluster":
        raise UsageError(f"--ids takes {', '.join(KINDS)}, {_STRAGGLERS} or a job id, not {which!r}")
    elif not (chosen := [problem for problem in problems if name.id in problem.job_ids]):
        raise LedgerError(f"job {name.id} is not among those that failed, are held or were removed")
    return (job_id for problem in chosen for job_id in problem.job_ids)


def _ruled_off(screen: Screen, items: Iterable[T]) -> Iterator[T]:
    for index, item in enumerate(items):
        if index:
            _rule(screen)
        yield item


def _rule(screen: Screen) -> None:
    screen.write(f"\n{'-' * screen.width}")
    screen.write()


def _one_job(given: dict[str, Any]) -> JobName | None:
    name = _job_name(given["names"][0]) if len(given["names"]) == 1 else None
    return name if name and name.kind != "cluster" else None


@click.command()
@click.argument("names", metavar="[JOB]", nargs=-1)
@click.option("--all", "in_full", is_flag=True, help="Tell every attempt, and every job of a cluster.")
@_taking_logs_as_names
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
        jobs, subjects = _find(db, names[0] if names else None, for_people=output_format == "table")
        found = list(jobs if in_full or output_format != "table" else islice(jobs, _MOST_STORIES + 1))
        leading = [summarise(db, subject, time.time()) for subject in subjects]
    stories, screen = read_stories(db, found), Screen(sys.stdout)
    if output_format == "json":
        write_json(story.as_public() for story in stories)
        return
    if output_format == "csv":
        write_rows(output_format, AttemptRow, (attempt for story in stories for attempt in story.attempts))
        return
    if len(found) == 1 and not any(each.dag for each in leading):
        leading = []
    for each in _ruled_off(screen, leading):
        write_summary(screen, each, in_full=in_full)
    if len(found) > _MOST_STORIES and not in_full:
        screen.write()
        screen.paragraph(
            f"Name one job, such as {found[0].job_id}, for its story, or add --all for every story. "
            "`condor-ledger jobs` lists them."
        )
        return
    if leading and found:
        _rule(screen)
    is_followed = daemon_is_running(db, now := time.time())
    for story in _ruled_off(screen, stories):
        write_story(screen, story, of_job(db, story.job.job_key, now) if is_followed else [], in_full=in_full)


def _find(
    db: sqlite3.Connection, text: str | None, *, for_people: bool
) -> tuple[Iterable[JobRow], list[Subject]]:
    """The jobs whose stories are asked for, and what to sum up before them."""
    owner = only_owner()
    filters, name = Filters(owners=[owner] if owner else []), _job_name(text or "")
    try:
        if name is not None and name.kind != "cluster":
            jobs = find_jobs(db, name, owner)
            return jobs, dags_named(db, name.id, filters) if for_people and jobs[
                0
            ].universe == "scheduler" else []
        subjects = subjects_of(db, [] if text is None else [text], filters)
    except AmbiguousJob as ambiguity:
        lists.write_candidates(Screen(sys.stderr), ambiguity.candidates, JobDetails(db))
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
    return (job for each in chosen for job in list_jobs(db, each)), subjects if for_people else []
