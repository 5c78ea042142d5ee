"""The ways to run the engine: as a service, from sources, with workers, or on files."""
