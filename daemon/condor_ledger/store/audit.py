"""The audit trail: one row for each decision, committed before anything is done about it."""

import json
import sqlite3
from collections.abc import Mapping, Sequence

from msgspec.structs import astuple

from condor_ledger.rules.actions import ObservedResult
from condor_ledger.rules.decisions import Action, ActionState
from condor_ledger.store.database import Database, Statement
from condor_ledger.store.event_chunks import placeholders
from condor_ledger.store.meta import DAEMON_SEEN_AT

_COLUMNS = ", ".join(Action.__struct_fields__)


def save_actions(actions: Sequence[Action]) -> Statement:
    values = placeholders(Action.__struct_fields__)
    return f"INSERT OR REPLACE INTO action_records ({_COLUMNS}) VALUES ({values})", [*map(astuple, actions)]


def save_moves(actions: Sequence[Action]) -> Statement:
    """Only what `Action.move_to` changes, as the action may have got further since it was loaded."""
    sql = "UPDATE action_records SET job_key = ?, attempt_key = ?, episode = ? WHERE action_id = ?"
    return sql, [(each.job_key, each.attempt_key, each.episode, each.action_id) for each in actions]


async def load_actions_of(database: Database, job_keys: Sequence[str]) -> list[Action]:
    sql = f"SELECT {_COLUMNS} FROM action_records WHERE job_key IN (SELECT value FROM json_each(?))"
    return await _load(database, sql, json.dumps(job_keys))


async def load_current_actions(database: Database) -> list[Action]:
    """Those that are unfinished, or whose job is in the queue or may be found there; oldest first."""
    return await _load(
        database,
        f"""
        SELECT {_COLUMNS} FROM action_records WHERE state = 'pending'
        UNION SELECT {_COLUMNS} FROM action_records
        WHERE job_key IN (SELECT job_key FROM job_records WHERE ended_at IS NULL)
        UNION SELECT {_COLUMNS} FROM action_records AS action
        WHERE coalesce((SELECT state FROM job_records WHERE job_key = action.job_key), 'gone') = 'gone'
        ORDER BY action_id
        """,
    )


async def load_queued_actions(database: Database) -> list[Action]:
    """Those that are unfinished, or whose job is in the queue."""
    queued = "SELECT job_key FROM job_records WHERE ended_at IS NULL"
    return await _load(
        database, f"SELECT {_COLUMNS} FROM action_records WHERE state = 'pending' OR job_key IN ({queued})"
    )


async def load_last_action_id(database: Database) -> int:
    rows = await database.query("SELECT seq FROM sqlite_sequence WHERE name = 'action_records'")
    return int(rows[0][0]) if rows else 0


async def has_had_a_daemon(database: Database) -> bool:
    return bool(await database.query("SELECT 1 FROM meta WHERE name = ?", (DAEMON_SEEN_AT,)))


async def load_actions_from(database: Database, action_id: int) -> list[Action]:
    return await _load(database, f"SELECT {_COLUMNS} FROM action_records WHERE action_id >= ?", action_id)


async def load_actions_since(database: Database, time: float) -> list[Action]:
    return await _load(
        database, f"SELECT {_COLUMNS} FROM action_records WHERE decided_at >= ? ORDER BY action_id", time
    )


async def _load(database: Database, sql: str, *parameters: float | str) -> list[Action]:
    actions = [Action(*row) for row in await database.query(sql, parameters)]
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
    return ObservedResult(*rows[0]) if rows else ObservedResult()


async def load_open_breakers(database: Database) -> dict[tuple[str, str], float]:
    return {(rule, owner): time for rule, owner, time in await database.query("SELECT * FROM breakers")}


def save_open_breakers(breakers: Mapping[tuple[str, str], float]) -> Statement:
    return "INSERT OR REPLACE INTO breakers VALUES (?, ?, ?)", [
        (*key, time) for key, time in breakers.items()
    ]


def load_host_speeds(db: sqlite3.Connection, attribute: str) -> list[tuple[str, float, int]]:
    """Each host's last logged value of a machine attribute, and when it was logged."""
    return db.execute(
        """
        SELECT host, json_extract(machine, '$.' || ?1) AS speed, max(opened_at) FROM attempt_records
        WHERE trusted AND host IS NOT NULL AND typeof(speed) IN ('integer', 'real') AND speed > 0
        GROUP BY host
        """,
        (attribute,),
    ).fetchall()
