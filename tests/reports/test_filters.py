import time

import pytest

from condor_ledger.errors import UsageError
from condor_ledger.reports.filters import Filters, parse_attribute
from condor_ledger.reports.lists import list_actions, list_attempts, list_jobs
from condor_ledger.reports.window import Window, parse_moment, parse_window
from tests.reports.samples import NOON, Sample

HOUR = 3600


@pytest.fixture
def sample():
    return Sample()


def job_ids(sample, listing=list_jobs, **filters):
    return [row.job_id for row in listing(sample.connection, Filters(**filters))]


def test_order_is_by_number_then_first_sight_then_attempt(sample):
    sample.job("10.0", {})
    sample.job("9.10", {})
    late = sample.job("9.2", {}, {}, tag="00", at=NOON + HOUR)
    early = sample.job("9.2", {}, {}, tag="ff")
    assert job_ids(sample) == ["9.2", "9.2", "9.10", "10.0"]
    attempts = [(row.job_key, row.attempt) for row in list_attempts(sample.connection, Filters(limit=4))]
    assert attempts == [(early, 1), (early, 2), (late, 1), (late, 2)]


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("WN1", ["1.0", "3.0"]),
        ("wn1.Example.org", ["1.0", "3.0"]),
        ("slot1@wn10.example.org", ["2.0"]),
        ("wn1.elsewhere.org", []),
        ("old.example.org", ["5.0"]),
        ("192.0.2.7", ["1.0", "4.0"]),
        ("192", []),
        ("wn%", []),
        ("' OR 1 --", []),
    ],
)
def test_host(sample, host, expected):
    sample.job("1.0", {"address": "192.0.2.7"})
    sample.job("2.0", {"host": "wn10.example.org"})
    sample.job("3.0", {"host": "wn2.example.org", "node_hosts": ["wn2.example.org", "wn1.example.org"]})
    sample.job("4.0", {"host": "192.0.2.7"})
    sample.job("5.0", {"host": "old"})
    assert job_ids(sample, hosts=[host]) == job_ids(sample, list_attempts, hosts=[host]) == expected


def test_one_attempt_must_pass_all_of_the_attempt_filters(sample):
    sample.job("1.0", {"host": "a", "outcome": "error"}, {"host": "b"})
    sample.job("2.0", {"host": "b", "outcome": "error"})
    assert job_ids(sample, hosts=["b"], outcomes=["error"]) == ["2.0"]
    assert job_ids(sample, hosts=["a", "b"], outcomes=["error"]) == ["1.0", "2.0"]


@pytest.mark.parametrize(
    ("given", "matches"),
    [
        ("tier=Low", True),
        ('TIER="Low"', True),
        ("TIER=low", False),
        ("Cores=4.0", True),
        ("Cores=true", False),
        ("Big=9007199254740993", True),
        ("Big=9007199254740992", False),
        ("Nice=TRUE", True),
        ("Nice=1", False),
        ("Batch=007", True),
        ("Args=a=b", True),
        ("Absent=", False),
    ],
)
def test_attribute(sample, given, matches):
    attributes = {"TIER": "Low", "Cores": 4, "Big": 2**53 + 1, "Nice": True, "Batch": "007", "Args": "a=b"}
    sample.job("1.0", attributes=attributes)
    assert job_ids(sample, attributes=[parse_attribute(given)]) == ["1.0"] * matches


@pytest.mark.parametrize("listing", [list_jobs, list_attempts, list_actions])
@pytest.mark.parametrize(
    "filters",
    [
        {"owners": ["bob"]},
        {"states": ["held"]},
        {"dag_nodes": ["B"]},
        {"attributes": [("tier", "Low")]},
        {"min_attempts": 2},
        {"hosts": ["wn2"]},
        {"outcomes": ["held"]},
        {"causes": ["ledger"]},
    ],
    ids=lambda filters: next(iter(filters)),
)
def test_every_filter_narrows_every_list(sample, listing, filters):
    sample.action(sample.job("1.0", {}), 1)
    stopped = {"host": "wn2.example.org", "outcome": "held", "cause": "ledger"}
    key = sample.job("2.0", {}, stopped, owner="bob", state="held", dag_node="B", attributes={"TIER": "Low"})
    sample.action(key, 2, owner="bob")
    assert set(job_ids(sample, listing, **filters)) == {"2.0"}


def test_actions_by_rule_state_and_time_even_without_their_job(sample):
    sample.action("2.0-aa")
    sample.action("1.0-aa", rule="idle", state="pending", finished_at=None)
    sample.action("3.0-aa", state="observed", finished_at=None)
    assert job_ids(sample, list_actions) == ["2.0", "1.0", "3.0"]
    assert job_ids(sample, list_actions, rules=["idle"]) == ["1.0"]
    assert job_ids(sample, list_actions, action_states=["done"]) == ["2.0"]
    assert job_ids(sample, list_actions, window=Window(since=NOON + HOUR)) == ["1.0"]


@pytest.mark.parametrize(
    ("since", "until", "expected"),
    [(50, 60, ["1.0", "2.0"]), (100, None, ["1.0", "2.0"]), (101, None, ["2.0"]), (None, 40, [])],
)
def test_a_window_selects_what_overlaps_it(sample, since, until, expected):
    sample.job("1.0", {})  # from 40 to 100
    sample.job("2.0", {"outcome": "running", "ended_at": None})
    window = Window(since and NOON + since, until and NOON + until)
    assert job_ids(sample, list_attempts, window=window) == expected


def test_a_job_with_no_submit_time_begins_when_first_seen(sample):
    sample.job("1.0", {}, submitted_at=None)
    assert job_ids(sample, window=Window(until=NOON + 1)) == ["1.0"]
    assert job_ids(sample, window=Window(until=NOON)) == []


@pytest.mark.parametrize(
    ("text", "hours_before_noon"),
    [
        ("now", 0),
        ("1h30m", 1.5),
        ("today", 7),
        ("Yesterday", 31),
        ("2026-03-08", 54),  # the clocks went forward that night
        ("2026-03-10 06:00", 1),
        ("2026-03-10T06:00:00Z", 6),
    ],
)
def test_moments_are_local(monkeypatch, text, hours_before_noon):
    monkeypatch.setenv("TZ", "CST6CDT,M3.2.0,M11.1.0")
    time.tzset()
    assert parse_moment(text, NOON) == NOON - hours_before_noon * HOUR


@pytest.mark.parametrize(("since", "until"), [("soon", None), ("2", None), ("1h", "2h"), ("today", "today")])
def test_a_senseless_window_is_refused(since, until):
    with pytest.raises(UsageError, match=since):
        parse_window(since, until, NOON)
