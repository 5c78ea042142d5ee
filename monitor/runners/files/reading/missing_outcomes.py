"""In files whose classes are numbers, an outcome such as NA is one that has not come."""

from itertools import compress

from monitor.queries.warnings.missing_values import surely_missing
from monitor.runners.files.reading.count import FileCounts


def words_for_no_outcome(counts: FileCounts) -> list[str]:
    """The words that were counted as classes, but that stand for a missing outcome."""
    names = {name for classes in counts.found.values() for name in classes or ()}
    models = counts.snapshot().models.values()
    names.update(name for model in models for name in model.classes.names)
    if not surely_missing(names, ()):
        return []
    # A word that is predicted, declared or the positive class is not one to drop unasked.
    in_use = {model.classes.positive or "" for model in models}
    for model in models:
        in_use.update(model.config.classes or ())
        for name in model.versions:
            stats = model.corrections(name).lifetime_stats
            in_use.update(compress(stats.classes.names, stats.prediction_counts[0]))
    return surely_missing(names, in_use)
