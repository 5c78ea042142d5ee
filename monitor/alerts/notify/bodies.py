"""A notification, and its request body for each kind of receiver."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from itertools import accumulate
from typing import Any

import msgspec

from monitor.alerts.finding import Finding
from monitor.config.sections.notify import NotifyConfig
from monitor.events.values import iso
from monitor.queries.alert_status import AlertStatus

# Alertmanager resolves an alert by itself when it has not heard of it for this long.
VALID_FOR = 240.0
# Slack refuses a text of over 3,000 characters, and a header of over 150.
_SLACK_TEXT, _SLACK_HEADER = 2900, 140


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
    end = now + VALID_FOR if notification.ended is None else min(notification.ended, now)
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
    """The body for a Slack incoming webhook, in Block Kit.

    It has a heading, the explanation, the figures, the rule's annotations, the links, and in small
    print the labels and the time. Users' text goes only where Slack reads no markup.
    """
    alert, finding = notification.alert, notification.finding
    state = "Still firing" if notification.follow_up else notification.state.capitalize()
    title = f"{state}: {alert.name}"
    if model := alert.slice.get("model"):
        title += f" on {model}"
    # An annotation that is just an address, such as a runbook's, becomes a link under its name.
    addresses = {"Open in evalmon": alert.link(page) or "", **alert.annotations}
    links = {name: link for name, url in addresses.items() if (link := _slack_link(url, name))}
    notes = [f"{name}: {text}" for name, text in alert.annotations.items() if name not in links]
    explanation = finding.explanation or ""
    paragraphs = explanation, finding.description.removeprefix(explanation), "\n".join(notes)
    texts = [_slack_text(paragraph.strip()) for paragraph in paragraphs if paragraph.strip()]
    if links:
        # These are not buttons, since Slack shows a warning on a button that no app answers.
        fitting = accumulate(links.values(), lambda line, link: f"{line}  ·  {link}")
        texts.append(_slack_markup([line for line in fitting if len(line) <= _SLACK_TEXT][-1]))
    times = f"Began {_slack_time(notification.began)}"
    if notification.ended is not None:
        times += f", ended {_slack_time(notification.ended)}"
    labels = "  ·  ".join(f"{name}: {value}" for name, value in alert.all_labels.items() if value)
    small_print = [_slack_text(labels)] if labels else []
    mark = "\N{LARGE RED CIRCLE}" if notification.ended is None else "\N{WHITE HEAVY CHECK MARK}"
    blocks = [
        {"type": "header", "text": _slack_text(f"{mark} {title}", _SLACK_HEADER)},
        *({"type": "section", "text": text} for text in texts),
        {"type": "context", "elements": [*small_print, _slack_markup(times)]},
    ]
    # With blocks, the top-level text is what a phone's notification shows.
    summary = _slack_text(f"{title}. {finding.description}")["text"]
    return {"text": summary, "mrkdwn": False, "blocks": blocks}


def _slack_text(text: str, limit: int = _SLACK_TEXT) -> dict[str, Any]:
    """Plain text, escaped so that `<!channel>` mentions nobody, and truncated between escapes."""
    escaped = escape(text, quote=False)
    if len(escaped) > limit:
        split = escaped.rfind("&", limit - len("&amp"), limit)
        escaped = escaped[: limit if split < 0 else split] + "..."
    return {"type": "plain_text", "text": escaped, "emoji": False}


def _slack_markup(text: str) -> dict[str, Any]:
    return {"type": "mrkdwn", "text": text, "verbatim": True}


def _slack_link(url: str, label: str) -> str | None:
    """The markup of a link, or None if `url` is no web address or is too long."""
    link = f"<{escape(url, quote=False)}|{label}>"
    return link if re.fullmatch(r"https?://[^\s<>|]+", url) and len(link) <= _SLACK_TEXT else None


def _slack_time(time: float) -> str:
    """Markup that Slack shows as a time in the reader's zone."""
    return f"<!date^{int(time)}^{{date_short}} {{time}}|{iso(int(time))}>"


def for_receiver(
    receiver: NotifyConfig, batch: Sequence[Notification], page: str | None, now: float
) -> Any:
    """The body of one request to a receiver. Only Alertmanager takes several notifications."""
    if receiver.alertmanager:
        return [alertmanager(notification, page, now) for notification in batch]
    (notification,) = batch
    return (slack if receiver.kind == "slack" else webhook)(notification, page)
