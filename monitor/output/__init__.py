"""What readers are shown: series, rules, dashboards, text and the page."""
