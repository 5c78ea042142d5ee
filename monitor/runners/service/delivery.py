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

_POLL_SECONDS = 0.5
_MAX_RESEND_INTERVAL = 60.0


class Delivery(ServiceComponent):
    """Stores a notification for each change of an alert, and sends it to the receivers.

    Each receiver has its own sender, so one that hangs holds up no other.
    """

    def __init__(self, writer: Writer) -> None:
        super().__init__(writer)
        self._senders: dict[str, NotificationSender] = {}
        self._storage_alert = StorageAlert()
        # Whether the outbox may have changed since the senders' queues were read from it.
        self._queues_outdated = True
        # How far the clock is ahead of the last time that is trusted, as after a jump.
        self._unconfirmed_seconds = 0.0
        self._explained = asyncio.Event()
        self._explainer = Explainer(writer, self._on_explained)

    def _on_explained(self) -> None:
        self._queues_outdated = True
        self._explained.set()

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
        self._unconfirmed_seconds = snapshot.time - snapshot.clock.confirmed
        config, storage = snapshot.config, self._storage_alert
        storage.evaluate(state.failure, snapshot.time, config.evaluation_interval)
        not_notified = {
            (rule.name, config.model_of(rule)) for rule in config.alerts if not rule.notify
        }
        alerts = [
            replace(alert, labels={**config.external_labels, **alert.labels})
            for alert in (*snapshot.alerts, storage.status)
            if (alert.name, alert.slice.get("model")) not in not_notified
        ]

        def explain(key: bytes, snapshot: Snapshot) -> Finding:
            if key == storage.status.key:
                return storage.finding
            return state.engine.alerts.explain(key, snapshot)

        if outbox.record(state.alert_store, receivers, replace(snapshot, alerts=alerts), explain):
            self._queues_outdated = True
        if not state.failure:  # otherwise an explanation could not be stored
            self._explainer.evaluated(state, snapshot.time)

    async def run(self) -> None:
        deliveries: dict[str, asyncio.Task[None]] = {}
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._explainer.run())
                while True:
                    self._explained.clear()
                    await self._update_queues()
                    busy = {name for name, task in deliveries.items() if not task.done()}
                    for name in self._senders.keys() - busy:
                        deliveries[name] = group.create_task(self._deliver(name))
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_POLL_SECONDS):
                            await self._explained.wait()
        finally:
            await self._update_queues()  # so that a clean stop repeats nothing

    async def _deliver(self, name: str) -> None:
        config = self.writer.config
        receiver, page = by_name(config.notify).get(name), self.writer.page
        resend_interval = min(config.evaluation_interval, _MAX_RESEND_INTERVAL)
        await self._senders[name].deliver(
            receiver, page, resend_interval, self._unconfirmed_seconds
        )

    async def _update_queues(self) -> None:
        """Remove what has been sent from the outbox, and give each sender its queue again.

        The senders keep their old queues while a new notification waits for its explanation.
        """
        done = {key for sender in self._senders.values() for key in sender.done}
        if not (self._queues_outdated or done):
            return

        def update(state: DurableEngine) -> dict[str, ReceiverQueue] | None:
            queues = outbox.update_queues(state.alert_store, done)
            self._queues_outdated = not self._explainer.may_notify()
            return None if self._queues_outdated else queues

        try:
            queues = await self.writer.write_alerts(update)
        except StorageError:
            self._queues_outdated = True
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
