"""The records on the workers' own topics."""
