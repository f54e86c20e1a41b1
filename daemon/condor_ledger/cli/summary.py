"""The command that tells how a cluster, a DAG or a batch went."""

import functools
import getpass
import sqlite3
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any

import click

from condor_ledger.cli.names import as_job_name, taking_logs_as_names
from condor_ledger.cli.options import filter_option, query_options
from condor_ledger.cli.output.json_csv import write_json, write_rows
from condor_ledger.cli.output.screen import Screen, ruled_off
from condor_ledger.cli.output.summary import write_summary
from condor_ledger.cli.remote import Command
from condor_ledger.errors import LedgerError, UsageError
from condor_ledger.reports.filters import Filters, filters_for
from condor_ledger.reports.sql import snapshot
from condor_ledger.reports.summary import Summary, subjects_of, summarise
from condor_ledger.reports.summary_problems import KINDS, Problem
from condor_ledger.reports.summary_subjects import still_named
from condor_ledger.web.command_protocol import Task

_RECENT = "7d"
_FILTERS = [key for key in filters_for("jobs") if key != "jobs"]
_STRAGGLERS = "stragglers"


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
@taking_logs_as_names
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
        for each in ruled_off(screen, found):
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
    elif (name := as_job_name(which)) is None or name.kind == "cluster":
        raise UsageError(f"--ids takes {', '.join(KINDS)}, {_STRAGGLERS} or a job id, not {which!r}")
    elif not (chosen := [problem for problem in problems if name.id in problem.job_ids]):
        raise LedgerError(f"job {name.id} is not among those that failed, are held or were removed")
    return (job_id for problem in chosen for job_id in problem.job_ids)
