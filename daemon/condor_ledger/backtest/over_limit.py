"""Finding the jobs that are past a limit, where no daemon keeps the list."""

import sqlite3
from collections.abc import Iterator, Sequence
from itertools import chain

from condor_ledger.backtest.diagnostics import Coverage
from condor_ledger.backtest.loader import Loader
from condor_ledger.config import Config
from condor_ledger.reports.over_limit import JobOverLimit
from condor_ledger.reports.window import Window
from condor_ledger.rules.decisions import Mode, Outlook
from condor_ledger.rules.engine import Engine, interest_of
from condor_ledger.rules.rule import Rule
from condor_ledger.rules.siblings import Siblings
from condor_ledger.rules.work import Speeds
from condor_ledger.store.audit import load_host_speeds
from condor_ledger.store.siblings import load_finished

# Only a job that has not left the queue reaches into this.
_IN_THE_QUEUE = Window(since=2**62)


class OverLimitSearch:
    """Each job is judged at the last time that its logs were known to be read. Use it within a snapshot."""

    def __init__(self, db: sqlite3.Connection, config: Config, rules: Sequence[Rule], why_not: str) -> None:
        """`why_not` says why no rule is enforced."""
        self._outlooks = {
            rule.name: Outlook(rule.action, Mode.BLOCKED, why_not)
            if rule.enforce
            else Outlook(rule.action, Mode.OBSERVES)
            for rule in rules
        }
        self._loader = Loader(db, _IN_THE_QUEUE)
        self._loader.window = Window()  # its jobs end where their logs do
        siblings = Siblings(interest_of([r for r in rules if r.reads_peers], config.work), can_recall=True)
        self._engine = Engine(rules, Speeds(config.work, load_host_speeds(db, config.work)), siblings)
        self._db = db
        self._coverage = Coverage(rules)
        self.unjudged = 0  # jobs that lack an attribute which a rule needs
        self.as_of: float | None = None

    def __iter__(self) -> Iterator[JobOverLimit]:
        for chunks in self._loader.chunks() if self._coverage.names else ():
            self._coverage.learn(chunks)
        self._gather_siblings()
        for jobs_of_id in self._loader.jobs():
            for job_events in jobs_of_id:
                job = job_events.final
                if not job.in_queue:
                    continue
                for name in self._coverage.recorded_from(job_events):
                    if not self._engine.view(job, job_events.known_until).has_fetched(name):
                        job.attributes[name] = None
                assessment = self._engine.assess(job, job_events.known_until)
                self.unjudged += assessment.needs_attributes
                self.as_of = max(self.as_of or 0, job_events.known_until)
                for violation in assessment.over_limit:
                    yield JobOverLimit(
                        job.key, violation, self._outlooks[violation.rule], job_events.known_until
                    )

    def _gather_siblings(self) -> None:
        siblings, now = self._engine.siblings, 0.0
        if siblings.interest is None:
            return
        for job_events in chain.from_iterable(self._loader.jobs()):
            now = max(now, job_events.known_until)
            siblings.note(job_events.final, now)
        groups, families = siblings.take_unrecalled(now)
        siblings.recall(groups, load_finished(self._db, families, siblings.interest.speed))
        while siblings.next_at() <= now:
            siblings.refresh(now)
