# Short intervals, because the demo's windows are seconds long.
global:
  scrape_interval: 5s
  evaluation_interval: 5s

scrape_configs:
  - job_name: evalmon
    static_configs:
      - targets: [evalmon:8750]

rule_files:
  - /generated/*.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]
