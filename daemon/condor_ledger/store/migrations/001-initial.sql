-- Only the views jobs, attempts, checkpoints and actions are public. Times in tables are epoch seconds.

CREATE TABLE meta (name TEXT PRIMARY KEY, value) WITHOUT ROWID;

CREATE TABLE counters (
    name TEXT NOT NULL,
    labels TEXT NOT NULL,  -- a JSON array of the label values
    value REAL NOT NULL,
    PRIMARY KEY (name, labels)
) WITHOUT ROWID;

-- What was read ------------------------------------------------------------------------------------

CREATE TABLE files (
    file_id INTEGER PRIMARY KEY,
    log TEXT NOT NULL,
    number INTEGER NOT NULL,
    chain INTEGER NOT NULL,
    rank REAL NOT NULL,
    path TEXT NOT NULL,
    owner TEXT NOT NULL,
    trusted INTEGER NOT NULL,
    is_global INTEGER NOT NULL,
    schedd TEXT,
    "offset" INTEGER NOT NULL,
    size INTEGER NOT NULL,
    retired INTEGER NOT NULL,
    resume BLOB NOT NULL,
    followed_since INTEGER,  -- null unless the last daemon to run followed it
    submit_address TEXT,  -- of its first 000
    first_at INTEGER,
    last_at INTEGER,
    events INTEGER NOT NULL,
    unknown_events INTEGER NOT NULL,
    unknown_lines INTEGER NOT NULL,
    damaged INTEGER NOT NULL,
    UNIQUE (log, number)
);

CREATE TABLE damage (
    file_id INTEGER NOT NULL,
    "offset" INTEGER NOT NULL,
    length INTEGER NOT NULL,
    path TEXT NOT NULL,
    problem TEXT NOT NULL,
    PRIMARY KEY (file_id, "offset")
) WITHOUT ROWID;

CREATE TABLE gaps (
    file_id INTEGER NOT NULL,
    after INTEGER,
    before INTEGER,
    certain INTEGER NOT NULL,
    explanation TEXT NOT NULL
);

-- The events of one job id from one batch of one file. Everything below is folded from these.
CREATE TABLE event_runs (
    run_id INTEGER PRIMARY KEY,
    job_number INTEGER NOT NULL,
    file_id INTEGER NOT NULL,
    events BLOB NOT NULL
);
CREATE INDEX event_runs_by_job ON event_runs (job_number, file_id);

-- Events of a job id up to this time were pruned, and are passed over if they are read again.
CREATE TABLE pruned (job_number INTEGER PRIMARY KEY, until INTEGER NOT NULL);

-- Job ids that wait to be folded again, so that a rebuild survives a crash.
CREATE TABLE stale (job_number INTEGER PRIMARY KEY);

-- The record ---------------------------------------------------------------------------------------

CREATE TABLE schedds (
    schedd_id INTEGER PRIMARY KEY,
    name TEXT,
    alias TEXT,
    address TEXT,
    trusted INTEGER NOT NULL,
    shown TEXT
);

-- A job key starts with the job id and a dash, so the primary key also finds jobs by id and cluster.
CREATE TABLE job_records (
    job_key TEXT PRIMARY KEY,
    job_number INTEGER NOT NULL,
    schedd_id INTEGER NOT NULL,
    cluster INTEGER NOT NULL,
    proc INTEGER NOT NULL,
    global_job_id TEXT,
    owner TEXT,
    universe TEXT,
    dag_node TEXT,
    submitted_at INTEGER,
    queued_at INTEGER,
    first_seen_at INTEGER NOT NULL,
    last_seen_at INTEGER NOT NULL,
    ended_at INTEGER,
    state TEXT NOT NULL,
    state_since INTEGER NOT NULL,
    reason TEXT,
    reason_code INTEGER,
    reason_subcode INTEGER,
    attempts INTEGER NOT NULL,
    starts INTEGER NOT NULL,
    hosts TEXT NOT NULL,
    wall_seconds INTEGER,
    kept_seconds INTEGER,
    lost_seconds INTEGER,
    running_as_of INTEGER,  -- how far wall_seconds counts the running attempt
    checkpoints INTEGER NOT NULL,
    exit_code INTEGER,
    attributes TEXT,
    inferred TEXT,
    trusted INTEGER NOT NULL,
    hold_list TEXT  -- [[from, to or null, reason or the index of a hold that has it, code, subcode], ...]
) WITHOUT ROWID;
CREATE INDEX jobs_in_queue ON job_records (job_number) WHERE ended_at IS NULL;
CREATE INDEX jobs_in_order ON job_records (job_number);

CREATE TABLE attempt_records (
    job_key TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    tag TEXT NOT NULL,
    host TEXT,
    node_hosts TEXT,
    address TEXT,
    slot TEXT,
    executed INTEGER,
    opened_at INTEGER NOT NULL,
    started_at INTEGER,
    ended_at INTEGER,
    last_seen_at INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    cause TEXT,
    reason TEXT,
    reason_code INTEGER,
    reason_subcode INTEGER,
    exit_code INTEGER,
    exit_signal INTEGER,
    wall_seconds INTEGER,
    kept_seconds INTEGER,
    suspended_seconds INTEGER NOT NULL,
    suspensions TEXT,  -- [[from, to or null], ...]
    cpu_seconds INTEGER,
    checkpoints INTEGER NOT NULL,
    last_checkpoint_at INTEGER,
    checkpoint_list TEXT,  -- [[taken_at, evidence], ...]
    cpus NUMERIC,
    gpus NUMERIC,
    peak_memory_mb INTEGER,
    machine TEXT,
    claim TEXT,
    inferred TEXT,
    trusted INTEGER NOT NULL,
    settled INTEGER NOT NULL,
    PRIMARY KEY (job_key, attempt)
) WITHOUT ROWID;
CREATE INDEX attempts_by_time ON attempt_records (ended_at, opened_at);

-- Keys of jobs that turned out to be part of another.
CREATE TABLE merged_jobs (job_key TEXT PRIMARY KEY, merged_into TEXT NOT NULL) WITHOUT ROWID;

-- The audit trail names its job in full, so that it outlasts the job's record.
CREATE TABLE action_records (
    action_id INTEGER PRIMARY KEY AUTOINCREMENT,
    job_key TEXT NOT NULL,
    attempt_key TEXT,
    schedd TEXT,
    job_id TEXT NOT NULL,
    global_job_id TEXT,
    owner TEXT,
    rule TEXT NOT NULL,
    episode TEXT NOT NULL,
    action TEXT NOT NULL,
    state TEXT NOT NULL,
    explanation TEXT NOT NULL,
    decided_at REAL NOT NULL,
    finished_at REAL,
    detail TEXT,  -- what the schedd answered, or why it was not asked
    guard TEXT,  -- the constraint that the call was made under
    tries INTEGER NOT NULL DEFAULT 0,
    sent_at REAL,  -- committed before each call, so that a restarted daemon knows to ask what came of it
    accepted INTEGER NOT NULL DEFAULT 0,
    for_job_key TEXT
);
CREATE INDEX actions_by_job ON action_records (job_key);
CREATE INDEX actions_pending ON action_records (action_id) WHERE state = 'pending';

-- The jobs that the daemon last saw past a rule's limit.
CREATE TABLE over_limit (
    job_key TEXT NOT NULL,
    rule TEXT NOT NULL,
    since INTEGER NOT NULL,
    explanation TEXT NOT NULL,
    PRIMARY KEY (job_key, rule)
) WITHOUT ROWID;

-- A breaker is open while opened_at is later than the last `rules resume`. An empty owner means all.
CREATE TABLE breakers (
    rule TEXT NOT NULL,
    owner TEXT NOT NULL,
    opened_at REAL NOT NULL,
    PRIMARY KEY (rule, owner)
) WITHOUT ROWID;

-- Actions that a notification target has yet to hear of, until they are sealed into a message.
CREATE TABLE outbox_news (
    news_id INTEGER PRIMARY KEY AUTOINCREMENT,
    target TEXT NOT NULL,
    owner TEXT NOT NULL,  -- empty if unknown
    action_id INTEGER NOT NULL,
    announced_at REAL NOT NULL
);
CREATE INDEX outbox_news_by_target ON outbox_news (target);

-- Sealed before the first try, so that every try sends the same bytes. No URL or password is kept.
CREATE TABLE outbox_messages (
    key TEXT PRIMARY KEY,
    target TEXT NOT NULL,
    audience TEXT NOT NULL,  -- the owner, for mail to owners; else empty
    kind TEXT NOT NULL,
    recipient TEXT,
    body BLOB NOT NULL,
    decisions INTEGER NOT NULL,
    last_news_at REAL NOT NULL,
    due_at REAL NOT NULL,
    tries INTEGER NOT NULL
);

-- The mirror ---------------------------------------------------------------------------------------

-- Empty until a mirror is first configured, which also makes the triggers that fill the next two tables.
CREATE TABLE mirror_state (
    only_row INTEGER PRIMARY KEY NOT NULL DEFAULT 1 CHECK (only_row = 1),
    ledger_id TEXT NOT NULL,
    host TEXT NOT NULL,
    tracking INTEGER NOT NULL DEFAULT 0,
    pruning INTEGER NOT NULL DEFAULT 0,  -- true only inside a transaction
    reached INTEGER NOT NULL DEFAULT 0,  -- since the daemon last started
    mark TEXT,  -- of the last batch that is known to have arrived
    next_mark TEXT,  -- of the batch on its way
    actions_filled_to INTEGER DEFAULT 0,  -- how far a fill has queued; null when it is through
    jobs_filled_to TEXT DEFAULT '',
    filling_since INTEGER DEFAULT (strftime('%s', 'now'))
) WITHOUT ROWID;

CREATE TABLE mirror_queue (
    position INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,
    key NOT NULL,  -- a job key or an action id
    since INTEGER NOT NULL,
    version INTEGER NOT NULL DEFAULT 0,
    refused INTEGER NOT NULL DEFAULT 0,
    UNIQUE (kind, key)
);
CREATE INDEX mirror_refused ON mirror_queue (position) WHERE refused;

-- Jobs that were merged or forgotten. Only these are ever deleted from the mirror.
CREATE TABLE mirror_withdrawn (job_key TEXT PRIMARY KEY) WITHOUT ROWID;

-- Views with epoch times, for the ledger's own queries ---------------------------------------------

-- A running attempt counts up to now only while a daemon, seen within the last minute, follows its log.
CREATE VIEW job_rows AS
SELECT
    job_key, shown AS schedd, cluster || '.' || proc AS job_id, global_job_id, owner, universe, dag_node,
    submitted_at, ended_at, state, attempts, starts, hosts,
    wall_seconds + unlogged_seconds AS wall_seconds, kept_seconds, lost_seconds, checkpoints, exit_code,
    coalesce(attributes, '{}') AS attributes, reason, reason_code, reason_subcode, state_since, hold_list,
    coalesce(inferred, '[]') AS inferred, cluster, proc, first_seen_at, last_seen_at, trusted,
    unlogged_seconds, job_number
FROM (
    SELECT job.*, schedds.shown,
        CASE WHEN running_as_of IS NOT NULL
            AND (SELECT value FROM meta WHERE name = 'daemon_seen_at') > strftime('%s', 'now') - 60
            AND EXISTS (
                SELECT 1 FROM event_runs JOIN files USING (file_id)
                WHERE event_runs.job_number = job.job_number AND files.followed_since IS NOT NULL
            )
        THEN max(0, strftime('%s', 'now') - running_as_of) ELSE 0 END AS unlogged_seconds
    FROM job_records AS job LEFT JOIN schedds USING (schedd_id)
);

CREATE VIEW attempt_rows AS
SELECT
    a.job_key || '-' || tag AS attempt_key, a.job_key, schedd, job_id, global_job_id, owner, attempt, host,
    coalesce(node_hosts, CASE WHEN host IS NULL THEN '[]' ELSE json_array(host) END) AS hosts,
    address, slot, executed, opened_at, started_at, a.ended_at, outcome, cause, a.reason, a.reason_code,
    a.reason_subcode, a.exit_code, exit_signal,
    a.wall_seconds + CASE WHEN outcome = 'running' THEN unlogged_seconds ELSE 0 END AS wall_seconds,
    suspended_seconds + CASE WHEN outcome = 'running' AND state = 'suspended' THEN unlogged_seconds ELSE 0 END
        AS suspended_seconds,
    cpu_seconds, a.kept_seconds,
    CASE WHEN outcome = 'running' THEN 0 * a.wall_seconds ELSE a.wall_seconds - a.kept_seconds END
        AS lost_seconds,
    a.checkpoints, last_checkpoint_at, cpus, gpus, peak_memory_mb, coalesce(machine, '{}') AS machine,
    coalesce(a.inferred, '[]') AS inferred, cluster, proc, a.last_seen_at, suspensions, checkpoint_list,
    claim, a.trusted
FROM attempt_records AS a JOIN job_rows USING (job_key);

CREATE VIEW checkpoint_rows AS
SELECT
    job_key || '-' || tag AS attempt_key, job_key, json_extract(item.value, '$[0]') AS taken_at,
    json_extract(item.value, '$[1]') AS evidence, attempt
FROM attempt_records, json_each(checkpoint_list) AS item
WHERE checkpoint_list IS NOT NULL;

CREATE VIEW hold_rows AS
SELECT
    job_key, item.key + 1 AS hold, json_extract(item.value, '$[0]') AS held_at,
    json_extract(item.value, '$[1]') AS ended_at,
    CASE json_type(item.value, '$[2]')
        WHEN 'integer' THEN json_extract(hold_list, '$[' || json_extract(item.value, '$[2]') || '][2]')
        ELSE json_extract(item.value, '$[2]')
    END AS reason,
    json_extract(item.value, '$[3]') AS reason_code, json_extract(item.value, '$[4]') AS reason_subcode
FROM job_records, json_each(hold_list) AS item
WHERE hold_list IS NOT NULL;

-- The public views ---------------------------------------------------------------------------------

CREATE VIEW jobs AS
SELECT
    job_key, schedd, job_id, global_job_id, owner, universe, dag_node,
    strftime('%Y-%m-%dT%H:%M:%SZ', submitted_at, 'unixepoch') AS submitted_at,
    strftime('%Y-%m-%dT%H:%M:%SZ', ended_at, 'unixepoch') AS ended_at,
    state, attempts, starts, hosts, wall_seconds, kept_seconds, lost_seconds, checkpoints, exit_code,
    attributes, reason, inferred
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
    cpus, gpus, peak_memory_mb, machine, inferred
FROM attempt_rows;

CREATE VIEW checkpoints AS
SELECT attempt_key, job_key, strftime('%Y-%m-%dT%H:%M:%SZ', taken_at, 'unixepoch') AS taken_at, evidence
FROM checkpoint_rows;

CREATE VIEW actions AS
SELECT
    action_id, job_key, attempt_key, schedd, job_id, global_job_id, owner, rule, action, state, explanation,
    strftime('%Y-%m-%dT%H:%M:%SZ', decided_at, 'unixepoch') AS decided_at,
    strftime('%Y-%m-%dT%H:%M:%SZ', finished_at, 'unixepoch') AS finished_at,
    detail, guard
FROM action_records;
