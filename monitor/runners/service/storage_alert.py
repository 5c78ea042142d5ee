"""The alert that tells every receiver that the data directory cannot be written."""

import math
from dataclasses import replace

from monitor.alerts.finding import Finding
from monitor.config.sections.labels import STORAGE_ALERT, STORAGE_LABELS
from monitor.queries.alert_status import AlertStatus

# A disk that is nearly full takes a write now and then, and must not page anew each time.
_EVALUATIONS_TO_RESOLVE = 4


class StorageAlert:
    """The alert's state. It is kept in memory, since it fires when nothing can be stored."""

    def __init__(self) -> None:
        self.status = AlertStatus(STORAGE_ALERT, "ok", {}, STORAGE_LABELS, {}, None, 0.0)
        self.finding = Finding("")
        self._last_failure = -math.inf

    def evaluate(self, failure: str | None, now: float, interval: float) -> None:
        """Update `status` and `finding`. `failure` is why nothing can be written at present."""
        if failure:
            self._last_failure = now
            self.finding = Finding(
                "evalmon cannot write to its data directory, so it refuses events and reads no "
                f"source. Its rules go on with what was counted before. The cause: {failure}"
            )
        firing = 0 <= now - self._last_failure < _EVALUATIONS_TO_RESOLVE * interval
        if not firing:
            self.finding = Finding("evalmon can write to its data directory again.")
        if firing != (self.status.state == "firing"):
            self.status = replace(self.status, state="firing" if firing else "ok", since=now)
