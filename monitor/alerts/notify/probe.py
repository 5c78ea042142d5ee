"""Sends a marked test alert to every receiver, in the form that a real alert would have."""

import asyncio
import time
from typing import NamedTuple

from monitor.alerts.finding import Finding
from monitor.alerts.notify import bodies
from monitor.alerts.notify.bodies import Notification
from monitor.alerts.notify.post import NotificationError, post
from monitor.config.schema import Config
from monitor.config.sections.notify import NotifyConfig, by_name
from monitor.queries.alert_status import AlertStatus

NAME = "EvalmonTest"
_FIRING = Finding("This is a test, sent by `evalmon check --send-test`. Nothing is wrong.")
_RESOLVED = Finding("The test is over. Nothing was wrong.")


class Delivery(NamedTuple):
    """Whether a receiver took the test alert, and a sentence on its answer that has no secret."""

    succeeded: bool
    text: str


def send_to_all(config: Config, page: str) -> dict[str, Delivery]:
    """Send the alert to each receiver, whatever its `match`. `page` is the live page's address."""
    now = time.time()
    alert = AlertStatus(
        NAME, "firing", {}, {**config.external_labels, "test": "true"}, {}, None, now
    )
    receivers = by_name(config.notify)

    async def send() -> list[Delivery]:
        return await asyncio.gather(*(_send(each, alert, page) for each in receivers.values()))

    return dict(zip(receivers, asyncio.run(send()), strict=True))


async def _send(receiver: NotifyConfig, alert: AlertStatus, page: str) -> Delivery:
    async def notify(finding: Finding, ended: float | None = None) -> int:
        notification = Notification(alert, finding, alert.since, ended)
        return await post(
            receiver, bodies.for_receiver(receiver, [notification], page, time.time())
        )

    try:
        status = await notify(_FIRING)
    except NotificationError as error:
        return Delivery(False, f"FAILED: {error}.")
    answered = f"it answered {status}"
    if receiver.alertmanager:
        # Alertmanager waits before it passes an alert on, and would drop one that had resolved.
        minutes = bodies.VALID_FOR / 60
        return Delivery(True, f"{answered}. The alert resolves by itself in {minutes:g} minutes.")
    try:
        await notify(_RESOLVED, time.time())
    except NotificationError as error:
        return Delivery(False, f"FAILED: it took the alert, but not its resolution: {error}.")
    return Delivery(True, f"{answered}, and took the alert's resolution too.")
