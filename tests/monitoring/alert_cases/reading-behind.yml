rule_files: [../../../grafana/alerts.yml]

tests:
  - name: a lasting lag fires, and catching up after a start does not
    interval: 1m
    input_series:
      - series: condor_ledger_source_lag_seconds{job="condor-ledger", instance="ap1"}
        values: 0+60x20
      - series: condor_ledger_source_lag_seconds{job="condor-ledger", instance="ap2"}
        values: 0+60x9 1x10
    alert_rule_test:
      - {alertname: CondorLedgerReadingBehind, eval_time: 9m, exp_alerts: []}
      - alertname: CondorLedgerReadingBehind
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, job: condor-ledger, instance: ap1}
            exp_annotations:
              summary: The ledger at ap1 is behind its logs
              description: >-
                A trusted log cannot be read, or has not been read to its end for 15 minutes. Rules wait
                meanwhile, and rotation may delete unread events.
              runbook: docs/runbooks.md#reading-behind

  - name: an unreadable trusted log is one alert, and a user's is none
    interval: 1m
    input_series:
      - series: condor_ledger_sources_unreadable{job="condor-ledger", instance="ap1", trust="trusted"}
        values: 1x20
      - series: condor_ledger_source_lag_seconds{job="condor-ledger", instance="ap1"}
        values: 0+60x20
      - series: condor_ledger_sources_unreadable{job="condor-ledger", instance="ap2", trust="untrusted"}
        values: 5x20
    alert_rule_test:
      - alertname: CondorLedgerReadingBehind
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: condor-ledger, instance: ap1}
            exp_annotations:
              summary: The ledger at ap1 is behind its logs
              description: >-
                A trusted log cannot be read, or has not been read to its end for 15 minutes. Rules wait
                meanwhile, and rotation may delete unread events.
              runbook: docs/runbooks.md#reading-behind
      - alertname: CondorLedgerReadingBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: condor-ledger, instance: ap1}
            exp_annotations:
              summary: The ledger at ap1 is behind its logs
              description: >-
                A trusted log cannot be read, or has not been read to its end for 15 minutes. Rules wait
                meanwhile, and rotation may delete unread events.
              runbook: docs/runbooks.md#reading-behind
