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
"""The seconds that a notification waits for its explanation. A later one is sent separately."""


class Explainer:
    """Works out the explanation of each firing alert, and stores it with the incident.

    `run` runs on the event loop. The other methods run on the writer's thread.
    """

    def __init__(self, writer: Writer, on_answer: Callable[[], None]) -> None:
        self._writer, self._on_answer = writer, on_answer
        self._wake: Callable[[], object] = lambda: None
        # The serial numbers of the incidents whose first notification waits for an explanation.
        self._awaited: set[int] = set()
        self._deadline = 0.0

    def evaluated(self, state: DurableEngine, now: float) -> None:
        """After an evaluation of the rules, start on the alerts that need an explanation."""
        alerts = state.engine.alerts
        if not self._awaited:
            self._deadline = time.monotonic() + MAX_WAIT
        incidents = alerts.incidents.all
        just_fired = {serial for serial in alerts.questions if incidents[serial].alert.since == now}
        self._awaited |= just_fired
        if alerts.questions:
            self._wake()

    def may_notify(self) -> bool:
        """Whether new notifications may go out: all are explained, or the wait is over."""
        if time.monotonic() >= self._deadline:
            self._awaited.clear()
        return not self._awaited

    async def run(self) -> None:
        """Answer the requests for explanations one at a time, until cancelled."""
        asked = asyncio.Event()
        self._wake = partial(asyncio.get_running_loop().call_soon_threadsafe, asked.set)
        try:
            while True:
                with suppress(StorageError):  # the next evaluation asks again
                    while job := await self._writer.read(self._next):
                        serial, question = job
                        answer = await asyncio.to_thread(question.answer)
                        await self._writer.write(partial(self._record, serial, question, answer))
                        self._on_answer()
                await asked.wait()
                asked.clear()
        finally:
            self._wake = lambda: None

    def _next(self, state: DurableEngine) -> tuple[int, ExplanationRequest] | None:
        """The next incident's serial number and request. Those that are awaited come first."""
        questions = state.engine.alerts.questions.items()
        return min(questions, key=lambda job: job[0] not in self._awaited, default=None)

    def _record(
        self,
        serial: int,
        question: ExplanationRequest,
        answer: tuple[Finding, Mapping[str, str]] | None,
        state: DurableEngine,
    ) -> None:
        """Store an explanation, and put it into the incident's notifications."""
        alerts, in_time = state.engine.alerts, serial in self._awaited
        if alerts.questions.get(serial) is not question:  # withdrawn meanwhile, as by `forget`
            return
        before = alerts.incidents.all.get(serial)
        self._awaited.discard(serial)
        alerts.record(serial, answer)
        if before and answer:
            follow_up = not in_time and before.finding.explanation is None
            outbox.reword(state.database, alerts.incidents.all[serial], follow_up, state.engine.now)
