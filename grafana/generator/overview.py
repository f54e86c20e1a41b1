"""The pool across its submit hosts."""

from grafana.generator.layout import dashboard
from grafana.generator.panels import graph, number
from grafana.generator.prometheus import metric, now, over_time, quantiles, rate, variables


def build():
    description = "Queues, endings and waiting across submit hosts."
    sections = {"Now": [_headline()], "Queue": [_queue()], "Attempts": [_endings(), _distributions()]}
    return dashboard("overview", "pool overview", description, variables(), sections)


def _jobs(state):
    return metric("jobs", f'state="{state}"')


def _headline():
    runaways = metric("jobs_over_limit", 'kind="runaway"')
    black_holes = metric("suspect_host_failures", 'verdict="black_hole"')
    return [
        number("Running", "Jobs on an execute host.", "short", now(f"sum({_jobs('running')})")),
        number("Idle", "Jobs that wait for a slot.", "short", now(f"sum({_jobs('idle')})")),
        number("Held", "Jobs that wait to be released.", "short", now(f"sum({_jobs('held')})")),
        number(
            "Oldest attempt",
            "The age of the oldest running attempt, across reschedulings and without the scheduler universe.",
            "s",
            now(f"time() - min({metric('oldest_running_attempt_start_time_seconds')})"),
        ),
        number(
            "Runaways",
            "Jobs past a limit on their run time. A job counts once for each such rule.",
            "short",
            now(f"sum({runaways})"),
            bad_from=1,
        ),
        number(
            "Black holes",
            "Hosts where jobs fail fast that succeed elsewhere, each counted once.",
            "short",
            now(f"count(count by (host) ({black_holes}))"),
            bad_from=1,
        ),
    ]


def _queue():
    return [
        graph(
            "Jobs by state",
            "All jobs in the chosen queues.",
            "short",
            over_time(f"sum by (state) ({metric('jobs')})", "{{state}}"),
            stacked=True,
        ),
        *(
            graph(
                f"{state.title()} jobs by submit host",
                f"Where the {state} jobs were submitted.",
                "short",
                over_time(f"sum by (instance) ({_jobs(state)})", "{{instance}}"),
                stacked=True,
            )
            for state in ("running", "idle", "held")
        ),
    ]


def _a_minute(name, labels, legend, *matchers):
    return over_time(f"60 * sum by ({labels}) ({rate(name, *matchers)})", legend)


def _endings():
    return [
        graph(
            "Attempts ended a minute, by outcome",
            "How attempts ended. If the job itself exited, its result comes first.",
            "short",
            _a_minute("attempts_total", "result, outcome", "{{result}} ({{outcome}})", 'result!=""'),
            _a_minute("attempts_total", "outcome", "{{outcome}}", 'result=""', 'outcome!="completed"'),
            _a_minute(
                "attempts_total",
                "outcome",
                "result unknown ({{outcome}})",
                'result=""',
                'outcome="completed"',
            ),
            stacked=True,
        ),
        graph(
            "Attempts ended a minute, by cause",
            "Who ended them. The cause `job` covers successes and failures, and `pool` covers reschedulings.",
            "short",
            _a_minute("attempts_total", "cause", "{{cause}}"),
            stacked=True,
        ),
        graph(
            "Results reversed a minute",
            "DAG nodes whose POST script ended so late that the other panels have the opposite result.",
            "short",
            _a_minute("late_verdicts_total", "result", "{{result}} after all"),
        ),
    ]


def _distributions():
    estimate = "Estimated from histogram buckets."
    return [
        graph(
            "Queue wait",
            f"Time idle before each attempt, counted when the attempt ends. {estimate}",
            "s",
            *quantiles("queue_wait_seconds"),
        ),
        graph(
            "Attempt length",
            f"Wall time of the attempts that ended. {estimate}",
            "s",
            *quantiles("attempt_duration_seconds"),
        ),
        graph(
            "Attempts per job",
            "The mean over the jobs that left the queue. 1 means that nothing restarted. "
            "A rescheduling after a checkpoint is no restart.",
            "short",
            over_time(f"sum({rate('job_attempts_sum')}) / sum({rate('job_attempts_count')})", "mean"),
        ),
    ]
