# An example to merge into your prometheus.yml. docs/monitoring.md has the steps.
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - alerts.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  # Keep this name: the daemon-down alert and the dashboards look for it.
  - job_name: condor-ledger
    # Where the record is private, alerts name jobs and hosts only with the daemon's token.
    # authorization:
    #   credentials_file: /etc/prometheus/condor-ledger.token
    static_configs:
      # One for each submit host. The daemon listens on loopback unless `listen` says otherwise.
      - targets: ["127.0.0.1:19618"]
