"""Answers that read a snapshot's history: reports on a range, series and explanations."""
