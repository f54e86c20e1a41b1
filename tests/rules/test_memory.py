"""Which endings are for memory, and what the next request is."""

import pytest

from condor_ledger.config import load_config, load_rules
from condor_ledger.errors import UsageError
from condor_ledger.rules.engine import Engine
from condor_ledger.rules.raise_memory import raise_in
from condor_ledger.rules.rule import Rule
from condor_ledger.rules.settings import Megabytes, RuleSettings
from condor_ledger.rules.work import Speeds
from tests.backtest.trying import tried
from tests.support.logtext import T0, JobLog, memory_table
from tests.support.paths import RECORDINGS
from tests.support.record import import_into, job_from
from tests.support.rules import rule

CGROUP = "Job has gone over cgroup memory limit of 1024 megabytes. Last measured usage: 900 megabytes."


def ended(used=1100, asked=1024, had=1024, code=None):
    log = JobLog().submit().execute(0, Memory=had)
    return log.evicted(60, code, table=memory_table(used, asked, had))


def raised_to(log, **keys):
    settings = RuleSettings("r", "raise_memory", **({"max_memory": 16384} | keys))
    due = Engine([Rule(settings)], Speeds(None)).assess(job_from(log), T0 + 100).due
    return next((raise_in(each.episode).megabytes for each in due if each.action == "raise_memory"), None)


@pytest.mark.parametrize(
    ("used", "code", "subcode", "reason", "is_raised"),
    [
        (900, 34, 102, CGROUP, True),
        (900, 34, 0, CGROUP, True),
        (1100, 21, 102, "over the limit", True),
        (1100, 21, 0, "the job used too much memory", True),
        (
            1100,
            26,
            0,
            "SYSTEM_PERIODIC_HOLD expression 'MemoryUsage > RequestMemory || Age > 9' is TRUE",
            True,
        ),
        (
            500,
            26,
            0,
            "SYSTEM_PERIODIC_HOLD expression 'MemoryUsage > RequestMemory || Age > 9' is TRUE",
            False,
        ),
        (1100, 26, 0, "the job ran too long", False),
        (1100, 34, 104, "Job has exceeded allocated disk", False),
        (1100, 21, 0, "Worker node is out of memory", False),
        (1100, 3, 0, "PeriodicHold expression 'MemoryUsage > 1000' evaluated to TRUE", False),
        (1100, 1, 0, "too much memory (by user alice)", False),
    ],
)
def test_which_holds_are_for_memory(used, code, subcode, reason, is_raised):
    assert raised_to(ended(used).held(60, code, reason, subcode)) == (2048 if is_raised else None)


@pytest.mark.parametrize(
    ("used", "code", "is_raised"),
    [(1100, 1011, True), (1100, None, True), (900, 1011, False), (1100, 1004, False)],
)
def test_an_eviction_that_gives_no_reason_is_for_memory_if_the_job_had_outgrown_its_slot(
    used, code, is_raised
):
    assert raised_to(ended(used, code=code)) == (2048 if is_raised else None)


@pytest.mark.parametrize(
    ("sizes", "keys", "expected"),
    [
        ((1100, 1024, 1024), {"factor": 1.5}, 1536),
        ((4000, 1024, 1024), {}, 4151),  # the schedd rounds 4,096,000 KB up to 4,250,000
        ((4000, 1024, 1024), {"max_memory": 4096}, 4096),
        ((4000, 1024, 1024), {"max_memory": 3000}, None),
        ((1000, 1024, 1024), {"max_memory": 1024}, None),
        ((120, 100, 128), {}, 200),
        ((120, 32, 128), {}, 256),  # 64 MB would get the same slot
    ],
)
def test_the_next_request(sizes, keys, expected):
    assert raised_to(ended(*sizes).held(60, 34, "over", 102), **keys) == expected


@pytest.mark.parametrize(
    ("text", "megabytes"), [(500, 500), ("16 GB", 16384), ("1.5g", 1536), ("1TiB", 2**20)]
)
def test_a_size_is_written_as_in_a_submit_file(text, megabytes):
    assert Megabytes(text) == megabytes


@pytest.mark.parametrize(
    ("keys", "mistake"),
    [
        ({}, 'max_memory: action = "raise_memory" needs it'),
        ({"max_memory": "lots"}, "max_memory: 'lots' is not a number of megabytes"),
        ({"max_memory": 0}, "max_memory: 0 is not a number of megabytes"),
        ({"max_memory": 9, "factor": 1}, "factor: it must be above 1"),
        ({"max_memory": 9, "clock": "held", "limit": "1m"}, "clock: raise_memory takes none"),
    ],
)
def test_mistakes(tmp_path, keys, mistake):
    path = tmp_path / "config.toml"
    path.write_text(rule("r", "raise_memory", **({"clock": None, "limit": None} | keys)))
    with pytest.raises(UsageError, match=mistake):
        load_rules(load_config(path), path)


def test_a_replay_raises_the_held_job_and_not_the_one_that_htcondor_retried(tmp_path):
    logs = [RECORDINGS / "htcondor-25" / "userlogs" / name for name in ("mem.log", "memretry.log")]
    import_into(tmp_path / "db", *logs, timezone="UTC")
    hits, summary = tried(tmp_path / "db", "raise_memory", max_memory=4096)
    assert [hit.explanation for hit in hits] == [
        "r: attempt 1 ran out of memory on node-a.pool.test, using 275 MB of its 128 MB; "
        "its request goes from 100 MB to 293 MB"  # 300,000 KB
    ]
    assert summary[0] == "r: would have hit 1 of 2 jobs (1 raise_memory)."


def test_a_replay_tells_of_a_job_whose_log_does_not_say_how_much_it_had(tmp_path):
    log = JobLog().submit().execute(0).held(60, 34, CGROUP)
    import_into(tmp_path / "db", log.write(tmp_path / "log"), timezone="UTC")
    hits, summary = tried(tmp_path / "db", "raise_memory", max_memory=4096)
    assert (hits, summary[1]) == ([], "Could not be judged: 1 job, for want of an attribute.")
    assert summary[2].startswith("action: MemoryProvisioned was never recorded for 1 job (1.0).")
