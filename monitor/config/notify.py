"""The `notify` section."""

from monitor.config.types import Section

ExternalUrl = str


class NotifyConfig(Section):
    """Not built yet."""
