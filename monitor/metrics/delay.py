"""The correction for outcomes that have yet to arrive, from the delays of settled pairs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from monitor.counts.ages import Ages
from monitor.counts.cells import Ints
from monitor.counts.delays import SettledPairs, seconds_of
from monitor.metrics.adjustments import Scale
from monitor.metrics.margins import Floats, ratio
from monitor.metrics.window_stats import Classes, WindowStats

# A cell learns from the most recent span that has this many of its pairs, or else from the longest.
_AMPLE_PAIRS = 300
# A cell is unknown with fewer settled pairs than this, or if less than this share of them, or fewer
# than this many, came as quickly as the window's outcomes would have had to.
MIN_PAIRS, _MIN_SHARE, _MIN_IN_TIME = 30, 0.01, 5


class Assumption(NamedTuple):
    """A prediction that has had no outcome for `after` seconds is assumed to be `actual`."""

    actual: str
    after: float
    when_predicted: list[str]
    """Empty for all."""

    def covers(self, classes: Sequence[str]) -> np.ndarray:
        """For each of some predicted classes, whether the assumption is made."""
        return np.isin(classes, self.when_predicted or classes)


@dataclass(frozen=True, eq=False)
class DelayCurves:
    """Settled pairs, in groups. A group is in its cell from one age of its predictions to another.

    It stays for good, unless it is an assumption that a real outcome went on to replace.
    """

    classes: Classes
    cell: Ints
    """The index into the flattened matrix."""
    enters: Floats
    leaves: Floats
    count: Ints

    @classmethod
    def learn(
        cls, spans: Iterable[SettledPairs], classes: Classes, assumption: Assumption | None = None
    ) -> Self:
        """The curves from ever longer spans, of which no more are read than are needed."""
        width = len(classes.names)
        chosen: list[np.ndarray] = [np.zeros(0, kind) for kind in (int, float, float, int)]
        wanting = np.ones(width**2, bool)
        for span in spans:
            own = _groups(span, classes, assumption)
            kept, new = ~wanting[chosen[0]], wanting[own[0]]
            chosen = [np.append(a[kept], b[new]) for a, b in zip(chosen, own, strict=True)]
            wanting = cls(classes, *chosen).pairs.ravel() < _AMPLE_PAIRS
            if not wanting.any():
                break
        return cls(classes, *chosen)

    @property
    def pairs(self) -> Floats:
        """The settled pairs behind each cell's curve, as a matrix."""
        width = len(self.classes.names)
        found = np.bincount(self.cell, self.count * np.isinf(self.leaves), width**2)
        return found.astype(np.float64).reshape(width, width)

    def moments(self, ages: Ages) -> Floats:
        """Four sums over each cell's settled pairs, each by slice, actual and predicted class.

        With g the share of `ages` at which a pair would be in the cell, and s whether it stays
        there, they are Σs, Σg, Σgs and Σg².
        """
        width, rows = len(self.classes.names), len(ages.predictions)
        seconds, place = np.unique([self.enters, self.leaves], return_inverse=True)
        code = np.array(self.classes.codes, int)[self.cell % max(width, 1)]
        shares = ages.at_least(seconds)[:, code, place.reshape(2, -1)]
        inside, stays = shares[:, 0] - shares[:, 1], np.isinf(self.leaves)
        flat = (np.arange(rows)[:, None] * width**2 + self.cell).ravel()
        terms = np.broadcast_arrays(stays, inside, inside * stays, inside**2)
        sums = [np.bincount(flat, (self.count * own).ravel(), rows * width**2) for own in terms]
        return np.array(sums, np.float64).reshape(4, rows, width, width)


def _groups(
    span: SettledPairs, classes: Classes, assumption: Assumption | None
) -> list[np.ndarray]:
    """The fields of `DelayCurves` after the first."""
    codes, width = np.array(classes.codes, int), len(classes.names)
    found = span.cells
    found = found.take(np.isin(found.actual, codes) & np.isin(found.column, codes))
    order = codes.argsort()
    actual, predicted = (order[codes[order].searchsorted(c)] for c in (found.actual, found.column))
    cell, delay, count = actual * width + predicted, seconds_of(found.bin), found.count.clip(min=0)
    never = np.full(len(cell), np.inf)
    if assumption is None or (assumed := classes.index(assumption.actual)) is None:
        return [cell, delay, never, count]
    slow = assumption.covers(classes.names)[predicted] & (delay > assumption.after)
    replaced = slow & (actual != assumed)
    return [
        np.append(cell, assumed * width + predicted[replaced]),
        np.append(
            np.where(slow & ~replaced, assumption.after, delay),
            np.full(replaced.sum(), assumption.after),
        ),
        np.append(never, delay[replaced]),
        np.append(count, count[replaced]),
    ]


@dataclass(frozen=True, eq=False)
class Delay:
    """Each cell is scaled by the share of its outcomes that should have arrived by `now`."""

    name: ClassVar[str] = "delay"
    curves: DelayCurves
    now: float
    warming: bool = False
    """A window that began in mid-stream lacks the quick outcomes of its older predictions."""

    def scale(self, stats: WindowStats) -> Scale:
        """The inverse of that share, with the error that learning it leaves."""
        ages = Ages.of(stats.source.buckets, self.now, stats.slices, len(stats.column_of))
        own = self.curves.moments(ages)
        # Of many classes, some pairs are hardly ever confused. They borrow from the other errors
        # that have the same prediction.
        errors = ~np.eye(stats.shape[1], dtype=bool)
        pooled = (own * errors).sum(axis=2, keepdims=True)
        pairs, total, of_staying, squares = np.where(errors & (own[0] < MIN_PAIRS), pooled, own)
        share = ratio(total, pairs)
        known = (pairs >= MIN_PAIRS) & (share >= _MIN_SHARE) & (total >= _MIN_IN_TIME)
        factor = np.where(known & (not self.warming), ratio(pairs, total), np.nan)
        variance = ratio(squares - 2 * share * of_staying + share**2 * pairs, total**2)
        unpredicted = (stats.prediction_counts == 0)[:, None, :]
        return Scale(np.where(unpredicted, 1, factor), np.nan_to_num(variance).clip(min=0))
