"""What a job's ad says of its life so far, for the stretches that no log told of."""

from collections.abc import Callable

from condor_ledger.record.fold.progress import SAME_START_SECONDS
from condor_ledger.record.observations import Figures, JobStatus

# JobCurrentFinishTransferOutputDate would not do: the shadow sets it only when the attempt ends.
_SAVED = ("TransferOutFinished", "LastCkptTime")
FIGURES = (
    *_SAVED,
    "CumulativeSuspensionTime",
    "LastSuspensionTime",
    "TransferringInput",
    "TransferInQueued",
    "TransferInStarted",
    "TransferringOutput",
    "TransferOutQueued",
    "TransferOutStarted",
    "JobDisconnectedDate",
    "NumShadowStarts",
    "NumJobStarts",
    "NumHolds",
    "NumVacates",
    "CheckpointNumber",
    "TotalJobReconnectAttempts",
)


def figures_of(number: Callable[[str], int | None], reschedulings: int | None) -> Figures:
    """`number` looks an attribute up. Dates stay in the ad from one attempt to the next."""
    start_date, status = number("JobCurrentStartDate") or 0, number("JobStatus")

    def began(direction: str, earliest: int) -> int | None:
        dates = (number(f"Transfer{direction}{step}") or 0 for step in ("Queued", "Started"))
        return min((date for date in dates if date > earliest), default=None)

    transferring_since = None
    if number("TransferringOutput"):
        finished = number("TransferOutFinished") or 0
        transferring_since = began("Out", max(start_date - 1, finished)) or finished or None
    elif number("TransferringInput"):
        transferring_since = began("In", start_date - 1)
    disconnected_since = number("JobDisconnectedDate") or 0
    return Figures(
        max(number(name) or 0 for name in _SAVED) or None,
        number("CumulativeSuspensionTime") or 0,
        (number("LastSuspensionTime") or None) if status == JobStatus.SUSPENDED else None,
        transferring_since,
        disconnected_since if disconnected_since and disconnected_since >= start_date else None,
        # The attribute appears with the first shadow, and a job that runs without one never has it.
        number("NumShadowStarts") or (None if start_date or number("NumJobStarts") else 0),
        number("NumJobStarts") or 0,
        number("NumHolds") or 0,
        None if number("NumVacates") is None else reschedulings or 0,
        number("CheckpointNumber"),
        bool(start_date) and (number("ShadowBday") or 0) > start_date + SAME_START_SECONDS,
        number("TotalJobReconnectAttempts") or 0,
    )
