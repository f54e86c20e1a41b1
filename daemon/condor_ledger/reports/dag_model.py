"""A DAG as the public JSON has it. docs/summary.md explains the fields."""

from datetime import UTC, datetime
from enum import StrEnum

from msgspec import Struct


class TimeUse(StrEnum):
    """What a second of the path went on."""

    RUNNING = "running"
    WAITING = "waiting"
    HELD = "held"
    LOST = "lost"
    STARTING = "starting"  # on a slot, before the job's process began
    DAGMAN = "dagman"  # scripts, throttles and DAGMan's own pace
    STOPPED = "stopped"  # between a run and its rescue run
    UNKNOWN = "unknown"


class NodeTry(Struct, gc=False):
    """One submission of a node. If that made several jobs, the one that decided it stands for them."""

    dag_job_id: str | None
    job_id: str
    job_key: str
    job_keys: list[str]
    state: str
    result: str | None
    exit_code: int | None
    exit_signal: int | None
    post_script_exit_code: int | None
    reason: str | None
    submitted_at: datetime | None
    ended_at: datetime | None
    inferred: tuple[str, ...] = ()


class DagNode(Struct, gc=False):
    name: str  # "outer/inner" in a sub-DAG
    state: str  # succeeded, failed, or else the state of its last try
    is_sub_dag: bool
    parents: list[str] | None
    tries: list[NodeTry]
    kept_seconds: int
    lost_seconds: int
    kept_core_hours: float
    lost_core_hours: float


class NodeCounts(Struct):
    total: int = 0
    succeeded: int = 0
    failed: int = 0
    running: int = 0
    idle: int = 0
    held: int = 0
    unknown: int = 0
    not_run: int | None = None  # None unless DAGMan's own count is known


class DagRun(Struct):
    dag_job_id: str | None
    job_key: str | None  # None if the record has only its nodes
    kind: str  # first, rescue or sub-dag
    node: str | None  # of a sub-DAG
    state: str | None
    result: str | None
    exit_code: int | None
    submitted_at: datetime | None
    ended_at: datetime | None
    inferred: list[str]


class PathSpan(Struct, gc=False):
    part: TimeUse
    began_at: datetime
    seconds: int


class PathStep(Struct, gc=False):
    """A try, with the time that led up to its submission. Without `node`, it is DAGMan's or nobody's time."""

    node: str | None
    job_id: str | None
    job_key: str | None
    began_at: datetime
    seconds: int
    spans: list[PathSpan]
    inferred: tuple[str, ...] = ()  # "edge": only timing says that it waited for the step before


class Path(Struct):
    began_at: datetime
    ended_at: datetime
    seconds: int
    parts: dict[TimeUse, int]  # they add up to `seconds`, as do the steps
    steps: list[PathStep]
    inferred: list[str]


class Dag(Struct):
    name: str
    dag_key: str
    schedd: str | None
    owner: str | None
    dag_job_ids: list[str]
    done: bool | None
    result: str | None
    counts: NodeCounts
    runs: list[DagRun]
    nodes: list[DagNode]
    path: Path | None
    notes: list[str]


def moment(epoch: int) -> datetime:
    return datetime.fromtimestamp(epoch, UTC)


def moment_if_known(epoch: int | None) -> datetime | None:
    return None if epoch is None else datetime.fromtimestamp(epoch, UTC)
