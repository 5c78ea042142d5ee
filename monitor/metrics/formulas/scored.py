"""The metrics of scores. They are undefined, at next to no cost, where there are none."""

from dataclasses import replace

import numpy as np

from monitor.metrics.formulas.averages import mean
from monitor.metrics.histogram import Histograms, of_class_scores, of_score
from monitor.metrics.margins import Floats, ratio
from monitor.metrics.metric import Direction, Formula, Metric
from monitor.metrics.ranking import exact_figures
from monitor.metrics.window_stats import WindowStats, cached_on_stats


def all_nan(stats: WindowStats) -> Floats:
    """NaN for every slice."""
    return np.full(len(stats.slices), np.nan)


@cached_on_stats
def _of_negative(stats: WindowStats) -> Histograms | None:
    """For a binary model, the histograms of `score` with the negative class as the target."""
    score = of_score(stats)
    return score.mirrored() if score and len(stats.classes.names) == 2 else None


def _by_class(figure: str, absent: float = np.nan) -> Formula:
    """A formula for one attribute of `Histograms`, with each class taken against the rest.

    A binary model's `score` serves for both its classes. A class with no scores gets `absent`.
    """

    def formula(stats: WindowStats) -> Floats:
        shape = stats.shape
        scores, score = of_class_scores(stats), of_score(stats)
        values = np.array(getattr(scores, figure) if scores else np.full(shape, absent))
        values = values.reshape(shape)
        if score and (column := stats.classes.positive_index) is not None:
            values[:, column] = getattr(score, figure)
            if not scores and (negative := _of_negative(stats)):
                values[:, 1 - column] = getattr(negative, figure)
        if stats.source.pairs and (exact := exact_figures(stats).get(figure)) is not None:
            return np.where(np.isnan(values), np.nan, exact)
        return values

    return formula


def _of_positive(figure: str, absent: float = np.nan) -> Formula:
    """The same as `_by_class`, for the positive class alone."""

    def formula(stats: WindowStats) -> Floats:
        if not stats.source.pairs and (score := of_score(stats)):
            return np.asarray(getattr(score, figure))
        if (column := stats.classes.positive_index) is None:
            return np.full(len(stats.slices), absent)
        return _by_class(figure, absent)(stats)[:, column]

    return formula


def _ranking_metrics(name: str, text: str, better: Direction = "higher") -> list[Metric]:
    """A figure as three metrics: for the positive class, for each class, and macro-averaged."""
    by_class = _by_class(name)
    each = Metric(name, text, by_class, True, better, cases=_by_class("minority", 0), scored=True)
    return [
        replace(
            each,
            formula=_of_positive(name),
            per_class=False,
            cases=_of_positive("minority", 0),
            of_positive=True,
        ),
        replace(each, help=f"{text} One class against the rest."),
        replace(
            each,
            help=f"The macro average of {name}: each class counts equally.",
            formula=lambda stats: (
                mean(by_class(stats))
                if of_score(stats) or of_class_scores(stats)
                else all_nan(stats)
            ),
            per_class=False,
            cases=_scored_pairs,
            average="macro",
        ),
    ]


@cached_on_stats
def _losses(stats: WindowStats) -> tuple[Floats, Floats, Floats]:
    """By slice: the Brier score, the log loss, and the number of scored pairs behind them."""
    brier, loss, cases = all_nan(stats), all_nan(stats), np.zeros(len(stats.slices))
    if score := of_score(stats):
        brier, cases = ratio(score.squared_error, score.cases), score.cases
        loss = ratio(score.positive_loss + score.negative_loss, cases)
    if scores := of_class_scores(stats):
        shape = stats.shape
        pairs = scores.cases.reshape(shape).max(axis=1)
        true_class_scored, errors, losses = (
            figure.reshape(shape).sum(axis=1)
            for figure in (scores.positives, scores.squared_error, scores.positive_loss)
        )
        # Leaving out the pairs whose true class got no score would leave out the worst mistakes.
        is_complete = (
            np.isclose(true_class_scored, pairs, 1e-12, 0)
            & (pairs > 0)
            & ((shape[1] > 2) | (cases == 0))
        )
        brier = np.where(is_complete, ratio(errors, pairs * (2 if shape[1] == 2 else 1)), brier)
        loss, cases = np.where(is_complete, ratio(losses, pairs), loss), np.maximum(pairs, cases)
    return brier, loss, cases


def _loss(name: str, text: str, formula: Formula) -> Metric:
    return Metric(name, text, formula, False, "lower", "number", cases=_scored_pairs, scored=True)


def _scored_pairs(stats: WindowStats) -> Floats:
    return _losses(stats)[2]


METRICS = [
    *_ranking_metrics(
        "roc_auc", "Area under the ROC curve: how often a positive outscores a negative."
    ),
    *_ranking_metrics(
        "roc_auc_error_bound", "The most that binning the scores can have moved roc_auc.", "neither"
    ),
    *_ranking_metrics("average_precision", "Area under the precision-recall curve."),
    *_ranking_metrics(
        "average_precision_error_bound",
        "The most that binning the scores can have moved average_precision.",
        "neither",
    ),
    _loss("brier_score", "Mean squared error of the scores.", lambda stats: _losses(stats)[0]),
    _loss(
        "log_loss",
        "Mean negative logarithm of the score given to the actual class.",
        lambda stats: _losses(stats)[1],
    ),
]
