"""In files whose classes are numbers, an outcome such as NA is one that has not come."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

from monitor.queries.warnings.missing_values import surely_missing
from monitor.runners.files.reading.count import ChunkReader, FileCounts, count
from monitor.runners.files.reading.observers import Observer
from monitor.runners.files.reading.options import ReportOptions


def count_without_missing_outcomes(
    read: ChunkReader, options: ReportOptions, now: float, observers: Sequence[Observer] = ()
) -> FileCounts:
    """Count the files. If that shows such outcomes, count again with those words ignored."""
    counts = count(read, options, now, observers)
    if not (words := _words_for_no_outcome(counts)):
        return counts
    ignored = [*(options.model_keys.get("ignore") or ()), *words]
    options = replace(options, model_keys={**options.model_keys, "ignore": ignored})
    return count(read, options, now, observers)


def _words_for_no_outcome(counts: FileCounts) -> list[str]:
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
            stats = model.corrections(name).ever
            in_use.update(compress(stats.classes.names, stats.prediction_counts[0]))
    return surely_missing(names, in_use)
