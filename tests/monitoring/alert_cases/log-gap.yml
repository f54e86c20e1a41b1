rule_files: [../../../grafana/alerts.yml]

tests:
  - name: a new gap fires for an hour, and old ones do not
    interval: 1m
    input_series:
      - series: condor_ledger_log_gaps_total{job="condor-ledger", instance="ap1"}
        values: 0x9 1x80
      - series: condor_ledger_log_gaps_total{job="condor-ledger", instance="ap2"}
        values: 3x90
    alert_rule_test:
      - {alertname: CondorLedgerLogGap, eval_time: 9m, exp_alerts: []}
      - alertname: CondorLedgerLogGap
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: condor-ledger, instance: ap1}
            exp_annotations:
              summary: The ledger at ap1 missed part of a log
              description: >-
                Part of a log was deleted or rewritten, so some jobs' records may be incomplete.
              runbook: docs/runbooks.md#log-gap
      - {alertname: CondorLedgerLogGap, eval_time: 75m, exp_alerts: []}

  - name: a gap found after three hours of downtime
    interval: 1m
    input_series:
      - series: condor_ledger_log_gaps_total{job="condor-ledger", instance="ap1"}
        values: 0x9 stale _x179 1x80
      - series: condor_ledger_log_gaps_total{job="condor-ledger", instance="ap2"}
        values: 3x9 stale _x179 3x80
    alert_rule_test:
      - alertname: CondorLedgerLogGap
        eval_time: 195m
        exp_alerts:
          - exp_labels: {severity: warning, job: condor-ledger, instance: ap1}
            exp_annotations:
              summary: The ledger at ap1 missed part of a log
              description: >-
                Part of a log was deleted or rewritten, so some jobs' records may be incomplete.
              runbook: docs/runbooks.md#log-gap
      - {alertname: CondorLedgerLogGap, eval_time: 260m, exp_alerts: []}
