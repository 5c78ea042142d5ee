"""Sends alerts to Alertmanager and webhooks."""
