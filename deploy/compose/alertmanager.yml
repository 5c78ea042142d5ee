route:
  receiver: team
  group_by: [alertname, model]
  group_wait: 10s
  group_interval: 1m

receivers:
  # With no integration, alerts show only in Alertmanager's own page. Add yours, such as:
  - name: team
    # webhook_configs:
    #   - url: https://pager.example.com/hook
