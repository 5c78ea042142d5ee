"""From changes and buckets to a sequential rule's trials, each with its detector and its weight."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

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

_CLASS_BIT = 16


def detector_key(slice_code: Any, class_code: Any) -> Any:
    """One number for a slice and a class. The class is 0 for a rule that has only one."""
    return slice_code | class_code << _CLASS_BIT


class TrialReader:
    """Finds one rule's trials. Its only state is the review rates."""

    def __init__(self, rule: AlertConfig, model: ModelConfig, vocabulary: Vocabulary) -> None:
        self._rule, self._model, self._vocabulary = rule, model, vocabulary
        self.keyed = bool(rule.segment) or rule.each_class(model)
        """Whether the rule has more than the one detector."""
        self.rates, self._rates_changed = ReviewRates(), False

    @staticmethod
    def weighs(model: ModelConfig) -> bool:
        """Whether a model's trials have weights."""
        return bool(model.weight or model.outcomes.sampled_by)

    def changed_rates(self) -> ReviewRates | None:
        """A copy of the review rates, if they have changed since the last call."""
        changed, self._rates_changed = self._rates_changed, False
        return ReviewRates(dict(self.rates.totals)) if changed else None

    def forget(self, gone: Forgotten, detectors: Iterable[int]) -> list[int]:
        """Drop the review rates of some codes, and give the detectors that are about them."""

        def names_one(key: int) -> bool:
            code = key % (1 << _CLASS_BIT)
            return key >> _CLASS_BIT in gone.classes or code in gone.slices or code in gone.into

        if totals := self.rates.totals:
            self.rates = ReviewRates({k: own for k, own in totals.items() if not names_one(k)})
            self._rates_changed = True
        every = not self._rule.each_class(self._model) and self._class_code() in gone.classes
        return [key for key in detectors if every or names_one(key)]

    def of_changes(self, changes: Changes) -> tuple[NDArray[np.intp], Steps]:
        """The trials among the new pairs, and which of those pairs each one is."""
        if self.weighs(self._model):
            weights = np.ones(len(changes)) * changes.optional.get("weight", 1)
            weights = np.nan_to_num(weights, nan=1)
            if self._model.outcomes.sampled_by:
                keys = detector_key(self._slices(changes.slices), changes.predicted.astype(int))
                paired = changes.sign * (changes.actual >= FIRST_CLASS)
                weights *= self._factors(keys, changes.sign, paired, paired * weights)
            changes = replace(changes, optional=changes.optional | {"weight": weights})
        pairs, assumes = changes.new_pairs, changes.assumed.any()
        if assumes:  # with the assumed pairs that real outcomes take out
            pairs = changes.with_outcomes.take(changes.with_outcomes.cause <= OUTCOME)
        if self._model.multilabel and len(pairs):
            owners, actual, predicted = self._as_single_label(pairs)
            rows, classes, failed = self._trials(actual, predicted)
            rows = owners[rows]
        else:
            rows, classes, failed = self._trials(pairs.actual, pairs.predicted)
        steps = trials.singles(
            failed, pairs.optional["weight"][rows] if self.weighs(self._model) else None
        )
        if assumes:
            steps = msgspec.structs.replace(steps, trials=pairs.sign[rows].astype(np.int8))
        if self.keyed:
            slices = self._slices(pairs.slices[rows])
            keys = detector_key(slices, classes) * (slices > 0 if self._rule.segment else 1)
            steps = msgspec.structs.replace(steps, keys=keys.astype(np.uint32)[:, None])
        if steps.weights is None:
            return rows, steps
        return rows[used := np.flatnonzero(steps.weights.any(axis=1))], steps[used]

    def needed(self, changes: Changes) -> Changes:
        """The changes that bear on the rule."""
        if self._model.outcomes.sampled_by or self._model.multilabel:
            return changes
        pairs = changes.with_outcomes
        return pairs.take(np.unique(self._trials(pairs.actual, pairs.predicted)[0]))

    def by_detector(self, steps: Steps) -> Iterator[tuple[int, NDArray[np.intp], Steps]]:
        """Each detector's key, with which of some single trials are its own, and those."""
        for key, own in groups(steps.keys[:, 0] if self.keyed else np.zeros(len(steps), int)):
            if key or not self.keyed:
                yield (key, np.arange(len(steps)), steps) if own is None else (key, own, steps[own])

    def of_bucket(self, bucket: Counts) -> Iterator[tuple[int, Steps]]:
        """One step for each detector that has trials in a bucket, with that detector's key."""
        plane = cells.PREDICTIONS
        if self._model.multilabel and self._rule.each_class(self._model):
            plane = cells.LABELS
        elif self._model.multilabel and (code := self._class_code()):
            bucket = multilabel.one_class(bucket, code, self._label_set)
        elif self._model.unanswered == "wrong" and not self._model.multilabel:
            is_blank = (bucket.keys >> cells.PLANE_BIT) & 3 == UNANSWERED
            keys = bucket.keys - (is_blank * UNANSWERED << cells.PLANE_BIT)
            bucket = cells.gather(keys, bucket.values, bucket.sums)
        found = bucket.plane(plane, OVERALL, (FIRST_HIDDEN_SLICE - 1) * bool(self._rule.segment))
        if self._rule.segment:
            found = found.take(self._slices(found.slice[:, None]) > 0)
        paired, scale = found.actual >= FIRST_CLASS, np.ones(len(found.count))
        if self._model.outcomes.sampled_by:
            keys, own = np.unique(detector_key(found.slice, found.column), return_inverse=True)
            counts = found.count, found.count * paired, found.sum("weight") * paired
            scale = self._factors(keys, *(np.bincount(own, each) for each in counts))[own]
        used = paired & (found.sum("weight") > 0)
        found, scale = found.take(used), scale[used]
        rows, classes, failed = self._trials(found.actual, found.column)
        found, scale = found.take(rows), scale[rows]
        weights = found.sum("weight") * scale
        units = found.sum("weight_squared") / found.sum("weight") * scale
        for key, some in groups(detector_key(found.slice, classes)):
            own = np.arange(len(rows)) if some is None else some
            kinds, sums = (own[~failed[own]], own[failed[own]]), None
            if self.weighs(self._model):
                sums = [weights[k].sum() for k in kinds] + [units[k].max(initial=0) for k in kinds]
            yield key, trials.bucket(found.count[kinds[1]].sum(), found.count[own].sum(), sums)

    def _as_single_label(self, pairs: Changes) -> tuple[Ints, NDArray[Any], NDArray[Any]]:
        """The rule's view of multilabel pairs: for each case, its pair and its two classes."""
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
        """0 for a metric of all classes together."""
        per_class = self._rule.measured.per_class
        return trials.class_code(self._rule, self._model, self._vocabulary) if per_class else 0

    def _factors(self, keys: Ints, *counts: NDArray[Any]) -> Floats:
        self._rates_changed = True
        factors, assumed = self.rates.factors(keys, *counts), self._model.assumption
        # These predictions are not sampled: each has an outcome in the end, real or assumed.
        complete = map(self._vocabulary.class_code, assumed.when_predicted if assumed else ())
        return np.where(np.isin(keys >> _CLASS_BIT, list(complete)), 1, factors)

    def _trials(
        self, actual: NDArray[Any], predicted: NDArray[Any]
    ) -> tuple[NDArray[np.intp], Any, Mask]:
        """Each trial's row, its class for `detector_key`, and whether it failed."""
        metric = self._rule.measured
        judged = (predicted != NO_ANSWER) | (self._model.unanswered == "wrong")
        if self._rule.each_class(self._model):
            rows, classes = trials.by_class(metric.key, actual, predicted)
            real = judged[rows] & (classes != self._label_set) & (classes != NO_ANSWER)
            rows, classes = rows[real], classes[real]
            return rows, classes.astype(int), (actual != predicted)[rows]
        code = self._class_code()
        counted, failed = trials.classify(metric.key, code or None, actual, predicted)
        return (rows := (counted & judged & (code is not None)).nonzero()[0]), 0, failed[rows]

    def _slices(self, slices: NDArray[Any]) -> Ints:
        """Each row's value of the rule's segment, or 0."""
        # By code, not column: a prediction may date from when the segments were other ones.
        codes = self._vocabulary.slices
        ours = np.zeros(codes.issued + 1, bool)
        ours[[code for (segment, _), code in codes.items() if segment == self._rule.segment]] = True
        return np.asarray((slices * ours[slices]).max(axis=1, initial=0), np.int64)
