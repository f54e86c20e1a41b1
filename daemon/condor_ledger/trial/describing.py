"""What a rule does, in plain words."""

import shlex

from condor_ledger.durations import format_limit
from condor_ledger.rules.expressions import Expression
from condor_ledger.rules.rule import Rule
from condor_ledger.rules.sentences import times

_WHEN = {
    "attempt": "its attempt has run for {}",
    "total": "it has run for {} over all its attempts",
    "since_checkpoint": "it has run for {} with no checkpoint",
    "work": "it has done {} of reference work",
    "idle": "it has been idle for {}",
    "held": "it has been held for {}",
    "suspended": "it has been suspended for {}",
    "disconnected": "it has been disconnected for {}",
    "transfer": "it has been transferring files for {}",
}


def describe(rule: Rule) -> str:
    settings, kind = rule.settings, rule.kind
    does = kind.does if rule.enforce or kind.call is None else f"would {kind.do}"
    sentences = [f"It {does} {_when(rule)}."]
    if rule.for_job:
        waited = format_limit(rule.waited_seconds)
        sentences.append(f"The slot goes to a job that has waited {waited} and passes `{rule.for_job.text}`.")
    if rule.blame:
        sentences.append("It avoids the hosts of the failures that it counts, and vacates no attempt.")
    if rule.command:
        sentences.append(f"The command is `{shlex.join(rule.command)}`.")
    if rule.times:
        then = f", and then a {kind.then}" if kind.then else ""
        sentences.append(f"At most {times(rule.times)} for each job{then}.")
    if settings.warn_at:
        mark = f"{settings.warn_at * 100:g}% of the limit"
        if isinstance(rule.limit, int | float):
            mark = format_limit(rule.limit * settings.warn_at)
        sentences.append(f"It warns at {mark}.")
    if settings.notify:
        sentences.append(f"It tells {', '.join(settings.notify)}.")
    elif kind.call is None:
        sentences.append("It tells no one, and shows in `actions` and the metrics.")
    if settings.scheduler_universe:
        sentences.append("It also judges DAGMan and other scheduler universe jobs.")
    return " ".join(sentences)


def _when(rule: Rule) -> str:
    where = f"`{rule.where.text}`" if rule.where else None
    if rule.settings.clock is None or rule.limit is None:
        return f"when {where} turns true"
    limit = f"`{rule.limit.text}` seconds" if isinstance(rule.limit, Expression) else format_limit(rule.limit)
    return f"when {_WHEN[rule.settings.clock].format(limit)}" + (f", if {where}" if where else "")
