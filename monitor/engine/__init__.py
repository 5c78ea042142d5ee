"""Apply a batch, advance the clock, take a snapshot.

The engine has one writer, is handed the time, and does no I/O of its own.
"""
