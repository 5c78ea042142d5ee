"""Telling Alertmanager and webhooks about alerts."""
