"""Reading the committed dashboards."""

import json

from tests.support.prometheus import GRAFANA

DASHBOARD_FILES = sorted((GRAFANA / "dashboards").glob("*.json"))


def dashboards():
    return [json.loads(path.read_text()) for path in DASHBOARD_FILES]


def panels(dashboard):
    return [panel for panel in dashboard["panels"] if panel["type"] != "row"]


def prometheus_queries():
    """Return (panel, target) for each query that goes to Prometheus."""
    return [
        (panel, target)
        for dashboard in dashboards()
        for panel in panels(dashboard)
        for target in panel["targets"]
        if target["datasource"]["type"] == "prometheus"
    ]


def prometheus_variable_queries():
    return {
        variable["query"]
        for dashboard in dashboards()
        for variable in dashboard["templating"]["list"]
        if variable["type"] == "query" and variable["datasource"]["type"] == "prometheus"
    }
