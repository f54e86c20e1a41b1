"""The transfers of common files that a job prompted. They serve its whole cluster, and are no attempts."""

from condor_ledger.events import model as events
from condor_ledger.events.common_files import COMMON_FILES_EVENT
from condor_ledger.record import causes
from condor_ledger.record.attempts import SETTLE_SECONDS
from condor_ledger.record.hosts import place_in_message, place_of
from condor_ledger.record.model import Account, CommonTransfer, Job, Result

_STARTER_EVENTS = (events.RemoteError.number, events.ShadowException.number, events.ReconnectFailed.number)


def common_files(job: Job, event: events.CommonFiles) -> None:
    last = job.common_transfers[-1] if job.common_transfers else None
    if event.event_number == COMMON_FILES_EVENT:
        if event.phase == "TransferStarted":
            job.common_transfers += (CommonTransfer(event.time),)
        elif event.phase == "TransferFinished" and last is not None and last.result is None:
            last.ended_at, last.result = event.time, Result.SUCCEEDED
    elif event.event_number == events.JobAdInformation.number:
        if last is not None and event.time in (last.started_at, last.ended_at):
            last.host = last.host or place_of(event.slot).host
    elif transfer := _ended_by(job, last, event):
        account = Account(event.event_number, event.time, event.code or None, event.subcode, event.reason)
        transfer.accounts = (*transfer.accounts[:3], account)
        transfer.cause, told = causes.weigh(transfer.accounts)
        transfer.ended_at, transfer.result = told.time, Result.FAILED
        transfer.reason, transfer.reason_subcode = told.reason, told.subcode
        transfer.reason_code = causes.transfer_code(told.code, None, executed=False)
        transfer.host = transfer.host or place_of(event.slot).host or place_in_message(event.reason).host


def _ended_by(job: Job, last: CommonTransfer | None, event: events.CommonFiles) -> CommonTransfer | None:
    """After a transfer its shadow stays, to keep the files on the host. How that ends is no failure."""
    if last is not None and last.result is None:
        return last
    if last is not None and last.result is Result.FAILED:
        told_before = any(account.event == event.event_number for account in last.accounts)
        if not told_before and event.time - last.accounts[-1].time <= SETTLE_SECONDS:
            return last
    if event.event_number not in _STARTER_EVENTS or (last is not None and last.result is Result.SUCCEEDED):
        return None
    job.common_transfers += (CommonTransfer(event.time),)  # it failed before it could begin
    return job.common_transfers[-1]
