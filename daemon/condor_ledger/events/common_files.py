"""The events of HTCondor's transfers of common files, filed under the job that prompted each.

Since 25.x a shadow of its own sends a cluster's common files to a host. It logs as if it were a job, under
the proc -1000 minus that of the job that needed the files first. Its errors and evictions must not pass for
that job's, so they all become one kind of event. JSON and XML leave out a negative proc, so there they are
filed under the cluster's first job.
"""

from msgspec.structs import astuple

from condor_ledger.events import model
from condor_ledger.events.model import CommonFiles, Event

COMMON_FILES_EVENT = 47
_FIRST_TRANSFER_PROC = -1000
_NUMBERS = frozenset({4, 7, 12, 21, 24, COMMON_FILES_EVENT})


def as_common_files(event: Event) -> Event:
    """The event as it is, unless it tells of such a transfer."""
    number = event.event_number if isinstance(event, model.Other) else event.number
    about = event.trigger if isinstance(event, model.JobAdInformation) else number
    if event.proc >= 0:
        is_transfer = number == COMMON_FILES_EVENT  # earlier, the job's own shadow sent them
    else:
        is_transfer = about in _NUMBERS and (event.proc == -1 or event.proc <= _FIRST_TRANSFER_PROC)
    if not is_transfer or event.cluster <= 0 or isinstance(event, CommonFiles):
        return event
    proc = max(event.proc, _FIRST_TRANSFER_PROC - event.proc, 0)
    transfer = CommonFiles(event.cluster, proc, *astuple(event)[2:7], event_number=number)  # type: ignore[misc]
    match event:
        case model.Other(text=str(text)):
            transfer.phase = text.partition("\n")[0].rpartition(" ")[2]
        case model.Other(attributes={"Type": str(phase)}):
            transfer.phase = phase
        case model.JobAdInformation(attributes={"RemoteHost": str(slot)}):
            transfer.slot = slot
        case model.RemoteError(fatal=True):
            transfer.slot, transfer.reason = event.host, event.message
            transfer.code, transfer.subcode = event.code, event.subcode
        case model.RemoteError():  # a warning only says where
            transfer.event_number, transfer.slot = (
                model.JobAdInformation.number,
                event.host,
            )
        case model.Evicted() | model.Held():
            transfer.reason, transfer.code, transfer.subcode = event.reason, event.code, event.subcode
        case model.ShadowException():
            transfer.reason = event.message
        case model.ReconnectFailed():
            transfer.slot, transfer.reason = event.slot, event.reason
    return transfer
