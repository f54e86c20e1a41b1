"""What a real daemon serves, against promtool and against everything that names a metric."""

import re
import time

import pytest

from tests.monitoring.shipped import DASHBOARD_FILES, prometheus_queries
from tests.monitoring.workload import busy_hour, configuration
from tests.support.ledger import Daemon
from tests.support.paths import CHECKOUT
from tests.support.prometheus import ALERTS, alert_rules, promtool
from tests.support.receivers import WebhookReceiver
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

PREFIX = "condor_ledger_"
# Served only beside a schedd. The dashboards' test sees it on a real pool.
NEEDS_SCHEDD = {PREFIX + "schedd_up"}
DOCS = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


def scrape(directory, labels):
    (directory / "job.log").write_text(busy_hour(time.time() - 7200))
    # No server listens in that folder. A mirror's metrics are served all the same.
    mirror = f'\n[mirror]\nurl = "postgresql:///pool?host={directory}"\n'
    with WebhookReceiver() as hook:
        daemon = Daemon(directory, directory / "job.log", config=configuration(hook, labels) + mirror)
        try:
            daemon.start()
            for name in ("suspect_host_failures", "job_over_limit_seconds"):
                wait_until(lambda name=name: daemon.metric(PREFIX + name), lambda: daemon.output())
            return daemon.get("/metrics")[1]
        finally:
            daemon.close()


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    return scrape(tmp_path_factory.mktemp("daemon"), [])


def families(served):
    return {*re.findall(rf"^# TYPE ({PREFIX}\w+)", served, re.MULTILINE), *NEEDS_SCHEDD}


def series_names(served):
    return {*re.findall(r"^\w+", served, re.MULTILINE), *NEEDS_SCHEDD}


def named_in(text):
    return set(re.findall(rf"\b{PREFIX}\w+", text))


def test_promtool_finds_no_fault_in_the_metrics(served):
    assert promtool("check", "metrics", stdin=served) == (0, "")


def test_promtool_finds_no_fault_with_the_opt_in_labels(tmp_path):
    served = scrape(tmp_path, ["Owner", "TIER"])
    assert 'tier="Low"' in served
    assert promtool("check", "metrics", stdin=served) == (0, "")


def test_queries_use_only_series_that_exist(served):
    expressions = [rule["expr"] for rule in alert_rules()] + [
        each["expr"] for _, each in prometheus_queries()
    ]
    # Without its matchers, strings, windows, label lists and functions, a query has only names and operators.
    noise = (
        r"\{.*?\}|\[.*?\]|\b(?:by|without|on|group_left) \(.*?\)|offset \w+|\w+(?= ?\()|\b(?:sum|max|count)\b"
    )
    names = {name for each in expressions for name in re.findall(r"[a-z_]\w*", re.sub(noise, " ", each))}
    assert PREFIX + "jobs" in names
    assert names - {"and", "or", "unless", "up"} - series_names(served) == set()


def test_no_text_names_a_metric_that_does_not_exist(served):
    known = families(served) | series_names(served)
    unknown = {path.name: named_in(path.read_text()) - known for path in [*DOCS, ALERTS, *DASHBOARD_FILES]}
    assert {name: metrics for name, metrics in unknown.items() if metrics} == {}


def test_the_tables_of_metrics_list_exactly_those_served(served):
    pages = ((CHECKOUT / "docs" / name).read_text() for name in ("metrics.md", "mirror.md"))
    tables = "\n".join(page.partition("| Metric |")[2].partition("\n\n")[0] for page in pages)
    first_cells = " ".join(re.findall(r"^\|(.*?)\|", tables, re.MULTILINE))
    assert {PREFIX + name for name in re.findall(r"`(\w+)`", first_cells)} == families(served)
