"""river's change detectors, made to report only a change for the worse."""

from typing import Any

import numpy as np

from monitor.alerts.detectors.trials import Steps
from monitor.config.sections.alerts import AlertConfig

_MAX_TRIALS = 1 << 16


class RiverDetector:
    """One of river's detectors, and the trials that it has seen since its last reset.

    Only those trials are stored. river can save a detector only by pickling it, and feeding the
    same trials to a new detector rebuilds it exactly. To bound their number, a detector that has
    found nothing in `_MAX_TRIALS` trials is rebuilt from the later half of them.
    """

    def __init__(self, rule: AlertConfig, stored: tuple[int, bytes] = (0, b"")) -> None:
        self._rule = rule
        count, bits = stored
        self._rebuild(np.unpackbits(np.frombuffer(bits, np.uint8), count=count).tolist())

    def _rebuild(self, history: list[int]) -> None:
        from river import drift

        rule = self._rule
        options: dict[str, Any] = rule.model_dump(include={"delta", "threshold"}, exclude_none=True)
        self._detector: Any = (
            drift.ADWIN(**options)
            if rule.detector == "adwin"
            else drift.PageHinkley(mode="up", **options)
        )
        self._history = bytearray(history)
        for failed in history:
            self._detector.update(failed)

    def stored(self) -> tuple[int, bytes]:
        """The number of trials and their packed bits, for `__init__`'s `stored`."""
        return len(self._history), np.packbits(np.frombuffer(self._history, np.uint8)).tobytes()

    def run(self, steps: Steps) -> int | None:
        """Take steps until one shows a change for the worse, and return its index, or None."""
        if len(steps) > 1:
            return self._run(steps.failures.tolist())
        # A bucket's trials have no order. Its failures are spread evenly among them, so that the
        # detector sees no change within the bucket.
        failures, trials = int(steps.failures[0]), int(steps.trials[0])
        spread = np.diff(np.arange(trials + 1) * failures // trials)
        return None if self._run(spread.tolist()) is None else 0

    def _run(self, trials: list[int]) -> int | None:
        for index, failed in enumerate(trials):
            self._detector.update(failed)
            self._history.append(failed)
            if self._detector.drift_detected:
                # ADWIN finds changes in both directions. Its estimate is then the failure rate
                # since the change, which is compared with the rate over all the trials.
                worse = self._rule.detector != "adwin" or (
                    self._detector.estimation > self._history.count(1) / len(self._history)
                )
                self._rebuild([])
                if worse:
                    return index
            elif len(self._history) >= _MAX_TRIALS:
                self._rebuild(list(self._history[_MAX_TRIALS // 2 :]))
        return None
