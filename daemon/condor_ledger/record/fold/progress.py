"""Events that open an attempt or show it under way, and the transfers of common files that a job prompted."""

from functools import lru_cache

from condor_ledger.events import model as events
from condor_ledger.events.common_files import COMMON_FILES_EVENT
from condor_ledger.events.model import Transfer
from condor_ledger.record.attributes import as_number, look_up
from condor_ledger.record.fold import attempts, causes, checkpoints, usage
from condor_ledger.record.fold.attempts import SETTLE_SECONDS
from condor_ledger.record.hosts import (
    NOWHERE,
    Place,
    place_in_message,
    place_of,
    place_of_address,
    same_daemon,
)
from condor_ledger.record.model import (
    Account,
    Attempt,
    CommonTransfer,
    Evidence,
    Job,
    Node,
    Outcome,
    Result,
    State,
    appended,
)

PARALLEL_PLACEHOLDER = "MPI_job"
_DATAFLOW_JOB_SKIPPED = 46
# Nearly half of all events are transfers, and an enum's members are slow to look up in Python 3.11.
_INPUT_FINISHED, _OUTPUT_FINISHED = Transfer.INPUT_FINISHED, Transfer.OUTPUT_FINISHED
# The queue's start time and the 001 are taken separately, and can differ a little.
SAME_START_SECONDS = 5

_shared = lru_cache(maxsize=64)(str)  # one copy of the schedd's address for all its jobs


def submit(job: Job, event: events.Submit) -> None:
    job.submitted_at, job.submit_address = event.time, event.address and _shared(event.address)
    job.dag_node = event.dag_node or job.dag_node
    job.state_known, job.first_idle_at = True, event.time
    if event.batch_name:
        job.attributes["JobBatchName"] = event.batch_name


def grid_submit(job: Job, event: events.GridSubmit) -> None:
    job.universe, job.grid_resource = "grid", event.resource


def other(job: Job, event: events.Other) -> None:
    if event.event_number == _DATAFLOW_JOB_SKIPPED:
        job.skipped = True


def file_transfer(job: Job, event: events.FileTransfer) -> None:
    if (phase := event.phase) is None:
        return
    if phase <= _INPUT_FINISHED:
        attempt = job.running
        if attempt is None or phase <= attempt.input_phase:
            attempt = attempts.open_attempt(job, event.time)
            job.terminated = False
        attempt.input_phase = phase
        if event.address:
            attempts.locate(attempt, place_of_address(event.address))
    elif (attempt := _sign_of_running(job, event.time)) is None:
        return
    elif phase is _OUTPUT_FINISHED:
        checkpoints.note_output_transfer(job, attempt, event.time)
    else:
        attempt.last_output = None
    if phase in (_INPUT_FINISHED, _OUTPUT_FINISHED):
        attempt.transferring_since = None
    elif attempt.transferring_since is None:
        attempt.transferring_since = event.time


def execute(job: Job, event: events.Execute) -> None:
    attempt = job.running
    if attempt is None or not _is_its_start(attempt, event.time):
        attempt = attempts.open_attempt(job, event.time)
    job.terminated = job.skipped = False
    attempt.started_at, attempt.executed, attempt.start_hidden = event.time, True, False
    if attempt.input_phase < _INPUT_FINISHED:
        attempt.input_phase = Transfer.INPUT_STARTED
    attempt.transferring_since = None
    attempt.inferred = ()
    if event.address == PARALLEL_PLACEHOLDER:
        job.universe = "parallel"
        return
    if not event.slot and same_daemon(event.address, job.submit_address):
        job.ran_in_schedd = True
    elif event.slot and job.stated_universe == "scheduler":  # its owner's edit, to pass for DAGMan
        job.universe = None
    place = _grid_place(job, event) or place_of(event.slot, event.address)
    if host := place.host:
        attempt.host, attempt.slot = host, place.slot or attempt.slot
        attempt.address = place.address or attempt.address
    if event.machine:
        _take_machine(attempt, event.machine)
        attempt.cpus = as_number(look_up(event.machine, "Cpus"))
        attempt.gpus = as_number(look_up(event.machine, "GPUs"))


def _is_its_start(attempt: Attempt, time: int) -> bool:
    if attempt.started_at is not None:
        return "started_at" in attempt.inferred and time - attempt.started_at <= SAME_START_SECONDS
    return not (attempt.start_hidden and attempt.executed)


def _grid_place(job: Job, event: events.Execute) -> Place | None:
    resource = job.grid_resource
    if resource is None and event.address and not event.address.startswith("<"):
        resource = event.address
    return Place(resource.lower()) if resource else None


def _take_machine(attempt: Attempt, machine: events.Attributes) -> None:
    kept = dict(machine)
    kept.pop("CondorScratchDir", None)  # says nothing about the machine, and never repeats
    attempt.machine = attempt.machine | kept if attempt.machine else kept
    usage.take_site_of_machine(attempt)


def node_execute(job: Job, event: events.NodeExecute) -> None:
    job.universe, job.terminated = "parallel", False
    number = event.subproc if event.node is None else event.node
    attempt = job.running
    if attempt is None or number in (attempt.nodes or ()) or (attempt.executed and not attempt.nodes):
        attempt = attempts.open_attempt(job, event.time)
    place = place_of(event.slot, event.address)
    nodes = attempt.nodes = attempt.nodes or {}
    nodes[number] = Node(
        place.host, as_number(look_up(event.machine, "Cpus")), as_number(look_up(event.machine, "GPUs"))
    )
    if number == min(nodes):
        attempt.host, attempt.address, attempt.slot = place.host, place.address, place.slot
        _take_machine(attempt, event.machine or {})
    total_over_nodes(attempt)


def total_over_nodes(attempt: Attempt) -> None:
    nodes = (attempt.nodes or {}).values()
    attempt.cpus = _total([node.cpus for node in nodes])
    attempt.gpus = _total([node.gpus for node in nodes])


def _total(amounts: list[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known and len(known) == len(amounts) else None


def image_size(job: Job, event: events.ImageSize) -> None:
    attempt = _sign_of_running(job, event.time) or attempts.just_ended(job, event.time)
    if attempt is not None and attempt.executed is not False:
        usage.take_memory(job, attempt, event.memory_mb)
        if event.resident_kb:
            job.resident_kb = event.resident_kb


def checkpointed(job: Job, event: events.Checkpointed) -> None:
    if attempt := _sign_of_running(job, event.time):
        checkpoints.note_checkpoint(attempt, event.time, Evidence.CHECKPOINT_EVENT)


def suspended(job: Job, event: events.Suspended) -> None:
    attempt = _sign_of_running(job, event.time)
    if attempt is not None and attempt.suspended_since is None:
        attempt.suspended_since = event.time
        attempts.enter(job, State.SUSPENDED, event.time)


def unsuspended(job: Job, event: events.Unsuspended) -> None:
    if attempt := _sign_of_running(job, event.time):
        attempts.end_suspension(attempt, event.time)
        attempts.enter(job, State.RUNNING, event.time)


def disconnected(job: Job, event: events.Disconnected) -> None:
    attempt = job.running or attempts.open_unannounced(job, event.time)
    if attempt.disconnected_since is None:
        attempt.disconnected_since = event.time
        checkpoints.note_disconnection(attempt, event.time)
    attempts.locate(attempt, NOWHERE if attempt.nodes else place_of(event.slot, event.address))


def reconnected(job: Job, event: events.Reconnected) -> None:
    attempt = job.running
    if attempt is None and attempts.start_may_be_hidden(job, event.time):
        attempt = attempts.open_unannounced(job, event.time)
    if attempt is not None:
        # A shadow that reconnects logs no more transfers, so one that was under way never finishes.
        attempt.disconnected_since = attempt.transferring_since = None
        attempt.has_reconnected = True
        checkpoints.note_running_on(attempt, event.time)
        attempts.locate(attempt, NOWHERE if attempt.nodes else place_of(event.slot, event.address))


def _sign_of_running(job: Job, time: int) -> Attempt | None:
    """The attempt that an event of a running process belongs to; None if it only trails an ending."""
    attempt = job.running
    if attempt is None:
        last = job.attempts[-1] if job.attempts else None
        if job.state is not State.IDLE and not attempts.start_may_be_hidden(job, time):
            return None
        if attempts.just_ended(job, time):
            return None
        if last is not None and last.outcome is Outcome.ERROR and last.may_end_again:
            attempt = attempts.reopen(job, last)  # it outlived the starter's error
        else:
            attempt = attempts.open_unannounced(job, time)
    attempt.executed = True
    if attempt.last_output is not None:
        checkpoints.note_running_on(attempt, time)
    return attempt


_STARTER_EVENTS = (events.RemoteError.number, events.ShadowException.number, events.ReconnectFailed.number)


def common_files(job: Job, event: events.CommonFiles) -> None:
    last = job.common_transfers[-1] if job.common_transfers else None
    if event.event_number == COMMON_FILES_EVENT:
        if event.phase == "TransferStarted":
            job.common_transfers = appended(job.common_transfers, CommonTransfer(event.time))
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
    # It failed before it could begin.
    job.common_transfers = appended(job.common_transfers, CommonTransfer(event.time))
    return job.common_transfers[-1]
