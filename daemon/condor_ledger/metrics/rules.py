"""Metrics of rules, actions and notifications."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import product
from urllib.parse import quote

from prometheus_client.core import Metric

from condor_ledger.enforce.audit import ACTIONS_COUNTER
from condor_ledger.enforce.enforcer import Enforcer
from condor_ledger.enforce.live_queue import LiveQueue
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.metrics.families import counters, gauge, gauges
from condor_ledger.notify import outbox
from condor_ledger.rules.decisions import QUARANTINE, WARN, ActionState
from condor_ledger.rules.rule import Rule

_RESTART_FACTS = {"ledgerattempts", "ledgerstarts", "ledgerevictions", "ledgerholds"}
_OFFENDER_LABELS = ("rule", "kind", "schedd", "job_id", "owner", "host", "url")
_NOTIFICATIONS = {
    outbox.SENT: "Messages that were delivered.",
    outbox.FAILED: "Messages that were given up.",
    outbox.RETRIES: "Tries at a message that failed for the time being.",
}


def kind_of(rule: Rule) -> str:
    """Lets the shipped alerts tell what a site's rule is about, whatever it is called."""
    kind = rule.clock.kind if rule.clock else "other"
    if kind == "runaway" and rule.learns_limit:
        return "straggler"  # a learned limit is a likelihood, and no reason to wake anyone
    names = (name.lower() for name in rule.where.my_names) if rule.where else ()
    return "restart_loop" if kind != "runaway" and _RESTART_FACTS.intersection(names) else kind


class RuleMetrics:
    def __init__(
        self,
        enforcer: Enforcer,
        queue: LiveQueue,
        pipeline: Pipeline,
        worst: int,
        base_url: Callable[[], str],
        clock: Callable[[], float],
    ) -> None:
        self._enforcer, self._queue, self._pipeline, self._clock = enforcer, queue, pipeline, clock
        self._worst, self._base_url = worst, base_url

    def collect(self) -> Iterator[Metric]:
        enforcer, rules, stored = self._enforcer, self._enforcer.engine.rules, self._pipeline.counters
        yield from self._over_limit()
        known = [series for rule in rules for series in _known_actions(rule)]
        text = "Decisions of rules, by how they ended."
        yield counters(
            ACTIONS_COUNTER, text, ("rule", "action", "state"), stored.series(ACTIONS_COUNTER), known
        )
        yield gauge(
            "actions_pending", "Actions that are not yet confirmed.", enforcer.executor.count_unconfirmed()
        )
        opened = {rule for rule, _ in enforcer.audit.breaker.opened}
        text = "1 while a rule's breaker is open, for one owner or for all."
        names = [*(rule.name for rule in rules), *opened.intersection([QUARANTINE])]
        yield gauges("breaker_open", text, ["rule"], {(name,): name in opened for name in names})
        yield gauge("rules_paused", "1 between `rules pause` and `rules resume`.", enforcer.paused)
        targets = [(target,) for rule in rules for target in rule.settings.notify]
        for name, text in _NOTIFICATIONS.items():
            yield counters(name, text, ["target"], stored.series(name), targets)
        waiting = dict.fromkeys(targets, 0.0) | dict(stored.series(outbox.WAITING))
        yield gauges(outbox.WAITING, "Messages that are sealed and not yet delivered.", ["target"], waiting)

    def _over_limit(self) -> Iterator[Metric]:
        by_rule: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
        for key, violations in self._enforcer.scheduler.over_limit.jobs.items():
            for violation in violations:
                by_rule[violation.rule].append((violation.since, key))
        counts: dict[tuple[str, ...], float] = {}
        offenders: dict[tuple[str, ...], float] = {}
        for rule in self._enforcer.engine.rules:
            counts[rule.name, kind_of(rule)] = len(by_rule[rule.name])
            for since, key in heapq.nsmallest(self._worst, by_rule[rule.name]):
                job = self._queue.jobs[key]
                host = job.attempts[-1].host if job.attempts else None
                about = (self._pipeline.schedds.shown(job.schedd), job.job_id, job.owner, host)
                url = f"{self._base_url()}/jobs/{quote(key)}"
                labels = (rule.name, kind_of(rule), *((text or "")[:255] for text in about), url)
                offenders[labels] = max(0, int(self._clock()) - since)
        yield gauges("jobs_over_limit", "Jobs that are past a rule's limit.", ("rule", "kind"), counts)
        text = "For how long each of a rule's worst offenders has been past its limit."
        yield gauges("job_over_limit_seconds", text, _OFFENDER_LABELS, offenders)


def _known_actions(rule: Rule) -> Iterator[tuple[str, str, str]]:
    actions = [rule.action, *([rule.kind.then] if rule.kind.then else [])]
    states = [state for state in ActionState if state is not ActionState.PENDING]
    yield from product([rule.name], actions, states)
    if rule.settings.warn_at is not None:
        yield rule.name, WARN, ActionState.DONE if rule.enforce else ActionState.OBSERVED
