"""Small databases and logs, for cases that no recording holds."""

import json
import sqlite3
from datetime import UTC, datetime

from condor_ledger.store.schema import migrations, upgrade_script

NOON = int(datetime(2026, 3, 10, 12, tzinfo=UTC).timestamp())


class Sample:
    """A database that is filled row by row."""

    def __init__(self, path=":memory:"):
        self.path = path
        self.connection = sqlite3.connect(path, isolation_level=None)
        self.connection.row_factory = sqlite3.Row
        self.connection.execute("PRAGMA synchronous = OFF")
        self.connection.executescript(upgrade_script(0, migrations()))
        self._schedds = {}

    def insert(self, table, **fields):
        values = [json.dumps(value) if isinstance(value, list | dict) else value for value in fields.values()]
        marks = ", ".join("?" * len(values))
        return self.connection.execute(f"INSERT INTO {table} ({', '.join(fields)}) VALUES ({marks})", values)

    def job(self, job_id, *attempts, tag="aaaa0000", schedd="ap.example.org", at=NOON, **fields):
        """Each attempt is a dict of what differs from a minute's run that was evicted. Returns the key."""
        if schedd not in self._schedds:
            self._schedds[schedd] = self.insert("schedds", shown=schedd, trusted=1).lastrowid
        cluster, proc = map(int, job_id.split("."))
        key, end = f"{job_id}-{tag}", at + 100 * len(attempts)
        stored = [self._attempt(key, n, at + 100 * n - 60, given) for n, given in enumerate(attempts, 1)]
        wall = sum(attempt["wall_seconds"] or 0 for attempt in stored)
        kept = sum(attempt["kept_seconds"] or 0 for attempt in stored)
        job = {
            "job_key": key,
            "job_number": cluster << 32 | proc,
            "schedd_id": self._schedds[schedd],
            "cluster": cluster,
            "proc": proc,
            "owner": "alice",
            "submitted_at": at,
            "first_seen_at": at,
            "last_seen_at": end,
            "ended_at": end,
            "state": "removed",
            "state_since": end,
            "attempts": len(stored),
            "starts": len(stored),
            "hosts": [attempt["host"] for attempt in stored],
            "wall_seconds": wall,
            "kept_seconds": kept,
            "lost_seconds": wall - kept,
            "checkpoints": sum(attempt["checkpoints"] for attempt in stored),
            "trusted": 1,
        }
        self.insert("job_records", **job | fields)
        return key

    def _attempt(self, key, number, start, given):
        attempt = {
            "job_key": key,
            "attempt": number,
            "tag": str(number),
            "host": "wn1.example.org",
            "executed": 1,
            "opened_at": start,
            "started_at": start,
            "ended_at": start + 60,
            "last_seen_at": start + 60,
            "outcome": "evicted",
            "cause": "pool",
            "waited_seconds": 40,
            "wall_seconds": 60,
            "kept_seconds": 0,
            "suspended_seconds": 0,
            "checkpoints": 0,
            "trusted": 1,
            "settled": 1,
        } | given
        self.insert("attempt_records", **attempt)
        return attempt

    def action(self, job_key, attempt=None, **fields):
        action = {
            "job_key": job_key,
            "attempt_key": attempt and f"{job_key}-{attempt}",
            "job_id": job_key.partition("-")[0],
            "owner": "alice",
            "rule": "runaway",
            "episode": "1",
            "action": "hold",
            "state": "done",
            "explanation": "runaway: it has run 1m 0s; the limit is 1m",
            "decided_at": NOON + 99.75,
            "finished_at": NOON + 100.25,
        }
        self.insert("action_records", **action | fields)


def write_log(path, *events):
    """Each event is (number, seconds after noon, text), of job 1.0."""
    with path.open("w", encoding="utf-8") as log:
        for number, seconds, text in events:
            stamp = datetime.fromtimestamp(NOON + seconds, UTC).strftime("%Y-%m-%d %H:%M:%S")
            log.write(f"{number:03} (001.000.000) {stamp} {text}\n...\n")
    return path


def submitted(at):
    return 0, at, "Job submitted from host: <192.0.2.1:9618?alias=ap.example.org>"


def executing(at, host="wn1.example.org"):
    return 1, at, f"Job executing on host: <192.0.2.2:9618>\n\tSlotName: slot1@{host}"


def held(at, reason, code=1, subcode=0):
    return 12, at, f"Job was held.\n\t{reason}\n\tCode {code} Subcode {subcode}"
