"""The groups of siblings of the jobs in the queue, and when each group's estimate is made anew.

How it works. Each change to a job is noted in its group, at a cost that does not grow with the group. Rules
read the group's last estimate. A new one is made once a share of the group has changed, so that its cost is
spread over those changes. One is also made each time that a tenth of the limit has passed, as the running
siblings grow older. The group's jobs get new deadlines when the figures have moved by a few percent, or
have come to rest. The daemon reads from the record the siblings that left before it knew of the group,
and no rule judges by a group until then. A replay has no such source, and so knows only the past.

What it assumes. The siblings that a job is measured against do the same kind of work. Their speeds are those
that their own events give: a host's last known speed could come from another owner's job.

How it can fail. An estimate can lag by a tenth of the limit. A cluster id that the same owner gets again
within an hour, after the schedd has lost its queue, is taken for the old cluster.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from condor_ledger.record.attributes import look_up
from condor_ledger.record.carried import over_attempts
from condor_ledger.record.model import Job
from condor_ledger.rules.deadlines import Deadlines
from condor_ledger.rules.finished_nodes import FinishedNodes
from condor_ledger.rules.kinship import Family, Finished, Origin, demand_of, families_of, origin_of
from condor_ledger.rules.peer_limit import LEAST_LIMIT_SECONDS
from condor_ledger.rules.settings import DEFAULT_SPEED
from condor_ledger.rules.sibling_group import (
    LONGEST_BREAK_SECONDS,
    NOTICEABLE_SHARE,
    PeerFigures,
    SiblingGroup,
)
from condor_ledger.rules.work import as_speed

_GROUPS_PER_STEP = 2000
_ESTIMATES_PER_LIMIT = 10


class Interest(NamedTuple):
    """What the rules in force want to know of siblings."""

    speed: str = DEFAULT_SPEED  # the machine attribute
    least_limit: float = LEAST_LIMIT_SECONDS  # the lowest of the rules' floors
    in_waiting_jobs: bool = False  # a rule reads the facts of jobs that are idle or held
    in_count: bool = False  # a rule reads LedgerPeers


class Siblings:
    def __init__(self, interest: Interest | None = None, *, can_recall: bool = False) -> None:
        """With no interest it notes nothing. With `can_recall`, its owner must serve `take_unrecalled`."""
        self.interest, self._can_recall = interest, can_recall
        self._families: dict[Family, list[SiblingGroup]] = {}
        self._numbered: dict[int, SiblingGroup] = {}
        self._groups_of: dict[str, list[SiblingGroup]] = {}  # by the key of a job in the queue
        self._unrecalled: dict[int, SiblingGroup] = {}
        self._finished_nodes = FinishedNodes()
        self._timers, self._numbers = Deadlines[int](), count()

    def peers_of(self, job: Job) -> PeerFigures:
        if self.interest is None or (group := self._closest(job)) is None:
            return PeerFigures()
        name, first = self.interest.speed, len(job.attempts) - len(job.current_run if group.plain else ())

        def slowest(so_far: float | None, index: int) -> float | None:
            speed = as_speed(look_up(job.attempts[index].machine, name))
            return min(speed, so_far) if speed and so_far else speed or so_far

        return group.peers(over_attempts(job, ("slowest", first), slowest, None, first))

    def memory_above(self, job: Job, megabytes: int) -> int | None:
        group = self._closest(job)
        return group.memory_above(megabytes) if group else None

    def are_known(self, job: Job) -> bool:
        """If not, `refresh` will name the job once they are."""
        return all(group.told is not None for group in self._groups_of.get(job.key, ()))

    def note(self, job: Job, now: float) -> None:
        if self.interest is None:
            return
        key, before = job.key, self._groups_of.get(job.key, [])
        is_wanted = job.attempts or before or self.interest.in_waiting_jobs or not self._can_recall
        if not is_wanted:
            return
        origin, demand = origin_of(job), demand_of(job, self.interest.speed)
        groups = []
        for family in families_of(job, origin):
            if family.dag_job_id:
                self._finished_nodes.note(
                    family, key, Finished(key, origin, demand) if demand and not job.in_queue else None
                )
            group = next((each for each in self._families.get(family, ()) if each.admits(origin)), None)
            if group is None and (job.in_queue or not self._can_recall):
                group = self._new_group(family, origin, now)
            groups += [group] if group else []
        self._leave(key, [group for group in before if group not in groups], now)
        self._groups_of.pop(key, None)
        if job.in_queue:
            self._groups_of[key] = groups
        for group in groups:
            group.take_in(origin)
            (group.queued.add if job.in_queue else group.queued.discard)(key)
            self._after_change(group, group.put(key, demand, has_succeeded=not job.in_queue), now)
            group.note_ending(key, origin.ended_at)

    def forget(self, job_key: str, now: float) -> None:
        """For a job in the queue of which no more will be heard."""
        self._leave(job_key, self._groups_of.pop(job_key, ()), now)

    def take_unrecalled(self, now: float) -> tuple[list[SiblingGroup], set[Family]]:
        """Pass the groups to `recall`, with what the record has of these clusters and whole DAGs."""
        groups, self._unrecalled = list(self._unrecalled.values()), {}
        self._finished_nodes.expire(now)
        families = (group.family for group in groups)
        return groups, {
            each
            for each in families
            if not each.dag_job_id or self._finished_nodes.begin(each.dag_job_id, now)
        }

    def recall(self, groups: Iterable[SiblingGroup], finished: Mapping[Family, Sequence[Finished]]) -> None:
        self._finished_nodes.add(finished)
        for group in groups:
            if group.number in self._numbered:
                family = group.family
                group.recall(
                    self._finished_nodes.of(family) if family.dag_job_id else finished.get(family, ())
                )
                self._timers.set(group.number, 0)

    def next_at(self) -> float:
        return 0 if self._unrecalled else self._timers.next_at()

    def refresh(self, now: float) -> list[str]:
        """Make the estimates that are due. Returns the keys of the jobs that must be judged again."""
        keys: list[str] = []
        for number in self._timers.pop_due(now, _GROUPS_PER_STEP):
            group = self._numbered[number]
            if not group.queued:
                self._drop(group)
                continue
            assert self.interest is not None
            is_at_rest = not group.changes
            group.estimate_anew(now)
            figures, told = group.figures, group.told
            if told is None or (figures != told and (is_at_rest or self._differ_noticeably(figures, told))):
                group.told = figures
                keys += sorted(
                    group.queued if told is None or self.interest.in_waiting_jobs else group.running
                )
            if figures != group.told or (group.running and group.succeeded):
                rest = max(self._rest(group), (now - group.changed_at) / _ESTIMATES_PER_LIMIT)
                self._timers.set(number, now + rest)
        return keys

    def _closest(self, job: Job) -> SiblingGroup | None:
        """A DAG node goes by its kind, unless it has several jobs, or the kind has several programs.

        A short node can leave the queue with its program unknown, so an unmixed kind counts as a whole.
        """
        if not (groups := self._groups_of.get(job.key)):
            return None
        cluster, *of_node = groups
        if cluster.succeeded or len(cluster.queued) > 1:
            return cluster
        return next((group for group in of_node if not group.is_mixed), cluster)

    def _new_group(self, family: Family, origin: Origin, now: float) -> SiblingGroup:
        group = SiblingGroup(next(self._numbers), family, origin)
        group.changed_at = now
        self._families.setdefault(family, []).append(group)
        self._numbered[group.number] = group
        if self._can_recall:
            self._unrecalled[group.number] = group
        else:
            group.told = group.figures
        return group

    def _leave(self, key: str, groups: Iterable[SiblingGroup], now: float) -> None:
        for group in groups:
            group.queued.discard(key)
            self._after_change(group, group.put(key, None), now)
            group.note_ending(key, None)

    def _after_change(self, group: SiblingGroup, is_news: bool, now: float) -> None:
        if is_news:
            group.changes, group.changed_at = group.changes + 1, now
        if not group.queued:
            least = 2 if self._can_recall else 1  # or each job that is a cluster of its own would linger
            is_worth_keeping = group.told is not None and len(group.succeeded) >= least
            if is_worth_keeping:
                self._timers.set(group.number, now + LONGEST_BREAK_SECONDS + 1)
            else:
                self._drop(group)
        elif group.told is not None and group.changes and (group.succeeded or group.told[0]):
            due_at = now if group.has_changed_much else max(now, group.estimated_at + self._rest(group))
            self._timers.bring_forward(group.number, due_at)

    def _rest(self, group: SiblingGroup) -> float:
        assert self.interest is not None
        limit = max(self.interest.least_limit, group.plain.limit if group.plain else 0)
        return max(1, limit / _ESTIMATES_PER_LIMIT)

    def _drop(self, group: SiblingGroup) -> None:
        del self._numbered[group.number]
        self._unrecalled.pop(group.number, None)
        self._timers.set(group.number, math.inf)
        self._families[group.family].remove(group)
        if not self._families[group.family]:
            del self._families[group.family]

    def _differ_noticeably(self, new: Sequence[float], old: Sequence[float]) -> bool:
        first = 0 if self.interest and self.interest.in_count else 1
        pairs = zip(new[first:], old[first:], strict=False)
        return len(new) != len(old) or any(
            abs(one - other) > NOTICEABLE_SHARE * other for one, other in pairs
        )
