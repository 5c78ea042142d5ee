"""Joins predictions to their outcomes, and keeps counts of them up to date."""
