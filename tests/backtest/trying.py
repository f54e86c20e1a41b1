"""Trying rules on logs, in this process."""

from contextlib import closing

from condor_ledger.backtest.hits import HitSpool
from condor_ledger.backtest.runner import run_backtest
from condor_ledger.backtest.summary import summary
from condor_ledger.config import Config, load_rules
from condor_ledger.reports.window import Window
from condor_ledger.rules.settings import RuleSettings
from condor_ledger.store.reader import open_for_queries

ALL_TIME = Window()


def tried(database, action, window=ALL_TIME, config=None, **keys):
    """The hits of one rule named `r`, and the sentences of its summary."""
    whole = Config(rule=(RuleSettings("r", action, **keys),), **(config or {}))
    with closing(open_for_queries(database)) as ledger, closing(HitSpool()) as spool:
        backtest = run_backtest(ledger, whole, load_rules(whole, None), window, spool=spool)
        return list(backtest.hits(spool)), list(summary(backtest.rule_totals[0], backtest))


def core_seconds(hit):
    return round(hit.core_hours_saved * 3600, 1)
