global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: detector
    # By DNS, so that `docker compose up --scale detector=2` needs no edit here.
    dns_sd_configs:
      - names: [detector]
        type: A
        port: 9108
        refresh_interval: 5s
