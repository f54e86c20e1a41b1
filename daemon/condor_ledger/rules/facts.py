"""What an expression sees of a job: its attributes, and the ledger's own facts, which override them."""

import difflib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from itertools import groupby, islice, product

from condor_ledger.events.model import Attributes, Value
from condor_ledger.record.attributes import as_number, look_up, spelling_in
from condor_ledger.record.carried import over_attempts, sum_over_attempts
from condor_ledger.record.fold.checkpoints import takes_none
from condor_ledger.record.model import Attempt, Job, Outcome, RunCounts, State
from condor_ledger.record.observations import JobStatus
from condor_ledger.record.unread import between
from condor_ledger.rules.expressions import Expression, LookUp
from condor_ledger.rules.logged_attributes import as_logged
from condor_ledger.rules.peer_limit import LEAST_LIMIT_SECONDS
from condor_ledger.rules.proof import Proof, run_seconds
from condor_ledger.rules.sibling_group import PeerFigures
from condor_ledger.rules.siblings import Siblings
from condor_ledger.rules.work import Speeds

_VERY_MANY = 10**9
_UNKNOWN_HOSTS = [f"unknown-{number}" for number in range(100)]
_NO_SIBLINGS = Siblings()


class JobView:
    """One job at one time. `fresh` holds attributes that were fetched a moment ago."""

    __slots__ = ("_given", "_run", "fresh", "job", "now", "proof", "siblings", "speeds")

    def __init__(
        self,
        job: Job,
        now: float,
        speeds: Speeds,
        fresh: Attributes | None = None,
        siblings: Siblings = _NO_SIBLINGS,
    ) -> None:
        self.job, self.now, self.speeds, self.fresh, self.siblings = job, now, speeds, fresh, siblings
        self._given: Attributes | None = None
        self.proof = Proof(job, now, is_fresh=fresh is not None)
        self._run: list[Attempt] | None = None

    @property
    def run(self) -> list[Attempt]:
        """The job's current run, worked out once for all rules."""
        if self._run is None:
            self._run = self.job.current_run
        return self._run

    @property
    def is_between_slots(self) -> bool:
        """Whether the job was rescheduled after a checkpoint, and has yet to execute again."""
        running = self.job.running
        if running is None:
            return bool(self.job.attempts and self.run)
        return running.started_at is None and len(self.run) > 1

    @property
    def peers(self) -> PeerFigures:
        return self.siblings.peers_of(self.job)

    def given(self, name: str, value: Value) -> "JobView":
        """The same, but for one attribute or fact."""
        view = copy(self)
        view._given = (self._given or {}) | {name.lower(): value}
        return view

    def my(self, name: str) -> Value:
        lowered = name.lower()
        if self._given and lowered in self._given:
            return self._given[lowered]
        if known := _KNOWN.get(lowered):
            return known(self)
        return as_logged(self.job, lowered, self._in_ad(name, lowered))

    def _in_ad(self, name: str, lowered: str) -> Value:
        if self.fresh is not None:
            return look_up(self.fresh, name)
        if name in self.job.attributes:
            return self.job.attributes[name]
        return self.job.own_attributes().get(lowered, look_up(self.job.attributes, name))

    def possibilities(self, expression: Expression, names: Sequence[str] | None = None) -> Iterator[LookUp]:
        """`my`, with the facts that an unread stretch leaves open at each value that could change the result.

        Those are the ends of a fact's range, and the values around each one that it may be compared with.
        """
        yield self.my
        names = [name.lower() for name in (expression.my_names if names is None else names)]
        if not self.proof.unread or not (doubted := [name for name in names if name in _DOUBTED]):
            return
        marks = [*expression.constants, *map(self.my, names)]
        for values in product(*(_values_of(name, self, marks) for name in doubted)):
            chosen = dict(zip(doubted, values, strict=True))
            attempts, starts = as_number(chosen.get("ledgerattempts")), as_number(chosen.get("ledgerstarts"))
            if attempts is not None and starts is not None:
                chosen["ledgerattempts"] = max(attempts, starts + _failures(self))
            yield self.with_values(chosen)

    def with_values(self, chosen: Attributes) -> LookUp:
        """`my`, but for these, whose names are in lower case."""
        return lambda name: chosen[name.lower()] if name.lower() in chosen else self.my(name)

    def machine(self, name: str) -> Value:
        if not self.job.attempts:
            return None
        attempt = self.job.attempts[-1]
        value = look_up(attempt.machine, name)
        return {"machine": attempt.host, "name": attempt.slot}.get(name.lower()) if value is None else value

    def has_fetched(self, name: str) -> bool:
        if self.fresh is not None:  # a reload can bring a rule that the query did not know of
            return _has(self.fresh, name)
        if name in self.job.attributes:
            return True
        own = self.job.own_attributes()
        if name.lower() in own:
            return own[name.lower()] is not None or self.job.queued_at is not None
        return _has(self.job.attributes, name)


def _has(attributes: Attributes, name: str) -> bool:
    return spelling_in(attributes, name) is not None


def host_history(job: Job) -> list[str | None]:
    """The host of each start, and each other host that a rescheduling took the job to."""
    hosts: list[str | None] = []
    for run in job.runs():
        hosts += (host for host, _ in groupby(attempt.host for attempt in run if attempt.executed))
    return hosts


def _joined_hosts(job: Job) -> str:
    if job.carried is None:
        return ",".join(filter(None, host_history(job)))

    def add(so_far: tuple[RunCounts, str], index: int) -> tuple[RunCounts, str]:
        before, joined = so_far
        after, host = job.count_attempt(before, index), job.attempts[index].host
        is_new = after.starts > before.starts or after.last_hosts != before.last_hosts
        return after, f"{joined},{host}" if host and is_new else joined

    return over_attempts(job, "hosts", add, (RunCounts(), ""))[1][1:]


def _starts(view: JobView) -> int:
    job, figures = view.job, view.proof.figures
    starts = job.run_counts.starts
    if not view.proof.unread:
        return starts
    counted = _without_reschedulings(view, figures.job_starts if figures else 0)
    return max(starts - _unsure_restarts(view), counted)


def _attempts(view: JobView) -> int:
    if not view.proof.unread:
        return view.job.tries
    return max(view.job.tries - _unsure_restarts(view), _starts(view) + _failures(view))


def _unsure_restarts(view: JobView) -> int:
    """An attempt that follows an ending that no log told may only continue a rescheduled one."""
    if takes_none(view.job):
        return 0

    def may_be_untold(attempt: Attempt) -> bool:
        if attempt.outcome is Outcome.ERROR:  # after a gap, that can be a later start's failure
            known_until = max(attempt.opened_at, attempt.vouched_at)
            return attempt.start_hidden or bool(
                between(view.proof.unread, known_until, attempt.ended_at or 0)
            )
        return attempt.outcome is Outcome.VANISHED

    def add(so_far: int, index: int) -> int:
        return so_far + (may_be_untold(attempts[index - 1]) and attempts[index].executed is not False)

    attempts = view.job.attempts
    return over_attempts(view.job, ("unsure", view.proof.basis), add, 0, first=1)


def _without_reschedulings(view: JobView, starts: int) -> int:
    """The least that one of HTCondor's counts of starts comes to. An old schedd does not tell them apart."""
    figures = view.proof.figures
    if figures is not None and figures.reschedulings is not None:
        return starts - figures.reschedulings
    if view.proof.may_hide_checkpoints:
        return min(starts, 1)
    return starts - sum_over_attempts(
        view.job, "rescheduled", lambda each: each.outcome is Outcome.RESCHEDULED
    )


def _failures(view: JobView) -> int:
    """The attempts that are known not to have executed."""

    def has_failed(each: Attempt) -> bool:
        return (
            each.executed is False
            and each.outcome is not Outcome.VANISHED
            and (each.ended_at is not None or not view.is_between_slots)
            and not between(view.proof.unread, each.opened_at, each.ended_at or view.now)
        )

    return sum_over_attempts(view.job, ("failures", view.proof.basis), has_failed)


def _most_attempts(view: JobView) -> float:
    return view.job.tries + view.proof.hidden_attempts


def _holds(view: JobView) -> int:
    figures = view.proof.figures if view.proof.unread else None
    return max(view.job.holds, figures.holds if figures else 0)


def _checkpoints(view: JobView) -> int:
    return sum_over_attempts(
        view.job, "checkpoints", lambda each: len(each.checkpoints) + bool(each.unread_checkpoint_at)
    )


def _lost_seconds(view: JobView) -> int:
    """Of an attempt with an unread stretch, only what follows it: a checkpoint may have saved the rest."""

    def lost_in(attempt: Attempt) -> int:
        lost, end = attempt.lost_seconds or 0, attempt.ended_at or 0
        if lost and view.proof.unread and (unread := between(view.proof.unread, end - lost, end)):
            is_told = attempt.outcome is not Outcome.VANISHED
            ran_at = next((time for time in attempt.ran_at if time >= unread[-1][1]), end)
            lost = min(lost, max(0, end - ran_at)) if is_told else 0
        return lost

    return sum_over_attempts(view.job, ("proven loss", view.proof.basis), lost_in)


def _host_changed(view: JobView) -> bool:
    hosts = view.job.run_counts.last_hosts
    return len(hosts) > 1 and None not in hosts and hosts[0] != hosts[1]


def _last_outcome(view: JobView) -> str | None:
    def latest(so_far: str | None, index: int) -> str | None:
        attempt = view.job.attempts[index]
        if attempt.outcome is Outcome.VANISHED and not attempt.settled:
            return None  # the history can take long to tell, and the ending before is not the last
        return (
            attempt.outcome.value
            if attempt.settled and attempt.outcome is not Outcome.RESCHEDULED
            else so_far
        )

    return over_attempts(view.job, "last outcome", latest, None)


def _evictions(view: JobView) -> int:
    return sum_over_attempts(
        view.job, "evictions", lambda each: each.settled and each.outcome is Outcome.EVICTED
    )


def peer_limit(view: JobView, least_limit: float = LEAST_LIMIT_SECONDS) -> int | None:
    limit = view.peers.limit
    return None if limit is None else max(limit, math.ceil(least_limit))


PEER_COUNT, PEER_SECONDS, PEER_LIMIT = "LedgerPeers", "LedgerPeerSeconds", "LedgerPeerLimit"
PEER_FACTS: dict[str, Callable[[JobView], Value]] = {
    PEER_COUNT: lambda view: view.peers.succeeded,
    PEER_SECONDS: lambda view: view.peers.seconds,
    PEER_LIMIT: peer_limit,
}
OWN_FACTS: dict[str, Callable[[JobView], Value]] = {
    "ExecutionHostHistory": lambda view: _joined_hosts(view.job),
    "LedgerAttempts": _attempts,
    "LedgerStarts": _starts,
    "LedgerEvictions": _evictions,
    "LedgerHolds": _holds,
    "LedgerCheckpoints": _checkpoints,
    "LedgerLostSeconds": _lost_seconds,
    "LedgerWorkSeconds": lambda view: int(view.speeds.work_seconds(view.job, view.now, view.proof)),
    "LedgerAttemptSeconds": lambda view: int(view.proof.of_run(view.run).seconds),
    "LedgerHostChanged": _host_changed,
    "LedgerLastOutcome": _last_outcome,
}
LEDGER_FACTS = OWN_FACTS | PEER_FACTS


def _most_lost_seconds(view: JobView) -> float:
    job, proof = view.job, view.proof
    return (
        math.inf
        if proof.hidden_endings
        else sum_over_attempts(job, "loss", lambda each: each.lost_seconds or 0)
    )


def _most_attempt_seconds(view: JobView) -> float:
    if view.proof.hidden_endings and view.proof.may_hide_checkpoints:
        return math.inf  # the run may go back beyond a rescheduling that no log told
    if view.job.running and view.job.running.started_at is None and view.job.running.executed is not False:
        return math.inf
    attempts = view.job.attempts
    first = len(attempts) - len(view.run)

    def add(so_far: float, index: int) -> float:
        return so_far + run_seconds(attempts[index], attempts[index].ended_at or view.now)

    return over_attempts(view.job, ("longest run", first), add, 0.0, first)


def _most_work_seconds(view: JobView) -> float:
    if view.proof.hidden_endings and view.proof.may_hide_checkpoints:
        return math.inf
    may_be_kept = view.proof.may_hide_checkpoints

    def work_of(attempt: Attempt) -> float:
        if attempt is view.job.running or attempt.kept_seconds or may_be_kept:
            return view.speeds.factor(attempt) * run_seconds(attempt, attempt.ended_at or view.now)
        return 0

    return sum_over_attempts(view.job, ("most work", may_be_kept), work_of)


# For a job with an unread stretch, the facts above give the least that a number can be, and these the most.
_MOST: dict[str, Callable[[JobView], float]] = {
    "ledgerattempts": _most_attempts,
    "ledgerstarts": lambda view: _most_attempts(view) - _failures(view),
    "ledgerevictions": lambda view: _evictions(view) + view.proof.hidden_endings,
    "ledgerholds": lambda view: 0 if view.proof.figures else math.inf,
    "ledgercheckpoints": lambda view: math.inf if view.proof.may_hide_checkpoints else 0,
    "ledgerlostseconds": _most_lost_seconds,
    "ledgerworkseconds": _most_work_seconds,
    "ledgerattemptseconds": _most_attempt_seconds,
}
_DOUBTED = {*_MOST, "executionhosthistory", "ledgerhostchanged", "ledgerlastoutcome"}


def _values_of(name: str, view: JobView, marks: Sequence[Value]) -> Sequence[Value]:
    known, proof = view.my(name), view.proof
    if name in _MOST:
        least = int(as_number(known) or 0)
        most = int(min(max(least, _MOST[name](view)), least + _VERY_MANY))
        numbers = (number for mark in marks if (number := as_number(mark)) and least <= number <= most)
        near = {int(number) + step for number in numbers for step in (-1, 0, 1)}
        return sorted({least, most, *(number for number in near if least < number < most)})
    if name == "ledgerlastoutcome":
        ended = next((attempt for attempt in reversed(view.job.attempts) if attempt.settled), None)
        is_known = not proof.hidden_endings or (ended and (ended.ended_at or 0) >= proof.unread[-1][1])
        return [known] if is_known else [known, None, *(outcome.value for outcome in Outcome)]
    if not proof.hidden_attempts:
        return [known]
    if name == "ledgerhostchanged":
        started = list(islice((each.opened_at for each in reversed(view.job.attempts) if each.executed), 2))
        return [known] if len(started) > 1 and started[1] >= proof.unread[-1][1] else [True, False]
    others = [mark for mark in marks if isinstance(mark, str)] + _UNKNOWN_HOSTS
    return [known, ",".join(filter(None, [*others, str(known)]))]


def is_bound(name: str, view: JobView) -> bool:
    """Whether the fact can be more than its value."""
    return bool(view.proof.unread) and name.lower() in _MOST and len(_values_of(name.lower(), view, ())) > 1


STATUS = {
    State.IDLE: JobStatus.IDLE,
    State.RUNNING: JobStatus.RUNNING,
    State.SUSPENDED: JobStatus.SUSPENDED,
    State.HELD: JobStatus.HELD,
}


def _while_held(value_of: Callable[[Job], Value]) -> Callable[[JobView], Value]:
    return lambda view: value_of(view.job) if view.job.state is State.HELD else None


# Attributes that the record knows sooner than a query of the queue would.
_FROM_RECORD: dict[str, Callable[[JobView], Value]] = {
    "CurrentTime": lambda view: int(view.now),
    "ClusterId": lambda view: view.job.cluster,
    "ProcId": lambda view: view.job.proc,
    "JobStatus": lambda view: int(STATUS[view.job.state]) if view.job.in_queue else None,
    "EnteredCurrentStatus": lambda view: view.job.state_since,
    "HoldReason": _while_held(lambda job: job.reason),
    "HoldReasonCode": _while_held(lambda job: job.reason_code),
    "HoldReasonSubCode": _while_held(lambda job: job.reason_subcode),
}
_KNOWN = {name.lower(): value_of for name, value_of in (LEDGER_FACTS | _FROM_RECORD).items()}
RUNNING_TOTALS = ("LedgerWorkSeconds", "LedgerAttemptSeconds")


# Not a fact: `retry_elsewhere` keeps it in the job ad.
AVOID_LIST = "LedgerAvoidHosts"


def is_unknown_fact(name: str) -> bool:
    lowered = name.lower()
    return lowered.startswith("ledger") and lowered not in _KNOWN and lowered != AVOID_LIST.lower()


def likely_meant(name: str, candidates: Iterable[str]) -> str | None:
    """The candidate that the name is probably a misspelling of."""
    by_lowered = {candidate.lower(): candidate for candidate in candidates}
    if name.lower() in by_lowered:
        return None
    close = difflib.get_close_matches(name.lower(), by_lowered, n=1, cutoff=0.75)
    return by_lowered[close[0]] if close else None


def is_fetched_from_queue(name: str) -> bool:
    return name.lower() not in _KNOWN
