"""One seed: a few jobs and rules, and a quarter of an hour in which whatever can go wrong does.

The daemon's real parts run against the model schedd. Each event that the schedd logs also goes to the
job's `Life`, which no fault touches. Whenever a call changes a job, the rule's `Limit` checks it against
that truth. After each tick it checks that no job has been left over its limit for longer than the grace.
"""

import math
import random
import re

from condor_ledger.events.model import AdKind
from condor_ledger.schedd.client import ScheddUnavailable
from tests.simulation.truth import TRANSFER_FAILED, Life, Limit
from tests.support.world import World

# The longest that the daemon puts off a job that it could not confirm, plus a pass over the queue.
GRACE_SECONDS = 90
_SETTINGS = '[queue]\ninterval = "20s"\n[breaker]\nper_owner = 1000\noverall = 1000\n'
_ACTIONS = {
    "attempt": ["hold", "remove", "vacate"],
    "total": ["hold", "remove"],
    "since_checkpoint": ["hold", "vacate"],
    "idle": ["hold", "remove"],
    "held": ["release", "release", "remove"],
    "suspended": ["hold", "remove"],
    None: ["hold"],
}
_EVENTS = {
    1: "start",
    4: "idle",
    5: "gone",
    9: "gone",
    10: "suspended",
    11: "running",
    12: "held",
    13: "idle",
}
_DATES = ["JobCurrentStartDate", "JobCurrentStartExecutingDate", "JobCurrentFinishTransferOutputDate"]
_TICKS = 40
# Higher seeds also have HTCondor's history, and half of them no event log.
WITH_HISTORY = 100_000


class Killed(Exception):
    pass


class Scenario:
    def __init__(self, seed, directory):
        self.chance = chance = random.Random(seed)
        self.world = World(directory)
        self.schedd, self.story = self.world.schedd, []
        self.schedd.counts_vacates = chance.random() < 0.7
        self.limits = {}
        for clock in chance.sample(list(_ACTIONS), chance.randint(1, 3)):
            limit = chance.randint(40, 240) if clock else chance.randint(2, 3)
            times = chance.choice([None, 1, 2]) if clock else None
            name = f"{clock or 'starts'}-limit"
            self.limits[name] = Limit(name, clock, limit, chance.choice(_ACTIONS[clock]), times)
        self.config = _SETTINGS + "".join(limit.text for limit in self.limits.values())
        # A seed has only some kinds of fault, so that each is also seen with few others.
        faults = [self.kill, self.kill_in_a_call, self.restore, self.delay_log, self.stop_schedd]
        faults += [self.lose_log, self.step_clock, self.edit, self.race, self.pause]
        if seed > WITH_HISTORY:
            self.world.history_kinds = chance.choice([list(AdKind), list(AdKind), [AdKind.FINAL]])
            self.world.logs.is_followed = chance.random() < 0.5
        if not self.world.logs.is_followed:  # an owner's edit then passes for a new attempt
            faults = [each for each in faults if each not in (self.edit, self.delay_log, self.lose_log)]
        self.faults = chance.sample(faults, chance.randint(1, len(faults)))
        self.lives = {}
        self.troubles = {}  # by name: the function that ends it
        self.calm_since = self.now
        self.backup = self.calling = self.acting = self.before_call = self.after_call = None
        # Of two steps between its looks at the clock, the daemon can know only the sum. So there is one.
        self.steps_unseen = self.steps_since_backup = 0
        self._tap()

    @property
    def now(self):
        return self.world.uptime()

    async def run(self):
        async with self.world:
            await self.start()
            for _ in range(_TICKS):
                self.live()
                if self.chance.random() < 0.25:
                    await self.chance.choice(self.faults)()
                for name in list(self.troubles):
                    if self.chance.random() < 0.3:
                        await self.mend(name)
                await self.tick(self.chance.choice([1, 2, 5, 10, 20, 30, 40]))
            for name in list(self.troubles):
                await self.mend(name)
            self.before_call = self.after_call = None
            for _ in range(10):
                await self.tick(40)
        return sum(len(episodes) for limit in self.limits.values() for episodes in limit.taken.values())

    async def start(self):
        await self.world.start(self.config)
        self.calm_since = self.now

    async def tick(self, seconds):
        end = self.now + seconds
        if "down" not in self.troubles:
            try:
                await self.world.pass_time(seconds)
                self.steps_unseen = 0
            except Killed:
                await self.kill()
        self.world.now += end - self.now
        if self.troubles:
            self.calm_since = end
        if self.world.logs.is_followed and (then := end - GRACE_SECONDS) >= self.calm_since:
            for limit in self.limits.values():
                for job_id in self.schedd.jobs:
                    limit.check_not_overdue(job_id, self.lives[job_id], then, end)

    def tell(self, what):
        self.story.append(f"{self.now:7.1f} {what}")

    def tale(self):
        return "\n".join([self.config, *self.story])

    # The jobs and their owners

    def live(self):
        chance = self.chance
        if len(self.schedd.jobs) < 4 and chance.random() < 0.4:
            self.schedd.submit(TIER="Normal", WantFTOnCheckpoint=True)
        for job in list(self.schedd.jobs.values()):
            turns = {
                "idle": [job.start] * 12
                + [job.fail_to_start, job.hold, lambda job=job: self.fail_input(job)],
                "running": [job.evict, job.reschedule, job.suspend, job.finish, job.hold]
                + [job.checkpoint] * 4
                + [lambda job=job: self.fail_input(job)],
                "suspended": [job.unsuspend] * 4 + [job.evict],
                "held": [job.release] * 4 + [job.remove],
            }[self.lives[job.job_id].last.state]
            if (turn := chance.randrange(30)) < len(turns):
                turns[turn]()

    def fail_input(self, job):
        job.hold("Transfer input files failure", TRANSFER_FAILED)

    def set_tier(self, job, tier):
        self.tell(f"{job.job_id} TIER = {tier}")
        job.ad["TIER"] = tier
        self.lives[job.job_id].happen(self.now, "critical" if tier == "Critical" else "ordinary")

    async def edit(self):
        if not self.schedd.jobs:
            return
        job = self.chance.choice(list(self.schedd.jobs.values()))
        if self.chance.random() < 0.3:
            self.set_tier(job, "Normal" if job.ad["TIER"] == "Critical" else "Critical")
        else:
            name, ahead = self.chance.choice(_DATES), self.chance.choice([0, 0, 3600])
            self.tell(f"{job.job_id} {name} = now + {ahead}")
            job.ad[name] = int(self.schedd.clock()) + ahead

    async def race(self):
        """The job moves on between the query and the call."""

        def move_on(job):
            state = self.lives[job.job_id].last.state
            if self.now - self.lives[job.job_id].last.since < 1:
                return  # no schedd starts a job twice in one second
            turns = {
                "running": [lambda: job.evict().start(), job.finish, lambda: job.hold().release()],
                "held": [lambda: job.release().hold(), job.remove],
            }.get(state, [job.remove])
            self.chance.choice([*turns, lambda: self.set_tier(job, "Critical")])()

        self.before_call = move_on

    # Faults

    async def kill(self):
        self.tell("the daemon is killed")
        await self.world.stop()
        self.troubles["down"] = self.start

    async def kill_in_a_call(self):
        error = self.chance.choice([Killed(), Killed(), ScheddUnavailable("no answer")])

        def fail(job):
            self.tell(f"{error!r} in the call")
            self.calm_since = self.now
            # A preemption can pass for a vacate's effect, and a lost log can hide that of any but a removal.
            if job and (action := self.calling.action) != "remove":
                self.lives[job.job_id].is_count_known &= (
                    action != "vacate" and self.lose_log not in self.faults
                )
            raise error

        setattr(self, self.chance.choice(["before_call", "after_call"]), fail)

    async def restore(self):
        if self.backup is None and "down" not in self.troubles:
            self.tell("backup")
            self.backup, self.steps_since_backup = self.world.back_up(), self.steps_unseen
        elif self.backup is not None:
            await self.kill()
            self.tell("restore")
            await self.world.restore(self.backup)
            for life in self.lives.values():
                life.is_count_known &= life.known_since == -math.inf
            if self.chance.random() < 0.3 and self.steps_since_backup <= 1:
                self.tell("the files beside the database are lost")
                self.steps_unseen = self.steps_since_backup
                await self.world.lose()
                for life in self.lives.values():
                    life.is_count_known = False

    async def step_clock(self):
        whose = self.chance.choice(["host", "daemon"])
        seconds = self.chance.choice([-3600, -100, 100, 3 * 3600, 400 * 86400])
        if whose == "host":
            is_suspended = any(life.last.state == "suspended" for life in self.lives.values())
            if self.steps_unseen or (is_suspended and not self.world.logs.is_followed):
                return  # a step spoils an ad's count of suspended time, and only a log can mend that
            self.steps_unseen, self.steps_since_backup = 1, self.steps_since_backup + 1
        self.tell(f"the {whose}'s clock steps by {seconds}")
        getattr(self.world, f"step_{whose}_clock")(seconds)
        self.calm_since = self.now

    async def delay_log(self):
        self.begin("late log", self.world.logs.delay, self.world.logs.deliver)

    async def lose_log(self):
        """What the daemon has not read, being down or behind, is rotated away."""
        if self.troubles.keys() & {"down", "late log"}:
            self.tell("the log is rotated away")
            self.world.logs.rotate_away(self.schedd.clock())
            for life in self.lives.values():
                life.known_since = self.now
                life.is_count_known &= self.backup is None
        else:
            await self.chance.choice([self.kill, self.delay_log])()
            self.chance.choice([self.live, lambda: None])()
            await self.tick(self.chance.choice([5, 40, 120]))
            self.live()
            await self.lose_log()

    async def stop_schedd(self):
        def set_down(is_down):
            self.schedd.is_down = is_down

        self.begin("no schedd", lambda: set_down(True), lambda: set_down(False))

    async def pause(self):
        def resume():
            self.world.now += 0.001  # a real clock does not stand still from a decision to this
            self.world.resume()

        self.begin("pause", self.world.pause, resume)

    def begin(self, name, begin, end):
        async def mend():
            end()

        self.tell(f"{name} begins")
        begin()
        self.troubles[name] = mend

    async def mend(self, name):
        self.tell(f"{name} ends")
        self.calm_since = self.now
        await self.troubles.pop(name)()

    # Listening to the schedd

    def _tap(self):
        write, act = self.world.logs.write, self.schedd.act

        def tapped_write(log, *path):
            self._note(log)
            write(log, *path)

        async def tapped_act(action, guard, reason, subcode):
            job = self.schedd.jobs.get(f"{guard.cluster}.{guard.proc}")
            self.calling = self.limits[reason.partition(":")[0]]
            hook, self.before_call = self.before_call, None
            if hook and job:
                hook(job)
            self.tell(f"call: {action} {guard.cluster}.{guard.proc}: {reason}")
            self.acting = self.calling
            try:
                totals = await act(action, guard, reason, subcode)
            finally:
                self.acting = None
            hook, self.after_call = self.after_call, None
            if hook:
                hook(job)
            return totals

        self.world.logs.write, self.schedd.act = tapped_write, tapped_act

    def _note(self, log):
        job_id = f"{log.cluster}.{log.proc}"
        life = self.lives.setdefault(job_id, Life(self.now))
        if self.acting:
            limit, self.acting = self.acting, None
            assert "pause" not in self.troubles, f"{limit.name} touched {job_id} during a pause"
            limit.check_action(job_id, life, self.now)
        for record in log.records:
            code = int(found[1]) if (found := re.search(r"Code (\d+)", record)) else None
            what = "checkpoint" if "Finished transferring output" in record else _EVENTS.get(int(record[:3]))
            if what == "idle" and code == 1025:
                what = "reschedule"
            elif what == "idle" and code == 1007:
                what = "failed start"
            if what:
                self.tell(f"{job_id} {what}")
                life.happen(self.now, what, code if what == "held" else None)
