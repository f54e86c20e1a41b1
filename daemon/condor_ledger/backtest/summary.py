"""What a rule does, what it could not see, and how far a backtest's figures can be trusted."""

import shlex
from collections.abc import Iterator

from condor_ledger.backtest.diagnostics import Diagnostic, Why, key_that_mentions
from condor_ledger.backtest.replay import RuleTotals
from condor_ledger.backtest.runner import Backtest
from condor_ledger.config import Config
from condor_ledger.durations import format_limit
from condor_ledger.rules.actions import Stops
from condor_ledger.rules.expressions import Expression, Fact
from condor_ledger.rules.facts import LEDGER_FACTS, likely_meant
from condor_ledger.rules.peer_limit import LEAST_LIMIT_SECONDS
from condor_ledger.rules.rule import Rule
from condor_ledger.text import counted, times


def describe(rule: Rule) -> str:
    settings, kind = rule.settings, rule.kind
    does = kind.does if rule.enforce or kind.call is None else f"would {kind.do}"
    sentences = [f"It {does} {_when(rule)}."]
    if rule.for_job:
        waited = format_limit(rule.waited_seconds)
        sentences.append(f"The slot goes to a job that has waited {waited} and passes `{rule.for_job.text}`.")
    if rule.raises_memory:
        sentences.append(
            f"It multiplies the request by {rule.factor:g}, or goes to what the job or its siblings have "
            f"used, up to {settings.max_memory:,} MB. A held job is then released."
        )
    if rule.blame:
        sentences.append("It avoids the hosts of the failures that it counts, and vacates no attempt.")
    if isinstance(rule.limit, Fact):
        least = LEAST_LIMIT_SECONDS if settings.least_limit is None else settings.least_limit
        sentences.append(f"That limit is never under {format_limit(least)}.")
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
    if rule.raises_memory:
        return "when it is held or evicted for its memory" + (f", if {where}" if where else "")
    if rule.clock is None or rule.limit is None:
        return f"when {where} turns true"
    limit = f"`{rule.limit.text}` seconds" if isinstance(rule.limit, Expression) else format_limit(rule.limit)
    limit = "the limit learned from its siblings" if isinstance(rule.limit, Fact) else limit
    return f"when {rule.clock.when.format(limit)}" + (f", if {where}" if where else "")


_NO_WORK_SECTION = "LedgerWorkSeconds counts every host as equally fast, as there is no [work] section."
_METHODS = {
    Stops.JOB: "what each job went on to use, to its end",
    Stops.RUN: "the rest of each attempt, less the unsaved work thrown away",
}


def warnings_without_history(rule: Rule, config: Config) -> Iterator[str]:
    for name in rule.named_attributes:
        if meant := likely_meant(name, [*LEDGER_FACTS, *config.attributes]):
            yield f"{key_that_mentions(rule, name)}: {name} is read from the job ad. Did you mean {meant}?"
    if rule.uses_speeds and config.work is None:
        yield _NO_WORK_SECTION
    elif rule.uses_speeds and config.work:
        yield f"No host's {config.work.speed} is recorded yet. {_how_to_log(config.work.speed)}"


def warnings_from_history(totals: RuleTotals, backtest: Backtest) -> Iterator[str]:
    for diagnostic, jobs in totals.diagnostics.most_common():
        if said := _explain(diagnostic, jobs, *totals.examples[diagnostic], backtest):
            yield f"{diagnostic.key}: {said}"
    work = backtest.config.work
    if totals.rule.uses_speeds and work is None:
        yield _NO_WORK_SECTION
    elif totals.rule.uses_speeds and work and not backtest.has_speeds:
        yield (
            f"No host's {work.speed} is recorded, so every host counts as the reference. "
            + _advice_for_machine(work.speed, backtest)
        )


def _explain(diagnostic: Diagnostic, jobs: int, job_id: str, values: str, backtest: Backtest) -> str | None:
    name, some = diagnostic.subject, f"{counted(jobs, 'job')} ({'such as ' if jobs > 1 else ''}{job_id})"
    match diagnostic.why:
        case Why.NEVER_RECORDED:
            advice = _misspelling(name, backtest) or (
                "The daemon fetches it from the queue while a rule or `attributes` names it; "
                "logs have it if EVENT_LOG_JOB_AD_INFORMATION_ATTRS does."
            )
            return f"{name} was never recorded for {some}. {advice}"
        case Why.JOB_LACKS:
            advice = _misspelling(name, backtest) or (
                f"A submit file or transform sets it; `{name} ?: DEFAULT` stands in where none does."
            )
            return f"undefined for {some} with no {name}, so the rule does not fire. {advice}"
        case Why.MACHINE_LACKS:
            advice = _advice_for_machine(name, backtest)
            return f"undefined for {some} whose machine's {name} is not in the log. {advice}"
        case Why.NO_FACT_YET:
            needs = "an attempt's ending has settled" if name.lower().startswith("ledger") else "it is held"
            return f"undefined for {some}: a job has {name} only when {needs}."
        case Why.FEW_SIBLINGS:  # that is no fault of the rule
            return None
        case Why.UNUSABLE:
            shown = f" For {job_id}, {values}." if values else ""
            return f"for {some} the result is {name}, so the rule does not fire.{shown}"


def _misspelling(name: str, backtest: Backtest) -> str | None:
    # The configuration may have the same misspelling.
    kept = (each for each in backtest.config.attributes if each.lower() != name.lower())
    known = [*LEDGER_FACTS, *kept, *backtest.job_attributes, "Owner", "GlobalJobId", "JobUniverse"]
    if meant := likely_meant(name, known):
        return f"Did you mean {meant}?"
    if name.lower() not in map(str.lower, known) and (
        meant := likely_meant(name, backtest.machine_attributes)
    ):
        return f"Did you mean TARGET.{meant}?"
    return None


def _advice_for_machine(name: str, backtest: Backtest) -> str:
    if meant := likely_meant(name, backtest.machine_attributes):
        return f"Did you mean {meant}?"
    return _how_to_log(name)


def _how_to_log(name: str) -> str:
    return (
        f"Add {name} to `ulog_execute_attrs`, or else to SYSTEM_JOB_MACHINE_ATTRS with "
        f"MachineAttr{name}0 in EVENT_LOG_JOB_AD_INFORMATION_ATTRS."
    )


def summary(totals: RuleTotals, backtest: Backtest) -> Iterator[str]:
    """The first sentence is the headline."""
    share = f"{totals.jobs:,} of {counted(backtest.jobs, 'job')}"
    yield f"{totals.rule.name}: would have hit {share}{_actions(totals)}."
    if totals.jobs:
        unfinished = f"; {totals.unfinished:,} had not finished" if totals.unfinished else ""
        yield f"Went on to succeed: {totals.succeeded:,} of {totals.jobs:,}{unfinished}."
        yield from _savings(totals)
    if totals.unwatched:
        yield (
            f"Cannot be replayed: {counted(totals.unwatched, 'job')} that no daemon saw in the queue. Logs "
            f"and the history do not give the {totals.rule.settings.clock} clock."
        )
    if totals.by_owners_log:
        yield (
            f"Replayed from the owner's log: {counted(totals.by_owners_log, 'job')}. The daemon judges such "
            "a job by the queue alone, so it may act later or not at all. Follow EVENT_LOG to get these hits."
        )
    if totals.rule.kind.serves_another_job:
        yield (
            "Approximate: victims are paired with jobs then waiting on the same schedd, as if any slot "
            f"suited any job, in passes up to {format_limit(backtest.room_pass_seconds)} apart."
        )
    if blocked := totals.first_blocked:
        yield (
            f"The breaker would have opened at {blocked.decided_at.astimezone():%Y-%m-%d %H:%M %Z}, on job "
            f"{blocked.job_id} of {blocked.owner or 'an unknown owner'}, and blocked "
            f"{counted(totals.blocked, 'action')}. These figures leave it out."
        )
    elif totals.jobs and totals.rule.kind.restrained:
        yield "The breaker would have stayed closed."
    if totals.exempt:
        yield f"Exempt: {counted(totals.exempt, 'scheduler universe job')}."
    if totals.with_few_siblings:
        yield f"Too few siblings had finished to give a limit: {counted(totals.with_few_siblings, 'job')}."
    if totals.unjudged:
        yield f"Could not be judged: {counted(totals.unjudged, 'job')}, for want of an attribute."
    yield from warnings_from_history(totals, backtest)


def _actions(totals: RuleTotals) -> str:
    actions = ", ".join(f"{count:,} {action}" for action, count in sorted(totals.actions.items()))
    return f" ({actions})" if actions else ""


def _savings(totals: RuleTotals) -> Iterator[str]:
    kind = totals.rule.kind
    if kind.serves_another_job:
        lost = format_core_hours(totals.core_hours_lost)
        yield f"Core-hours saved: none, as the slots stay busy. Unsaved work thrown away: {lost}."
    elif kind.stops:
        method = _METHODS[kind.stops]
        if kind.then and totals.actions[kind.then]:
            method += f"; after a {kind.then}, all that the job went on to use"
        yield f"Core-hours saved: {format_core_hours(totals.core_hours_saved)} ({method})."
    else:
        yield "Core-hours saved: none; the job is assumed to run as it did."
    if totals.assumes_one_core:
        yield "Where the log gives no core count, one core is assumed."


def format_core_hours(hours: float) -> str:
    return f"{hours:,.1f}" if abs(hours) >= 1 else f"{hours:.3f}" if hours else "0"
