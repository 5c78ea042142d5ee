"""Warnings that a window's outcomes are late: with no correction, or beyond what it can mend."""

from dataclasses import replace

import numpy as np

from monitor.errors import quoted
from monitor.metrics.delay import MIN_PAIRS, Delay
from monitor.metrics.intervals import wilson
from monitor.metrics.margins import ratio
from monitor.metrics.warnings.scope import Scope
from monitor.metrics.window_stats import WindowStats

_MIN_OLDER = 30
_REMEDY = (
    "Quick outcomes are seldom typical, so its figures may be far off. Use a window with a "
    "`duration` and `adjust_for_delay: true`, or an `offset` by which outcomes have come."
)


def outcomes_still_arriving(scope: Scope) -> str | None:
    """Whether some predicted class has had under half of the outcomes that it will get.

    It will get all, if they are assumed, and otherwise as many as older predictions did. With no
    older ones, slow outcomes are told from sampled ones by how long those that came took.
    """
    stats, model = scope.stats.counted, scope.model
    if model is None or scope.window is None:
        return None
    spec, names = model.config.windows[scope.window], stats.classes.names
    if spec.adjust_for_delay or not spec.holds_predictions:
        return None
    made, pairs, awaited = stats.prediction_counts[0], stats.predicted[0], stats.awaiting[0]
    if (2 * awaited <= made).all() or not pairs.any():
        return None
    usual = np.zeros(len(names))
    if spec.duration:
        ever = replace(stats, source=model.versions[scope.version].lifetime)
        older = (ever.prediction_counts[0] - made).clip(min=0)
        usual = wilson((ever.predicted[0] - pairs).clip(0, older), older)[0]
        mean_delay = model.activity.delay_seconds / max(1, sum(model.activity.delays))
        usual[older < _MIN_OLDER] = mean_delay > spec.duration / 10
    if assumption := model.config.assumption:
        usual[assumption.covers(names)] = 1
    late = (2 * wilson(pairs, made)[1] < usual) & (2 * awaited > made)
    if not late.any():
        return None
    index = int(np.where(late, ratio(pairs, made * usual), np.inf).argmin())
    later = "" if usual[index] == 1 else f", against at least {usual[index]:.1%} of older ones"
    return (
        f"Most of this window's outcomes are still to come: {pairs[index] / made[index]:.1%} of "
        f"its predictions of {quoted(names[index])} have one{later}. {_REMEDY}"
    )


def delay_unknown(scope: Scope) -> str | None:
    """Whether `adjust_for_delay` leaves a class without its recall or precision."""
    stats = scope.stats
    delay = next((own for own in stats.adjustments if isinstance(own, Delay)), None)
    if (
        delay is None
        or not stats.scale
        or not np.isnan(stats.scale.factor[0])[_needed(stats)].any()
    ):
        return None
    alone = stats if len(stats.adjustments) == 1 else stats.with_same_cells(adjustments=(delay,))
    assert alone.scale
    if not len(unknown := np.argwhere(np.isnan(alone.scale.factor[0]) & _needed(stats))):
        return None
    if delay.warming:
        return (
            "This window began in mid-stream, and lacks the first outcomes of its older "
            "predictions. Its figures are null until it has run for its whole `duration`."
        )
    settled = delay.curves.pairs
    # Misses come first, since they are what is usually slow.
    actual, predicted = min(unknown.tolist(), key=lambda cell: cell[0] == cell[1])
    names = [quoted(stats.classes.names[index]) for index in (actual, predicted)]
    cell = f"cases of {names[0]} predicted as {names[1]}"
    if (pairs := int(settled[actual, predicted])) < MIN_PAIRS:
        return (
            f"The delay of {cell} is not yet learned, so the figures that need it are null. It "
            f"takes {MIN_PAIRS} whose predictions are older than `outcomes.settled_after`, and "
            f"there are {pairs}. Wait, or send old predictions and outcomes with their timestamps."
        )
    return (
        f"Almost none of this window's {cell} can have had an outcome yet, so the figures that "
        "need them are null. Lengthen its `duration`, or give it an `offset`. If old outcomes were "
        "sent without timestamps, they taught delays that are too long."
    )


def _needed(stats: WindowStats) -> np.ndarray:
    """The cells behind the positive class's recall and precision or, without one, every class's."""
    if (positive := stats.classes.positive_index) is None or stats.shape[1] > 2:
        return np.ones((stats.shape[1],) * 2, bool)
    own = np.arange(stats.shape[1]) == positive
    return np.asarray(own[:, None] | own)
