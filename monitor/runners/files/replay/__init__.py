"""A config run over historical files, on event time."""
