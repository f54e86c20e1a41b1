"""The jobs that failed in a host's or a site's episodes, and what each needs in order to run again."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from condor_ledger.record.hold_kinds import hold_kind
from condor_ledger.reports.host_model import HostAttempt, Judged
from condor_ledger.reports.report import Field, Report, Section
from condor_ledger.reports.sql import Sql, fetch
from condor_ledger.reports.wording import label
from condor_ledger.text import counted, listed, timestamp

_COLUMNS = ("job_id", "job_key", "owner", "state", "needs", "failures", "last_failure_at", "last_reason")
# In the order of the rows.
_NEEDS = {
    "resubmit": "must be submitted again",
    "release": "must be released",
    "dag": "went back to DAGMan as failed",
    None: "ran again or can do so",
}


def killed_report(
    db: sqlite3.Connection, kind: str, judged: Mapping[str, Judged], notes: Sequence[str], limit: int | None
) -> Report:
    rows = killed_rows(db, kind, judged)
    fields = [
        Field("job_id", "job", "text"),
        Field("owner", "owner", "text", optional=True),
        Field(kind, kind, "host" if kind == "host" else "site"),
        Field("state", "state", "text"),
        Field("needs", "needs", "text"),
        Field("failures", "failures"),
        Field("last_failure_at", "last failed", "time", optional=True),
    ]
    section = Section("Jobs that were killed", fields)
    return Report((*_COLUMNS, kind), rows[:limit], notes, [section], summary=killed_summary(kind, rows))


def killed_rows(db: sqlite3.Connection, kind: str, judged: Mapping[str, Judged]) -> list[dict[str, Any]]:
    """One for each job, under the place of its last such failure."""
    by_job: defaultdict[str, list[HostAttempt]] = defaultdict(list)
    for each in judged.values():
        for episode in each.episodes:
            for failure in episode.failures:
                by_job[failure.job_key].append(failure)
    rows = []
    for key, job_id, owner, state, result, attempts, is_node, *why in _jobs(db, list(by_job)):
        last = max(by_job[key], key=lambda failure: (failure.at, failure.number))
        is_left_so = last.number == attempts and result != "succeeded"
        needs = _needs(state, is_node, hold_kind(*why)) if is_left_so else None
        values = (job_id, key, owner, label(state, result), needs, len(by_job[key]), timestamp(last.at))
        rows.append(dict(zip((*_COLUMNS, kind), (*values, last.reason, last.place), strict=True)))
    return sorted(rows, key=lambda row: list(_NEEDS).index(row["needs"]))


def _jobs(db: sqlite3.Connection, keys: Sequence[str]) -> Iterator[Sequence[Any]]:
    text = """SELECT job_key, cluster || '.' || proc, owner, state, result, attempts, dag_node IS NOT NULL,
        reason_code, reason_subcode, reason
        FROM job_records WHERE job_key IN (SELECT value FROM json_each(?)) ORDER BY job_number, job_key"""
    return fetch(db, Sql(text, [json.dumps(keys)]))


def _needs(state: str, is_node: bool, hold: str) -> str | None:
    if state == "held":
        return None if hold == "command" else "release"  # whoever ran condor_hold wants it held
    if state in ("idle", "running", "suspended"):
        return None
    return "dag" if is_node else "resubmit"


def killed_summary(kind: str, rows: Sequence[Mapping[str, Any]]) -> str:
    if not rows:
        return f"No job failed on a {kind} while that was a black hole or suspect."
    needs = Counter(row["needs"] for row in rows)
    parts = [f"{needs[need]:,} {words}" for need, words in _NEEDS.items() if needs[need]]
    return f"{counted(len(rows), 'job')} killed: {listed(parts)}."
