apiVersion: 1
providers:
  - name: Longline
    type: file
    options: {path: /etc/grafana/dashboards}
