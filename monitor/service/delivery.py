"""Notifications: written down on the writer's thread, and sent from the event loop."""

import asyncio
from collections.abc import Sequence

from monitor.alerts.manager import Transition
from monitor.config.notify import by_name
from monitor.config.schema import Config
from monitor.engine.durable import DurableEngine
from monitor.errors import ConfigError, StorageError, quoted
from monitor.export import names
from monitor.export.series import Series
from monitor.notify import outbox, post
from monitor.notify.outbox import ReceiverQueue
from monitor.notify.sender import NotificationSender
from monitor.service.component import ServiceComponent
from monitor.service.writer import Writer
from monitor.snapshot import Snapshot

_POLL = 0.5
_MAX_BETWEEN_REMINDERS = 60.0


class Delivery(ServiceComponent):
    """Each receiver has its own courier, so one that hangs holds up no other."""

    def __init__(self, writer: Writer) -> None:
        super().__init__(writer)
        self._couriers: dict[str, NotificationSender] = {}
        self._accounts: dict[str, ReceiverQueue] = {}
        self._stale = True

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
        if outbox.record(state.database, receivers, snapshot, state.engine.alerts.explain):
            self._stale = True

    async def run(self) -> None:
        busy: dict[str, asyncio.Task[None]] = {}
        try:
            async with asyncio.TaskGroup() as group:
                while True:
                    await self._settle()
                    for name in {*self._accounts} - {n for n, t in busy.items() if not t.done()}:
                        busy[name] = group.create_task(self._deliver(name))
                    await asyncio.sleep(_POLL)
        finally:
            await self._settle()  # so that a clean stop repeats nothing

    async def _deliver(self, name: str) -> None:
        config, account = self.writer.config, self._accounts[name]
        courier = self._couriers.setdefault(name, NotificationSender(name, self.writer.clock))
        if receiver := by_name(config.notify).get(name):
            every = min(config.evaluation_interval, _MAX_BETWEEN_REMINDERS)
            await courier.deliver(receiver, account, config.external_url or self.writer.url, every)
        else:
            for key in account.owed.keys() - courier.done:
                courier.drop(key, "it is no longer in the config")

    async def _settle(self) -> None:
        """Bring the accounts up to date. On a full disk, delivery goes on from the last ones."""
        done = {key for courier in self._couriers.values() for key in courier.done}
        if not (self._stale or done):
            return

        def settle(state: DurableEngine) -> dict[str, ReceiverQueue]:
            self._stale = False
            return outbox.settle(state.database, done)

        try:
            self._accounts = await self.writer.write(settle)
        except StorageError:
            self._stale = True
            return
        for courier in self._couriers.values():
            courier.done -= done

    def export(self, series: Series) -> None:
        for name in by_name(self.writer.config.notify):
            courier = self._couriers.get(name) or NotificationSender(name, self.writer.clock)
            owed = self._accounts.get(name, ReceiverQueue()).owed
            series.add(names.NOTIFICATIONS_SENT, (name,), courier.sent)
            series.add(names.NOTIFICATIONS_FAILED, (name,), courier.failed)
            series.add(names.NOTIFICATIONS_DROPPED, (name,), courier.dropped)
            series.add(names.NOTIFICATIONS_PENDING, (name,), len(owed))
