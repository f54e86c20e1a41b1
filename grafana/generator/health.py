"""Whether the ledger itself keeps up."""

from grafana.generator.layout import dashboard
from grafana.generator.panels import graph, listing, number
from grafana.generator.prometheus import TARGETS, increase, metric, now, over_time, rate, rows, variables


def build():
    description = "Whether each daemon runs, keeps up with its logs and can write."
    sections = {
        "Now": [_headline()],
        "Reading": [_lag(), _events()],
        "Database": [_database()],
        "Process": [_process()],
    }
    return dashboard("health", "ledger health", description, variables(), sections, since="6h")


def _trouble(title, description, expression):
    return number(title, description, "short", now(expression), bad_from=1, empty="No data")


def _by_instance(title, description, unit, expression):
    return graph(title, description, unit, over_time(f"sum by (instance) ({expression})", "{{instance}}"))


def _headline():
    return [
        _trouble("Daemons down", "Targets that Prometheus cannot scrape.", f"sum(1 - up{TARGETS})"),
        _trouble("Not ready", "Daemons that are catching up or paused.", f"sum(1 - {metric('ready')})"),
        _trouble("Schedds away", "Schedds that failed the last query.", f"sum(1 - {metric('schedd_up')})"),
        _trouble(
            "Cannot write",
            "Databases on a full disk, or locked by another program.",
            f"sum(1 - {metric('database_writable')})",
        ),
        _trouble(
            "Unreadable logs",
            "`condor-ledger status` names them and says why.",
            f"sum({metric('sources_unreadable')})",
        ),
        _trouble(
            "Log gaps",
            "Stretches of a log that were lost unread, found in the time range.",
            f"round(sum({increase('log_gaps_total')}))",
        ),
    ]


def _lag():
    return [
        _by_instance(
            "Time behind",
            "Since the trusted logs were last read to their end.",
            "s",
            metric("source_lag_seconds"),
        ),
        _by_instance("Unread", "Written to the logs and not yet read.", "bytes", metric("source_lag_bytes")),
        graph(
            "Logs followed",
            "Users' own logs are untrusted.",
            "short",
            over_time(f"sum by (trust) ({metric('sources')})", "{{trust}}"),
        ),
    ]


def _events():
    counters = {
        "damaged records": "damaged_records_total",
        "unknown events": "unknown_events_total",
        "unknown lines": "unknown_lines_total",
    }
    return [
        _by_instance("Events read", "Copies in other logs count too.", "suffix:/s", rate("events_total")),
        graph(
            "Not understood",
            "Damaged records are skipped. Unknown events and lines are kept, and suggest a newer HTCondor.",
            "suffix:/s",
            *(over_time(f"sum({rate(name)})", legend) for legend, name in counters.items()),
        ),
    ]


def _database():
    return [
        _by_instance("Size", "The file and its write-ahead log.", "bytes", metric("database_size_bytes")),
        _by_instance(
            "Damaged jobs",
            "Set aside, as their stored events fail their checksums. `condor-ledger status` says what to do.",
            "short",
            metric("database_damaged_jobs"),
        ),
        _by_instance(
            "Failed commits",
            "Each is tried again; reading pauses meanwhile.",
            "suffix:/s",
            rate("database_write_failures_total"),
        ),
        _by_instance(
            "Pinned pages",
            "Kept in the write-ahead log by a reader with an open transaction.",
            "short",
            metric("database_wal_pinned_pages"),
        ),
    ]


def _process():
    return [
        _by_instance(
            "CPU",
            "The share of one core, without the process that talks to the schedd.",
            "percentunit",
            f"rate(process_cpu_seconds_total{TARGETS}[$__rate_interval])",
        ),
        _by_instance(
            "Memory",
            "Resident, without the process that talks to the schedd.",
            "bytes",
            f"process_resident_memory_bytes{TARGETS}",
        ),
        listing(
            "Versions",
            "What each submit host runs, and for how long it has.",
            "s",
            rows(
                f"max by (instance, version) ({metric('build_info')})"
                f" * on (instance) group_left () (time() - process_start_time_seconds{TARGETS})"
            ),
            {"instance": "Submit host", "version": "Version", "Value": "Up for"},
        ),
    ]
