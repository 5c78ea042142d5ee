"""From a batch of names to rows of integer codes."""

from collections.abc import Callable
from functools import partial

import numpy as np

from monitor.config.schema import Limits
from monitor.counts.bins import bins_of
from monitor.counts.changes import Changes
from monitor.events.batch import Batch
from monitor.events.columns import Coded
from monitor.events.vocabulary import FIRST_CLASS, UNSEEN, Vocabulary, encode


def code(
    batch: Batch,
    vocabulary: Vocabulary,
    limits: Limits,
    admit_version: Callable[[str], int],
    scores: bool,
    first_mark: int,
) -> Changes:
    """Each row as a new prediction, rejected rows too. An outcome alone has `predicted` 0."""
    row_errors, rows = batch.row_errors, len(batch.time)
    learn_class = partial(vocabulary.class_code, limit=limits.classes)

    def classes(column: Coded) -> np.ndarray:
        return encode(
            column, lambda n: vocabulary.classes.get(n) if n else 0, learn_class, row_errors
        )

    predicted, actual = classes(batch.predicted), classes(batch.actual)
    predicts = predicted > 0
    class_bins = np.zeros((rows, 0), np.uint16)
    if scores and batch.class_scores:
        bins = {}
        for name, column in batch.class_scores.items():
            scored = Coded((~np.isnan(column)).view(np.uint8), [None, name])
            if own := int(classes(scored).max()):
                bins[own - FIRST_CLASS] = bins_of(column)
        class_bins = np.zeros((rows, max(bins, default=-1) + 1), np.uint16)
        for index, column_bins in bins.items():
            class_bins[:, index] = column_bins
    version = encode(
        batch.version,
        lambda _: None,
        lambda name: admit_version(name or ""),
        row_errors,
        predicts,
        retry=vocabulary.versions,
    )
    slices = np.zeros((rows, len(batch.segments)), np.uint16)
    for index, (segment, values) in enumerate(batch.segments.items()):
        slices[:, index] = encode(
            values,
            partial(_known_slice, vocabulary, segment),
            partial(vocabulary.slice_code, segment, limit=limits.segment_values),
            row_errors,
            predicts,
        )
    marks = np.arange(first_mark, first_mark + 2 * rows, 2)
    return Changes(
        actual=actual,
        predicted=predicted,
        bin=bins_of(batch.score)
        if scores and batch.score is not None
        else np.zeros(rows, np.uint16),
        slices=slices,
        class_bins=class_bins,
        matched=marks,
        before=np.full(rows, UNSEEN, np.int8),
        version=version,
        time=batch.time,
        outcome_time=batch.time,
        mark=marks,
    )


def _known_slice(vocabulary: Vocabulary, segment: str, value: str | None) -> int | None:
    return vocabulary.slices.get((segment, value)) if value else 0
