"""Matching outcomes to predictions, one id at a time, wherever the entries are kept."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

from msgspec import Struct

from monitor.core.clock import Clock
from monitor.counting.counts.changes import (
    CORRECTION,
    EXPIRY,
    NO_ANSWER,
    OUTCOME,
    PREDICTION,
    REGROUPED,
    RETRACTION,
)
from monitor.counting.counts.multilabel import ACTUAL_SET, PREDICTED_SET
from monitor.counting.counts.ranks import RANKING
from monitor.counting.join.opinions import Opinion, Precedence, agreement
from monitor.events.fields.reviewers import REVIEWER, UNNAMED
from monitor.events.schema import REVIEW_WEIGHT
from monitor.events.vocabulary import AWAITING, EXPIRED, FIRST_CLASS, UNSEEN

Values = dict[str, float | bytes] | None
"""A row's numbers, such as its weight, and a multilabel row's sets, by name."""
# A change's flags are its cause, and these bits.
REMOVED, ASSUMED = 16, 32
_CLASS, _SCORE_BIN = slice(20, 22), slice(22, 24)  # of a payload
_OF_THE_PREDICTION = ("score", PREDICTED_SET, RANKING)  # values that each version has for itself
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

    @property
    def predicted(self) -> int:
        """The code of its class, or `NO_ANSWER`."""
        return int.from_bytes(self.payload[_CLASS], "little")

    @property
    def bin(self) -> int:
        """The bin of its score."""
        return int.from_bytes(self.payload[_SCORE_BIN], "little")


HiddenSlices = Callable[[Sequence[Prediction]], list[dict[str, float]]]
"""From an id's predictions, the values that place each one in hidden slices."""
Record = tuple[Prediction | None, int, Values, float, int, float]
"""One row: its prediction, actual class (or `AWAITING`), values, time, sequence number, and the
time at which its outcome takes effect, which is the row's time or `UNTIMED`."""


def _answer_of(prediction: Prediction) -> tuple[int, int, object]:
    """What a repeat of a prediction must agree on: its class, its score's bin and its set."""
    return prediction.predicted, prediction.bin, (prediction.values or {}).get(PREDICTED_SET)


class Entry(Struct, array_like=True, gc=False):
    """All that is known of an id."""

    arrived: float
    """When the id was first seen. The horizon runs from then."""
    predictions: list[Prediction]
    actual: int = AWAITING
    """The real outcome that stands, which is none while reviewers are tied.

    An assumed outcome is only ever in a prediction.
    """
    outcome_time: float = 0.0
    first_outcome_time: float = 0.0
    values: Values = None
    """The values that outcomes gave. They replace those that a prediction came with."""
    effective_time: float | None = None
    """When the class that stands took effect, if that was not at `first_outcome_time`."""
    value_times: dict[str, float] | None = None
    """The time of the outcome that gave each of `values`, where that is not `outcome_time`."""
    opinions: list[Opinion] | None = None
    """Each reviewer's latest outcome, from the first time that an outcome names its reviewer."""

    @property
    def has_outcome(self) -> bool:
        """Whether any real outcome has come, even if none stands."""
        return self.actual != AWAITING or self.opinions is not None

    @property
    def is_tied(self) -> bool:
        """Whether its reviewers are tied, so that it waits for one more."""
        return self.actual == AWAITING and self.opinions is not None

    @property
    def held_as(self) -> tuple[float, int]:
        """The time and class under which its outcome is tallied while it has no prediction."""
        if self.opinions and self.is_tied:
            return self.arrived, self.opinions[0].actual
        return self.arrived, self.actual

    @property
    def standing_since(self) -> float:
        """When the class that stands took effect."""
        return self.first_outcome_time if self.effective_time is None else self.effective_time

    @property
    def label(self) -> tuple[int, object]:
        """The class that stands, with a multilabel outcome's set of classes."""
        return self.actual, self.values and self.values.get(ACTUAL_SET)


def _actual_set(values: Values) -> bytes | None:
    """The classes of a multilabel outcome that has these values."""
    return cast(bytes | None, values.get(ACTUAL_SET)) if values else None


def _merge_values(entry: Entry, given: dict[str, float | bytes], time: float) -> None:
    """Keep each value from the latest outcome that has it, in whatever order outcomes arrive."""
    values = dict(entry.values or {})
    times = dict.fromkeys(values, entry.outcome_time) | (entry.value_times or {})
    for name, value in given.items():
        if name not in _OF_THE_PREDICTION and time >= times.get(name, time):
            values[name], times[name] = value, time
    latest = max(time, entry.outcome_time)
    entry.values = values or None
    entry.value_times = {name: at for name, at in times.items() if at != latest} or None


class Assumption(NamedTuple):
    """Silence for `after` seconds means the class `actual` or, if None, the predicted class."""

    actual: int | None
    after: float
    when_predicted: frozenset[int] = frozenset()
    """Empty for all classes."""

    def covers(self, predicted: int) -> bool:
        """Whether it is made for a prediction of this class."""
        if self.when_predicted:
            return predicted in self.when_predicted
        return self.actual is not None or predicted != NO_ANSWER


class Matcher:
    """Applies events to entries, and collects the changes, delays and totals that follow.

    Each event has two sequence numbers. The even one, `sequence`, marks the assumptions that had
    fallen due by the time that the event came. The odd one after it marks what the event itself
    does.
    """

    def __init__(
        self,
        horizon: float,
        assumption: Assumption | None,
        clock: Clock,
        hidden_slices: HiddenSlices | None = None,
        precedence: Precedence | None = None,
    ) -> None:
        self._precedence = precedence or Precedence()
        self._horizon, self._assumption, self._hidden_slices = horizon, assumption, hidden_slices
        self._now, self._arrival = clock.confirmed, clock.latest
        self.changes: list[Change] = []
        self.ids: list[str] = []
        """The id of each change, if the caller keeps them."""
        self.effective_times: dict[int, float] = {}
        """When a change takes effect, by its index, if that may not be its `outcome_time`."""
        self.delays: list[float] = []
        self.totals: Counter[str] = Counter()
        self.held: Counter[tuple[float, int]] = Counter()
        """By time of arrival and class, the change in the outcomes that have no prediction."""

    def settle(self, entry: Entry, sequence: int) -> Entry | None:
        """Do what has fallen due. Returns None once the id is past the horizon."""
        now, end = self._now, entry.arrived + self._horizon
        if self._assumption and not entry.has_outcome:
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
        prediction, actual, values, time, sequence, effective_time = record
        if entry is not None and (self._assumption or self._now >= entry.arrived + self._horizon):
            entry = self.settle(entry, sequence)
        sequence += 1
        if entry is None:
            entry = Entry(self._arrival, [])
            if prediction is None:
                self.totals["held_outcomes"] += 1
        elif not entry.predictions:
            self.held[entry.held_as] -= 1
            if prediction is not None:
                self.totals["held_outcomes"] -= 1
        if prediction is not None and prediction.predicted != NO_ANSWER:
            self._withdraw_blank(entry, prediction.version)
        reviewer, is_further_opinion = UNNAMED, False
        if values and REVIEWER in values:
            reviewer, values = int(values.pop(REVIEWER)), values or None
        if actual != AWAITING:
            if reviewer != UNNAMED or entry.opinions:
                opinion = Opinion(reviewer, time, actual, _actual_set(values))
                is_further_opinion = self._opinion(entry, opinion, values, effective_time, sequence)
            else:
                self._outcome(entry, actual, values, time, effective_time, sequence)
        if prediction is not None:
            prediction.values = values
            self._predict(entry, prediction, actual == AWAITING, is_further_opinion, sequence)
        elif not entry.predictions:
            self.held[entry.held_as] += 1
        return entry

    def _withdraw_blank(self, entry: Entry, version: int) -> None:
        """Take out a version's blank prediction, since its answer has come."""
        for prediction in entry.predictions:
            if prediction.version == version and prediction.predicted == NO_ANSWER:
                self._restate(prediction, entry, RETRACTION | REMOVED)
                entry.predictions.remove(prediction)
                return

    def awaits_assumption(self, record: Record) -> bool:
        """Whether a row that has been observed left a prediction that will be assumed."""
        new, assuming = record[0], self._assumption
        return bool(assuming and new and new.actual == AWAITING and assuming.covers(new.predicted))

    def retract(self, entry: Entry) -> bool:
        """Take an id's predictions out of their cells. False if it is past the horizon."""
        if self._now >= entry.arrived + self._horizon:
            return False
        if not entry.predictions:
            self.totals["held_outcomes"] -= 1
            self.held[entry.held_as] -= 1
        self._tally_opinions(entry, -1)
        for prediction in entry.predictions:
            self._restate(prediction, entry, RETRACTION | REMOVED)
        return True

    def _restate(self, prediction: Prediction, entry: Entry, flags: int) -> None:
        """Add a change that describes a prediction exactly as it is counted at present."""
        if entry.effective_time is not None:
            self.effective_times[len(self.changes)] = entry.effective_time
        flags |= ASSUMED * prediction.assumed
        self.changes.append(
            (
                prediction.payload,
                flags,
                prediction.actual,
                prediction.matched,
                prediction.outcome_time,
                prediction.values,
            )
        )

    def _outcome(
        self,
        entry: Entry,
        actual: int,
        values: Values,
        time: float,
        effective_time: float,
        sequence: int,
    ) -> None:
        """Take an outcome. The one with the latest time stands, in whatever order they arrive."""
        before, label, first = (entry.actual, entry.values), entry.label, entry.actual == AWAITING
        if first:
            entry.first_outcome_time = entry.outcome_time = time
        if values or entry.values:
            _merge_values(entry, values or {}, time)
        if time >= entry.outcome_time:
            entry.actual, entry.outcome_time = actual, time
        if before == (entry.actual, entry.values):
            self.totals["duplicate_outcomes"] += 1
            return
        if not first:
            self.totals["corrections"] += 1
        self._recount(entry, first, label, effective_time, sequence)

    def _opinion(
        self, entry: Entry, opinion: Opinion, values: Values, effective_time: float, sequence: int
    ) -> bool:
        """Take a reviewer's outcome. Returns whether it adds a reviewer to an id that had one."""
        before, label, first = (entry.actual, entry.values), entry.label, not entry.has_outcome
        earlier = entry.opinions or []
        if first:
            entry.first_outcome_time = entry.outcome_time = opinion.time
        elif not earlier:  # the outcomes so far named no reviewer
            earlier = [
                Opinion(UNNAMED, entry.outcome_time, entry.actual, _actual_set(entry.values))
            ]
        self._tally_opinions(entry, -1)
        entry.opinions = self._precedence.with_opinion(earlier, opinion)
        if values or entry.values:
            _merge_values(entry, values or {}, opinion.time)
        entry.outcome_time = max(entry.outcome_time, opinion.time)
        entry.actual, actual_set = self._precedence.verdict(entry.opinions)
        if entry.values and actual_set is not None:
            entry.values[ACTUAL_SET] = actual_set
        self._tally_opinions(entry, 1)
        moves = before != (entry.actual, entry.values)
        if moves:
            self._recount(entry, first, label, effective_time, sequence)
        if first:
            return False
        previous = next((each for each in earlier if each.reviewer == opinion.reviewer), None)
        if previous is None:
            self.totals["further_opinions"] += 1
            return True
        is_change = opinion.time >= previous.time and opinion.label != previous.label
        self.totals["corrections" if moves or is_change else "duplicate_outcomes"] += 1
        return False

    def _tally_opinions(self, entry: Entry, sign: int) -> None:
        """Add an id to the totals of how reviewers agree or, with the sign -1, take it out."""
        if entry.opinions and len(entry.opinions) > 1:
            pairs, agreeing = agreement(entry.opinions)
            self.totals["opinion_pairs"] += sign * pairs
            self.totals["agreeing_opinion_pairs"] += sign * agreeing
            self.totals["tied_cases"] += sign * entry.is_tied

    def _recount(
        self, entry: Entry, first: bool, old_label: object, effective_time: float, sequence: int
    ) -> None:
        """Move an id's predictions to the outcome that now stands, which may be its `first`."""
        entered = entry.standing_since
        if old_label != entry.label:
            is_usual = effective_time == entry.first_outcome_time
            entry.effective_time = None if is_usual else effective_time
        for prediction in entry.predictions:
            if first:
                self.delays.append(entry.first_outcome_time - prediction.time)
            self._pair(prediction, entry, sequence, entered)

    def _pair(
        self, prediction: Prediction, entry: Entry, sequence: int, entered: float = 0.0
    ) -> None:
        """Count a prediction with the outcome that stands, or as awaiting one if there is a tie.

        If it is paired with a real outcome already, `entered` is when that one took effect.
        """
        was_pair, since = prediction.actual >= FIRST_CLASS, entry.standing_since
        if prediction.assumed:
            entered = prediction.outcome_time
        self._move(prediction, entry.actual, entry.first_outcome_time, sequence, entry.values)
        last = len(self.changes) - 1
        if was_pair:
            self.effective_times[last - 1] = max(entered, since)
        if since != prediction.outcome_time:
            self.effective_times[last] = since

    def _predict(
        self,
        entry: Entry,
        new: Prediction,
        without_outcome: bool,
        with_further_opinion: bool,
        sequence: int,
    ) -> None:
        """Take a prediction. Each version's first one stands."""
        for prediction in entry.predictions:
            if prediction.version != new.version:
                continue
            if new.predicted == NO_ANSWER:  # its row was only an outcome
                return
            conflicts = _answer_of(prediction) != _answer_of(new)
            # A table with a row for each reviewer has to repeat the prediction in each.
            if conflicts or not with_further_opinion:
                self.totals["duplicate_predictions"] += 1
            if conflicts:
                self.totals["conflicting_predictions"] += 1
            if weight := (new.values or {}).get(REVIEW_WEIGHT):  # the case was drawn since
                self._regroup(entry, [{REVIEW_WEIGHT: float(weight)}] * len(entry.predictions))
            return
        entry.predictions.append(new)
        if self._hidden_slices and len(entry.predictions) > 1:
            self._regroup(entry, self._hidden_slices(entry.predictions))
        if entry.has_outcome:
            if without_outcome:
                self.delays.append(entry.first_outcome_time - new.time)
            self._pair(new, entry, sequence)
            return
        new.actual = AWAITING
        self.changes.append((new.payload, PREDICTION, AWAITING, 0, 0.0, new.values))
        if self._assumption:
            self._assume(new, self._now, sequence)

    def _regroup(self, entry: Entry, slices: list[dict[str, float]]) -> None:
        """Give an id's predictions new values, such as their hidden slices, and count them anew."""
        for prediction, columns in zip(entry.predictions, slices, strict=True):
            values = (prediction.values or {}) | columns
            moves = prediction.actual != UNSEEN and values != prediction.values
            if moves:
                self._restate(prediction, entry, REGROUPED | REMOVED)
            prediction.values = values
            if moves:
                self._restate(prediction, entry, REGROUPED)

    def _assume(self, prediction: Prediction, now: float, sequence: int) -> None:
        """Give a prediction its assumed outcome, if it has waited long enough for a real one."""
        assert self._assumption
        due = prediction.time + self._assumption.after
        if (
            prediction.actual == AWAITING
            and due <= now
            and self._assumption.covers(prediction.predicted)
        ):
            self.totals["assumed_outcomes"] += 1
            actual = self._assumption.actual or prediction.predicted
            self._move(prediction, actual, due, sequence, assumed=True)

    def _move(
        self,
        prediction: Prediction,
        actual: int,
        time: float,
        sequence: int,
        values: Values = None,
        assumed: bool = False,
    ) -> None:
        """Take a prediction out of the cell that it is in, if any, and add it to another.

        A pair that goes back to awaiting, because its reviewers are tied, keeps its `matched` and
        its `outcome_time`. That move is a correction, and so is the one that breaks the tie.
        """
        old_match = prediction.matched, prediction.outcome_time
        if prediction.actual == UNSEEN:
            cause = PREDICTION
        elif actual == EXPIRED:
            cause = EXPIRY
        elif prediction.actual == AWAITING:
            cause = CORRECTION if prediction.matched or actual == AWAITING else OUTCOME
        else:
            cause = OUTCOME if prediction.assumed else CORRECTION
        if cause != CORRECTION and actual != AWAITING:
            prediction.matched, prediction.outcome_time = sequence, time
        if cause != PREDICTION:
            flags = cause | REMOVED | ASSUMED * prediction.assumed
            self.changes.append(
                (prediction.payload, flags, prediction.actual, *old_match, prediction.values)
            )
        prediction.actual, prediction.assumed = actual, assumed
        if values:
            prediction.values = (prediction.values or {}) | values
        flags = cause | ASSUMED * assumed
        self.changes.append(
            (
                prediction.payload,
                flags,
                actual,
                prediction.matched,
                prediction.outcome_time,
                prediction.values,
            )
        )
