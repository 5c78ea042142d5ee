"""Matching outcomes to predictions, one id at a time, wherever the entries are kept."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from monitor.clock import Clock
from monitor.counts.changes import CORRECTION, EXPIRY, OUTCOME, PREDICTION, RETRACTION
from monitor.counts.multilabel import PREDICTED_SET
from monitor.events.vocabulary import AWAITING, EXPIRED, FIRST_CLASS, UNSEEN

Values = dict[str, float | bytes] | None
"""A row's numbers, such as its weight, and a multilabel row's sets, by name."""
# A change's flags are its cause, and these bits.
REMOVED, ASSUMED = 16, 32
_CLASS_AND_SCORE = slice(20, 24)  # of a payload
Change = tuple[bytes, int, int, int, float, Values]
"""The payload, flags, actual class, `matched`, `outcome_time` and values."""


class Prediction(Struct, array_like=True, gc=False):
    """One version's prediction for an id, and how it is counted at present."""

    version: int
    time: float
    payload: bytes
    """The rest of its row, which never changes."""
    actual: int = UNSEEN
    matched: int = 0
    outcome_time: float = 0.0
    assumed: bool = False
    values: Values = None


Record = tuple[Prediction | None, int, Values, float, int]
"""One row: its prediction, actual class (or `AWAITING`), values, time and sequence number."""


def _said(prediction: Prediction) -> tuple[bytes, object]:
    return prediction.payload[_CLASS_AND_SCORE], (prediction.values or {}).get(PREDICTED_SET)


class Entry(Struct, array_like=True, gc=False):
    """All that is known of an id."""

    arrived: float
    predictions: list[Prediction]
    actual: int = AWAITING
    """The real outcome that stands. An assumed one is only ever in a prediction."""
    outcome_time: float = 0.0
    first_outcome_time: float = 0.0
    values: Values = None
    """Those that outcomes gave. They replace a prediction's own."""


class Assumption(NamedTuple):
    """Silence for `after` seconds means the class `actual`."""

    actual: int
    after: float
    covers: Callable[[bytes], bool] = lambda _: True
    """Whether it is made for the prediction that has this payload."""


class Matcher:
    """Applies events to entries, and collects the changes, delays and totals that follow.

    A `sequence` is an even number that names the event. The odd number after it is used too, so
    that what an event does is told apart from what had merely fallen due by then.
    """

    def __init__(self, horizon: float, assumption: Assumption | None, clock: Clock) -> None:
        self._horizon, self._assumption = horizon, assumption
        self._now, self._arrival = clock.confirmed, clock.latest
        self.changes: list[Change] = []
        self.ids: list[str] = []
        """The id of each change, if the caller keeps them."""
        self.delays: list[float] = []
        self.totals: Counter[str] = Counter()

    def settle(self, entry: Entry, sequence: int) -> Entry | None:
        """Do what has fallen due. Returns None once the id is past the horizon."""
        now, end = self._now, entry.arrived + self._horizon
        if self._assumption:
            for prediction in entry.predictions:
                self._assume(prediction, min(now, end), sequence)
        if now < end:
            return entry
        if not entry.predictions:
            self.totals["unmatched_outcomes"] += 1
            self.totals["held_outcomes"] -= 1
        for prediction in entry.predictions:
            if prediction.actual == AWAITING:
                self._move(prediction, EXPIRED, 0.0, 0)
        return None

    def observe(self, entry: Entry | None, record: Record) -> Entry:
        """Apply a row: a prediction, an outcome, or both."""
        prediction, actual, values, time, sequence = record
        if entry is not None and (self._assumption or self._now >= entry.arrived + self._horizon):
            entry = self.settle(entry, sequence)
        sequence += 1
        if entry is None:
            entry = Entry(self._arrival, [])
            if prediction is None:
                self.totals["held_outcomes"] += 1
        elif prediction is not None and not entry.predictions:
            self.totals["held_outcomes"] -= 1
        if actual != AWAITING:
            self._outcome(entry, actual, values, time, sequence)
        if prediction is not None:
            prediction.values = values
            self._predict(entry, prediction, actual == AWAITING, sequence)
        return entry

    def awaits_assumption(self, record: Record) -> bool:
        """Whether a row that has been observed left a prediction that will be assumed."""
        new, assuming = record[0], self._assumption
        return bool(assuming and new and new.actual == AWAITING and assuming.covers(new.payload))

    def retract(self, entry: Entry) -> bool:
        """Take an id's predictions out of their cells. False if it is past the horizon."""
        if self._now >= entry.arrived + self._horizon:
            return False
        if not entry.predictions:
            self.totals["held_outcomes"] -= 1
        for p in entry.predictions:
            flags = RETRACTION | REMOVED | ASSUMED * p.assumed
            self.changes.append((p.payload, flags, p.actual, p.matched, p.outcome_time, p.values))
        return True

    def _outcome(
        self, entry: Entry, actual: int, values: Values, time: float, sequence: int
    ) -> None:
        if values and "score" in values:  # that is the prediction's alone
            values = {name: value for name, value in values.items() if name != "score"}
        if values:
            values = (entry.values or {}) | values
            values.pop(PREDICTED_SET, None)  # each version has its own
        else:
            values = entry.values
        if first := entry.actual == AWAITING:
            entry.first_outcome_time = time
        elif (actual == entry.actual and values == entry.values) or time < entry.outcome_time:
            entry.outcome_time = max(entry.outcome_time, time)
            self.totals["duplicate_outcomes"] += 1
            return
        else:
            self.totals["corrections"] += 1
        entry.actual, entry.outcome_time, entry.values = actual, time, values
        for prediction in entry.predictions:
            if first:
                self.delays.append(time - prediction.time)
            self._move(prediction, actual, time, sequence, values)

    def _predict(self, entry: Entry, new: Prediction, alone: bool, sequence: int) -> None:
        for prediction in entry.predictions:
            if prediction.version == new.version:
                self.totals["duplicate_predictions"] += 1
                if _said(prediction) != _said(new):
                    self.totals["conflicting_predictions"] += 1
                return
        entry.predictions.append(new)
        if entry.actual != AWAITING:
            if alone:
                self.delays.append(entry.first_outcome_time - new.time)
            self._move(new, entry.actual, entry.first_outcome_time, sequence, entry.values)
            return
        new.actual = AWAITING
        self.changes.append((new.payload, PREDICTION, AWAITING, 0, 0.0, new.values))
        if self._assumption:
            self._assume(new, self._now, sequence)

    def _assume(self, prediction: Prediction, now: float, sequence: int) -> None:
        assert self._assumption
        due = prediction.time + self._assumption.after
        if (
            prediction.actual == AWAITING
            and due <= now
            and self._assumption.covers(prediction.payload)
        ):
            self.totals["assumed_outcomes"] += 1
            self._move(prediction, self._assumption.actual, due, sequence, assumed=True)

    def _move(
        self,
        p: Prediction,
        actual: int,
        time: float,
        sequence: int,
        values: Values = None,
        assumed: bool = False,
    ) -> None:
        """Take a prediction out of the cell that it is in, if any, and add it to another."""
        was = p.matched, p.outcome_time
        if p.actual >= FIRST_CLASS and not p.assumed:
            cause = CORRECTION
        else:
            cause = PREDICTION if p.actual == UNSEEN else EXPIRY if actual == EXPIRED else OUTCOME
            p.matched, p.outcome_time = sequence, time
        if cause != PREDICTION:
            flags = cause | REMOVED | ASSUMED * p.assumed
            self.changes.append((p.payload, flags, p.actual, *was, p.values))
        p.actual, p.assumed = actual, assumed
        if values:
            p.values = (p.values or {}) | values
        flags = cause | ASSUMED * assumed
        self.changes.append((p.payload, flags, actual, p.matched, p.outcome_time, p.values))
