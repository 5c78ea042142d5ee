"""Not built yet."""

from monitor.service.companion import Companion


class Kafka(Companion):
    """Not built yet."""
