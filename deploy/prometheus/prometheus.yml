# For compose.yaml. Each name resolves to all of that service's containers.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: longline
    dns_sd_configs:
      - {names: [im-connect], type: A, port: 9090}
      - {names: [im-business], type: A, port: 9091}
