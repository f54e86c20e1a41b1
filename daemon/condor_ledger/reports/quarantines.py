"""The hosts in quarantine."""

import sqlite3
from datetime import UTC, datetime

from msgspec import Struct

from condor_ledger.rules.decisions import ActionState
from condor_ledger.rules.quarantine import Quarantine, Stage
from condor_ledger.store.quarantines import read_quarantines


class QuarantineRow(Struct):
    host: str
    state: str
    enforced: bool
    since: datetime
    probe_at: datetime | None
    ends_at: datetime | None
    closures: int
    explanation: str
    detail: str | None


def list_quarantines(db: sqlite3.Connection, now: float) -> list[QuarantineRow]:
    """By the times, as the schedd goes by them whether or not a daemon runs."""
    rows = []
    for each in read_quarantines(db):
        if each.stage is not Stage.ENDED and (now < each.ends_at or each.stage is Stage.BLOCKED):
            state = _state(each, now)
            since, *times = (
                datetime.fromtimestamp(t, UTC) for t in (each.since, each.probe_at, each.ends_at)
            )
            probe_at, ends_at = times if each.is_active else (None, None)
            rest = each.closures, each.explanation, each.detail
            rows.append(QuarantineRow(each.host, state, each.enforced, since, probe_at, ends_at, *rest))
    return rows


def _state(entry: Quarantine, now: float) -> str:
    if not entry.is_active:
        return entry.stage.value
    if entry.detail:  # the schedd has not taken it
        return ActionState.FAILED.value
    return (Stage.PROBING if now >= entry.probe_at else Stage.CLOSED).value
