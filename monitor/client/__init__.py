"""Sending events to a running monitor."""

from monitor.client.background import Client

__all__ = ["Client"]
