"""The doubt about outcomes that found no prediction: the model may have missed all, or none."""

import math
from collections.abc import Mapping
from functools import partial, reduce

import numpy as np

from monitor.counting.counts import cells
from monitor.counting.counts.activity import DELAY_BOUNDS, Activity
from monitor.counting.counts.ranks import NOT_RANKED
from monitor.counting.counts.unmatched import Period
from monitor.metrics.margins import Floats, ratio
from monitor.metrics.window_stats import Doubt, WindowStats
from monitor.metrics.withholding import TOLERANCE
from monitor.queries.warnings.scope import CheckedModel, Scope

# Fewer unmatched outcomes than this may be test events, and are no evidence of a fault.
MIN_UNMATCHED = 5
# An outcome that has been held for less than this may simply have overtaken its prediction.
_MIN_WAIT = 3600.0
# A delay or a wait is abnormal once it is this many times as long as those seen so far.
_MARGIN = 3
_NEARLY_ALL = 0.99
REMEDY = (
    "If they come later than `outcomes.horizon`, lengthen it. Otherwise check that outcomes have "
    "the ids of their predictions, and that every prediction is sent."
)


def outcomes_unmatched(scope: Scope) -> Doubt | None:
    """Whether the outcomes that found no prediction are enough to move a figure."""
    if not scope.model or not any_notable(activity := scope.model.activity):
        return None
    periods = (
        activity.arrivals if activity.is_whole else relevant_periods(scope.model, scope.window)
    )
    if not periods:
        return None
    whole = reduce(Period.plus, periods)
    by_class = whole.unmatched_by_class
    if (unmatched := sum(by_class.values())) < MIN_UNMATCHED:
        return None
    remedy = (
        "Give the predictions' rows the same ids, or leave out the outcomes of other cases."
        if activity.is_whole
        else REMEDY
    )
    message = (
        f"{unmatched:,} of {max(whole.outcomes, unmatched):,} outcomes found no prediction with "
        f"their id, so it is not known whether the model was right about them. {remedy}"
    )
    if (matched := whole.outcomes - unmatched) <= 0:
        return Doubt("outcomes_unmatched", message)
    stats = scope.stats.counted
    sizes = np.concatenate([stats.support[0], stats.predicted[0]])
    missing = unmatched / matched * _real_pairs(stats.whole)[0]
    if missing < TOLERANCE * sizes[sizes > 0].min(initial=math.inf):
        return None
    if stats.multilabel:
        is_notable = unmatched > TOLERANCE * matched
        return Doubt("outcomes_unmatched", message) if is_notable else None
    rates = {code: count / matched for code, count in by_class.items()}
    return Doubt("outcomes_unmatched", message, partial(_readings, rates))


def any_notable(activity: Activity) -> bool:
    """Whether so many outcomes have ever lacked a prediction that it is worth a closer look."""
    return activity.join["held_outcomes"] + activity.join["unmatched_outcomes"] >= MIN_UNMATCHED


def relevant_periods(model: CheckedModel, window_name: str | None = None) -> list[Period]:
    """The periods of arrival that bear on a window, and in which an unmatched outcome is a fault.

    The earliest periods are left out, and so are the latest, whose predictions may yet come. With
    no window, they reach back as far as the horizon.
    """
    config, periods = model.config, model.activity.arrivals
    if not periods:
        return []
    horizon, now = config.outcomes.horizon, model.time
    # At first, outcomes come for predictions that were made before evalmon ran.
    first = periods[0].start + min(horizon, _MARGIN * _long_delay(model.activity))
    recent = [period for period in periods if period.end > now - horizon]
    early = sum(period.early for period in recent)
    mean_wait = sum(period.early_seconds for period in recent) / max(early, 1)
    last = now - max(_MIN_WAIT, _MARGIN * mean_wait)
    window = config.windows[window_name] if window_name else None
    span = window.duration + window.offset if window and window.duration else horizon
    pairs_left = window.last if window and window.last else math.inf
    relevant = []
    for period in reversed(periods):
        if period.start < first or period.end < last - span or pairs_left <= 0:
            break
        if period.end <= last:
            relevant.append(period)
            pairs_left -= period.outcomes - sum(period.unmatched.values())
    return relevant[::-1]


def _long_delay(activity: Activity) -> float:
    """A delay within which nearly all matched outcomes came. It is infinite until one has."""
    within = np.cumsum(activity.delays)
    bounds = (*DELAY_BOUNDS, math.inf)
    return bounds[int(within.searchsorted(_NEARLY_ALL * within[-1]))] if within[-1] else math.inf


def _real_pairs(stats: WindowStats) -> Floats:
    """The number of pairs in each slice whose outcome is not assumed."""
    paired = stats.paired
    return np.bincount(paired.slice, paired.count * ~paired.assumed, stats.shape[0]).astype(float)


def _readings(rates: Mapping[int, float], stats: WindowStats) -> list[WindowStats]:
    """The stats if the unmatched outcomes were all predicted wrongly, and if all rightly.

    `rates` has, by class code, the number of unmatched outcomes for each matched one.
    """
    real_pairs = _real_pairs(stats)
    missing = {
        code: rate * real_pairs for code, rate in rates.items() if code in stats.classes.codes
    }
    return [
        stats.with_counts_added(
            cells.total([_imagined_pairs(stats, *each, wrong) for each in missing.items()])
        )
        for wrong in (True, False)
    ]


def _imagined_pairs(stats: WindowStats, actual: int, by_row: Floats, wrong: bool) -> cells.Counts:
    """Counts of imagined pairs of one actual class, all predicted wrongly or all rightly.

    `by_row` says how many each slice gets. Their predicted classes and scores are distributed as
    the slice's real predictions are, and they have the mean weight and amount of the class's pairs.
    """
    made, (rows, width) = stats.predictions, stats.shape
    # A trace of each class stands in where a row has no prediction of the kind that is needed.
    row = np.concatenate([made.slice, np.arange(rows).repeat(width)])
    column = np.concatenate([made.column, np.tile(stats.classes.codes, rows)])
    bins = np.concatenate([made.bin, np.zeros(rows * width, np.int64)])
    share = np.concatenate([made.count, np.full(rows * width, 1e-6)]) * (
        (column != actual) == wrong
    )
    order = row.argsort(kind="stable")
    row, column, bins, share = row[order], column[order], bins[order], share[order]
    expected = np.nan_to_num(ratio(share, np.bincount(row, share)[row])) * by_row.round()[row]
    counts = np.diff(expected.cumsum().round(), prepend=0).astype(np.int64)
    keys = (
        cells.cell(np.array(actual), column, bins) | np.array(stats.slices)[row] << cells.SLICE_BIT
    )
    if stats.cells(cells.RANKS).bin.any():  # a wrong one may have missed at every k
        ranked = keys - bins + (NOT_RANKED if wrong else 1) | cells.RANKS << cells.PLANE_BIT
        keys, counts = np.append(keys, ranked), np.tile(counts, 2)
    keys, counts = keys[counts > 0], counts[counts > 0]
    terms = cells.terms(_mean_values(stats.paired, actual))
    return cells.gather(
        keys, counts, {name: term * counts[:, None] for name, term in terms.items()}
    )


def _mean_values(paired: cells.Cells, actual: int) -> dict[str, Floats]:
    """The mean weight and amount of an actual class's pairs, or of all pairs if it has none."""
    if (of_class := paired.actual == actual).any():
        paired = paired.take(of_class)
    weight = paired.sum("weight").sum(keepdims=True)
    means = {
        "weight": ratio(weight, paired.count.sum()),
        "amount": ratio(paired.sum("amount").sum(), weight),
    }
    return {name: mean for name, mean in means.items() if name in paired.sums}
