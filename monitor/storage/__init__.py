"""Durable state in RocksDB."""
