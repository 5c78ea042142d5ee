"""The stored record of incidents. An incident lasts from when an alert fires until it resolves."""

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
"""How many resolved incidents are kept."""
_ERASED = Finding("Its description named something that has since been forgotten.")


@dataclass(frozen=True)
class Recovery:
    """An alert's resolution, while its incident can still be reopened."""

    span: float
    """For how many seconds the alert must stay resolved."""
    finding: Finding
    """What receivers are then told."""


@dataclass(frozen=True)
class Incident:
    """One firing of an alert, with any others that followed soon after it resolved.

    `alert` has the time and the value at which it fired, with the latest description. `end` is when
    it resolved, and `explained_at` when its explanation was last worked out.
    """

    alert: AlertStatus
    finding: Finding
    end: float | None = None
    explained_at: float | None = None
    pairs: int = 0
    """How many pairs the alert's version had when it fired, where `flapping` needs that."""
    recovery: Recovery | None = None
    """Is set from when the alert resolves until receivers are told so."""

    def saying(self, finding: Finding, view: Mapping[str, str]) -> "Incident":
        """A copy with a new description, and a new page view for its link."""
        words = {"description": finding.description, "explanation": finding.explanation}
        return replace(self, alert=replace(self.alert, view=view, **words), finding=finding)  # type: ignore[arg-type]

    def to_dict(self, page: str | None) -> dict[str, Any]:
        """The incident as the HTTP API returns it. `page` is the live page's address."""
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
        """Every incident by its serial number, oldest first."""
        self.open = {
            incident.alert.key: serial
            for serial, incident in self.all.items()
            if incident.end is None
        }
        """The serial number of each firing alert's incident, by the alert's key."""
        self.recovering = {
            incident.alert.key: serial for serial, incident in self.all.items() if incident.recovery
        }
        """The same for each resolved alert whose incident can still be reopened."""
        self._last_serial = max(self.all, default=0)

    def begin(self, key: bytes, incident: Incident) -> None:
        """Open an incident for an alert that has fired. `key` is the alert's key."""
        self.open[key] = self._last_serial = self._last_serial + 1
        self.put(self._last_serial, incident)

    def reopen(self, key: bytes) -> Incident:
        """Go on with the incident of a recovering alert that has fired again."""
        self.open[key] = serial = self.recovering.pop(key)
        self.put(serial, replace(self.all[serial], end=None, recovery=None))
        return self.all[serial]

    def close(self, key: bytes) -> None:
        """End an alert's recovery, so that its next firing is a new incident."""
        serial = self.recovering.pop(key)
        self.put(serial, replace(self.all[serial], recovery=None))

    def end(self, key: bytes, now: float, recovery: Recovery | None = None) -> int:
        """Note that an alert has resolved. Returns its incident's serial number."""
        serial = self.open.pop(key)
        incident = self.all[serial]
        self.put(serial, replace(incident, end=max(now, incident.alert.since), recovery=recovery))
        if recovery:
            self.recovering[key] = serial
        if (excess := len(self.all) - len(self.open) - MAX_ENDED) > 0:
            ended = sorted((other.end, n) for n, other in self.all.items() if other.end is not None)
            self.delete(number for _, number in ended[:excess])
        return serial

    def put(self, serial: int, incident: Incident) -> None:
        """Add or replace an incident, in memory and in the store."""
        self.all[serial] = incident
        self._store.set_metadata({keys.INCIDENT + serial.to_bytes(8): encode(incident)})

    def delete(self, serials: Iterable[int]) -> None:
        """Remove incidents from memory and from the store."""
        for serial in serials:
            if (incident := self.all.pop(serial)).recovery:
                del self.recovering[incident.alert.key]
            self._store.set_metadata({keys.INCIDENT + serial.to_bytes(8): None})

    def forget(self, model: str, labels: Sequence[Mapping[str, str]], dry_run: bool) -> int:
        """Delete a model's incidents that match any of the label sets, and return how many matched.

        Other incidents may mention a forgotten name in their description. A resolved one has its
        description erased. An open one is deleted, and the next evaluation opens it again.
        """
        of_model = {
            n: incident
            for n, incident in self.all.items()
            if incident.alert.slice["model"] == model
        }
        matching = {n for n, incident in of_model.items() if incident.alert.is_about(model, labels)}
        if dry_run or not labels:
            return len(matching)
        names = [
            name for label_set in labels for key, name in label_set.items() if key != "segment"
        ]
        spellings = "|".join(
            re.escape(spelling) for name in names for spelling in (quoted(name), name) if spelling
        )
        mention = re.compile(rf"(?<![\w.])(?:{spellings})(?!\.?\w)")
        mentioning = {
            n for n in of_model.keys() - matching if mention.search(of_model[n].finding.description)
        }
        for serial in mentioning:
            self.put(serial, of_model[serial].saying(_ERASED, {}))
        self.delete(matching | mentioning.intersection(self.open.values()))
        self.open = {key: serial for key, serial in self.open.items() if serial in self.all}
        return len(matching)

    def newest_first(self) -> list[Incident]:
        """All the incidents, newest first, in a new list that later changes do not affect."""
        return list(reversed(self.all.values()))
