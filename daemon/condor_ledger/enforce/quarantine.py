"""Keeping this schedd's jobs off black holes. `rules/quarantine.py` decides, and this carries it out.

How it works. When attempts have ended, the hosts are judged again, in a thread. Each change of a host's stage
is committed first. Then the schedd is given the expression for all closed hosts, the site's command is run,
and the result goes into the audit trail. The schedd forgets the expression when it restarts, so while a host
is closed it is asked every few seconds whether it still has it.

What it assumes. No other daemon sets the expression in this schedd.

How it can fail. The expression has its own times, so without a daemon each host is probed and opened as
planned, whether or not it has been mended. A command that a crash may have cut short is not run again.
"""

import asyncio
import logging
import math
from collections.abc import Callable
from contextlib import closing

from msgspec.structs import replace

from condor_ledger.enforce.audit import Audit
from condor_ledger.enforce.commands import run_to_its_end
from condor_ledger.enforce.live_queue import NO_SCHEDD
from condor_ledger.enforce.next_move import PAUSED
from condor_ledger.pacing import Pace, wait_for_wake_up
from condor_ledger.record.model import Job
from condor_ledger.reports.host_states import HostStates, host_states
from condor_ledger.rules import quarantine as policy
from condor_ledger.rules.decisions import PROBE_HOST, QUARANTINE, Action, ActionState
from condor_ledger.rules.quarantine import Quarantine, QuarantineSettings, Stage
from condor_ledger.schedd.client import ScheddClient, ScheddUnavailable
from condor_ledger.store.database import Database
from condor_ledger.store.quarantines import delete_quarantines, read_quarantines, save_quarantines
from condor_ledger.store.reader import open_for_queries
from condor_ledger.store.switches import Switches
from condor_ledger.text import timestamp

log = logging.getLogger(__name__)

_PACE = Pace(rest_per_working_second=10, shortest_rest=1, longest_rest=60)
_STEP_SECONDS = 0.5
_CHECK_SECONDS = 10
_LOOK_AT_PROBES_SECONDS = 60  # one that goes on running passes without an event
_UNSET = QuarantineSettings()


class Quarantines:
    def __init__(
        self, database: Database, audit: Audit, client: ScheddClient | None, clock: Callable[[], float]
    ) -> None:
        self.entries: dict[str, Quarantine] = {}  # by host
        self.settings: QuarantineSettings | None = None
        self.problem: str | None = None  # why the schedd does not keep its jobs off the closed hosts
        self.judged = HostStates({}, set(), {})  # the metrics go by this too
        self._database, self._audit, self._client, self._clock = database, audit, client, clock
        self._switches = Switches(database.path)
        self._has_news, self._judged_at, self._rest = True, -math.inf, 0.0
        self._given: str | None = ""  # the expression that the schedd was last given; None if that is unknown
        self._checked_at = -math.inf
        self._interrupted: set[str] = set()
        self._closed_under: dict[str, QuarantineSettings] = {}  # by host, for a command that a reload drops
        self._telling: dict[str, asyncio.Task[None]] = {}
        self._wake = asyncio.Event()

    async def load(self) -> None:
        self.entries = {entry.host: entry for entry in await self._database.read(read_quarantines)}
        self._interrupted = {host for host, entry in self.entries.items() if entry.untold}
        if any(
            e.enforced and (e.is_active or e.untold or _is_left_in_schedd(e)) for e in self.entries.values()
        ):
            self._given = None

    def configure(self, settings: QuarantineSettings | None) -> None:
        if self.settings and self.settings.command:
            closed = (host for host, entry in self.entries.items() if entry.is_active and entry.enforced)
            self._closed_under = dict.fromkeys(closed, self.settings)
        self.settings, self._has_news = settings, True
        if settings and settings.enforce and settings.restrict_schedd:
            self._given = None  # a lost database can have left one behind
        self._wake.set()

    def on_change(self, jobs: list[Job], removed_keys: list[str]) -> None:
        if self.settings and not self._has_news:
            self._has_news = any(attempt.ended_at for job in jobs for attempt in job.attempts[-2:])

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                await self.step(tasks)
                await wait_for_wake_up(self._wake, _STEP_SECONDS if self.settings or self.entries else None)

    async def step(self, tasks: asyncio.TaskGroup) -> None:
        """The site's commands run as tasks of the group. A host stays as it is until its own has ended."""
        self._telling = {host: task for host, task in self._telling.items() if not task.done()}
        await self._judge_if_due()
        lifted = self._switches.lifts() if self.entries else []
        await self._decide(lifted)
        await self._restrict_if_due()
        for host in lifted:
            if not (host in self.entries and self.entries[host].is_active):
                self._switches.clear_lift(host)
        for host, entry in self.entries.items():
            if entry.untold and host not in self._telling:
                self._telling[host] = tasks.create_task(self._tell(entry))

    async def _judge_if_due(self) -> None:
        now, probing = self._clock(), {h for h, e in self.entries.items() if e.stage is Stage.PROBING}
        wait = self._rest if self._has_news else _LOOK_AT_PROBES_SECONDS if probing else math.inf
        if self.settings is None or (wait == math.inf or abs(now - self._judged_at) < wait):
            return

        def judge(watched: set[str]) -> HostStates:
            with closing(open_for_queries(self._database.path)) as db:
                return host_states(db, now, watched)

        self._has_news = False
        try:
            self.judged = await asyncio.to_thread(judge, set(self.entries))
        except Exception as error:  # a verdict is never worth the reading loop
            log.warning("cannot judge the hosts for quarantine: %s", error)
        self._judged_at = self._clock()
        self._rest = _PACE.rest_after(self._judged_at - now)

    async def _decide(self, lifted: list[str]) -> None:
        now, settings, changed, forgotten = int(self._clock()), self.settings, [], []
        states = self.judged.states
        worst_first = sorted(states, key=lambda host: -len(states[host].probes))
        for host in dict.fromkeys([*self.entries, *worst_first]):
            old = self.entries.get(host)
            if old and old.untold:
                continue
            if old and _is_left_in_schedd(old) and not (settings and settings.enforce):
                continue  # it keeps the schedd being asked, also after a restart
            if old and (settings is None or settings.enforce != old.enforced):
                new = policy.ended(old, now, "quarantine no longer enforces")
                if not (old.is_active and old.enforced):
                    forgotten.append(host)
                    continue
            elif old and old.is_active and host in lifted:
                new = policy.ended(old, now, "it was lifted by hand")
            elif settings and (wanted := self._next_stage(host, old, settings, now)):
                new = wanted
            else:
                if old and settings and old.stage is Stage.ENDED and abs(now - old.since) > settings.longest:
                    forgotten.append(host)
                continue
            self.entries[host] = new
            changed.append(new)
        for host in forgotten:
            del self.entries[host]
        await self._database.commit([save_quarantines(changed), delete_quarantines(forgotten)])

    def _next_stage(
        self, host: str, old: Quarantine | None, settings: QuarantineSettings, now: int
    ) -> Quarantine | None:
        if old and old.is_active and now < old.since - 1:
            return policy.ended(old, now, "the clock was set back")  # or it would last that much longer
        states = self.judged.states
        new = policy.next_stage(host, old, states.get(host), settings, now)
        if new is None or new.stage is not Stage.CLOSED:
            return new
        others = sum(entry.is_active for entry in self.entries.values() if entry.host != host)
        hosts = len(self.judged.hosts.union(each for each, entry in self.entries.items() if entry.is_active))
        why = policy.obstacle(host, states[host], others, hosts, settings.max_share)
        if not why and settings.enforce:
            if self._client is None:
                why = NO_SCHEDD
            elif self._switches.is_paused():
                why = PAUSED
            else:
                why = self._audit.breaker.admit(QUARANTINE, states[host].probes[-1].owner, now)
        if not why:
            return new
        if old is None or old.stage is not Stage.BLOCKED:
            return policy.blocked(new, why)
        return None if why == old.detail else replace(old, detail=why)  # it has been told once

    async def _restrict_if_due(self) -> None:
        settings, now = self.settings or _UNSET, self._clock()
        wanted = policy.restriction(
            self.entries.values() if settings.restrict_schedd else (), settings.probes
        )
        is_due = (wanted or self.problem) and abs(now - self._checked_at) >= _CHECK_SECONDS
        if self._client is None or not (wanted != self._given or is_due):
            return
        try:
            problem = (await self._client.restrict(wanted)).problem
        except ScheddUnavailable as error:
            problem = str(error)
        if problem != self.problem:
            log.log(
                logging.ERROR if problem else logging.INFO, "quarantine: %s", problem or "the schedd has it"
            )
        self._given, self._checked_at, self.problem = wanted, now, problem
        noted = [
            replace(entry, detail=problem)
            for entry in self.entries.values()
            if entry.enforced and entry.stage is not Stage.BLOCKED and entry.detail != problem
        ]
        self.entries.update((entry.host, entry) for entry in noted)
        await self._database.commit([save_quarantines(noted)])

    async def _tell(self, entry: Quarantine) -> None:
        assert entry.untold is not None
        former = self._closed_under.get(entry.host)
        if entry.untold != PROBE_HOST:
            self._closed_under.pop(entry.host, None)
        settings, decided_at = self.settings or former or _UNSET, self._clock()
        of_command = former if former and entry.untold != QUARANTINE and not settings.command else settings
        if entry.stage is Stage.BLOCKED:
            state, details = ActionState.BLOCKED, [entry.detail]
        elif not entry.enforced:
            state, details = ActionState.OBSERVED, []
        else:
            results = [(not self.problem, self.problem or "the schedd has it")] * settings.restrict_schedd
            results += [await self._run_command(entry, of_command)] if of_command.command else []
            state = ActionState.DONE if all(worked for worked, _ in results) else ActionState.FAILED
            details = [detail for _, detail in results]
        self._interrupted.discard(entry.host)
        job = await self._database.query(
            "SELECT schedd, job_id, global_job_id, owner FROM job_rows WHERE job_key = ?", (entry.job_key,)
        )
        schedd, job_id, global_job_id, owner = (
            job[0] if job else (None, entry.job_key.split("-")[0], None, None)
        )
        action = Action(
            *(0, entry.job_key, None, schedd, job_id, global_job_id, owner, QUARANTINE, entry.host),
            *(entry.untold, state, entry.explanation, decided_at, self._clock()),
            detail="; ".join(filter(None, details)) or None,
        )
        self.entries[entry.host] = told = replace(self.entries[entry.host], untold=None)
        targets = (self.settings or _UNSET).notify
        await self._audit.record([self._audit.numbered(action)], targets, [save_quarantines([told])])

    async def _run_command(self, entry: Quarantine, settings: QuarantineSettings) -> tuple[bool, str]:
        if entry.host in self._interrupted:
            return False, "the daemon stopped before the command had ended, so it is not run again"
        decision = {"action": entry.untold, "host": entry.host, "explanation": entry.explanation}
        for name in ("probe_at", "ends_at"):
            decision[name] = timestamp(getattr(entry, name)) if entry.is_active else None
        worked, detail, said = await run_to_its_end(settings.command, settings.timeout, decision)
        if said:  # not in the record, which every account can read
            log.info("quarantine: the command for %s printed: %s", entry.host, said)
        return worked, detail


def _is_left_in_schedd(entry: Quarantine) -> bool:
    """It has ended, but the schedd has not taken the expression without it."""
    return entry.enforced and entry.stage is Stage.ENDED and entry.detail is not None
