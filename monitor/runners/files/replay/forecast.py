"""A threshold rule's verdict in every slot at once, to find the few slots in which it changes.

The engine still makes each transition. This only says when to ask it, by the same formulas, with
a row for each moment where the engine has one for each slice.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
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
from monitor.counting.counts.changes import Changes
from monitor.metrics.formulas import counted
from monitor.metrics.window_stats import WindowStats
from monitor.runners.files.replay.join import ARRIVAL
from monitor.runners.files.replay.prescan import ReplayPrescan
from monitor.runners.files.replay.slots import Slots

COUNTED = {metric.key for metric in counted.METRICS}
_LIFETIME = WindowConfig(lifetime=True)
# Every moment holds every cell that is ever used, which past this many costs more than it saves.
_MAX_CLASSES = 30
_CELLS_AT_ONCE = 200_000
_NEVER = np.iinfo(np.int64).max // 2


class Moves(NamedTuple):
    """Each time that a case enters or leaves a window, in order."""

    slots: Ints
    keys: Ints
    signs: Ints


def moves(changes: Changes, spec: WindowConfig, slots: Slots) -> Moves:
    """What some changes do to a window of time, or to the lifetime."""
    by_outcome = spec.by == "outcome_time"
    changes = changes.pairs if by_outcome else changes
    when, signs = slots.of(changes.optional[ARRIVAL]), changes.sign.astype(np.int64)
    keys = cells.cell(changes.actual, changes.predicted)
    if spec.duration is not None:
        times = changes.outcome_time if by_outcome else changes.time
        when = np.maximum(when, slots.of_buckets(times, spec, 0))
        leaves = slots.of_buckets(times, spec, 1, spec.duration)
        own = when < leaves
        when, keys = np.append(when[own], leaves[own]), np.tile(keys[own], 2)
        signs = np.append(signs[own], -signs[own])
    order = when.argsort(kind="stable")
    return Moves(when[order], keys[order], signs[order])


def can_forecast(rule: AlertConfig, model: ModelConfig, classes: int) -> bool:
    """Whether a rule needs nothing but plain counts, in windows whose edges follow the clock."""
    if rule.kind not in ("threshold", "shift") or rule.measured.key not in COUNTED:
        return False
    windows = [model.windows[name] for name in (rule.window, rule.compared_with) if name]
    plain = not (model.weight or model.multilabel or model.outcomes.sampled_by)
    timed = not any(own.last for own in windows)
    return plain and timed and classes <= _MAX_CLASSES


class Forecast:
    """One rule, on all its versions and slices.

    `wakes` are the slots in which it can first judge, may resolve, or turns bad for long enough to
    fire. A shorter spell matters only if an evaluation sees it: `spell_ends` has every spell's end.
    """

    def __init__(self, rule: AlertConfig, prescan: ReplayPrescan, slots: Slots) -> None:
        self._rule, self._slots = rule, slots
        self._model = replace(prescan.model.snapshot(), config=prescan.config)
        self._class_slots = slots.of(np.array([time for time, _ in prescan.classes]))
        self._classes = [classes for _, classes in prescan.classes]
        wakes, ends = [cells.EMPTY.keys], [cells.EMPTY.keys]
        for name, code in prescan.model.vocabulary.versions.items():
            if rule.covers(name) and prescan.changes[code]:
                for own in self._by_slice(Changes.concatenate(prescan.changes[code])):
                    for moments, verdicts in self._verdicts(own):
                        found = self._turns(moments, *verdicts)
                        wakes.append(found[0])
                        ends.append(found[1])
        self.wakes: Ints = np.unique(np.concatenate(wakes))
        self.spell_ends: Ints = np.unique(np.concatenate(ends))

    def _by_slice(self, changes: Changes) -> Iterator[Changes]:
        if not self._rule.segment:
            yield changes
            return
        ours = np.isin(changes.slices, list(self._model.slices[self._rule.segment].values()))
        codes = (changes.slices * ours).max(axis=1, initial=0)
        yield from (own for code, own in changes.grouped(codes) if code)

    def _verdicts(self, changes: Changes) -> Iterator[tuple[Ints, NDArray[np.bool_]]]:
        """For each class: the slots in which a window changes, and `threshold.verdict` in each."""
        rule, config = self._rule, self._model.config
        specs = [config.windows[name] for name in (rule.window, rule.compared_with) if name]
        every = specs + [_LIFETIME] * any(not spec.holds_predictions for spec in specs)
        sources = [moves(changes, spec, self._slots) for spec in every]
        moments = np.sort(np.concatenate([self._class_slots, *(own.slots for own in sources)]))
        moments = moments[cells.run_starts(moments)]
        keys = np.unique(cells.cell(changes.actual, changes.predicted))
        starts = moments.searchsorted(self._class_slots)
        step = _CELLS_AT_ONCE // len(keys)
        edges = np.union1d(starts, [*range(0, len(moments), step), len(moments)]).tolist()
        found: dict[str | None, NDArray[np.bool_]] = {}
        counts = (_running(own, keys, moments, edges) for own in sources)
        for (start, stop), *held in zip(pairwise(edges), *counts, strict=True):
            classes = self._classes[int(starts.searchsorted(start, "right")) - 1]
            names = classes_of(rule, replace(self._model, classes=classes))
            stats = [WindowStats(own, classes, range(stop - start), config.beta) for own in held]
            windows = [
                own if spec.holds_predictions else replace(own, lifetime=stats[-1])
                for spec, own in zip(specs, stats, strict=False)
            ]
            figures = [threshold.Figure(*threshold.figure_rows(rule, w, names).T) for w in windows]
            verdicts = np.array(threshold.verdict(rule, figures)[:3]).reshape(3, stop - start, -1)
            for name, own in zip(names, verdicts.transpose(2, 0, 1), strict=False):
                found.setdefault(name, np.zeros((3, len(moments)), bool))[:, start:stop] = own
        return ((moments, own) for own in found.values())

    def _turns(self, moments: Ints, *verdicts: NDArray[np.bool_]) -> tuple[Ints, Ints]:
        enough, bad, recovered = verdicts
        moments = np.append(moments, _NEVER)
        starts, ends = moments[np.diff(bad, prepend=False, append=False)].reshape(-1, 2).T
        long = (ends - starts) * self._slots.interval >= self._rule.for_
        good = np.append(moments[:-1][recovered], _NEVER)
        recoveries = good[good.searchsorted(ends[long])]
        return np.concatenate([moments[:-1][enough][:1], starts[long], recoveries]), ends


def _running(own: Moves, keys: Ints, moments: Ints, edges: Sequence[int]) -> Iterator[Contents]:
    """For each run of moments, a window's counts at each of them, as slices 0, 1 and so on."""
    rows, columns = moments.searchsorted(own.slots), keys.searchsorted(own.keys)
    held = np.zeros(len(keys), np.int64)
    for start, stop in pairwise(edges):
        part = slice(*rows.searchsorted([start, stop]))
        flat = (rows[part] - start) * len(keys) + columns[part]
        added = np.bincount(flat, own.signs[part], (stop - start) * len(keys))
        table = held + added.astype(np.int64).reshape(-1, len(keys)).cumsum(axis=0)
        held, (row, column) = table[-1], table.nonzero()
        yield Contents((Counts(row << cells.SLICE_BIT | keys[column], table[row, column]),))
