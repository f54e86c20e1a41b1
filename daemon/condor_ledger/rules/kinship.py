"""Who a job's siblings are, and what one of them tells about the others."""

import re
from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

from condor_ledger.events.history_ads import PROGRAM_ATTRIBUTES
from condor_ledger.events.model import Attributes, Value
from condor_ledger.record.attributes import look_up
from condor_ledger.record.carried import over_attempts
from condor_ledger.record.model import Attempt, Job, Result
from condor_ledger.record.schedds import Schedd
from condor_ledger.rules.proof import run_seconds
from condor_ledger.rules.work import as_speed

_SERIAL_NUMBER = re.compile(r"(?=[a-f]*\d)[0-9a-f]{8,}|\d+")


class Family(NamedTuple):
    """A cluster, or one kind of node of a DAG. Ids repeat, so several groups of siblings can share one."""

    trusted: bool  # what a user's log says counts only for other jobs that rest on that user's logs
    owner: str | None  # None for a trusted cluster, which the schedd gives to one owner
    cluster: int | None = None
    dag_job_id: str | None = None
    kind: str | None = None
    program: str | None = None  # None for all the nodes of the kind


class Origin(NamedTuple):
    """What tells apart the groups of one family."""

    schedd: Schedd
    owner: str | None
    first_seen_at: int
    ended_at: int | None
    program: str | None = None  # of a DAG node, if it is known


class Demand(NamedTuple):
    """What a job needed to succeed, or has needed so far."""

    seconds: float
    speed: float | None  # of its hosts
    memory_mb: int | None
    grows_from: float | None = None  # each second after this time adds to `seconds`


class AttemptDemand(NamedTuple):
    """One attempt's share of a `Demand`."""

    seconds: float
    speed: Value
    memory_mb: int | None


class Finished(NamedTuple):
    """A sibling that succeeded."""

    key: str
    origin: Origin
    demand: Demand


def kind_of_node(name: str) -> str:
    """Only the last number or hash is a serial one: `step1_7` and `step2_7` are different programs."""
    serials = list(_SERIAL_NUMBER.finditer(name))
    return f"{name[: serials[-1].start()]}#{name[serials[-1].end() :]}" if serials else name


def program_of(node: str | None, attributes: Attributes) -> str | None:
    """Each node can have its own folder, and its own serial number in the names of its files."""
    if not node:
        return None
    serial = _SERIAL_NUMBER.findall(node)[-1:]
    paths = (look_up(attributes, name) for name in PROGRAM_ATTRIBUTES)
    names = "/".join(path.rpartition("/")[2] for path in paths if isinstance(path, str))
    return _SERIAL_NUMBER.sub(lambda found: "#" if found[0] in serial else found[0], names) or None


def node_families(trusted: bool, dag_job_id: str, node: str, origin: Origin) -> list[Family]:
    """Anyone can write another's DAG into a job, so here the owner must be known to be the same."""
    kind = Family(trusted, origin.owner, None, dag_job_id, kind_of_node(node))
    return [kind, kind._replace(program=origin.program)] if origin.program else [kind]


def families_of(job: Job, origin: Origin) -> list[Family]:
    """Its cluster comes first. A node counts once in its kind, or one with many jobs would speak for all."""
    families = [Family(job.trusted, None if job.trusted else job.owner, job.cluster)]
    if job.dag_node and job.proc == 0 and (dag_job_id := job.dag_job_id):
        families += node_families(job.trusted, dag_job_id, job.dag_node, origin)
    return families


def origin_of(job: Job) -> Origin:
    return Origin(
        job.schedd, job.owner, job.first_seen_at, job.ended_at, program_of(job.dag_node, job.attributes)
    )


def demand_of(job: Job, speed_name: str) -> Demand | None:
    """None unless it has succeeded or is running, and its run time is known."""
    if not job.attempts:
        return None
    running = job.running
    if job.in_queue:
        if not job.current_run:
            return None
    elif job.result is not Result.SUCCEEDED or "wall_seconds" in job.inferred_fields:
        return None

    def add(so_far: _DemandSum, index: int) -> _DemandSum:
        attempt = job.attempts[index]
        if attempt.started_at is None:
            return so_far
        speed = look_up(attempt.machine, speed_name)
        return so_far.plus(AttemptDemand(_useful_seconds(attempt), speed, attempt.peak_memory_mb))

    demand = over_attempts(job, ("demand", speed_name), add, _DemandSum()).demand
    if demand is None or running is None or running.started_at is None:
        return demand
    if running.suspended_since is not None:
        return demand._replace(seconds=demand.seconds + run_seconds(running, running.suspended_since))
    paused = running.past_suspensions.seconds if running.past_suspensions else 0
    return demand._replace(grows_from=running.started_at + paused)


class _DemandSum(NamedTuple):
    seconds: float = 0.0
    timed: float = 0.0  # those of them on a host of known speed
    work: float = 0.0
    speed: float | None = None
    memory_mb: int | None = None
    is_empty: bool = True

    def plus(self, part: AttemptDemand) -> "_DemandSum":
        timed, work = self.timed, self.work
        if (speed := as_speed(part.speed)) and part.seconds > 0:
            timed, work = timed + part.seconds, work + part.seconds * speed
        memory_mb = max(self.memory_mb or 0, part.memory_mb or 0) or None
        return _DemandSum(self.seconds + max(0, part.seconds), timed, work, speed, memory_mb, False)

    @property
    def demand(self) -> Demand | None:
        speed = self.work / self.timed if self.timed else self.speed
        return None if self.is_empty else Demand(self.seconds, speed, self.memory_mb)


def summed(parts: Iterable[AttemptDemand]) -> Demand | None:
    """Each host's speed counts for as long as the job ran there, or else the last one's."""
    return reduce(_DemandSum.plus, parts, _DemandSum()).demand


def _useful_seconds(attempt: Attempt) -> float:
    if attempt.ended_at is None:
        return 0
    suspended = (
        attempt.suspended_between(attempt.opened_at, attempt.ended_at) if attempt.past_suspensions else 0
    )
    unread = attempt.unread_suspension if attempt.ended_in_history else 0
    return (attempt.kept_seconds or 0) - suspended - unread
