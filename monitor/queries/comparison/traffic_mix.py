"""How much of a difference between two versions comes from their having had different traffic.

Each function gives how far the difference would move if both had had the same mix of cases.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from monitor.metrics.margins import Floats, ratio
from monitor.metrics.window_stats import Scale, WindowStats
from monitor.queries.analysis.measure import Measure


def shift_by_groups(measure: Measure, versions: Sequence[WindowStats]) -> float:
    """The shift from reweighting both versions to the same share of each group of cases.

    `versions` has the baseline's and the candidate's stats, with a row for each group. A group is a
    segment's value or a block of time. A group that one version never had is left out.
    """
    predictions = [stats.whole.prediction_counts.sum(axis=1) for stats in versions]
    shares = [ratio(counts, counts.sum()) for counts in predictions]
    common = np.minimum(*shares)
    moves = []
    for stats, share in zip(versions, shares, strict=True):
        figures = measure.of(stats)
        resized = figures.size * np.nan_to_num(ratio(common, share))
        moves.append(_mean(figures.value, resized) - _mean(figures.value, figures.size))
    return float(np.nan_to_num(moves[1] - moves[0]))


def _mean(values: Floats, sizes: Floats) -> Floats:
    return ratio(np.nansum(values * sizes), sizes.sum())


def shift_by_actual_class(measure: Measure, versions: Sequence[WindowStats]) -> float:
    """The shift from reweighting both versions to the same share of each actual class.

    Precision and accuracy move with how common each class is, even for one and the same model.
    `versions` has the baseline's and the candidate's stats, whose first row has all the cases.
    """
    if versions[0].multilabel:  # a case has several classes, so no single weight fits it
        return 0.0
    shares = [ratio(stats.support[0], stats.support[0].sum()) for stats in versions]
    common = np.minimum(*shares)
    moves = []
    for stats, share in zip(versions, shares, strict=True):
        mix = _ClassMix(np.nan_to_num(ratio(common, share)))
        resized = replace(stats, adjustments=(*stats.adjustments, mix))
        moves.append(measure.values(resized)[0][0] - measure.values(stats)[0][0])
    return float(np.nan_to_num(moves[1] - moves[0]))


@dataclass(frozen=True, eq=False)
class _ClassMix:
    """An adjustment that multiplies each actual class's pairs by a factor."""

    name: ClassVar[str] = "class mix"
    factors: Floats

    def scale(self, stats: WindowStats) -> Scale:
        return Scale(self.factors[None, :, None])
