"""The `stalled` clock, from the figures in a job's ad to the action."""

import asyncio
import random

import pytest

from condor_ledger.errors import UsageError
from condor_ledger.record.observations import JobStatus, Stalled
from condor_ledger.rules.clocks import CLOCKS
from condor_ledger.rules.decisions import ActionState
from condor_ledger.rules.rule import Rule, compile_rules
from condor_ledger.rules.settings import RuleSettings
from tests.backtest.trying import tried
from tests.support.logtext import JobLog
from tests.support.record import import_into
from tests.support.rules import rule


def hung(action="hold", limit="1h", trust_cpu_time=True):
    return rule("hung", action, "stalled", limit, trust_cpu_time=trust_cpu_time)


class Starter:
    """A job's use, and what its ad shows of it. HTCondor's default is a report every 15 minutes."""

    def __init__(self, world, **attributes):
        self.world, self.job = world, world.schedd.submit(**attributes)
        self.start()

    def start(self):
        self.age = self.cpu = self.gpu = 0
        self.job.start().ad |= {"RemoteUserCpu": 0.0, "RemoteSysCpu": 0.0}

    async def run(self, reports, cpu=0, gpu=None, every=900):
        for _ in range(reports):
            await self.world.pass_time(every)
            self.report(every, cpu, gpu)
        await self.look()

    def report(self, seconds, cpu=0, gpu=None):
        self.age, self.cpu = self.age + seconds, self.cpu + cpu * seconds
        self.job.ad |= {"StatsLifetimeStarter": self.age, "RemoteUserCpu": float(int(self.cpu))}
        if gpu is not None:
            self.gpu += gpu * seconds
            self.job.ad["GPUsAverageUsage"] = self.gpu / self.age

    async def look(self):
        await self.world.pass_time(60)

    @property
    def stalled(self):
        (job,) = self.world.jobs.values()
        reading = CLOCKS["stalled"].read(self.world.enforcer.engine.view(job, self.world.now))
        return reading and reading.seconds


async def sentences(world):
    return [action.explanation for action in await world.actions()]


async def test_a_job_that_hangs_is_held_once_the_reports_prove_the_limit(world):
    await world.start(hung())
    starter = Starter(world)
    await starter.run(2, cpu=1)
    await starter.run(3)
    assert (starter.stalled, starter.job.status) == (2700, JobStatus.RUNNING)
    await starter.run(1)
    assert starter.job.status == JobStatus.HELD
    assert await sentences(world) == [
        "hung: attempt 1 has shown no CPU progress for at least 1h 0m on wn1; the limit is 1h"
    ]


@pytest.mark.parametrize(("cpu", "seconds"), [(0, 3600), (0.005, 3600), (0.0099, 3600), (0.02, None)])
async def test_a_trickle_is_no_progress(world, cpu, seconds):
    await world.start("")
    starter = Starter(world)
    await starter.run(4, cpu)
    assert starter.stalled == seconds


async def test_frequent_reports_do_not_round_a_slow_job_s_progress_away(world):
    await world.start(hung(limit="10s") + '[queue]\ninterval = "1s"')
    starter = Starter(world)
    for _ in range(100):
        starter.report(2, cpu=0.05)  # a whole second in every twenty
        await world.pass_time(2)
    assert await world.actions() == []


async def test_system_time_is_progress(world):
    await world.start("")
    starter = Starter(world)
    await starter.run(2)
    starter.job.ad["RemoteSysCpu"] = 100.0
    await starter.run(1)
    assert starter.stalled is None


async def test_a_short_burst_ends_a_long_stall(world):
    await world.start("")
    starter = Starter(world)
    await starter.run(40)
    await starter.run(1, cpu=20 / 900)
    await starter.run(1)
    assert starter.stalled == 900


async def test_figures_that_stand_still_prove_nothing(world):
    await world.start(hung())
    starter = Starter(world)
    await starter.run(1)
    for _ in range(24):
        await world.pass_time(3600)
    assert (starter.stalled, await world.actions()) == (900, [])


async def test_a_job_whose_reports_have_no_date_is_never_stalled(world):
    await world.start(hung())
    Starter(world)
    for _ in range(12):
        await world.pass_time(900)
    assert await world.actions() == []


async def test_the_last_look_before_the_action_can_show_progress(world):
    await world.start(hung())
    starter = Starter(world)
    await starter.run(3)
    await world.pass_time(900)
    starter.report(900)
    world.schedd.after_query = lambda: starter.report(1, cpu=30)
    await starter.look()
    assert (starter.job.status, await world.actions()) == (JobStatus.RUNNING, [])


def reconnect(job):
    job.reconnect().ad["TotalJobReconnectAttempts"] = 1


PAUSES = {
    "suspension": (lambda job: job.suspend(), lambda job: job.unsuspend()),
    "transfer": (lambda job: job.start_output(), lambda job: job.checkpoint()),
    "disconnection": (lambda job: job.disconnect(), reconnect),
}


@pytest.mark.parametrize("is_seen", [True, False])
@pytest.mark.parametrize("pause", PAUSES)
async def test_a_pause_does_not_count(world, pause, is_seen):
    begin, end = PAUSES[pause]
    await world.start(hung())
    starter = Starter(world, WantFTOnCheckpoint=True)
    await starter.run(2)
    begin(starter.job)
    if is_seen:
        await starter.run(8)
        assert starter.stalled is None
    else:
        await world.stop()
        world.now += 7200
        starter.report(7200)
    end(starter.job)
    await world.start()
    await starter.run(2)  # the first is where the count goes on from
    assert (starter.stalled, await world.actions()) == (2700, [])


async def test_a_stall_outlasts_restarts_of_the_daemon_and_the_schedd(world):
    await world.start("")
    starter = Starter(world)
    await starter.run(1, cpu=1)
    await starter.run(2)
    await world.start()
    assert starter.stalled == 1800
    await starter.run(1)
    starter.job.get_new_shadow().ad["RemoteUserCpu"] = 0.0
    await starter.run(2)
    assert starter.stalled == 3600


async def test_a_reconnected_shadow_s_cpu_time_of_zero_is_no_stall(world):
    await world.start(hung(limit="10m"))
    starter = Starter(world)
    await world.stop()
    world.now += 7200
    starter.report(7200, cpu=1)
    starter.job.get_new_shadow().ad["RemoteUserCpu"] = 0.0
    await world.start()
    await starter.run(2, cpu=1)
    assert await world.actions() == []


async def test_work_at_the_end_of_a_long_time_without_a_look_is_progress(world):
    await world.start(hung())
    starter = Starter(world)
    await world.stop()
    world.now += 36000
    starter.report(36000, cpu=0.005)  # it may have begun to work three minutes ago
    await world.start()
    await starter.look()
    assert starter.stalled is None


async def test_the_report_of_an_earlier_attempt_does_not_count(world):
    await world.start(hung())
    starter = Starter(world)
    await starter.run(8, cpu=1)
    starter.job.evict()
    starter.start()  # the ad has the old age, and no CPU time
    await world.pass_time(4000)
    assert starter.stalled is None
    await starter.run(3)
    assert starter.stalled == 1800


async def test_a_parallel_job_is_not_judged(world):
    await world.start("")
    starter = Starter(world, JobUniverse=11)
    await starter.run(4)
    assert starter.stalled is None


@pytest.mark.parametrize("value", ["text", -1, 1e300, True])
@pytest.mark.parametrize("name", ["StatsLifetimeStarter", "RemoteSysCpu"])
async def test_an_edited_figure_proves_nothing(world, name, value):
    await world.start("")
    starter = Starter(world)
    await world.pass_time(900)
    starter.report(900)
    starter.job.ad[name] = value
    await starter.look()
    assert starter.stalled is None


async def test_a_rule_fires_once_in_each_stall_and_a_trial_finds_the_same(world):
    await world.start(hung("notify", "30m"))
    starter = Starter(world)
    await starter.run(4)
    await starter.run(1, cpu=1)
    await starter.run(3)
    starter.job.finish()
    await world.settle()
    actions = await world.actions()
    assert [action.state for action in actions] == [ActionState.DONE] * 2
    await world.stop()
    hits, _ = await asyncio.to_thread(tried, world.path, "notify", clock="stalled", limit="30m")
    assert [hit.decided_at.timestamp() for hit in hits] == [int(action.decided_at) for action in actions]


def test_a_trial_says_that_it_cannot_replay_a_log(tmp_path):
    (log := tmp_path / "log").write_text(JobLog().submit().execute(10).terminated(9000).text)
    import_into(tmp_path / "db", log)
    assert tried(tmp_path / "db", "hold", clock="stalled", limit="1h")[1] == [
        "r: would have hit 0 of 1 job.",
        "Cannot be replayed: 1 job that no daemon saw in the queue. "
        "Logs and the history do not give the stalled clock.",
    ]


async def test_a_busy_job_stores_nothing_and_a_stalled_one_little(world):
    await world.start("")
    starter, stored, observe = Starter(world), [], world.pipeline.observe
    await starter.look()

    async def noting(name, address, observations):
        stored.extend(observations)
        await observe(name, address, observations)

    world.pipeline.observe = noting
    await starter.run(20, cpu=1)
    assert stored == []
    await starter.run(96)
    # Each 15 minutes up to 2 hours, each 30 up to 6, and each hour up to 24.
    assert [type(event) for event in stored] == [Stalled] * (8 + 8 + 18)


async def test_a_figure_that_a_rule_names_is_still_kept(world):
    await world.start(rule("used", "hold", None, None, where="remoteusercpu > 1000"))
    starter = Starter(world)
    await starter.run(2, cpu=1)
    assert starter.job.status == JobStatus.HELD


class TestHostsWithoutCgroups:
    """There a busy script of short processes reports no CPU time."""

    @pytest.mark.parametrize("action", ["hold", "remove", "vacate", "retry_elsewhere"])
    def test_a_rule_that_acts_must_say_whether_it_trusts_cpu_time(self, action):
        with pytest.raises(UsageError, match="trust_cpu_time: on a host without cgroups"):
            compile_rules([RuleSettings("r", action, clock="stalled", limit="1h", enforce=True)])

    def test_no_other_clock_takes_the_key(self):
        with pytest.raises(UsageError, match='trust_cpu_time: it belongs to clock = "stalled"'):
            Rule(RuleSettings("r", "hold", clock="attempt", limit="1h", trust_cpu_time=True))

    @pytest.mark.parametrize(("action", "enforce"), [("hold", False), ("notify", True)])
    async def test_one_that_leaves_the_job_alone_need_not(self, world, action, enforce):
        await world.start(rule("hung", action, "stalled", "1h", enforce))
        starter = Starter(world)
        await starter.run(4)
        assert (starter.job.status, len(await world.actions())) == (JobStatus.RUNNING, 1)

    @pytest.mark.parametrize(("gpus", "status"), [(0, JobStatus.RUNNING), (1, JobStatus.HELD)])
    async def test_without_trust_only_idle_gpus_count(self, world, gpus, status):
        await world.start(hung(trust_cpu_time=False))
        starter = Starter(world, RequestGPUs=gpus)
        await starter.run(5, gpu=0)
        assert starter.job.status == status


class TestGpus:
    async def test_a_job_that_never_uses_them_is_held(self, world):
        await world.start(hung())
        starter = Starter(world, RequestGPUs=1)
        await starter.run(4, cpu=1, gpu=0)
        assert starter.stalled == 3000  # the average can be ten minutes old
        await starter.run(1, cpu=1, gpu=0)
        assert await sentences(world) == [
            "hung: attempt 1 has left its GPUs idle for at least 1h 5m on wn1; the limit is 1h"
        ]

    @pytest.mark.parametrize("cpu", [0, 1])
    @pytest.mark.parametrize("gpu", [None, 0.03, 1])
    async def test_none_is_stalled_while_they_work_or_are_not_monitored(self, world, cpu, gpu):
        await world.start(hung(limit="10s"))
        await Starter(world, RequestGPUs=1).run(12, cpu, gpu)
        assert await world.actions() == []

    async def test_after_work_it_takes_longer_to_prove(self, world):
        await world.start("")
        starter = Starter(world, RequestGPUs=1)
        await starter.run(8, cpu=1, gpu=0.9)
        # 540 s of GPU time are in doubt. That is 5% of 10,800 s, and the last 600 s are not measured yet.
        await starter.run(12, cpu=1, gpu=0)
        assert starter.stalled is None
        await starter.run(1, cpu=1, gpu=0)
        assert starter.stalled == 13 * 900 - 600
        await starter.run(1, cpu=1, gpu=0.9)
        assert starter.stalled is None

    @pytest.mark.parametrize(("cpu", "seconds"), [(0, 3000), (1, None)])
    async def test_those_that_it_never_asked_for_may_be_idle(self, world, cpu, seconds):
        await world.start("")
        starter = Starter(world)
        await starter.look()
        (job,) = world.jobs.values()
        job.running.gpus = 1
        await starter.run(4, cpu, gpu=0)
        assert starter.stalled == seconds

    @pytest.mark.parametrize("gpu", [0.005, 0.5])
    async def test_a_monitor_that_has_stopped_proves_nothing(self, world, gpu):
        await world.start(hung())
        starter = Starter(world, RequestGPUs=1)
        await starter.run(1, cpu=1, gpu=gpu)
        await starter.run(24)
        assert await world.actions() == []

    async def test_the_average_of_an_earlier_attempt_does_not_count(self, world):
        await world.start(hung())
        starter = Starter(world, RequestGPUs=1)
        await starter.run(1, cpu=1, gpu=0)
        starter.job.evict()
        starter.start()
        await starter.run(12, cpu=1)
        assert await world.actions() == []

    @pytest.mark.parametrize("seed", range(4))
    async def test_averages_of_any_age_never_stall_a_working_job(self, world, seed):
        chance = random.Random(seed)
        await world.start(hung(limit="10s"))
        starter, used = Starter(world, RequestGPUs=1), [0]  # by minute
        for _ in range(40):
            rate = chance.choice([0.1, 0.3, 1])
            used += [used[-1] + rate * (minute + 1) for minute in range(15)]
            await world.pass_time(900)
            starter.report(900)
            minute = len(used) - 1 - chance.randint(0, 10)
            starter.job.ad["GPUsAverageUsage"] = used[minute] / minute
        assert await world.actions() == []
