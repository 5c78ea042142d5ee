"""Decoding files and request bodies into tables."""
