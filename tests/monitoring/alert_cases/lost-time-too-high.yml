rule_files: [../../../grafana/alerts.yml]

tests:
  - name: a large healthy submit host does not hide a sick one
    interval: 1m
    input_series:
      - series: condor_ledger_core_seconds_lost_total{job="condor-ledger", instance="ap1", cause="pool", owner="alice"}
        values: 0+6000x120
      - series: condor_ledger_core_seconds_lost_total{job="condor-ledger", instance="ap1", cause="host", owner="bob"}
        values: 0+6000x120
      - series: condor_ledger_core_seconds_kept_total{job="condor-ledger", instance="ap1", owner="alice"}
        values: 0+18000x120
      - series: condor_ledger_core_seconds_lost_total{job="condor-ledger", instance="ap2", cause="pool"}
        values: 0+12000x120
      - series: condor_ledger_core_seconds_kept_total{job="condor-ledger", instance="ap2"}
        values: 0+900000x120
    alert_rule_test:
      - {alertname: CondorLostTimeHigh, eval_time: 45m, exp_alerts: []}
      - alertname: CondorLostTimeHigh
        eval_time: 2h
        exp_alerts:
          - exp_labels: {severity: warning, job: condor-ledger, instance: ap1}
            exp_annotations:
              summary: Jobs from ap1 lose too much of their core time
              description: >-
                40% of the core time of the attempts that ended in the last 6 hours was lost, not counting
                what users ended themselves or their jobs' own failures.
              runbook: docs/runbooks.md#lost-time-too-high

  - name: the first loss of a new owner counts
    interval: 1m
    input_series:
      - series: condor_ledger_core_seconds_lost_total{job="condor-ledger", instance="ap1", cause="pool", owner="other"}
        values: 0x60
      - series: condor_ledger_core_seconds_kept_total{job="condor-ledger", instance="ap1", owner="other"}
        values: 0x60
      - series: condor_ledger_core_seconds_lost_total{job="condor-ledger", instance="ap1", cause="pool", owner="alice"}
        values: _x10 720000x50
    alert_rule_test:
      - alertname: CondorLostTimeHigh
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: warning, job: condor-ledger, instance: ap1}
            exp_annotations:
              summary: Jobs from ap1 lose too much of their core time
              description: >-
                100% of the core time of the attempts that ended in the last 6 hours was lost, not counting
                what users ended themselves or their jobs' own failures.
              runbook: docs/runbooks.md#lost-time-too-high

  - name: a few lost hours, what users removed, and an idle queue
    interval: 1m
    input_series:
      - series: condor_ledger_core_seconds_lost_total{job="condor-ledger", instance="ap1", cause="pool"}
        values: 0+60x120
      - series: condor_ledger_core_seconds_kept_total{job="condor-ledger", instance="ap1"}
        values: 0x120
      - series: condor_ledger_core_seconds_lost_total{job="condor-ledger", instance="ap2", cause="user"}
        values: 0+90000x120
      - series: condor_ledger_core_seconds_lost_total{job="condor-ledger", instance="ap2", cause="pool"}
        values: 0+6000x120
      - series: condor_ledger_core_seconds_kept_total{job="condor-ledger", instance="ap2"}
        values: 0x120
      - series: condor_ledger_core_seconds_lost_total{job="condor-ledger", instance="ap3", cause="pool"}
        values: 0x120
      - series: condor_ledger_core_seconds_kept_total{job="condor-ledger", instance="ap3"}
        values: 0x120
    alert_rule_test:
      - {alertname: CondorLostTimeHigh, eval_time: 2h, exp_alerts: []}

  - name: a user whose jobs all crash does not page the administrator
    interval: 1m
    input_series:
      - series: condor_ledger_core_seconds_lost_total{job="condor-ledger", instance="ap1", cause="job"}
        values: 0+90000x120
      - series: condor_ledger_core_seconds_lost_total{job="condor-ledger", instance="ap1", cause="pool"}
        values: 0+6000x120
      - series: condor_ledger_core_seconds_kept_total{job="condor-ledger", instance="ap1"}
        values: 0x120
    alert_rule_test:
      - {alertname: CondorLostTimeHigh, eval_time: 2h, exp_alerts: []}

  - name: beside such crashes, the share is that of the other causes
    interval: 1m
    input_series:
      - series: condor_ledger_core_seconds_lost_total{job="condor-ledger", instance="ap1", cause="job"}
        values: 0+18000x120
      - series: condor_ledger_core_seconds_lost_total{job="condor-ledger", instance="ap1", cause="host"}
        values: 0+12000x120
      - series: condor_ledger_core_seconds_kept_total{job="condor-ledger", instance="ap1"}
        values: 0+10000x120
    alert_rule_test:
      - alertname: CondorLostTimeHigh
        eval_time: 2h
        exp_alerts:
          - exp_labels: {severity: warning, job: condor-ledger, instance: ap1}
            exp_annotations:
              summary: Jobs from ap1 lose too much of their core time
              description: >-
                30% of the core time of the attempts that ended in the last 6 hours was lost, not counting
                what users ended themselves or their jobs' own failures.
              runbook: docs/runbooks.md#lost-time-too-high
