"""A seeded pool whose faults are known, written straight into a database, for the verdicts on hosts.

Slots take job after job from one cluster, as a claim does, so a host that fails fast draws far more than its
share. Every host loses the same share of attempts by chance: a third before the start, a third within five
minutes of it, and a third at any time.
"""

import heapq
import random
from collections import deque
from dataclasses import dataclass, field
from itertools import count

from condor_ledger.reports.filters import Filters
from condor_ledger.reports.host_verdicts import judge_hosts
from condor_ledger.reports.window import Window
from tests.reports.samples import NOON, Sample

HOUR = 3600
DAEMONS_WINDOW = 6 * HOUR
# The outcome, the cause and the result.
_ENDINGS = {
    "success": ("completed", "job", "succeeded"),
    "no start": ("error", "host", None),
    "exit": ("completed", "job", "failed"),
    "lost": ("disconnected", "network", None),
}


@dataclass
class Fault:
    """It strikes the attempts that open while it lasts. Times are seconds from the beginning."""

    ending: str
    since: int = 0
    until: float = float("inf")
    host: str | None = None
    owner: str | None = None
    share: float = 1.0
    struck_at: list[int] = field(default_factory=list)  # when its victims ended

    def strikes(self, host, owner, at):
        return self.since <= at < self.until and self.host in (None, host) and self.owner in (None, owner)


@dataclass
class _Cluster:
    number: int
    owner: str
    seconds: float
    retries: bool
    idle: deque


class SimulatedPool:
    def __init__(self, seed, hosts, seconds, faults=(), slots=1, owners=10, job_seconds=HOUR, by_chance=0.06):
        self._random, self._faults, self._by_chance = random.Random(seed), faults, by_chance
        self._owners, self._job_seconds, self._numbers = owners, job_seconds, count(1)
        self._largest = max(50, 2 * hosts * slots)
        self._clusters = [self._submit(owner) for owner in range(owners)]
        self._jobs, self._attempts = {}, []
        self._run(hosts, slots, seconds)
        self.attempts, self.seconds = len(self._attempts), seconds
        self.db = self._store()

    def judged(self, at=None, window=None):
        """As the record stood just after that second."""
        until = NOON + (self.seconds if at is None else at) + 1
        return judge_hosts(self.db, Filters(window=Window(window and until - window, until)))

    def failures_until_named(self, fault, most=30):
        """How many attempts the fault had killed when the daemon first called its host a black hole."""
        times = sorted(fault.struck_at)
        for at in sorted(set(times[:most])):
            if self.judged(at, DAEMONS_WINDOW)[fault.host].verdict == "black_hole":
                return sum(each <= at for each in times)
        return None

    def _submit(self, owner):
        size = round(self._largest ** self._random.random())
        seconds = self._job_seconds * self._random.lognormvariate(0, 0.5)
        retries = self._random.random() < 0.5
        return _Cluster(next(self._numbers), f"user{owner}", seconds, retries, deque(range(size)))

    def _next_job(self, claimed):
        if claimed and claimed.idle:
            return claimed, claimed.idle.popleft()
        owner = self._random.randrange(self._owners)
        if not self._clusters[owner].idle:
            self._clusters[owner] = self._submit(owner)
        return self._clusters[owner], self._clusters[owner].idle.popleft()

    def _run(self, hosts, slots, seconds):
        free = [(self._random.randrange(self._job_seconds), n, None, None) for n in range(hosts * slots)]
        heapq.heapify(free)
        while free[0][0] < seconds:
            at, slot, claimed, requeued = heapq.heappop(free)
            if requeued is not None:
                claimed.idle.appendleft(requeued)
            cluster, proc = self._next_job(claimed if self._random.random() < 0.8 else None)
            host = f"wn{slot // slots}"
            ending, length = self._fate(host, cluster, at)
            key = f"{cluster.number}.{proc}-0"
            job = self._jobs.setdefault(key, [key, cluster.number, proc, cluster.owner, 0])
            job[-1] += 1
            start, wall = (None, None) if ending == "no start" else (NOON + at, length)
            times = (NOON + at, start, NOON + at + length, wall)
            self._attempts.append((key, job[-1], host, start is not None, *times, *_ENDINGS[ending], ending))
            again = ending in ("no start", "lost") or (ending == "exit" and cluster.retries and job[-1] < 4)
            heapq.heappush(free, (at + length + 1, slot, cluster, proc if again else None))

    def _fate(self, host, cluster, at):
        rolls = self._random
        needed = 1 + round(cluster.seconds * rolls.lognormvariate(0, 0.3))
        for fault in self._faults:
            if fault.strikes(host, cluster.owner, at) and rolls.random() < fault.share:
                length = rolls.randint(1, needed) if fault.ending == "lost" else rolls.randint(2, 20)
                fault.struck_at.append(at + length)
                return fault.ending, length
        if rolls.random() >= self._by_chance:
            return "success", needed
        ending = rolls.choice(("no start", "exit", "lost"))
        return ending, rolls.randint(1, {"no start": 20, "exit": min(300, needed), "lost": needed}[ending])

    def _store(self):
        db = Sample().connection
        db.row_factory = None
        db.execute("BEGIN")
        db.executemany(
            """INSERT INTO job_records (job_key, cluster, proc, owner, attempts, job_number, schedd_id,
            first_seen_at, last_seen_at, state, state_since, starts, hosts, checkpoints, trusted)
            VALUES (?1, ?2, ?3, ?4, ?5, ?2 << 32 | ?3, 1, 0, 0, 'completed', 0, ?5, '[]', 0, 1)""",
            self._jobs.values(),
        )
        db.executemany(
            """INSERT INTO attempt_records (job_key, attempt, host, executed, opened_at, started_at, ended_at,
            wall_seconds, outcome, cause, result, reason, tag, last_seen_at, suspended_seconds, checkpoints,
            trusted, settled) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, '', 0, 0, 0, 1, 1)""",
            self._attempts,
        )
        db.execute("COMMIT")
        return db
