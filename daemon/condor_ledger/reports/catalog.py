"""The reports. The commands, the API, the pages and their navigation are all made from this table."""

import sqlite3
from importlib import import_module

from msgspec import Struct

from condor_ledger.errors import UsageError
from condor_ledger.reports.filters import Topic, filters_for
from condor_ledger.reports.groupings import USUAL
from condor_ledger.reports.holds import DEFAULT_KEYS
from condor_ledger.reports.lists import check_names
from condor_ledger.reports.report import Report, ReportQuery
from condor_ledger.reports.scope import DEFAULT_TIER
from condor_ledger.reports.window import PERIODS
from condor_ledger.text import listed


class ReportKind(Struct, frozen=True):
    name: str  # of its module and its function, which is imported on use, as some need numpy
    question: str  # heads its page
    help: str  # of its command
    topic: Topic = "rates"  # which filters it takes
    groupings: tuple[str, ...] = ()  # those that its page offers, its own default first

    def __call__(self, db: sqlite3.Connection, report_query: ReportQuery) -> Report:
        unfit = {
            key: each.name for key, each in filters_for("jobs").items() if self.topic not in each.applies_to
        }
        if any(report_query.filters[key] for key in unfit):
            names = listed(unfit.values(), "or")
            raise UsageError(f"the {self.name} report weighs all endings, so it takes no {names} filter")
        check_names(db, report_query.filters)
        module = import_module(f"condor_ledger.reports.{self.name}")
        report: Report = getattr(module, self.name)(db, report_query)
        return report


_KINDS = (
    ReportKind(
        "waste",
        "How much run time was kept, how much was lost, and who lost it.",
        """Core-hours and GPU-hours kept and lost, and who lost them.

        An attempt that succeeded is kept whole; any other, up to its last checkpoint. Attempts are cut at
        --since and --until.""",
        topic="jobs",
        groupings=(*USUAL, *PERIODS),
    ),
    ReportKind(
        "resources",
        "How much memory, core time and GPU time was reserved and went unused.",
        """Memory, cores and GPUs reserved and unused.

        Use that no log tells is counted as unknown, never as unused. Attempts are cut at --since and
        --until.""",
        topic="jobs",
        groupings=("owner", "cluster", "site", "batch", "dag", "host", "day"),
    ),
    ReportKind(
        "holds",
        "Why jobs are held, whose they are, and for how long.",
        """Holds by reason, owner and age.

        Reasons that differ only in a host, a path or a number are one. Released holds count too; add
        --state held for the jobs that are held now. --result is the job's own.""",
        groupings=(",".join(DEFAULT_KEYS), "reason", "owner", "age", "kind", "host", "cluster", "day"),
    ),
    ReportKind(
        "hosts",
        "Where jobs fail that succeed elsewhere.",
        """Each host's or site's state, and its failures.

        A black hole is a host where jobs fail fast that succeed elsewhere. The verdict is the state at the
        window's end. What users and policy did themselves is left out. --host, --site and --result pick
        the rows, and change no verdict.""",
        groupings=("host", "site", "episode", "job"),
    ),
    ReportKind(
        "preemption",
        "Who is evicted, how soon, and how long they wait.",
        """Evictions by cause and age, and queue waits, for each tier.

        A rescheduling after a checkpoint is no eviction. --result is the job's own.""",
        groupings=(DEFAULT_TIER, "owner"),
    ),
    ReportKind(
        "claims",
        "Who kept a claim over many jobs while others waited.",
        """Owners who kept claims while other owners waited.

        It needs PublicClaimId in EVENT_LOG_JOB_AD_INFORMATION_ATTRS. Filters choose the claims, never
        those who waited. --result is the job's own.""",
    ),
)
REPORTS = {kind.name: kind for kind in _KINDS}
