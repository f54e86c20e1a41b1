"""What the `rules` commands print for people."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from condor_ledger.backtest import quarantine, summary
from condor_ledger.backtest.hits import Hit
from condor_ledger.backtest.runner import Backtest
from condor_ledger.backtest.summary import describe
from condor_ledger.cli.output.screen import LocalTimes, Screen
from condor_ledger.cli.output.table import Column, write_table
from condor_ledger.config import Config
from condor_ledger.rules.decisions import QUARANTINE
from condor_ledger.rules.rule import Rule
from condor_ledger.rules.settings import BUILT_IN_RULES
from condor_ledger.tail.trust import FOLLOW_EVENT_LOG, WITHOUT_TRUSTED_LOG
from condor_ledger.text import counted, percentage

_HIT_COLUMNS = [
    Column("JOB"),
    Column("SCHEDD", "host", shown="if_varied"),
    Column("OWNER", "name", spare=1, shown="if_any"),
    Column("WHEN", "time"),
    Column("ACTION"),
    Column("CORE-H", "number", shown="if_any"),
    Column("IN THE END"),
    Column("EXPLANATION", "note"),
]


def write_check(path: Path | None, config: Config, rules: Sequence[Rule], backtest: Backtest | None) -> None:
    screen = Screen(sys.stdout)
    if config.rule == BUILT_IN_RULES:
        lack = f"{path} has no rules" if path else "There is no configuration file"
        screen.paragraph(f"{lack}, so the built-in rules apply.")
    else:
        screen.paragraph(f"{path}: {counted(len(rules), 'rule')}, no mistakes.")
    for index, rule in enumerate(rules):
        screen.write()
        screen.paragraph(f"{rule.name} ({'enforces' if rule.enforce else 'observes'})", bold=True)
        screen.paragraph(describe(rule), indent=2)
        if backtest and backtest.jobs:
            warnings = summary.warnings_from_history(backtest.rule_totals[index], backtest)
        else:
            warnings = summary.warnings_without_history(rule, config)
        for warning in warnings:
            screen.paragraph(f"warning: {warning}", indent=2, hanging=2, colour="yellow")
    if settings := config.quarantine:
        screen.write()
        screen.paragraph(f"{QUARANTINE} ({'enforces' if settings.enforce else 'observes'})", bold=True)
        length, share = settings.duration.text, percentage(settings.max_share)
        screen.paragraph(
            f"It closes a black hole for {length} at first, and at most {share} of the hosts.", indent=2
        )
    if not rules:
        return
    screen.write()
    if backtest and backtest.jobs:
        screen.paragraph(f"Expressions were tried on {counted(backtest.jobs, 'recorded job')}.")
    else:
        screen.paragraph("No recorded jobs were at hand to try expressions on; name some with --db or --log.")


def write_lack_of_trusted_log() -> None:
    screen = Screen(sys.stdout)
    screen.write()
    screen.paragraph(f"warning: {WITHOUT_TRUSTED_LOG} {FOLLOW_EVENT_LOG}", hanging=2, colour="yellow")


def write_hits(screen: Screen, hits: Iterable[Hit]) -> int:
    times = LocalTimes()
    rows = (
        (
            hit.job_id,
            hit.schedd,
            hit.owner,
            times.second(hit.decided_at),
            hit.action,
            summary.format_core_hours(hit.core_hours_saved) if hit.core_hours_saved else None,
            "succeeded" if hit.succeeded else "failed" if hit.job_state == "completed" else hit.job_state,
            hit.explanation,
        )
        for hit in hits
    )
    return write_table(screen, _HIT_COLUMNS, rows)


def write_summaries(
    screen: Screen, backtest: Backtest, closings: Sequence[quarantine.Closing] | None
) -> None:
    summaries = [list(summary.summary(totals, backtest)) for totals in backtest.rule_totals]
    summaries += [] if closings is None else [list(quarantine.summary(closings))]
    for headline, *details in summaries:
        screen.paragraph(headline, hanging=4, bold=True)
        for detail in details:
            screen.paragraph(detail, indent=2, hanging=2)
        screen.write()
    screen.paragraph("Each rule was tried alone, as if it enforced. No job was touched.")
