rule_files: [../../../grafana/alerts.yml]

tests:
  - name: a straggler warns after a quarter of an hour, and is no runaway
    interval: 1m
    input_series:
      - series: condor_ledger_job_over_limit_seconds{job="condor-ledger", instance="ap1", rule="straggler", kind="straggler", job_id="7.3", owner="alice", host="wn1", url="http://ap1/jobs/7.3-a"}
        values: 0+60x20
    alert_rule_test:
      - {alertname: CondorStragglerJob, eval_time: 14m, exp_alerts: []}
      - {alertname: CondorRunawayJob, eval_time: 16m, exp_alerts: []}
      - alertname: CondorStragglerJob
        eval_time: 16m
        exp_alerts:
          - exp_labels:
              {severity: warning, job: condor-ledger, instance: ap1, rule: straggler, kind: straggler,
               job_id: "7.3", owner: alice, host: wn1, url: "http://ap1/jobs/7.3-a"}
            exp_annotations:
              summary: Job 7.3 of alice runs far longer than its siblings, on wn1
              description: >-
                Job 7.3 from ap1 is 16m 0s past the limit that rule straggler has learned: http://ap1/jobs/7.3-a
              link: http://ap1/jobs/7.3-a
              runbook: docs/runbooks.md#straggler
