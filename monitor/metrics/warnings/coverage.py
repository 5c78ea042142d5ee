"""The warning that outcomes are a biased sample of the predictions."""

import numpy as np

from monitor.errors import quoted
from monitor.metrics.counted import wilson
from monitor.metrics.warnings.scope import Scope
from monitor.metrics.window_stats import ratio

# A ratio of 1.2 between review rates moves a recall of 0.5 by 0.045.
_MIN_RATIO = 1.2
# Far beyond 95%, since every class of every window is tested at every scrape.
_Z = 3.5


def uneven_coverage(scope: Scope) -> str | None:
    """Whether some predicted class has outcomes clearly more or less often than the others."""
    stats = scope.stats.with_unpaired
    pairs, made = stats.predicted[0], stats.prediction_counts[0]
    if pairs.sum() in (0, made.sum()):
        return None
    other_pairs, other_made = pairs.sum() - pairs, made.sum() - made
    (low, high), (other_low, other_high) = (
        wilson(pairs, made, _Z),
        wilson(other_pairs, other_made, _Z),
    )
    gap = np.nan_to_num(np.maximum(ratio(low, other_high), ratio(other_low, high)))
    if gap.max() <= _MIN_RATIO:
        return None
    coverage = ratio(pairs, made)
    index = max(np.flatnonzero(gap > _MIN_RATIO), key=lambda index: coverage[index])
    return (
        f"{coverage[index]:.1%} of the predictions of {quoted(stats.classes.names[index])} have an "
        f"outcome, and {other_pairs[index] / other_made[index]:.1%} of the others, so recall and "
        "accuracy are biased. If each predicted class is reviewed at random, set "
        "`outcomes.sampled_by: prediction` (--sampled-by prediction). If each row's review rate "
        "is known, give its inverse as `weight` (--weight)."
    )
