"""Builds the dashboards. Each module in DASHBOARDS gives the file of its name."""

import json

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from grafana.generator import health, job_lookup, lost_time, overview, resources, runaways

DASHBOARDS = [overview, runaways, lost_time, resources, health, job_lookup]


def files() -> dict[str, str]:
    """Return each dashboard's JSON by its file name."""
    texts = {}
    for module in DASHBOARDS:
        name = module.__name__.rpartition(".")[2].replace("_", "-")
        texts[f"{name}.json"] = json.dumps(module.build(), cls=JSONEncoder, indent=2, sort_keys=True) + "\n"
    return texts
