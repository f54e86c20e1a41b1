"""What jobs reserved and did not use, and why jobs are held."""

from typing import NamedTuple

from grafana.generator.layout import dashboard
from grafana.generator.panels import bars, graph, number
from grafana.generator.prometheus import increase, metric, now, over_time, rate, variables

UNUSED = 'resource_use="unused"'
UNLABELLED = "None, or the label is off"


class Resource(NamedTuple):
    name: str
    counter: str
    unit: str
    per_hour: int  # what the counter counts for one of the unit


RESOURCES = [
    Resource("memory", "reserved_memory_byte_seconds_total", "suffix: GB-hours", 2**30 * 3600),
    Resource("core time", "reserved_core_seconds_total", "suffix: core-hours", 3600),
    Resource("GPU time", "reserved_gpu_seconds_total", "suffix: GPU-hours", 3600),
]


def build():
    description = "Memory, cores and GPUs reserved and unused, and holds. An attempt counts when it ends."
    sections = {
        "Reserved and unused": [
            [panel for each in RESOURCES for panel in _headline(each)],
            [_trend(each) for each in RESOURCES],
            [_by_owner(each) for each in RESOURCES],
        ],
        "Holds": [_hold_trends(), _holds_now()],
    }
    return dashboard("resources", "resources and holds", description, variables(), sections, since="7d")


def _headline(resource):
    unused, reserved = f"sum({increase(resource.counter, UNUSED)})", f"sum({increase(resource.counter)})"
    return [
        number(
            f"Unused {resource.name}",
            "Reserved by attempts that ended in the time range, and known not to have been used.",
            resource.unit,
            now(f"{unused} / {resource.per_hour}"),
        ),
        number(
            f"Share of {resource.name} unused",
            "As a share of all that was reserved. Use that is unknown does not count as unused.",
            "percentunit",
            now(f"{unused} / ({reserved} > 0)"),
        ),
    ]


def _trend(resource):
    return graph(
        f"Reserved {resource.name} an hour, by use",
        "An attempt counts when it ends, so a long one makes a spike. `unknown` was not measured to the end.",
        resource.unit,
        over_time(
            f"sum by (resource_use) ({rate(resource.counter)}) * 3600 / {resource.per_hour}",
            "{{resource_use}}",
        ),
        stacked=True,
    ).interval("15m")  # shorter steps show single attempts


def _by_owner(resource):
    unused = increase(resource.counter, UNUSED, 'owner!=""')
    return bars(
        f"Unused {resource.name} by owner",
        "The ten who left most unused. Needs `Owner` in `metrics.labels`.",
        resource.unit,
        now(f"sort_desc(topk(10, sum by (owner) ({unused}) / {resource.per_hour} > 0))"),
        "owner",
        UNLABELLED,
    )


def _hold_trends():
    return [
        graph(
            "Held jobs by kind of hold",
            "`condor-ledger report holds` has the reasons in full.",
            "short",
            over_time(f"sum by (hold_kind) ({metric('held_jobs')}) > 0", "{{hold_kind}}"),
            stacked=True,
        ),
        bars(
            "Attempts that a hold ended",
            "In the time range, whether or not the job was released afterwards.",
            "short",
            now(f"sort_desc(round(sum by (hold_kind) ({increase('held_attempts_total')})) > 0)"),
            "hold_kind",
        ),
    ]


def _holds_now():
    held, began = metric("held_jobs", 'owner!=""'), metric("oldest_hold_start_time_seconds")
    return [
        bars(
            "Held jobs by owner",
            "The ten with most. Needs `Owner` in `metrics.labels`.",
            "short",
            now(f"sort_desc(topk(10, sum by (owner) ({held}) > 0))"),
            "owner",
            UNLABELLED,
        ),
        bars(
            "Oldest hold by kind",
            "How long the job that has been held longest has waited to be released.",
            "s",
            now(f"sort_desc(max by (hold_kind) (time() - {began}))"),
            "hold_kind",
        ),
    ]
