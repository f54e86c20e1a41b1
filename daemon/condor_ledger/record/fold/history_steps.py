"""The steps that stand in for events which no log holds, and what an ad adds to an attempt that one tells."""

from collections.abc import Iterable

from condor_ledger.events import model as events
from condor_ledger.events.model import AdKind, Event, HistoryAd, Transfer
from condor_ledger.record.attributes import look_up
from condor_ledger.record.epochs import WITHOUT_SHADOW, Epoch, ToldEnding, universe_of
from condor_ledger.record.fold import ads, attempts, checkpoints, endings, results, usage
from condor_ledger.record.fold.endings import SAME_STEP_SECONDS
from condor_ledger.record.hosts import Place, place_beside, place_of
from condor_ledger.record.model import Attempt, Cause, Job, Outcome, State
from condor_ledger.record.observations import JobStatus
from condor_ledger.record.schedds import schedd_name_in

_FROM_QUEUE = ("opened_at", "started_at")


class FromHistory(Event):
    """These are worked out in each fold, and never stored."""

    number = HistoryAd.number
    epoch: Epoch | None = None


class Opened(FromHistory):
    pass


class Started(FromHistory):
    has_logged_ending: bool = False


class Saved(FromHistory):
    pass


class Ended(FromHistory):
    ending: ToldEnding | None = None


class Left(FromHistory):
    final: HistoryAd | None = None


def opened(job: Job, event: Opened) -> None:
    attempt = job.running
    if attempt is None or attempt.opened_at < event.time:  # else the queue showed it in this second
        attempt = attempts.open_attempt(job, event.time)
    attempt.inferred, attempt.start_hidden, attempt.executed = (), False, bool(attempt.executed)
    job.terminated = False


def started(job: Job, event: Started) -> None:
    assert event.epoch is not None
    attempt = _its_attempt(job, event.time)
    attempt.started_at, attempt.executed, attempt.start_hidden = event.time, True, False
    attempt.input_phase, attempt.transferring_since = Transfer.INPUT_FINISHED, None
    if attempt.inferred:
        attempt.inferred = tuple(name for name in attempt.inferred if name not in _FROM_QUEUE)
    ad = event.epoch.ad
    if ad.executing_date != event.time and universe_of(ad) != "scheduler":
        attempt.inferred += ("started_at",)
    _locate(attempt, ad)
    _vouch(attempt, event.epoch)
    if event.has_logged_ending:  # else that waits for the ending, when the suspensions seen so far are known
        _take_suspension(attempt, event.epoch)


def saved(job: Job, event: Saved) -> None:
    attempt = job.running
    if attempt is not None and (attempt.last_checkpoint_at or 0) < event.time - 1:
        attempt.checkpoints.append(checkpoints.numbered(event.time))


def ended(job: Job, event: Ended) -> None:
    epoch, ending = event.epoch, event.ending
    assert epoch is not None
    assert ending is not None
    attempt, account = _its_attempt(job, event.time), ending.account
    attempt.ended_in_history = True
    _locate(attempt, epoch.ad)
    if epoch.started_at is None and attempt.executed is None:
        attempt.executed = False
    if ending.outcome is Outcome.VANISHED:
        attempt.last_seen_at = event.time
        attempts.abandon(job)
    elif epoch.exit is not None:
        _exit(job, attempt, epoch, ending)
    elif account is not None:
        endings.end(job, attempt, ending.outcome, account)
        if ending.is_guess and attempt.cause is Cause.POOL and epoch.ad.vacate_code == 0:
            attempt.cause = Cause.UNKNOWN  # it was held or removed, and nothing tells which or by whom
    if account is not None and ending.outcome is Outcome.HELD:
        endings.hold(job, event.time, account.reason, account.code, account.subcode)
    elif account is not None and ending.outcome is Outcome.REMOVED:
        _leave(job, State.REMOVED, event.time, account.reason)
    attempt.inferred += ("outcome",) if ending.is_guess else ()
    _vouch(attempt, epoch)
    _take_suspension(attempt, epoch)


def _its_attempt(job: Job, time: int) -> Attempt:
    """The queue can show a job as held, or gone, before its shadow has written the ad."""
    last = job.attempts[-1] if job.attempts else None
    if last is not None and last.outcome is Outcome.VANISHED and not last.ended_in_history:
        last.inferred = tuple(name for name in last.inferred if name != "ended_at")
        return attempts.reopen(job, last)
    return job.running or attempts.open_attempt(job, time)


def _vouch(attempt: Attempt, epoch: Epoch) -> None:
    """The ad proves the attempt's time to rules, as a look at the queue in its last second would."""
    attempt.vouched_at = epoch.ended_at
    if epoch.ad.checkpoint_number is not None and (epoch.checkpoints > 1 or epoch.saved_at is None):
        may_have_saved = epoch.checkpoints or not epoch.lacks_no_start
        attempt.unread_checkpoint_at = (epoch.saved_at or epoch.ended_at) if may_have_saved else 0


def _take_suspension(attempt: Attempt, epoch: Epoch) -> None:
    if epoch.ad.suspended_seconds or epoch.ad.suspended_since:
        known = int(attempt.suspended_between(attempt.opened_at, epoch.ended_at))
        attempt.unread_suspension = max(attempt.unread_suspension, epoch.suspended_seconds - known)
        if known > epoch.suspended_seconds + 1:  # a look at the queue found it lifted only later
            attempt.inferred += ("suspended_seconds",)


def _exit(job: Job, attempt: Attempt, epoch: Epoch, ending: ToldEnding) -> None:
    code, signal = epoch.exit or (None, None)
    head = job.cluster, job.proc, 0, epoch.ended_at
    status = events.Terminated(*head, exit_code=code, exit_signal=signal)
    endings.end_by_exit(job, attempt, status, ending.outcome, None)
    if (hold := ending.account) is not None:
        attempt.reason, attempt.reason_code, attempt.reason_subcode = hold.reason, hold.code, hold.subcode
    if ending.outcome is Outcome.COMPLETED:
        _leave(job, State.COMPLETED, epoch.ended_at, None)
        job.exit_code, job.exit_signal, job.terminated = code, signal, True


def _leave(job: Job, state: State, time: int, reason: str | None) -> None:
    attempts.enter(job, state, time)
    job.reason, job.left_in_history = reason, True


def left(job: Job, event: Left) -> None:
    final = event.final
    assert final is not None
    if job.state is State.HELD:
        hold = job.hold_list[-1]
        is_same_hold = (final.last_status, final.last_hold_code) == (JobStatus.HELD, hold.reason_code)
        hold.end_is_unseen = not is_same_hold
    if final.status == JobStatus.REMOVED:
        endings.aborted(job, events.Aborted(job.cluster, job.proc, 0, event.time, reason=final.remove_reason))
        job.left_in_history = True
    elif job.state is not State.COMPLETED:
        attempts.abandon(job)
        code, signal = (None, final.exit_signal) if final.by_signal else (final.exit_code, None)
        if not job.attempts and not final.starts:  # a no-op or skipped job, to which a log gives one too
            attempt = attempts.open_attempt(job, event.time)
            attempts.close(job, attempt, event.time, Outcome.COMPLETED, Cause.JOB)
            attempt.exit_code, attempt.ended_in_history = code or 0, True
            results.judge(job, attempt)
        _leave(job, State.COMPLETED, event.time, None)
        job.exit_code, job.exit_signal, job.terminated = code, signal, True


def describe(attempt: Attempt, epoch: Epoch, job: Job) -> None:
    """Fill in what no log has told of an attempt that has ended."""
    ad = epoch.ad
    _locate(attempt, ad)
    for name, value in (ad.machine or {}).items():
        ads.describe_match(attempt, name, lowered := name.lower(), value)
        usage.take_matched_site(attempt, lowered, value)
    attempt.claim = attempt.claim or ad.claim
    usage.take_ad(attempt, epoch)
    since = epoch.waited_since
    if since is not None and (attempt.idle_spans is None or attempt.wait_is_upper_bound):
        attempt.idle_spans = ((since, attempt.opened_at),) if since < attempt.opened_at else ()
        attempt.wait_is_upper_bound = False
    if attempt.outcome is Outcome.HELD and (status := epoch.exit) and not attempt.ended_in_history:
        _take_held_exit(job, attempt, status)


def _locate(attempt: Attempt, ad: HistoryAd) -> None:
    if attempt.nodes or (attempt.slot and attempt.address and attempt.host not in (None, attempt.address)):
        return
    place = place_of(ad.slot, ad.address)
    if ad.grid_resource:
        place = Place(ad.grid_resource.lower())
    elif attempt.host is None and place.host is None and universe_of(ad) in WITHOUT_SHADOW:
        global_job_id = look_up(ad.attributes, "GlobalJobId")
        if name := schedd_name_in(global_job_id if isinstance(global_job_id, str) else None):
            place = place_beside(name)
            attempt.inferred += ("host",)
    attempts.locate(attempt, place)


def _take_held_exit(job: Job, attempt: Attempt, status: tuple[int | None, int | None]) -> None:
    """The log does not give the exit status that `on_exit_hold` judged."""
    attempt.exit_code, attempt.exit_signal = status
    attempt.exited, attempt.cause = True, Cause.JOB
    attempt.inferred = tuple(name for name in attempt.inferred if name not in ("result", "cause"))
    results.judge(job, attempt)


def count_checkpoints(attempt: Attempt, epoch: Epoch) -> None:
    """Of an attempt that the logs did not follow throughout. An ad dates only the last checkpoint."""
    if epoch.checkpoints > len(attempt.checkpoints):
        # After an exit, the last upload that the queue showed can be the output.
        is_output = epoch.exit is not None and attempt.last_upload_at >= epoch.ended_at - SAME_STEP_SECONDS
        saved_at = epoch.saved_at or (0 if is_output else min(attempt.last_upload_at, epoch.ended_at))
        if saved_at > (attempt.last_checkpoint_at or 0) + 1:
            attempt.checkpoints.append(checkpoints.numbered(saved_at))
    attempt.undated_checkpoints = max(0, epoch.checkpoints - len(attempt.checkpoints))
    is_in_doubt = epoch.ad.checkpoint_number is not None and attempt.executed and not epoch.lacks_no_start
    if attempt.undated_checkpoints or is_in_doubt:
        attempt.inferred += ("checkpoints",)
    if attempt.unread_suspension and attempt.ended_in_history and not epoch.lacks_no_start:
        attempt.inferred += ("suspended_seconds",)


def take_attributes(job: Job, in_order: Iterable[HistoryAd], *, is_latest: bool) -> list[int]:
    """An epoch ad is the shadow's copy, which can be older than what a log or the queue has told."""
    names: set[str] = set()
    for ad in in_order:
        news = ad.attributes or {}
        if not (is_latest or ad.kind is AdKind.FINAL):
            known = {name.lower() for name in job.attributes}
            news = {name: value for name, value in news.items() if name.lower() not in known}
        ads.set_attributes(job, news)
        names.update(news)
    return ads.heed(job, names)  # once, as it goes over every attempt
