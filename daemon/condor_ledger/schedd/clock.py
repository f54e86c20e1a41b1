"""The daemon's one clock. It tells the schedd's time, and never steps while the daemon's parts run.

How it works. The time since boot cannot be set. At each start the daemon asks the schedd for the time, and
compares it with what its last reading and the time since boot lead it to expect. A difference is a step of
the host's clock: one transaction stores it and moves the stored timers, and `clock_steps.py` moves the
jobs. If the daemon's own clock differs from the schedd's, the difference is taken off from then on. When
either clock jumps later, ClockStepped ends all parts before they use what they have read, and the service
starts them afresh. So no timer in memory lives through a step, and a step is handled alike whether the daemon
was up or down.

What it assumes. The schedd runs on this host. While it gives no answer, its clock has stepped if the kernel's
time of boot has.

How it can fail. Nothing measures the time between two boots. A clock that comes back earlier than it was has
stepped by at least that much. One that comes back later is believed, except by retention. Of several steps
between two readings only the sum is known. Steps of up to two seconds count as time until they add up to
more.
"""

import asyncio
import logging
import math
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from condor_ledger.ingest.catalog import Catalog
from condor_ledger.record.dates.clock_steps import ClockStep, Eras, StepKind
from condor_ledger.schedd.client import ScheddClient, ScheddUnavailable
from condor_ledger.store import clock as table
from condor_ledger.store.clock import ClockState
from condor_ledger.store.damage import load_sound_files
from condor_ledger.store.database import Database
from condor_ledger.store.switches import Switches

log = logging.getLogger(__name__)

_TOLERANCE_SECONDS = 2
_TRUSTED_FOR_SECONDS = 0.05  # so that a loop over jobs reads no file
_SAVE_SECONDS = 20
_CONFIRM_SECONDS = 30
_ASKING_SECONDS = 5
_USUAL_REBOOT_SECONDS = 86400


class ClockStepped(Exception):
    """The daemon's parts must start afresh."""


class HostClocks:
    """What the kernel says."""

    def __init__(self) -> None:
        self.boot_id, self._uptime = uuid.uuid4().hex, None  # without /proc, each start is like a reboot
        with suppress(OSError):
            self.boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
            # The file, as a library that fakes the wall clock can move CLOCK_BOOTTIME along with it.
            self._uptime = os.open("/proc/uptime", os.O_RDONLY)

    def booted_at(self) -> float:
        """It moves when the host's clock steps, and not when only this process's does."""
        with suppress(OSError, IndexError, ValueError):
            return float(Path("/proc/stat").read_text().partition("\nbtime ")[2].split()[0])
        return self.wall() - self.uptime()

    def wall(self) -> float:
        return time.time()

    def uptime(self) -> float:
        if self._uptime is None:
            return time.clock_gettime(time.CLOCK_BOOTTIME)
        return float(os.pread(self._uptime, 64, 0).split()[0])


class DaemonClock:
    """Call it for the time. Get one from `start`, before any part that keeps a time."""

    def __init__(self, host: HostClocks, database: Path, state: ClockState, *, was_told: bool) -> None:
        self._host, self._database, self._state = host, database, state
        self._checked_at = self._saved_at = self._agreed_at = state.time
        self._confirmed_at = state.time if was_told else -math.inf

    @classmethod
    async def start(cls, host: HostClocks, database: Database, client: ScheddClient | None) -> "DaemonClock":
        """Find the steps since the last reading, and put the database on the present clock."""
        stored, copy = await database.read(table.load_state), table.read_copy(database.path)
        applied = stored.steps if stored else ()
        last = copy if copy and copy.steps[: len(applied)] == applied else stored
        state, was_told = await _read(host, last, client)
        found = list(_steps_between(last, state))
        if found and (step := found[0]).kind is StepKind.HOST and step.seconds < 0:
            stamps = Catalog(await database.read(load_sound_files)).stamps()
            repeated = frozenset(stamp for stamp in stamps if stamp >= step.since + step.seconds - 1)
            found[0] = replace(step, read_before=repeated)
        state = replace(state, steps=(*(last.steps if last else ()), *found))
        table.write_copy(database.path, state)
        seconds = Eras(state.steps[len(applied) :]).shifts[0]
        moves = await table.move_to_present(database, seconds) if state.steps != applied else []
        # Otherwise the stored reading still holds, and a locked database need not keep HTTP from starting.
        if stored is None or (stored.boot_id, stored.steps) != (state.boot_id, state.steps):
            await database.commit([table.save_state(state), *moves])
        switches, eras = Switches(database.path), Eras(found)
        if eras.present and (resumed_at := switches.resumed_at()):
            switches.move_resume(eras.time_of(int(resumed_at), state.time) - int(resumed_at))
        for step in found:
            log.warning("%s", step.explain())
        return cls(host, database.path, state, was_told=was_told)

    def __call__(self) -> float:
        now = self._host.wall() - self.skew
        if not 0 <= now - self._agreed_at < _TRUSTED_FOR_SECONDS:
            if abs(now - (steady := self._steady())) > _TOLERANCE_SECONDS:
                return steady
            self._agreed_at = now
        return now

    @property
    def skew(self) -> float:
        return self._state.skew

    def check(self) -> None:
        """Call it between reading a log or the queue and using what was read."""
        before, now, after = self._steady(), self._host.wall() - self.skew, self._steady()
        if not before - _TOLERANCE_SECONDS <= now <= after + _TOLERANCE_SECONDS:
            raise ClockStepped
        self._checked_at = before
        if before - self._saved_at >= _SAVE_SECONDS:
            self.save()

    async def confirm(self, client: ScheddClient) -> None:
        """The same, and now and then it asks the schedd too."""
        self.check()
        if (asked_at := self()) - self._confirmed_at >= _CONFIRM_SECONDS:
            told = await client.time()
            self.check()
            if told is not None and not _agrees(told, asked_at, self(), _TOLERANCE_SECONDS + 1):
                self._checked_at = max(self._confirmed_at, self._state.time)
                raise ClockStepped
            self._confirmed_at, self._state = asked_at, replace(self._state, is_confirmed=True)

    def save(self) -> None:
        """Note that there was no step up to the last check."""
        state, self._saved_at = self._state, self._checked_at
        uptime = state.uptime + self._checked_at - state.time
        table.write_copy(self._database, replace(state, time=self._checked_at, uptime=uptime))

    def _steady(self) -> float:
        return self._state.time + self._host.uptime() - self._state.uptime


async def _read(
    host: HostClocks, last: ClockState | None, client: ScheddClient | None
) -> tuple[ClockState, bool]:
    """The time now, and whether the schedd told it. It tells whole seconds, so a finer clock may stand in."""
    asked_at, told = host.uptime(), None
    with suppress(ScheddUnavailable, TimeoutError):  # the reconciler says why
        async with asyncio.timeout(_ASKING_SECONDS):
            told = await client.time() if client else None
    own = ClockState(host.boot_id, host.booted_at(), host.uptime(), host.wall())
    times, is_confirmed = [own.time], told is not None
    if last and (expected := _expected(last, own)):
        by_kernel = expected + own.booted_at - last.booted_at
        times = [own.time, own.time - last.skew, by_kernel]
        times.sort(key=lambda each: abs(each - by_kernel) > _TOLERANCE_SECONDS)
        is_confirmed |= last.is_confirmed
    if told is not None:
        waited = own.uptime - asked_at
        times = [each for each in times if _agrees(told, each - waited, each, 1)] or [told + 0.5]
    return replace(own, time=times[0], skew=own.time - times[0], is_confirmed=is_confirmed), told is not None


def _agrees(told: int, earliest: float, latest: float, within: float) -> bool:
    return earliest - 1 - within <= told <= latest + within


def _expected(last: ClockState, now: ClockState) -> float | None:
    """The time if there has been no step. None after a reboot."""
    is_same_boot = last.boot_id == now.boot_id and last.uptime <= now.uptime + _TOLERANCE_SECONDS
    return last.time + now.uptime - last.uptime if is_same_boot else None


def _steps_between(last: ClockState | None, now: ClockState) -> Iterator[ClockStep]:
    if last is not None:
        expected = _expected(last, now)
        until = expected or last.time + now.uptime
        jump = now.time - until
        span = int(last.time), math.ceil(until)
        if expected and not last.is_confirmed and abs(now.skew - last.skew + jump) <= _TOLERANCE_SECONDS:
            jump = 0  # the schedd's first word shows that our own clock was wrong all along
        if jump < -_TOLERANCE_SECONDS or (expected and jump > _TOLERANCE_SECONDS):
            yield ClockStep(StepKind.HOST, *span, round(jump))
        elif jump > _USUAL_REBOOT_SECONDS:
            yield ClockStep(StepKind.REBOOT, *span, round(jump))
    if abs(seconds := now.skew - (last.skew if last else 0)) > _TOLERANCE_SECONDS:
        yield ClockStep(StepKind.DAEMON, int(now.time), int(now.time), round(seconds))
