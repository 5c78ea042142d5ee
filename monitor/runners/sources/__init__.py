"""Streams that the service polls for events."""
