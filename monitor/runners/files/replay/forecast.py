"""A threshold rule's verdict in every slot at once, to find the few slots in which it changes.

The engine still makes each transition. The forecast only says when to ask it. It uses the engine's
formulas, on arrays that have a row for each slot where the engine's have a row for each slice.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.alerts import threshold
from monitor.alerts.result import classes_of
from monitor.config.sections.alerts import AlertConfig
from monitor.config.sections.models import ModelConfig
from monitor.config.sections.windows import WindowConfig
from monitor.counting.aggregators.windows import Contents
from monitor.counting.counts import cells
from monitor.counting.counts.cells import Counts, Ints
from monitor.counting.counts.changes import NO_ANSWER, UNANSWERED, Changes
from monitor.counting.join.event_time import ARRIVAL
from monitor.events.vocabulary import FIRST_CLASS
from monitor.metrics.formulas import counted
from monitor.metrics.window_stats import Classes, WindowStats
from monitor.runners.files.replay.prescan import ReplayPrescan
from monitor.runners.files.replay.slots import Slots

COUNTED = {metric.key for metric in counted.METRICS}
_LIFETIME = WindowConfig(lifetime=True)
# A figure of all classes together needs every cell in every slot. With more classes than this,
# that costs more than the forecast saves.
_MAX_CLASSES = 30
# The metrics in which a class's true negatives change neither its figure nor its number of cases.
_WITHOUT_TRUE_NEGATIVES = {"precision", "recall", "f1", "fbeta", "false_negative_rate"}
# The codes of one class and of all the others, when it is taken against the rest.
_THE_CLASS, _THE_REST = FIRST_CLASS, FIRST_CLASS + 1
_CELLS_AT_ONCE = 200_000
_NEVER = np.iinfo(np.int64).max // 2
Mask = NDArray[np.bool_]


class _Moves(NamedTuple):
    """Each time that a case enters (+1) or leaves (-1) a cell of a window, in order of slot."""

    slots: Ints
    keys: Ints
    signs: Ints


class _Verdicts(NamedTuple):
    """What a rule says of one slice and class, in each slot in which that may change."""

    slots: Ints
    enough: Mask
    bad: Mask
    recovered: Mask


def can_forecast(rule: AlertConfig, model: ModelConfig, classes: int) -> bool:
    """Whether a rule needs nothing but plain counts, in windows whose edges follow the clock."""
    if rule.kind not in ("threshold", "shift") or rule.catalog_metric.key not in COUNTED:
        return False
    windows = [model.windows[name] for name in (rule.window, rule.compared_with) if name]
    plain = not (model.is_weighted or model.multilabel or model.outcomes.sampled_by)
    timed = not any(window.last for window in windows)
    return plain and timed and (rule.catalog_metric.per_class or classes <= _MAX_CLASSES)


class Forecast:
    """When one rule must be evaluated, over all its versions, slices and classes.

    `wakes` are the slots in which it can first judge, may resolve, or turns bad for long enough to
    fire. A shorter bad spell matters only if some other evaluation sees it, and then its end must
    be evaluated too. So `spell_ends` has the end of every bad spell.
    """

    def __init__(self, rule: AlertConfig, prescan: ReplayPrescan, slots: Slots) -> None:
        self._rule, self._slots = rule, slots
        self._model = replace(prescan.model.snapshot(), config=prescan.config)
        self._class_slots = slots.of(np.array([time for time, _ in prescan.classes]))
        self._classes = [classes for _, classes in prescan.classes]
        """The classes that are known from each of `_class_slots` on."""
        self._judged = [
            set(classes_of(rule, replace(self._model, classes=classes))) & set(classes.names)
            for classes in self._classes
        ]
        """Which of those a per-class rule judges."""
        wakes, spell_ends = [cells.EMPTY.keys], [cells.EMPTY.keys]
        for version, code in prescan.model.vocabulary.versions.items():
            if rule.covers(version) and prescan.changes[code]:
                for changes in self._by_slice(Changes.concatenate(prescan.changes[code])):
                    for verdicts in self._by_class(changes):
                        its_wakes, its_spell_ends = self._turning_points(verdicts)
                        wakes.append(its_wakes)
                        spell_ends.append(its_spell_ends)
        self.wakes: Ints = np.unique(np.concatenate(wakes))
        self.spell_ends: Ints = np.unique(np.concatenate(spell_ends))

    def _by_slice(self, changes: Changes) -> Iterator[Changes]:
        if not self._rule.segment:
            yield changes
            return
        in_segment = np.isin(changes.slices, list(self._model.slices[self._rule.segment].values()))
        codes = (changes.slices * in_segment).max(axis=1, initial=0)
        yield from (in_slice for code, in_slice in changes.grouped(codes) if code)

    def _by_class(self, changes: Changes) -> Iterator[_Verdicts]:
        """One slice's verdicts. A per-class figure needs only its class and the rest as one."""
        if not self._rule.catalog_metric.per_class:
            yield self._verdicts(changes, self._classes)
            return
        for name, code in self._classes[-1].by_name.items():
            two_classes = Classes((name, f"not {name}"), (_THE_CLASS, _THE_REST))
            classes = [two_classes if name in judged else None for judged in self._judged]
            if not any(classes):
                continue
            needed = changes
            if self._rule.catalog_metric.key in _WITHOUT_TRUE_NEGATIVES:
                wanted = (changes.actual == code) | (changes.predicted == code)
                wanted[0] = True  # so that there is a cell, even for a class with no cases
                needed = changes.take(wanted)
            actual, predicted = (_against_rest(c, code) for c in (needed.actual, needed.predicted))
            yield self._verdicts(replace(needed, actual=actual, predicted=predicted), classes)

    def _verdicts(self, changes: Changes, known: Sequence[Classes | None]) -> _Verdicts:
        """The verdicts on the first class, or on all classes together.

        `known` has the classes from each of `_class_slots` on, or None while there is no verdict.
        """
        rule, config = self._rule, self._model.config
        specs = [config.windows[name] for name in (rule.window, rule.compared_with) if name]
        needs_lifetime = any(not spec.holds_predictions for spec in specs)
        moves = [
            _moves(changes, spec, self._slots) for spec in specs + [_LIFETIME] * needs_lifetime
        ]
        # The slots in which the classes change, and the classes from each on.
        runs = [next(run) for _, run in groupby(range(len(known)), known.__getitem__)]
        class_slots = self._class_slots[runs]
        slots = np.sort(np.concatenate([class_slots, *(window.slots for window in moves)]))
        slots = slots[cells.run_starts(slots)]
        # The slots are taken in blocks, each with one set of classes and a bounded size.
        keys, class_starts = np.unique(_keys(changes)), slots.searchsorted(class_slots)
        block = _CELLS_AT_ONCE // len(keys)
        edges = np.union1d(class_starts, [*range(0, len(slots), block), len(slots)]).tolist()
        verdicts = np.zeros((3, len(slots)), bool)
        counts = (_running_counts(window, keys, slots, edges) for window in moves)
        for (start, stop), *contents in zip(pairwise(edges), *counts, strict=True):
            if classes := known[runs[int(class_starts.searchsorted(start, "right")) - 1]]:
                verdicts[:, start:stop] = self._judge(specs, contents, classes, stop - start)
        return _Verdicts(slots, *verdicts)

    def _judge(
        self,
        specs: Sequence[WindowConfig],
        contents: Sequence[Contents],
        classes: Classes,
        rows: int,
    ) -> Sequence[Mask]:
        """`enough`, `bad` and `recovered` in a block of slots. The lifetime's counts come last."""
        config, figures = self._model.config, []
        wrong = config.unanswered == "wrong"
        stats = [
            WindowStats(counts, classes, range(rows), config.beta, unanswered_are_errors=wrong)
            for counts in contents
        ]
        for spec, window in zip(specs, stats, strict=False):
            window = window if spec.holds_predictions else replace(window, lifetime=stats[-1])
            columns = threshold.figure_rows(self._rule, window, classes.names[:1]).T
            figures.append(threshold.Figure(*columns))
        return threshold.verdict(self._rule, figures)[:3]

    def _turning_points(self, verdicts: _Verdicts) -> tuple[Ints, Ints]:
        """What one slice and class add to `wakes`, and to `spell_ends`."""
        slots = verdicts.slots
        turns = np.diff(verdicts.bad, prepend=False, append=False)
        starts, ends = np.append(slots, _NEVER)[turns].reshape(-1, 2).T
        may_fire = (ends - starts) * self._slots.interval >= self._rule.for_
        recovered = np.append(slots[verdicts.recovered], _NEVER)
        recoveries = recovered[recovered.searchsorted(ends[may_fire])]
        return np.concatenate([slots[verdicts.enough][:1], starts[may_fire], recoveries]), ends


def _against_rest(codes: Ints, code: int) -> Ints:
    """Class codes as `_THE_CLASS` and `_THE_REST`. Codes that are no class stay as they are."""
    return np.where(codes == code, _THE_CLASS, np.where(codes < FIRST_CLASS, codes, _THE_REST))


def _keys(changes: Changes) -> Ints:
    """The cell of each change, whatever its score. Blank predictions have a plane to themselves."""
    planes = np.where(changes.predicted == NO_ANSWER, UNANSWERED, cells.PREDICTIONS)
    return cells.cell(changes.actual, changes.predicted) | planes << cells.PLANE_BIT


def _moves(changes: Changes, spec: WindowConfig, slots: Slots) -> _Moves:
    """What some changes do to a window of time, or to the lifetime."""
    by_outcome = spec.by == "outcome_time"
    changes = changes.with_outcomes if by_outcome else changes
    when, signs = slots.of(changes.optional[ARRIVAL]), changes.sign.astype(np.int64)
    keys = _keys(changes)
    if spec.duration is not None:
        times = changes.outcome_time if by_outcome else changes.time
        enters = np.maximum(when, slots.entering(times, spec))
        leaves = slots.leaving(times, spec)
        seen = enters < leaves
        when, keys = np.append(enters[seen], leaves[seen]), np.tile(keys[seen], 2)
        signs = np.append(signs[seen], -signs[seen])
    order = when.argsort(kind="stable")
    return _Moves(when[order], keys[order], signs[order])


def _running_counts(
    moves: _Moves, keys: Ints, slots: Ints, edges: Sequence[int]
) -> Iterator[Contents]:
    """For each block of slots, a window's counts in each of its slots, as slices 0, 1 and so on."""
    rows, columns = slots.searchsorted(moves.slots), keys.searchsorted(moves.keys)
    held = np.zeros(len(keys), np.int64)
    for start, stop in pairwise(edges):
        part = slice(*rows.searchsorted([start, stop]))
        flat = (rows[part] - start) * len(keys) + columns[part]
        added = np.bincount(flat, moves.signs[part], (stop - start) * len(keys))
        table = held + added.astype(np.int64).reshape(-1, len(keys)).cumsum(axis=0)
        held, (row, column) = table[-1], table.nonzero()
        yield Contents((Counts(row << cells.SLICE_BIT | keys[column], table[row, column]),))
