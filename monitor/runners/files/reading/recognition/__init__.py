"""Recognising which columns hold evalmon's fields, by their names and their values."""
