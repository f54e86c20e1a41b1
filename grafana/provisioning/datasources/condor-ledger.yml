# Leave this out if Grafana already knows your Prometheus: each dashboard lets you choose one.
apiVersion: 1

datasources:
  - name: Prometheus (condor-ledger)
    uid: condor-ledger-prometheus
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090
    jsonData:
      timeInterval: 30s  # the scrape interval, from which Grafana works out the window of a rate
