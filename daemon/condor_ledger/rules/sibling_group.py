"""One group of siblings: what they have needed, and the last estimate that was made from that."""

import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable
from typing import NamedTuple

from condor_ledger.rules.kinship import Demand, Family, Finished, Origin
from condor_ledger.rules.peer_limit import PeerEstimate, estimate, has_turned_longer

# Siblings are in the queue together, or follow each other within this time. After it, the id is another's.
LONGEST_BREAK_SECONDS = 3600
_SAMPLE_SIZE = 1000  # an estimate is made from up to twice as many successes
_COST_PER_CHANGE = 32  # in run times that are looked at
NOTICEABLE_SHARE = 0.05
_MEMORY_SHARE = 0.95


class PeerFigures(NamedTuple):
    """What its siblings say of one job, in seconds on its own host."""

    succeeded: int = 0
    seconds: int | None = None
    limit: int | None = None  # before any floor
    is_scaled: bool = False  # its host is slow, and these are longer for that


class SiblingGroup:
    __slots__ = (
        *("_peaks", "_reference", "_scaled", "_speeds_differ", "_times", "changed_at", "changes"),
        *("estimated_at", "family", "first_at", "last_at", "number", "owner", "plain", "queued", "running"),
        *("_longest", "_program", "is_mixed", "scaled", "schedd", "succeeded", "told"),
        *("_ended_at", "_endings"),
    )

    def __init__(self, number: int, family: Family, origin: Origin) -> None:
        self.number, self.family = number, family
        self.schedd, self.owner = origin.schedd, origin.owner
        self.first_at = self.last_at = origin.first_seen_at
        self._program, self.is_mixed = origin.program, False  # its nodes run different programs
        self.queued: set[str] = set()  # all of these go by job key
        self.running: dict[str, Demand] = {}
        self.succeeded: dict[str, Demand] = {}
        self.plain: PeerEstimate | None = None
        self.scaled: PeerEstimate | None = None  # on a host with the reference speed
        self.changes, self.changed_at, self.estimated_at = 0, 0.0, 0.0
        self.told: tuple[float, ...] | None = None  # the figures by which its jobs were last judged
        self._reference: float | None = None  # the first speed seen. An unknown one counts as this
        self._speeds_differ = False
        self._longest = 0.0  # of the successes, at the last estimate
        # In ascending order: the successes' run times, the same at the reference speed, and peaks of memory.
        self._times: list[float] = []
        self._scaled: list[float] = []
        self._peaks: list[int] = []
        self._ended_at: dict[str, int] = {}  # of the successes
        self._endings: list[int] = []  # the same, in ascending order

    def admits(self, origin: Origin) -> bool:
        is_anothers = origin.owner and self.owner and origin.owner != self.owner
        if is_anothers or self.schedd.same_as(origin.schedd) is False:
            return False
        if origin.ended_at is not None and origin.ended_at < self.first_at - LONGEST_BREAK_SECONDS:
            return False
        return bool(self.queued) or origin.first_seen_at <= self.last_at + LONGEST_BREAK_SECONDS

    def take_in(self, origin: Origin) -> None:
        self.schedd, self.owner = self.schedd.completed_by(origin.schedd), self.owner or origin.owner
        self._program = self._program or origin.program
        self.is_mixed |= origin.program not in (None, self._program)
        self.first_at = min(self.first_at, origin.first_seen_at)
        self.last_at = max(self.last_at, origin.ended_at or origin.first_seen_at)

    def put(self, key: str, demand: Demand | None, *, has_succeeded: bool = False) -> bool:
        """Replace what is known of a job. Returns whether that can change an estimate."""
        had_succeeded = key in self.succeeded
        old = self.succeeded.pop(key) if had_succeeded else self.running.pop(key, None)
        if demand is not None:
            (self.succeeded if has_succeeded else self.running)[key] = demand
        if old == demand and had_succeeded == (has_succeeded and demand is not None):
            return False
        if old and old.memory_mb:
            del self._peaks[bisect_left(self._peaks, old.memory_mb)]
        if old and had_succeeded:
            del self._times[bisect_left(self._times, old.seconds)]
            del self._scaled[bisect_left(self._scaled, old.seconds * self._factor(old))]
        if demand:
            self._note_speed(demand)
        if demand and demand.memory_mb:
            insort(self._peaks, demand.memory_mb)
        if demand and has_succeeded:
            insort(self._times, demand.seconds)
            insort(self._scaled, demand.seconds * self._factor(demand))
        only_grew = old and demand and old._replace(memory_mb=demand.memory_mb) == demand
        return not only_grew or had_succeeded != has_succeeded

    def note_ending(self, key: str, ended_at: int | None) -> None:
        """Call it after `put`."""
        if (old := self._ended_at.pop(key, None)) is not None:
            del self._endings[bisect_left(self._endings, old)]
        if ended_at is not None and key in self.succeeded:
            self._ended_at[key] = ended_at
            insort(self._endings, ended_at)

    def recall(self, finished: Iterable[Finished]) -> None:
        """Give them latest first, as each can show that the group goes further back."""
        for key, origin, demand in finished:
            if key not in self.succeeded and key not in self.queued and self.admits(origin):
                self.take_in(origin)
                self._note_speed(demand)
                self.succeeded[key] = demand
                self._times.append(demand.seconds)
                self._scaled.append(demand.seconds * self._factor(demand))
                self._peaks += [demand.memory_mb] if demand.memory_mb else []
                if origin.ended_at is not None:
                    self._ended_at[key] = origin.ended_at
                    self._endings.append(origin.ended_at)
        for figures in (self._times, self._scaled, self._peaks, self._endings):
            figures.sort()

    @property
    def has_changed_much(self) -> bool:
        """Enough to pay for a new estimate. One long success can do it, as it shows that long jobs exist."""
        cost = len(self.running) + min(len(self.succeeded), 2 * _SAMPLE_SIZE)
        has_longer = bool(self._times) and self._times[-1] > (1 + NOTICEABLE_SHARE) * self._longest
        return has_longer or self.changes * _COST_PER_CHANGE >= cost

    def estimate_anew(self, now: float) -> None:
        self.changes, self.estimated_at = 0, now
        self._longest = self._times[-1] if self._times else 0
        demands = self.running.values() if self.succeeded else ()
        ages = [n.seconds + (0 if n.grows_from is None else max(0, now - n.grows_from)) for n in demands]
        self.plain = self.scaled = _estimate(self._times, ages)
        running = ((n.grows_from, age) for age, n in zip(ages, demands, strict=True) if n.grows_from)
        if self.plain and has_turned_longer(self.plain.limit, running, self._endings):
            self.plain = self.scaled = None
        elif self._speeds_differ:
            scaled = [age * self._factor(demand) for age, demand in zip(ages, demands, strict=True)]
            self.scaled = _estimate(self._scaled, scaled)

    @property
    def figures(self) -> tuple[float, ...]:
        """All that rules can see of the group, beginning with the number of successes."""
        return (len(self.succeeded), *(self.plain or ()), *(self.scaled or ()), self.is_mixed)

    def peers(self, speed: float | None) -> PeerFigures:
        """A fast host shortens nothing, as it does not hurry a job that waits for files or the network."""
        plain, scaled, count = self.plain, self.scaled, len(self.succeeded)
        if plain is None or scaled is None:
            return PeerFigures(count)
        slowness = self._reference / speed if speed and self._reference else 0
        seconds, limit = (max(own, other * slowness) for own, other in zip(plain, scaled, strict=True))
        return PeerFigures(count, _whole(seconds), _as_told(limit), _whole(seconds) > _whole(plain.seconds))

    def memory_above(self, megabytes: int) -> int | None:
        """What was enough for nearly all of the siblings that have used more than this."""
        first = bisect_right(self._peaks, megabytes)
        count = len(self._peaks) - first
        return self._peaks[first + math.ceil(_MEMORY_SHARE * count) - 1] if count else None

    def _note_speed(self, demand: Demand) -> None:
        self._reference = self._reference or demand.speed
        self._speeds_differ |= self._factor(demand) != 1

    def _factor(self, demand: Demand) -> float:
        return demand.speed / self._reference if demand.speed and self._reference else 1


def _estimate(succeeded: list[float], unfinished: list[float]) -> PeerEstimate | None:
    """Of a large group, every so many are taken, from the longest down. That keeps the shares as they are."""
    step = max(1, len(succeeded) // _SAMPLE_SIZE)
    return estimate(succeeded[::-step][::-1], sorted(unfinished)[::-step][::-1], least_limit=0)


def _as_told(limit: float) -> int:
    """A sentence gives a clock in two units, and must not show it short of the limit that it has passed."""
    unit = 1 if limit < 3600 else 60 if limit < 2 * 86400 else 3600
    return _whole(limit / unit) * unit


def _whole(seconds: float) -> int:
    return math.ceil(round(min(seconds, 1e11), 6))
