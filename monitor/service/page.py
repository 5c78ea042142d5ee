"""Not built yet."""

from monitor.service.companion import Companion


class Page(Companion):
    """Not built yet."""
