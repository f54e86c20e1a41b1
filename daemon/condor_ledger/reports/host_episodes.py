"""From the attempts of a pool to each place's episodes and its state at the end. It is pure."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from operator import attrgetter

from msgspec import structs

from condor_ledger.reports.host_model import ENOUGH, FAST_SECONDS, Episode, HostAttempt, Judged, Standing
from condor_ledger.reports.host_peers import weigh_failures
from condor_ledger.reports.host_screening import Screening
from condor_ledger.reports.host_shared import Meanwhile
from condor_ledger.reports.host_table import AttemptTable, WeighedAttempts
from condor_ledger.reports.sequential import LEAST_JOBS, Reading, Sign, stretches
from condor_ledger.text import counted

_BLACK_HOLE_SHARE = 0.75
_LONG_RUN = 8  # fast failures that make a black hole, whatever came before and whoever's they are
# A host that cannot start jobs is often handed the same one again. After so many tries it counts as another.
_AS_ANOTHER = 4
_LATEST = 50  # attempts, which are enough to begin or to end an episode
_TOO_MANY_TO_WAIT = 50  # failures that make a suspect, though no other host has had that work since
_UNCOMPARED = (
    "that work was not seen to run well elsewhere meanwhile, so the jobs or the pool may be at fault"
)
_SUCCEEDED, _LASTED, _UNDECIDED = Reading(Sign.SUCCEEDED), Reading(Sign.LASTED), Reading(Sign.UNDECIDED)


class Pool:
    def __init__(self, table: AttemptTable) -> None:
        attempts = WeighedAttempts(table, weigh_failures(table))
        self.screening = Screening(attempts)
        self._limit = self.screening.limit
        self._meanwhile = Meanwhile(attempts)
        self._doubted = {place: self.screening.attempts_of(place) for place in self.screening.doubted}
        self._spans = self._own_spans(self._doubted)

    @cached_property
    def _fails_anyway(self) -> set[int]:
        """Work that failed only on broken hosts may well be sound."""
        return self.screening.excused_work() | {
            attempt.work
            for place, own in self._doubted.items()
            for outside in _outside(own, self._spans[place])
            for attempt in outside
            if attempt.standing is Standing.EXCUSED
        }

    def judge_all(self) -> dict[str, Judged]:
        judged = {place: self._judge(own, self._spans[place]) for place, own in self._doubted.items()}
        for place, failures, total, left_out in self.screening.cleared():
            verdict, since, explanation = _plain_state(len(failures), total)
            judged[place] = Judged(
                verdict=verdict,
                since=since,
                explanation=explanation,
                failures=failures,
                attempts=total,
                left_out=left_out,
            )
        return {place: each for place, each in judged.items() if each.attempts or each.left_out}

    def judge_as_one(self, place: str, other: str) -> Judged:
        """Only the other's latest attempts, as a thousand places can each be held against one black hole."""
        own = self.screening.attempts_of(place)
        latest = self.screening.attempts_of(other, last=max(len(own), _LATEST))
        attempts = [structs.replace(each, place=place) for each in (*own, *latest)]
        attempts.sort(key=attrgetter("opened_at", "job_key", "number"))
        return self._judge(attempts, self._own_spans({place: attempts})[place])

    def _own_spans(self, by_place: Mapping[str, Sequence[HostAttempt]]) -> dict[str, list[slice]]:
        """The earliest first, as a host that is known to be broken excuses no other."""
        possible = [(own, span) for own in by_place.values() for span in _spans(own, self._limit)]
        spans: dict[str, list[slice]] = {place: [] for place in by_place}
        for own, span in sorted(possible, key=lambda pair: pair[0][pair[1].start].opened_at):
            failures = [each for each in own[span] if each.failed and not _is_the_jobs(each)]
            if self._meanwhile.others_failed_too(failures):
                for failure in failures:
                    failure.standing, failure.chance = Standing.EXCUSED, 0.0
            elif self._meanwhile.others_did_well(failures, own):
                for failure in failures:
                    failure.is_explained = True
                spans[own[0].place].append(span)
            else:
                for failure in failures:
                    failure.is_uncompared = True
                if len(failures) >= _TOO_MANY_TO_WAIT:
                    spans[own[0].place].append(span)
        return spans

    def _judge(self, attempts: Sequence[HostAttempt], spans: Sequence[slice]) -> Judged:
        episodes = [self._episode(attempts, span) for span in spans]
        killed = [failure for episode in episodes for failure in episode.failures]
        others = _failures_of_place([each for part in _outside(attempts, spans) for each in part])
        failures = sorted([*killed, *others], key=attrgetter("at"))
        kinds = Counter(map(attrgetter("kind"), attempts))
        moved = {each.job_key for each in attempts if each.kind == "rescheduled"}
        total = kinds["success"] + kinds["moved"] + len(moved) + len(failures)
        doubtful = _last_failures(attempts)
        verdict, since, explanation = _state(attempts, spans, episodes, doubtful, failures, total)
        return Judged(
            verdict=verdict,
            since=since,
            explanation=explanation,
            episodes=tuple(episodes),
            failures=failures,
            doubtful=tuple(doubtful) if verdict is None else (),
            attempts=total,
            left_out=len(attempts) - kinds["running"] - total,
        )

    def _episode(self, attempts: Sequence[HostAttempt], span: slice) -> Episode:
        decided = [each for each in attempts[span] if each.kind == "success" or self._is_killed(each)]
        failures = [each for each in decided if each.failed]
        fast = [each.failed and each.is_fast for each in decided]
        while not decided[len(fast) - 1].failed:  # successes that are too few to end it
            fast.pop()
        is_proved = (
            len(failures) >= _LONG_RUN
            or len({each.owner for each in failures}) > 1
            or sum(each.is_rescued or each.kind == "blamed" for each in failures) >= LEAST_JOBS
        )
        is_black_hole = sum(fast) >= _BLACK_HOLE_SHARE * len(fast) or sum(fast[-_LONG_RUN:]) == _LONG_RUN
        is_compared = not any(each.is_uncompared for each in failures)
        since = min(each.at for each in failures)
        return Episode(
            "black_hole" if is_black_hole and is_proved and is_compared else "suspect",
            since,
            None if span.stop is None else max(attempts[span.stop].opened_at, *(f.at for f in failures)),
            len(decided),
            sorted(failures, key=attrgetter("at")),
            is_compared,
        )

    def _is_killed(self, attempt: HostAttempt) -> bool:
        """Whether an attempt within an episode is one of its failures."""
        return attempt.failed and not (_is_the_jobs(attempt) and attempt.work in self._fails_anyway)


def _spans(attempts: Sequence[HostAttempt], limit: float) -> Iterator[slice]:
    if sum(1 for attempt in attempts if attempt.chance) < LEAST_JOBS:
        return
    indexes, steps = zip(*_steps(attempts), strict=True)
    earliest = 0
    for first, repaired in stretches(steps, limit):
        stop = None if repaired is None else indexes[repaired]
        yield slice(_true_beginning(attempts, earliest, indexes[first], stop), stop)
        earliest = stop or 0


def _steps(attempts: Iterable[HostAttempt]) -> Iterator[tuple[int, Reading]]:
    could_not_start = False
    refusals: Counter[str] = Counter()
    moved: set[str] = set()
    for index, attempt in enumerate(attempts):
        if attempt.chance:
            could_not_start = not attempt.started
            sign = Sign.FAILED_FAST if attempt.is_fast else Sign.FAILED
            yield (
                index,
                Reading(
                    sign, attempt.chance, f"{attempt.job_key} {refusals[attempt.job_key] // _AS_ANOTHER}"
                ),
            )
            refusals[attempt.job_key] += attempt.kind == "blamed" and not attempt.started
        elif attempt.kind == "success":
            yield index, _SUCCEEDED
        elif attempt.failed:
            if could_not_start and attempt.started:  # at least it started
                yield index, _UNDECIDED
        elif attempt.kind != "rescheduled" or attempt.job_key not in moved:
            if attempt.kind == "rescheduled":
                moved.add(attempt.job_key)
            if attempt.started or attempt.kind == "running":
                yield index, _UNDECIDED if attempt.is_fast else _LASTED


def _true_beginning(attempts: Sequence[HostAttempt], earliest: int, first: int, stop: int | None) -> int:
    """Failures that proved nothing belong to an episode if they led up to it, and ended in the same way."""
    proof = [each for each in attempts[first:stop] if each.chance]
    reasons = {each.reason for each in proof if each.standing is Standing.CONFIRMED}
    if reasons:  # an untried job that failed in its own way, just before, is no beginning
        first = next(n for n in range(first, len(attempts)) if _is_like(attempts[n], reasons))
    for index in range(first - 1, earliest - 1, -1):
        if attempts[index].kind == "success":
            break
        if _is_like(attempts[index], reasons):
            first = index
    return first


def _is_like(attempt: HostAttempt, reasons: set[str | None]) -> bool:
    return attempt.failed and attempt.reason in reasons and not _is_the_jobs(attempt)


def _is_the_jobs(failure: HostAttempt) -> bool:
    return failure.standing is Standing.EXCUSED and failure.kind == "own" and not failure.is_rescued


def _outside(attempts: Sequence[HostAttempt], spans: Iterable[slice]) -> Iterator[Sequence[HostAttempt]]:
    start = 0
    for span in spans:
        yield attempts[start : span.start]
        start = len(attempts) if span.stop is None else span.stop
    yield attempts[start:]


def _failures_of_place(attempts: Sequence[HostAttempt]) -> list[HostAttempt]:
    """Outside an episode, a job's own failure is the place's only if its cluster mostly fails just there."""
    failures = [each for each in attempts if each.failed]
    balance = Counter(each.work for each in failures)
    for attempt in attempts if failures else ():
        if attempt.kind == "success" and attempt.work in balance:
            balance[attempt.work] -= 1
    return [
        each
        for each in failures
        if each.kind == "blamed" or (each.standing is Standing.CONFIRMED and balance[each.work] > 0)
    ]


def _state(
    attempts: Sequence[HostAttempt],
    spans: Sequence[slice],
    episodes: Sequence[Episode],
    last: Sequence[HostAttempt],
    failures: Sequence[HostAttempt],
    total: int,
) -> tuple[str | None, int | None, str]:
    if episodes and episodes[-1].until is None:
        return episodes[-1].verdict, episodes[-1].since, describe(episodes[-1])
    if last:
        return (
            None,
            None,
            f"Its last {len(last):,} attempts failed, but {_doubt(last)}.{_uncounted(last, failures)}",
        )
    if episodes:
        later = attempts[spans[-1].stop :]
        failed = len(_failures_of_place(later))
        tried = failed + sum(1 for each in later if each.started and not each.failed)
        was = "a black hole" if episodes[-1].verdict == "black_hole" else "suspect"
        return "ok", episodes[-1].until, f"It was {was}, and since then {_share(failed, tried)}."
    if 2 * len(failures) > total >= ENOUGH > sum(each.kind == "success" for each in attempts):
        doubt = _doubt([each for each in attempts if each.failed])
        return None, None, f"{_share(len(failures), total)}, but {doubt}."
    return _plain_state(len(failures), total)


def _plain_state(failures: int, total: int) -> tuple[str | None, int | None, str]:
    if total < ENOUGH:
        return None, None, "Too few attempts to judge."
    return "ok", None, f"{_share(failures, total)}."


def _last_failures(attempts: Sequence[HostAttempt]) -> list[HostAttempt]:
    """Those with which its attempts end, if they are enough to keep it from being called ok."""
    last = list(takewhile(attrgetter("failed"), filter(_is_telling, reversed(attempts))))
    return sorted(last, key=attrgetter("at")) if len(last) >= ENOUGH else []


def _is_telling(attempt: HostAttempt) -> bool:
    if attempt.failed:
        return attempt.kind == "blamed" or not attempt.works_nowhere
    return attempt.kind == "success" or (attempt.started and not attempt.is_fast)


def _doubt(failures: Sequence[HostAttempt]) -> str:
    standing = Counter(each.standing for each in failures).most_common(1)[0][0]
    if standing is Standing.EXCUSED:
        return "those jobs were failing elsewhere too"
    if standing is Standing.UNTRIED:
        return "too little shows that those jobs work elsewhere"
    if failures[0].is_uncompared or failures[-1].is_uncompared:
        return _UNCOMPARED
    jobs = len({each.job_key for each in failures})
    return f"they were those of only {counted(jobs, 'job')}" if jobs < LEAST_JOBS else "that could be chance"


def _uncounted(last: Sequence[HostAttempt], failures: Sequence[HostAttempt]) -> str:
    """Or the words would seem to contradict the number of failures beside them."""
    if not (left_out := len({*map(id, last)} - {*map(id, failures)})):
        return ""
    return (
        f" Its count of failures leaves {'them' if left_out == len(last) else f'{left_out:,} of them'} out."
    )


def _share(failures: int, attempts: int) -> str:
    return f"{failures:,} of {counted(attempts, 'attempt')} failed"


def describe(episode: Episode) -> str:
    """One sentence, without times, which each reader gives in its own zone."""
    failures = episode.failures
    owners = {each.owner for each in failures if each.owner}
    jobs = counted(len({each.job_key for each in failures}), "job")
    jobs += f" of {counted(len(owners), 'owner')}" if owners else ""
    fast, never_started = sum(each.is_fast for each in failures), not any(each.started for each in failures)
    how = " to start" if never_started else ""
    if fast and not never_started:
        how = f", {'all' if fast == len(failures) else f'{fast:,}'} within {FAST_SECONDS // 60} minutes"
    whose = "its last " if episode.until is None else ""
    is_confirmed = any(each.standing is Standing.CONFIRMED for each in failures)
    work = "the same work" if is_confirmed else "other work"
    verb = "starts" if never_started else "succeeds"
    others = f"while {work} {verb} elsewhere" if episode.is_compared else f"but {_UNCOMPARED}"
    return (
        f"{len(failures):,} of {whose}{counted(episode.attempts, 'attempt')} failed{how} ({jobs}), {others}."
    )
