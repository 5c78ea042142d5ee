"""From a batch of names to rows of integer codes."""

from collections.abc import Callable
from functools import partial

import numpy as np

from monitor.config.schema import Limits
from monitor.counts.bins import bins_of
from monitor.counts.changes import PREDICTION, Changes
from monitor.events.batch import Batch
from monitor.events.columns import Coded
from monitor.events.vocabulary import FIRST_CLASS, Vocabulary, encode


def encode_batch(
    batch: Batch,
    vocabulary: Vocabulary,
    limits: Limits,
    admit_version: Callable[[str], int],
    scores: bool,
    first_sequence: int,
) -> Changes:
    """Each row as a new prediction, rejected rows too. An outcome alone has `predicted` 0."""
    row_errors, rows = batch.row_errors, len(batch.time)
    scored = {
        name: Coded((~np.isnan(column)).view(np.uint8), [None, name])
        for name, column in (batch.class_scores if scores else {}).items()
    }
    actual, predicted, *score_classes = encode(
        [batch.actual, batch.predicted, *scored.values()],
        lambda name: vocabulary.classes.get(vocabulary.class_name(name)) if name else 0,
        partial(vocabulary.class_code, limit=limits.classes),
        row_errors,
    )
    predicts = predicted > 0
    codes = [int(own.max()) for own in score_classes]
    class_bins = np.zeros((rows, max([FIRST_CLASS - 1, *codes]) - FIRST_CLASS + 1), np.uint16)
    for name, own in zip(scored, codes, strict=True):
        if own:
            class_bins[:, own - FIRST_CLASS] |= bins_of(batch.class_scores[name])
    (version,) = encode(
        [batch.version],
        lambda _: None,
        lambda name: admit_version(name or ""),
        row_errors,
        predicts,
        retry=vocabulary.versions,
    )
    slices = np.zeros((rows, len(batch.segments)), np.uint16)
    for index, (segment, values) in enumerate(batch.segments.items()):
        (slices[:, index],) = encode(
            [values],
            partial(_known_slice, vocabulary, segment),
            partial(vocabulary.slice_code, segment, limit=limits.segment_values),
            row_errors,
            predicts,
        )
    sequences = np.arange(first_sequence, first_sequence + 2 * rows, 2)
    return Changes(
        actual=actual,
        predicted=predicted,
        bin=bins_of(batch.score)
        if scores and batch.score is not None
        else np.zeros(rows, np.uint16),
        slices=slices,
        class_bins=class_bins,
        matched=sequences,
        sign=np.ones(rows, np.int8),
        cause=np.full(rows, PREDICTION, np.uint8),
        assumed=np.zeros(rows, bool),
        version=version,
        time=batch.time,
        outcome_time=batch.time,
        sequence=sequences,
        optional=dict(batch.values),
    )


def _known_slice(vocabulary: Vocabulary, segment: str, value: str | None) -> int | None:
    return vocabulary.slices.get((segment, value)) if value else 0
