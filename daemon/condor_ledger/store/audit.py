"""The audit trail: one row for each decision, committed before anything is done about it."""

from collections.abc import Sequence
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import astuple

from condor_ledger.store.database import Database, Statement
from condor_ledger.store.runs import placeholders


class ActionState(StrEnum):
    OBSERVED = "observed"
    PENDING = "pending"
    DONE = "done"
    STALE = "stale"
    BLOCKED = "blocked"
    FAILED = "failed"


class Action(Struct, eq=False):
    action_id: int
    job_key: str
    attempt_key: str | None
    schedd: str | None
    job_id: str
    global_job_id: str | None
    owner: str | None
    rule: str
    episode: str
    action: str
    state: ActionState
    explanation: str
    decided_at: float
    finished_at: float | None = None
    detail: str | None = None
    guard: str | None = None
    tries: int = 0
    sent_at: float | None = None
    accepted: bool = False


_COLUMNS = ", ".join(Action.__struct_fields__)


def save_actions(actions: Sequence[Action]) -> Statement:
    values = placeholders(Action.__struct_fields__)
    return f"INSERT OR REPLACE INTO action_records ({_COLUMNS}) VALUES ({values})", [*map(astuple, actions)]


async def load_current_actions(database: Database) -> list[Action]:
    """Those that are unfinished, or whose job is still in the queue; oldest first."""
    rows = await database.query(
        f"""
        SELECT {_COLUMNS} FROM action_records WHERE state = 'pending'
        UNION SELECT {_COLUMNS} FROM action_records
        WHERE job_key IN (SELECT job_key FROM job_records WHERE ended_at IS NULL)
        ORDER BY action_id
        """
    )
    actions = [Action(*row) for row in rows]
    for action in actions:
        action.state, action.accepted = ActionState(action.state), bool(action.accepted)
    return actions


async def load_last_action_id(database: Database) -> int:
    rows = await database.query("SELECT seq FROM sqlite_sequence WHERE name = 'action_records'")
    return int(rows[0][0]) if rows else 0


async def load_aftermath(database: Database, action: Action) -> tuple[str | None, str | None]:
    """The state of the action's job and the outcome of its attempt, as the record has them now."""
    rows = await database.query(
        """
        SELECT state, (
            SELECT outcome FROM attempt_records WHERE job_key = ?1 AND job_key || '-' || tag = ?2
        ) FROM job_records WHERE job_key = ?1
        """,
        (action.job_key, action.attempt_key),
    )
    return (rows[0][0], rows[0][1]) if rows else (None, None)
