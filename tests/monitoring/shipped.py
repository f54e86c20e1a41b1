"""Reading the committed dashboards."""

import json
import re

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


def interpolated(text, dashboard, chosen):
    """As Grafana 11.3 and later fill in a query. What the viewer has not chosen comes from the dashboard."""
    variables = {variable["name"]: variable for variable in dashboard["templating"]["list"]}

    def filled(found):
        name, form = found[1] or found[2], found[3]
        if name not in variables:
            return {"__rate_interval": "5m", "__range": "1h"}.get(name, found[0])
        variable = variables[name]
        default = variable.get("query") if variable["type"] == "textbox" else ""
        value = chosen.get(name, variable.get("current", {}).get("value") or default)
        if value is None:
            return ""
        if value == "$__all":
            return variable["allValue"]
        if form == "sqlstring":
            return "'" + value.replace("'", "''").replace('"', '\\"') + "'"
        escaped = [re.sub(r"[$^*{}\[\]+?.()|]", r"\\\\\g<0>", each) for each in value]  # for Prometheus
        return escaped[0] if len(escaped) == 1 else f"({'|'.join(escaped)})"

    return re.sub(r"\$(\w+)|\$\{(\w+)(?::(\w+))?\}", filled, text)


def prometheus_variable_queries():
    return {
        variable["query"]
        for dashboard in dashboards()
        for variable in dashboard["templating"]["list"]
        if variable["type"] == "query" and variable["datasource"]["type"] == "prometheus"
    }
