"""The matching rule, for one id at a time. It knows nothing of where entries are kept."""

from collections import Counter
from typing import Any, NamedTuple

from msgspec import Struct

from monitor.events.vocabulary import AWAITING, EXPIRED, UNSEEN

# A class or version: a code in one process, and a name among workers, which share no codes.
Label = int | str
_UNMATCHED = (AWAITING, UNSEEN)


class Prediction(Struct, array_like=True, gc=False):
    """One version's prediction for an id, and how it is counted at present."""

    version: Label
    time: float
    facts: Any
    """Whatever the caller needs to find its cells again."""
    actual: Label = UNSEEN
    matched: int = 0
    outcome_time: float = 0.0


class Entry(Struct, array_like=True, gc=False):
    """All that is known of an id."""

    arrived: float
    predictions: list[Prediction]
    actual: Label = AWAITING
    """The real outcome that stands. An assumed one is only ever in a prediction."""
    stamped: float = 0.0
    first_stamped: float = 0.0


class Assumption(NamedTuple):
    """Silence for `after` seconds means the class `actual`."""

    actual: Label
    after: float


# facts, actual before, actual now, mark of the match, time of the first outcome
Move = tuple[Any, Label, Label, int, float]


class Matcher:
    """Applies events to entries, and collects what follows from them.

    A `mark` is an even number that names the event. The rule takes the odd number after it too, so
    that what an event does is told apart from what had merely fallen due by then.
    """

    def __init__(self, horizon: float, assumption: Assumption | None) -> None:
        self._horizon, self._assumption = horizon, assumption
        self.moves: list[Move] = []
        self.delays: list[float] = []
        self.tally: Counter[str] = Counter()

    def settle(self, entry: Entry, now: float, mark: int) -> Entry | None:
        """Do what has fallen due. Returns None once the id is past the horizon."""
        end = entry.arrived + self._horizon
        if self._assumption:
            for prediction in entry.predictions:
                self._assume(prediction, min(now, end), mark)
        if now < end:
            return entry
        if not entry.predictions:
            self.tally["unmatched_outcomes"] += 1
            self.tally["held_outcomes"] -= 1
        for prediction in entry.predictions:
            if prediction.actual == AWAITING:
                self.moves.append((prediction.facts, AWAITING, EXPIRED, 0, 0.0))
        return None

    def observe(
        self,
        entry: Entry | None,
        prediction: Prediction | None,
        actual: Label,
        time: float,
        now: float,
        mark: int,
    ) -> Entry:
        """Apply a record: a prediction, an outcome (`actual` is not `AWAITING`), or both."""
        if entry is not None and (self._assumption or now >= entry.arrived + self._horizon):
            entry = self.settle(entry, now, mark)
        mark += 1
        if entry is None:
            entry = Entry(now, [])
            if prediction is None:
                self.tally["held_outcomes"] += 1
        elif prediction is not None and not entry.predictions:
            self.tally["held_outcomes"] -= 1
        if actual != AWAITING:
            self._outcome(entry, actual, time, mark)
        if prediction is not None:
            self._predict(entry, prediction, actual == AWAITING, now, mark)
        return entry

    def _outcome(self, entry: Entry, actual: Label, time: float, mark: int) -> None:
        first = entry.actual == AWAITING
        if first:
            entry.first_stamped = time
        elif actual == entry.actual or time < entry.stamped:
            entry.stamped = max(entry.stamped, time)
            self.tally["duplicate_outcomes"] += 1
            return
        else:
            self.tally["corrections"] += 1
        entry.actual, entry.stamped = actual, time
        for prediction in entry.predictions:
            if first:
                self.delays.append(time - prediction.time)
            if prediction.actual != actual:
                self._move(prediction, actual, time, mark)

    def _predict(self, entry: Entry, new: Prediction, alone: bool, now: float, mark: int) -> None:
        for prediction in entry.predictions:
            if prediction.version == new.version:
                self.tally["duplicate_predictions"] += 1
                return
        entry.predictions.append(new)
        if entry.actual != AWAITING:
            if alone:
                self.delays.append(entry.first_stamped - new.time)
            self._move(new, entry.actual, entry.first_stamped, mark)
            return
        new.actual = AWAITING
        self.moves.append((new.facts, UNSEEN, AWAITING, 0, 0.0))
        if self._assumption:
            self._assume(new, now, mark)

    def _assume(self, prediction: Prediction, now: float, mark: int) -> None:
        assert self._assumption
        due = prediction.time + self._assumption.after
        if prediction.actual == AWAITING and due <= now:
            self.tally["assumed_outcomes"] += 1
            self._move(prediction, self._assumption.actual, due, mark)

    def _move(self, prediction: Prediction, actual: Label, time: float, mark: int) -> None:
        before, prediction.actual = prediction.actual, actual
        if before in _UNMATCHED:
            prediction.matched, prediction.outcome_time = mark, time
        self.moves.append(
            (prediction.facts, before, actual, prediction.matched, prediction.outcome_time)
        )
