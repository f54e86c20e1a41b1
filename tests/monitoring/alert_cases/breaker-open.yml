rule_files: [../../../grafana/alerts.yml]

tests:
  - name: from opening until it is resumed
    interval: 1m
    input_series:
      - series: condor_ledger_breaker_open{job="condor-ledger", instance="ap1", rule="long"}
        values: 0 0 1 1 1 0
      - series: condor_ledger_breaker_open{job="condor-ledger", instance="ap2", rule="long"}
        values: 0x5
    alert_rule_test:
      - {alertname: CondorLedgerBreakerOpen, eval_time: 1m, exp_alerts: []}
      - alertname: CondorLedgerBreakerOpen
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, job: condor-ledger, instance: ap1, rule: long}
            exp_annotations:
              summary: The breaker of rule long is open on ap1
              description: >-
                The rule acted too often. It is blocked, for one owner or for all, until `condor-ledger
                rules resume`.
              runbook: docs/runbooks.md#breaker-open
      - {alertname: CondorLedgerBreakerOpen, eval_time: 5m, exp_alerts: []}
