"""Turns changes and buckets into a sequential rule's trials, each with its detector and weight."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.alerts.detectors import trials
from monitor.alerts.detectors.trials import Mask, Steps
from monitor.alerts.detectors.weighting import ReviewRates
from monitor.config.sections.alerts import AlertConfig
from monitor.config.sections.models import ModelConfig
from monitor.counting.counts import cells, multilabel
from monitor.counting.counts.cells import Counts, Ints
from monitor.counting.counts.changes import NO_ANSWER, OUTCOME, UNANSWERED, Changes, groups
from monitor.counting.counts.forgotten import Forgotten
from monitor.counting.counts.other_versions import FIRST_HIDDEN_SLICE
from monitor.events.vocabulary import FIRST_CLASS, LABEL_SET, OVERALL, Vocabulary
from monitor.metrics.margins import Floats

# In a detector's key, the slice code is below this bit and the class code starts at it.
_CLASS_BIT = 16


def detector_key(slice_code: Any, class_code: Any) -> Any:
    """The number of the detector for a slice and a class. Class 0 is for a rule with one class."""
    return slice_code | class_code << _CLASS_BIT


class PairTrials(NamedTuple):
    """The trials among a batch's new pairs."""

    rows: NDArray[np.intp]
    """The index of each trial's pair."""
    steps: Steps


class TrialReader:
    """Finds one rule's trials. Its only state is the review rates."""

    def __init__(self, rule: AlertConfig, model: ModelConfig, vocabulary: Vocabulary) -> None:
        self._rule, self._model, self._vocabulary = rule, model, vocabulary
        self.keyed = bool(rule.segment) or rule.each_class(model)
        """Whether the rule has a detector for each segment value or class, and not just one."""
        self.rates, self._rates_changed = ReviewRates(), False

    @staticmethod
    def weighs(model: ModelConfig) -> bool:
        """Whether a model's trials have weights."""
        return bool(model.is_weighted or model.outcomes.sampled_by)

    def changed_rates(self) -> ReviewRates | None:
        """A copy of the review rates, if they have changed since the last call."""
        changed, self._rates_changed = self._rates_changed, False
        return ReviewRates(dict(self.rates.totals)) if changed else None

    def forget(self, gone: Forgotten, detectors: Iterable[int]) -> list[int]:
        """Drop the review rates of forgotten classes and slices. Returns their detectors' keys."""

        def is_forgotten(key: int) -> bool:
            slice_code = key % (1 << _CLASS_BIT)
            return (
                key >> _CLASS_BIT in gone.classes
                or slice_code in gone.slices
                or slice_code in gone.into
            )

        if totals := self.rates.totals:
            self.rates = ReviewRates(
                {k: total for k, total in totals.items() if not is_forgotten(k)}
            )
            self._rates_changed = True
        class_is_forgotten = (
            not self._rule.each_class(self._model) and self._class_code() in gone.classes
        )
        return [key for key in detectors if class_is_forgotten or is_forgotten(key)]

    def of_changes(self, changes: Changes) -> PairTrials:
        """The rule's trials among the new pairs, with their weights and detectors' keys."""
        if self.weighs(self._model):
            weights = np.ones(len(changes)) * changes.optional.get("weight", 1)
            weights = np.nan_to_num(weights, nan=1)
            if self._model.outcomes.sampled_by:
                keys = detector_key(self._slices(changes.slices), changes.predicted.astype(int))
                paired = changes.sign * (changes.actual >= FIRST_CLASS)
                weights *= self._review_factors(keys, changes.sign, paired, paired * weights)
            changes = replace(changes, optional=changes.optional | {"weight": weights})
        pairs, has_assumed = changes.new_pairs, changes.assumed.any()
        if has_assumed:
            # Also take the withdrawals of assumed pairs that real outcomes have replaced.
            pairs = changes.with_outcomes.take(changes.with_outcomes.cause <= OUTCOME)
        if self._model.multilabel and len(pairs):
            pair_of_case, actual, predicted = self._as_single_label(pairs)
            rows, classes, failed = self._trials(actual, predicted)
            rows = pair_of_case[rows]
        else:
            rows, classes, failed = self._trials(pairs.actual, pairs.predicted)
        steps = trials.singles(
            failed, pairs.optional["weight"][rows] if self.weighs(self._model) else None
        )
        if has_assumed:
            steps = msgspec.structs.replace(steps, trials=pairs.sign[rows].astype(np.int8))
        if self.keyed:
            slices = self._slices(pairs.slices[rows])
            keys = detector_key(slices, classes) * (slices > 0 if self._rule.segment else 1)
            steps = msgspec.structs.replace(steps, keys=keys.astype(np.uint32)[:, None])
        if steps.weights is None:
            return PairTrials(rows, steps)
        has_weight = np.flatnonzero(steps.weights.any(axis=1))
        return PairTrials(rows[has_weight], steps[has_weight])

    def needed(self, changes: Changes) -> Changes:
        """The changes that the rule needs, so that a backfill does not keep the others."""
        if self._model.outcomes.sampled_by or self._model.multilabel:
            return changes
        pairs = changes.with_outcomes
        return pairs.take(np.unique(self._trials(pairs.actual, pairs.predicted)[0]))

    def by_detector(self, steps: Steps) -> Iterator[tuple[int, NDArray[np.intp], Steps]]:
        """Split single trials by detector. Yields each one's key, indices and trials."""
        for key, rows in groups(steps.keys[:, 0] if self.keyed else np.zeros(len(steps), int)):
            if self.keyed and not key:
                continue  # these trials have no value of the rule's segment
            if rows is None:  # all the trials are in this group
                yield key, np.arange(len(steps)), steps
            else:
                yield key, rows, steps[rows]

    def of_bucket(self, bucket: Counts) -> Iterator[tuple[int, Steps]]:
        """One step for each detector that has trials in a bucket, with that detector's key."""
        plane = cells.PREDICTIONS
        if self._model.multilabel and self._rule.each_class(self._model):
            plane = cells.LABELS
        elif self._model.multilabel and (code := self._class_code()):
            bucket = multilabel.one_class(bucket, code, self._label_set)
        elif self._model.unanswered == "wrong" and not self._model.multilabel:
            # Move blank predictions in among the others, where they count as wrong.
            is_blank = (bucket.keys >> cells.PLANE_BIT) & 3 == UNANSWERED
            keys = bucket.keys - (is_blank * UNANSWERED << cells.PLANE_BIT)
            bucket = cells.gather(keys, bucket.values, bucket.sums)
        table = bucket.plane(plane, OVERALL, (FIRST_HIDDEN_SLICE - 1) * bool(self._rule.segment))
        if self._rule.segment:
            table = table.take(self._slices(table.slice[:, None]) > 0)
        paired, scale = table.actual >= FIRST_CLASS, np.ones(len(table.count))
        if self._model.outcomes.sampled_by:
            cell_keys = detector_key(table.slice, table.column)
            keys, key_of_cell = np.unique(cell_keys, return_inverse=True)
            counts = table.count, table.count * paired, table.sum("weight") * paired
            totals = (np.bincount(key_of_cell, count) for count in counts)
            scale = self._review_factors(keys, *totals)[key_of_cell]
        used = paired & (table.sum("weight") > 0)
        table, scale = table.take(used), scale[used]
        rows, classes, failed = self._trials(table.actual, table.column)
        table, scale = table.take(rows), scale[rows]
        weights = table.sum("weight") * scale
        units = table.sum("weight_squared") / table.sum("weight") * scale
        for key, group in groups(detector_key(table.slice, classes)):
            members = np.arange(len(rows)) if group is None else group
            successes, failures = members[~failed[members]], members[failed[members]]
            step_weights = None
            if self.weighs(self._model):
                step_weights = [weights[kind].sum() for kind in (successes, failures)]
                step_weights += [units[kind].max(initial=0) for kind in (successes, failures)]
            step = trials.bucket(
                table.count[failures].sum(), table.count[members].sum(), step_weights
            )
            yield key, step

    def _as_single_label(self, pairs: Changes) -> tuple[Ints, NDArray[Any], NDArray[Any]]:
        """Multilabel pairs as single-label cases: each one's pair, actual and predicted class."""
        if self._rule.each_class(self._model):
            return multilabel.by_class(pairs)
        rows = np.arange(len(pairs))
        if not (code := self._class_code()):
            return rows, pairs.actual, multilabel.whole(pairs)
        actual, predicted = (multilabel.has(pairs.optional[n], rows, code) for n in multilabel.SETS)
        return rows, code * actual, code * predicted

    @property
    def _label_set(self) -> int:
        return self._vocabulary.classes.get(LABEL_SET, 0)

    def _class_code(self) -> int | None:
        """The code of the rule's class, None if unknown, or 0 for a metric of all classes."""
        per_class = self._rule.catalog_metric.per_class
        return trials.class_code(self._rule, self._model, self._vocabulary) if per_class else 0

    def _review_factors(self, keys: Ints, *counts: NDArray[Any]) -> Floats:
        """Update the review rates, and return how many predictions each row's pairs stand for."""
        self._rates_changed = True
        factors, assumed = self.rates.factors(keys, *counts), self._model.assumption
        # Predicted classes whose outcome is assumed are not sampled, so their factor is 1: each of
        # their predictions gets an outcome in the end, real or assumed.
        complete = map(self._vocabulary.class_code, assumed.when_predicted if assumed else ())
        return np.where(np.isin(keys >> _CLASS_BIT, list(complete)), 1, factors)

    def _trials(
        self, actual: NDArray[Any], predicted: NDArray[Any]
    ) -> tuple[NDArray[np.intp], Any, Mask]:
        """Each trial's row, its class for `detector_key`, and whether it failed."""
        metric = self._rule.catalog_metric
        judged = (predicted != NO_ANSWER) | (self._model.unanswered == "wrong")
        if self._rule.each_class(self._model):
            rows, classes = trials.by_class(metric.key, actual, predicted)
            real = judged[rows] & (classes != self._label_set) & (classes != NO_ANSWER)
            rows, classes = rows[real], classes[real]
            return rows, classes.astype(int), (actual != predicted)[rows]
        code = self._class_code()
        counted, failed = trials.classify(metric.key, code or None, actual, predicted)
        rows = (counted & judged & (code is not None)).nonzero()[0]
        return rows, 0, failed[rows]

    def _slices(self, slices: NDArray[Any]) -> Ints:
        """The code of each row's value of the rule's segment, or 0 if it has none."""
        # The value is found by its code and not by its column, because a prediction may date from
        # a config that had other segments.
        codes = self._vocabulary.slices
        in_segment = np.zeros(codes.issued + 1, bool)
        wanted = [code for (segment, _), code in codes.items() if segment == self._rule.segment]
        in_segment[wanted] = True
        return np.asarray((slices * in_segment[slices]).max(axis=1, initial=0), np.int64)
