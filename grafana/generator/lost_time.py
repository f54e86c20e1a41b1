"""Core time that was thrown away, and the hosts where jobs fail."""

from grafana.generator.layout import dashboard
from grafana.generator.panels import bars, graph, listing, number
from grafana.generator.prometheus import increase, metric, now, over_time, rate, rows, variables

KEPT, LOST = "core_seconds_kept_total", "core_seconds_lost_total"
USERS = '"user|job"'  # as in the alert CondorLostTimeHigh
CORE_HOURS = "suffix: core-hours"


def build():
    description = "Core time kept and lost, and hosts where jobs fail. An attempt counts when it ends."
    sections = {"Lost time": [_headline(), _trends(), _shares()], "Hosts": [_hosts()]}
    return dashboard("lost-time", "lost time and hosts", description, variables(), sections, since="7d")


def _headline():
    kept, lost = f"sum({increase(KEPT)})", f"sum({increase(LOST)})"
    by_users, by_others = (f"sum({increase(LOST, f'cause{match}{USERS}')})" for match in ("=~", "!~"))
    return [
        number(
            "Kept",
            "Core time that succeeded or was checkpointed, of attempts that ended in the time range.",
            CORE_HOURS,
            now(f"{kept} / 3600"),
        ),
        number(
            "Lost",
            "Core time after the last checkpoint, of attempts that ended in the time range and did not "
            "succeed.",
            CORE_HOURS,
            now(f"{lost} / 3600"),
        ),
        number(
            "Lost by users",
            "The part that users ended themselves, or that their jobs lost by failing.",
            CORE_HOURS,
            now(f"{by_users} / 3600"),
        ),
        number(
            "Share lost",
            "Lost time as a share of kept and lost, whatever the cause.",
            "percentunit",
            now(f"{lost} / ({lost} + {kept} > 0)"),
        ),
        number(
            "Share lost, not by users",
            "The same without what users lost. The alert on lost time goes by this share.",
            "percentunit",
            now(f"{by_others} / ({lost} + {kept} > 0)"),
            bad_from=0.25,
        ),
        number(
            "Checkpoints",
            "Those of the attempts that ended in the time range.",
            "short",
            now(f"round(sum({increase('checkpoints_total')}))"),
        ),
    ]


def _trends():
    kept, lost = (f"sum by (instance) ({rate(name)})" for name in (KEPT, LOST))
    graphs = [
        graph(
            "Core-hours lost an hour, by cause",
            "An attempt counts when it ends, so a long one makes a spike.",
            CORE_HOURS,
            over_time(f"sum by (cause) ({rate(LOST)})", "{{cause}}"),
            stacked=True,
        ),
        graph(
            "Share lost by submit host",
            "Lost time as a share of kept and lost. There is no value while no attempt ends.",
            "percentunit",
            over_time(f"{lost} / ({lost} + {kept} > 0)", "{{instance}}"),
        ),
    ]
    return [each.interval("15m") for each in graphs]  # shorter steps show single attempts


def _shares():
    def lost_by(label, description, empty):
        lost = increase(LOST, f'{label}!=""')
        query = now(f"sort_desc(topk(10, sum by ({label}) ({lost}) / 3600 > 0))")
        return bars(f"Lost by {label}", description, CORE_HOURS, query, label, empty)

    unlabelled = "None, or the label is off"
    return [
        lost_by("cause", "Who ended the attempts that lost time. A job's own failure is `job`.", "None"),
        lost_by("owner", "The ten who lost most. Needs `Owner` in `metrics.labels`.", unlabelled),
        lost_by("tier", "The ten that lost most. Needs `TIER` in `metrics.labels`.", unlabelled),
    ]


def _hosts():
    labels = {"host": "Host", "verdict": "Verdict", "instance": "Seen from"}
    return [
        listing(
            "Suspect hosts",
            "The worst 20 of the last 6 hours, for each submit host. A name opens the host's page.",
            "short",
            rows(f"max by ({', '.join(labels)}, url) ({metric('suspect_host_failures')})"),
            labels | {"Value": "Failures"},
            linked="host",
        ),
        graph(
            "Suspect hosts by verdict",
            "The most that any one submit host sees, as several may see the same host.",
            "short",
            over_time(f"max by (verdict) ({metric('suspect_hosts')})", "{{verdict}}"),
        ),
        graph(
            "Hosts in quarantine",
            "Closed or probed, and black holes that are blocked or only observed. Needs `[quarantine]`.",
            "short",
            over_time(f"max by (state) ({metric('quarantined_hosts')})", "{{state}}"),
        ),
    ]
