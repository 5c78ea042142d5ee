"""The error after which a worker goes back to its last checkpoint."""


class RestartError(Exception):
    """The worker must start again from its last checkpoint."""
