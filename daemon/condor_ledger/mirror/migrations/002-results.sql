-- Results, requests, usage and waits. No row is rewritten, so this takes a moment however large the mirror is.
-- The views are replaced in place, which keeps grants and users' own views, and so new columns come last.

ALTER TABLE ledger_jobs
    ADD COLUMN IF NOT EXISTS format integer,  -- of the ledger that sent the row; null for format 1
    ADD COLUMN IF NOT EXISTS result text,
    ADD COLUMN IF NOT EXISTS exit_signal bigint,
    ADD COLUMN IF NOT EXISTS post_script_exit_code bigint,
    ADD COLUMN IF NOT EXISTS missing_attempts bigint,
    ADD COLUMN IF NOT EXISTS batch_name text,
    ADD COLUMN IF NOT EXISTS dag_job_id text;

ALTER TABLE ledger_attempts
    ADD COLUMN IF NOT EXISTS format integer,
    ADD COLUMN IF NOT EXISTS result text,
    ADD COLUMN IF NOT EXISTS request_cpus double precision,
    ADD COLUMN IF NOT EXISTS request_gpus double precision,
    ADD COLUMN IF NOT EXISTS request_memory_mb bigint,
    ADD COLUMN IF NOT EXISTS request_disk_mb bigint,
    ADD COLUMN IF NOT EXISTS disk_mb bigint,
    ADD COLUMN IF NOT EXISTS gpu_usage double precision,
    ADD COLUMN IF NOT EXISTS bytes_sent bigint,
    ADD COLUMN IF NOT EXISTS bytes_received bigint,
    ADD COLUMN IF NOT EXISTS site text,
    ADD COLUMN IF NOT EXISTS waited_seconds bigint;

-- A row of format 1 stays until its ledger sends the job again, which is never if it was pruned there.
-- Its result and kept time are worked out from the exit code, and `inferred` names what is in doubt.
CREATE OR REPLACE VIEW attempts AS
SELECT
    attempt_key, job_key, schedd, job_id, global_job_id, owner, attempt, a.host, hosts, address, slot, executed,
    opened_at, started_at, ended_at, outcome, cause, reason, reason_code, reason_subcode, exit_code, exit_signal,
    wall_seconds + ledger_unlogged(counted_to, seen_at) AS wall_seconds,
    suspended_seconds + CASE WHEN suspended THEN ledger_unlogged(counted_to, seen_at) ELSE 0 END
        AS suspended_seconds,
    cpu_seconds, coalesce(by_exit.kept, kept_seconds) AS kept_seconds,
    coalesce(wall_seconds - by_exit.kept, lost_seconds) AS lost_seconds,
    checkpoints, last_checkpoint_at, cpus, gpus, peak_memory_mb, machine,
    CASE WHEN guess.result IS NOT NULL THEN inferred || '["result"]'
        WHEN format IS NULL AND cause IS NOT NULL AND NOT inferred ? 'cause' THEN inferred || '["cause"]'
        ELSE inferred END AS inferred,
    ledger_id, ledgers.host AS ledger_host,
    coalesce(guess.result, a.result) AS result, request_cpus, request_gpus, request_memory_mb, request_disk_mb,
    disk_mb, gpu_usage, bytes_sent, bytes_received, site, waited_seconds
FROM ledger_attempts AS a LEFT JOIN ledgers USING (ledger_id),
    LATERAL (
        SELECT CASE WHEN format IS NOT NULL THEN NULL WHEN exit_code = 0 THEN 'succeeded'
            WHEN coalesce(exit_code, exit_signal) IS NOT NULL THEN 'failed' END AS result
    ) AS guess,
    LATERAL (
        SELECT CASE WHEN guess.result = 'succeeded' THEN wall_seconds
            WHEN guess.result = 'failed' AND wall_seconds IS NOT NULL
            THEN least(wall_seconds, greatest(0, extract(epoch FROM last_checkpoint_at - started_at)::bigint))
        END AS kept
    ) AS by_exit;

CREATE OR REPLACE VIEW jobs AS
SELECT
    job_key, schedd, job_id, global_job_id, owner, universe, dag_node, submitted_at, ended_at, state, attempts,
    starts, hosts, wall_seconds + ledger_unlogged(counted_to, seen_at) AS wall_seconds,
    coalesce(by_exit.kept, kept_seconds) AS kept_seconds, coalesce(by_exit.lost, lost_seconds) AS lost_seconds,
    checkpoints, exit_code, attributes, reason,
    CASE WHEN by_exit.result IS NULL THEN inferred ELSE inferred || '["result"]' END AS inferred,
    ledger_id, ledgers.host AS ledger_host, coalesce(by_exit.result, job.result) AS result,
    coalesce(by_exit.signal, exit_signal) AS exit_signal, post_script_exit_code, missing_attempts, batch_name,
    dag_job_id
FROM ledger_jobs AS job LEFT JOIN ledgers USING (ledger_id) LEFT JOIN LATERAL (
    SELECT sum(a.kept_seconds)::bigint AS kept, sum(a.lost_seconds)::bigint AS lost,
        max(a.result) FILTER (WHERE a.attempt = job.attempts AND job.state = 'completed') AS result,
        max(a.exit_signal) FILTER (WHERE a.attempt = job.attempts AND job.state = 'completed') AS signal
    FROM attempts AS a WHERE job.format IS NULL AND a.ledger_id = job.ledger_id AND a.job_key = job.job_key
) AS by_exit ON true;
