global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: toolglass
    authorization:
      credentials_file: /run/secrets/admin_token
    static_configs:
      - targets: [toolglass:8401]
