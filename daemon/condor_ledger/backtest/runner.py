"""A backtest from start to end: what `rules test` and `rules check` call."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence

from condor_ledger.backtest.hits import Hit, HitSpool
from condor_ledger.backtest.loader import Loader
from condor_ledger.backtest.replay import Replay
from condor_ledger.config import Config
from condor_ledger.reports.sql import snapshot
from condor_ledger.reports.window import Window
from condor_ledger.rules.actions import ACTIONS
from condor_ledger.rules.breaker import Breaker
from condor_ledger.rules.rule import Rule
from condor_ledger.rules.work import Speeds
from condor_ledger.store.audit import load_host_speeds

Progress = Callable[[int, int], None]  # steps done, and in all


class Backtest(Replay):
    """A replay under one configuration."""

    def __init__(
        self,
        db: sqlite3.Connection,
        config: Config,
        rules: Sequence[Rule],
        window: Window,
        spool: HitSpool | None,
    ) -> None:
        speeds = load_host_speeds(db, config.work if any(rule.uses_speeds for rule in rules) else None)
        self.config, self.has_speeds = config, bool(speeds)
        super().__init__(rules, Speeds(config.work, speeds), window, spool)

    def hits(self, spool: HitSpool) -> Iterator[Hit]:
        """In order of time. Going through them, once, also counts what the breaker would have blocked."""
        breaker = Breaker(self.config.breaker, {})
        rule_totals = {totals.rule.name: totals for totals in self.rule_totals}
        for hit in spool.in_order():
            is_restrained = ACTIONS[hit.action].restrained
            if is_restrained and breaker.admit(hit.rule, hit.owner, hit.decided_at.timestamp()):
                hit.breaker_open = True
                if totals := rule_totals.get(hit.rule):  # quarantine has none
                    totals.blocked += 1
                    totals.first_blocked = totals.first_blocked or hit
            yield hit


def run_backtest(
    db: sqlite3.Connection,
    config: Config,
    rules: Sequence[Rule],
    window: Window,
    *,
    spool: HitSpool | None = None,
    newest: int | None = None,
    on_progress: Progress = lambda done, total: None,
) -> Backtest:
    """With no spool it only gathers diagnostics."""
    with snapshot(db):
        backtest = Backtest(db, config, rules, window, spool)
        with_siblings = bool(backtest.using_siblings)
        by_batch = with_siblings and not any(rule.for_job for rule in rules)  # which needs the whole queue
        loader = Loader(db, window, newest, with_siblings=with_siblings, by_batch=by_batch)
        # Even outside the window, other jobs show what was being recorded.
        all_jobs = loader if window == Window() else Loader(db, Window(), newest)
        before = all_jobs.size if backtest.coverage.names else 0
        for done, chunks in enumerate(all_jobs.chunks() if before else (), 1):
            backtest.coverage.learn(chunks)
            on_progress(done, before + loader.size)
        batch = None
        for done, jobs_of_id in enumerate(loader.jobs(), before + 1):
            if jobs_of_id and batch != (batch := loader.batch_of(jobs_of_id[0].final.cluster)):
                backtest.finish()
            backtest.add(jobs_of_id)
            on_progress(done, before + loader.size)
        backtest.finish()
    return backtest
