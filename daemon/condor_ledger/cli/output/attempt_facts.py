"""What a job's story says of one attempt, or of a stretch of them, as labelled lines."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime

from condor_ledger.cli.output.screen import LocalTimes
from condor_ledger.durations import format_duration
from condor_ledger.record.model import Outcome, Result, State
from condor_ledger.reports.rows import ActionRow, AttemptRow, JobRow
from condor_ledger.reports.story import Story
from condor_ledger.reports.stretches import Stretch, like_attempts
from condor_ledger.reports.wording import (
    action_words,
    cause_words,
    code_words,
    count,
    is_lower_bound,
    outcome_words,
    reason_of,
)

Fact = tuple[str, str | None]  # a label and its text; one with no text is left out

_MOST_HOSTS = 6
_MOST_KINDS = 6


def attempt_facts(story: Story, attempt: AttemptRow, times: LocalTimes) -> Iterator[Fact]:
    yield "Waited", _wait_words(story, attempt)
    yield from _period(story, attempt, times)
    if attempt.suspended_seconds:
        yield "Suspended", f"for {format_duration(attempt.suspended_seconds)} of that"
    if len(attempt.hosts) > 1:
        yield "Nodes", tally(attempt.hosts)
    if attempt.host or attempt.executed is not False:  # a job that was skipped has figures, but no slot
        yield "Slot", _slot_words(attempt)
    yield "Used", _usage_words(attempt)
    yield "Checkpoints", _checkpoint_words(attempt, times)
    still_held = (
        attempt is story.attempts[-1] and attempt.outcome == Outcome.HELD and story.job.state == State.HELD
    )
    if still_held and attempt.reason and attempt.reason == story.job.reason:
        yield "Ended by", f"{cause_words(attempt)}, for the reason at the top"
    else:
        yield from _ending(attempt)
    if attempt.outcome != Outcome.COMPLETED or attempt.result == Result.FAILED:
        yield "Time", kept_and_lost([attempt])


def stretch_facts(story: Story, stretch: Stretch, times: LocalTimes) -> Iterator[Fact]:
    first, last = stretch[0], stretch[-1]
    end = times.second(last.ended_at or last.opened_at, first.opened_at)
    yield "Between", f"{times.second(first.opened_at)} and {end}"
    yield "Hosts", tally(host for attempt in stretch for host in attempt.hosts or ["unknown"])
    if waits := [wait for attempt in stretch if (wait := _wait_before(story, attempt)) is not None]:
        on_hold = ", with the time on hold" if _waited_on_hold(story, first, last) else ""
        yield "Waited", _spread(waits) + on_hold
    if walls := [attempt.wall_seconds for attempt in stretch if attempt.wall_seconds is not None]:
        yield "Ran", at_least(stretch) + _spread(walls)
    if suspended := sum(attempt.suspended_seconds for attempt in stretch):
        yield "Suspended", f"for {format_duration(suspended)} of that"
    if checkpoints := sum(attempt.checkpoints for attempt in stretch):
        yield "Checkpoints", f"{checkpoints:,}"
    kinds = like_attempts(stretch)
    if len(kinds) == 1:
        yield from _ending(last, reasons_vary=any(attempt.reason != last.reason for attempt in stretch))
    else:
        for kind in kinds[:_MOST_KINDS]:
            why = reason_of(kind[-1])[0] or cause_words(kind[-1])
            yield (
                count(len(kind), "time"),
                ": ".join(filter(None, [outcome_words(kind[-1], story.standing), why])),
            )
        if others := sum(map(len, kinds[_MOST_KINDS:])):
            yield count(others, "time"), "ended in other ways"
    yield "Time", kept_and_lost(stretch)


def action_facts(actions: list[ActionRow], times: LocalTimes, *, each: bool) -> Iterator[Fact]:
    if not each:
        yield "Ledger", tally((f"{action.rule}: {action_words(action)}" for action in actions), "; ")
        return
    for action in actions:
        yield "Ledger", f"{action_words(action)} ({times.second(action.decided_at)})"
        yield "", action.explanation
        yield "", action.detail


def tally(items: Iterable[str], separator: str = ", ") -> str:
    counted = Counter(items).most_common()
    named = [item if times == 1 else f"{item} ({times:,})" for item, times in counted[:_MOST_HOSTS]]
    more = len(counted) - len(named)
    return separator.join(named) + (f" and {more:,} more" if more else "")


def at_least(rows: Iterable[AttemptRow | JobRow]) -> str:
    """What goes before a sum of their times."""
    return "at least " if any(map(is_lower_bound, rows)) else ""


def kept_and_lost(attempts: list[AttemptRow]) -> str | None:
    timed = [attempt for attempt in attempts if attempt.wall_seconds is not None]
    if not timed:
        return None
    kept = sum(attempt.kept_seconds or 0 for attempt in timed)
    lost = sum(attempt.lost_seconds or 0 for attempt in timed)
    unsaved = sum(attempt.wall_seconds or 0 for attempt in timed) - kept - lost
    bound = at_least(attempts)
    words = f"{bound if kept else ''}{format_duration(kept)} kept, {bound}{format_duration(lost)} lost"
    return f"{words}, {format_duration(unsaved)} not yet saved" if unsaved else words


def _previous(story: Story, attempt: AttemptRow) -> AttemptRow | None:
    return story.attempts[attempt.attempt - 2] if attempt.attempt > 1 else None


def _waiting_since(story: Story, attempt: AttemptRow) -> datetime | None:
    previous = _previous(story, attempt)
    return previous.ended_at if previous else story.job.submitted_at


def _wait_before(story: Story, attempt: AttemptRow) -> int | None:
    """None also where `opened_at` is only the first that the log shows of an attempt under way."""
    since = _waiting_since(story, attempt)
    if since is None or (attempt.started_at is None and attempt.executed is not False):
        return None
    return seconds_between(since, attempt.opened_at)


def _waited_on_hold(story: Story, first: AttemptRow, last: AttemptRow) -> bool:
    """An idle job can be held too, so the attempts' outcomes do not tell."""
    since = _waiting_since(story, first)
    return any(
        (since is None or since <= hold.held_at) and hold.held_at < last.opened_at for hold in story.holds
    )


def _wait_words(story: Story, attempt: AttemptRow) -> str | None:
    if (wait := _wait_before(story, attempt)) is None:
        return None
    previous = _previous(story, attempt)
    words = f"{format_duration(wait)} in the queue"
    if previous is not None and previous.outcome == Outcome.VANISHED:
        words = f"at most {words}"
    if _waited_on_hold(story, attempt, attempt):
        words += ", with the time on hold"
    if attempt.started_at and (setup := seconds_between(attempt.opened_at, attempt.started_at)):
        words += f", then {format_duration(setup)} on the slot before it started"
    return words


def _period(story: Story, attempt: AttemptRow, times: LocalTimes) -> Iterator[Fact]:
    begin, end = attempt.started_at or attempt.opened_at, attempt.ended_at
    period = times.second(begin)
    if end is None:
        period = f"since {period}"
    elif end != begin:
        period += f" to {times.second(end, begin)}"
    if attempt.started_at is None:
        if attempt.executed is False:
            yield "On the slot" if end != begin else "When", period
        else:
            yield "Seen", period
            whether = "how long" if attempt.executed else "whether"
            yield "", f"its start is not in the log, so {whether} it ran is unknown"
        return
    wall = format_duration(attempt.wall_seconds or 0)
    if end is None and story.standing.is_silent:
        yield "Ran", f"at least {wall}, from {times.second(begin)} to its last event"
    elif end is None:
        yield (
            "Running",
            f"{wall} {'so far' if story.standing.is_current else 'by its last event'}, {period}",
        )
    elif "ended_at" in attempt.inferred:
        yield "Ran", f"at least {wall}, {period}"
        yield "", "that was its last sign of life; when it ended is unknown"
    else:
        yield "Ran", f"{wall}, {period}"
    if "started_at" in attempt.inferred:
        yield "", "its start is not in the log; the time comes from the queue"


def _slot_words(attempt: AttemptRow) -> str | None:
    name = attempt.slot.rpartition("@")[0] if attempt.slot and len(attempt.hosts) <= 1 else None
    parts = [
        name,
        count(attempt.cpus, "CPU") if attempt.cpus else None,
        count(attempt.gpus, "GPU") if attempt.gpus else None,
    ]
    return ", ".join(filter(None, parts))


def _usage_words(attempt: AttemptRow) -> str | None:
    parts = [
        f"{format_duration(attempt.cpu_seconds)} of CPU time" if attempt.cpu_seconds else None,
        f"{attempt.peak_memory_mb:,} MB of memory at its peak" if attempt.peak_memory_mb else None,
    ]
    return ", ".join(filter(None, parts))


def _checkpoint_words(attempt: AttemptRow, times: LocalTimes) -> str | None:
    if attempt.last_checkpoint_at is None:
        return None
    last = times.second(attempt.last_checkpoint_at, attempt.started_at or attempt.opened_at)
    words = f"{attempt.checkpoints:,}, {'the last ' if attempt.checkpoints > 1 else ''}at {last}"
    return words + (" (inferred from output transfers)" if "checkpoints" in attempt.inferred else "")


def _ending(attempt: AttemptRow, *, reasons_vary: bool = False) -> Iterator[Fact]:
    yield "Ended by", cause_words(attempt)
    yield from reason_facts(*reason_of(attempt), "Last reason" if reasons_vary else "Reason")


def reason_facts(reason: str | None, code: int | None, subcode: int | None, label: str) -> Iterator[Fact]:
    yield label, reason
    yield "Meaning" if reason else label, code_words(code, subcode, reason)


def _spread(durations: list[int]) -> str:
    shortest, longest = format_duration(min(durations)), format_duration(max(durations))
    each = shortest if shortest == longest else f"{shortest} to {longest}"
    return f"{format_duration(sum(durations))} in all, {each} each"


def seconds_between(start: datetime, end: datetime) -> int:
    return max(0, int((end - start).total_seconds()))
