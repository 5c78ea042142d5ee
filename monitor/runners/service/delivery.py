"""Notifications: stored on the writer's thread, and sent from the event loop."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from monitor.alerts.finding import Finding
from monitor.alerts.manager import Transition
from monitor.alerts.notify import outbox, post
from monitor.alerts.notify.outbox import ReceiverQueue
from monitor.alerts.notify.sender import NotificationSender
from monitor.config.schema import Config
from monitor.config.sections.notify import by_name
from monitor.core.errors import ConfigError, StorageError, quoted
from monitor.engine.durable import DurableEngine
from monitor.output.prometheus import names
from monitor.output.prometheus.series import Series
from monitor.queries.snapshot import Snapshot
from monitor.runners.service.component import ServiceComponent
from monitor.runners.service.explainer import Explainer
from monitor.runners.service.storage_alert import StorageAlert
from monitor.runners.service.writer import Writer

_POLL = 0.5
_MAX_RESEND_INTERVAL = 60.0


class Delivery(ServiceComponent):
    """Each receiver has its own sender, so one that hangs holds up no other."""

    def __init__(self, writer: Writer) -> None:
        super().__init__(writer)
        self._senders: dict[str, NotificationSender] = {}
        self._storage_alert = StorageAlert()
        self._stale, self._doubted = True, 0.0
        self._answered, self._explainer = asyncio.Event(), Explainer(writer, self._on_answer)

    def _on_answer(self) -> None:
        self._stale = True
        self._answered.set()

    def check(self, config: Config) -> None:
        for name, receiver in by_name(config.notify).items():
            try:
                post.target(receiver)
            except ConfigError as error:
                raise ConfigError(f"notify: receiver {quoted(name)}: {error}") from None

    def evaluated(
        self, state: DurableEngine, snapshot: Snapshot, changes: Sequence[Transition]
    ) -> None:
        receivers = by_name(snapshot.config.notify)
        self._doubted = snapshot.time - snapshot.clock.confirmed
        config, storage = snapshot.config, self._storage_alert
        storage.evaluate(state.failure, snapshot.time, config.evaluation_interval)
        silent = {(rule.name, config.model_of(rule)) for rule in config.alerts if not rule.notify}
        alerts = [
            replace(alert, labels={**config.external_labels, **alert.labels})
            for alert in (*snapshot.alerts, storage.status)
            if (alert.name, alert.slice.get("model")) not in silent
        ]

        def explain(key: bytes, snapshot: Snapshot) -> Finding:
            if key == storage.status.key:
                return storage.finding
            return state.engine.alerts.explain(key, snapshot)

        if outbox.record(state.alert_store, receivers, replace(snapshot, alerts=alerts), explain):
            self._stale = True
        if not state.failure:  # an explanation could not be stored
            self._explainer.evaluated(state, snapshot.time)

    async def run(self) -> None:
        busy: dict[str, asyncio.Task[None]] = {}
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._explainer.run())
                while True:
                    self._answered.clear()
                    await self._update_queues()
                    for name in {*self._senders} - {n for n, t in busy.items() if not t.done()}:
                        busy[name] = group.create_task(self._deliver(name))
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_POLL):
                            await self._answered.wait()
        finally:
            await self._update_queues()  # so that a clean stop repeats nothing

    async def _deliver(self, name: str) -> None:
        config = self.writer.config
        receiver, page = by_name(config.notify).get(name), self.writer.page
        every = min(config.evaluation_interval, _MAX_RESEND_INTERVAL)
        await self._senders[name].deliver(receiver, page, every, self._doubted)

    async def _update_queues(self) -> None:
        """Reload the queues from the outbox."""
        done = {key for sender in self._senders.values() for key in sender.done}
        if not (self._stale or done):
            return

        def update(state: DurableEngine) -> dict[str, ReceiverQueue] | None:
            queues = outbox.update_queues(state.alert_store, done)
            self._stale = not self._explainer.release()
            return None if self._stale else queues

        try:
            queues = await self.writer.write_alerts(update)
        except StorageError:
            self._stale = True
            return
        if queues is None:
            return
        for name in {*queues, *self._senders}:
            sender = self._senders.setdefault(name, NotificationSender(name, self.writer.clock))
            sender.queue, sender.done = queues.get(name, ReceiverQueue()), sender.done - done

    def export(self, series: Series) -> None:
        for name in by_name(self.writer.config.notify):
            sender = self._senders.get(name) or NotificationSender(name, self.writer.clock)
            series.add(names.NOTIFICATIONS_SENT, (name,), sender.sent)
            series.add(names.NOTIFICATIONS_FAILED, (name,), sender.failed)
            series.add(names.NOTIFICATIONS_DROPPED, (name,), sender.dropped)
            series.add(names.NOTIFICATIONS_FAILING, (name,), sender.failing)
            series.add(names.NOTIFICATIONS_PENDING, (name,), len(sender.queue.pending))
