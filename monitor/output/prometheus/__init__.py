"""What Prometheus scrapes, and the rules and dashboards that read it."""
