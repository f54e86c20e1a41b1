"""A backtest from start to end: what `rules test` and `rules check` call."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from condor_ledger.backtest.diagnostics import Coverage
from condor_ledger.backtest.hits import Hit, HitSpool
from condor_ledger.backtest.loader import Loader
from condor_ledger.backtest.replay import Replay, RuleTotals
from condor_ledger.config import Config
from condor_ledger.reports.sql import snapshot
from condor_ledger.reports.window import Window
from condor_ledger.rules.actions import ACTIONS
from condor_ledger.rules.breaker import Breaker
from condor_ledger.rules.rule import Rule
from condor_ledger.rules.work import Speeds
from condor_ledger.store.audit import load_host_speeds

Progress = Callable[[int, int], None]  # steps done, and in all


@dataclass
class Backtest:
    config: Config
    rule_totals: list[RuleTotals]
    jobs: int
    job_attributes: set[str]
    machine_attributes: set[str]
    has_speeds: bool
    room_pass_seconds: float

    def hits(self, spool: HitSpool) -> Iterator[Hit]:
        """In order of time. Going through them, once, also counts what the breaker would have blocked."""
        breaker = Breaker(self.config.breaker, {})
        rule_totals = {totals.rule.name: totals for totals in self.rule_totals}
        for hit in spool.in_order():
            is_restrained = ACTIONS[hit.action].restrained
            if is_restrained and breaker.admit(hit.rule, hit.owner, hit.decided_at.timestamp()):
                hit.breaker_open, totals = True, rule_totals[hit.rule]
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
        loader = Loader(db, window, newest)
        coverage = Coverage(name for rule in rules for name in rule.attributes)
        # Even outside the window, other jobs show what was being recorded.
        all_jobs = loader if window == Window() else Loader(db, Window(), newest)
        before = all_jobs.size if coverage.names else 0
        for done, chunks in enumerate(all_jobs.chunks() if before else (), 1):
            coverage.learn(chunks)
            on_progress(done, before + loader.size)
        work = config.work if any(rule.uses_speeds for rule in rules) else None
        speeds = load_host_speeds(db, work.speed) if work else []
        replay = Replay(rules, Speeds(config.work, speeds), coverage, window, spool)
        for done, jobs_of_id in enumerate(loader.jobs(), before + 1):
            replay.add(jobs_of_id)
            on_progress(done, before + loader.size)
        replay.finish()
    return Backtest(
        config,
        replay.rule_totals,
        replay.jobs,
        replay.job_attributes,
        replay.machine_attributes,
        bool(speeds),
        replay.room_pass_seconds,
    )
