rule_files: [../../../grafana/alerts.yml]

tests:
  - name: a lasting outage is one alert, and a restart of the server is none
    interval: 1m
    input_series:
      - series: condor_ledger_mirror_up{job="condor-ledger", instance="ap1"}
        values: 0x40
      - series: condor_ledger_mirror_lag_seconds{job="condor-ledger", instance="ap1"}
        values: 0+60x40
      - series: condor_ledger_mirror_filling{job="condor-ledger", instance="ap1"}
        values: 0x40
      - series: condor_ledger_mirror_up{job="condor-ledger", instance="ap2"}
        values: 0x5 1x35
    alert_rule_test:
      - {alertname: CondorLedgerMirrorBehind, eval_time: 14m, exp_alerts: []}
      - alertname: CondorLedgerMirrorBehind
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: condor-ledger, instance: ap1}
            exp_annotations:
              summary: The mirror lacks changes from ap1
              description: >-
                PostgreSQL cannot be reached, is far behind or refuses some jobs. The ledger's own record is
                whole, but the pool-wide one is not, and retention waits for it.
              runbook: docs/runbooks.md#mirror-behind

  - name: a growing lag and a refused job fire, and a long fill does not
    interval: 1m
    input_series:
      - series: condor_ledger_mirror_up{job="condor-ledger", instance="ap1"}
        values: 1x40
      - series: condor_ledger_mirror_lag_seconds{job="condor-ledger", instance="ap1"}
        values: 0+60x40
      - series: condor_ledger_mirror_filling{job="condor-ledger", instance="ap1"}
        values: 0x40
      - series: condor_ledger_mirror_up{job="condor-ledger", instance="ap2"}
        values: 1x40
      - series: condor_ledger_mirror_refused{job="condor-ledger", instance="ap2"}
        values: 1x40
      - series: condor_ledger_mirror_up{job="condor-ledger", instance="ap3"}
        values: 1x40
      - series: condor_ledger_mirror_lag_seconds{job="condor-ledger", instance="ap3"}
        values: 0+60x40
      - series: condor_ledger_mirror_filling{job="condor-ledger", instance="ap3"}
        values: 1x40
    alert_rule_test:
      - alertname: CondorLedgerMirrorBehind
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: condor-ledger, instance: ap1}
            exp_annotations:
              summary: The mirror lacks changes from ap1
              description: >-
                PostgreSQL cannot be reached, is far behind or refuses some jobs. The ledger's own record is
                whole, but the pool-wide one is not, and retention waits for it.
              runbook: docs/runbooks.md#mirror-behind
          - exp_labels: {severity: warning, job: condor-ledger, instance: ap2}
            exp_annotations:
              summary: The mirror lacks changes from ap2
              description: >-
                PostgreSQL cannot be reached, is far behind or refuses some jobs. The ledger's own record is
                whole, but the pool-wide one is not, and retention waits for it.
              runbook: docs/runbooks.md#mirror-behind
