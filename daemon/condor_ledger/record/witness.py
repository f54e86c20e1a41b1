"""HTCondor's history as a second witness: adding to a job's events what its ads tell and no log does.

How it works. Each attempt that `epochs.py` finds in the ads has an opening, a start and an ending. A step
stands in for each of these that the logs lack, and is folded in its place among their events. So an attempt
is one whoever tells which part of it, and where a log has a part, the ad has no say in it. After the fold,
the ads fill in the fields that are still empty, and their totals tell how many attempts are still missing.

What it assumes. The logs and the ads are dated by one clock. A shadow that logs its start logs its ending.

How it can fail. Beside a log that is read in the wrong zone, the ads look like another job. Of starts that
fail within a second of each other and of a gap's edge, one can be taken for another, so their count is off.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate
from operator import attrgetter

from condor_ledger.events import model as events
from condor_ledger.events.model import AdKind, Event, HistoryAd, Transfer
from condor_ledger.record.epochs import Epoch, Sequel, ending_of, epoch_of, epochs_of, in_order
from condor_ledger.record.fold import history_steps as steps
from condor_ledger.record.fold.attempts import SETTLE_SECONDS
from condor_ledger.record.fold.endings import SAME_STEP_SECONDS
from condor_ledger.record.fold.progress import SAME_START_SECONDS
from condor_ledger.record.model import Account, Attempt, Job, Missing, Outcome, Testimony
from condor_ledger.record.observations import (
    OBSERVATIONS,
    ON_A_SLOT,
    Checked,
    JobStatus,
    LeftQueue,
    Observed,
)
from condor_ledger.record.unread import between, unread_stretches

Step = tuple[Event, bool]  # with whether trusted evidence holds it

_OPENED_AT = attrgetter("opened_at")
_STARTS = (events.Execute, events.NodeExecute)
_BY_SCHEDD_TOO = (events.Held, events.Aborted)
_ENDINGS = frozenset(
    {
        *_BY_SCHEDD_TOO,
        events.Evicted,
        events.Terminated,
        events.ShadowException,
        events.ExecutableError,
        events.ReconnectFailed,
    }
)


class _Logged:
    """Where a job's events open, start and end attempts. All are indexes into its steps."""

    def __init__(self, job: Job, logged: Sequence[Step]) -> None:
        self.events = [event for event, _ in logged]
        self.times = list(accumulate((event.time for event in self.events), max))
        self.unread = unread_stretches(job)
        self.inputs: list[int] = []
        self.starts: list[int] = []
        self.endings: list[int] = []
        self.looks: list[int] = []  # at the queue
        for index, event in enumerate(self.events):
            kind = type(event)
            if kind in _STARTS:
                self.starts.append(index)
            elif _is_input_transfer(event):
                self.inputs.append(index)
            elif kind in _ENDINGS or (type(event) is events.RemoteError and event.fatal):
                self.endings.append(index)
            elif kind in OBSERVATIONS:
                self.looks.append(index)
        self.openings = sorted(self.starts + self.inputs)

    def since(self, indexes: list[int], time: float) -> int:
        return bisect_left(indexes, time, key=self.times.__getitem__)

    def first(self, indexes: list[int], since: float, until: float) -> int | None:
        position = self.since(indexes, since)
        found = indexes[position] if position < len(indexes) else None
        return found if found is not None and self.times[found] <= until else None

    def in_attempt(self, indexes: list[int], epoch: Epoch, until: float) -> int | None:
        """The first from its opening on. Its shadow can have logged that a second before the ad's date."""
        second = epoch.opened_at - 1
        ended = self.endings[self.since(self.endings, second) : self.since(self.endings, second + 2)]
        position = bisect_right(indexes, ended[-1]) if ended else self.since(indexes, second)
        was_free = ended or epoch.earlier is None or epoch.earlier.time < second
        if was_free and position < len(indexes) and self.times[indexes[position]] == second:
            return indexes[position]
        if ended and (epoch.started_at or 0) > self.times[ended[-1]]:  # what precedes is the last attempt's
            return self.first(indexes[position : position + 1], epoch.opened_at, until)
        return self.first(indexes, epoch.opened_at, until)

    def covers(self, since: float, until: float) -> bool:
        """A log can lack some events of the second in which it begins or resumes."""
        return not between(self.unread, since - 1, until)

    def start_of(self, epoch: Epoch) -> int | None:
        """An owner can put the ad's dates forward, so one that the log still has running is this one."""
        latest = min(max((epoch.started_at or epoch.opened_at) + 1, epoch.ended_at - 1), epoch.ended_at)
        found, was_free_at = (
            self.in_attempt(self.starts, epoch, latest),
            epoch.earlier.time if epoch.earlier else 0,
        )
        if found is not None and self.times[found] <= was_free_at < (epoch.started_at or 0):
            found = self.first(self.starts, was_free_at + 1, latest)
        if found is not None and epoch.started_at:
            return found
        if not (position := self.since(self.starts, epoch.opened_at)):
            return None
        last = self.starts[position - 1]
        after = bisect_left(self.endings, last)
        too_early = min(epoch.opened_at, epoch.ended_at - SAME_STEP_SECONDS)
        has_ended = any(self.times[index] <= too_early for index in self.endings[after : after + 1])
        is_earlier = self.times[last] <= was_free_at
        return None if has_ended or is_earlier or not self.covers(self.times[last], epoch.opened_at) else last

    def ending_of(self, epoch: Epoch, opening: int | None, next_opened_at: float) -> int | None:
        if opening is not None:
            position = bisect_right(self.endings, opening)
        else:
            position = self.since(self.endings, min(epoch.opened_at + 1, epoch.ended_at))
        if position == len(self.endings):
            return None
        index = self.endings[position]
        time, event, written_at = self.times[index], self.events[index], epoch.ended_at
        if time <= written_at:
            return index
        following = self.first(self.openings, max(written_at, (epoch.started_at or 0) + 2), time)
        if time > next_opened_at or (following is not None and opening != following < index):
            return None
        if opening is not None and self.covers(written_at, time):
            return index
        if type(event) is events.Terminated and epoch.exit is not None:
            return index  # it waits for the schedd, however long that is down
        slack = SAME_STEP_SECONDS if isinstance(event, _BY_SCHEDD_TOO) else SETTLE_SECONDS
        is_of_next = time == next_opened_at > written_at + 1
        return index if time - written_at <= slack and not is_of_next else None

    def sequel_of(self, epoch: Epoch, next_opened_at: float) -> Sequel:
        """What the next ad tells, with what the queue and the logs add."""
        told, went_on, has_left, hold = epoch.sequel, False, False, None
        for position in range(self.since(self.looks, epoch.opened_at), len(self.looks)):
            look = self.events[self.looks[position]]
            if look.time > next_opened_at:
                break
            has_left |= type(look) is LeftQueue
            if not isinstance(look, Observed | Checked) or (since := look.status_since) is None:
                continue
            if look.status == JobStatus.HELD and epoch.opened_at <= since <= epoch.ended_at + SETTLE_SECONDS:
                return Sequel(True, Account(events.Held.number, since, look.code, look.subcode, look.reason))
            is_waiting = look.status in (JobStatus.IDLE, JobStatus.HELD) and since >= epoch.ended_at
            went_on |= is_waiting or (look.status in ON_A_SLOT and since > epoch.ended_at)
            if went_on and isinstance(look, Checked) and look.figures.holds > (epoch.ad.holds or 0):
                hold = Account(events.Held.number, since, None, None, None)
        if told.is_known:
            return told
        went_on |= self.first(self.openings, epoch.ended_at + 1, math.inf) is not None
        if went_on:
            return Sequel(True, hold)
        return Sequel(is_awaited=(told.is_awaited or bool(self.looks)) and not has_left)

    def opens_attempt(self, ending: int | None) -> bool:
        """An ending with nothing open is an attempt, unless the schedd can have written it."""
        return ending is not None and not isinstance(self.events[ending], _BY_SCHEDD_TOO)

    def after(self, time: int) -> int:
        return bisect_right(self.times, time)

    def place_of_ending(self, time: int, opening: int | None) -> int:
        """After what shows the attempt under way in its last second, and before the rest."""
        place = max(bisect_left(self.times, time), 0 if opening is None else opening + 1)
        while place < self.after(time) and _goes_on(self.events[place]):
            place += 1
        return place


def _goes_on(event: Event) -> bool:
    if isinstance(event, events.FileTransfer):
        return (event.phase or 0) >= Transfer.INPUT_FINISHED
    if isinstance(event, Observed | Checked):
        return event.status is None or event.status in ON_A_SLOT
    return not isinstance(event, (*_STARTS, *_ENDINGS, events.RemoteError, events.Released, LeftQueue))


def _is_input_transfer(event: Event) -> bool:
    return type(event) is events.FileTransfer and 0 < (event.phase or 0) <= Transfer.INPUT_FINISHED


class Witness:
    """One job's ads. Use `steps` before the fold, and `complete` after it."""

    def __init__(self, ads: Sequence[HistoryAd], *, trusted: bool, followed_since: float = math.inf) -> None:
        self._ads, self._trusted = in_order(ads), trusted
        self._epochs = epochs_of(self._ads)
        last = self._ads[-1]
        if last.may_hold_on_exit and last.kind is AdKind.EPOCH and last.time >= followed_since:
            for epoch in self._epochs[-1:]:  # the ad that has the hold comes a moment later
                epoch.sequel = Sequel(is_awaited=True)
        self._partly_logged: set[int] = set()  # by index
        self._adds_steps = self._ends_last = False

    @property
    def created_at(self) -> int:
        return self._ads[0].created_at

    def steps(self, job: Job, logged: Sequence[Step]) -> list[Step]:
        """The logs' and the queue's events, with a step for each that they lack."""
        return self._steps_among(job, logged) if logged else self._steps_alone()

    def _steps_among(self, job: Job, logged: Sequence[Step]) -> list[Step]:
        log, added = _Logged(job, logged), []
        for index, epoch in enumerate(self._epochs):
            following = self._epochs[index + 1 : index + 2]
            own = _steps_for(epoch, following[0].opened_at if following else math.inf, log)
            self._ends_last = bool(own) and type(own[-1][1]) is steps.Ended
            if own or not log.covers(epoch.opened_at, epoch.ended_at):
                self._partly_logged.add(index)
            added += own
        last_ending_at = log.times[log.endings[-1]] if log.endings else 0
        if left := self._departure([log.events[index] for index in log.endings], last_ending_at):
            added.append((log.after(left.time), left))
        self._adds_steps = bool(added)
        merged: list[Step] = []
        done = 0
        for place, event in added:
            merged += logged[done:place]
            merged.append((event, self._trusted))
            done = max(done, place)
        return [*merged, *logged[done:]]

    def _steps_alone(self) -> list[Step]:
        """A quicker way to the same steps where there are no events, as for all of a schedd's past."""
        own: list[Event] = []
        for epoch in self._epochs:
            head = epoch.ad.cluster, epoch.ad.proc, 0
            own.append(steps.Opened(*head, epoch.opened_at))
            if epoch.started_at is not None:
                own.append(steps.Started(*head, epoch.started_at, epoch=epoch))
            if (saved_at := epoch.saved_at) is not None:
                own.append(steps.Saved(*head, saved_at))
            own.append(steps.Ended(*head, epoch.ended_at, epoch=epoch, ending=ending_of(epoch, epoch.sequel)))
        self._ends_last, self._partly_logged = bool(own), set(range(len(self._epochs)))
        if left := self._departure((), 0):
            own.append(left)
        self._adds_steps = bool(own)
        return [(event, self._trusted) for event in own]

    def _departure(self, logged_endings: Sequence[Event], not_before: int) -> Event | None:
        final = self._ads[-1]
        last_event = events.Aborted if final.status == JobStatus.REMOVED else events.Terminated
        if final.kind is not AdKind.FINAL or last_event in map(type, logged_endings):
            return None
        time = max(final.time, not_before, self._epochs[-1].ended_at if self._epochs else 0)
        return steps.Left(final.cluster, final.proc, 0, time, final=final)

    def complete(self, job: Job) -> Testimony:
        last = self._ads[-1]
        is_only_evidence = not job.logs and job.queued_at is None
        steps.take_attributes(job, self._ads, is_latest=is_only_evidence)
        position, found = 0, None
        for index, epoch in enumerate(self._epochs):
            if (found := _find(job.attempts, epoch, position)) is not None:
                steps.describe(job.attempts[found], epoch, job)
                if index in self._partly_logged or job.attempts[found].has_reconnected:
                    steps.count_checkpoints(job.attempts[found], epoch)
                position = found + 1
        job.created_at, job.trusted = self.created_at, job.trusted and self._trusted
        is_whole = job.submitted_at is not None and not (self._adds_steps or self._partly_logged or job.gaps)
        job.missing = Missing() if is_whole or not self._epochs else _missing(job, self._epochs[-1])
        has_moved_on = bool(job.attempts) and job.attempts[-1].opened_at > last.time
        awaits_count = self._ends_last and job.queued_at is not None and job.checked is None  # of its holds
        is_open = (self._ends_last or found is None) and (awaits_count or not has_moved_on)
        if (
            self._ends_last
            and is_open
            and job.in_queue
            and job.last_seen_at <= last.time
            and job.queued_at is None
        ):
            job.state_known = False  # nothing tells what became of it since
        return Testimony(last, position, self._adds_steps, is_open or last.kind is AdKind.FINAL)


def _steps_for(epoch: Epoch, next_opened_at: float, log: _Logged) -> list[tuple[int, Event]]:
    """Each with the index of the logged event that it precedes."""
    ad, started_at, ended_at = epoch.ad, epoch.started_at, epoch.ended_at
    if started_at is None and log.opens_attempt(log.ending_of(epoch, None, next_opened_at)):
        return _lost_hold(epoch, next_opened_at, log)
    start = log.start_of(epoch)
    opening = start
    if start is None:
        latest = min(started_at or epoch.opened_at, next_opened_at - 1)
        opening = log.in_attempt(log.inputs, epoch, max(latest, ended_at - 1))
    ending = log.ending_of(epoch, opening, next_opened_at)
    is_covered = log.covers(epoch.opened_at, ended_at)
    if started_at is None and opening is None and is_covered:
        return []  # a shadow that never got its slot logs nothing, and is no attempt
    limit = len(log.events) if ending is None else ending
    head = ad.cluster, ad.proc, 0
    added: list[tuple[int, Event]] = []
    if opening is None:
        added.append((min(limit, log.after(epoch.opened_at)), steps.Opened(*head, epoch.opened_at)))
    if start is None and started_at is not None:
        started = steps.Started(*head, started_at, epoch=epoch, has_logged_ending=ending is not None)
        added.append((min(limit, log.after(started_at)), started))
    if (added or ending is None or not is_covered) and (saved_at := epoch.saved_at) is not None:
        added.append((min(limit, log.after(saved_at)), steps.Saved(*head, saved_at)))
    if ending is None:
        how = ending_of(epoch, log.sequel_of(epoch, next_opened_at))
        place = log.place_of_ending(ended_at, opening)
        added.append((place, steps.Ended(*head, ended_at, epoch=epoch, ending=how)))
        return added
    return added + _lost_hold(epoch, next_opened_at, log)


def _lost_hold(epoch: Epoch, next_opened_at: float, log: _Logged) -> list[tuple[int, Event]]:
    """The log can break off between the shadow's events of an ending and the schedd's."""
    until = min(epoch.ended_at + SETTLE_SECONDS, next_opened_at)
    if log.covers(epoch.ended_at, until):
        return []
    told = log.endings[log.since(log.endings, epoch.opened_at) : log.since(log.endings, until + 1)]
    how = ending_of(epoch, log.sequel_of(epoch, next_opened_at))
    if how.outcome is not Outcome.HELD or how.is_guess or how.account is None or not told:
        return []
    if any(isinstance(log.events[index], _BY_SCHEDD_TOO) for index in told):
        return []
    hold, ad = how.account, epoch.ad
    event = events.Held(ad.cluster, ad.proc, 0, log.times[told[-1]])
    event.reason, event.code, event.subcode = hold.reason, hold.code, hold.subcode
    return [(told[-1] + 1, event)]


def _find(attempts: Sequence[Attempt], epoch: Epoch, first: int) -> int | None:
    """The index of the attempt that has ended and is this epoch."""
    since = bisect_left(attempts, epoch.opened_at - 1, first, key=_OPENED_AT)
    for index in range(since, len(attempts)):
        attempt = attempts[index]
        if attempt.ended_at is None or attempt.opened_at > epoch.ended_at + 1:
            break
        if epoch.started_at is None or attempt.started_at is None:
            if epoch.started_at is None and not attempt.executed and attempt.ended_at >= epoch.ended_at:
                return index
        elif (
            abs(attempt.started_at - epoch.started_at) <= SAME_START_SECONDS
            and attempt.ended_at >= epoch.started_at
        ):
            return index
    return None


def _missing(job: Job, last: Epoch) -> Missing:
    """By how much the totals in the last ad exceed the attempts that the record has up to it."""
    ad = last.ad
    recorded = [attempt for attempt in job.attempts if attempt.opened_at <= last.ended_at + 1]
    if recorded and recorded[-1].ended_at is None:
        recorded.pop()
    starts = max(0, (ad.starts or 0) - sum(attempt.executed is not False for attempt in recorded))
    attempts = max(starts, (ad.matches or 0) - len(recorded))
    if not starts:
        return Missing(attempts)
    earlier = recorded[:-1]
    total = (ad.wall_seconds or 0) - ((ad.last_wall_seconds or 0) if ad.kind is AdKind.FINAL else 0)
    total = min(total, last.opened_at - ad.created_at)
    seconds = max(0, total - sum((each.ended_at or 0) - each.opened_at for each in earlier))
    if ad.checkpoint_number is None:
        return Missing(attempts, starts, seconds)
    # In a final ad, CommittedTime takes in the whole of a run that completed, even if it failed.
    is_final = ad.kind is AdKind.FINAL
    saved = (ad.committed_seconds or 0) - sum(
        (each.wall_seconds if is_final and each.outcome is Outcome.COMPLETED else each.kept_seconds) or 0
        for each in recorded
    )
    checkpoints = ad.checkpoint_number + 1 - sum(each.checkpoint_count for each in recorded)
    return Missing(attempts, starts, seconds, min(seconds, max(0, saved)), max(0, checkpoints))


def takes_in_order(job: Job, sequence: Sequence[Event]) -> bool:
    """Whether these logged events or observations can be folded on without changing what the ads added."""
    testimony = job.testimony
    assert testimony is not None
    if testimony.is_open or sequence[0].time < testimony.last.time:
        return False
    return job.running is not None or not isinstance(sequence[0], events.Ending)


def add_logged_epochs(job: Job, ads: Sequence[Event]) -> int | None:
    """Take new ads of attempts that a log has told in full. Returns the first index that changed.

    None, with the job unchanged, if they may tell more.
    """
    testimony = job.testimony
    assert testimony is not None
    earlier, found, position = testimony.last, [], testimony.described
    if testimony.is_open or testimony.adds_steps or job.missing != Missing() or unread_stretches(job):
        return None
    for ad in ads:
        assert isinstance(ad, HistoryAd)
        is_next = ad.kind is AdKind.EPOCH and (ad.matches or 0) > (earlier.matches or math.inf)
        if not (is_next and ad.start_date and ad.time >= earlier.time and ad.queued_at == earlier.queued_at):
            return None
        epoch = epoch_of(ad, earlier)
        index = _find(job.attempts, epoch, position)
        if (
            index is None
            or job.attempts[index].outcome is Outcome.VANISHED
            or job.attempts[index].has_reconnected
        ):
            return None
        found.append((index, epoch))
        earlier, position = ad, index + 1
    changed = steps.take_attributes(job, (epoch.ad for _, epoch in found), is_latest=False)
    for index, epoch in found:
        steps.describe(job.attempts[index], epoch, job)
    testimony.last, testimony.described = earlier, position
    return min([found[0][0], *changed])
