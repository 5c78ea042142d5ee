"""Sending events to a running monitor."""

from monitor.interfaces.client.background import Client

__all__ = ["Client"]
