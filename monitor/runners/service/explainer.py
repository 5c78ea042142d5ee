"""Explains firing alerts on a thread of its own, so that ingest never waits for that."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from monitor.alerts.explaining import ExplanationRequest
from monitor.alerts.finding import Finding
from monitor.alerts.notify import outbox
from monitor.core.errors import StorageError
from monitor.engine.durable import DurableEngine
from monitor.runners.service.writer import Writer

MAX_WAIT = 1.0
"""How long a notification may wait for its explanation. A later one follows by itself."""


class Explainer:
    """`run` is for the event loop. The other methods are for the writer's thread."""

    def __init__(self, writer: Writer, on_answer: Callable[[], None]) -> None:
        self._writer, self._on_answer = writer, on_answer
        self._wake: Callable[[], object] = lambda: None
        self._awaited: set[int] = set()
        self._deadline = 0.0

    def evaluated(self, state: DurableEngine, now: float) -> None:
        """Start on the alerts that are due an explanation."""
        alerts = state.engine.alerts
        if not self._awaited:
            self._deadline = time.monotonic() + MAX_WAIT
        incidents = alerts.incidents.all
        self._awaited |= {n for n in alerts.questions if incidents[n].alert.since == now}
        if alerts.questions:
            self._wake()

    def release(self) -> bool:
        """Whether new notifications may go out, explained or not."""
        if time.monotonic() >= self._deadline:
            self._awaited.clear()
        return not self._awaited

    async def run(self) -> None:
        """Work until cancelled."""
        asked = asyncio.Event()
        self._wake = partial(asyncio.get_running_loop().call_soon_threadsafe, asked.set)
        try:
            while True:
                with suppress(StorageError):  # the next evaluation asks again
                    while job := await self._writer.read(self._next):
                        answer = await asyncio.to_thread(job[1].answer)
                        await self._writer.write(partial(self._record, *job, answer))
                        self._on_answer()
                await asked.wait()
                asked.clear()
        finally:
            self._wake = lambda: None

    def _next(self, state: DurableEngine) -> tuple[int, ExplanationRequest] | None:
        questions = state.engine.alerts.questions.items()
        return min(questions, key=lambda job: job[0] not in self._awaited, default=None)

    def _record(
        self,
        serial: int,
        question: ExplanationRequest,
        answer: tuple[Finding, Mapping[str, str]] | None,
        state: DurableEngine,
    ) -> None:
        alerts, in_time = state.engine.alerts, serial in self._awaited
        if alerts.questions.get(serial) is not question:  # as after `forget`
            return
        before = alerts.incidents.all.get(serial)
        self._awaited.discard(serial)
        alerts.record(serial, answer)
        if before and answer:
            follow_up = not in_time and before.finding.explanation is None
            outbox.reword(state.database, alerts.incidents.all[serial], follow_up, state.engine.now)
