rule_files: [../../../grafana/alerts.yml]

tests:
  - name: a new failure fires for half an hour, and old failures and stale actions do not
    interval: 1m
    input_series:
      - series: condor_ledger_actions_total{job="condor-ledger", instance="ap1", rule="long", action="hold", state="failed"}
        values: 0x4 1x45
      - series: condor_ledger_actions_total{job="condor-ledger", instance="ap1", rule="loop", action="hold", state="stale"}
        values: 0+1x50
      - series: condor_ledger_actions_total{job="condor-ledger", instance="ap2", rule="long", action="hold", state="failed"}
        values: 9x50
    alert_rule_test:
      - {alertname: CondorLedgerActionsFailing, eval_time: 4m, exp_alerts: []}
      - alertname: CondorLedgerActionsFailing
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: condor-ledger, instance: ap1, rule: long}
            exp_annotations:
              summary: The ledger at ap1 cannot carry out its actions
              description: >-
                Actions of rule long failed in the last 30 minutes.
              runbook: docs/runbooks.md#actions-failing
      - {alertname: CondorLedgerActionsFailing, eval_time: 40m, exp_alerts: []}

  - name: actions wait for a schedd that is away
    interval: 1m
    input_series:
      - series: condor_ledger_actions_pending{job="condor-ledger", instance="ap1"}
        values: 2x10
      - series: condor_ledger_schedd_up{job="condor-ledger", instance="ap1"}
        values: 0x10
      - series: condor_ledger_actions_pending{job="condor-ledger", instance="ap2"}
        values: 2x10
      - series: condor_ledger_schedd_up{job="condor-ledger", instance="ap2"}
        values: 1x10
      - series: condor_ledger_actions_pending{job="condor-ledger", instance="ap3"}
        values: 0x10
      - series: condor_ledger_schedd_up{job="condor-ledger", instance="ap3"}
        values: 0x10
    alert_rule_test:
      - alertname: CondorLedgerActionsFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: condor-ledger, instance: ap1}
            exp_annotations:
              summary: The ledger at ap1 cannot carry out its actions
              description: >-
                Actions are waiting for a schedd that does not answer.
              runbook: docs/runbooks.md#actions-failing
