"""Two daemons, one beside a real pool, watched by a real Prometheus and Alertmanager."""

import contextlib
import json
import math
import re
import time
from types import SimpleNamespace

import pytest

from tests.monitoring.shipped import dashboards, interpolated, prometheus_queries, prometheus_variable_queries
from tests.monitoring.workload import BLACK_HOLE, busy_hour, configuration
from tests.support.ledger import Daemon
from tests.support.pool_config import NODE_B
from tests.support.prometheus import Alertmanager, Prometheus, alert_rules
from tests.support.receivers import WebhookReceiver
from tests.support.rules import rule
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def instance(daemon):
    return daemon.url.removeprefix("http://")


@pytest.fixture(scope="module")
def site(shared_pool, tmp_path_factory):
    directory = tmp_path_factory.mktemp("monitoring")
    log = directory / "job.log"
    log.write_text(busy_hour(time.time() - 7200))
    with contextlib.ExitStack() as stack:
        pager, hook = (stack.enter_context(WebhookReceiver()) for _ in range(2))
        real = Daemon(
            tmp_path_factory.mktemp("real"), config=rule(enforce=False), env=shared_pool.environment
        )
        written = Daemon(
            tmp_path_factory.mktemp("written"), log, config=configuration(hook, ["Owner", "TIER"])
        )
        for daemon in (real, written):
            stack.callback(daemon.close)
            daemon.start(wait_ready=False)
        alertmanager = stack.enter_context(Alertmanager(directory, pager.url))
        prometheus = stack.enter_context(
            Prometheus(directory, [instance(real), instance(written)], alertmanager)
        )
        stack.callback(shared_pool.remove_all_jobs)
        runaway = shared_pool.submit("alice", host=NODE_B)
        wait_until(lambda: len(prometheus.query("condor_ledger_ready == 1")) == 2, "both to be scraped")
        with log.open("a") as file:  # counters have to rise between scrapes to have a rate
            file.write(busy_hour(time.time() - 3600, cluster=2))
        yield SimpleNamespace(real=real, written=written, prometheus=prometheus, pager=pager, runaway=runaway)


def wait_for_alert(site, name, daemon):
    def received():
        return [alert for request in site.pager.requests for alert in request.json["alerts"]]

    wanted = {"alertname": name, "instance": instance(daemon)}
    return wait_until(
        lambda: [alert for alert in received() if wanted.items() <= alert["labels"].items()],
        lambda: f"{wanted} among {received()}",
    )[0]


def linked_page(daemon, alert):
    status, page = daemon.get(alert["annotations"]["link"].removeprefix(daemon.url))
    assert status == 200, page
    return page


def test_a_real_runaway_reaches_the_webhook_with_its_name_owner_and_host(site):
    alert = wait_for_alert(site, "CondorRunawayJob", site.real)
    assert alert["status"] == "firing"
    assert alert["annotations"]["summary"].startswith(f"Job {site.runaway} of ")
    [job] = site.real.rows("jobs", site.runaway)
    assert alert["annotations"]["summary"].endswith(f" of {job['owner']} is running away on {NODE_B}")


def test_the_runaway_s_link_opens_its_page(site):
    page = linked_page(site.real, wait_for_alert(site, "CondorRunawayJob", site.real))
    assert site.runaway in page
    assert NODE_B in page


def test_a_black_hole_reaches_the_webhook_with_a_link_to_its_page(site):
    alert = wait_for_alert(site, "CondorBlackHoleHost", site.written)
    assert BLACK_HOLE in alert["annotations"]["summary"]
    assert BLACK_HOLE in linked_page(site.written, alert)


def test_every_rule_evaluates_and_healthy_daemons_raise_no_alert_about_themselves(site):
    wait_for_alert(site, "CondorRunawayJob", site.real)

    def rules():
        return [each for group in site.prometheus.api("rules")["groups"] for each in group["rules"]]

    wait_until(
        lambda: all(
            each["health"] == "ok" and not (each["name"].startswith("CondorLedger") and each["alerts"])
            for each in rules()
        ),
        rules,
    )


@pytest.mark.parametrize("is_as_opened", [True, False])
def test_every_panel_query_returns_numbers_and_the_labels_that_the_panel_shows(site, is_as_opened):
    chosen = {} if is_as_opened else {"instance": [instance(site.real), instance(site.written)]}
    boards = {json.dumps(panel): board for board in dashboards() for panel in board["panels"]}

    def answers(panel, target):
        shown = set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"]))
        for step in panel.get("transformations", ()):
            shown |= step["options"]["renameByName"].keys() - {"Value"}
        shown |= set(re.findall(r"(?:__data\.fields|__field\.labels)\.(\w+)", str(panel["fieldConfig"])))
        series = site.prometheus.query(interpolated(target["expr"], boards[json.dumps(panel)], chosen))
        return any(math.isfinite(value) and shown <= labels.keys() for labels, value in series)

    empty = prometheus_queries()
    assert empty

    def all_have_answered():
        empty[:] = [query for query in empty if not answers(*query)]
        return not empty

    wait_until(
        all_have_answered,
        lambda: f"data from {[target['expr'] for _, target in empty]}",
        timeout=30,
        interval=0.5,
    )


def test_the_instance_variable_offers_each_submit_host(site):
    [query] = prometheus_variable_queries()
    selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", query).groups()
    offered = site.prometheus.api(f"label/{label}/values", **{"match[]": selector})
    assert set(offered) == {instance(site.real), instance(site.written)}


def test_a_crash_is_a_failure_and_not_what_the_alert_on_lost_time_counts(site):
    def answer(expression):
        return sum(value for _, value in site.prometheus.query(expression))

    written = f'instance="{instance(site.written)}"'
    failed = f'condor_ledger_attempts_total{{result="failed", {written}}}'
    wait_until(lambda: answer(failed) == 2, "both crashes to be scraped")
    [expression] = (each["expr"] for each in alert_rules() if each["alert"] == "CondorLostTimeHigh")
    counted = re.search(r"condor_ledger_core_seconds_lost_total\{[^}]+", expression)[0] + f", {written}}}"
    everything = f"condor_ledger_core_seconds_lost_total{{{written}}}"
    assert answer(f"sum({everything}) - sum({counted})") == 2 * 2 * 890  # two jobs, on two cores


def test_prometheus_has_the_idle_gpus_the_unused_memory_and_the_holds_of_both_hours(site):
    def answer(name, matcher):
        selector = f'condor_ledger_{name}{{instance="{instance(site.written)}", {matcher}}}'
        return sum(value for _, value in site.prometheus.query(selector))

    wait_until(
        lambda: answer("held_attempts_total", 'hold_kind="time_limit"') == 2, "both holds to be scraped"
    )
    assert answer("held_jobs", 'hold_kind="time_limit", owner="erin"') == 2
    assert answer("reserved_gpu_seconds_total", 'resource_use="unused", owner="erin"') == 2 * 1000
    assert answer("reserved_gpu_seconds_total", 'resource_use!="unused"') == 0
    # In each hour, dave's crash ran for 890 s with 300 MB of 2,048. His other jobs log no peak of their own
    # in their last attempt, and were stopped in the others.
    unused = answer("reserved_memory_byte_seconds_total", 'resource_use="unused", owner="dave"')
    assert unused == 2 * 890 * (2048 - 300) * 2**20
