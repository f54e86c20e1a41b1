-- Every script must bear being run again: that is how a dropped table, index or view comes back.

CREATE TABLE IF NOT EXISTS ledger_format (version integer PRIMARY KEY);

CREATE TABLE IF NOT EXISTS ledgers (
    ledger_id uuid PRIMARY KEY,
    host text NOT NULL,
    seen_at timestamptz NOT NULL DEFAULT now(),
    mark text,  -- of the last batch; a ledger that expects another sends everything again
    holds_jobs boolean NOT NULL DEFAULT false
);

CREATE TABLE IF NOT EXISTS ledger_jobs (
    ledger_id uuid, job_key text, schedd text, job_id text, global_job_id text, owner text, universe text,
    dag_node text, submitted_at timestamptz, ended_at timestamptz, state text, attempts bigint, starts bigint,
    hosts jsonb, wall_seconds bigint, kept_seconds bigint, lost_seconds bigint, checkpoints bigint,
    exit_code bigint, attributes jsonb, reason text, inferred jsonb,
    counted_to bigint,  -- the epoch up to which wall_seconds counts a running attempt that is followed
    PRIMARY KEY (ledger_id, job_key)
);
CREATE INDEX IF NOT EXISTS ledger_jobs_by_id ON ledger_jobs (job_id);
CREATE INDEX IF NOT EXISTS ledger_jobs_by_cluster ON ledger_jobs (split_part(job_id, '.', 1));
-- These two hold hashes, so no value is too long for them.
CREATE INDEX IF NOT EXISTS ledger_jobs_by_global_id ON ledger_jobs USING hash (global_job_id);
CREATE INDEX IF NOT EXISTS ledger_jobs_by_attribute ON ledger_jobs USING gin (attributes jsonb_path_ops);

CREATE TABLE IF NOT EXISTS ledger_attempts (
    ledger_id uuid, attempt_key text, job_key text, schedd text, job_id text, global_job_id text, owner text,
    attempt bigint, host text, hosts jsonb, address text, slot text, executed boolean, opened_at timestamptz,
    started_at timestamptz, ended_at timestamptz, outcome text, cause text, reason text, reason_code bigint,
    reason_subcode bigint, exit_code bigint, exit_signal bigint, wall_seconds bigint, suspended_seconds bigint,
    cpu_seconds bigint, kept_seconds bigint, lost_seconds bigint, checkpoints bigint,
    last_checkpoint_at timestamptz, cpus double precision, gpus double precision, peak_memory_mb bigint,
    machine jsonb, inferred jsonb, counted_to bigint, suspended boolean,
    PRIMARY KEY (ledger_id, job_key, attempt)
);
CREATE INDEX IF NOT EXISTS ledger_attempts_by_time ON ledger_attempts (ended_at);

CREATE TABLE IF NOT EXISTS ledger_checkpoints (
    ledger_id uuid, attempt_key text, job_key text, taken_at timestamptz, evidence text, ordinal bigint,
    PRIMARY KEY (ledger_id, job_key, ordinal)
);

-- A ledger that is restored from a backup gives out action ids again, hence the time in the key.
CREATE TABLE IF NOT EXISTS ledger_actions (
    ledger_id uuid, action_id bigint, job_key text, attempt_key text, schedd text, job_id text,
    global_job_id text, owner text, rule text, action text, state text, explanation text,
    decided_at timestamptz, finished_at timestamptz, detail text, guard text,
    PRIMARY KEY (ledger_id, action_id, decided_at)
);
CREATE INDEX IF NOT EXISTS ledger_actions_by_job ON ledger_actions (ledger_id, job_key);

CREATE OR REPLACE FUNCTION ledger_emptied() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('DELETE FROM %I.ledger_format', TG_TABLE_SCHEMA);
    RETURN NULL;
END $$;

DO $$
DECLARE name text;
BEGIN
    FOREACH name IN ARRAY ARRAY['ledger_jobs', 'ledger_attempts', 'ledger_checkpoints', 'ledger_actions'] LOOP
        EXECUTE format('DROP TRIGGER IF EXISTS emptied ON %I', name);
        EXECUTE format('CREATE TRIGGER emptied AFTER TRUNCATE ON %I EXECUTE FUNCTION ledger_emptied()', name);
    END LOOP;
END $$;

-- As in the ledger itself, a running attempt counts up to now only while its daemon is heard from.
CREATE OR REPLACE FUNCTION ledger_unlogged(counted_to bigint, seen_at timestamptz) RETURNS bigint
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN seen_at > now() - interval '60 seconds'
        THEN greatest(0, floor(extract(epoch FROM now()))::bigint - counted_to) ELSE 0 END
$$;

CREATE OR REPLACE VIEW jobs AS
SELECT
    job_key, schedd, job_id, global_job_id, owner, universe, dag_node, submitted_at, ended_at, state, attempts,
    starts, hosts, wall_seconds + ledger_unlogged(counted_to, seen_at) AS wall_seconds, kept_seconds,
    lost_seconds, checkpoints, exit_code, attributes, reason, inferred, ledger_id, ledgers.host AS ledger_host
FROM ledger_jobs LEFT JOIN ledgers USING (ledger_id);

CREATE OR REPLACE VIEW attempts AS
SELECT
    attempt_key, job_key, schedd, job_id, global_job_id, owner, attempt, a.host, hosts, address, slot, executed,
    opened_at, started_at, ended_at, outcome, cause, reason, reason_code, reason_subcode, exit_code, exit_signal,
    wall_seconds + ledger_unlogged(counted_to, seen_at) AS wall_seconds,
    suspended_seconds + CASE WHEN suspended THEN ledger_unlogged(counted_to, seen_at) ELSE 0 END
        AS suspended_seconds,
    cpu_seconds, kept_seconds, lost_seconds, checkpoints, last_checkpoint_at, cpus, gpus, peak_memory_mb,
    machine, inferred, ledger_id, ledgers.host AS ledger_host
FROM ledger_attempts AS a LEFT JOIN ledgers USING (ledger_id);

CREATE OR REPLACE VIEW checkpoints AS
SELECT attempt_key, job_key, taken_at, evidence, ledger_id, ledgers.host AS ledger_host
FROM ledger_checkpoints LEFT JOIN ledgers USING (ledger_id);

CREATE OR REPLACE VIEW actions AS
SELECT
    action_id, job_key, attempt_key, schedd, job_id, global_job_id, owner, rule, action, state, explanation,
    decided_at, finished_at, detail, guard, ledger_id, ledgers.host AS ledger_host
FROM ledger_actions LEFT JOIN ledgers USING (ledger_id);
