import csv
import json

import pytest

from tests.reports.samples import Sample
from tests.support.ledger import ledger, rows
from tests.support.paths import RECORDINGS

LIFECYCLE = RECORDINGS / "lifecycle"
EVENT_LOG = ("--log", LIFECYCLE / "EventLog")


@pytest.fixture
def sample(tmp_path):
    return Sample(tmp_path / "ledger.db")


def test_every_format_lists_the_same_attempts_in_order():
    with (LIFECYCLE / "expected.tsv").open() as file:
        expected = list(csv.DictReader(file, delimiter="\t"))
    as_csv = csv.DictReader(ledger("attempts", *EVENT_LOG, "--format", "csv").stdout.splitlines())
    assert [{name: row[name] for name in expected[0]} for row in as_csv] == expected
    numbers = [[row["job_id"], row["attempt"]] for row in expected]
    assert [[row["job_id"], str(row["attempt"])] for row in rows("attempts", *EVENT_LOG)] == numbers
    lines = ledger("attempts", *EVENT_LOG).stdout.splitlines()
    assert [line.split()[:2] for line in lines if line[0].isdigit()] == numbers


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("jobs 12 003.000", "3.0 12.0 12.1"),
        ("jobs --owner bob --attr tier=Critical", "12.0 12.1"),
        ("jobs --min-attempts 3 --state removed", "1.0"),
        ("jobs --outcome vanished --outcome disconnected", "7.0 10.0"),
        ("jobs --limit 2", "1.0 2.0"),
        ("attempts --cause policy", "6.0"),
        ("attempts 11 --host NODE-A --outcome evicted", "11.1"),
    ],
)
def test_filters(arguments, expected):
    assert [row["job_id"] for row in rows(*arguments.split(), *EVENT_LOG)] == expected.split()


def test_since_and_until_select_what_overlaps():
    window = ("--since", "2026-12-25 10:16:20", "--until", "2026-12-25T10:16:21Z")
    assert [row["attempt"] for row in rows("attempts", *window, "--log", LIFECYCLE / "ckpt.log")] == [1]


def test_actions_show_their_sentence(sample):
    sample.action("1.0-aa")
    sample.action("2.0-aa", rule="idle", state="observed", explanation="idle: it has waited 2h 0m")
    table = ledger("actions", "--db", sample.path, "--rule", "idle", "--state", "observed").stdout
    assert [line.split() for line in table.splitlines()[1:]] == [
        ["2", "2026-03-10", "12:01", "2.0", "alice", "idle", "hold", "observed"],
        ["idle:", "it", "has", "waited", "2h", "0m"],
    ]


def test_no_format_has_a_hidden_limit(sample):
    sample.job("1.0", *[{}] * 2500)
    assert len(rows("attempts", "--db", sample.path)) == 2500
    for output_format in ("csv", "table"):
        assert ledger("attempts", "--db", sample.path, "--format", output_format).stdout.count("\n") == 2501


@pytest.mark.parametrize("command", ["jobs", "attempts", "actions"])
def test_nothing_matches(sample, command):
    table = ledger(command, "--db", sample.path)
    assert (table.stdout, table.stderr) == ("", f"No {command} match.\n")
    assert json.loads(ledger(command, "--db", sample.path, "--format", "json").stdout) == []
    assert ledger(command, "--db", sample.path, "--format", "csv").stdout.count("\n") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--since", "lately"], "is not a time"),
        (["--attr", "TIER"], "NAME=VALUE"),
        (["--outcome", "crashed"], "evicted"),
        (["--limit", "9" * 30], "too large"),
        (["--owner", "\udcff"], "not valid text"),
        (["alice"], "names no job"),
    ],
)
def test_a_wrong_filter_is_wrong_usage(sample, arguments, message):
    refused = ledger("jobs", "--db", sample.path, *arguments, check=False)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert message in refused.stderr
