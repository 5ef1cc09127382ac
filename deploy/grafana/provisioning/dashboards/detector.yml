apiVersion: 1
providers:
  - name: click-fraud-detector
    type: file
    options:
      path: /etc/grafana/dashboards
