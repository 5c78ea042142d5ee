"""The `sources` section."""

from monitor.config.types import Section


class SourceConfig(Section):
    """Not built yet."""
