"""The daemon: its parts wired together under one TaskGroup."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack, closing, suppress
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from msgspec import Struct
from prometheus_client import CollectorRegistry, ProcessCollector

from condor_ledger import __version__
from condor_ledger.config import Config, load_config, load_rules, named_attributes, needing_restart
from condor_ledger.config_secrets import check_secrets
from condor_ledger.enforce.audit import Audit
from condor_ledger.enforce.enforcer import Enforcer
from condor_ledger.enforce.live_queue import LiveQueue
from condor_ledger.enforce.publisher import Publisher
from condor_ledger.enforce.quarantine import Quarantines
from condor_ledger.errors import LedgerError, UsageError
from condor_ledger.events.model import AdKind
from condor_ledger.ingest.counter_updates import JobLabels
from condor_ledger.ingest.maintenance import Maintenance
from condor_ledger.ingest.parallel_fold import load_live_jobs
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.ingest.read_loop import ReadLoop
from condor_ledger.ingest.upgrade import upgrade
from condor_ledger.locations import sockets_of
from condor_ledger.metrics.background import BackgroundMetrics
from condor_ledger.metrics.health import HealthMetrics, MirrorMetrics
from condor_ledger.metrics.jobs import JobMetrics
from condor_ledger.metrics.quarantine import QuarantineMetrics
from condor_ledger.metrics.rules import RuleMetrics
from condor_ledger.mirror.replicator import open_mirror
from condor_ledger.notify.outbox import Outbox
from condor_ledger.pacing import wait_for_wake_up
from condor_ledger.processes import making_lasting_objects, switch_threads_quickly
from condor_ledger.reports.sources import WITHOUT_EVENT_LOG
from condor_ledger.rules.breaker import Breaker
from condor_ledger.rules.engine import Engine
from condor_ledger.rules.rule import Rule
from condor_ledger.rules.work import Speeds
from condor_ledger.schedd.client import ScheddClient, ScheddUnavailable
from condor_ledger.schedd.clock import ClockStepped, DaemonClock, HostClocks
from condor_ledger.schedd.history_reader import HistoryReader
from condor_ledger.schedd.messages import Configuration
from condor_ledger.schedd.reconciler import Reconciler
from condor_ledger.store.database import Database, open_database
from condor_ledger.systemd import SystemdNotifier
from condor_ledger.tail.discovery import check_sources
from condor_ledger.tail.follower import Follower
from condor_ledger.tail.model import Source
from condor_ledger.tail.trust import Trust
from condor_ledger.text import counted
from condor_ledger.web.access import Access
from condor_ledger.web.application import make_application
from condor_ledger.web.commands import RemoteCommands
from condor_ledger.web.queries import Queries
from condor_ledger.web.server import serving

log = logging.getLogger(__name__)

_NOTHING_TO_FOLLOW = """HTCondor's EVENT_LOG is not set on this host, and its history is not followed. \
`condor-ledger setup` sets it, or add these lines to HTCondor's configuration, for instance as \
/etc/condor/config.d/50-event-log, and run condor_reconfig:

    EVENT_LOG = $(LOG)/EventLog
    EVENT_LOG_MAX_SIZE = 100000000
    EVENT_LOG_MAX_ROTATIONS = 10

Or name the logs to follow: condor-ledger run LOG_OR_DIR..."""


class Launch(Struct, frozen=True):
    """What the command line and the configuration ask for."""

    config: Config
    config_path: Path | None
    database: Path
    listen: str | None
    sources: Sequence[Source]
    event_log_as: Source  # how to read EVENT_LOG if no source is named
    public: bool = False


async def run_until_stopped(launch: Launch) -> None:
    switch_threads_quickly()
    reload = asyncio.Event()
    daemon = asyncio.create_task(_run(launch, reload))
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGHUP, reload.set)
    for number in (signal.SIGTERM, signal.SIGINT):
        # A second signal must not cut the clean-up short.
        loop.add_signal_handler(number, lambda: daemon.cancelling() or daemon.cancel())
    try:
        with suppress(asyncio.CancelledError):
            await daemon
    except* LedgerError as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise error from None
    log.info("stopped")


class _InForce(Struct):
    """The configuration as it was last loaded."""

    config: Config
    rules: Sequence[Rule]


class Parts(Struct):
    """The parts that follow the record. They take a new configuration while they run."""

    queue: LiveQueue
    enforcer: Enforcer
    outbox: Outbox
    publisher: Publisher
    reconciler: Reconciler | None
    maintenance: Maintenance
    job_metrics: JobMetrics
    history: HistoryReader | None
    quarantines: Quarantines

    async def configure(self, config: Config, rules: Sequence[Rule]) -> None:
        for part in (self.reconciler, self.history):
            if part is not None:
                part.configure(config.queue.interval, named_attributes(config, rules))
        self.maintenance.configure(config.retention.keep if config.retention else None)
        self.outbox.configure(config.notify)
        self.publisher.configure(config.publish)
        self.quarantines.configure(config.quarantine)
        await self.enforcer.configure(config, rules)

    async def reload_on(
        self, wanted: asyncio.Event, launch: Launch, access: Access, in_force: _InForce
    ) -> None:
        while True:
            await wait_for_wake_up(wanted, None)
            try:
                config = load_config(launch.config_path)
                rules = load_rules(config, launch.config_path)
                check_secrets(config, launch.config_path)
                access.configure(config.http)
            except UsageError as error:
                log.error("the configuration was not reloaded, and the old rules stay in force: %s", error)
                continue
            in_force.config, in_force.rules = config, rules
            await self.configure(config, rules)
            log.info(
                "reloaded the configuration; rules: %s", ", ".join(rule.name for rule in rules) or "none"
            )
            if fixed := needing_restart(launch.config, config):
                log.warning("a change to %s takes effect only after a restart", ", ".join(fixed))


async def assemble(
    config: Config,
    pipeline: Pipeline,
    read_loop: ReadLoop,
    clients: tuple[ScheddClient, ScheddClient],
    clock: DaemonClock,
    *,
    has_schedd: bool,
    history: HistoryReader | None = None,
    restricting: ScheddClient | None = None,
) -> Parts:
    """Of the two clients, one is for passes over the queue and one for actions."""
    database, (querying, acting) = pipeline.database, clients
    reconciler = None
    if has_schedd and config.queue.reconcile:
        reconciler = Reconciler(
            pipeline,
            read_loop,
            querying,
            clock,
            interval=config.queue.interval,
            attributes=(),
            discover_logs=config.queue.discover_logs,
            confirm_clock=clock.confirm,
            history=history,
        )
    queue, engine = LiveQueue(pipeline, read_loop, reconciler, acting, clock), Engine([], Speeds(None))
    outbox = Outbox(database, pipeline.counters, clock)
    audit = Audit(pipeline, engine, Breaker(config.breaker, {}), outbox.announce, clock)
    enforcer = Enforcer(database, queue, engine, audit, acting, clock)
    publisher = Publisher(queue, engine, querying, clock)
    maintenance, job_metrics = Maintenance(pipeline, clock), JobMetrics(pipeline, clock)
    quarantines = Quarantines(database, audit, restricting if reconciler else None, clock)
    # All listeners are here, and are told in this order after a commit. The queue comes first, as the
    # enforcer and the publisher look jobs up in it. None of the others depends on another.
    listeners = queue, reconciler, enforcer, publisher, maintenance, job_metrics, quarantines
    pipeline.listeners = [part.on_change for part in listeners if part]
    audit.listeners = [enforcer.scheduler.reconsider, outbox.wake]
    await enforcer.load()
    await quarantines.load()
    return Parts(
        queue, enforcer, outbox, publisher, reconciler, maintenance, job_metrics, history, quarantines
    )


async def _run(launch: Launch, reload: asyncio.Event) -> None:
    notifier, host = SystemdNotifier(), HostClocks()
    in_force = _InForce(launch.config, load_rules(launch.config, launch.config_path))
    access = Access(launch.config.http, launch.config.read_group, launch.public)
    daemon = asyncio.current_task()
    while daemon and not daemon.cancelling():  # a step's exception can take the place of a signal's
        try:
            # A task of its own, as a TaskGroup that fails can leave its task marked as cancelled.
            await asyncio.create_task(_run_parts(launch, in_force, access, notifier, host, reload))
        except* ClockStepped:
            log.info("the clock has stepped, so the daemon starts afresh")


async def _run_parts(
    launch: Launch,
    in_force: _InForce,
    access: Access,
    notifier: SystemdNotifier,
    host: HostClocks,
    reload: asyncio.Event,
) -> None:
    config = launch.config
    async with AsyncExitStack() as stack:
        # A child each, so that fetching a large queue never delays an action, nor the history either.
        timeout = config.queue.timeout
        clients = [await stack.enter_async_context(ScheddClient(timeout)) for _ in range(4)]
        querying, acting, asking, restricting = clients
        condor = await _read_configuration(querying, launch)
        sources = launch.sources or _event_log(condor, launch)
        own_history = _own_history(condor, launch)
        all_sources = [*sources, *(Source(path, launch.event_log_as.schedd) for path in own_history.values())]
        database = await stack.enter_async_context(open_database(launch.database, "run", retry_forever=True))
        await _upgrade(database, notifier)
        asks_schedd = condor.found and config.queue.reconcile
        clock = await DaemonClock.start(host, database, querying if asks_schedd else None)
        stack.callback(clock.save)
        mirror = await open_mirror(database, config.mirror)
        pipeline = await Pipeline.open(database, clock)
        pipeline.labels = JobLabels(pipeline.counters, config.metrics.labels, config.metrics.max_label_values)
        trust = Trust(condor.event_log, [*filter(None, (condor.history, condor.epoch_history))])
        follow = partial(Follower, trust=trust, poll_seconds=config.poll, clock=clock)
        follower = follow(sources, pipeline.catalog.positions())
        read_loop = ReadLoop(follower, pipeline, clock, clock.check)
        history = HistoryReader(
            pipeline,
            read_loop,
            follow(all_sources, pipeline.catalog.positions(), histories=True),
            asking if asks_schedd and config.history else None,
            clock,
            own_history,
        )
        parts = await assemble(
            config,
            pipeline,
            read_loop,
            (querying, acting),
            clock,
            has_schedd=condor.found,
            history=history,
            restricting=restricting,
        )
        await parts.configure(in_force.config, in_force.rules)
        queries = stack.enter_context(closing(Queries(database.path, config.http.query_timeout)))
        background = BackgroundMetrics(pipeline, parts.job_metrics, parts.quarantines, access.base_url, clock)
        worst = config.metrics.worst_offenders
        rule_metrics = RuleMetrics(parts.enforcer, parts.queue, pipeline, worst, access.base_url, clock)
        health = HealthMetrics(pipeline, read_loop, parts.reconciler, clock)
        registry = CollectorRegistry(auto_describe=False)
        ProcessCollector(registry=registry)
        of_hosts = QuarantineMetrics(parts.quarantines, access.base_url)
        for collector in (
            parts.job_metrics,
            rule_metrics,
            of_hosts,
            background,
            health,
            MirrorMetrics(mirror),
        ):
            registry.register(collector)
        access.guard(database.path, lambda: pipeline.catalog.private_log)
        application = make_application(registry, read_loop.not_ready_because, queries, access)
        application.add_routes(RemoteCommands(database.path, launch.config_path).routes())
        await stack.enter_async_context(serving(application, launch.listen, sockets_of(database.path)))

        paths = ", ".join(source.path for source in all_sources[:5]) + " and more" * (len(all_sources) > 5)
        log.info("condor-ledger %s follows %s into %s", __version__, paths, database.path)
        stack.push_async_callback(read_loop.sign_off)
        with making_lasting_objects():
            await load_live_jobs(pipeline)
        await stack.enter_async_context(follower)
        notifier.tell("READY=1")
        stack.callback(_tell_if_stopping, notifier)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(
                notifier.feed_watchdog(
                    read_loop.progress,
                    lambda: (
                        read_loop.not_ready_because()
                        or f"{counted(len(parts.queue.jobs), 'job')} in the queue"
                    ),
                )
            )
            tasks.create_task(parts.reload_on(reload, launch, access, in_force))
            tasks.create_task(parts.maintenance.run(read_loop))
            tasks.create_task(_enforce(parts.enforcer, read_loop))
            tasks.create_task(_quarantine(parts.quarantines, read_loop))
            for part in (
                read_loop,
                history,
                parts.reconciler,
                parts.outbox,
                parts.publisher,
                background,
                mirror,
            ):
                if part is not None:
                    tasks.create_task(part.run())


def _tell_if_stopping(notifier: SystemdNotifier) -> None:
    error = sys.exception()
    if not (isinstance(error, BaseExceptionGroup) and error.subgroup(ClockStepped)):
        notifier.tell("STOPPING=1")


async def _enforce(enforcer: Enforcer, read_loop: ReadLoop) -> None:
    await enforcer.forget_over_limit()
    await read_loop.wait_for_backlog()  # nothing can be decided before
    await enforcer.run()


async def _quarantine(quarantines: Quarantines, read_loop: ReadLoop) -> None:
    await read_loop.wait_for_backlog()  # or a host would be judged by its past
    await quarantines.run()


async def _upgrade(database: Database, notifier: SystemdNotifier) -> None:
    def report(progress: str) -> None:
        log.info("%s", progress)
        notifier.ask_for_time(progress)

    await upgrade(database, report, lambda: notifier.ask_for_time("the upgrade waits; the log says why"))


async def _read_configuration(client: ScheddClient, launch: Launch) -> Configuration:
    try:
        return await client.configuration()
    except ScheddUnavailable as error:
        if not launch.sources:
            raise LedgerError(f"cannot read HTCondor's configuration to find EVENT_LOG: {error}") from error
        log.warning("cannot read HTCondor's configuration, so the queue will not be asked: %s", error)
        return Configuration(found=False, event_log=None)


def _event_log(condor: Configuration, launch: Launch) -> list[Source]:
    if not condor.found:
        raise UsageError(
            "HTCondor is not set up on this host, so there is no EVENT_LOG to follow. Set CONDOR_CONFIG, "
            "or name the logs to follow: condor-ledger run LOG_OR_DIR..."
        )
    if condor.event_log is None:
        if not _own_history(condor, launch):
            raise UsageError(_NOTHING_TO_FOLLOW)
        log.warning("%s", WITHOUT_EVENT_LOG)
        return []
    how = launch.event_log_as
    source = Source(condor.event_log, how.schedd, how.timezone, how.year)
    check_sources([source], must_exist=False)  # HTCondor creates it with the first job
    return [source]


def _own_history(condor: Configuration, launch: Launch) -> dict[AdKind, str]:
    """The schedd's history files, unless only some users' logs are asked for."""
    of_all_jobs = [os.path.realpath(path) for path in (condor.event_log, condor.history) if path]
    wants_all_jobs = (
        not launch.sources
        or launch.config.queue.discover_logs
        or any(
            fnmatchcase(path, pattern) or str(Path(path).parent) == pattern
            for path in of_all_jobs
            for pattern in (os.path.realpath(source.path) for source in launch.sources)
        )
    )
    paths = {AdKind.FINAL: condor.history, AdKind.EPOCH: condor.epoch_history}
    is_followed = condor.found and launch.config.history and wants_all_jobs
    return {kind: path for kind, path in paths.items() if path and is_followed}
