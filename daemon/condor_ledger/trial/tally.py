"""The totals of one rule over a replay."""

from collections import Counter
from dataclasses import dataclass, field

from condor_ledger.rules.decisions import WARN
from condor_ledger.rules.rule import Rule
from condor_ledger.trial.doubts import Doubt, Why
from condor_ledger.trial.hits import Hit
from condor_ledger.trial.playback import Standing
from condor_ledger.trial.stories import Story


@dataclass
class Tally:
    rule: Rule
    jobs: int = 0  # those that were hit; a warning is no hit
    succeeded: int = 0
    unfinished: int = 0
    by_owners_log: int = 0  # those of them that the daemon judges by the queue alone
    actions: Counter[str] = field(default_factory=Counter)
    core_hours_saved: float = 0
    core_hours_lost: float = 0
    assumes_one_core: bool = False
    exempt: int = 0
    unjudged: int = 0
    doubts: Counter[Doubt] = field(default_factory=Counter)  # how many jobs each is about
    examples: dict[Doubt, tuple[str, str]] = field(default_factory=dict)  # a job's id, and its values
    first_blocked: Hit | None = None
    blocked: int = 0

    def count_hit(self, hit: Hit, standing: Standing) -> None:
        self.actions[hit.action] += 1
        self.core_hours_saved += hit.core_hours_saved
        self.core_hours_lost += hit.core_hours_lost
        standing.was_hit |= hit.action != WARN

    def count_job(self, story: Story, standing: Standing) -> None:
        if standing.was_hit:
            self.jobs += 1
            self.succeeded += story.succeeded
            self.unfinished += story.final.in_queue
            self.by_owners_log += story.final.vouched is not None
            return
        self.exempt += standing.exempt
        self.unjudged += any(doubt.why is Why.NEVER_RECORDED for doubt in standing.doubts)
        for doubt, values in standing.doubts.items():
            self.doubts[doubt] += 1
            self.examples.setdefault(doubt, (story.final.job_id, values))
