"""The audit trail: one row for each decision, committed before anything is done about it."""

import json
import sqlite3
from collections.abc import Mapping, Sequence

from msgspec.structs import astuple

from condor_ledger.rules.actions import ACTIONS, Call, ObservedResult
from condor_ledger.rules.decisions import Action, ActionState
from condor_ledger.rules.settings import WorkSettings
from condor_ledger.store.database import Database
from condor_ledger.store.meta import DAEMON_SEEN_AT
from condor_ledger.store.statements import Statement, insert_or_replace

_SELECT = f"SELECT {', '.join(Action.__struct_fields__)} FROM action_records"
_IS_QUEUED = "job_key IN (SELECT job_key FROM job_records WHERE ended_at IS NULL)"
_LAST_START = """
    SELECT tag, opened_at, coalesce(json_extract(machine, '$.Memory') + 0, request_memory_mb)
    FROM attempt_records WHERE job_key = ? AND executed AND opened_at >= ? ORDER BY attempt DESC LIMIT 1
"""


def save_actions(actions: Sequence[Action]) -> Statement:
    return insert_or_replace("action_records", Action.__struct_fields__, [*map(astuple, actions)])


def save_moves(actions: Sequence[Action]) -> Statement:
    """Only what `Action.move_to` changes, as the action may have got further since it was loaded."""
    sql = "UPDATE action_records SET job_key = ?, attempt_key = ?, episode = ? WHERE action_id = ?"
    return sql, [(each.job_key, each.attempt_key, each.episode, each.action_id) for each in actions]


async def load_actions_of(database: Database, job_keys: Sequence[str]) -> list[Action]:
    return await _load(database, "WHERE job_key IN (SELECT value FROM json_each(?))", json.dumps(job_keys))


async def load_current_actions(database: Database) -> list[Action]:
    """Those that are unfinished, or whose job is in the queue or may be found there; oldest first."""
    return await _load(
        database,
        f"""
        WHERE state = 'pending'
        UNION {_SELECT} WHERE {_IS_QUEUED}
        UNION {_SELECT} AS action
        WHERE coalesce((SELECT state FROM job_records WHERE job_key = action.job_key), 'gone') = 'gone'
        ORDER BY action_id
        """,
    )


async def load_queued_actions(database: Database) -> list[Action]:
    """Those that are unfinished, or whose job is in the queue."""
    return await _load(database, f"WHERE state = 'pending' OR {_IS_QUEUED}")


async def load_last_action_id(database: Database) -> int:
    rows = await database.query("SELECT seq FROM sqlite_sequence WHERE name = 'action_records'")
    return int(rows[0][0]) if rows else 0


async def has_had_a_daemon(database: Database) -> bool:
    return bool(await database.query("SELECT 1 FROM meta WHERE name = ?", (DAEMON_SEEN_AT,)))


async def load_actions_from(database: Database, action_id: int) -> list[Action]:
    return await _load(database, "WHERE action_id >= ?", action_id)


async def load_actions_since(database: Database, time: float) -> list[Action]:
    return await _load(database, "WHERE decided_at >= ? ORDER BY action_id", time)


async def _load(database: Database, clauses: str, *parameters: float | str) -> list[Action]:
    actions = [Action(*row) for row in await database.query(f"{_SELECT} {clauses}", parameters)]
    for action in actions:
        action.state, action.accepted = ActionState(action.state), bool(action.accepted)
    return actions


async def load_observed_result(database: Database, action: Action) -> ObservedResult:
    rows = await database.query(
        """
        SELECT j.state, j.reason, a.outcome, a.cause, a.reason_code, a.reason_subcode
        FROM job_records j LEFT JOIN attempt_records a ON a.job_key = ?1 AND a.job_key || '-' || a.tag = ?2
        WHERE j.job_key = ?1
        """,
        (action.job_key, action.attempt_key),
    )
    observed = ObservedResult(*rows[0]) if rows else ObservedResult()
    if ACTIONS[action.action].call is Call.RAISE_MEMORY and action.sent_at is not None:
        for row in await database.query(_LAST_START, (action.job_key, int(action.sent_at))):
            observed.next_tag, observed.next_opened_at, observed.next_memory_mb = row
    return observed


async def load_open_breakers(database: Database) -> dict[tuple[str, str], float]:
    return {(rule, owner): time for rule, owner, time in await database.query("SELECT * FROM breakers")}


def save_open_breakers(breakers: Mapping[tuple[str, str], float]) -> Statement:
    return "INSERT OR REPLACE INTO breakers VALUES (?, ?, ?)", [
        (*key, time) for key, time in breakers.items()
    ]


def load_host_speeds(db: sqlite3.Connection, work: WorkSettings | None) -> list[tuple[str, float, int]]:
    """Each host's last logged value of the attribute that tells its speed, and when it was logged."""
    if work is None:
        return []
    return db.execute(
        """
        SELECT host, json_extract(machine, '$.' || ?1) AS speed, max(opened_at) FROM attempt_records
        WHERE trusted AND host IS NOT NULL AND typeof(speed) IN ('integer', 'real') AND speed > 0
        GROUP BY host
        """,
        (work.speed,),
    ).fetchall()
