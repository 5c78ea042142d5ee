"""The samples behind the live page's chart over time."""

import asyncio
import logging
import time
from collections.abc import Sequence

from monitor.alerts.manager import Transition
from monitor.engine.durable import DurableEngine
from monitor.service.component import ServiceComponent
from monitor.service.writer import Writer
from monitor.snapshot import Snapshot
from monitor.views.recent import RecentSamples

log = logging.getLogger("evalmon")
_MIN_PAUSE = 0.5
# With many windows, samples come further apart rather than take more of a core than this.
_MAX_CPU = 0.01


class Page(ServiceComponent):
    """Samples each evaluation's snapshot, in the background."""

    def __init__(self, writer: Writer) -> None:
        super().__init__(writer)
        self.samples = RecentSamples()
        self._unsampled: Snapshot | None = None
        self.lock = asyncio.Lock()

    def evaluated(
        self, state: DurableEngine, snapshot: Snapshot, changes: Sequence[Transition]
    ) -> None:
        self._unsampled = snapshot

    async def run(self) -> None:
        while True:
            spent = await asyncio.to_thread(self._sample) if self._unsampled else 0.0
            await asyncio.sleep(max(_MIN_PAUSE, spent / _MAX_CPU))

    def _sample(self) -> float:
        snapshot, self._unsampled, start = self._unsampled, None, time.thread_time()
        try:
            if snapshot:
                self.samples.add(snapshot)
        except Exception:
            # A hole in a chart is no reason to stop counting and alerting.
            log.exception("sampling the page's history failed")
        return time.thread_time() - start
