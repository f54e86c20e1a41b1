rule_files: [../../../grafana/alerts.yml]

tests:
  - name: one is down, one restarts, and another program is not ours
    interval: 1m
    input_series:
      - series: up{job="condor-ledger", instance="ap1"}
        values: 1 0x10
      - series: up{job="condor-ledger", instance="ap2"}
        values: 1 1 1 1 1 1 0 0 1
      - series: up{job="node", instance="ap1"}
        values: 0x10
    alert_rule_test:
      - {alertname: CondorLedgerDown, eval_time: 5m, exp_alerts: []}
      - alertname: CondorLedgerDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: condor-ledger, instance: ap1}
            exp_annotations:
              summary: The ledger at ap1 is down
              description: >-
                Prometheus cannot scrape the daemon. No other alert about its jobs can fire meanwhile.
              runbook: docs/runbooks.md#daemon-down

  - name: no target has the job's name
    interval: 1m
    input_series:
      - series: up{job="node", instance="ap1"}
        values: 1x10
    alert_rule_test:
      - alertname: CondorLedgerDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: condor-ledger}
            exp_annotations:
              summary: Prometheus has no condor-ledger target
              description: >-
                Prometheus cannot scrape the daemon. No other alert about its jobs can fire meanwhile.
              runbook: docs/runbooks.md#daemon-down
