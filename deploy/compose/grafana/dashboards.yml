apiVersion: 1
providers:
  - name: profsync
    type: file
    options: {path: /etc/grafana/dashboards}
