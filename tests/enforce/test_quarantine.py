"""Quarantine from the failures to the schedd's expression, which HTCondor's own library evaluates."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest

from condor_ledger.config import load_config
from condor_ledger.errors import UsageError
from condor_ledger.metrics import background
from condor_ledger.reports.quarantines import list_quarantines
from condor_ledger.store.switches import Switches
from tests.support.ledger import ledger
from tests.support.record import select

ENFORCING = "[quarantine]\nenforce = true\n"
GOOD = [f"wn{number}" for number in range(9)]
MINUTE = 60


async def turn(world, seconds=2):
    world.now += seconds
    await world.step()
    async with asyncio.TaskGroup() as tasks:
        await world.parts.quarantines.step(tasks)


async def fail_on(world, host, jobs=10, **attributes):
    """Each job fails to start there, and then succeeds on a sound host."""
    for number in range(jobs):
        job = world.schedd.submit(**attributes)
        await world.step()
        job.fail_to_start(host)
        world.now += 1
        job.start(GOOD[number % len(GOOD)])
        world.now += 1
        job.finish()
    await turn(world)


async def succeed_on(world, *hosts, **attributes):
    for host in hosts:
        job = world.schedd.submit(**attributes).start(host)
        await world.step()
        world.now += 1
        job.finish()
    await turn(world)


async def with_a_black_hole(world, config=ENFORCING, host="bad"):
    await world.start(config)
    await succeed_on(world, *GOOD * 3)
    await fail_on(world, host)


async def story(world):
    return [(action.action, action.state) for action in await world.actions()]


def listed(world):
    with closing(sqlite3.connect(world.path)) as db:
        return [(row.host, row.state) for row in list_quarantines(db, world.now)]


async def test_a_black_hole_is_closed_and_no_other_host(world):
    await with_a_black_hole(world)
    assert [world.schedd.would_start_on(host) for host in ("bad", "BAD", "wn1", "bad2")] == [
        False,
        False,
        True,
        True,
    ]
    (action,) = await world.actions()
    assert (action.rule, action.action, action.state, action.job_id) == (
        "quarantine",
        "quarantine",
        "done",
        "37.0",
    )
    assert action.explanation.startswith("quarantine: bad is a black hole: 10 of its last 10 attempts failed")
    assert action.explanation.endswith("; the quarantine is for 30m")
    assert listed(world) == [("bad", "closed")]
    for _ in range(5):
        await turn(world, MINUTE)
    assert world.schedd.reconfigurations == 1


async def test_it_only_observes_by_default_and_acts_once_it_is_told_to(world):
    await with_a_black_hole(world, "[quarantine]")
    assert (world.schedd.reconfigurations, await story(world)) == (0, [("quarantine", "observed")])
    await world.reload(ENFORCING)
    await turn(world)
    await turn(world)
    assert not world.schedd.would_start_on("bad")
    assert (await world.actions())[-1].explanation.endswith("for 30m")


async def test_with_no_section_nothing_is_decided(world):
    await with_a_black_hole(world, "")
    assert (world.schedd.reconfigurations, await story(world)) == (0, [])


async def test_a_dead_daemon_s_quarantine_ends_by_itself(world):
    await with_a_black_hole(world)
    await world.stop()
    slots = [
        {"PartitionableSlot": True, "NumDynamicSlots": 2},
        {"PartitionableSlot": True, "NumDynamicSlots": 3},
        {"DynamicSlot": True, "SlotID": 1},
        {"SlotID": 3},
        {"SlotID": 4},
    ]
    found = []
    for _ in range(3):
        world.now += 29 * MINUTE
        found.append([world.schedd.would_start_on("bad", **slot) for slot in slots])
    assert found == [[False] * 5, [True, False, True, True, False], [True] * 5]
    assert listed(world) == []


async def test_failed_probes_double_it_up_to_the_longest_and_good_ones_end_it(world):
    await with_a_black_hole(world, ENFORCING + 'longest = "100m"')
    for minutes in (30, 60, 100):
        await turn(world, minutes * MINUTE - 1)
        assert not world.schedd.would_start_on("bad")
        await turn(world, 1)
        assert listed(world) == [("bad", "probing")]
        await fail_on(world, "bad", 2)
        assert world.schedd.would_start_on("bad")
        await fail_on(world, "bad", 1)
    await turn(world, 100 * MINUTE)
    await succeed_on(world, "bad", "bad", "bad")
    assert (world.schedd.restriction, listed(world)) == ("", [])
    told = [action.explanation for action in await world.actions() if action.action != "probe_host"]
    assert told[1:] == [
        "quarantine: bad has failed 3 probes; the quarantine is for 1h",
        *["quarantine: bad has failed 3 probes; the quarantine is for 1h 40m"] * 2,
        "quarantine: bad is open again: 3 probes ran well",
    ]


async def test_probes_that_go_on_running_pass(world):
    await with_a_black_hole(world)
    await turn(world, 30 * MINUTE)
    jobs = [world.schedd.submit().start("bad") for _ in range(3)]
    await turn(world, 6 * MINUTE)
    jobs[0].grow()
    await turn(world, MINUTE)
    assert (await world.actions())[-1].explanation == "quarantine: bad is open again: 3 probes ran well"


async def test_a_host_that_no_job_probes_is_opened_and_a_relapse_lasts_longer(world):
    await with_a_black_hole(world)
    await turn(world, 30 * MINUTE)
    await turn(world, 30 * MINUTE)
    await turn(world)
    assert (world.schedd.restriction, (await story(world))[-1]) == ("", ("end_quarantine", "done"))
    await fail_on(world, "bad", 3)
    assert (await world.actions())[-1].explanation.endswith("for 1h")


async def test_it_survives_a_restart_of_the_daemon_and_of_the_schedd(world):
    await with_a_black_hole(world)
    given = world.schedd.restriction
    await world.start()
    await turn(world)
    assert (world.schedd.restriction, world.schedd.reconfigurations) == (given, 1)
    world.schedd.restriction = ""
    await turn(world, 10)
    assert (world.schedd.restriction, await story(world)) == (given, [("quarantine", "done")])


async def test_a_lifted_host_is_closed_again_only_for_new_failures(world):
    await with_a_black_hole(world)
    Switches(world.path).lift("bad")
    await turn(world)
    await fail_on(world, "bad", 2)
    assert (world.schedd.restriction, Switches(world.path).lifts()) == ("", [])
    assert (await world.actions())[-1].explanation == "quarantine: bad is open again: it was lifted by hand"
    await fail_on(world, "bad", 1)
    assert not world.schedd.would_start_on("bad")


@pytest.mark.parametrize("config", ["", "[quarantine]"])
@pytest.mark.parametrize("how", ["reload", "start"])
async def test_switching_it_off_opens_every_host(world, config, how):
    await with_a_black_hole(world)
    await getattr(world, how)(config)
    await turn(world)
    assert (world.schedd.restriction, (await story(world))[1]) == ("", ("end_quarantine", "done"))


async def test_it_covers_no_more_than_its_share_and_takes_the_next_when_there_is_room(world):
    await with_a_black_hole(world, host="bad1")
    await succeed_on(world, *GOOD * 3)
    await fail_on(world, "bad2")
    await succeed_on(world, *GOOD * 3)
    await fail_on(world, "bad3")
    await turn(world)
    assert listed(world) == [("bad1", "closed"), ("bad2", "closed"), ("bad3", "blocked")]
    assert (await world.actions())[
        -1
    ].detail == "`max_share` is 20% of the 12 hosts in use, and 2 are in quarantine"
    assert world.schedd.would_start_on("bad3")
    Switches(world.path).lift("bad1")
    await turn(world)
    assert [world.schedd.would_start_on(f"bad{number}") for number in (1, 2, 3)] == [True, False, False]


async def test_it_obeys_the_pause(world):
    world.pause()
    await with_a_black_hole(world)
    await fail_on(world, "bad")
    assert (world.schedd.restriction, await story(world)) == ("", [("quarantine", "blocked")])
    world.resume()
    await turn(world)
    assert not world.schedd.would_start_on("bad")


async def test_it_obeys_the_breaker_also_after_a_restart(world):
    await with_a_black_hole(world, ENFORCING + "[breaker]\nper_owner = 1\noverall = 1")
    await world.start()
    await succeed_on(world, *GOOD * 3)
    await fail_on(world, "bad2")
    assert world.schedd.would_start_on("bad2")
    assert (await world.actions())[-1].detail.startswith("the breaker is open")
    world.now += 1
    world.resume()
    await turn(world)
    assert not world.schedd.would_start_on("bad2")


async def test_one_owner_cannot_take_a_host_from_the_others(world):
    await world.start(ENFORCING)
    await succeed_on(world, *GOOD * 3)
    await fail_on(world, "bad", 1)
    await succeed_on(world, "bad", Owner="bob")
    await fail_on(world, "bad", 12)
    assert world.schedd.would_start_on("bad")
    await fail_on(world, "bad", 1, Owner="bob")
    assert not world.schedd.would_start_on("bad")


async def test_old_failures_close_no_host(world):
    await with_a_black_hole(world, "")
    world.now += 31 * MINUTE
    await world.start(ENFORCING)
    await turn(world)
    assert (world.schedd.restriction, await story(world)) == ("", [])


@pytest.mark.parametrize("host", ['x"||true||"', "$(shell)", "a,wn1"])
async def test_a_host_s_name_cannot_become_part_of_the_expression(world, host):
    await with_a_black_hole(world, host=host)
    assert (world.schedd.restriction, await story(world)) == ("", [("quarantine", "blocked")])


@pytest.mark.parametrize("fault", ["refuses", "is_down"])
async def test_a_schedd_that_does_not_take_it_is_reported_and_asked_again(world, fault):
    await world.start(ENFORCING)
    await succeed_on(world, *GOOD * 3)
    setattr(world.schedd, fault, True)
    await fail_on(world, "bad")
    assert await story(world) == [("quarantine", "failed")]
    assert "the schedd" in select(world.path, "SELECT detail FROM quarantines")[0]["detail"]
    setattr(world.schedd, fault, False)
    await turn(world, 10)
    assert not world.schedd.would_start_on("bad")
    assert select(world.path, "SELECT detail FROM quarantines") == [{"detail": None}]


def appending_to(path, status=0):
    return f"command = {json.dumps(['sh', '-c', f'(cat; echo) >> {path}; exit {status}'])}\n"


async def test_the_site_s_command_is_told_of_each_stage(world, tmp_path):
    await with_a_black_hole(world, ENFORCING + "restrict_schedd = false\n" + appending_to(tmp_path / "told"))
    await turn(world, 30 * MINUTE)
    await turn(world, 30 * MINUTE)
    told = [json.loads(line) for line in (tmp_path / "told").read_text().splitlines()]
    assert [(each["action"], each["host"], bool(each["ends_at"])) for each in told] == [
        ("quarantine", "bad", True),
        ("probe_host", "bad", True),
        ("end_quarantine", "bad", False),
    ]
    assert world.schedd.reconfigurations == 0


async def test_a_command_that_fails_leaves_the_host_closed(world, tmp_path):
    await with_a_black_hole(world, ENFORCING + appending_to(tmp_path / "told", 3))
    (action,) = await world.actions()
    assert (action.state, action.detail) == ("failed", "the schedd has it; sh exited with 3")
    assert not world.schedd.would_start_on("bad")


async def test_after_a_crash_the_schedd_is_told_and_the_command_is_not_run(world, tmp_path, monkeypatch):
    await world.start(ENFORCING + appending_to(tmp_path / "told"))
    await succeed_on(world, *GOOD * 3)
    with monkeypatch.context() as patch:
        patch.setattr(world.schedd, "restrict", None)
        with pytest.raises(ExceptionGroup):
            await fail_on(world, "bad")
    await world.start()
    await turn(world)
    assert not world.schedd.would_start_on("bad")
    assert (await story(world), (tmp_path / "told").exists()) == ([("quarantine", "failed")], False)


@pytest.mark.parametrize(
    ("lines", "problem"),
    [
        ("max_share = 20", "quarantine.max_share: it is a fraction"),
        ('duration = "2d"', r"quarantine.longest: it must be at least `duration` \(2d\)"),
        ("probes = 0", "quarantine.probes"),
        ("restrict_schedd = false", "would do nothing"),
        ('notify = ["ops"]', r"there is no \[notify.ops\]"),
        ('notify = ["o"]\n[notify.o]\nemail = "owner"', "a host has none"),
        ("enforced = true", "did you mean `enforce`"),
    ],
)
def test_a_mistake_in_the_section_is_named(tmp_path, lines, problem):
    (tmp_path / "config.toml").write_text(f"[quarantine]\n{lines}")
    with pytest.raises(UsageError, match=problem):
        load_config(tmp_path / "config.toml")


async def test_deleting_the_section_has_the_site_s_command_open_what_it_closed(world, tmp_path):
    await with_a_black_hole(world, ENFORCING + "restrict_schedd = false\n" + appending_to(tmp_path / "told"))
    await world.reload("")
    await turn(world)
    told = [json.loads(line)["action"] for line in (tmp_path / "told").read_text().splitlines()]
    assert told == ["quarantine", "end_quarantine"]
    assert (await world.actions())[-1].detail == "sh exited with 0"


@pytest.mark.parametrize("config", ["", "[quarantine]"])
async def test_switching_it_off_while_the_schedd_does_not_answer_opens_the_host_later(world, config):
    await with_a_black_hole(world)
    world.schedd.is_down = True
    await world.reload(config)
    await turn(world)
    await turn(world)
    await world.start()
    world.schedd.is_down = False
    await turn(world, 10)
    await turn(world)
    assert world.schedd.would_start_on("bad")
    assert select(world.path, "SELECT * FROM quarantines WHERE enforced") == []


async def test_a_lift_with_no_daemon_says_that_the_site_s_command_has_not_run(world, tmp_path):
    await with_a_black_hole(world, ENFORCING + "restrict_schedd = false\n" + appending_to(tmp_path / "told"))
    await world.stop()
    lifted = ledger("quarantine", "lift", "bad", "--db", world.path, "--config", tmp_path / "config.toml")
    assert " ".join(lifted.stdout.split()) == (
        "The ledger has lifted bad, but only the daemon runs the site's `command`, and it has not answered. "
        "What that command closed stays closed until it does."
    )


async def test_the_metrics_take_its_verdicts_and_do_not_judge_the_hosts_again(world, monkeypatch):
    await world.start("[quarantine]")
    parts = world.parts
    metrics = background.BackgroundMetrics(
        world.pipeline, parts.job_metrics, parts.quarantines, lambda: "", world.clock
    )
    monkeypatch.delattr(background, "judge_hosts")
    await succeed_on(world, *GOOD * 3)
    await fail_on(world, "bad")
    await metrics.judge_hosts_if_due()
    *_, failures = metrics.collect()
    assert [(each.labels["host"], each.labels["verdict"], each.value) for each in failures.samples] == [
        ("bad", "black_hole", 10)
    ]
