rule_files: [../../../grafana/alerts.yml]

tests:
  - name: a black hole fires, and a mere suspect does not
    interval: 1m
    input_series:
      - series: condor_ledger_suspect_host_failures{job="condor-ledger", instance="ap1", host="wn1", verdict="black_hole", url="http://ap1/hosts/wn1"}
        values: 12x10 stale
      - series: condor_ledger_suspect_host_failures{job="condor-ledger", instance="ap1", host="wn2", verdict="suspect"}
        values: 40x20
    alert_rule_test:
      - {alertname: CondorBlackHoleHost, eval_time: 4m, exp_alerts: []}
      - alertname: CondorBlackHoleHost
        eval_time: 6m
        exp_alerts:
          - exp_labels:
              severity: critical
              job: condor-ledger
              instance: ap1
              host: wn1
              verdict: black_hole
              url: http://ap1/hosts/wn1
            exp_annotations:
              summary: Jobs fail fast on wn1 and succeed elsewhere
              description: >-
                The ledger at ap1 saw 12 attempts fail there in 6 hours: http://ap1/hosts/wn1
              link: http://ap1/hosts/wn1
              runbook: docs/runbooks.md#black-hole-host
      - {alertname: CondorBlackHoleHost, eval_time: 15m, exp_alerts: []}
