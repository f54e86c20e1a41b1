import pytest

from condor_ledger.errors import UsageError
from condor_ledger.rules.facts import LEDGER_FACTS, JobView
from condor_ledger.rules.rule import Rule, compile_rules
from condor_ledger.rules.settings import BUILT_IN_RULES, RuleSettings
from condor_ledger.rules.work import Speeds
from tests.support.logtext import T0, JobLog
from tests.support.record import job_from

NO_DURATION = 'is not a duration such as "90s", "1h30m" or "2d"'
NO_CLOCK = {"clock": None, "limit": None}


def settings(**keys):
    return RuleSettings(**({"name": "r", "action": "hold", "clock": "attempt", "limit": "1h"} | keys))


def mistakes(*rules):
    with pytest.raises(UsageError) as raised:
        compile_rules(rules)
    return str(raised.value).splitlines()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"action": "hodl"}, "action: there is no action 'hodl'; did you mean 'hold'?"),
        (
            {"action": "kill"},
            "action: there is no action 'kill'; choose from notify, hold, release, remove, vacate, "
            "retry_elsewhere, make_room, raise_memory, command",
        ),
        (
            {"action": "release"},
            "action: release does nothing to a job whose attempt clock runs; "
            "use command, hold, make_room, notify, remove, retry_elsewhere or vacate",
        ),
        ({"clock": "atempt"}, "clock: there is no clock 'atempt'; did you mean 'attempt'?"),
        ({"clock": None}, "clock: a limit needs a clock"),
        ({"clock": "work"}, "clock: the work clock needs a [work] section with a `reference`"),
        ({"limit": None}, "limit: a clock needs a limit"),
        ({"limit": -1}, "limit: -1 is not a number of seconds"),
        ({"limit": float("nan")}, "limit: nan is not a number of seconds"),
        ({"limit": "24 huors"}, f"limit: '24 huors' {NO_DURATION}"),
        ({"limit": ""}, f"limit: '' {NO_DURATION}"),
        ({"limit": "-5"}, "limit: `-5` gives neither a number of seconds nor a duration"),
        (NO_CLOCK, "where: a rule needs a clock with a limit, a `where`, or both"),
        ({"where": "A >"}, "where: `A >` is not a ClassAd expression"),
        ({"where": "LedgerAtempts"}, "where: there is no fact LedgerAtempts; did you mean LedgerAttempts?"),
        ({"limit": "LedgerX"}, f"limit: there is no fact LedgerX; choose from {', '.join(LEDGER_FACTS)}"),
        (
            {"where": "TARGET.LedgerStarts"},
            "where: TARGET is the machine, which has no LedgerStarts; leave out `TARGET.`",
        ),
        (
            {"action": "make_room", "for_job": "TARGET.LedgerStart"},
            "for_job: there is no fact LedgerStart; did you mean LedgerStarts?",
        ),
        ({"action": "make_room"}, 'for_job: action = "make_room" needs it'),
        ({"avoid_for": "5m"}, 'avoid_for: it belongs to action = "retry_elsewhere"'),
        ({"action": "command"}, 'command: action = "command" needs it'),
        ({"action": "command", "command": ()}, "command: it is empty"),
        ({"action": "command", "command": "page 'x"}, "command: no closing quotation"),
        ({"times": 0}, "times: it must be 1 or more"),
        ({"warn_at": 80}, "warn_at: it is a fraction of the limit, between 0 and 1, such as 0.8"),
        (NO_CLOCK | {"where": "true", "warn_at": 0.5}, "warn_at: it needs a clock and a limit"),
        ({"notify": ("ops",)}, "notify: there is no [notify.ops] section"),
    ],
)
def test_a_mistake_names_its_rule_and_key(keys, message):
    assert mistakes(settings(**keys)) == [f"rule 'r': {message}"]


def test_every_mistake_of_every_rule_is_told():
    assert mistakes(settings(times=0, limit="1x"), settings(), settings(name="a/b")) == [
        "rule 'r': times: it must be 1 or more",
        f"rule 'r': limit: '1x' {NO_DURATION}",
        "rule 'r': name: another rule has it already",
        "rule 'a/b': name: use up to 64 letters, digits, spaces, dots, dashes and underscores",
    ]


@pytest.mark.parametrize(
    ("limit", "seconds"),
    [
        ("1h30m", 5400),
        (90, 90),
        ("90", 90),
        ("1e3", 1000),
        ("TARGET.Hours * 3600", 7200),
        ('TIER == "Low" ? "2d" : 0', 172800),
        ("TIER", None),
        ("Missing", None),
        ("-TARGET.Hours", None),
    ],
)
def test_limits(limit, seconds):
    job = job_from(JobLog().submit().ad(0, 0, TIER="Low").execute(1, Hours=2))
    assert Rule(settings(limit=limit)).limit_for(JobView(job, T0, Speeds(None))) == seconds


def test_only_job_attributes_are_fetched():
    where = 'LedgerStarts > 1 && JobStatus == 2 && TARGET.Mips > A && LedgerAvoidHosts =!= ""'
    rule = Rule(settings(action="make_room", where=where, for_job="B > TARGET.C"))
    assert set(rule.attributes) == {"A", "B", "C", "LedgerAvoidHosts"}


def test_a_waiting_job_does_not_qualify_by_its_victims_attribute():
    rule = Rule(settings(action="make_room", for_job='TIER == "High" && TARGET.TIER =!= "Critical"'))
    high = JobView(job_from(JobLog().submit().ad(0, 0, TIER="High")), T0, Speeds(None))
    plain = JobView(job_from(JobLog().submit()), T0, Speeds(None))
    assert (rule.serves(high, plain), rule.serves(plain, high)) == (True, False)


def test_the_scheduler_universe_is_exempt_unless_a_rule_opts_in():
    log = JobLog().submit().ad(0, 0, JobUniverse=7).event(1, 1, "Job executing on host: <192.0.2.1:9618>")
    view = JobView(job_from(log), T0, Speeds(None))
    assert not Rule(settings()).concerns(view)
    assert Rule(settings(scheduler_universe=True)).concerns(view)


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"action": "vacate", "clock": "suspended"}, "clock runs; use command, hold, notify or remove"),
        ({"action": "retry_elsewhere", "clock": "suspended"}, "use command, hold, notify or remove"),
        ({"action": "make_room", "for_job": "true", "clock": "suspended"}, "use command, hold, notify or"),
        ({"action": "make_room", "for_job": "true", "clock": "transfer"}, "retry_elsewhere or vacate"),
        ({"action": "hold", "clock": "held"}, "use command, notify, release or remove"),
        ({"action": "vacate", "where": "JobStatus == 7"}, "needs a job that is running, but `where` is true"),
        ({"action": "vacate", "where": "LastSuspensionTime > 0 && A"}, "needs a job that is running, but"),
        ({"action": "vacate", "where": "JobStatus == 1"}, "only of one that is idle; change `where`, or use"),
        (
            {**NO_CLOCK, "action": "vacate", "where": "A && (JobStatus == 7 || JobStatus == 5)"},
            "held or susp",
        ),
        ({**NO_CLOCK, "action": "hold", "where": "HoldReasonCode == 13 && A"}, "one that is held; change"),
        ({**NO_CLOCK, "action": "release", "where": "JobStatus != 5"}, "needs a job that is held"),
        ({**NO_CLOCK, "where": "JobStatus == 4"}, r"never true; JobStatus is one of 1 \(idle\)"),
        ({"clock": "idle", "where": "JobStatus == 2"}, "never true while the idle clock runs"),
    ],
)
def test_a_rule_that_can_never_act_is_refused_with_what_would_work(keys, advice):
    with pytest.raises(UsageError, match=advice):
        Rule(settings(**keys))


@pytest.mark.parametrize(
    "keys",
    [
        {"action": "vacate", "where": "JobStatus == 7 || A"},
        {"action": "vacate", "where": "A ? true : JobStatus == 7 && B"},
        {"action": "vacate", "where": 'A == "x && JobStatus == 7 && " /* && JobStatus == 7 */'},
        {"action": "hold", "where": "JobStatus == 1"},  # between two slots
        {"action": "hold", "where": "HoldReasonCode =!= 13"},
    ],
)
def test_one_that_can_is_not(keys):
    assert Rule(settings(**keys)).states


def test_the_built_in_rules_only_observe():
    assert [(rule.action, rule.enforce) for rule in compile_rules(BUILT_IN_RULES)] == [("notify", False)] * 4
