"""Reading the stored events through a read-only connection, a few jobs at a time."""

import logging
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence

from condor_ledger.backtest.job_events import JobEvents, job_events_of
from condor_ledger.ingest.catalog import Catalog
from condor_ledger.record.segments import EventChunk, job_id_of
from condor_ledger.reports.window import Window
from condor_ledger.store.damage import DatabaseDamage
from condor_ledger.store.event_chunks import load_chunks
from condor_ledger.store.meta import DAEMON_SEEN_AT, read_meta
from condor_ledger.store.reader import path_of, read_set_aside

log = logging.getLogger(__name__)

_IDS_AT_ONCE = 200
_REACHES_WINDOW = "ended_at IS NULL OR ended_at >= ?1"
_IN_WINDOW = f"""
    SELECT job_number, min(first_seen_at) AS began, cluster FROM job_records
    WHERE (?2 IS NULL OR first_seen_at < ?2) AND (?1 IS NULL OR {_REACHES_WINDOW} OR ?4 AND (
        cluster IN (SELECT cluster FROM job_records WHERE {_REACHES_WINDOW})
        OR dag_job_id IN (SELECT dag_job_id FROM job_records WHERE {_REACHES_WINDOW})
    ))
    GROUP BY job_number ORDER BY began DESC LIMIT ?3
"""
_BY_BATCH = f"""
    SELECT job_number, min(began) OVER (PARTITION BY batch) AS opened, batch
    FROM (SELECT *, batch_of(cluster) AS batch FROM ({_IN_WINDOW})) ORDER BY opened, batch, began, job_number
"""


class Loader:
    """The job ids that overlap the window, or only the `newest` of them. Use it within one snapshot."""

    def __init__(
        self,
        db: sqlite3.Connection,
        window: Window,
        newest: int | None = None,
        *,
        with_siblings: bool = False,
        by_batch: bool = False,
    ) -> None:
        """`with_siblings` adds the jobs of their clusters and DAGs that had ended before the window.

        `by_batch` gives all of one batch before the next. No job has a sibling outside its batch.
        """
        self._by_batch = by_batch
        self._dag_batches = _dag_batches(db) if by_batch else {}
        self.window = window._replace(since=None) if with_siblings else window
        self._db, self._catalog = db, Catalog.load(db)
        self._damaged = set(read_set_aside(db))  # the command has told of these
        self._selection = (window.since, window.until, newest or -1, with_siblings)
        self._followed_until = float(read_meta(db, DAEMON_SEEN_AT) or 0)
        silent = (
            "SELECT job_number, presumed_until FROM job_rows WHERE ended_at IS NULL AND presumed_until <= ?"
        )
        self._silent = dict(map(tuple, db.execute(silent, [self._followed_until])))
        self.size: int = db.execute(f"SELECT count(*) FROM ({_IN_WINDOW})", self._selection).fetchone()[0]

    def chunks(self) -> Iterator[list[EventChunk]]:
        """The events of each job id."""
        for numbers in self._numbers():
            yield from self._load(numbers).values()

    def jobs(self) -> Iterator[list[JobEvents]]:
        """The jobs of each job id, in the order that the ids first appeared."""
        for numbers in self._numbers():
            chunks, names = self._load(numbers), self._names(numbers)
            for number in filter(chunks.__contains__, numbers):
                followed_until = 0 if number in self._silent else self._followed_until
                of_id = job_events_of(chunks.pop(number), self._catalog.global_logs, followed_until)
                for job_events in of_id:
                    _name(job_events, names[number])
                    if 0 < self._silent.get(number, 0) < job_events.known_until:  # its log went on without it
                        job_events.known_until = max(event.time for event, _ in job_events.steps)
                yield [job_events for job_events in of_id if self._overlaps(job_events)]

    def batch_of(self, cluster: int) -> int:
        return self._dag_batches.get(cluster, cluster) if self._by_batch else 0

    def _overlaps(self, job_events: JobEvents) -> bool:
        since, until = self.window
        end = job_events.known_until if job_events.final.ended_at is None else job_events.final.ended_at
        return (since is None or end >= since) and (until is None or job_events.final.first_seen_at < until)

    def _numbers(self) -> Iterator[list[int]]:
        query = f"SELECT * FROM ({_IN_WINDOW}) ORDER BY 2, 1"
        if self._by_batch:
            self._db.create_function("batch_of", 1, self.batch_of)
        cursor = self._db.execute(_BY_BATCH if self._by_batch else query, self._selection)
        while rows := cursor.fetchmany(_IDS_AT_ONCE):
            yield [row[0] for row in rows]

    def _load(self, numbers: Sequence[int]) -> dict[int, list[EventChunk]]:
        stored, damaged = load_chunks(self._db, numbers)
        if new := damaged - self._damaged:
            self._damaged |= new
            log.warning("%s", DatabaseDamage(new).as_error(path_of(self._db)))
        return self._catalog.by_job(stored)

    def _names(self, numbers: Sequence[int]) -> defaultdict[int, list[sqlite3.Row]]:
        # A key starts with its job's id, which is the only index on it.
        names: defaultdict[int, list[sqlite3.Row]] = defaultdict(list)
        for number in numbers:
            job_id = job_id_of(number)
            names[number] = self._db.execute(
                "SELECT job_key, shown, first_seen_at, global_job_id FROM job_records "
                "LEFT JOIN schedds USING (schedd_id) WHERE job_key > ? AND job_key < ? AND job_number = ?",
                (f"{job_id}-", f"{job_id}.", number),
            ).fetchall()
        return names


def _dag_batches(db: sqlite3.Connection) -> dict[int, int]:
    """A DAG is one batch, named by one of its clusters. Ids repeat, so one cluster can tie two DAGs."""
    parents: dict[int, int] = {}
    firsts: dict[str, int] = {}

    def root(cluster: int) -> int:
        while (parent := parents.setdefault(cluster, cluster)) != cluster:
            parents[cluster] = parents[parent]
            cluster = parent
        return cluster

    for cluster, dag in db.execute("SELECT cluster, dag_job_id FROM job_records WHERE dag_job_id NOT NULL"):
        parents[root(cluster)] = root(firsts.setdefault(dag, cluster))
    return {cluster: root(cluster) for cluster in parents}


def _name(job_events: JobEvents, stored: list[sqlite3.Row]) -> None:
    """Give the job the key that the other commands know it by."""
    job = job_events.final
    if stored:
        row = min(stored, key=lambda row: (abs(row[2] - job.first_seen_at), row[3] != job.global_job_id))
        stored.remove(row)
        job.key, job_events.schedd = row[0], row[1]
    else:  # its record waits to be folded again
        job.key = f"{job.job_id}-{job.first_seen_at}"
