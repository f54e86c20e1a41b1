# Prometheus alert rules. docs/runbooks.md says what to do about each; `condor-ledger setup` puts it
# under /etc/condor-ledger on each submit host.
groups:
  - name: condor-ledger-jobs
    rules:
      # In these four, max_over_time carries the alert over a restart of the daemon.
      - alert: CondorRunawayJob
        expr: max_over_time(condor_ledger_job_over_limit_seconds{kind="runaway"}[2m])
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: >-
            Job {{ $labels.job_id }} of {{ or $labels.owner "an unknown owner" }} is running away
            on {{ or $labels.host "an unknown host" }}
          description: >-
            Job {{ $labels.job_id }} from {{ or $labels.schedd $labels.instance }} is
            {{ $value | humanizeDuration }} past the limit of rule {{ $labels.rule }}: {{ $labels.url }}
          link: "{{ $labels.url }}"
          runbook: docs/runbooks.md#runaway-job

      - alert: CondorStragglerJob
        expr: max_over_time(condor_ledger_job_over_limit_seconds{kind="straggler"}[2m])
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            Job {{ $labels.job_id }} of {{ or $labels.owner "an unknown owner" }} runs far longer than its
            siblings, on {{ or $labels.host "an unknown host" }}
          description: >-
            Job {{ $labels.job_id }} from {{ or $labels.schedd $labels.instance }} is
            {{ $value | humanizeDuration }} past the limit that rule {{ $labels.rule }} has learned:
            {{ $labels.url }}
          link: "{{ $labels.url }}"
          runbook: docs/runbooks.md#straggler

      # Without the host, or each restart would begin a new alert.
      - alert: CondorRestartLoop
        expr: max without (host) (max_over_time(condor_ledger_job_over_limit_seconds{kind="restart_loop"}[2m]))
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Job {{ $labels.job_id }} of {{ or $labels.owner "an unknown owner" }} keeps restarting
          description: >-
            Job {{ $labels.job_id }} from {{ or $labels.schedd $labels.instance }} matches
            rule {{ $labels.rule }} and is still in the queue: {{ $labels.url }}
          link: "{{ $labels.url }}"
          runbook: docs/runbooks.md#restart-loop

      - alert: CondorBlackHoleHost
        expr: max_over_time(condor_ledger_suspect_host_failures{verdict="black_hole"}[2m])
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Jobs fail fast on {{ $labels.host }} and succeed elsewhere
          description: >-
            The ledger at {{ $labels.instance }} saw {{ $value }} attempts fail there in 6 hours:
            {{ $labels.url }}
          link: "{{ $labels.url }}"
          runbook: docs/runbooks.md#black-hole-host

      # Summed before increase, which would miss the first loss of each new owner.
      # What users threw away and what their jobs lost by failing is no reason to call an administrator.
      - alert: CondorLostTimeHigh
        expr: |
          (
            increase(sum by (job, instance) (condor_ledger_core_seconds_lost_total{cause!~"user|job"})[6h:1m])
            > 100 * 3600
          ) / (
            increase(sum by (job, instance) (condor_ledger_core_seconds_lost_total)[6h:1m])
            + increase(sum by (job, instance) (condor_ledger_core_seconds_kept_total)[6h:1m])
          ) > 0.25
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Jobs from {{ $labels.instance }} lose too much of their core time
          description: >-
            {{ $value | humanizePercentage }} of the core time of the attempts that ended in the last 6 hours
            was lost, not counting what users ended themselves or their jobs' own failures.
          runbook: docs/runbooks.md#lost-time-too-high

      - alert: CondorHeldJobsPilingUp
        expr: |
          sum by (job, instance) (condor_ledger_jobs{state="held"}) > 100
          and (
            sum by (job, instance) (condor_ledger_jobs{state="held"})
              / sum by (job, instance) (condor_ledger_jobs{state!="silent"}) > 0.2
            or max by (job, instance) (condor_ledger_jobs_over_limit{kind="held"}) > 100
          )
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Held jobs are piling up on {{ $labels.instance }}
          description: >-
            {{ $value }} jobs are held. They are over a fifth of the queue, or over 100 of them are past
            a rule's limit.
          runbook: docs/runbooks.md#held-jobs-piling-up

  - name: condor-ledger-daemon
    rules:
      # While the schedd is away an action stays pending, and is never counted as failed.
      - alert: CondorLedgerActionsFailing
        expr: |
          increase(sum by (job, instance, rule) (condor_ledger_actions_total{state="failed"})[30m:1m]) > 0
          or (condor_ledger_actions_pending > 0 and condor_ledger_schedd_up == 0)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The ledger at {{ $labels.instance }} cannot carry out its actions
          description: >-
            {{ if $labels.rule }}Actions of rule {{ $labels.rule }} failed in the last 30 minutes.
            {{- else }}Actions are waiting for a schedd that does not answer.{{ end }}
          runbook: docs/runbooks.md#actions-failing

      - alert: CondorLedgerQuarantineFailing
        expr: condor_ledger_quarantine_failing == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The schedd at {{ $labels.instance }} does not take the ledger's quarantine
          description: Jobs may still go to broken hosts, or stay off mended ones.
          runbook: docs/runbooks.md#quarantine-failing

      - alert: CondorLedgerBreakerOpen
        expr: condor_ledger_breaker_open == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: The breaker of rule {{ $labels.rule }} is open on {{ $labels.instance }}
          description: >-
            The rule acted too often. It is blocked, for one owner or for all, until
            `condor-ledger rules resume`.
          runbook: docs/runbooks.md#breaker-open

      - alert: CondorLedgerReadingBehind
        expr: |
          condor_ledger_source_lag_seconds > 300
          or sum without (trust) (condor_ledger_sources_unreadable{trust="trusted"}) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The ledger at {{ $labels.instance }} is behind its logs
          description: >-
            A trusted log cannot be read, or has not been read to its end for 15 minutes. Rules wait
            meanwhile, and rotation may delete unread events.
          runbook: docs/runbooks.md#reading-behind

      # A gap usually follows an outage, after which increase has no earlier sample to compare with.
      - alert: CondorLedgerLogGap
        expr: |
          increase(condor_ledger_log_gaps_total[1h]) > 0
          or condor_ledger_log_gaps_total - last_over_time(condor_ledger_log_gaps_total[7d] offset 1h) > 0
        labels:
          severity: warning
        annotations:
          summary: The ledger at {{ $labels.instance }} missed part of a log
          description: >-
            Part of a log was deleted or rewritten, so some jobs' records may be incomplete.
          runbook: docs/runbooks.md#log-gap

      # max_over_time carries it over a restart of the daemon.
      - alert: CondorLedgerDatabaseDamaged
        expr: max_over_time(condor_ledger_database_damaged_jobs[2m]) > 0
        labels:
          severity: critical
        annotations:
          summary: The database of the ledger at {{ $labels.instance }} is damaged
          description: >-
            The stored events of {{ $value }} job{{ if gt $value 1.0 }}s{{ end }} fail their checksums. No rule
            acts on a damaged job, and `backup` refuses to copy the database.
          runbook: docs/runbooks.md#database-damaged

      # It goes by the step's age, as a Prometheus on the same host loses its earlier samples to the step.
      - alert: CondorLedgerClockStep
        expr: condor_ledger_clock_step_age_seconds < 3600 or abs(condor_ledger_clock_skew_seconds) > 2
        labels:
          severity: warning
        annotations:
          summary: The clock has stepped on {{ $labels.instance }}
          description: >-
            The host's clock jumped in the last hour, or the daemon's own differs from the schedd's. The
            ledger counts a step as no job's time, but HTCondor's own limits and leases do count it.
          runbook: docs/runbooks.md#clock-step

      # A first fill can take hours, so it counts only while the server cannot be reached.
      - alert: CondorLedgerMirrorBehind
        expr: |
          condor_ledger_mirror_up == 0
          or (condor_ledger_mirror_lag_seconds > 900 and condor_ledger_mirror_filling == 0)
          or condor_ledger_mirror_refused > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The mirror lacks changes from {{ $labels.instance }}
          description: >-
            PostgreSQL cannot be reached, is far behind or refuses some jobs. The ledger's own record is
            whole, but the pool-wide one is not, and retention waits for it.
          runbook: docs/runbooks.md#mirror-behind

      - alert: CondorLedgerDown
        expr: up{job="condor-ledger"} == 0 or absent(up{job="condor-ledger"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ if $labels.instance }}The ledger at {{ $labels.instance }} is down
            {{- else }}Prometheus has no condor-ledger target{{ end }}
          description: Prometheus cannot scrape the daemon. No other alert about its jobs can fire meanwhile.
          runbook: docs/runbooks.md#daemon-down
