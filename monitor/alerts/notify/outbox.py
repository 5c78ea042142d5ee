"""Each receiver's pending notifications and firing alerts, stored in the database."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import msgspec

from monitor.alerts.finding import Finding
from monitor.alerts.incidents import Incident
from monitor.alerts.notify.bodies import Notification, labels_of
from monitor.config.sections.notify import NotifyConfig
from monitor.core.storage.codec import decode, encode
from monitor.core.storage.keys import FIRING_NOTIFICATION, NOTIFICATION_SERIAL, PENDING_NOTIFICATION
from monitor.core.storage.store import Store, under
from monitor.queries.alert_status import AlertStatus
from monitor.queries.snapshot import Snapshot

# Stands in for the name of a removed receiver, once another receiver has taken that name.
_REMOVED = "(removed)"


class PendingNotification(msgspec.Struct, rename={"notification": "notice"}):
    """A notification queued for a receiver. `rename` keeps the key that is stored."""

    receiver: str
    notification: Notification
    since: float
    """When it was queued."""
    destination: str = ""
    """The receiver's `destination`, which identifies the receiver if its name changes."""


@dataclass
class ReceiverQueue:
    """One receiver's part of the outbox."""

    pending: dict[bytes, PendingNotification] = field(default_factory=dict)
    """The notifications that are still to be delivered, by their stored key, oldest first."""
    firing: list[Notification] = field(default_factory=list)
    """The alerts that are firing and were queued for it, which Alertmanager is sent again."""


def record(
    database: Store,
    receivers: Mapping[str, NotifyConfig],
    snapshot: Snapshot,
    explain: Callable[[bytes, Snapshot], Finding],
) -> bool:
    """Queue a notification for each alert that began or ended since a receiver was last notified.

    It compares the alerts that fire now with those that each receiver was told of. Unlike following
    transitions, that also covers a receiver that was added, or labels that were changed, while an
    alert fires. `explain` describes an alert, given its key. Returns whether anything changed.
    """
    moved = _follow_receivers(database, receivers)
    notified = under(database, FIRING_NOTIFICATION)
    firing: dict[bytes, tuple[str, AlertStatus]] = {}
    for alert in (
        alert for alert in snapshot.alerts if alert.state == "firing" or alert.recovering
    ):
        labels = labels_of(alert)
        matching = [name for name, receiver in receivers.items() if receiver.wants(labels)]
        # Nobody wrote a default rule, so nobody can have meant it to reach no one.
        if not matching and snapshot.config.is_default(alert.name, alert.slice.get("model")):
            matching = list(receivers)
        for name in matching:
            # A recovering alert still counts as firing for those who were told of it.
            if (key := _firing_key(name, labels)) in notified or not alert.recovering:
                firing[key] = name, alert
    ended = [key for key in notified if key not in firing]
    present = {alert.key: alert for alert in snapshot.alerts if ended}
    for key in ended:
        old = decode(notified[key], PendingNotification)
        alert, began = old.notification.alert, old.notification.began
        current = present.get(alert.key)
        # No alert has the empty key, so it is described as one whose rule has changed or gone.
        finding = explain(alert.key if current and current.state != "firing" else b"", snapshot)
        alert = replace(alert, value=current.value if current else None)
        database.set_metadata({FIRING_NOTIFICATION + key: None})
        if old.receiver in receivers:
            end = Notification(alert, finding, began, snapshot.time)
            _enqueue(
                database, PendingNotification(old.receiver, end, snapshot.time, old.destination)
            )
    for key, (name, alert) in firing.items():
        if key not in notified:
            finding = explain(alert.key, snapshot)
            start = Notification(alert, finding, alert.since)
            entry = PendingNotification(name, start, snapshot.time, receivers[name].destination)
            _enqueue(database, entry)
            database.set_metadata({FIRING_NOTIFICATION + key: encode(entry)})
    return moved or firing.keys() != notified.keys()


def _firing_key(receiver: str, labels: Mapping[str, str]) -> bytes:
    return encode([receiver, sorted(labels.items())])


def _follow_receivers(database: Store, receivers: Mapping[str, NotifyConfig]) -> bool:
    """Keep notifications with their receivers after a config edit, and say whether any moved.

    A receiver with no name is named by its position in the config. Without this step, adding,
    removing or reordering receivers would send one team's notifications to another.
    """
    destinations = {name: receiver.destination for name, receiver in receivers.items()}
    names = {destination: name for name, destination in destinations.items()}
    old_keys, moved = [], {}
    for prefix in (FIRING_NOTIFICATION, PENDING_NOTIFICATION):
        for key, value in under(database, prefix).items():
            entry = decode(value, PendingNotification)
            if entry.destination == destinations.get(entry.receiver, ""):
                continue
            labels = labels_of(entry.notification.alert)
            if entry.destination in names:
                entry.receiver = names[entry.destination]
            elif entry.receiver in receivers and not receivers[entry.receiver].wants(labels):
                entry.receiver = _REMOVED
            # Otherwise the name stays: either the receiver's URL was corrected, or the receiver
            # was removed and no other has taken its name.
            entry.destination = destinations.get(entry.receiver, "")
            old_keys.append(prefix + key)
            new_key = _firing_key(entry.receiver, labels) if prefix == FIRING_NOTIFICATION else key
            moved[prefix + new_key] = encode(entry)
    database.set_metadata(dict.fromkeys(old_keys) | moved)
    return bool(moved)


def _enqueue(database: Store, entry: PendingNotification) -> None:
    serial = (int.from_bytes(database.metadata(NOTIFICATION_SERIAL) or b"") + 1).to_bytes(8)
    database.set_metadata(
        {NOTIFICATION_SERIAL: serial, PENDING_NOTIFICATION + serial: encode(entry)}
    )


def reword(database: Store, incident: Incident, follow_up: bool, now: float) -> None:
    """Update the stored notifications of a firing incident with its latest description.

    With `follow_up`, each receiver gets a new notification, and those that are pending stay as they
    are.
    """
    identity = incident.alert.name, incident.alert.slice, incident.alert.since, None
    prefixes = [FIRING_NOTIFICATION] if follow_up else [FIRING_NOTIFICATION, PENDING_NOTIFICATION]
    for prefix in prefixes:
        for key, value in under(database, prefix).items():
            entry = decode(value, PendingNotification)
            old = entry.notification
            if (old.alert.name, old.alert.slice, old.began, old.ended) != identity:
                continue
            alert = replace(old.alert, view=incident.alert.view)
            entry.notification = new = replace(old, alert=alert, finding=incident.finding)
            database.set_metadata({prefix + key: encode(entry)})
            if follow_up:
                repeat = replace(new, follow_up=True)
                _enqueue(
                    database, PendingNotification(entry.receiver, repeat, now, entry.destination)
                )


def update_queues(database: Store, done: Iterable[bytes]) -> dict[str, ReceiverQueue]:
    """Delete the `done` notifications, and return each receiver's queue."""
    for key in done:
        database.set_metadata({PENDING_NOTIFICATION + key: None})
    queues: dict[str, ReceiverQueue] = defaultdict(ReceiverQueue)
    for key, value in under(database, PENDING_NOTIFICATION).items():
        entry = decode(value, PendingNotification)
        queues[entry.receiver].pending[key] = entry
    for value in under(database, FIRING_NOTIFICATION).values():
        entry = decode(value, PendingNotification)
        queues[entry.receiver].firing.append(entry.notification)
    return dict(queues)
