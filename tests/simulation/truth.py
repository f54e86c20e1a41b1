"""What really happened to a job, in real time, and what each rule may and must do about it.

None of the product's code is used here. The clocks are worked out afresh from docs/rules.md.
"""

import math
from dataclasses import dataclass, field, replace

from tests.support.rules import rule

ON_A_SLOT = ("running", "suspended")
ROUNDING_SECONDS = 1  # logs give whole seconds
TRANSFER_FAILED = 13  # a hold code


@dataclass(frozen=True)
class Stretch:
    """A time in which nothing happens to the job. Each number rises when a new episode of its kind begins."""

    since: float
    state: str = "idle"
    spell: int = 0
    run: int = 0  # it goes on across a rescheduling
    piece: int = 0  # from a start or a checkpoint
    between_slots: bool = False
    hold_code: int | None = None
    critical: bool = False


class Life:
    def __init__(self, now):
        self.stretches = [Stretch(now)]
        self.starts = []  # when each run began
        self.known_since = -math.inf  # the evidence of earlier times may be lost
        self.is_count_known = True  # whether the ledger can still tell how often it has acted

    @property
    def last(self):
        return self.stretches[-1]

    def happen(self, now, what, hold_code=None):
        last = self.last
        enters = {"spell": last.spell + 1, "between_slots": False, "hold_code": hold_code}
        match what:
            case "start":
                changes = enters | {"state": "running", "piece": last.piece + 1}
                if not last.between_slots:
                    changes["run"] = last.run + 1
                    self.starts.append(now)
            case "checkpoint":
                changes = {"piece": last.piece + 1}
            case "reschedule":
                changes = enters | {"state": "idle", "between_slots": True}
            case "failed start":  # the job waits anew, and its run goes on
                changes = {"spell": last.spell + 1}
            case "critical" | "ordinary":
                changes = {"critical": what == "critical"}
            case state:
                changes = enters | {"state": state}
        self.stretches.append(replace(last, since=now, **changes))

    def provable_since(self, clock):
        """The ad dates only the current attempt, so the lost start of one that has ended stays unknown."""
        later = [each for each in self.stretches if each.since > self.known_since]
        if clock == "total" and self.known_since > 0 and any(each.state not in ON_A_SLOT for each in later):
            return later[0].since
        return self.known_since

    def read(self, clock, now, since=-math.inf):
        """The clock's episode and its seconds from `since` on, or None where it does not exist."""
        past = [stretch for stretch in self.stretches if stretch.since <= now]
        if not past:
            return None
        last = past[-1]
        in_run = last.state in ON_A_SLOT or last.between_slots
        exists, episode, counts = {
            "attempt": (in_run, last.run, lambda each: each.state == "running" and each.run == last.run),
            "total": (in_run, last.run, lambda each: each.state == "running"),
            "since_checkpoint": (
                last.state in ON_A_SLOT,
                last.piece,
                lambda each: each.state == "running" and each.piece == last.piece,
            ),
        }.get(clock, (last.state == clock, last.spell, lambda each: each.spell == last.spell))
        if not exists:
            return None
        ends = [*(stretch.since for stretch in past[1:]), now]
        spans = (end - max(each.since, since) for each, end in zip(past, ends, strict=True) if counts(each))
        return episode, sum(max(0, span) for span in spans)


@dataclass
class Limit:
    """A rule. With no clock, it limits the job's starts."""

    name: str
    clock: str | None
    limit: int
    action: str
    times: int | None = None
    taken: dict = field(default_factory=dict)  # by job id, the episodes in which it has acted

    @property
    def text(self):
        where = ['TIER =!= "Critical"']
        where += [f"HoldReasonCode == {TRANSFER_FAILED}"] if self.clock == "held" else []
        where += [] if self.clock else [f"LedgerStarts >= {self.limit}"]
        limit = f"{self.limit}s" if self.clock else None
        return rule(self.name, self.action, self.clock, limit, where=" && ".join(where), times=self.times)

    def selects(self, stretch):
        return not stretch.critical and (self.clock != "held" or stretch.hold_code == TRANSFER_FAILED)

    def read(self, life, now, since=-math.inf):
        if self.clock:
            return life.read(self.clock, now, since)
        # It fires again only after its `where` has been false.
        exemptions = sum(each.critical for each in life.stretches if each.since <= now)
        return exemptions, sum(since <= start <= now for start in life.starts)

    def check_action(self, job_id, life, now):
        """The ledger is about to change this job."""
        reading = self.read(life, now)
        assert reading is not None, f"{self.name} touched {job_id}, which is {life.last.state}"
        episode, used = reading
        if self.clock == "since_checkpoint" and used < ROUNDING_SECONDS:
            # No call can be guarded against a checkpoint in its own second.
            episode, used = self.read(life, now - used - 1e-6) or reading
        assert self.selects(life.last), f"{self.name} touched {job_id}, which it does not select"
        least = self.limit - ROUNDING_SECONDS if self.clock else self.limit
        assert used >= least, f"{self.name} touched {job_id} at {used:g} of {self.limit}"
        taken = self.taken.setdefault(job_id, [])
        assert episode not in taken, f"{self.name} acted on {job_id} twice in one episode"
        taken.append(episode)
        assert len(taken) <= (self.times or math.inf), f"{self.name} acted on {job_id} {len(taken)} times"

    def check_not_overdue(self, job_id, life, then, now):
        """The ledger has had all that it needs since `then`."""
        taken = self.taken.get(job_id, [])
        before, current = self.read(life, then, life.provable_since(self.clock)), self.read(life, now)
        if not before or not current or before[0] != current[0] or before[1] < self.limit:
            return
        if current[0] in taken or len(taken) >= (self.times or math.inf) or (taken and not self.clock):
            return
        if not life.is_count_known and (self.times or not self.clock):
            return
        first = max(index for index, each in enumerate(life.stretches) if each.since <= then or not index)
        states = {"hold": (*ON_A_SLOT, "idle"), "vacate": ("running",)}.get(
            self.action, (*ON_A_SLOT, "idle", "held")
        )
        is_due = all(self.selects(each) and each.state in states for each in life.stretches[first:])
        assert not is_due, f"{self.name} left {job_id} alone at a proven {before[1]:g} of {self.limit}"
