"""Answers drawn from counts over time: when a figure fell, where, and what is usual for it."""
