rule_files: [../../../grafana/alerts.yml]

tests:
  - name: a refusal that lasts fires, and a restart of the schedd does not
    interval: 1m
    input_series:
      - series: condor_ledger_quarantine_failing{job="condor-ledger", instance="ap1"}
        values: 0 1 1 0 1x10
    alert_rule_test:
      - {alertname: CondorLedgerQuarantineFailing, eval_time: 7m, exp_alerts: []}
      - alertname: CondorLedgerQuarantineFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: condor-ledger, instance: ap1}
            exp_annotations:
              summary: The schedd at ap1 does not take the ledger's quarantine
              description: Jobs may still go to broken hosts, or stay off mended ones.
              runbook: docs/runbooks.md#quarantine-failing
