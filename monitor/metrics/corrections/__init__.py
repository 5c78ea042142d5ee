"""Corrections for outcomes that are late, or are only a sample."""
