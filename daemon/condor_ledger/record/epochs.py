"""What a job's ads in HTCondor's history files say of its attempts.

How it works. The shadow writes an epoch ad as each attempt ends, and the schedd a final ad as the job leaves
the queue. The final ad tells of the last attempt again, and of the others only in its totals. Most attributes
are never cleared, so each is believed only where another shows it to be this attempt's, and counts are taken
as the difference from the ad before. An epoch ad is written before the job's policy is applied. So whether an
exit was the last, or an eviction a hold, is told by what follows: the next ad, or the queue.

What it assumes. The vacate attributes are cleared at each start, and NumJobMatches counts the attempts.

How it can fail. Where nothing follows an epoch ad, its outcome is a guess. An attempt whose shadow died has
no ad. An owner can edit the dates and counts in their own jobs' ads.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct, msgpack

from condor_ledger.events import model as events
from condor_ledger.events.codes import FIRST_VACATE_CODE
from condor_ledger.events.model import AdKind, HistoryAd
from condor_ledger.record.attributes import look_up
from condor_ledger.record.fold import causes
from condor_ledger.record.fold.results import SUCCESS_CODE
from condor_ledger.record.fold.usage import rounded_up
from condor_ledger.record.model import UNIVERSES, Account, Outcome
from condor_ledger.record.observations import ON_A_SLOT, JobStatus

WITHOUT_SHADOW = frozenset({"scheduler", "local", "grid"})

_CLAIM_DEACTIVATED = 1009  # 25 gives it to a job that its policy stops, where 23.9 gives 0
_POLICY_CODES = causes.HOLD_POLICY_CODES | {46, 47}
_MEMORY_CODES = (causes.EXECUTE_HOST_HOLD, causes.OUT_OF_RESOURCES)
# The outcome that the log gives a vacate code, and the event that it takes it from. The rest are evictions.
_BY_VACATE_CODE = {
    causes.JOB_REMOVED: (Outcome.REMOVED, events.Aborted.number),
    1008: (Outcome.DISCONNECTED, events.ReconnectFailed.number),
    **dict.fromkeys((1002, 1003, 1007, 1020, 1021, 1024), (Outcome.ERROR, events.RemoteError.number)),
}


class Sequel(Struct, frozen=True, gc=False):
    """What is known of the job after an attempt."""

    is_known: bool = False  # whether it stayed in the queue, and whether it was held
    hold: Account | None = None
    completed: bool = False
    removal: Account | None = None  # if it came while the job was on this slot
    is_awaited: bool = False  # the queue or the history is watched, and will tell


NO_SEQUEL = Sequel()


class Epoch(Struct, gc=False):
    """One attempt as its ad tells it."""

    ad: HistoryAd
    earlier: HistoryAd | None  # the ad of the last attempt before it that has one
    opened_at: int
    started_at: int | None
    ended_at: int
    sequel: Sequel = NO_SEQUEL  # by the next ad

    @property
    def lacks_none_before(self) -> bool:
        """Whether it is the job's first attempt, or follows `earlier` directly."""
        return _attempts_by(self.ad) == _attempts_by(self.earlier) + 1

    @property
    def lacks_no_start(self) -> bool:
        """Whether the job's counts of work can have risen only in this attempt since `earlier`."""
        return (self.ad.starts or 0) <= ((self.earlier and self.earlier.starts) or 0) + 1

    @property
    def waited_since(self) -> int | None:
        """None if a hold, whose length no ad gives, or an attempt with no ad may have come between."""
        ad, earlier = self.ad, self.earlier
        if not self.lacks_none_before:
            return None
        if earlier is None:
            return None if ad.holds or ad.last_hold_code else ad.created_at
        return earlier.time if (ad.holds or 0) == (earlier.holds or 0) else None

    @property
    def exit(self) -> tuple[int | None, int | None] | None:
        """The code and the signal, if its process ended by itself."""
        ad = self.ad
        status = (None, ad.exit_signal) if ad.by_signal else (ad.exit_code, None)
        if has_completed(ad):
            return status
        if status == (None, None) or self.started_at is None or ad.completions == 0 or self.was_vacated:
            return None
        if ad.kind is AdKind.EPOCH:
            return status if ad.hold_code in (None, *causes.HOLD_POLICY_CODES) else None
        may_be_stale = ad.last_status in ON_A_SLOT and (ad.completions or 0) < (ad.starts or 0)
        return None if may_be_stale else status

    @property
    def was_vacated(self) -> bool:
        """Old versions give no code, only the time."""
        vacated_at = self.ad.vacated_at or 0
        is_recent = vacated_at > self.opened_at and vacated_at >= (self.started_at or 0)
        return self.ad.vacate_code is not None or is_recent

    @property
    def checkpoints(self) -> int:
        """The least that it took."""
        number, before = self.ad.checkpoint_number, self.earlier.checkpoint_number if self.earlier else None
        if number is None or self.started_at is None:
            return 0
        rise = max(0, number - (-1 if before is None else before))
        return rise if self.lacks_no_start else min(rise, self.saved_at is not None)

    @property
    def saved_at(self) -> int | None:
        """Of its last checkpoint. A final ad has only the last upload, which after an exit is the output."""
        ad = self.ad
        time = ad.saved_at
        if time is None and ad.kind is AdKind.FINAL and ad.checkpoint_number is not None:
            is_output = self.exit is not None or ad.vacate_code in causes.FAILED_UPLOAD_CODES
            time = None if is_output else ad.uploaded_at
        return time if time and self.started_at and self.started_at < time <= self.ended_at else None

    @property
    def suspended_seconds(self) -> int:
        """The most that it can have been suspended."""
        ad, before = self.ad, self.earlier and self.earlier.suspended_seconds
        if self.started_at is None:
            return 0
        seconds = max(0, (ad.suspended_seconds or 0) - (before or 0))
        if ad.suspended_since and ad.suspended_since >= self.started_at:  # it ended while suspended
            seconds += max(0, self.ended_at - ad.suspended_since)
        return min(seconds, self.ended_at - self.started_at)

    @property
    def peak_memory_mb(self) -> int | None:
        """HTCondor keeps the job's highest use, and hands it to each new shadow rounded up."""
        ad, raw = self.ad, self.ad.raw_resident_kb
        kilobytes = ad.resident_kb
        if ad.kind is AdKind.FINAL or (raw is not None and kilobytes in (raw, rounded_up(raw))):
            kilobytes = (raw or kilobytes) if ad.starts == 1 else None
        return math.ceil(kilobytes / 1024) if kilobytes and self.started_at else None

    def own_share(self, field: str) -> int | None:
        """Of a count that runs on across attempts."""
        total, before = getattr(self.ad, field), getattr(self.earlier, field, 0)
        is_known = total is not None and before is not None and self.lacks_none_before
        return total - before if is_known and total >= before else None


def _attempts_by(ad: HistoryAd | None) -> int:
    """A job that needs no slot has no matches."""
    return 0 if ad is None else ad.matches or ad.starts or 0


def universe_of(ad: HistoryAd) -> str | None:
    number = look_up(ad.attributes, "JobUniverse")
    return UNIVERSES.get(number) if isinstance(number, int) else None


def has_completed(ad: HistoryAd) -> bool:
    """With `leave_in_queue`, a job is removed after it has completed."""
    return ad.kind is AdKind.FINAL and JobStatus.COMPLETED in (ad.status, ad.last_status)


def in_order(ads: Sequence[HistoryAd]) -> list[HistoryAd]:
    """Oldest first. Of the two ads that `on_exit_hold` writes, the one that has the hold comes last."""
    if len(ads) == 1:
        return list(ads)
    return sorted(
        ads, key=lambda ad: (ad.kind, ad.time, ad.matches or 0, ad.hold_code or 0, msgpack.encode(ad))
    )


def epochs_of(ads: Sequence[HistoryAd]) -> list[Epoch]:
    """Of one job's ads, in order and perhaps repeated."""
    told = {(ad.start_date, ad.matches): ad for ad in ads if ad.kind is AdKind.EPOCH and ad.start_date}
    epochs: list[Epoch] = []
    for ad in told.values():
        epochs.append(epoch_of(ad, epochs[-1].ad if epochs else None))
    final = ads[-1] if ads[-1].kind is AdKind.FINAL else None
    if final and final.start_date and (not epochs or _is_later(final, epochs[-1].ad)):
        epochs.append(epoch_of(final, epochs[-1].ad if epochs else None))
    for epoch, following in pairwise(epochs):
        epoch.sequel = Sequel(True, _hold_between(epoch.ad, following.ad))
    if final and epochs:
        epochs[-1].sequel = _last_sequel(epochs[-1].ad, final)
    return epochs


def _is_later(final: HistoryAd, ad: HistoryAd) -> bool:
    """Whether the final ad tells of another attempt than this epoch ad."""
    is_counted = final.matches is None or ad.matches is None or final.matches > ad.matches
    return is_counted and final.start_date != ad.start_date and (final.start_date or 0) >= ad.time


def epoch_of(ad: HistoryAd, earlier: HistoryAd | None) -> Epoch:
    ended_at = ad.time if ad.kind is AdKind.EPOCH else _end_of_last(ad)
    opened_at = min(max(ad.start_date or 0, earlier.time if earlier else ad.created_at - 1), ended_at)
    started_at = ad.executing_date
    if not _is_own_start(ad, earlier):
        has_run = ad.starts and (has_completed(ad) or universe_of(ad) in WITHOUT_SHADOW)
        started_at = opened_at if has_run else None
    return Epoch(ad, earlier, opened_at, started_at and min(max(started_at, opened_at), ended_at), ended_at)


def _is_own_start(ad: HistoryAd, earlier: HistoryAd | None) -> bool:
    """The date stays from an earlier attempt. The schedd can date an opening a second after its shadow."""
    delay = (ad.executing_date or 0) - (ad.start_date or 0)
    new_starts = (ad.starts or 0) - ((earlier and earlier.starts) or 0)
    if earlier is not None and earlier.executing_date == ad.executing_date and not new_starts:
        return False
    return delay >= 0 or (delay == -1 and new_starts == _attempts_by(ad) - _attempts_by(earlier))


def _end_of_last(final: HistoryAd) -> int:
    """A job that was held, or idle, had left its slot long before it left the queue."""
    if final.status == JobStatus.COMPLETED or final.last_status in ON_A_SLOT:
        return final.time
    start_date = final.start_date or 0
    # The wall time starts again with a reconnection, and LastVacateTime can be an earlier attempt's.
    ends = start_date + (final.last_wall_seconds or 0), final.vacated_at or 0, final.executing_date or 0
    return min(max(ends), final.time)


def _last_hold(ad: HistoryAd) -> Account:
    return Account(events.Held.number, ad.time, ad.last_hold_code, ad.last_hold_subcode, ad.last_hold_reason)


def _hold_between(ad: HistoryAd, later: HistoryAd) -> Account | None:
    return _last_hold(later) if (later.holds or 0) > (ad.holds or 0) else None


def _last_sequel(ad: HistoryAd, final: HistoryAd) -> Sequel:
    if has_completed(final):
        return Sequel(True, completed=True)
    if final.last_status in ON_A_SLOT:
        return Sequel(True, removal=Account(events.Aborted.number, ad.time, None, None, final.remove_reason))
    if ad is not final:
        return Sequel(True, _hold_between(ad, final))
    is_its_hold = final.last_status == JobStatus.HELD or final.vacate_code in (0, final.last_hold_code)
    return Sequel(True, _last_hold(final) if final.last_hold_code and is_its_hold else None)


class ToldEnding(Struct, gc=False):
    outcome: Outcome
    account: Account | None = None  # None for a plain exit, and if nothing tells of an ending
    is_guess: bool = False


def ending_of(epoch: Epoch, sequel: Sequel) -> ToldEnding:
    ad, time = epoch.ad, epoch.ended_at
    if ad.kind is AdKind.EPOCH and ad.hold_code:
        return ToldEnding(
            Outcome.HELD, Account(events.Held.number, time, ad.hold_code, ad.hold_subcode, ad.hold_reason)
        )
    if epoch.exit is not None:
        return _exit(epoch, sequel)
    if ad.vacate_code not in (None, 0, _CLAIM_DEACTIVATED):
        return _by_code(ad, time, sequel)
    hold = sequel.hold
    if ad.kind is AdKind.EPOCH and ad.remove_reason:
        return ToldEnding(Outcome.REMOVED, Account(events.Aborted.number, time, None, None, ad.remove_reason))
    if sequel.removal:
        return ToldEnding(Outcome.REMOVED, _at(time, sequel.removal))
    if not epoch.was_vacated:
        return ToldEnding(Outcome.VANISHED)
    if hold and (ad.vacate_code != _CLAIM_DEACTIVATED or hold.code in _POLICY_CODES):
        return ToldEnding(Outcome.HELD, _at(time, hold), is_guess=ad.vacate_code is None)
    account = Account(events.Evicted.number, time, ad.vacate_code or None, None, ad.vacate_reason or None)
    return ToldEnding(Outcome.EVICTED, account, is_guess=ad.vacate_code != _CLAIM_DEACTIVATED)


def _at(time: int, account: Account) -> Account:
    return Account(account.event, time, account.code, account.subcode, account.reason)


def _exit(epoch: Epoch, sequel: Sequel) -> ToldEnding:
    ad, hold = epoch.ad, sequel.hold
    if sequel.completed:
        return ToldEnding(Outcome.COMPLETED)
    if hold and ad.may_hold_on_exit and hold.code in causes.HOLD_POLICY_CODES:
        return ToldEnding(Outcome.HELD, _at(epoch.ended_at, hold))
    if sequel.is_known:
        return ToldEnding(Outcome.REQUEUED)
    may_be_held = ad.may_hold_on_exit and sequel.is_awaited  # a hold on exit has an ad of its own
    if not (ad.may_requeue or may_be_held):
        return ToldEnding(Outcome.COMPLETED)
    succeeded = epoch.exit == (look_up(ad.attributes, SUCCESS_CODE) or 0, None)
    is_last_try = ad.max_retries is not None and (ad.completions or 0) > ad.max_retries
    is_final = (succeeded or is_last_try) and not sequel.is_awaited
    return ToldEnding(Outcome.COMPLETED if is_final else Outcome.REQUEUED, is_guess=True)


def _by_code(ad: HistoryAd, time: int, sequel: Sequel) -> ToldEnding:
    code, subcode, is_guess = ad.vacate_code or 0, ad.vacate_subcode, False
    if code >= FIRST_VACATE_CODE:
        outcome, event = _BY_VACATE_CODE.get(code, (Outcome.EVICTED, events.Evicted.number))
    else:  # a hold code, unless the schedd chose to run the job again
        may_retry = (subcode or 0) <= causes.TRY_ELSEWHERE or (ad.may_retry_larger and code in _MEMORY_CODES)
        was_held = sequel.hold is not None if sequel.is_known else not may_retry
        was_held |= code == causes.COMMANDED_HOLD
        is_guess = may_retry and not sequel.is_known
        outcome = Outcome.HELD if was_held else Outcome.ERROR
        event = events.Held.number if was_held else events.RemoteError.number
    return ToldEnding(outcome, Account(event, time, code, subcode, ad.vacate_reason or None), is_guess)
