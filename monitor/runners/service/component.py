"""A part of the service that runs beside the writer: a source or a notifier."""

from collections.abc import Sequence

from monitor.alerts.manager import Transition
from monitor.config.schema import Config
from monitor.engine.durable import DurableEngine
from monitor.output.prometheus.series import Series
from monitor.queries.snapshot import Snapshot
from monitor.runners.service.writer import Writer


class ServiceComponent:
    """The base of the service's components. Each method does nothing unless it is overridden.

    The running config is always `writer.config`.
    """

    def __init__(self, writer: Writer) -> None:
        self.writer = writer

    def check(self, config: Config) -> None:
        """Raise `ConfigError` to refuse a config, at the start or on a reload."""

    async def run(self) -> None:
        """Do the component's work on the event loop, until cancelled."""

    def evaluated(
        self, state: DurableEngine, snapshot: Snapshot, changes: Sequence[Transition]
    ) -> None:
        """Called after each evaluation of the alert rules, with the alerts that changed state.

        This runs on the writer's thread, so it must be quick. What it stores is committed with the
        alerts' state.
        """

    def export(self, series: Series) -> None:
        """Add the component's series to a scrape. This runs on a reader's thread."""
