"""Choosing who says which jobs are past a limit: the daemon, or the rules evaluated here."""

import sqlite3
import time
from datetime import UTC, datetime
from pathlib import Path

from condor_ledger.backtest.over_limit import OverLimitSearch
from condor_ledger.cli.messages import tell
from condor_ledger.cli.output.screen import LocalTimes
from condor_ledger.cli.remote import hiding_mistakes_in
from condor_ledger.config import load_config, load_rules
from condor_ledger.locations import find_config
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.over_limit import OverLimitRow, list_over_limit, rows_of
from condor_ledger.reports.sources import daemon_is_running
from condor_ledger.reports.sql import snapshot
from condor_ledger.text import counted


def find_over_limit(db: sqlite3.Connection, filters: Filters, config_path: Path | None) -> list[OverLimitRow]:
    now = time.time()
    is_followed = daemon_is_running(db, now)
    if is_followed and config_path is None:
        return list(list_over_limit(db, filters, now))
    path = find_config(config_path)
    with hiding_mistakes_in(path):
        config = load_config(path)
        configured = load_rules(config, path)
    why_not = "no daemon is running"
    if is_followed:
        why_not = "this is a trial of --config; leave it out to see what the daemon will do"
    with snapshot(db):
        overruns = OverLimitSearch(db, config, configured, why_not)
        rows = rows_of(db, filters, overruns)
    if overruns.as_of is not None and not is_followed:
        end = LocalTimes().minute(datetime.fromtimestamp(overruns.as_of, UTC))
        rules = "the built-in rules" if path is None else path
        tell(f"note: by {rules}, as of {end}, where the record ends.")
    if overruns.unjudged:
        tell(
            f"note: an attribute that a rule needs was not recorded for {counted(overruns.unjudged, 'job')}; "
            "`condor-ledger rules check` says which."
        )
    return rows
