"""Jobs past a limit, and what the rules did about them."""

from grafana.generator.layout import dashboard
from grafana.generator.panels import graph, listing, number
from grafana.generator.prometheus import increase, metric, now, over_time, rate, rows, variables


def build():
    description = "Jobs past a rule's limit, and what the rules did."
    sections = {
        "Now": [_headline(), [_offenders()]],
        "Rules": [_trends(), _decisions()],
        "Notifications": [_notifications()],
    }
    return dashboard("runaways", "runaways and actions", description, variables(), sections)


def _over_limit(title, description, kind):
    jobs = metric("jobs_over_limit", f'kind="{kind}"')
    description += " A job counts once for each such rule."
    return number(title, description, "short", now(f"sum({jobs})"), bad_from=1, empty="No rule")


def _headline():
    return [
        _over_limit("Runaways", "Jobs past a limit on their run time.", "runaway"),
        _over_limit("Restart loops", "Jobs with too many attempts, evictions or holds.", "restart_loop"),
        _over_limit("Held too long", "Jobs past a limit on one hold.", "held"),
        number(
            "Actions pending",
            "Decided and not yet confirmed. They stay so while the schedd does not answer.",
            "short",
            now(f"sum({metric('actions_pending')})"),
        ),
        number(
            "Breakers open",
            "Rules that acted too often, and are blocked until `condor-ledger rules resume`.",
            "short",
            now(f"sum({metric('breaker_open')})"),
            bad_from=1,
        ),
        number(
            "Ledgers paused",
            "Submit hosts where `condor-ledger rules pause` is in force.",
            "short",
            now(f"sum({metric('rules_paused')})"),
            bad_from=1,
        ),
    ]


def _offenders():
    labels = {"job_id": "Job", "owner": "Owner", "host": "Host", "schedd": "Schedd", "rule": "Rule"}
    return listing(
        "Worst offenders",
        "Up to `metrics.worst_offenders` jobs for each rule. An id opens the job's page.",
        "s",
        rows(f"max by ({', '.join(labels)}, url) ({metric('job_over_limit_seconds')})"),
        labels | {"Value": "Past the limit"},
        linked="job_id",
    )


def _trends():
    return [
        graph(
            "Jobs over a limit",
            "All of them, not only the worst, by rule.",
            "short",
            over_time(f"sum by (rule) ({metric('jobs_over_limit')})", "{{rule}}"),
        ),
        graph(
            "Oldest running attempt",
            "Its age on each submit host, across reschedulings and without the scheduler universe.",
            "s",
            over_time(f"time() - {metric('oldest_running_attempt_start_time_seconds')}", "{{instance}}"),
        ),
    ]


def _decisions():
    return [
        graph(
            "Decisions a minute",
            "By how they ended. A rule that does not enforce gives `observed`.",
            "short",
            over_time(f"60 * sum by (state) ({rate('actions_total')})", "{{state}}"),
            stacked=True,
        ),
        listing(
            "Decisions by rule",
            "Over the time range, as Prometheus estimates them. `condor-ledger actions` lists each one.",
            "short",
            rows(f"round(sum by (rule, action, state) ({increase('actions_total')}) > 0)"),
            {"rule": "Rule", "action": "Action", "state": "State", "Value": "Decisions"},
        ),
    ]


def _notifications():
    counters = {
        "sent": "notifications_sent_total",
        "to be tried again": "notification_retries_total",
        "given up": "notifications_failed_total",
    }
    return [
        graph(
            "Messages a minute",
            "Tries at each target. Empty unless a rule has `notify`.",
            "short",
            *(
                over_time(f"60 * sum by (target) ({rate(name)})", "{{target}}: " + result)
                for result, name in counters.items()
            ),
        ),
        graph(
            "Messages waiting",
            "Not yet delivered. A line that stays up means that the target is away.",
            "short",
            over_time(f"sum by (target) ({metric('notifications_waiting')})", "{{target}}"),
        ),
    ]
