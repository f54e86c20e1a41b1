"""The `report` commands, one for each row of `REPORTS`."""

import sqlite3
import time
from collections.abc import Sequence
from typing import Any

import click
from click.shell_completion import CompletionItem

from condor_ledger.cli.options import filter_options, query_options
from condor_ledger.cli.output.json_csv import write_json
from condor_ledger.cli.output.reports import write_report
from condor_ledger.reports.catalog import REPORTS, ReportKind
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.groupings import CHOICES, FIELDS, USUAL
from condor_ledger.reports.holds import DEFAULT_KEYS, OWN_KEYS
from condor_ledger.reports.host_model import DETAILS, PLACES
from condor_ledger.reports.report import ReportQuery, parse_grouping
from condor_ledger.reports.scope import DEFAULT_TIER
from condor_ledger.reports.window import PERIODS


def _by_option(own_keys: Sequence[str], default: Sequence[str]) -> click.Option:
    def complete(context: click.Context, option: click.Parameter, typed: str) -> list[CompletionItem]:
        *chosen, last = typed.split(",")
        usual, others = (
            [name for name in dict.fromkeys(offered) if name.startswith(last) and name not in chosen]
            for offered in ([*USUAL, *own_keys, DEFAULT_TIER], FIELDS)
        )
        return [CompletionItem(",".join([*chosen, name])) for name in usual or others]

    return click.Option(
        ["--by"],
        multiple=True,
        callback=lambda context, option, texts: parse_grouping(texts),
        metavar="NAME,...",
        shell_complete=complete,
        help=f"Any of {', '.join(own_keys)}, {CHOICES}. Default: {','.join(default)}.",
    )


# How those that can be grouped are told so.
_GROUPING_OPTIONS = {
    "waste": _by_option(PERIODS, ["owner"]),
    "resources": _by_option(PERIODS, ["owner"]),
    "holds": _by_option(OWN_KEYS, DEFAULT_KEYS),
    "hosts": click.Option(
        ["--by"],
        multiple=True,
        callback=lambda context, option, texts: parse_grouping(texts),
        metavar="NAME,...",
        shell_complete=lambda context, option, typed: [
            name for name in (*PLACES, *DETAILS, "site,episode", "site,job") if name.startswith(typed)
        ],
        help="host or site. Add episode for each time that one was failing, or job for the jobs that it "
        "killed. Default: host.",
    ),
    "preemption": click.Option(
        ["--tier", "--by", "by"],
        default=DEFAULT_TIER,
        callback=lambda context, option, name: [name],
        show_default=True,
        metavar="NAME",
        help="The attribute that holds the tier, or a field such as owner or site.",
    ),
}


def _command(name: str, kind: ReportKind) -> click.Command:
    own_options = [_GROUPING_OPTIONS[name]] if name in _GROUPING_OPTIONS else []

    @click.command(name, help=kind.help, params=own_options)
    @click.option("--whole", is_flag=True, hidden=True)  # for the Python API, which also gives the totals
    @filter_options(kind.topic)
    @query_options
    def command(
        db: sqlite3.Connection, output_format: str, whole: bool, by: Sequence[str] = (), **given: Any
    ) -> None:
        report_query = ReportQuery(filters=Filters.at(time.time(), **given), by=by, now=time.time())
        found = kind(db, report_query)
        if whole:
            write_json([{part: getattr(found, part) for part in ("rows", "columns", "notes", "totals")}])
        else:
            write_report(found, output_format)

    return command


@click.group(commands=[_command(name, kind) for name, kind in REPORTS.items()])
def report() -> None:
    """Sum up lost time, unused resources, holds, hosts and evictions."""
