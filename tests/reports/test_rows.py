import json

import msgspec
import pytest

from condor_ledger.reports.filters import Filters
from condor_ledger.reports.lists import list_actions, list_attempts, list_checkpoints, list_jobs
from condor_ledger.store.rows import ActionRow, AttemptRow, CheckpointRow, JobRow
from tests.reports.samples import NOON, Sample

ROW_TYPES = {"jobs": JobRow, "attempts": AttemptRow, "checkpoints": CheckpointRow, "actions": ActionRow}
# Users' scripts depend on these: fields may be added, never renamed.
PROMISED = {
    "jobs": """job_key schedd job_id global_job_id owner universe dag_node submitted_at ended_at state
        attempts starts hosts wall_seconds kept_seconds lost_seconds checkpoints exit_code attributes""",
    "attempts": """attempt_key job_key schedd job_id global_job_id owner attempt host hosts address slot
        executed opened_at started_at ended_at outcome cause reason reason_code reason_subcode exit_code
        exit_signal wall_seconds suspended_seconds cpu_seconds kept_seconds lost_seconds checkpoints
        last_checkpoint_at cpus gpus peak_memory_mb machine inferred""",
    "checkpoints": "attempt_key job_key taken_at evidence",
    "actions": """action_id job_key attempt_key schedd job_id global_job_id owner rule action state
        explanation decided_at finished_at""",
}


@pytest.mark.parametrize("view", ROW_TYPES)
def test_a_row_has_every_promised_field(view):
    assert set(PROMISED[view].split()) <= set(ROW_TYPES[view].__struct_fields__)


@pytest.mark.parametrize("view", ROW_TYPES)
def test_json_has_the_values_of_the_view(view):
    sample = Sample()
    saved = {"checkpoints": 1, "last_checkpoint_at": NOON + 70, "checkpoint_list": [[NOON + 70, "x"]]}
    key = sample.job("1.0", saved | {"machine": {"KFlops": 5}, "cpus": 0.5}, attributes={"TIER": "Low"})
    sample.action(key, 1)
    (row,) = {
        "jobs": list_jobs(sample.connection, Filters()),
        "attempts": list_attempts(sample.connection, Filters()),
        "checkpoints": list_checkpoints(sample.connection, key),
        "actions": list_actions(sample.connection, Filters()),
    }[view]
    expected = dict(sample.connection.execute(f"SELECT * FROM {view}").fetchone())
    for name in expected.keys() & {"hosts", "attributes", "machine", "inferred"}:
        expected[name] = json.loads(expected[name])
    assert json.loads(msgspec.json.encode(row)) == expected


def test_executed_is_true_false_or_null():
    sample = Sample()
    sample.job("1.0", {"executed": 1}, {"executed": 0}, {"executed": None})
    executed = [attempt.executed for attempt in list_attempts(sample.connection, Filters())]
    assert msgspec.json.encode(executed) == b"[true,false,null]"
