"""The `report` commands, one for each row of `REPORTS`."""

import sqlite3
import time
from collections.abc import Sequence
from typing import Any

import click
from click.shell_completion import CompletionItem

from condor_ledger.cli.options import filter_options, query_options
from condor_ledger.cli.output.reports import write_report
from condor_ledger.reports.catalog import REPORTS, ReportKind
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.report import ReportQuery, parse_grouping
from condor_ledger.reports.scope import DEFAULT_TIER
from condor_ledger.reports.waste import GROUPINGS


def _complete_grouping(context: click.Context, option: click.Parameter, typed: str) -> list[CompletionItem]:
    *chosen, last = typed.split(",")
    names = [name for name in (*GROUPINGS, DEFAULT_TIER) if name.startswith(last) and name not in chosen]
    return [CompletionItem(",".join([*chosen, name])) for name in names]


# How those that can be grouped are told so.
_GROUPING_OPTIONS = {
    "waste": click.Option(
        ["--by"],
        multiple=True,
        callback=lambda context, option, texts: parse_grouping(texts),
        metavar="NAME,...",
        shell_complete=_complete_grouping,
        help=f"Any of {', '.join(GROUPINGS)}, or a kept attribute such as TIER. Default: owner.",
    ),
    "preemption": click.Option(
        ["--tier", "--by", "by"],
        default=DEFAULT_TIER,
        callback=lambda context, option, name: [name],
        show_default=True,
        metavar="NAME",
        help="The job attribute that holds the tier, or owner.",
    ),
}


def _command(name: str, kind: ReportKind) -> click.Command:
    own_options = [_GROUPING_OPTIONS[name]] if name in _GROUPING_OPTIONS else []

    @click.command(name, help=kind.help, params=own_options)
    @filter_options(kind.topic)
    @query_options
    def command(db: sqlite3.Connection, output_format: str, by: Sequence[str] = (), **given: Any) -> None:
        report_query = ReportQuery(filters=Filters.at(time.time(), **given), by=by, now=time.time())
        write_report(kind(db, report_query), output_format)

    return command


@click.group(commands=[_command(name, kind) for name, kind in REPORTS.items()])
def report() -> None:
    """Sum up lost time, failing hosts, evictions and claims."""
