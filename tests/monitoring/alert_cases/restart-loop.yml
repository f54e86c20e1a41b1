rule_files: [../../../grafana/alerts.yml]

tests:
  - name: a job that moves from host to host is one alert
    interval: 1m
    input_series:
      - series: condor_ledger_job_over_limit_seconds{job="condor-ledger", instance="ap1", rule="loop", kind="restart_loop", schedd="ap1", job_id="7.0", owner="alice", host="wn1", url="http://ap1/jobs/7.0-a"}
        values: 0+60x7 stale
      - series: condor_ledger_job_over_limit_seconds{job="condor-ledger", instance="ap1", rule="loop", kind="restart_loop", schedd="ap1", job_id="7.0", owner="alice", host="wn2", url="http://ap1/jobs/7.0-a"}
        values: _x8 480+60x12
    alert_rule_test:
      - {alertname: CondorRestartLoop, eval_time: 14m, exp_alerts: []}
      - alertname: CondorRestartLoop
        eval_time: 16m
        exp_alerts:
          - exp_labels:
              severity: warning
              job: condor-ledger
              instance: ap1
              rule: loop
              kind: restart_loop
              schedd: ap1
              job_id: "7.0"
              owner: alice
              url: http://ap1/jobs/7.0-a
            exp_annotations:
              summary: Job 7.0 of alice keeps restarting
              description: >-
                Job 7.0 from ap1 matches rule loop and is still in the queue: http://ap1/jobs/7.0-a
              link: http://ap1/jobs/7.0-a
              runbook: docs/runbooks.md#restart-loop

  - name: a runaway is no loop
    interval: 1m
    input_series:
      - series: condor_ledger_job_over_limit_seconds{job="condor-ledger", instance="ap1", rule="long", kind="runaway", schedd="ap1", job_id="7.0", owner="alice", host="wn1", url="http://ap1/jobs/7.0-a"}
        values: 0+60x20
    alert_rule_test:
      - {alertname: CondorRestartLoop, eval_time: 20m, exp_alerts: []}
