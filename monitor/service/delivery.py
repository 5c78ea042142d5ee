"""Not built yet."""

from monitor.service.companion import Companion


class Delivery(Companion):
    """Not built yet."""
