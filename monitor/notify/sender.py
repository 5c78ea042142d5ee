"""Delivery to one receiver: in order, with retries, and with reminders for Alertmanager."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from monitor.config.notify import NotifyConfig
from monitor.notify import bodies
from monitor.notify.bodies import Notice
from monitor.notify.outbox import ReceiverQueue
from monitor.notify.post import DeliveryError, post

log = logging.getLogger("evalmon")
GIVE_UP_AFTER, MAX_OWED = 86400.0, 10_000
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0


class NotificationSender:
    """`done` collects the keys of what is no longer owed, until the outbox has struck them out."""

    def __init__(
        self,
        name: str,
        clock: Callable[[], float],
        send: Callable[[NotifyConfig, Any], Awaitable[None]] = post,
    ) -> None:
        self._name, self._clock, self._send = name, clock, send
        self.done: set[bytes] = set()
        self.sent = self.failed = self.dropped = 0
        self._pause = self._retry_at = self._reminded_at = 0.0

    async def deliver(
        self, receiver: NotifyConfig, account: ReceiverQueue, page: str | None, remind_every: float
    ) -> None:
        """Do what is due now."""
        owed = [(key, owed) for key, owed in account.owed.items() if key not in self.done]
        for index, (key, one) in enumerate(owed):
            if self._clock() - one.since > GIVE_UP_AFTER:
                self.drop(key, "it has been owed for a day")
            elif index < len(owed) - MAX_OWED:
                self.drop(key, f"over {MAX_OWED:,} are owed")
        if self._clock() < self._retry_at:
            return
        began: list[dict[str, str]] = []
        for key, one in [(key, one) for key, one in owed if key not in self.done]:
            if receiver.alertmanager:
                # Told both at once, Alertmanager would pass on neither the firing nor its end.
                if (labels := bodies.labels_of(one.notice.alert)) in began:
                    return
                began.append(labels)
            if not (error := await self._attempt(receiver, [one.notice], page)):
                self.done.add(key)
                self.sent += 1
            elif error.final:
                self.drop(key, str(error))
            else:
                return
        # Alertmanager forgets its alerts when it restarts.
        due = self._clock() >= self._reminded_at + remind_every
        if receiver.alertmanager and account.firing and due:
            self._reminded_at = self._clock()
            await self._attempt(receiver, account.firing, page)

    def drop(self, key: bytes, reason: str) -> None:
        """Give up on a notification."""
        self.done.add(key)
        self.dropped += 1
        log.error("a notification for receiver %r was dropped: %s", self._name, reason)

    async def _attempt(
        self, receiver: NotifyConfig, notices: Sequence[Notice], page: str | None
    ) -> DeliveryError | None:
        body: Any
        if receiver.alertmanager:
            body = [bodies.alertmanager(notice, page, self._clock()) for notice in notices]
        else:
            body = (bodies.slack if receiver.kind == "slack" else bodies.webhook)(notices[0], page)
        try:
            await self._send(receiver, body)
        except DeliveryError as error:
            self.failed += 1
            if not error.final:
                self._pause = min(2 * self._pause or _FIRST_PAUSE, _LONGEST_PAUSE)
                pause = max(self._pause, error.pause)
                self._retry_at = self._clock() + pause
                log.warning("cannot notify receiver %r: %s. Retry in %gs", self._name, error, pause)
            return error
        self._pause = 0.0
        return None
