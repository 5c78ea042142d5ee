"""Delivers notifications to one receiver, in order and with retries."""

import logging
from collections.abc import Callable, Sequence

from monitor.alerts.notify import bodies
from monitor.alerts.notify.bodies import Notification
from monitor.alerts.notify.outbox import ReceiverQueue
from monitor.alerts.notify.post import NotificationError, post
from monitor.config.sections.notify import NotifyConfig
from monitor.core.retry import Backoff

log = logging.getLogger("evalmon")
# A notification is dropped once it is this many seconds old, or this many newer ones are pending.
MAX_AGE, MAX_PENDING = 86400.0, 10_000
_BACKOFF = Backoff(first=1, longest=60, longest_retry_after=600)
# A receiver counts as failing for this many seconds after a failed request. That is longer than any
# wait for a retry, but not for ever, since some failures are never retried.
_FAILING_FOR = 900.0


class NotificationSender:
    """Sends the notifications in `queue` to one receiver.

    `done` has the keys of those that were sent or dropped, for the outbox to delete.
    """

    def __init__(self, name: str, clock: Callable[[], float]) -> None:
        self._name, self._clock, self.queue = name, clock, ReceiverQueue()
        self.done: set[bytes] = set()
        self.sent = self.failed = self.dropped = self._failures = 0
        self._retry_at = self._pause = self._resent_at = self._failing_until = 0.0

    @property
    def failing(self) -> bool:
        """Whether the last request failed, and recently enough to matter."""
        return self._is_waiting(self._failing_until, _FAILING_FOR)

    def _is_waiting(self, until: float, longest: float) -> bool:
        """Whether the time `until` is still ahead.

        A wait of more than `longest` seconds was set while the clock was wrongly ahead, so it
        counts as over.
        """
        return 0 < until - self._clock() <= longest + 1

    async def deliver(
        self,
        receiver: NotifyConfig | None,
        page: str | None,
        resend_every: float,
        clock_may_lead_by: float = 0.0,
    ) -> None:
        """Send the pending notifications, unless it is too soon after a failure.

        `receiver` is None if it has left the config. Alertmanager is also sent the firing alerts
        again every `resend_every` seconds. `clock_may_lead_by` is how many seconds the clock may be
        ahead, which do not count towards a notification's age.
        """
        pending = [item for item in self.queue.pending.items() if item[0] not in self.done]
        for index, (key, entry) in enumerate(pending):
            if not receiver:
                self._drop(key, "it is no longer in the config")
            elif self._clock() - clock_may_lead_by - entry.since > MAX_AGE:
                self._drop(key, "it has been pending for a day")
            elif index < len(pending) - MAX_PENDING:
                self._drop(key, f"over {MAX_PENDING:,} are pending")
        if not receiver or self._is_waiting(self._retry_at, self._pause):
            return
        sent_labels: list[dict[str, str]] = []
        for key, entry in [(key, entry) for key, entry in pending if key not in self.done]:
            if entry.destination not in ("", receiver.destination):
                # The config has just changed. The next evaluation finds this entry's receiver.
                return
            if receiver.alertmanager:
                # If an alert's firing and its resolution arrived together, Alertmanager would pass
                # on neither. So the second waits for the next delivery.
                if (labels := bodies.labels_of(entry.notification.alert)) in sent_labels:
                    return
                sent_labels.append(labels)
            if not (error := await self._attempt(receiver, [entry.notification], page)):
                self.done.add(key)
                self.sent += 1
            elif error.final:
                self._drop(key, str(error))
            else:
                return
        # Alertmanager forgets its alerts when it restarts.
        due = not self._is_waiting(self._resent_at + resend_every, resend_every)
        if receiver.alertmanager and self.queue.firing and due:
            self._resent_at = self._clock()
            await self._attempt(receiver, self.queue.firing, page)

    def _drop(self, key: bytes, reason: str) -> None:
        self.done.add(key)
        self.dropped += 1
        log.error("a notification for receiver %r was dropped: %s", self._name, reason)

    async def _attempt(
        self, receiver: NotifyConfig, batch: Sequence[Notification], page: str | None
    ) -> NotificationError | None:
        """Make one request, and return its error, if any. A failure may schedule a retry."""
        try:
            await post(receiver, bodies.for_receiver(receiver, batch, page, self._clock()))
        except NotificationError as error:
            self.failed += 1
            self._failing_until = self._clock() + _FAILING_FOR
            if not error.final:
                self._failures += 1
                pause = _BACKOFF.delay(self._failures, error.retry_after)
                self._retry_at, self._pause = self._clock() + pause, pause
                log.warning("cannot notify receiver %r: %s. Retry in %gs", self._name, error, pause)
            return error
        self._failures, self._failing_until = 0, 0.0
        return None
