"""Ids, names and times as people paste them."""

from datetime import UTC, datetime

import pytest

from condor_ledger.errors import UsageError
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.job_names import parse_job_name, parse_job_selection
from condor_ledger.reports.lists import list_actions, list_attempts, list_jobs
from condor_ledger.reports.window import parse_moment
from tests.reports.samples import NOON, Sample
from tests.support.ledger import ledger, rows


@pytest.fixture
def sample(tmp_path):
    made = Sample(tmp_path / "ledger.db")
    for proc in range(12):
        made.job(f"1.{proc}", {}, batch_name="my sweep" if proc < 2 else None)
    made.action(
        made.job("3.0", {}, {}, dag_node="job7", dag_job_id="2.0", batch_name="wf.dag+2", owner="bob")
    )
    made.job("4.0", {}, dag_node="B", dag_job_id="2.0", batch_name="wf.dag+2", owner="bob")
    return made


def selected(lister, sample, *texts, **filters):
    names = [parse_job_selection(text) for text in texts]
    return list(lister(sample.connection, Filters(jobs=names, **filters)))


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        *[(text, "12") for text in ("12.", "ID: 12", "3 job(s) submitted to cluster 12.")],
        *[(text, "12.0") for text in ("(012.000.000)", "12.0,", "'12.0'.", "Job 12.0", "(012.000.003)")],
        ("005 (012.003.000) 2026-12-25 10:16:20 Job terminated.", "12.3"),
        ('"ap#12.0#1773144000"', "ap#12.0#1773144000"),
        ("12.0-5c1f09ab-6b338aa9.2", "12.0-5c1f09ab"),
    ],
)
def test_an_id_is_found_in_what_was_copied(text, plain):
    assert parse_job_name(text).text == plain


@pytest.mark.parametrize("text", ["", ".", ".5", "job7", "wf.dag+2", "12.x"])
def test_other_text_is_no_id(text):
    with pytest.raises(UsageError, match="names no job"):
        parse_job_name(text)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["job7"], "3.0"),
        (["my sweep", "4."], "1.0 1.1 4.0"),
        (["wf.dag"], "3.0 4.0"),
        (["wf.dag+2", "B"], "3.0 4.0"),
        (["1.9-11"], "1.9 1.10 1.11"),
    ],
)
def test_a_name_selects_its_jobs(sample, texts, expected):
    assert [job.job_id for job in selected(list_jobs, sample, *texts)] == expected.split()


def test_each_list_takes_names(sample):
    for command, count in {"jobs": 1, "attempts": 2, "actions": 1}.items():
        assert [row["job_id"] for row in rows(command, "job7", "--db", sample.path)] == ["3.0"] * count


def test_an_attempt_key_selects_its_attempt_also_after_a_merger(sample):
    sample.insert("merged_jobs", job_key="3.0-bbbb0000", merged_into="3.0-aaaa0000")
    for key in ("3.0-aaaa0000-2", "3.0-bbbb0000-2"):
        found = selected(list_attempts, sample, key, "B")
        assert [(attempt.job_id, attempt.attempt) for attempt in found] == [("3.0", 2), ("4.0", 1)]


@pytest.mark.parametrize(("text", "advice"), [("sweep", "in full"), ("bob", "--owner"), ("job.log", "--log")])
def test_a_name_that_matches_nothing_is_explained(sample, text, advice):
    refused = ledger("attempts", "1", text, "--db", sample.path, "--format", "csv", check=False)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert f"'{text}' names no job, DAG node, batch or DAG" in refused.stderr
    assert advice in refused.stderr


@pytest.mark.parametrize("lister", [list_jobs, list_attempts, list_actions])
@pytest.mark.parametrize("text", ["job7", "bob", "nothing"])
def test_the_message_tells_nothing_of_other_owners(sample, lister, text):
    with pytest.raises(UsageError, match="or DAG of alice; give an id"):
        selected(lister, sample, text, owners=["alice"])


@pytest.mark.parametrize(
    "text",
    ["2026-03-09 9:30", "2026-3-9T9:30:00", "2026/03/09  09:30", "2026-03-09 09:30:00 UTC", "yesterday 9:30"],
)
def test_a_time_needs_no_leading_zeros(text):
    assert parse_moment(text, NOON) == datetime(2026, 3, 9, 9, 30, tzinfo=UTC).timestamp()
