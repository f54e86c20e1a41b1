"""Judging one job at one time: what is due, and when to look again."""

import math
from collections.abc import Sequence

from msgspec import Struct

from condor_ledger.durations import format_limit
from condor_ledger.events.model import Attributes
from condor_ledger.record.model import Job
from condor_ledger.rules.facts import View
from condor_ledger.rules.rule import Rule

# How often an expression that depends on the time is evaluated again.
RECHECK_SECONDS = 2.0


class Decision(Struct, frozen=True):
    rule: Rule
    action: str
    episode: str
    explanation: str


class Assessment(Struct):
    due: list[Decision] = []
    look_again_at: float = math.inf
    needs_attributes: bool = False  # something may be due, but an attribute has not been fetched


class Engine:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = rules
        self._decided: dict[str, dict[str, str]] = {}  # by job key and rule: the last episode

    def remember(self, job_key: str, rule: str, episode: str) -> None:
        self._decided.setdefault(job_key, {})[rule] = episode

    def reconsider(self, job_key: str, rule: str) -> None:
        self._decided.get(job_key, {}).pop(rule, None)

    def forget(self, job_key: str) -> None:
        self._decided.pop(job_key, None)

    def assess(self, job: Job, now: float, fresh: Attributes | None = None) -> Assessment:
        assessment, view = Assessment(), View(job, now, fresh)
        decided = self._decided.get(job.key, {})
        for rule in self.rules:
            self._judge(rule, view, decided.get(rule.name), assessment)
        return assessment

    def still_due(self, rule: Rule, job: Job, now: float, fresh: Attributes, episode: str) -> bool:
        assessment = Assessment()
        self._judge(rule, View(job, now, fresh), None, assessment)
        return any(decision.episode == episode for decision in assessment.due)

    def _judge(self, rule: Rule, view: View, decided: str | None, assessment: Assessment) -> None:
        job, now = view.job, view.now
        reading = rule.clock.read(job, now) if rule.clock and rule.concerns(job) else None
        if rule.clock is None or reading is None or reading.episode == decided:
            return
        # `TIER =!= "Critical"` is true while TIER is merely unknown.
        if not all(map(view.has_fetched, rule.attributes)):
            assessment.needs_attributes = True
            return
        if rule.changes_with_time:
            assessment.look_again_at = min(assessment.look_again_at, now + RECHECK_SECONDS)
        if (limit := rule.limit_for(view)) is None or not rule.selects(view):
            return
        if reading.seconds >= limit:
            explanation = f"{rule.name}: {rule.clock.tell(job, reading)}; the limit is {format_limit(limit)}"
            assessment.due.append(Decision(rule, rule.action, reading.episode, explanation))
        elif reading.rate > 0:
            deadline = now + (limit - reading.seconds) / reading.rate
            assessment.look_again_at = min(assessment.look_again_at, deadline)
