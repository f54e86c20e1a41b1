"""The daemon's real parts, wired by `service.assemble`, around a model schedd and a clock set by hand.

Nothing runs in the background and nothing sleeps, so the same calls always give the same result:

    async with World(tmp_path) as world:
        await world.start(rule(limit="1m"))
        job = world.schedd.submit().start()
        await world.pass_time(61)
        assert job.status == JobStatus.HELD

To kill the daemon in the middle of a step, raise from one of the schedd's hooks, and `start` again.

`now` is the host's clock, which stamps the logs. `step_host_clock` and `step_daemon_clock` work whether the
daemon is up or down, and `uptime` is the time that has really passed.
"""

import os
import shutil
import sqlite3
from contextlib import AsyncExitStack, closing, suppress

from msgspec.structs import replace

from condor_ledger.config import load_config, load_rules
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.ingest.read_loop import ReadLoop
from condor_ledger.schedd.client import ScheddUnavailable
from condor_ledger.schedd.clock import ClockStepped, DaemonClock
from condor_ledger.service import assemble
from condor_ledger.store.audit import load_actions_since
from condor_ledger.store.database import open_database
from condor_ledger.store.files import history_as_file
from condor_ledger.store.switches import Switches
from condor_ledger.tail.model import Batch
from tests.support.logtext import T0
from tests.support.model_schedd import ModelFollower, ModelLogs, ModelSchedd


class _SteppedReading(ReadLoop):
    """With no task to wait for, whoever needs the logs reads them."""

    async def catch_up(self, logs, timeout):
        await self.step()


class _ModelHistory:
    """Stands in for the reader of the history. A position is a count of ads."""

    follows_schedd = True

    def __init__(self, world):
        self._world = world
        world.pipeline.history_read_until = 0

    def configure(self, interval, attributes):
        pass

    async def catch_up(self):
        world = self._world
        for kind in (kind for kind in world.history_kinds if kind not in world.unread_histories):
            file, ads = history_as_file(kind), world.schedd.ads[kind]
            offset = sum(stored.position.offset for stored in world.pipeline.catalog.files_of(file.log))
            if offset < len(ads):
                await world.pipeline.ingest([Batch(replace(file, offset=len(ads)), ads[offset:])])
        world.pipeline.history_read_until = 0 if world.unread_histories else world.clock()

    async def look_for(self, jobs):
        await self.catch_up()
        return True


class World:
    def __init__(self, directory):
        self.now = T0
        self.skew = 0  # how far the daemon's own clock is ahead of the host's
        self.boot_id, self._booted_at = "0", T0 - 1000
        self.logs = ModelLogs()
        self.schedd = ModelSchedd(self.logs, lambda: self.now)
        self.history_kinds = ()  # of the ads that the daemon reads
        self.unread_histories = ()  # those of them that it has not got to yet
        self.path, self._config_path = directory / "db", directory / "config.toml"
        self._open = AsyncExitStack()

    async def __aenter__(self):
        return self

    async def __aexit__(self, *exception):
        await self.stop()

    def wall(self):
        return self.now + self.skew

    def booted_at(self):
        return self._booted_at

    def uptime(self):
        return self.now - self._booted_at

    def step_host_clock(self, seconds):
        """The schedd's clock and the logs' stamps step too. No time passes."""
        self.now += seconds
        self._booted_at += seconds

    def step_daemon_clock(self, seconds):
        """As under libfaketime."""
        self.skew += seconds

    async def reboot(self, seconds):
        """The clock comes back this much later, or earlier. Follow it with `start`."""
        await self.stop()
        self.now += seconds
        self.boot_id, self._booted_at = str(int(self.boot_id) + 1), self.now

    async def start(self, config=None):
        """Start the daemon, or kill and restart it. The configuration is text, and by default the last."""
        await self.stop()
        self.database = await self._open.enter_async_context(open_database(self.path, "run", scratch=True))
        self.clock = await DaemonClock.start(self, self.database, self.schedd)
        self.pipeline = await Pipeline.open(self.database, self.clock)
        follower = ModelFollower(self.logs, self.pipeline.catalog.positions(), self.clock)
        self.reading = _SteppedReading(follower, self.pipeline, self.clock, self.clock.check)
        settings, rules = self._load(config)
        clients = self.schedd, self.schedd
        self.history = _ModelHistory(self) if self.history_kinds else None
        self.parts = await assemble(
            settings,
            self.pipeline,
            self.reading,
            clients,
            self.clock,
            has_schedd=True,
            history=self.history,
            restricting=self.schedd,
        )
        self.enforcer, self.reconciler = self.parts.enforcer, self.parts.reconciler
        self.jobs = self.parts.queue.jobs
        await self.parts.configure(settings, rules)
        await self.enforcer.forget_over_limit()
        await self.pipeline.load_live_jobs()
        await self.reading.begin()
        await self.reading.step()

    async def stop(self):
        await self._open.aclose()

    async def reload(self, config):
        await self.parts.configure(*self._load(config))

    async def step(self):
        """Each of the daemon's loops turns once. After a clock step it starts afresh, as the service does."""
        try:
            await self.reading.step()
            if self.history:
                await self.history.catch_up()
            with suppress(ScheddUnavailable):
                if self.reconciler:
                    await self.reconciler.step()
            await self.enforcer.step()
            await self.reading.step()
        except ClockStepped:
            self.clock.save()
            await self.start()

    async def settle(self):
        """Step until nothing more is due at this time."""
        for _ in range(100):
            await self.step()
            if self.enforcer.next_at() > self.clock():
                return
        raise AssertionError("the cycle never comes to rest")

    async def pass_time(self, seconds):
        """Wake at each deadline on the way, as the daemon would."""
        end = self.now + seconds
        await self.settle()
        while self.now < end:
            self.now = min(end, self.enforcer.next_at() + (self.now - self.clock()))
            await self.settle()

    async def actions(self):
        """The audit trail as it is committed."""
        return await load_actions_since(self.database, 0)

    async def states(self):
        return [action.state for action in await self.actions()]

    def pause(self):
        Switches(self.path).pause()

    def resume(self):
        Switches(self.path).resume()
        os.utime(f"{self.path}.resumed", (self.now, self.now))

    def back_up(self):
        backup = sqlite3.connect(":memory:")
        with closing(sqlite3.connect(self.path)) as live:
            live.backup(backup)
        with closing(backup):
            return backup.serialize()

    async def restore(self, backup):
        """The files beside the database stay. Follow it with `start`."""
        await self.stop()
        for suffix in ("-wal", "-shm"):
            self.path.with_name(self.path.name + suffix).unlink(missing_ok=True)
        self.path.write_bytes(backup)

    async def lose(self, *, database=False):
        """The files beside the database are lost, as with its disk. Follow it with `start`."""
        await self.stop()
        for name in ("db.actions", "db.clock"):
            self.path.with_name(name).unlink(missing_ok=True)
        shutil.rmtree(self.path.with_name("db.commands"), ignore_errors=True)
        for suffix in ("", "-wal", "-shm") if database else ():
            self.path.with_name(self.path.name + suffix).unlink(missing_ok=True)

    def _load(self, text):
        if text is not None:
            self._config_path.write_text(text)
        config = load_config(self._config_path)
        return config, load_rules(config, self._config_path)
