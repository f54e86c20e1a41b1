import re
from itertools import product

import pytest
import yaml

from tests.monitoring.shipped import DASHBOARD_FILES, dashboards, panels, prometheus_queries
from tests.support.prometheus import GRAFANA, SCRAPE_EXAMPLE

# The SDK urges its v2 schema, which only the newest Grafana reads.
pytestmark = pytest.mark.filterwarnings("ignore:Prefer using dashboardv2:DeprecationWarning")
each_dashboard = pytest.mark.parametrize("dashboard", dashboards(), ids=lambda dashboard: dashboard["uid"])


def test_the_committed_json_is_what_the_generator_gives():
    from grafana import generator  # here, where the filter applies

    assert {path.name: path.read_text() for path in DASHBOARD_FILES} == generator.files(), "make dashboards"


def test_the_uids_that_bookmarks_hold_stay():
    uids = [dashboard["uid"] for dashboard in dashboards()]
    assert len(set(uids)) == len(uids)
    assert {f"condor-ledger-{name}" for name in ("overview", "runaways", "lost-time", "health")} <= set(uids)


@each_dashboard
def test_each_panel_has_a_unit_a_description_and_the_chosen_datasource(dashboard):
    choices = {
        f"${{{each['name']}}}" for each in dashboard["templating"]["list"] if each["type"] == "datasource"
    }
    for panel in panels(dashboard):
        assert panel["description"], panel["title"]
        assert panel["fieldConfig"]["defaults"]["unit"], panel["title"]
        assert {each["datasource"]["uid"] for each in [panel, *panel["targets"]]} <= choices, panel["title"]


@each_dashboard
def test_panels_have_their_own_ids_and_fill_the_grid_without_overlap(dashboard):
    assert len({panel["id"] for panel in dashboard["panels"]}) == len(dashboard["panels"])
    cells = [
        cell
        for at in (panel["gridPos"] for panel in dashboard["panels"])
        for cell in product(range(at["y"], at["y"] + at["h"]), range(at["x"], at["x"] + at["w"]))
    ]
    assert sorted(cells) == list(product(range(max(cells)[0] + 1), range(24)))


@each_dashboard
def test_a_lone_bar_has_its_name_and_no_data_is_not_green(dashboard):
    """Grafana names a lone bar only by `displayName`, and gives no data the first threshold's colour."""
    for panel in panels(dashboard):
        defaults = panel["fieldConfig"]["defaults"]
        if panel["type"] == "bargauge":
            (label,) = re.findall(r"by \((\w+)\)", panel["targets"][0]["expr"])
            assert defaults["displayName"] == "${__field.labels." + label + "}", panel["title"]
        if panel["type"] == "stat":
            assert defaults["thresholds"]["steps"][0]["color"] != "green", panel["title"]


def test_each_selector_follows_the_instance_variable_and_each_window_the_time_range():
    for _, target in prometheus_queries():
        expression = target["expr"]
        for matchers in re.findall(r"\b(?:condor_ledger_\w+|process_\w+|up\b)(\{.*?\})?", expression):
            assert 'instance=~"$instance"' in matchers, expression
        windows = set(re.findall(r"(\w+)\(\w+\{[^}]*\}\[(.*?)\]", expression))
        assert windows <= {("rate", "$__rate_interval"), ("increase", "$__range")}, expression


def test_the_provisioned_datasource_knows_the_example_s_scrape_interval():
    [source] = yaml.safe_load((GRAFANA / "provisioning/datasources/condor-ledger.yml").read_text())[
        "datasources"
    ]
    example = yaml.safe_load(SCRAPE_EXAMPLE.read_text())
    assert source["jsonData"]["timeInterval"] == example["global"]["scrape_interval"]
