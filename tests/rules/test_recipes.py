"""The recipes as they are printed, with their real lengths of time, on hand-written logs."""

import pytest
from msgspec.structs import replace

from condor_ledger.config import load_config, load_rules
from condor_ledger.rules import make_room
from condor_ledger.rules.engine import Engine
from condor_ledger.rules.work import Speeds
from tests.support.logtext import T0, JobLog
from tests.support.recipes import Recipe, titles
from tests.support.record import job_from

HOUR = 3600
TIERS = ["Low", "Normal", "High", "Critical"]


@pytest.fixture
def engine_for(tmp_path):
    def load(title):
        path = tmp_path / "config.toml"
        path.write_text(Recipe(title).file("config.toml"))
        config = load_config(path)
        return Engine(load_rules(config, path), Speeds(config.work))

    return load


def job_with(log, **attributes):
    return replace(job_from(log), attributes=attributes)


def started(**machine):
    return JobLog().submit().execute(0, **machine)


def due(engine, job, at):
    return [decision.action for decision in engine.assess(job, T0 + at).due]


def makes_room(engine, waiting, running, at):
    return bool(list(make_room.pairings(engine, engine.rules[-1], [waiting, running], T0 + at)))


@pytest.mark.parametrize("title", titles())
def test_every_recipe_loads(engine_for, title):
    assert engine_for(title).rules


@pytest.mark.parametrize(("old", "new"), [('"24h"', '"3s" # x'), ('"25h"', '"3s"'), ("true", "false")])
def test_a_test_cannot_change_more_than_an_amount(old, new):
    with pytest.raises(AssertionError):
        Recipe("Central tracking").file("config.toml", {old: new})


def test_the_budget_lasts_a_quarter_of_the_time_on_a_host_four_times_as_fast(engine_for):
    engine = engine_for("A budget that follows the processor")
    log = started(KFlops=1_000_000).checkpointed(HOUR // 2).evicted(3000).execute(4000, KFlops=4_000_000)
    assert [due(engine, job_with(log), 4000 + at) for at in (449, 450)] == [[], ["hold"]]


def test_the_guarantee_is_that_of_the_machine(engine_for):
    engine = engine_for("Guaranteed run time")
    waiting = job_with(JobLog("2.0").submit(), InteractiveJob=True)

    def yields(at, interactive=None, **machine):
        return makes_room(engine, waiting, job_with(started(**machine), InteractiveJob=interactive), at)

    assert [yields(at, MinRunTimeHours=2) for at in (2 * HOUR - 1, 2 * HOUR)] == [False, True]
    assert not yields(2 * HOUR, MinRunTimeHours=3)
    assert not yields(99 * HOUR)
    assert not yields(99 * HOUR, interactive=True, MinRunTimeHours=2)


@pytest.mark.parametrize("waiting_tier", TIERS)
@pytest.mark.parametrize("running_tier", TIERS)
def test_only_a_higher_tier_displaces_and_only_the_young_and_the_runaways(
    engine_for, waiting_tier, running_tier
):
    engine = engine_for("Tiers")
    waiting = job_with(JobLog("2.0").submit(), TIER=waiting_tier)
    running = job_with(started(), TIER=running_tier)
    higher = TIERS.index(waiting_tier) > TIERS.index(running_tier)
    ages = (599, 600, 24 * HOUR, 24 * HOUR + 1)
    assert [makes_room(engine, waiting, running, age) for age in ages] == [higher, False, False, higher]


def test_a_job_that_checkpoints_is_in_no_restart_loop(engine_for):
    engine, log = engine_for("A restart loop"), JobLog().submit()
    for start in range(0, 500, 100):
        log.execute(start).evicted(start + 50)
    assert due(engine, job_with(log), 490) == []
    assert due(engine, job_with(log.execute(500)), 510) == ["hold"]
    assert due(engine, job_with(log.checkpointed(520)), 530) == []


def test_only_a_job_that_should_checkpoint_is_restarted_for_not_doing_so(engine_for):
    engine = engine_for("No checkpoint for too long")
    assert due(engine, job_with(started(), SuccessCheckpointExitCode=85), 4 * HOUR) == ["vacate"]
    assert due(engine, job_with(started(), SuccessCheckpointExitCode=None), 4 * HOUR) == []


@pytest.mark.parametrize(("code", "expected"), [(12, ["release"]), (13, ["release"]), (1, []), (34, [])])
def test_only_a_failed_transfer_is_transient(engine_for, code, expected):
    assert due(engine_for("Transient holds"), job_with(JobLog().submit().held(0, code)), 600) == expected
