"""The warning that outcomes are a biased sample of the predictions."""

import numpy as np

from monitor.errors import quoted
from monitor.metrics.intervals import wilson
from monitor.metrics.margins import ratio
from monitor.metrics.warnings.scope import Scope
from monitor.metrics.window_stats import WindowStats

# A ratio of 1.2 between review rates moves a recall of 0.5 by 0.045.
_MIN_RATIO, _MIN_RATIO_EXPECTED = 1.2, 2
_FALSE_WARNINGS = 1e-4


def uneven_coverage(scope: Scope) -> str | None:
    """Whether some predicted class has outcomes clearly more or less often than the others."""
    stats = scope.stats.with_unpaired
    pairs, made = stats.counted.predicted[0], stats.prediction_counts[0]
    if stats.pairs[0] in (0, stats.whole.prediction_counts[0].sum()):
        return None
    if "sampling" in scope.stats.adjusted_by:
        return _never_reviewed(stats)
    counted, min_ratio = pairs, _MIN_RATIO
    if stats.adjustments:  # for delay: go by the outcomes that are expected, which are less sure
        expected = stats.with_same_cells(summed="count").predicted[0]
        pairs, min_ratio = np.minimum(expected, made), _MIN_RATIO_EXPECTED
    if scope.model and (assumption := scope.model.config.assumption):
        pairs = np.where(assumption.covers(stats.classes.names), made, pairs)
    if np.isnan(total := stats.pairs[0] + (pairs - counted).sum()):
        return None
    other_pairs, other_made = total - pairs, stats.whole.prediction_counts[0].sum() - made
    coverage, (low, high) = ratio(pairs, made), wilson(other_pairs.clip(0, other_made), other_made)
    tolerated = np.clip(coverage, low / min_ratio, high * min_ratio)
    # Chernoff's bound, since a normal approximation raises false warnings for rare classes.
    with np.errstate(divide="ignore", invalid="ignore"):
        divergence = np.nansum(
            [p * np.log(p / q) for p, q in ((coverage, tolerated), (1 - coverage, 1 - tolerated))],
            0,
        )
    uneven = np.flatnonzero(made * divergence > np.log(len(made) / _FALSE_WARNINGS))
    if not len(uneven):
        return None
    index = uneven[coverage[uneven].argmax()]
    if stats.summed != "count" and _weights_undo(stats, index):
        return None
    sampling = (
        "If each predicted class is reviewed at random, set `outcomes.sampled_by: prediction` "
        "(--sampled-by prediction). If only bad outcomes are reported, set `outcomes.assume`. "
    )
    have = "have" if pairs is counted else "have or will get"
    return (
        f"{coverage[index]:.1%} of the predictions of {quoted(stats.classes.names[index])} {have} "
        f"an outcome, and {other_pairs[index] / other_made[index]:.1%} of the others, so recall "
        f"and accuracy are biased. {sampling * (not stats.multilabel)}If each row's review rate "
        "is known, give its inverse as `weight` (--weight)."
    )


def _never_reviewed(stats: WindowStats) -> str | None:
    """Review sampling mends any gap in coverage, except where there is nothing to scale up."""
    unknown = np.isnan(stats.predicted[0]) & (stats.counted.predicted[0] == 0)
    if "sampling" not in stats.adjusted_by or not unknown.any():
        return None
    return (
        f"No prediction of {quoted(stats.classes.names[unknown.argmax()])} has an outcome, so "
        "recall and accuracy are unknown. `outcomes.sampled_by` needs a random sample of every "
        "predicted class: review some of these, or use a longer window."
    )


def _weights_undo(stats: WindowStats, index: int) -> bool:
    """Whether the weights close over half the gap, as inverse review rates do."""
    own, every = (
        np.array([s.prediction_counts[0], s.counted.predicted[0], s.predicted[0]])
        for s in (stats, stats.whole)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        made, counted, weighted = np.log(own[:, index] / (every.sum(axis=1) - own[:, index]))
    return bool(abs(weighted - made) < abs(counted - made) / 2)
