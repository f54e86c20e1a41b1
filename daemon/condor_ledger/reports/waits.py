"""When jobs waited for a slot, as SQL on the aliases `job` and `attempt`."""

NEEDS_A_SLOT = "coalesce(job.universe, '') NOT IN ('scheduler', 'local', 'grid')"
# An attempt whose beginning the log lacks was opened long after its wait had ended.
ENDS_A_WAIT = """(attempt.started_at IS NOT NULL OR attempt.executed IS 0)
    AND (attempt.host IS NOT NULL OR attempt.outcome != 'completed')"""


def idle_since(attempt_before: str, until: str) -> str:
    """The latest of submission, the end of the attempt before and a release; null if the log lacks it."""
    return f"""max(
        CASE WHEN {attempt_before} = 0 THEN job.submitted_at ELSE (
            SELECT earlier.ended_at FROM attempt_records AS earlier
            WHERE earlier.job_key = job.job_key AND earlier.attempt = {attempt_before}
        ) END,
        CASE WHEN job.hold_list IS NULL THEN 0 ELSE (
            SELECT coalesce(max(json_extract(hold.value, '$[1]')), 0) FROM json_each(job.hold_list) AS hold
            WHERE json_extract(hold.value, '$[1]') <= {until}
        ) END
    )"""


WAIT_BEGAN = idle_since("attempt.attempt - 1", "attempt.opened_at")
