"""The one list of the public columns: the rows of the SQL views, field for field and in order.

msgspec encodes them as the public JSON, and the CSV and the OpenAPI document are made from them.
`record_rows.py` stores each field of `JobRow` and `AttemptRow` from the attribute of `Job` or `Attempt` that
has its name. tests/store/test_columns.py holds SQLite, PostgreSQL, OpenAPI and docs/record.md to these lists.
"""

from datetime import datetime

from msgspec import Struct

from condor_ledger.events.model import Attributes

JSON_COLUMNS = frozenset({"hosts", "attributes", "machine", "inferred", "idle_spans"})  # the last is private


class JobRow(Struct, gc=False):
    job_key: str
    schedd: str | None
    job_id: str
    global_job_id: str | None
    owner: str | None
    universe: str | None
    dag_node: str | None
    submitted_at: datetime | None
    ended_at: datetime | None
    state: str
    attempts: int
    starts: int
    hosts: list[str | None]
    wall_seconds: int | None
    kept_seconds: int | None
    lost_seconds: int | None
    checkpoints: int
    exit_code: int | None
    attributes: Attributes
    reason: str | None
    inferred: list[str]
    result: str | None
    exit_signal: int | None
    post_script_exit_code: int | None
    missing_attempts: int | None
    batch_name: str | None
    dag_job_id: str | None


class AttemptRow(Struct, gc=False):
    attempt_key: str
    job_key: str
    schedd: str | None
    job_id: str
    global_job_id: str | None
    owner: str | None
    attempt: int
    host: str | None
    hosts: list[str]
    address: str | None
    slot: str | None
    executed: bool | None
    opened_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    outcome: str
    cause: str | None
    reason: str | None
    reason_code: int | None
    reason_subcode: int | None
    exit_code: int | None
    exit_signal: int | None
    wall_seconds: int | None
    suspended_seconds: int
    cpu_seconds: int | None
    kept_seconds: int | None
    lost_seconds: int | None
    checkpoints: int
    last_checkpoint_at: datetime | None
    cpus: float | None
    gpus: float | None
    peak_memory_mb: int | None
    machine: Attributes
    inferred: list[str]
    result: str | None
    request_cpus: float | None
    request_gpus: float | None
    request_memory_mb: int | None
    request_disk_mb: int | None
    disk_mb: int | None
    gpu_usage: float | None
    bytes_sent: int | None
    bytes_received: int | None
    site: str | None
    waited_seconds: int | None


class CheckpointRow(Struct, gc=False):
    attempt_key: str
    job_key: str
    taken_at: datetime
    evidence: str


class ActionRow(Struct, gc=False):
    action_id: int
    job_key: str
    attempt_key: str | None
    schedd: str | None
    job_id: str
    global_job_id: str | None
    owner: str | None
    rule: str
    action: str
    state: str
    explanation: str
    decided_at: datetime
    finished_at: datetime | None
    detail: str | None
    guard: str | None
