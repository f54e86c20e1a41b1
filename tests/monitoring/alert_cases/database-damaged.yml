rule_files: [../../../grafana/alerts.yml]

tests:
  - name: damage fires at once, lasts over a restart, and ends after a restore
    interval: 1m
    input_series:
      - series: condor_ledger_database_damaged_jobs{job="condor-ledger", instance="ap1"}
        values: 0x9 2x10 stale 2x10 0x30
      - series: condor_ledger_database_damaged_jobs{job="condor-ledger", instance="ap2"}
        values: 0x70
    alert_rule_test:
      - {alertname: CondorLedgerDatabaseDamaged, eval_time: 9m, exp_alerts: []}
      - alertname: CondorLedgerDatabaseDamaged
        eval_time: 10m
        exp_alerts: &firing
          - exp_labels: {severity: critical, job: condor-ledger, instance: ap1}
            exp_annotations:
              summary: The database of the ledger at ap1 is damaged
              description: >-
                The stored events of 2 jobs fail their checksums. No rule acts on a damaged job, and `backup`
                refuses to copy the database.
              runbook: docs/runbooks.md#database-damaged
      - {alertname: CondorLedgerDatabaseDamaged, eval_time: 21m, exp_alerts: *firing}
      - {alertname: CondorLedgerDatabaseDamaged, eval_time: 36m, exp_alerts: []}
