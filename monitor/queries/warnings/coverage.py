"""The doubt that the predictions which have an outcome are not typical of all predictions.

There are two explanations. The outcomes may be a random sample, taken at a different rate in each
predicted class and band of score. Or every error may be reported, so that a prediction with no
outcome was right. Nothing in the data tells these apart.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from monitor.core.errors import quoted
from monitor.core.figure_text import percent_text
from monitor.counting.counts.cells import Cells
from monitor.counting.counts.cohort_cells import BAND_OF_BIN
from monitor.events.vocabulary import FIRST_CLASS, OVERALL
from monitor.metrics.corrections import readings
from monitor.metrics.corrections.review_strata import ReviewCounts, ReviewStrata
from monitor.metrics.corrections.sampling import Sampling
from monitor.metrics.intervals import wilson
from monitor.metrics.margins import Floats, log_likelihood, ratio
from monitor.metrics.window_stats import Doubt, WindowStats
from monitor.queries.warnings.scope import Scope

# A ratio of 1.1 between two classes' review rates moves a recall of 0.5 by 0.024.
_MIN_RATIO, _MIN_SCORE_RATIO = 1.1, 1.25
_FALSE_WARNINGS, _MIN_SCORE_DEVIANCE = 1e-4, 25
# Outcomes seem to be reported only for errors if at least the first share of them are errors, at
# most the second share of predictions have one, and there are at least this many errors.
_MIN_ERROR_SHARE, _MAX_COVERAGE, _MIN_ERRORS = 0.9, 0.75, 10
# Weights settle the doubt if they close this share of the gap between the classes' coverage.
_MIN_GAP_CLOSED = 0.8
_REMEDY = (
    "If the outcomes are a random sample within each predicted class, set `outcomes.sampled_by: "
    "prediction` (--sampled-by prediction). If only errors are reported, set `outcomes.assume` "
    "(--assume). "
)
_WEIGHT = (
    "If each row's review rate is known, give its inverse as `weight` (--weight). If the others "
    "are only late, wait, or send old predictions and outcomes with their timestamps."
)


class _Sample(NamedTuple):
    """Predictions to look for evidence in. Each array has an entry for each of their cells."""

    column: np.ndarray
    band: np.ndarray
    due: Floats
    """The predictions whose outcome, if they get one, should have come."""
    pairs: Floats
    errors: Floats

    @classmethod
    def of(cls, predictions: Cells, stats: WindowStats, due: Floats | float = 1.0) -> "_Sample":
        count = predictions.count.astype(np.float64)
        pairs = count * (predictions.actual >= FIRST_CLASS)
        errors = pairs * (predictions.actual != predictions.column)
        column = stats.column_of[predictions.column]
        return cls(column, BAND_OF_BIN[predictions.bin], count * due, pairs, errors)


def uneven_coverage(scope: Scope) -> Doubt | None:
    """Whether outcomes come at different rates for the classes or scores, or only for errors."""
    stats = scope.stats.with_unpaired
    if stats.pairs[0] in (0, stats.whole.prediction_counts[0].sum()):
        return None
    if scope.model and scope.model.corrections(scope.version).sampling:
        return None
    assumption = scope.model and scope.model.config.assumption
    complete = (
        assumption.covers(stats.classes.names) if assumption else np.zeros(stats.shape[1], bool)
    )
    if complete.all():
        return None
    if stats.multilabel:
        made, pairs = stats.prediction_counts[0], stats.counted.predicted[0]
        totals = stats.whole.prediction_counts[0].sum(), stats.pairs[0]
        evidence = _uneven_by_class(stats, made, pairs, *totals)
        return Doubt("uneven_coverage", f"{evidence} {_WEIGHT}") if evidence else None
    for sample in _samples(scope, stats):
        made, pairs, errors = _totals_by_class(sample, complete)
        errors_only = _errors_only(made, pairs, errors)
        weighed = stats.summed != "count" and _weights_stand_for_all(stats)
        if evidence := (
            _uneven_by_class(stats, made, pairs, made.sum(), pairs.sum())
            or (None if weighed else _uneven_by_score(stats, sample, complete))
            or errors_only
        ):
            names = frozenset(np.array(stats.classes.names)[complete].tolist())
            doubt = Doubt(
                "uneven_coverage",
                f"{evidence} {_REMEDY}{_WEIGHT}",
                partial(_readings, complete=names),
            )
            return doubt if errors_only else replace(doubt, concerns=_is_no_estimate)
    return None


def _is_no_estimate(key: str, scored: bool) -> bool:
    """Whether a metric is not one of the `estimated_` ones, which uneven review does not bias.

    Those learn the chance of an error at each score, whatever share of that score is reviewed.
    """
    return not key.startswith("estimated_")


def _samples(scope: Scope, stats: WindowStats) -> Iterator[_Sample]:
    """The sets of predictions to search for uneven coverage.

    The first is the window's counts or, where outcomes take time, the predictions that are old
    enough to have had theirs. Counts that belong to no configured window may later be read in
    parts, so their latest quarter and latest sixteenth are searched too.
    """
    corrections = scope.model.corrections(scope.version) if scope.model else None
    delayed = bool(corrections and corrections.cohorts.has_delays and corrections.has_periods)
    if not delayed:
        yield _Sample.of(stats.predictions, stats)
    if not corrections or not (delayed or scope.window is None):
        return
    predictions, sizes = corrections.cohorts.predictions, corrections.cohorts.sizes
    mature = corrections.is_mature & (corrections.cohorts.overlap(None, stats.source.end) > 0)
    later = (sizes * mature).sum() - (sizes * mature).cumsum()
    made = stats.prediction_counts[0].sum()
    for divisor in ([1] if delayed else []) + ([4, 16] if scope.window is None else []):
        wanted = predictions.take((mature & (later < made / divisor))[predictions.cohort])
        yield _Sample.of(wanted.cells, stats, corrections.due(wanted))


def _totals_by_class(sample: _Sample, complete: np.ndarray) -> Floats:
    """By predicted class: the predictions that are due, the pairs and the errors."""
    made, pairs, errors = (
        np.bincount(sample.column, values, len(complete)) for values in sample[2:]
    )
    made = np.maximum(made, pairs)
    return np.array([made, np.where(complete, made, pairs), errors * ~complete], np.float64)


def _uneven_by_class(
    stats: WindowStats, made: Floats, pairs: Floats, all_made: float, all_pairs: float
) -> str | None:
    """Describe a predicted class whose coverage differs from the others' beyond chance, if any."""
    other_pairs, other_made = all_pairs - pairs, all_made - made
    coverage, (low, high) = ratio(pairs, made), wilson(other_pairs.clip(0, other_made), other_made)
    tolerated = np.clip(coverage, low / _MIN_RATIO, high * _MIN_RATIO)
    # Chernoff's bound, since a normal approximation raises false warnings for rare classes.
    with np.errstate(divide="ignore", invalid="ignore"):
        sides = (coverage, tolerated), (1 - coverage, 1 - tolerated)
        divergence = np.nansum([p * np.log(p / q) for p, q in sides], 0)
    uneven = np.flatnonzero(made * divergence > np.log(len(made) / _FALSE_WARNINGS))
    if not len(uneven):
        return None
    index = uneven[coverage[uneven].argmax()]
    if stats.summed != "count" and _weights_undo(stats, index):
        return None
    return (
        f"{percent_text(coverage[index])} of the predictions of "
        f"{quoted(stats.classes.names[index])} have an outcome, and "
        f"{percent_text(other_pairs[index] / other_made[index])} of the others."
    )


def _uneven_by_score(stats: WindowStats, sample: _Sample, complete: np.ndarray) -> str | None:
    """Describe a predicted class whose coverage depends on the score beyond chance, if any.

    Every cut between a class's low and high scores is tried, with a likelihood-ratio test.
    """
    if not sample.band.any():
        return None
    shape = (len(complete), int(sample.band.max()) + 1)
    flat = sample.column * shape[1] + sample.band
    below = np.array(
        [np.bincount(flat, values, np.prod(shape)) for values in (sample.pairs, sample.due)]
    )
    # Band 0 has the rows with no score, which are another check's.
    below = below.reshape(2, *shape)[..., 1:].clip(min=0).cumsum(axis=2)
    total = below[..., -1:]
    sides = (below, total - below, total)
    rates = [pairs / due.clip(min=1e-9) for pairs, due in sides]
    fits = [log_likelihood(side[0], rate) for side, rate in zip(sides, rates, strict=True)]
    apart = np.maximum(*rates[:2]) > _MIN_SCORE_RATIO * np.minimum(*rates[:2])
    deviance = 2 * (fits[0] + fits[1] - fits[2]) * apart * ~complete[:, None]
    if deviance.max() < _MIN_SCORE_DEVIANCE:
        return None
    place = np.unravel_index(deviance.argmax(), deviance.shape)
    lower, higher = (min(1, rate[place]) for rate in rates[:2])
    return (
        f"Of the predictions of {quoted(stats.classes.names[place[0]])}, {percent_text(higher)} "
        f"of those with higher scores have an outcome, and {percent_text(lower)} of the others."
    )


def _errors_only(made: Floats, pairs: Floats, errors: Floats) -> str | None:
    """Describe the evidence that outcomes are reported only for errors, if there is any."""
    # Classes are judged one by one, since it may be only the commonest whose outcomes are all
    # errors.
    only = (errors >= _MIN_ERROR_SHARE * pairs) & (pairs <= _MAX_COVERAGE * made)
    if errors[only].sum() < _MIN_ERRORS or 2 * made[only].sum() < made.sum():
        return None
    return (
        f"Only {percent_text(pairs.sum() / made.sum())} of the predictions have an outcome, and "
        f"{percent_text(errors.sum() / pairs.sum(), 0)} of those contradict the prediction."
    )


def _weights_undo(stats: WindowStats, index: int) -> bool:
    """Whether the weights close the gap between a class and the others, as inverse rates do."""
    by_class, overall = (
        np.array([each.prediction_counts[0], each.counted.predicted[0], each.predicted[0]])
        for each in (stats, stats.whole)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        made, counted, weighted = np.log(
            by_class[:, index] / (overall.sum(axis=1) - by_class[:, index])
        )
    return bool(abs(weighted - made) < abs(counted - made) * (1 - _MIN_GAP_CLOSED))


def _weights_stand_for_all(stats: WindowStats) -> bool:
    """Whether the weighted pairs add up to about all the predictions, as inverse rates would."""
    made, weighted = stats.prediction_counts[0].sum(), stats.predicted[0].sum()
    return bool(abs(np.log(max(weighted, 1e-9) / made)) < np.log(made / stats.pairs[0]) / 2)


def _readings(stats: WindowStats, complete: frozenset[str]) -> list[WindowStats]:
    """The stats if the outcomes are a sample, and if every prediction without one was right.

    `complete` names the predicted classes whose missing outcomes are assumed, and so are no sample.
    """
    whole = stats.with_unpaired
    overall = replace(whole, slices=(OVERALL,)).predictions
    ones = np.ones(len(overall.count))
    strata = ReviewStrata.learn(ReviewCounts(overall, np.zeros(len(ones), np.intp), ones))

    def factors(pairs: Cells) -> Floats:
        return strata.factors(replace(pairs, slice=0 * pairs.slice), np.ones(1))

    sample = stats.with_same_cells(
        adjustments=(*stats.adjustments, Sampling(complete)),
        strata=factors if strata.is_split and not len(stats.source.row_edges) else None,
    )
    paired = whole.with_same_cells(summed="count").predicted
    silent = np.nan_to_num(whole.prediction_counts - paired).clip(min=0)
    if stats.lifetime:
        silent *= np.nan_to_num(ratio(stats.pairs, whole.pairs))[:, None]
    if stats.summed != "count":
        silent *= np.nan_to_num(ratio(stats.predicted, stats.counted.predicted), nan=1)
    return [sample, readings.with_outcomes(stats, readings.all_right(silent))]
