"""A job's story for its owner: how it stands, each attempt, and the time kept and lost."""

import json
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cached_property
from itertools import chain

from msgspec.structs import astuple

from condor_ledger.cli.output.screen import COLOUR_OF, LocalTimes, Screen
from condor_ledger.durations import format_duration
from condor_ledger.record.model import Cause, Evidence, Outcome, Result, State
from condor_ledger.reports.attempt_groups import AttemptGroup, group_attempts, like_attempts
from condor_ledger.reports.over_limit import OverLimitRow
from condor_ledger.reports.story import CommonTransferRow, Story
from condor_ledger.reports.wording import (
    CAUSES,
    SILENCE,
    action_words,
    attempt_label,
    cause_words,
    code_words,
    common_transfer_words,
    guess_words,
    is_lower_bound,
    job_label,
    missing_words,
    outcome_words,
    outlook_words,
    reason_of,
    state_words,
    stderr_path,
    why_no_room,
)
from condor_ledger.store.rows import ActionRow, AttemptRow, JobRow
from condor_ledger.text import counted, first_few, percentage

Fact = tuple[str, str | None]  # a label and its text; one with no text is left out

_MOST_HOSTS = 6
_MOST_KINDS = 6


class IndexedStory(Story):
    """With what each of very many attempts would otherwise have to search for."""

    @cached_property
    def held_at(self) -> list[datetime]:
        return sorted(hold.held_at for hold in self.holds)

    @cached_property
    def attempts_with_uploads(self) -> set[str]:
        evidence = Evidence.OUTPUT_TRANSFER.name.lower()
        return {each.attempt_key for each in self.checkpoints if each.evidence == evidence}


def attempt_facts(story: IndexedStory, attempt: AttemptRow, times: LocalTimes) -> Iterator[Fact]:
    yield "Waited", _wait_words(story, attempt)
    yield from _period(story, attempt, times)
    if attempt.suspended_seconds:
        yield "Suspended", f"for {format_duration(attempt.suspended_seconds)} of that"
    if len(attempt.hosts) > 1:
        yield "Nodes", tally(attempt.hosts)
    if attempt.host or attempt.executed is not False:  # a job that was skipped has figures, but no slot
        yield "Slot", _slot_words(attempt)
    yield "Site", attempt.site
    yield from _usage_facts(story, attempt)
    yield "Checkpoints", _checkpoint_words(story, attempt, times)
    still_held = (
        attempt is story.attempts[-1] and attempt.outcome == Outcome.HELD and story.job.state == State.HELD
    )
    if still_held and attempt.reason and attempt.reason == story.job.reason:
        yield "Ended by", f"{cause_words(attempt)}, for the reason at the top"
    else:
        yield from _ending(attempt)
    if attempt.outcome != Outcome.COMPLETED or attempt.result == Result.FAILED:
        yield "Time", kept_and_lost([attempt])


def stretch_facts(story: IndexedStory, stretch: AttemptGroup, times: LocalTimes) -> Iterator[Fact]:
    first, last = stretch[0], stretch[-1]
    end = times.second(last.ended_at or last.opened_at, first.opened_at)
    yield "Between", f"{times.second(first.opened_at)} and {end}"
    yield "Hosts", tally(host for attempt in stretch for host in attempt.hosts or ["unknown"])
    yield "Sites", tally(attempt.site for attempt in stretch if attempt.site)
    if waits := [attempt.waited_seconds for attempt in stretch if attempt.waited_seconds is not None]:
        yield "Waited", _at_most(stretch) + _spread(waits) + _without_holds(story, first, last)
    if walls := [attempt.wall_seconds for attempt in stretch if attempt.wall_seconds is not None]:
        yield "Ran", at_least(stretch) + _spread(walls)
    if suspended := sum(attempt.suspended_seconds for attempt in stretch):
        yield "Suspended", f"for {format_duration(suspended)} of that"
    yield from _stretch_usage_facts(story, stretch)
    if checkpoints := sum(attempt.checkpoints for attempt in stretch):
        yield "Checkpoints", f"{checkpoints:,}"
    kinds = like_attempts(stretch)
    if len(kinds) == 1:
        yield from _ending(last, reasons_vary=any(attempt.reason != last.reason for attempt in stretch))
    else:
        for kind in kinds[:_MOST_KINDS]:
            why = reason_of(kind[-1])[0] or cause_words(kind[-1])
            yield (
                counted(len(kind), "time"),
                ": ".join(filter(None, [outcome_words(kind[-1], story.job_detail), why])),
            )
        if others := sum(map(len, kinds[_MOST_KINDS:])):
            yield counted(others, "time"), "ended in other ways"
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
    named = [item if times == 1 else f"{item} ({times:,})" for item, times in Counter(items).most_common()]
    return first_few(named, _MOST_HOSTS, separator)


def at_least(rows: Iterable[AttemptRow | JobRow]) -> str:
    """What goes before a sum of their times."""
    return "at least " if any(map(is_lower_bound, rows)) else ""


def _at_most(attempts: Iterable[AttemptRow]) -> str:
    return "at most " if any("waited_seconds" in attempt.inferred for attempt in attempts) else ""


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


def _without_holds(story: IndexedStory, first: AttemptRow, last: AttemptRow) -> str:
    """A remark for waits that a hold interrupted, as they are shorter than the dates suggest."""
    since = story.attempts[first.attempt - 2].ended_at if first.attempt > 1 else None
    earlier = 0 if since is None else bisect_left(story.held_at, since)
    was_held = earlier < bisect_left(story.held_at, last.opened_at)
    was_held |= first.attempt == 1 and story.seconds_held_from_submission > 0
    return ", not counting the time on hold" if was_held else ""


def _wait_words(story: IndexedStory, attempt: AttemptRow) -> str | None:
    if attempt.waited_seconds is None:
        return None
    words = f"{_at_most([attempt])}{format_duration(attempt.waited_seconds)} in the queue"
    words += _without_holds(story, attempt, attempt)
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
            yield "", f"its start is not recorded, so {whether} it ran is unknown"
        return
    wall = format_duration(attempt.wall_seconds or 0)
    if end is None and story.job_detail.is_silent:
        yield "Ran", f"at least {wall}, from {times.second(begin)} to its last event"
    elif end is None:
        yield (
            "Running",
            f"{wall} {'so far' if story.job_detail.is_current else 'by its last event'}, {period}",
        )
    elif "ended_at" in attempt.inferred:
        yield "Ran", f"at least {wall}, {period}"
        yield "", "that was its last sign of life; when it ended is unknown"
    else:
        yield "Ran", f"{wall}, {period}"
    if "started_at" in attempt.inferred:
        yield "", "no log has its start; the time comes from its ad"


def _slot_words(attempt: AttemptRow) -> str | None:
    name = attempt.slot.rpartition("@")[0] if attempt.slot and len(attempt.hosts) <= 1 else None
    parts = [
        name,
        counted(attempt.cpus, "CPU") if attempt.cpus else None,
        counted(attempt.gpus, "GPU") if attempt.gpus else None,
    ]
    return ", ".join(filter(None, parts))


def _usage_facts(story: Story, attempt: AttemptRow) -> Iterator[Fact]:
    return ((each.resource, each.words) for each in story.usage.get(attempt.attempt, ()))


def _stretch_usage_facts(story: Story, stretch: AttemptGroup) -> Iterator[Fact]:
    """Of the attempt with the highest peak of memory, or else the last that ran."""
    if ran := [attempt for attempt in reversed(stretch) if attempt.attempt in story.usage]:
        largest = max(ran, key=lambda attempt: attempt.peak_memory_mb or 0)
        for label, words in _usage_facts(story, largest):
            yield label, f"attempt {largest.attempt}: {words}"


def _checkpoint_words(story: IndexedStory, attempt: AttemptRow, times: LocalTimes) -> str | None:
    if attempt.last_checkpoint_at is None:
        return f"{attempt.checkpoints:,}, at times that are not known" if attempt.checkpoints else None
    last = times.second(attempt.last_checkpoint_at, attempt.started_at or attempt.opened_at)
    words = f"{attempt.checkpoints:,}, {'the last ' if attempt.checkpoints > 1 else ''}at {last}"
    if "checkpoints" not in attempt.inferred:
        return words
    is_by_transfers = attempt.attempt_key in story.attempts_with_uploads
    return f"{words} ({'inferred from output transfers' if is_by_transfers else 'by the count in its ad'})"


def _ending(attempt: AttemptRow, *, reasons_vary: bool = False) -> Iterator[Fact]:
    yield "Ended by", cause_words(attempt)
    if "outcome" in attempt.inferred:
        yield "", "(presumed: its ad in the history does not tell what followed)"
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


_LABEL_WIDTH = 12
_MOST_ACTIONS = 5
_MOST_HOLDS = 3
_MOST_TRANSFERS = 3
_MOST_ATTRIBUTES = 12
_LONGEST_TEXT = 600


def write_story(screen: Screen, story: Story, over_limit: Iterable[OverLimitRow], *, in_full: bool) -> None:
    story = IndexedStory(*astuple(story))
    times, job = LocalTimes(_moments(story)), story.job
    shortened = False

    def bounded(text: str) -> str:
        nonlocal shortened
        if in_full or len(text) <= _LONGEST_TEXT:
            return text
        shortened = True
        return f"{text[:_LONGEST_TEXT]}..."

    def section(title: str, colour: str | None, facts: Iterable[Fact]) -> None:
        screen.paragraph(title, colour=colour, bold=True)
        for label, text in facts:
            if text:
                screen.labelled(f"  {label:{_LABEL_WIDTH}} ", bounded(text))
        screen.write()

    section(_headline(story), COLOUR_OF.get(job_label(job, story.job_detail)), _job_facts(story, times))

    if idle_gpu := story.idle_gpu_words:
        screen.paragraph("Warning: idle GPU", colour="red", bold=True)
        screen.paragraph(idle_gpu, indent=2)
        screen.write()

    for row in over_limit:
        facts: Iterable[Fact] = [("Why", row.explanation), ("Rule", outlook_words(row)), ("", row.detail)]
        section("Over a limit now", "yellow", facts)

    if transfers := story.common_transfers:
        told = transfers if in_full else transfers[-_MOST_TRANSFERS:]
        failed = sum(transfer.result == Result.FAILED for transfer in transfers)
        title = (
            f"The cluster's common files: {counted(len(transfers), 'transfer')}, {failed or 'none'} failed"
        )
        section(title, "red" if failed else None, _transfer_facts(told, times))
        shortened |= len(told) < len(transfers)

    actions = _actions_by_attempt(story)
    stretches = [[a] for a in story.attempts] if in_full else group_attempts(story.attempts, actions.keys())
    for stretch in stretches:
        its_actions = [action for attempt in stretch for action in actions.get(attempt.attempt_key, ())]
        each_action = in_full or (len(stretch) == 1 and len(its_actions) <= _MOST_ACTIONS)
        if len(stretch) == 1:
            title, facts = _attempt_title(story, stretch[0]), attempt_facts(story, stretch[0], times)
        else:
            title, facts = _stretch_title(story, stretch), stretch_facts(story, stretch, times)
        facts = chain(facts, action_facts(its_actions, times, each=each_action))
        section(title, _colour(story, stretch), facts)
        shortened |= not each_action

    if any(hold.ended_at for hold in story.holds):  # one that still lasts is told at the top
        first_told = 0 if in_full else max(0, len(story.holds) - _MOST_HOLDS)
        section(_holds_title(story), None, _hold_facts(story, first_told, times))
        shortened |= first_told > 0

    if other_actions := actions.get(None):
        each_action = in_full or len(other_actions) <= _MOST_ACTIONS
        section("Outside any attempt", None, action_facts(other_actions, times, each=each_action))
        shortened |= not each_action

    if attributes := sorted(job.attributes.items(), key=lambda item: item[0].lower()):
        shown = attributes if in_full else attributes[:_MOST_ATTRIBUTES]
        lines = [f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in shown]
        if len(shown) < len(attributes):
            lines.append(f"and {len(attributes) - len(shown):,} more")
            shortened = True
        screen.paragraph("Attributes", bold=True)
        for line in lines:
            screen.paragraph(bounded(line), indent=2, hanging=4)
        screen.write()

    section(_total_title(story), None, _total_facts(story))
    notes = [
        f"Times are {times.zone}." if times.zone else "",
        guess_words(story.job_detail.guesses),
        "Add --all to see everything in full." if shortened else "",
    ]
    screen.paragraph(" ".join(notes))


def _moments(story: Story) -> Iterator[datetime | None]:
    yield from (story.job.submitted_at, story.job.ended_at, story.job_detail.last_seen_at)
    for attempt in story.attempts:
        yield from (attempt.opened_at, attempt.ended_at, attempt.last_checkpoint_at)
    for hold in story.holds:
        yield from (hold.held_at, hold.ended_at)
    yield from (transfer.started_at for transfer in story.common_transfers)
    yield from (action.decided_at for action in story.actions)


def _headline(story: Story) -> str:
    job = story.job
    owner, schedd = f" of {job.owner}" if job.owner else "", f" on {job.schedd}" if job.schedd else ""
    return f"Job {job.job_id}{owner}{schedd}: {state_words(story)}"


def _job_facts(story: Story, times: LocalTimes) -> Iterator[Fact]:
    job, job_detail = story.job, story.job_detail
    yield from reason_facts(job.reason, job_detail.reason_code, job_detail.reason_subcode, "Reason")
    if no_room := why_no_room(story):
        yield "Waiting", f"{no_room.explanation} (as of {times.second(no_room.decided_at)})"
    yield "Submitted", times.second(job.submitted_at) if job.submitted_at else "not in the log"
    if job_detail.is_silent:
        if job_detail.last_seen_at > job_detail.state_since:
            yield job.state.capitalize(), f"from {times.second(job_detail.state_since)}"
        yield "Last seen", f"{job.state} at {times.second(job_detail.last_seen_at)}; {SILENCE}"
    elif job.ended_at is None:
        yield f"{job.state.capitalize()}", f"since {times.second(job_detail.state_since)}"
        if job_detail.last_seen_at > job_detail.state_since:
            yield "Last event", times.second(job_detail.last_seen_at)
    elif job.state == State.GONE:
        yield "Left queue", f"by {times.second(job.ended_at)}"
    else:
        later = job.submitted_at and format_duration(seconds_between(job.submitted_at, job.ended_at))
        yield "Left queue", times.second(job.ended_at) + (f", {later} later" if later else "")
    if "state" in job.inferred:
        yield "", "(presumed: no event tells its state)"
    if "owner" in job.inferred:
        yield "Owner", "inferred from who owns the log file"
    yield "Batch", job.batch_name
    if job.dag_job_id:
        by_name = " (inferred from the batch name)" if "dag_job_id" in job.inferred else ""
        yield "DAG", f"{job.dag_job_id}{by_name}"
    yield "DAG node", job.dag_node
    yield "Stderr", stderr_path(job.attributes)
    guessed = " (inferred: it ran at the schedd's own address)" if "universe" in job.inferred else ""
    yield "Universe", None if job.universe in (None, "vanilla") else f"{job.universe}{guessed}"
    yield "GlobalJobId", job.global_job_id
    yield "Missing", missing_words(story)


def _actions_by_attempt(story: Story) -> dict[str | None, list[ActionRow]]:
    known = {attempt.attempt_key for attempt in story.attempts}
    actions: defaultdict[str | None, list[ActionRow]] = defaultdict(list)
    for action in story.actions:
        actions[action.attempt_key if action.attempt_key in known else None].append(action)
    return actions


def _attempt_title(story: Story, attempt: AttemptRow) -> str:
    if len(attempt.hosts) > 1:
        where = f" on {len(attempt.hosts):,} nodes"
    elif attempt.host is None and attempt.outcome == Outcome.COMPLETED and not attempt.executed:
        where = ""
    else:
        where = f" on {attempt.host or 'an unknown host'}"
    return f"Attempt {attempt.attempt}{where}: {outcome_words(attempt, story.job_detail)}"


def _stretch_title(story: Story, stretch: AttemptGroup) -> str:
    numbers = f"Attempts {stretch[0].attempt} to {stretch[-1].attempt}"
    if len(like_attempts(stretch)) > 1:
        return f"{numbers}: {len(stretch):,} attempts with various endings"
    return f"{numbers}: {outcome_words(stretch[0], story.job_detail)}, {len(stretch):,} times"


def _colour(story: Story, stretch: AttemptGroup) -> str | None:
    labels = {attempt_label(attempt, story.job_detail) for attempt in stretch}
    return COLOUR_OF.get(labels.pop()) if len(labels) == 1 else None


def _holds_title(story: Story) -> str:
    at_most = "at most " if any(hold.inferred for hold in story.holds) else ""
    seconds = sum(hold.seconds for hold in story.holds)
    before = " before the present one" if story.job.state == State.HELD else ""
    return f"{counted(len(story.holds), 'hold')}: {at_most}{format_duration(seconds)} on hold{before}"


def _hold_facts(story: Story, first_told: int, times: LocalTimes) -> Iterator[Fact]:
    if first_told:
        yield "Earlier", counted(first_told, "hold")
    for number, hold in enumerate(story.holds[first_told:], first_told + 1):
        begin = times.second(hold.held_at)
        if hold.ended_at is None:
            yield f"Hold {number}", f"since {begin}, for the reason at the top"
            continue
        lasted, end = format_duration(hold.seconds), times.second(hold.ended_at, hold.held_at)
        period = (
            f"at most {lasted}, from {begin} to some time before"
            if hold.inferred
            else f"{lasted}, {begin} to"
        )
        yield f"Hold {number}", f"{period} {end}"
        yield from reason_facts(hold.reason, hold.reason_code, hold.reason_subcode, "Reason")


def _transfer_facts(transfers: list[CommonTransferRow], times: LocalTimes) -> Iterator[Fact]:
    for transfer in transfers:
        began, ended = transfer.started_at, transfer.ended_at
        took = f" for {format_duration(seconds_between(began, ended))}" if ended else ""
        yield "Transfer", f"from {times.second(began)}{took}: {common_transfer_words(transfer)}"
        yield from reason_facts(transfer.reason, transfer.reason_code, transfer.reason_subcode, "Reason")


def _total_title(story: Story) -> str:
    if not story.attempts:
        return (
            "No attempt is recorded"
            if story.job.missing_attempts
            else "The record shows no attempt to run it"
        )
    time = kept_and_lost(story.attempts)
    if time is None:
        time = "it never ran" if all(a.executed is False for a in story.attempts) else "run time unknown"
    extent = "Recorded" if story.job.missing_attempts else "In all"
    return f"{extent}, {counted(len(story.attempts), 'attempt')}: {time}"


def _total_facts(story: Story) -> Iterator[Fact]:
    job, attempts = story.job, story.attempts
    lost_by_cause: Counter[str] = Counter()
    for attempt in attempts:
        if attempt.cause and attempt.lost_seconds:
            lost_by_cause[attempt.cause] += attempt.lost_seconds
    for index, (cause, lost) in enumerate(lost_by_cause.most_common()):
        words = "an unknown cause" if cause == Cause.UNKNOWN else CAUSES.get(cause, cause)
        share = percentage(lost / (sum(attempt.wall_seconds or 0 for attempt in attempts) or lost))
        amount = at_least(attempt for attempt in attempts if attempt.cause == cause) + format_duration(lost)
        whole = "known run time" if at_least(attempts) or job.missing_attempts else "run time"
        yield "" if index else "Lost", f"{amount} ({share} of its {whole}) to {words}"
    if len(attempts) > 1 and job.hosts:
        yield "Ran on", tally(host or "unknown" for a in attempts if a.executed for host in a.hosts or [""])
    untimed = sum(attempt.wall_seconds is None and attempt.executed is not False for attempt in attempts)
    uncounted = []
    if untimed and job.wall_seconds is not None:
        uncounted.append(f"{counted(untimed, 'attempt')} whose start is not recorded")
    if job.missing_attempts is None and (job.submitted_at is None or story.job_detail.submitted_by_ad):
        uncounted.append("any attempts from before the record begins")
    if story.job_detail.is_silent:
        uncounted.append("whatever came after its last event")
    yield "Not counted", ", and ".join(uncounted)
