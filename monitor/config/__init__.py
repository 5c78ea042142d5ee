"""The YAML config: its schema, and loading it with errors that give file, line and fix."""
