"""Each time that an alert has fired, in the store."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from monitor.alerts.finding import Finding
from monitor.core.errors import quoted
from monitor.core.storage import keys
from monitor.core.storage.codec import decode, encode
from monitor.core.storage.store import Store, under
from monitor.events.values import iso
from monitor.queries.alert_status import AlertStatus

MAX_ENDED = 1000
_ERASED = Finding("Its description named something that has since been forgotten.")


@dataclass(frozen=True)
class Incident:
    """One alert from when it fired. `alert` has that time and value, and the latest words."""

    alert: AlertStatus
    finding: Finding
    end: float | None = None
    explained_at: float | None = None

    def saying(self, finding: Finding, view: Mapping[str, str]) -> "Incident":
        """The incident with other words, and another view for its link."""
        words = {"description": finding.description, "explanation": finding.explanation}
        return replace(self, alert=replace(self.alert, view=view, **words), finding=finding)  # type: ignore[arg-type]

    def to_dict(self, page: str | None) -> dict[str, Any]:
        """As the HTTP API gives it. `page` is the live page's address."""
        alert, end = self.alert, None if self.end is None else iso(self.end)
        until = {"to": end} if end and "from" in alert.view else {}
        return {
            "alert": alert.name,
            "labels": alert.all_labels,
            "start": iso(alert.since),
            "end": end,
            "value": alert.value,
            "explanation": alert.explanation or alert.description,
            "url": replace(alert, view={**alert.view, **until}).link(page),
        }


class Incidents:
    """The incidents that are firing and the last `MAX_ENDED` to end, by serial number."""

    def __init__(self, store: Store) -> None:
        self._store = store
        stored = under(store, keys.INCIDENT).items()
        self.all: dict[int, Incident] = {
            int.from_bytes(key): decode(value, Incident) for key, value in stored
        }
        """Oldest first."""
        self.open = {own.alert.key: serial for serial, own in self.all.items() if own.end is None}
        """The serial number of each firing alert's, by `key_of`."""
        self._last_serial = max(self.all, default=0)

    def begin(self, key: bytes, incident: Incident) -> None:
        """Add one for an alert that has fired."""
        self.open[key] = self._last_serial = self._last_serial + 1
        self.put(self._last_serial, incident)

    def end(self, key: bytes, now: float) -> int:
        """Note that an alert has resolved. Returns its incident's serial number."""
        incident = self.all[serial := self.open.pop(key)]
        self.put(serial, replace(incident, end=max(now, incident.alert.since)))
        if (excess := len(self.all) - len(self.open) - MAX_ENDED) > 0:
            ended = sorted((own.end, n) for n, own in self.all.items() if own.end is not None)
            self.delete(number for _, number in ended[:excess])
        return serial

    def put(self, serial: int, incident: Incident) -> None:
        """Add or replace one."""
        self.all[serial] = incident
        self._store.set_metadata({keys.INCIDENT + serial.to_bytes(8): encode(incident)})

    def delete(self, serials: Iterable[int]) -> None:
        """Remove some."""
        for serial in serials:
            del self.all[serial]
            self._store.set_metadata({keys.INCIDENT + serial.to_bytes(8): None})

    def forget(self, model: str, labels: Sequence[Mapping[str, str]], dry_run: bool) -> int:
        """Delete those with any of some sets of labels, and say how many there were.

        Another that names one loses its words or, if it is open, is begun again by the rules.
        """
        ours = {n: own for n, own in self.all.items() if own.alert.slice["model"] == model}
        about = {n for n, own in ours.items() if own.alert.is_about(model, labels)}
        if dry_run or not labels:
            return len(about)
        names = [name for own in labels for key, name in own.items() if key != "segment"]
        spellings = "|".join(re.escape(s) for name in names for s in (quoted(name), name) if s)
        mention = re.compile(rf"(?<![\w.])(?:{spellings})(?!\.?\w)")
        naming = {n for n in ours.keys() - about if mention.search(ours[n].finding.description)}
        for serial in naming:
            self.put(serial, ours[serial].saying(_ERASED, {}))
        self.delete(about | naming.intersection(self.open.values()))
        self.open = {key: serial for key, serial in self.open.items() if serial in self.all}
        return len(about)

    def newest_first(self) -> list[Incident]:
        """A list that later changes leave alone."""
        return list(reversed(self.all.values()))
