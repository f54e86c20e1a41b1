rule_files: [../../../grafana/alerts.yml]

tests:
  - name: a step fires at once, for an hour
    interval: 1m
    input_series:
      - series: condor_ledger_clock_step_age_seconds{job="condor-ledger", instance="ap1"}
        values: Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf 0+60x70
      - series: condor_ledger_clock_step_age_seconds{job="condor-ledger", instance="ap2"}
        values: 86400+60x80
      - series: condor_ledger_clock_skew_seconds{job="condor-ledger", instance="ap1"}
        values: 0x80
    alert_rule_test:
      - {alertname: CondorLedgerClockStep, eval_time: 9m, exp_alerts: []}
      - alertname: CondorLedgerClockStep
        eval_time: 10m
        exp_alerts: &firing
          - exp_labels: {severity: warning, job: condor-ledger, instance: ap1}
            exp_annotations:
              summary: The clock has stepped on ap1
              description: >-
                The host's clock jumped in the last hour, or the daemon's own differs from the schedd's. The
                ledger counts a step as no job's time, but HTCondor's own limits and leases do count it.
              runbook: docs/runbooks.md#clock-step
      - {alertname: CondorLedgerClockStep, eval_time: 69m, exp_alerts: *firing}
      - {alertname: CondorLedgerClockStep, eval_time: 71m, exp_alerts: []}

  - name: a daemon whose clock stays behind goes on firing
    interval: 1m
    input_series:
      - series: condor_ledger_clock_step_age_seconds{job="condor-ledger", instance="ap1"}
        values: 0+60x120
      - series: condor_ledger_clock_skew_seconds{job="condor-ledger", instance="ap1"}
        values: -3600x100 0x20
    alert_rule_test:
      - {alertname: CondorLedgerClockStep, eval_time: 10m, exp_alerts: *firing}
      - {alertname: CondorLedgerClockStep, eval_time: 100m, exp_alerts: *firing}
      - {alertname: CondorLedgerClockStep, eval_time: 102m, exp_alerts: []}
