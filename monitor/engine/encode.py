"""From a batch of names to rows of integer codes."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.config.schema import Limits
from monitor.core.errors import listed
from monitor.counting.counts import ranks
from monitor.counting.counts.bins import bins_of
from monitor.counting.counts.changes import NO_ANSWER, PREDICTION, Changes
from monitor.counting.counts.multilabel import ACTUAL_SET, PREDICTED_SET, packed
from monitor.engine.unanswered import surely_unanswered, unanswered_rows
from monitor.events.batch import Batch
from monitor.events.coded import Coded
from monitor.events.fields import label_sets
from monitor.events.fields.classes import sort_key
from monitor.events.fields.rankings import MAX_K
from monitor.events.fields.unanswered import BLANK
from monitor.events.values import RowError
from monitor.events.vocabulary import FIRST_CLASS, LABEL_SET, Vocabulary, encode


def encode_batch(
    batch: Batch,
    vocabulary: Vocabulary,
    limits: Limits,
    admit_version: Callable[[str], int],
    scores: bool,
    first_sequence: int,
    note_traffic: Callable[[str, Mapping[str, int]], None] | None = None,
) -> Changes:
    """Encode every row of a batch, even the rejected ones, as if it were a new prediction.

    A row that is only an outcome has 0 for `predicted`. `note_traffic` is given each segment's
    number of predictions by value, before the values get their codes.
    """
    row_errors, rows = batch.row_errors, len(batch.time)
    scored = {
        name: Coded((~np.isnan(column)).view(np.uint8), [None, name])
        for name, column in (
            batch.class_scores if scores or batch.ranking is not None else {}
        ).items()
    }
    places = sorted(batch.ranking or (), key=int)
    listed_classes = [(batch.ranking or {})[place] for place in places]
    coder = _ClassCoder(vocabulary, limits.classes)
    columns = [batch.actual, batch.predicted, *scored.values(), *listed_classes]
    actual, predicted, *others = encode(columns, coder.known, coder.learn, row_errors)
    optional: dict[str, NDArray[Any]] = {
        name: column for name, column in batch.values.items() if name != BLANK
    }
    if len(coder.sets) > 1 and row_errors.good.any():
        sets, code = np.array(coder.sets, object), np.int32(vocabulary.class_code(LABEL_SET))
        optional |= {ACTUAL_SET: sets[actual], PREDICTED_SET: sets[predicted]}
        actual, predicted = code * (actual > 0), code * (predicted > 0)
    predicts = predicted > 0
    codes = {name: int(column.max()) for name, column in zip(scored, others, strict=False)}
    if batch.ranking is not None:
        optional[ranks.RANKING] = _rankings(batch, codes, others[len(scored) :])
    codes = codes if scores else {}
    highest = max([FIRST_CLASS - 1, *codes.values()])
    class_bins = np.zeros((rows, highest - FIRST_CLASS + 1), np.uint16)
    for name, class_code in codes.items():
        if class_code:
            class_bins[:, class_code - FIRST_CLASS] |= bins_of(batch.class_scores[name])
    (version,) = encode(
        [batch.version],
        lambda _: None,
        lambda name: admit_version(name or ""),
        row_errors,
        predicts | surely_unanswered(batch),
        retry=vocabulary.versions,
    )
    unanswered, their_versions = unanswered_rows(batch, vocabulary)
    predicted[unanswered], version[unanswered] = NO_ANSWER, their_versions
    predicts |= unanswered
    slices = np.zeros((rows, len(batch.segments)), np.uint16)
    for index, (segment, values) in enumerate(batch.segments.items()):
        if note_traffic:
            note_traffic(
                segment, _by_value(values, predicts & row_errors.good, segment, vocabulary)
            )
        (slices[:, index],) = encode(
            [values],
            partial(_known_slice, vocabulary, segment),
            partial(vocabulary.slice_code, segment, limit=limits.segment_values),
            row_errors,
            predicts,
        )
    score = batch.score if scores else None
    bins = np.zeros(rows, np.uint16) if score is None else bins_of(score)
    sequences = np.arange(first_sequence, first_sequence + 2 * rows, 2)
    return Changes(
        actual=actual,
        predicted=predicted,
        bin=bins,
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
        optional=optional,
    )


def _rankings(
    batch: Batch, score_codes: Mapping[str, int], places: Sequence[NDArray[np.int32]]
) -> NDArray[np.uint16]:
    """Each row's ranking: its list, whose codes are in `places`, or else that of its scores."""
    rankings = np.zeros((len(batch), MAX_K), np.uint16)
    # Of two classes with equal scores, scikit-learn ranks the one that sorts last higher.
    if names := sorted(score_codes, key=sort_key, reverse=True):
        scores = np.column_stack([batch.class_scores[name] for name in names])
        by_score = ranks.of_scores(scores, np.array([score_codes[name] for name in names]))
        rankings[:, : by_score.shape[1]] = by_score
    if places:
        has_list = places[0] > 0
        rankings[has_list] = 0
        rankings[has_list, : len(places)] = np.column_stack(places)[has_list]
    return rankings


class _ClassCoder:
    """Gives a class its code, and a multilabel model's set of classes a place in `sets`."""

    def __init__(self, vocabulary: Vocabulary, limit: int) -> None:
        self._vocabulary, self._limit = vocabulary, limit
        self.sets = [packed([])]

    def known(self, name: str | None) -> int | None:
        if not name:
            return 0
        if not label_sets.is_set(name):
            return self._vocabulary.classes.get(self._vocabulary.class_name(name))
        known, names = self._vocabulary.classes, label_sets.classes_in(name)
        return self.learn(name) if all(n in known or self.known(n) for n in names) else None

    def learn(self, name: str) -> int:
        if not label_sets.is_set(name):
            return self._vocabulary.class_code(name, self._limit)
        known, names = self._vocabulary.classes, label_sets.classes_in(name)
        new = [class_ for class_ in names if class_ not in known and not self.known(class_)]
        # All or none, or one bad row could take every place that is left.
        if new and len(known) - (LABEL_SET in known) + len(new) > self._limit:
            past = f"past the limit of {self._limit} classes (limits.classes)"
            raise RowError("too_many_classes", f"{listed(new, 3)} would be {past}")
        self.sets.append(packed(known.get(class_) or self.learn(class_) for class_ in names))
        return len(self.sets) - 1


def _by_value(
    values: Coded, rows: NDArray[np.bool_], segment: str, vocabulary: Vocabulary
) -> dict[str, int]:
    """How many of some rows have each value. New values are in the order of their first rows."""
    codes = values.codes if rows.all() else values.codes[rows]
    counts = np.bincount(codes, minlength=len(values.names))
    used = [code for code in counts.nonzero()[0].tolist() if values.names[code]]
    if sum((segment, values.names[code]) not in vocabulary.slices for code in used) > 1:
        first = np.zeros(len(counts), np.intp)
        first[codes[::-1]] = np.arange(len(codes))[::-1]
        used.sort(key=first.tolist().__getitem__)
    found: dict[str, int] = {}
    for code, count in zip(used, counts[used].tolist(), strict=True):
        name = values.names[code] or ""
        found[name] = found.get(name, 0) + count
    return found


def _known_slice(vocabulary: Vocabulary, segment: str, value: str | None) -> int | None:
    return vocabulary.slices.get((segment, value)) if value else 0
