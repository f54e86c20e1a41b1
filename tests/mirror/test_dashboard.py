import json
import re

import pytest

from tests.mirror.ledgers import act_on, ledger_with, sync
from tests.monitoring.shipped import interpolated
from tests.support.paths import CHECKOUT
from tests.support.postgres import query

pytestmark = pytest.mark.slow

DASHBOARD = json.loads((CHECKOUT / "grafana/dashboards/job-lookup.json").read_text())
QUERIES = {p["title"]: p["targets"][0]["rawSql"] for p in DASHBOARD["panels"] if p["type"] != "row"}


def filled_in(title, variables):
    return interpolated(QUERIES[title], DASHBOARD, variables)


@pytest.fixture(scope="module")
def pool_url(postgres, tmp_path_factory):
    postgres.start()
    url, directory = postgres.new_database(), tmp_path_factory.mktemp("ledgers")
    for name, tier, clusters in (
        ("ap1", "Low", [1, 2]),
        ("ap2", "O'Brien", [1, 2]),
        ("ap3", "Bulk", range(100, 900)),
        ("ap4", r"a \"b\"", [7]),
    ):
        path = ledger_with(directory, name, clusters, tier=tier)
        if 1 in clusters:
            act_on(path, "1.0")
        sync(path, url, name)
    query(url, "VACUUM ANALYZE")
    return url


@pytest.mark.parametrize(
    ("variables", "jobs"),
    [
        ({}, []),
        ({"job": "1.0"}, ["ap1 1.0", "ap2 1.0"]),
        ({"job": "2"}, ["ap1 2.0", "ap2 2.0"]),
        ({"job": "ap2#1.0#1790000000"}, ["ap2 1.0"]),
        ({"attribute": "TIER", "value": "O'Brien"}, ["ap2 1.0", "ap2 2.0"]),
        ({"attribute": "Rank", "value": "2"}, ["ap1 2.0", "ap2 2.0"]),
        ({"job": "1", "attribute": "TIER", "value": "Low"}, ["ap1 1.0"]),
        ({"attribute": "TIER", "value": 'a "b"'}, ["ap4 7.0"]),
        ({"job": "x' OR '1' = '1"}, []),
    ],
)
def test_a_look_up_finds_the_jobs_with_their_attempts_and_actions(pool_url, variables, jobs):
    def found(title):
        return sorted(f"{r['schedd']} {r['job_id']}" for r in query(pool_url, filled_in(title, variables)))

    assert found("Jobs") == jobs
    assert found("Attempts") == sorted(2 * jobs)
    assert len(found("Actions")) == sum(job.endswith(" 1.0") for job in jobs)
    assert "Seq Scan on ledger_jobs" not in str(query(pool_url, f"EXPLAIN {filled_in('Jobs', variables)}"))


def test_each_ledger_is_listed(pool_url):
    assert [row["host"] for row in query(pool_url, QUERIES["Ledgers"])] == ["ap1", "ap2", "ap3", "ap4"]


def test_every_variable_is_quoted():
    assert [title for title in QUERIES if re.search(r"\$[{\w]|\[\[", filled_in(title, {}))] == []
