-- Results, requests, usage and waits. New columns come last in the public views, so positions stay as they were.

ALTER TABLE job_records ADD COLUMN result TEXT;
ALTER TABLE job_records ADD COLUMN exit_signal INTEGER;
ALTER TABLE job_records ADD COLUMN post_script_exit_code INTEGER;
-- The transfers of common files that the job prompted, as in the view common_transfer_rows.
ALTER TABLE job_records ADD COLUMN common_transfers TEXT;
-- The wait that no attempt has ended, as [[from, to or null], ...].
ALTER TABLE job_records ADD COLUMN idle_spans TEXT;
-- Its submission, or its release if it was submitted on hold.
ALTER TABLE job_records ADD COLUMN first_idle_at INTEGER;
ALTER TABLE job_records ADD COLUMN missing_attempts INTEGER;
ALTER TABLE job_records ADD COLUMN batch_name TEXT;
ALTER TABLE job_records ADD COLUMN dag_job_id TEXT;
CREATE INDEX jobs_by_batch ON job_records (batch_name) WHERE batch_name IS NOT NULL;
CREATE INDEX jobs_by_dag ON job_records (dag_job_id) WHERE dag_job_id IS NOT NULL;
-- No log has its submit event, so submitted_at is from its ad.
ALTER TABLE job_records ADD COLUMN submitted_by_ad INTEGER NOT NULL DEFAULT 0;
CREATE INDEX jobs_with_common_transfers ON job_records (cluster) WHERE common_transfers IS NOT NULL;

ALTER TABLE attempt_records ADD COLUMN result TEXT;
ALTER TABLE attempt_records ADD COLUMN request_cpus NUMERIC;
ALTER TABLE attempt_records ADD COLUMN request_gpus NUMERIC;
ALTER TABLE attempt_records ADD COLUMN request_memory_mb INTEGER;
ALTER TABLE attempt_records ADD COLUMN request_disk_mb INTEGER;
ALTER TABLE attempt_records ADD COLUMN disk_mb INTEGER;
ALTER TABLE attempt_records ADD COLUMN gpu_usage NUMERIC;
ALTER TABLE attempt_records ADD COLUMN bytes_sent INTEGER;
ALTER TABLE attempt_records ADD COLUMN bytes_received INTEGER;
ALTER TABLE attempt_records ADD COLUMN site TEXT;
ALTER TABLE attempt_records ADD COLUMN waited_seconds INTEGER;
-- When it waited, as [[from, to], ...]. Null unless a hold interrupted the wait.
ALTER TABLE attempt_records ADD COLUMN idle_spans TEXT;

CREATE INDEX attempts_unsettled ON attempt_records (ended_at) WHERE NOT settled AND ended_at IS NOT NULL;

DROP VIEW attempts;
DROP VIEW jobs;
DROP VIEW attempt_rows;
DROP VIEW job_rows;

-- Logs say nothing while a job runs or waits, so silence alone proves neither that it goes on nor that it
-- has ended. This view decides for every reader. A job in the queue is presumed to go on (presumed_until):
--   - for a day after the schedd last confirmed it;
--   - for 14 days after its own last event in a followed user log, or after any event in a followed global
--     log. That does not hold for a log that was already a day old when it was first followed, nor for a
--     file of another time, in which the id is another job's.
-- It is_current while that lasts and a daemon was seen within a minute; only then does its running attempt
-- count up to now. It is_silent if it is not current and its last event is over a day old.
CREATE VIEW job_rows AS
SELECT
    job_key, shown AS schedd, cluster || '.' || proc AS job_id, global_job_id, owner, universe, dag_node,
    submitted_at, ended_at, state, attempts, starts, hosts,
    wall_seconds + unlogged_seconds AS wall_seconds, kept_seconds, lost_seconds, checkpoints, exit_code,
    coalesce(attributes, '{}') AS attributes, reason, reason_code, reason_subcode, state_since, hold_list,
    coalesce(inferred, '[]') AS inferred, cluster, proc, first_seen_at, last_seen_at, trusted,
    presumed_until, is_current,
    ended_at IS NULL AND NOT is_current AND last_seen_at < strftime('%s', 'now') - 86400 AS is_silent,
    unlogged_seconds, job_number, result, exit_signal, post_script_exit_code, idle_spans, first_idle_at,
    missing_attempts, submitted_by_ad, batch_name, dag_job_id
FROM (
    SELECT *,
        CASE WHEN running_as_of IS NOT NULL AND is_current
        THEN max(0, strftime('%s', 'now') - running_as_of) ELSE 0 END AS unlogged_seconds
    FROM (
        SELECT *,
            CASE WHEN (SELECT value FROM meta WHERE name = 'daemon_seen_at') > strftime('%s', 'now') - 60
            THEN presumed_until > strftime('%s', 'now') + 0 ELSE 0 END AS is_current
        FROM (
            SELECT job.*, schedds.shown,
                CASE WHEN job.ended_at IS NOT NULL THEN 0 ELSE max(
                    CASE WHEN queued_at IS NULL THEN 0
                    ELSE coalesce((SELECT value + 86400 FROM meta WHERE name = 'queue_seen_at'), 0) END,
                    coalesce((
                        SELECT max(CASE WHEN its.is_global THEN newest.last_at ELSE job.last_seen_at END)
                        FROM files AS its JOIN files AS newest ON newest.log = its.log
                        WHERE its.file_id IN (SELECT file_id FROM event_runs WHERE job_number = job.job_number)
                            AND coalesce(its.first_at, 0) <= job.last_seen_at + 86400
                            AND its.last_at >= job.first_seen_at - 86400
                            AND newest.last_at >= its.followed_since - 86400
                    ) + 14 * 86400, 0)
                ) END AS presumed_until
            FROM job_records AS job LEFT JOIN schedds USING (schedd_id)
        )
    )
);

CREATE VIEW attempt_rows AS
SELECT
    a.job_key || '-' || tag AS attempt_key, a.job_key, schedd, job_id, global_job_id, owner, attempt, host,
    coalesce(node_hosts, CASE WHEN host IS NULL THEN '[]' ELSE json_array(host) END) AS hosts,
    address, slot, executed, opened_at, started_at, a.ended_at, outcome, cause, a.reason, a.reason_code,
    a.reason_subcode, a.exit_code, a.exit_signal,
    a.wall_seconds + CASE WHEN outcome = 'running' THEN unlogged_seconds ELSE 0 END AS wall_seconds,
    suspended_seconds + CASE WHEN outcome = 'running' AND state = 'suspended' THEN unlogged_seconds ELSE 0 END
        AS suspended_seconds,
    cpu_seconds, a.kept_seconds,
    CASE WHEN outcome = 'running' THEN 0 * a.wall_seconds ELSE a.wall_seconds - a.kept_seconds END
        AS lost_seconds,
    a.checkpoints, last_checkpoint_at, cpus, gpus, peak_memory_mb, coalesce(machine, '{}') AS machine,
    coalesce(a.inferred, '[]') AS inferred, cluster, proc, a.last_seen_at, suspensions, checkpoint_list,
    claim, a.trusted, a.result, request_cpus, request_gpus, request_memory_mb, request_disk_mb, disk_mb, gpu_usage,
    bytes_sent, bytes_received, site, waited_seconds
FROM attempt_records AS a JOIN job_rows USING (job_key);

-- A hold has a sixth item, true, if nothing tells when before its end it was released.
DROP VIEW hold_rows;
CREATE VIEW hold_rows AS
SELECT
    job_key, item.key + 1 AS hold, json_extract(item.value, '$[0]') AS held_at,
    json_extract(item.value, '$[1]') AS ended_at,
    CASE json_type(item.value, '$[2]')
        WHEN 'integer' THEN json_extract(hold_list, '$[' || json_extract(item.value, '$[2]') || '][2]')
        ELSE json_extract(item.value, '$[2]')
    END AS reason,
    json_extract(item.value, '$[3]') AS reason_code, json_extract(item.value, '$[4]') AS reason_subcode,
    CASE WHEN json_extract(item.value, '$[5]') THEN '["ended_at"]' ELSE '[]' END AS inferred
FROM job_records, json_each(hold_list) AS item
WHERE hold_list IS NOT NULL;

CREATE VIEW common_transfer_rows AS
SELECT
    job_key, schedd_id, cluster, cluster || '.' || proc AS job_id, owner, trusted,
    json_extract(item.value, '$[0]') AS started_at, json_extract(item.value, '$[1]') AS ended_at,
    json_extract(item.value, '$[2]') AS host, json_extract(item.value, '$[3]') AS result,
    json_extract(item.value, '$[4]') AS cause, json_extract(item.value, '$[5]') AS reason,
    json_extract(item.value, '$[6]') AS reason_code, json_extract(item.value, '$[7]') AS reason_subcode
FROM job_records INDEXED BY jobs_with_common_transfers, json_each(common_transfers) AS item
WHERE common_transfers IS NOT NULL;

CREATE VIEW jobs AS
SELECT
    job_key, schedd, job_id, global_job_id, owner, universe, dag_node,
    strftime('%Y-%m-%dT%H:%M:%SZ', submitted_at, 'unixepoch') AS submitted_at,
    strftime('%Y-%m-%dT%H:%M:%SZ', ended_at, 'unixepoch') AS ended_at,
    state, attempts, starts, hosts, wall_seconds, kept_seconds, lost_seconds, checkpoints, exit_code,
    attributes, reason, inferred, result, exit_signal, post_script_exit_code, missing_attempts, batch_name,
    dag_job_id
FROM job_rows;

CREATE VIEW attempts AS
SELECT
    attempt_key, job_key, schedd, job_id, global_job_id, owner, attempt, host, hosts, address, slot, executed,
    strftime('%Y-%m-%dT%H:%M:%SZ', opened_at, 'unixepoch') AS opened_at,
    strftime('%Y-%m-%dT%H:%M:%SZ', started_at, 'unixepoch') AS started_at,
    strftime('%Y-%m-%dT%H:%M:%SZ', ended_at, 'unixepoch') AS ended_at,
    outcome, cause, reason, reason_code, reason_subcode, exit_code, exit_signal, wall_seconds,
    suspended_seconds, cpu_seconds, kept_seconds, lost_seconds, checkpoints,
    strftime('%Y-%m-%dT%H:%M:%SZ', last_checkpoint_at, 'unixepoch') AS last_checkpoint_at,
    cpus, gpus, peak_memory_mb, machine, inferred,
    result, request_cpus, request_gpus, request_memory_mb, request_disk_mb, disk_mb, gpu_usage,
    bytes_sent, bytes_received, site, waited_seconds
FROM attempt_rows;

-- What is known of a file's local stamps, as msgpack. Null if its zone and year were not guessed.
ALTER TABLE files ADD COLUMN clock BLOB;

-- Whether it was read while not every account could read it. The upgrade looks at the files.
ALTER TABLE files ADD COLUMN private INTEGER NOT NULL DEFAULT 0;

-- For a history file: whose it is, and whether it has held epoch ads and final ones.
ALTER TABLE files ADD COLUMN history_of TEXT;
ALTER TABLE files ADD COLUMN has_epoch_ads INTEGER NOT NULL DEFAULT 0;
ALTER TABLE files ADD COLUMN has_final_ads INTEGER NOT NULL DEFAULT 0;

-- Checksums, which store/event_chunks.py explains. The upgrade fills them in.
ALTER TABLE event_runs ADD COLUMN checksum INTEGER;
ALTER TABLE files ADD COLUMN checksum INTEGER;
CREATE TABLE event_totals (job_number INTEGER PRIMARY KEY, total INTEGER NOT NULL);

-- Job ids that are set aside, as their stored events fail their checksums.
CREATE TABLE damaged_jobs (job_number INTEGER PRIMARY KEY);

-- The jobs that the daemon sees past a rule's limit. It fills this anew at each start.
-- After job_key, the columns are the fields of Violation and of Outlook in rules/decisions.py.
DROP TABLE over_limit;
CREATE TABLE over_limit (
    job_key TEXT NOT NULL,
    rule TEXT NOT NULL,
    episode TEXT NOT NULL,
    since INTEGER NOT NULL,
    sentence TEXT NOT NULL,
    clock TEXT,
    limit_seconds REAL NOT NULL,
    read_at REAL NOT NULL,
    seconds REAL NOT NULL,
    rate REAL NOT NULL,
    action TEXT NOT NULL,
    mode TEXT NOT NULL,
    detail TEXT,
    PRIMARY KEY (job_key, rule)
) WITHOUT ROWID;

-- Hosts that this schedd's jobs are kept off, or lately were. See Quarantine in rules/quarantine.py.
CREATE TABLE quarantines (
    host TEXT PRIMARY KEY,
    stage TEXT NOT NULL,
    enforced INTEGER NOT NULL,
    closures INTEGER NOT NULL,
    since INTEGER NOT NULL,
    probe_at INTEGER NOT NULL,
    ends_at INTEGER NOT NULL,
    explanation TEXT NOT NULL,
    job_key TEXT NOT NULL,
    open_since INTEGER NOT NULL,
    detail TEXT,
    untold TEXT
) WITHOUT ROWID;

CREATE INDEX jobs_ever_held ON job_records (ended_at) WHERE hold_list IS NOT NULL OR state = 'held';

-- A stamp for each hour in which attempts ended. It changes in the commit that changes one of those attempts,
-- or a column of its job that reports/hourly.py names, so sums that were made under a stamp hold while it
-- does. It is random, so that no restored or new database takes another's sums for its own.
CREATE TABLE hour_stamps (hour INTEGER PRIMARY KEY, stamp INTEGER NOT NULL);
INSERT INTO hour_stamps SELECT ended_at / 3600, random() FROM attempt_records WHERE ended_at NOT NULL GROUP BY 1;

-- A row that INSERT OR REPLACE takes out fires no trigger of its own.
CREATE TRIGGER stamp_attempt_written BEFORE INSERT ON attempt_records BEGIN
    UPDATE hour_stamps SET stamp = random() WHERE hour = (
        SELECT ended_at / 3600 FROM attempt_records WHERE job_key = NEW.job_key AND attempt = NEW.attempt
    );
    INSERT INTO hour_stamps SELECT NEW.ended_at / 3600, random() WHERE NEW.ended_at NOT NULL
    ON CONFLICT (hour) DO UPDATE SET stamp = excluded.stamp;
END;
CREATE TRIGGER stamp_attempt_updated AFTER UPDATE ON attempt_records BEGIN
    UPDATE hour_stamps SET stamp = random() WHERE hour = OLD.ended_at / 3600;
    INSERT INTO hour_stamps SELECT NEW.ended_at / 3600, random() WHERE NEW.ended_at NOT NULL
    ON CONFLICT (hour) DO UPDATE SET stamp = excluded.stamp;
END;
CREATE TRIGGER stamp_attempt_deleted AFTER DELETE ON attempt_records BEGIN
    UPDATE hour_stamps SET stamp = random() WHERE hour = OLD.ended_at / 3600;
END;
CREATE TRIGGER stamp_job_written BEFORE INSERT ON job_records
WHEN EXISTS (SELECT 1 FROM attempt_records WHERE job_key = NEW.job_key) AND NOT EXISTS (
    SELECT 1 FROM job_records WHERE job_key = NEW.job_key
        AND (owner, universe, inferred, attributes, dag_node, batch_name, dag_job_id, schedd_id)
        IS (NEW.owner, NEW.universe, NEW.inferred, NEW.attributes, NEW.dag_node, NEW.batch_name, NEW.dag_job_id,
            NEW.schedd_id)
        AND post_script_exit_code IS NEW.post_script_exit_code
        AND (post_script_exit_code IS NULL OR attempts = NEW.attempts)
) BEGIN
    UPDATE hour_stamps SET stamp = random()
    WHERE hour IN (SELECT ended_at / 3600 FROM attempt_records WHERE job_key = NEW.job_key);
END;
CREATE TRIGGER stamp_job_updated AFTER UPDATE OF
    owner, universe, inferred, attributes, dag_node, batch_name, dag_job_id, schedd_id, post_script_exit_code,
    attempts
ON job_records BEGIN
    UPDATE hour_stamps SET stamp = random()
    WHERE hour IN (SELECT ended_at / 3600 FROM attempt_records WHERE job_key = NEW.job_key);
END;
