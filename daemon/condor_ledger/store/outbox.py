"""The outbox's tables: decisions that wait for a message, and messages that are not yet delivered."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import astuple

from condor_ledger.store.database import Database
from condor_ledger.store.statements import Statement, insert_or_replace

# A pending decision keeps its owner, so that it can be grouped anew when its target's settings change.
_AUDIENCE = "CASE WHEN ?2 THEN outbox_news.owner ELSE '' END"
_IN_BATCH = f"target = ?1 AND {_AUDIENCE} = ?3 AND news_id <= ?4"
_BATCH_ACTIONS = f"outbox_news JOIN action_records AS action USING (action_id) WHERE {_IN_BATCH}"


class PendingDecisions(Struct, frozen=True):
    """The decisions that would make one message."""

    target: str
    per_owner: bool
    audience: str  # the owner if `per_owner`, else empty
    last_news_id: int
    first_at: float
    last_at: float

    @property
    def parameters(self) -> tuple[str, bool, str, int]:
        return self.target, self.per_owner, self.audience, self.last_news_id


class Group(Struct, frozen=True):
    rule: str
    action: str
    state: str
    owner: str | None
    count: int


class Item(Struct, frozen=True):
    """Some fields of a row of `actions`."""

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
    detail: str | None


class Digest(Struct, frozen=True):
    groups: list[Group]  # the largest first
    items: list[Item]
    first_decided_at: float


class Message(Struct):
    key: str
    target: str
    audience: str
    kind: str
    recipient: str | None
    body: bytes
    decisions: int
    last_news_at: float
    due_at: float
    tries: int = 0


def save_pending(decisions: Sequence[tuple[str, str, int]], now: float) -> Statement:
    """Each piece is a target, an owner and an action's id."""
    sql = "INSERT INTO outbox_news (target, owner, action_id, announced_at) VALUES (?, ?, ?, ?)"
    return sql, [(*decision, now) for decision in decisions]


async def load_targets(database: Database) -> list[str]:
    rows = await database.query("SELECT target FROM outbox_news UNION SELECT target FROM outbox_messages")
    return [target for (target,) in rows]


async def load_batches(database: Database, target: str, *, per_owner: bool) -> list[PendingDecisions]:
    rows = await database.query(
        f"""
        SELECT {_AUDIENCE}, max(news_id), min(announced_at), max(announced_at)
        FROM outbox_news WHERE target = ?1 GROUP BY 1 ORDER BY 3
        """,
        (target, per_owner),
    )
    return [PendingDecisions(target, per_owner, *row) for row in rows]


async def load_digest(database: Database, batch: PendingDecisions, items: int) -> Digest:
    groups = await database.query(
        f"""
        SELECT rule, action.action, state, action.owner, count(*), min(decided_at) FROM {_BATCH_ACTIONS}
        GROUP BY 1, 2, 3, 4 ORDER BY 5 DESC, 1, 2, 3, 4
        """,
        batch.parameters,
    )
    columns = ", ".join(f"action.{name}" for name in Item.__struct_fields__)
    first = await database.query(
        f"""
        SELECT {columns} FROM {_BATCH_ACTIONS}
        ORDER BY state != 'failed', state != 'blocked', news_id LIMIT ?5
        """,
        (*batch.parameters, items),
    )
    return Digest(
        [Group(*row[:-1]) for row in groups],
        [Item(*row) for row in first],
        min((row[-1] for row in groups), default=batch.first_at),
    )


def delete_batch(batch: PendingDecisions) -> Statement:
    return f"DELETE FROM outbox_news WHERE {_IN_BATCH}", [batch.parameters]


async def load_messages(database: Database, target: str) -> list[Message]:
    columns = ", ".join(Message.__struct_fields__)
    sql = f"SELECT {columns} FROM outbox_messages WHERE target = ? ORDER BY due_at"
    return [Message(*row) for row in await database.query(sql, (target,))]


def save_message(message: Message) -> Statement:
    return insert_or_replace("outbox_messages", Message.__struct_fields__, [astuple(message)])


def delete_message(message: Message) -> Statement:
    return "DELETE FROM outbox_messages WHERE key = ?", [(message.key,)]
