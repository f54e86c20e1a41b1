"""A summary in plain words, for the terminal and the pages. The result may hold users' text, unescaped."""

from collections.abc import Iterator, Mapping

from condor_ledger.durations import format_duration
from condor_ledger.record.model import LEFT_QUEUE, Result, State
from condor_ledger.reports import wording
from condor_ledger.reports.summary import Summary
from condor_ledger.reports.summary_figures import Advice, Spread
from condor_ledger.reports.summary_problems import Problem
from condor_ledger.reports.summary_usage import Straggler
from condor_ledger.text import counted, figure, first_few, percentage

_MOST_HOSTS = 3
_KINDS = {"cluster": "Cluster", "job": "Job", "batch": "Batch", "dag": "DAG", "node": "DAG node"}


def title(summary: Summary) -> str:
    if summary.name is None:
        return "Jobs"
    is_named = summary.kind == "cluster" and len(summary.batch_names) == 1
    return f"{_KINDS[summary.kind]} {summary.name}" + (f" ({summary.batch_names[0]})" if is_named else "")


def whose(summary: Summary) -> str:
    owners = f" of {first_few(summary.owners, 2)}" if summary.owners else ""
    return owners + (f" on {first_few(summary.schedds, 2)}" if summary.schedds else "")


def verdict(summary: Summary) -> tuple[str, str]:
    """The state or result that gives it its colour, and the words."""
    if summary.dag is not None and summary.done and summary.dag.result:
        return summary.dag.result, f"done, and {summary.dag.result}"
    if summary.dag is not None and any(run.state == State.HELD for run in summary.dag.runs):
        return "held", "not done, and DAGMan's own job is held"
    if summary.is_filtered:
        return "filtered", "only the jobs that pass the filters"
    if summary.done is None:
        return "unknown", "not known to be done"
    if not summary.done:
        left = sum(jobs for state, jobs in summary.states.items() if state not in LEFT_QUEUE)
        is_stuck = left and left == summary.states.get(State.HELD)
        return ("held", "not done, and all that is left is held") if is_stuck else ("running", "not done")
    others = summary.jobs - summary.results.get(Result.SUCCEEDED, 0)
    if not others:
        return Result.SUCCEEDED, "done, and succeeded" if summary.jobs == 1 else "done, and all succeeded"
    return (
        Result.FAILED,
        "done, but did not succeed" if summary.jobs == 1 else f"done, but {others:,} did not succeed",
    )


def tally(summary: Summary) -> dict[str, int]:
    """Each job once: by its result if it has one, and else by its state."""
    counts = {result: summary.results.get(result, 0) for result in Result} | summary.states
    completed = counts.pop(State.COMPLETED, 0)
    # With leave_in_queue a job is removed after it has completed.
    removed_later = max(0, sum(summary.results.values()) - completed)
    counts[State.REMOVED] = counts.get(State.REMOVED, 0) - removed_later
    counts["exited"] = completed - sum(summary.results.values())
    return {word: jobs for word, jobs in counts.items() if jobs > 0}


def problem_words(problem: Problem) -> str:
    """What follows the count and the kind."""
    how = _exit_words(problem.exit_code, problem.exit_signal)
    if (script := problem.post_script_exit_code) is not None:
        return f"the POST script {wording.script_words(script)}"
    if problem.kind == "gone":
        return "no last event is logged"
    if problem.kind == "failed" or not problem.reason:
        return how or problem.reason or "no reason is logged"
    words = f"{how}: {problem.reason}" if how else problem.reason
    return f"while held: {words}" if problem.was_held else words


def _exit_words(code: int | None, signal: int | None) -> str | None:
    if signal is not None:
        return wording.signal_words(signal)
    return None if code is None else f"exit code {code}"


def stderr_label(problem: Problem) -> str:
    return "stderr" if problem.jobs == 1 else f"stderr of {problem.stderr_job_id}"


def hosts_words(problem: Problem, short: Mapping[str, str]) -> str | None:
    if len(problem.hosts) == 1 and problem.jobs == sum(problem.hosts.values()):
        return ("all on " if problem.jobs > 1 else "on ") + short[next(iter(problem.hosts))]
    named = [f"{short[host]} ({jobs:,})" for host, jobs in list(problem.hosts.items())[:_MOST_HOSTS]]
    more = len(problem.hosts) - len(named)
    return (
        "on " + ", ".join(named) + (f" and {counted(more, 'more host')}" if more else "") if named else None
    )


def straggler_words(job: Straggler) -> str:
    verb = "took" if job.state == State.COMPLETED else "has run"
    where = f" on {job.host}" if job.host else ""
    usual = format_duration(job.sibling_seconds)
    siblings = f"half of its {job.siblings:,} siblings took {usual} or less"
    return f"{verb} {format_duration(job.run_seconds)}{where}; {siblings}"


def errors_words(summary: Summary) -> str | None:
    if not (errors := sum(summary.errors_at.values())):
        return None
    places = [f"{place or 'unknown'} ({attempts:,})" for place, attempts in summary.errors_at.items()]
    return f"{counted(errors, 'attempt')} failed to start or broke down: {first_few(places, _MOST_HOSTS)}"


def megabytes(amount: float) -> str:
    return f"{amount:,.0f} MB"


def spreads(summary: Summary) -> Iterator[tuple[str, Spread, list[str]]]:
    """Each with its least, median, 95th percentile and most, written out."""
    for name, spread, written in (
        ("Run time", summary.run_seconds, format_duration),
        ("Peak memory", summary.peak_memory_mb, megabytes),
    ):
        if spread:
            yield (
                name,
                spread,
                [written(each) for each in (spread.least, spread.median, spread.p95, spread.most)],
            )


def core_hours_words(summary: Summary) -> str:
    kept, lost = summary.kept_core_hours, summary.lost_core_hours
    bound, decimals = "at least " * summary.at_least, 0 if kept + lost >= 100 else 2
    share = f" ({percentage(lost / (kept + lost))})" if lost else ""
    kept_hours, lost_hours = (figure(hours, decimals, summary.at_least) for hours in (kept, lost))
    return f"{bound}{kept_hours} kept, {bound * bool(lost)}{lost_hours} lost{share}"


def advice_words(advice: Advice) -> str:
    """Why the line is what it is, as a comment for the submit file."""
    jobs, asked = counted(advice.jobs, "job"), advice.requested
    if advice.command == "request_gpus":
        idle = advice.jobs - advice.would_not_fit
        return f"{idle:,} of {jobs} left the GPU idle; if they can run without one:"
    if advice.command == "request_cpus":
        used = f"up to {figure(advice.most_used, 2)}" + (
            f" of {counted(asked, 'core')}" if asked else " cores"
        )
    else:
        used = f"up to {megabytes(advice.most_used)}" + (f" of {megabytes(asked)}" if asked else "")
    unfit = f"{advice.would_not_fit:,} would not have fitted" if advice.would_not_fit else ""
    killed = f"{advice.killed:,} were killed, and may need more yet" if advice.killed else ""
    return "; ".join(
        [f"{jobs} used {used}", *filter(None, [unfit, killed])]
        + ["this would fit all"] * (not unfit and not killed)
    )
