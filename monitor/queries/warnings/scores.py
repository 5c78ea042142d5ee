"""Checks that `score` is the positive class's probability, and that typical pairs have one."""

import numpy as np

from monitor.core.errors import quoted
from monitor.core.figure_text import percent_text
from monitor.counting.counts.bins import BINS, EDGES, NO_SCORE
from monitor.counting.counts.cells import CLASS_SCORES
from monitor.events.fields.scores import is_confidence
from monitor.events.values import shell_word
from monitor.metrics.histogram import positive_code
from monitor.metrics.margins import ratio
from monitor.metrics.window_stats import Doubt, WindowStats
from monitor.metrics.withholding import TOLERANCE
from monitor.queries.warnings.scope import Scope

# With a single threshold, every predicted positive outscores every other row. Thresholds that vary
# between rows spoil a little of that order. The first two numbers are shares of such comparisons
# that are in order, and the third is the fewest rows needed on each side.
_IN_ORDER, _REVERSED, _MIN_REVERSED = 0.95, 0.1, 10
_FALSE_DOUBTS = 1e-4
_AS_CONFIDENCE = {"percent": "percent_confidence", "log_probability": "log_confidence"}
_WITHOUT_SCORES = "set `fields: {score: null}` (--field score=) to go without it"


def score_looks_like_confidence(scope: Scope) -> Doubt | None:
    """Whether the scores fail to put the predicted positives above the other predictions."""
    message = _why_no_probability(scope)
    return Doubt("score_looks_like_confidence", message, concerns=_of_scores) if message else None


def _of_scores(key: str, scored: bool) -> bool:
    return scored


def _why_no_probability(scope: Scope) -> str | None:
    """Explain why `score` does not look like the positive class's probability, if it does not."""
    stats, cells = scope.stats, scope.stats.predictions
    if not cells.bin.any() or (code := positive_code(stats)) is None:
        return None
    config, names = scope.model and scope.model.config, stats.classes.names
    positive, classes = quoted(stats.classes.positive), max(2, len(names))
    is_binary = np.count_nonzero(stats.prediction_counts[0]) <= 2
    if config and is_confidence(config.score_is):
        if is_binary:
            return None
        return (
            f"With over two classes, a confidence does not give the probability of {positive}. "
            f"Send `score_<class>` for each class, or {_WITHOUT_SCORES}."
        )
    scored = (cells.slice == 0) & (cells.bin != NO_SCORE)
    flagged, others = (
        np.bincount(cells.bin[mask], cells.count[mask], BINS)
        for mask in (scored & (cells.column == code), scored & (cells.column != code))
    )
    if not (comparisons := flagged.sum() * others.sum()):
        return None
    # A tie counts as in order: a threshold may lie within a bin.
    in_order = (flagged * others.cumsum()).sum() / comparisons
    # To call scores percentages or logarithms says nothing of which class they are about.
    as_confidence = _AS_CONFIDENCE.get(config.score_is if config else "", "confidence")
    is_stated = config and "score_is" in config.model_fields_set and as_confidence == "confidence"
    all_high = EDGES[cells.bin[scored].min() - 1] >= 1 / classes - 0.001
    if in_order < _IN_ORDER and all_high and not is_stated:
        remedy = f"set `score_is: {as_confidence}` (--score-is {as_confidence})"
        rescale = "give it as a probability and " * (as_confidence != "confidence")
        return (
            f"No score is under {1 / classes:.2g}, and rows that are not predicted {positive} "
            "score high too. If `score` is the probability of the predicted class, "
            f"{remedy if is_binary else _WITHOUT_SCORES}. If it is that of {positive}, "
            f"{rescale}set `score_is: probability` (--score-is probability)."
        )
    if in_order < _REVERSED and min(flagged.sum(), others.sum()) >= _MIN_REVERSED:
        rest = [name for name in names if name != stats.classes.positive]
        other = shell_word(rest[0]) if len(rest) == 1 else "CLASS"
        return (
            f"Scores are lowest where {positive} is predicted, so `score` is not its probability. "
            f"If it is another class's, name that one as `positive` (--positive {other}). "
            f"Otherwise {_WITHOUT_SCORES}."
        )
    return None


def scores_incomplete(scope: Scope) -> Doubt | str | None:
    """Whether only some pairs have a score. If those are typical, nothing is withheld."""
    stats = scope.stats.counted
    if finding := _score_is_selective(stats) or _class_scores_are_selective(stats):
        message = f"{finding}, so the figures of scores are unknown. "
        message += "Send scores with every prediction."
        return Doubt("scores_incomplete", message, concerns=_of_scores)
    scored, pairs = _scored_pairs(stats), stats.pairs[0]
    if not 0 < scored < (1 - TOLERANCE) * pairs:
        return None
    return (
        f"Only {scored:,.0f} of {pairs:,.0f} pairs have a score, so figures such as ROC AUC and "
        "the threshold advice cover just those."
    )


def _scored_pairs(stats: WindowStats) -> float:
    """How many pairs have scores, or 0 if that is unknown because each scores different classes."""
    cells = stats.cells(CLASS_SCORES)
    by_class = np.unique(np.bincount(cells.column, cells.count)[cells.column])
    if len(by_class) > 1:
        return 0
    pairs = stats.paired
    return float(max(pairs.count[pairs.bin != NO_SCORE].sum(), *by_class, 0))


def _score_is_selective(stats: WindowStats) -> str | None:
    """Describe the evidence that whether a pair has a `score` depends on its cell, if any."""
    pairs, code = stats.paired, positive_code(stats)
    has_score = pairs.bin != NO_SCORE
    if code is None or has_score.all() or not has_score.any():
        return None
    kind = 2 * (pairs.actual == code) + (pairs.column == code)
    every, scored = (np.bincount(kind, n, 4) for n in (pairs.count, pairs.count * has_score))
    # The kinds are TN, FP, FN and TP, in that order. These pick the two kinds that make up
    # specificity, recall and precision.
    one, other = [0, 2, 1], [1, 3, 3]
    share = ratio(scored[one], scored[one] + scored[other])
    matters = ~(abs(share - ratio(every[one], every[one] + every[other])) <= TOLERANCE)
    if not (matters & _rates_differ(scored[one], every[one], scored[other], every[other])).any():
        return None
    return (
        f"Only {scored.sum():,.0f} of {every.sum():,.0f} pairs have a score, and they differ from "
        "the rest in how often the prediction is right"
    )


def _class_scores_are_selective(stats: WindowStats) -> str | None:
    """Describe a class whose score is sent more or less often when it is the true one, if any."""
    if not len((cells := stats.cells(CLASS_SCORES)).count):
        return None
    codes = list(stats.classes.codes)
    if_true, if_false = (
        np.bincount(cells.column, cells.count * (cells.actual == flag), max(codes) + 1)[codes]
        for flag in (1, 0)
    )
    true, false = stats.support[0], stats.pairs[0] - stats.support[0]
    shares = ratio(if_true, true), ratio(if_false, false)
    uneven = (abs(shares[0] - shares[1]) > TOLERANCE) & _rates_differ(
        if_true, true, if_false, false
    )
    if not uneven.any():
        return None
    index = int(uneven.argmax())
    return (
        f"{quoted(stats.classes.names[index])} has a score in {percent_text(shares[0][index], 0)} "
        f"of the pairs where it is true and in {percent_text(shares[1][index], 0)} of the others"
    )


def _rates_differ(
    hits: np.ndarray, cases: np.ndarray, other_hits: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """Where two rates differ beyond chance, by a likelihood-ratio test that suits small counts."""
    rate = ratio(hits + other_hits, cases + others)
    seen = np.array([hits, cases - hits, other_hits, others - other_hits])
    expected = np.array([cases * rate, cases * (1 - rate), others * rate, others * (1 - rate)])
    with np.errstate(divide="ignore", invalid="ignore"):
        log_ratio = np.nansum(seen * np.log(seen / expected), axis=0)
    return np.asarray(log_ratio > np.log(len(hits) / _FALSE_DOUBTS))
