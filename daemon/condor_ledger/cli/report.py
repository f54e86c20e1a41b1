"""The `report` commands: waste, hosts, preemption and claims."""

import sqlite3
import time
from collections.abc import Mapping, Sequence
from typing import Any

import click
from click.shell_completion import CompletionItem

from condor_ledger.cli.options import filter_options, query_options
from condor_ledger.cli.output.reports import write_report
from condor_ledger.reports.catalog import REPORTS
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.report import ReportQuery, parse_grouping
from condor_ledger.reports.scope import DEFAULT_TIER
from condor_ledger.reports.waste import GROUPINGS


def _answer(
    name: str, db: sqlite3.Connection, output_format: str, by: Sequence[str], given: Mapping[str, Any]
) -> None:
    report_query = ReportQuery(filters=Filters.at(time.time(), **given), by=by, now=time.time())
    write_report(REPORTS[name](db, report_query), output_format)


def _complete_grouping(context: click.Context, option: click.Parameter, typed: str) -> list[CompletionItem]:
    *chosen, last = typed.split(",")
    names = [name for name in (*GROUPINGS, DEFAULT_TIER) if name.startswith(last) and name not in chosen]
    return [CompletionItem(",".join([*chosen, name])) for name in names]


@click.group()
def report() -> None:
    """Sum up lost time, failing hosts, evictions and claims."""


@report.command()
@click.option(
    "--by",
    multiple=True,
    metavar="NAME,...",
    shell_complete=_complete_grouping,
    help=f"Any of {', '.join(GROUPINGS)}, or a kept attribute such as TIER. Default: owner.",
)
@filter_options("jobs")
@query_options
def waste(db: sqlite3.Connection, output_format: str, by: Sequence[str], **given: Any) -> None:
    """Core-hours and GPU-hours kept and lost, and who lost them.

    An attempt that succeeded is kept whole; any other, up to its last checkpoint. Attempts are cut at
    --since and --until.
    """
    _answer("waste", db, output_format, parse_grouping(by), given)


@report.command()
@filter_options("rates")
@query_options
def hosts(db: sqlite3.Connection, output_format: str, **given: Any) -> None:
    """Failures on each host, with black holes flagged.

    A black hole is a host where jobs fail fast that succeed elsewhere. What users and policy did
    themselves is left out. --host and --result pick the rows, and change no verdict.
    """
    _answer("hosts", db, output_format, (), given)


@report.command()
@click.option(
    "--tier",
    "--by",
    default=DEFAULT_TIER,
    show_default=True,
    metavar="NAME",
    help="The job attribute that holds the tier, or owner.",
)
@filter_options("rates")
@query_options
def preemption(db: sqlite3.Connection, output_format: str, tier: str, **given: Any) -> None:
    """Evictions by cause and age, and queue waits, for each tier.

    A rescheduling after a checkpoint is no eviction. --result is the job's own.
    """
    _answer("preemption", db, output_format, [tier], given)


@report.command()
@filter_options("rates")
@query_options
def claims(db: sqlite3.Connection, output_format: str, **given: Any) -> None:
    """Owners who kept claims while other owners waited.

    It needs PublicClaimId in EVENT_LOG_JOB_AD_INFORMATION_ATTRS. Filters choose the claims, never
    those who waited. --result is the job's own.
    """
    _answer("claims", db, output_format, (), given)
