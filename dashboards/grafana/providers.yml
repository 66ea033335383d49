apiVersion: 1
providers:
  - name: Toolglass
    options:
      path: /etc/grafana/dashboards
