rule_files: [../../../grafana/alerts.yml]

tests:
  - name: owners are summed, and submit hosts are not
    interval: 1m
    input_series:
      - series: condor_ledger_jobs{job="condor-ledger", instance="ap1", state="held", owner="alice"}
        values: 80x70
      - series: condor_ledger_jobs{job="condor-ledger", instance="ap1", state="held", owner="bob"}
        values: 70x70
      - series: condor_ledger_jobs{job="condor-ledger", instance="ap1", state="idle", owner="bob"}
        values: 300x70
      - series: condor_ledger_jobs{job="condor-ledger", instance="ap1", state="silent", owner="bob"}
        values: 9000x70
      - series: condor_ledger_jobs{job="condor-ledger", instance="ap2", state="held"}
        values: 150x70
      - series: condor_ledger_jobs{job="condor-ledger", instance="ap2", state="idle"}
        values: 9000x70
      - series: condor_ledger_jobs{job="condor-ledger", instance="ap3", state="held"}
        values: 90x70
    alert_rule_test:
      - {alertname: CondorHeldJobsPilingUp, eval_time: 59m, exp_alerts: []}
      - alertname: CondorHeldJobsPilingUp
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, job: condor-ledger, instance: ap1}
            exp_annotations:
              summary: Held jobs are piling up on ap1
              description: >-
                150 jobs are held. They are over a fifth of the queue, or over 100 of them are past a rule's
                limit.
              runbook: docs/runbooks.md#held-jobs-piling-up

  - name: many old holds in a large queue
    interval: 1m
    input_series:
      - series: condor_ledger_jobs{job="condor-ledger", instance="ap1", state="held"}
        values: 150x70
      - series: condor_ledger_jobs{job="condor-ledger", instance="ap1", state="idle"}
        values: 9000x70
      - series: condor_ledger_jobs_over_limit{job="condor-ledger", instance="ap1", rule="long-hold", kind="held"}
        values: 120x70
    alert_rule_test:
      - alertname: CondorHeldJobsPilingUp
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, job: condor-ledger, instance: ap1}
            exp_annotations:
              summary: Held jobs are piling up on ap1
              description: >-
                150 jobs are held. They are over a fifth of the queue, or over 100 of them are past a rule's
                limit.
              runbook: docs/runbooks.md#held-jobs-piling-up
