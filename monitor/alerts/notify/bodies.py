"""A notification, and its request body for each kind of receiver."""

from dataclasses import dataclass
from html import escape
from typing import Any

import msgspec

from monitor.alerts.finding import Finding
from monitor.events.values import iso
from monitor.queries.alert_status import AlertStatus

# Alertmanager resolves an alert by itself when it has not heard of it for this long.
_VALID_FOR = 240.0
# Slack refuses a text of over 3,000 characters.
_SLACK_TEXT = 2900


@dataclass(frozen=True)
class Notification:
    """The news that an alert is firing or, if `ended` is set, that it has resolved."""

    alert: AlertStatus
    finding: Finding
    began: float
    ended: float | None = None
    follow_up: bool = False
    """Whether it repeats an earlier firing notification, to add an explanation that came late."""

    @property
    def state(self) -> str:
        """`firing` or `resolved`."""
        return "firing" if self.ended is None else "resolved"


def labels_of(alert: AlertStatus) -> dict[str, str]:
    """The labels that identify an alert to a receiver. Those with an empty value are left out."""
    labels = {"alertname": alert.name, **alert.all_labels}
    return {name: value for name, value in labels.items() if value}


def alertmanager(notification: Notification, page: str | None, now: float) -> dict[str, Any]:
    """One alert in the array that Alertmanager's API v2 takes.

    `page` is the address of the live page, here and in the other bodies.
    """
    alert, description = notification.alert, notification.finding.description
    end = now + _VALID_FOR if notification.ended is None else min(notification.ended, now)
    began = min(notification.began, now)  # the clock may have gone back
    # If the rule has a `description` annotation, the text with the figures goes in `details`.
    annotations = {"summary": description, **alert.annotations}
    annotations["details" if "description" in annotations else "description"] = description
    return {
        "labels": labels_of(alert),
        "annotations": annotations | dict(alert.annotations),
        "startsAt": iso(began),
        "endsAt": iso(max(end, began)),
        "generatorURL": alert.link(page) or "",
    }


def webhook(notification: Notification, page: str | None) -> dict[str, Any]:
    """The generic JSON body."""
    alert = notification.alert
    return {
        "time": iso(notification.ended or notification.began),
        "alert": alert.name,
        "state": notification.state,
        "labels": alert.all_labels,
        "annotations": dict(alert.annotations),
        "value": alert.value,
        **msgspec.to_builtins(notification.finding),
        "follow_up": notification.follow_up,
        "began": iso(notification.began),
        "url": alert.link(page),
    }


def slack(notification: Notification, page: str | None) -> dict[str, Any]:
    """The body for a Slack incoming webhook. Users' text goes only where Slack reads no markup."""
    alert = notification.alert
    state = "Still firing" if notification.follow_up else notification.state.capitalize()
    title = f"{state}: {alert.name}"
    lines = [
        title,
        notification.finding.description,
        *(f"{k}: {v}" for k, v in [*alert.annotations.items(), *alert.labels.items()]),
    ]
    text = {"type": "plain_text", "text": _for_slack("\n".join(lines)), "emoji": False}
    blocks = [{"type": "section", "text": text}]
    if (url := alert.link(page)) and len(url := escape(url, quote=False)) <= _SLACK_TEXT:
        text = {"type": "mrkdwn", "text": f"<{url}|Open in evalmon>", "verbatim": True}
        blocks.append({"type": "section", "text": text})
    # With blocks, the top-level text is what a phone's notification shows.
    return {"text": _for_slack(" ".join(lines[:2])), "mrkdwn": False, "blocks": blocks}


def _for_slack(text: str) -> str:
    """Escape text, so that `<!channel>` mentions nobody, and truncate it between escapes."""
    escaped = escape(text, quote=False)
    if len(escaped) <= _SLACK_TEXT:
        return escaped
    split = escaped.rfind("&", _SLACK_TEXT - len("&amp"), _SLACK_TEXT)
    return escaped[: _SLACK_TEXT if split < 0 else split] + "..."
