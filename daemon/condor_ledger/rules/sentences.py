"""What is true of a job that a rule with no clock fires on, in words for its owner."""

import math
from collections.abc import Callable, Iterator

from condor_ledger.durations import format_duration, format_limit
from condor_ledger.events.model import Value
from condor_ledger.record.attributes import as_number
from condor_ledger.record.carried import sum_over_attempts
from condor_ledger.record.model import Outcome
from condor_ledger.rules.expressions import CURRENT_TIME, Condition, Expression, is_true
from condor_ledger.rules.facts import JobView, is_bound
from condor_ledger.rules.retry_elsewhere import counts_failed_starts
from condor_ledger.rules.sibling_group import PeerFigures
from condor_ledger.text import counted, listed, one_line, plural_ending, times

_LONGEST_QUOTE = 200
_MOST_CLAUSES = 6
_EARLIEST_DATE = 10**9

# By an attribute's name in lower case: what is said of 0, and of any other number.
_HOLDS = ("has never been held", "has been held {times}")
_STARTS = ("has never been started", "has been started {times}")
_RUNS = ("has never run", "has begun to run {times}")
_AMOUNTS: dict[str, tuple[str | None, str]] = {
    "ledgerattempts": _STARTS,
    "numshadowstarts": _STARTS,
    "ledgerstarts": _RUNS,
    "numjobstarts": _RUNS,
    "ledgerholds": _HOLDS,
    "numholds": _HOLDS,
    "ledgerevictions": ("has never been evicted", "has been evicted {times}"),
    "ledgercheckpoints": ("has never taken a checkpoint", "has taken a checkpoint {times}"),
    "ledgerlostseconds": ("has lost no run time", "has lost {duration} of run time"),
    "ledgerworkseconds": (None, "has done {duration} of reference work"),
    "ledgerattemptseconds": ("is not running", "has run {duration} without a restart"),
    "ledgerpeers": ("has no sibling that has succeeded", "has {number} finished sibling{s}"),
    "ledgerpeerseconds": (None, "has siblings of which 95% end within {duration}"),
    "ledgerpeerlimit": (None, "has a limit of {duration} by its siblings"),
    "remotewallclocktime": (None, "ran {duration} in its earlier attempts"),
    "remoteusercpu": (None, "has used {duration} of CPU time"),
    "memoryusage": (None, "uses {number} MB of memory"),
    "diskusage": (None, "uses {number} KB of disk"),
    "requestmemory": (None, "asks for {number} MB of memory"),
    "requestdisk": (None, "asks for {number} KB of disk"),
    "requestcpus": (None, "asks for {number} CPU{s}"),
    "requestgpus": ("asks for no GPU", "asks for {number} GPU{s}"),
    "qdate": (None, "was submitted {ago}"),
    "jobcurrentstartdate": (None, "was last started {ago}"),
    "clusterid": (None, "is in cluster {number}"),
    "holdreasoncode": (None, "is held with code {number}"),
    "holdreasonsubcode": (None, "is held with subcode {number}"),
}
_TEXTS = {
    "owner": "belongs to {}",
    "holdreason": 'is held for the reason "{}"',
    "executionhosthistory": "has run on {}",
}
_ENDINGS: dict[Value, str] = {Outcome.ERROR: "ended in an error", Outcome.VANISHED: "ended without a trace"}


def tell(where: Condition, view: JobView) -> str:
    """Only the terms of the `where` that make it true are told."""

    def test(expression: Expression) -> bool:
        return is_true(expression.evaluate(view.my, view.machine))

    clauses = list(dict.fromkeys(each for term in where.reasons(test) for each in _clauses(term, view)))
    if not clauses:
        return "the rule applies to the job" + (" at this time" if where.expression.my_names else "")
    clauses = clauses[:_MOST_CLAUSES]
    for index, (before, clause) in enumerate(zip(clauses.copy(), clauses[1:], strict=False), 1):
        if clause.startswith("the job "):
            clauses[index] = ("" if before.startswith("the job ") else "it ") + clause.removeprefix(
                "the job "
            )
    first = clauses[0]
    clauses[0] = f"the job's {first.removeprefix('its ')}" if first.startswith("its ") else first
    return listed(clauses)


def tell_of_peers(peers: PeerFigures) -> str:
    seconds = peers.seconds or 0
    unit = 1 if seconds < 600 else 60
    took = f"took under {format_limit(math.ceil(seconds / unit) * unit)}"
    at_speed = " at this host's speed" if peers.is_scaled else ""
    return f"95% of its {counted(peers.succeeded, 'finished sibling')} {took}{at_speed}"


def _clauses(term: Condition, view: JobView) -> Iterator[str]:
    expression = term.expression
    names = [name for name in expression.my_names if name.lower() != CURRENT_TIME.lower()]
    now = view.now if len(names) < len(expression.my_names) else None
    if counts_failed_starts(expression):
        failed = sum_over_attempts(
            view.job, "unstarted", lambda each: bool(each.ended_at) and each.executed is False
        )
        yield (
            f"the job has failed to start {times(failed)}" if failed else "the job has never failed to start"
        )
        names = [name for name in names if _AMOUNTS.get(name.lower()) not in (_STARTS, _RUNS)]
    of_machine = [n for n in expression.bare_names if view.my(n) is None and view.machine(n) is not None]
    for name in names:
        if name not in of_machine:
            yield _known(name, view) or _attribute("its", name, view.my, term, now)
    for name in (*of_machine, *expression.target_names):
        if name.lower() in ("machine", "name") and (place := view.machine(name)):
            yield f"the job {'is' if view.job.running else 'was last'} on {_short(place)}"
        else:
            yield _attribute("its machine's", name, view.machine, term, now)


def _known(name: str, view: JobView) -> str | None:
    name, value, job = name.lower(), view.my(name), view.job
    if name == "jobstatus":
        return f"the job is {job.state}"
    if name == "enteredcurrentstatus":
        return f"the job has been {job.state} for {format_duration(max(0, view.now - job.state_since))}"
    if name == "ledgerhostchanged":
        return f"the job has {'' if value else 'not '}moved to another host"
    if name == "ledgerlastoutcome":
        return f"its last attempt {_ENDINGS.get(value, f'was {value}')}" if value else "no attempt has ended"
    if name.startswith("holdreason") and value is None:
        return f"the job is {job.state}"
    if name in _TEXTS and isinstance(value, str):
        value = value.replace(",", ", ") if name == "executionhosthistory" else value
        return f"the job {_TEXTS[name].format(_short(value))}" if value else None
    if name not in _AMOUNTS or (number := as_number(value)) is None or not 0 <= number < 2**63:
        return None
    none, some = _AMOUNTS[name]
    least = "at least " if is_bound(name, view) else ""
    words = (none if number == 0 and none and not least else some).format(
        times=least + times(number),
        duration=least + format_duration(number),
        number=_spelled(number),
        s=plural_ending(number),
        ago=_ago(number, view.now),
    )
    return f"the job {words}"


def _attribute(
    whose: str, name: str, look_up: Callable[[str], Value], term: Condition, now: float | None
) -> str:
    """One whose meaning only the site knows. `now` is given if the term reads the time."""
    value = look_up(name)
    if value is None:
        return f"{whose} {name} is not set"
    if now is not None and _EARLIEST_DATE < (date := as_number(value) or 0) <= now:
        return f"{whose} {name} was {_ago(date, now)}"
    words = f"{whose} {name} is {_spelled(value)}"
    if term.comparison:
        operator, other = term.comparison
        mark = other.evaluate(lambda _: None, lambda _: None)
        if mark != value and as_number(mark) is not None:
            words += f" ({'less' if '<' in operator else 'more'} than {_spelled(mark)})"
    return words


def _ago(time: float, now: float) -> str:
    return f"{format_duration(max(0, now - time))} ago"


def _spelled(value: Value) -> str:
    if isinstance(value, str):
        return f'"{_short(value)}"'
    return f"{value:.10g}" if isinstance(value, float) else str(value).lower()


def _short(value: Value) -> str:
    return one_line(str(value), _LONGEST_QUOTE)
