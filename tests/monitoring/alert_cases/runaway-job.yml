rule_files: [../../../grafana/alerts.yml]

tests:
  - name: one id on two submit hosts is two jobs, one with no known owner or host
    interval: 1m
    input_series:
      - series: condor_ledger_job_over_limit_seconds{job="condor-ledger", instance="ap1", rule="long", kind="runaway", schedd="ap1", job_id="7.0", owner="alice", host="wn1", url="http://ap1/jobs/7.0-a"}
        values: 0+60x10 stale
      - series: condor_ledger_job_over_limit_seconds{job="condor-ledger", instance="ap2", rule="long", kind="runaway", job_id="7.0", url="http://ap2/jobs/7.0-b"}
        values: 0+60x10 stale
    alert_rule_test:
      - {alertname: CondorRunawayJob, eval_time: 4m, exp_alerts: []}
      - alertname: CondorRunawayJob
        eval_time: 10m
        exp_alerts:
          - exp_labels:
              severity: critical
              job: condor-ledger
              instance: ap1
              rule: long
              kind: runaway
              schedd: ap1
              job_id: "7.0"
              owner: alice
              host: wn1
              url: http://ap1/jobs/7.0-a
            exp_annotations:
              summary: Job 7.0 of alice is running away on wn1
              description: >-
                Job 7.0 from ap1 is 10m 0s past the limit of rule long: http://ap1/jobs/7.0-a
              link: http://ap1/jobs/7.0-a
              runbook: docs/runbooks.md#runaway-job
          - exp_labels:
              severity: critical
              job: condor-ledger
              instance: ap2
              rule: long
              kind: runaway
              job_id: "7.0"
              url: http://ap2/jobs/7.0-b
            exp_annotations:
              summary: Job 7.0 of an unknown owner is running away on an unknown host
              description: >-
                Job 7.0 from ap2 is 10m 0s past the limit of rule long: http://ap2/jobs/7.0-b
              link: http://ap2/jobs/7.0-b
              runbook: docs/runbooks.md#runaway-job
      - {alertname: CondorRunawayJob, eval_time: 14m, exp_alerts: []}

  - name: it outlasts a restart of the daemon
    interval: 1m
    input_series:
      - series: condor_ledger_job_over_limit_seconds{job="condor-ledger", instance="ap1", rule="long", kind="runaway", schedd="ap1", job_id="7.0", owner="alice", host="wn1", url="http://ap1/jobs/7.0-a"}
        values: 0+60x5 stale 420
    alert_rule_test:
      - alertname: CondorRunawayJob
        eval_time: 7m
        exp_alerts:
          - exp_labels:
              severity: critical
              job: condor-ledger
              instance: ap1
              rule: long
              kind: runaway
              schedd: ap1
              job_id: "7.0"
              owner: alice
              host: wn1
              url: http://ap1/jobs/7.0-a
            exp_annotations:
              summary: Job 7.0 of alice is running away on wn1
              description: >-
                Job 7.0 from ap1 is 7m 0s past the limit of rule long: http://ap1/jobs/7.0-a
              link: http://ap1/jobs/7.0-a
              runbook: docs/runbooks.md#runaway-job

  - name: a job that its rule held at once, and one that is only held too long
    interval: 1m
    input_series:
      - series: condor_ledger_job_over_limit_seconds{job="condor-ledger", instance="ap1", rule="long", kind="runaway", schedd="ap1", job_id="7.0", owner="alice", host="wn1", url="http://ap1/jobs/7.0-a"}
        values: 1 stale
      - series: condor_ledger_job_over_limit_seconds{job="condor-ledger", instance="ap1", kind="held", job_id="8.0"}
        values: 0+60x10
    alert_rule_test:
      - {alertname: CondorRunawayJob, eval_time: 5m, exp_alerts: []}
      - {alertname: CondorRunawayJob, eval_time: 10m, exp_alerts: []}
