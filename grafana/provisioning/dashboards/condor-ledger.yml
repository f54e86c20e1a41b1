apiVersion: 1

providers:
  - name: condor-ledger
    folder: HTCondor
    type: file
    options:
      path: /var/lib/grafana/dashboards/condor-ledger
