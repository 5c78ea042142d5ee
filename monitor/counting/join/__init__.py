"""Joining outcomes to predictions by id."""
