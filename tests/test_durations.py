"""One way to write a duration, in settings, limits and `--since`."""

import re
from datetime import datetime

import pytest

from condor_ledger.config import load_config, load_rules
from condor_ledger.durations import Duration, duration_unless_expression
from condor_ledger.errors import UsageError
from condor_ledger.reports.window import parse_moment
from condor_ledger.rules.facts import JobView
from condor_ledger.rules.work import Speeds
from tests.support.logtext import T0, JobLog
from tests.support.record import job_from
from tests.support.rules import rule

MINUTE, HOUR, DAY = 60, 3600, 86400
FORMS = {
    90: ["90s", "90 sec", "1m30s", "1.5 minutes", "90000ms", "1M30S"],
    90 * MINUTE: ["90min", "90 MIN", "1h30m", "1H30M", "1h 30m", "1.5h", "1 hour and 30 minutes", "PT90M"],
    2 * HOUR: ["2 hours", "2hrs", " 2  Hours ", "2H"],
    DAY: ["24:00:00", "1 day", "P1D", "1d"],
    2 * DAY: ["2-00:00:00", "2+00:00:00", "2 00:00:00", "2-00:00", "48:00:00"],
    DAY + 2 * HOUR + 3 * MINUTE + 4: ["1-02:03:04", "1 day, 2:03:04", "1d, 2h, 3m, 4s", "P1DT2H3M4S"],
    14 * DAY: ["2w", "2 weeks"],
}
AMBIGUOUS = {
    "2-0": 'could be days and hours, or arithmetic; write "2d" or "2-00:00:00"',
    "1 - 12": 'write "1d12h" or "1-12:00:00"',
    "7+00": 'write "7d"',
    "6M": 'could be minutes or months; write "6min" or "180d"',
    "36:30": 'could be hours and minutes, or minutes and seconds; write "36h30m" or "36m30s"',
    "6 months": 'write days, such as "180d"',
    "P6M": 'write days, such as "180d"',
    "1y": 'write days, such as "365d"',
}
SETTINGS = {
    "poll": "poll = {}",
    "queue.interval": "[queue]\ninterval = {}",
    "queue.timeout": "[queue]\ntimeout = {}",
    "publish.refresh": "[publish]\nrefresh = {}",
    "http.query_timeout": "[http]\nquery_timeout = {}",
    "retention.keep": "[retention]\nkeep = {}",
    "breaker.window": "[breaker]\nwindow = {}",
    "mirror.interval": "[mirror]\ninterval = {}",
    "notify.ops.timeout": "[notify.ops]\ntimeout = {}",
    "notify.ops.cool_down": "[notify.ops]\ncool_down = {}",
    "rule 'runaway': avoid_for": rule(action="retry_elsewhere") + "avoid_for = {}",
    "rule 'runaway': waited": rule(action="make_room", for_job="true") + "waited = {}",
    "rule 'runaway': timeout": rule(action="command", command="page") + "timeout = {}",
}


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "config.toml").write_text(text)
        return load_config(tmp_path / "config.toml")

    return load


def limit_of(config, **attributes):
    job = job_from(JobLog().submit().ad(0, 0, **attributes).execute(1))
    return load_rules(config, None)[0].limit_for(JobView(job, T0, Speeds(None)))


@pytest.mark.parametrize(("text", "seconds"), [(text, s) for s, texts in FORMS.items() for text in texts])
def test_a_form_means_the_same_everywhere(load, text, seconds):
    assert load(f'[retention]\nkeep = "{text}"').retention.keep == seconds
    assert limit_of(load(rule(limit=text))) == seconds
    assert limit_of(load(rule(limit="MaxTime")), MaxTime=text) == seconds
    assert parse_moment(text, T0) == parse_moment(f"{text} ago", T0) == T0 - seconds


@pytest.mark.parametrize(("text", "advice"), AMBIGUOUS.items())
def test_an_ambiguous_form_is_refused_everywhere_with_what_to_write(load, text, advice):
    for use in (
        lambda: load(f'poll = "{text}"'),
        lambda: limit_of(load(rule(limit=text))),
        lambda: limit_of(load(rule(limit=f'TIER == "Low" ? "{text}" : "1d"'))),
        lambda: parse_moment(text, T0),
    ):
        with pytest.raises(UsageError, match=f"{re.escape(repr(text))}.*{re.escape(advice)}"):
            use()
    assert limit_of(load(rule(limit="MaxTime")), MaxTime=text) is None


@pytest.mark.parametrize("limit", ["2-0-0", "2-00-00-00", "1-0.5"])
def test_a_limit_with_dashes_for_colons_is_not_taken_for_a_subtraction(limit):
    with pytest.raises(ValueError, match="is not a duration"):
        duration_unless_expression(limit)


@pytest.mark.parametrize("limit", ["(2-0)", 'TIER == "Low" ? 2-0 : 3600', "ifThenElse(Long, 2-0, 60)"])
def test_days_and_hours_inside_an_expression_are_refused(load, limit):
    with pytest.raises(UsageError, match="limit: '2-0' could be days and hours"):
        limit_of(load(rule(limit=limit)))


@pytest.mark.parametrize(
    ("limit", "seconds"),
    [
        ("2*3600", 7200),
        ("MaxHours * 3600", 10800),
        ("MaxHours*3600-60", 10740),
        ("86400-60", 86340),
        ("60 + MaxHours", 63),
        ("1e+3", 1000),
        ('Name == "(2-0)" ? 1 : 2', 2),
        ('(MaxHours > 1 ? "2nd" : "1st") == Name ? 1 : 2', 2),
    ],
)
def test_arithmetic_stays_an_expression(load, limit, seconds):
    assert limit_of(load(rule(limit=limit)), MaxHours=3, Name="x") == seconds


@pytest.mark.parametrize(("key", "text"), SETTINGS.items())
def test_each_setting_is_named_when_it_is_refused(load, key, text):
    for value, problem in (
        ('"1:30"', "'1:30' could be"),
        ("5", '5 has no unit; write "5s"'),
        ("[]", "it must"),
    ):
        with pytest.raises(UsageError, match=re.escape(f"{key}: {problem}")):
            load(text.format(value))


def test_zero_is_refused_only_where_it_makes_no_sense(load):
    with pytest.raises(UsageError, match="poll: it must be above 0"):
        load('poll = "0s"')
    assert load('[notify.ops]\nemail = "owner"\nquiet = "0s"').notify["ops"].quiet == 0


@pytest.mark.parametrize(
    "text", ["", "h", "1h30", "1,5h", "-1h", "1:75:00", "P", "PT", "9" * 20 + "d", "1s" * 99]
)
def test_what_is_no_duration(text):
    with pytest.raises(ValueError, match=r"is not a duration|too long"):
        Duration(text)


def test_since_does_not_take_a_time_of_day_for_a_duration():
    noon = datetime(2026, 3, 1, 12).timestamp()  # noqa: DTZ001
    with pytest.raises(UsageError, match="write '2026-03-01 09:30:00' or 9h30m"):
        parse_moment("9:30:00", noon)
    assert parse_moment("9:30:00 ago", noon) == noon - 9.5 * HOUR
