"""Stored state: its keys and codec, the stores that hold it, and the data directory."""
