"""What each receiver has been told or is owed, kept as notes in the database."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import msgspec

from monitor.alerts.finding import Finding
from monitor.alerts.manager import key_of
from monitor.config.notify import NotifyConfig
from monitor.notify.bodies import Notice, labels_of
from monitor.snapshot import AlertStatus, Snapshot
from monitor.storage.rocks import Database

_OWED, _FIRING, _SERIAL = b"no", b"nf", b"ns"
_encode, _decode = msgspec.msgpack.encode, msgspec.msgpack.decode


@dataclass(frozen=True)
class Owed:
    """A notice that a receiver has not yet taken."""

    receiver: str
    notice: Notice
    since: float


@dataclass
class ReceiverQueue:
    """One receiver's part of the outbox."""

    owed: dict[bytes, Owed] = field(default_factory=dict)
    """Oldest first."""
    firing: list[Notice] = field(default_factory=list)


def record(
    database: Database,
    receivers: Mapping[str, NotifyConfig],
    snapshot: Snapshot,
    explain: Callable[[bytes, Snapshot], Finding],
) -> bool:
    """Owe each receiver the difference between what fires and what it was last told of.

    Going by the difference, not by transitions, also covers a receiver that was added, or labels
    that were changed, while an alert fires. Returns whether anything changed.
    """
    told = database.notes(_FIRING)
    firing: dict[bytes, tuple[str, AlertStatus]] = {}
    for alert in (alert for alert in snapshot.alerts if alert.state == "firing"):
        labels = labels_of(alert)
        for name in (name for name, receiver in receivers.items() if receiver.wants(labels)):
            firing[_encode([name, sorted(labels.items())])] = name, alert
    ended, begun = [key for key in told if key not in firing], [k for k in firing if k not in told]
    present = {key_of(alert.name, alert.slice): alert for alert in snapshot.alerts if ended}
    for key in ended:
        old = _decode(told[key], type=Owed)
        alert, own = old.notice.alert, key_of(old.notice.alert.name, old.notice.alert.slice)
        now = present.get(own)
        finding = explain(own if now and now.state != "firing" else b"", snapshot)
        alert = replace(alert, value=now.value if now else None)
        notice = Notice(alert, finding, old.notice.began, snapshot.time)
        database.set_note(_FIRING + key, None)
        if old.receiver in receivers:
            _owe(database, Owed(old.receiver, notice, snapshot.time))
    for key in begun:
        name, alert = firing[key]
        notice = Notice(alert, explain(key_of(alert.name, alert.slice), snapshot), alert.since)
        database.set_note(_FIRING + key, _encode(owed := Owed(name, notice, snapshot.time)))
        _owe(database, owed)
    return bool(ended or begun)


def _owe(database: Database, owed: Owed) -> None:
    serial = (int.from_bytes(database.note(_SERIAL) or b"") + 1).to_bytes(8)
    database.set_note(_SERIAL, serial)
    database.set_note(_OWED + serial, _encode(owed))


def settle(database: Database, done: Iterable[bytes]) -> dict[str, ReceiverQueue]:
    """Strike out what is no longer owed, and give each receiver's account."""
    for key in done:
        database.set_note(_OWED + key, None)
    accounts: dict[str, ReceiverQueue] = defaultdict(ReceiverQueue)
    for key, value in database.notes(_OWED).items():
        owed = _decode(value, type=Owed)
        accounts[owed.receiver].owed[key] = owed
    for value in database.notes(_FIRING).values():
        owed = _decode(value, type=Owed)
        accounts[owed.receiver].firing.append(owed.notice)
    return dict(accounts)
