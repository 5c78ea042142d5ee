"""Translates a stream's codes into those of the model at `serve`, within the model's limits.

A change takes a prediction out of the cell that it was last put in. So whatever is refused or
lumped under `__other__` here must be remembered: a limit can be raised, and a version can retire,
between a prediction and its outcome.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from monitor.core.storage import keys
from monitor.core.storage.codec import decode, encode
from monitor.core.storage.store import JoinStore
from monitor.counting.counts.changes import OUTCOME, PREDICTION, RETRACTION, SOURCE_BIT, Changes
from monitor.counting.counts.forgotten import Forgotten
from monitor.counting.counts.multilabel import SETS, recoded
from monitor.engine.model import Model
from monitor.events.values import RowError
from monitor.events.vocabulary import AWAITING, EXPIRED, FIRST_CLASS, MAX_CLASSES, OTHER, UNSEEN
from monitor.runners.workers.messages.change_message import ChangeMessage

log = logging.getLogger("evalmon")
_REFUSED = -2
_FORGOTTEN_CLASS = FIRST_CLASS + MAX_CLASSES + 1  # a code that no class has
_NEVER_COUNTED = b"%d" % UNSEEN


class RemapState(Struct, rename={"last_refused": "last_astray"}):
    """What is remembered of one model on one stream. Sequence numbers are the stream's own."""

    floor: int = 0
    """Changes to predictions below this sequence number are dropped."""
    last_refused: int = -1
    """The last prediction that had a change refused, so that it is not where its worker put it."""
    slices: list[tuple[int, int]] = []
    """Pairs of a sequence number and how many slices the model had from that prediction on."""


class Remapper:
    """Remaps one run of a stream's messages, and keeps in `store` what it refuses."""

    def __init__(self, model: Model, state: RemapState, store: JoinStore, source: int) -> None:
        self._model, self._state, self._store = model, state, store
        self._prefix, self._source = keys.REFUSED + encode([source, model.name]), source
        self.rejected: Counter[str] = Counter()

    def remap(self, run: Sequence[ChangeMessage]) -> Changes:
        """The rows of `run` as the model is to count them."""
        rows = Changes.concatenate([message.changes for message in run if message.changes])
        rows = rows.take(rows.sequence >= self._state.floor)
        version_names, gone_versions = _names([message.versions for message in run])
        class_names, gone_classes = _names([message.classes for message in run])
        slice_names, gone_slices = _names([message.slices for message in run])
        if gone_versions or gone_classes:
            rows = Forgotten(gone_classes).blanked(rows.take(~np.isin(rows.version, gone_versions)))
        version, admitted = self._versions(rows, version_names)
        classes = self._classes(class_names, gone_classes)
        class_bins, unscored = _class_bins(rows.class_bins, classes)
        rows = replace(
            rows,
            actual=classes.take(rows.actual),
            predicted=classes.take(rows.predicted),
            class_bins=class_bins,
            version=version,
        )
        rows = _sets(rows, classes)
        classless = (rows.predicted == _REFUSED) | unscored
        rows = self._reconcile(rows, classless, ~admitted, run[-1].clock)
        if gone_classes or gone_slices:  # only now: `_reconcile` needs both rows of each move
            rows = Forgotten([_FORGOTTEN_CLASS], gone_slices).changes(rows)
        self._note_activity(rows, run)
        slices = self._slices(rows, slice_names)
        self._forget(run[-1].clock)
        base = self._source << SOURCE_BIT
        return replace(
            rows, slices=slices, sequence=rows.sequence | base, matched=rows.matched | base
        )

    def _classes(self, names: Mapping[int, str], forgotten: list[int]) -> NDArray[np.int32]:
        vocabulary, limit = self._model.vocabulary, self._model.limits.classes
        highest = max([FIRST_CLASS, *forgotten])
        table = _table(names, lambda name: vocabulary.class_code(name, limit), highest)
        table[forgotten] = _FORGOTTEN_CLASS
        table[[AWAITING, EXPIRED]] = AWAITING, EXPIRED
        return table

    def _versions(
        self, rows: Changes, names: Mapping[int, str]
    ) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
        """Each row's version, and whether that version may make new predictions."""
        model = self._model
        predicting = np.flatnonzero(np.bincount(rows.version[rows.cause == PREDICTION])).tolist()
        admitted = _table({code: names[code] for code in predicting}, model.admit_version)
        known = _table(names, lambda name: model.vocabulary.versions.get(name, _REFUSED))
        return known.take(rows.version), admitted.take(rows.version, mode="clip") != _REFUSED

    def _note_activity(self, rows: Changes, run: Sequence[ChangeMessage]) -> None:
        """Note the versions that had events. An outcome counts as one, but an expiry does not."""
        codes, counted = self._model.vocabulary.versions, np.bincount(rows.version)
        for name in _names([message.versions for message in run if message.topic])[0].values():
            if codes.get(name, len(counted)) < len(counted) and counted[codes[name]]:
                self._model.note_activity(codes[name])

    def _reconcile(
        self,
        rows: Changes,
        class_refused: NDArray[np.bool_],
        version_refused: NDArray[np.bool_],
        clock: float,
    ) -> Changes:
        """Drop the refused changes, and correct the later changes to the same predictions.

        A move is two rows: a -1 in the old cell and a +1 in the new. After a refused move, the
        worker's next -1 names a cell that the prediction never reached here. It is replaced with
        the stored -1 for the cell where the prediction really is.
        """
        version_refused = version_refused & (rows.cause == PREDICTION)
        refused = (rows.sign > 0) & (class_refused | version_refused | (rows.actual == _REFUSED))
        suspect = refused | (rows.sequence <= self._state.last_refused)
        if not suspect.any():
            return rows
        sequences = np.unique(rows.sequence[suspect]).tolist()
        stored = self._store.get([self._key(sequence) for sequence in sequences])
        # For each prediction whose last change was refused, the -1 that takes it out of its cell.
        removals = {n: value for n, value in zip(sequences, stored, strict=True) if value}
        affected = {*removals, *rows.sequence[refused].tolist()}
        # `index` says which row of the concatenated `parts` takes each row's place. -1 drops it.
        parts, index, cause = [rows], np.arange(len(rows)), rows.cause.copy()
        last_rows = (rows.sign > 0) | (cause == RETRACTION)
        for row in np.flatnonzero(np.isin(rows.sequence, list(affected)) & last_rows):
            sequence, new = int(rows.sequence[row]), bool(cause[row] == PREDICTION)
            if cause[row] == RETRACTION:
                if (removal := removals.pop(sequence, b"")) == _NEVER_COUNTED:
                    index[row] = -1
                elif removal:
                    parts.append(_removal(removal, rows.take(slice(row, row + 1))))
                    index[row] = len(rows) + len(parts) - 2
                continue
            move_rows, before = slice(row - (not new), row + 1), rows.take(slice(row - 1, row))
            removal = _NEVER_COUNTED if new else removals.pop(sequence, b"") or encode(before)
            if refused[row] or removal == _NEVER_COUNTED:
                removals[sequence], index[move_rows] = removal, -1
                if new or removal != _NEVER_COUNTED:
                    self.rejected[
                        "too_many_versions" if version_refused[row] else "too_many_classes"
                    ] += 1
                continue
            parts.append(_removal(removal, before))
            index[row - 1] = len(rows) + len(parts) - 2
            had_no_outcome = parts[-1].actual[0] == AWAITING or parts[-1].assumed[0]
            if had_no_outcome and rows.actual[row] >= FIRST_CLASS:
                cause[move_rows] = OUTCOME
        self._store.put((self._key(sequence), removals.get(sequence)) for sequence in affected)
        if self.rejected:
            self._state.last_refused = max(self._state.last_refused, *removals, 0)
            self._store.enqueue(self._prefix, clock, encode(list(removals)))
            text = "model %r refused workers' changes: %s"
            log.warning(text, self._model.name, dict(self.rejected))
        kept = index >= 0
        return replace(Changes.concatenate(parts).take(index[kept]), cause=cause[kept])

    def _key(self, sequence: int) -> bytes:
        return self._prefix + sequence.to_bytes(8)

    def _forget(self, clock: float) -> None:
        """Delete the stored refusals whose ids expired long ago.

        The floor rises past them, so any later change to those predictions is dropped.
        """
        before = clock - 2 * self._model.config.outcomes.horizon
        while (time := self._store.earliest(self._prefix)) is not None and time < before:
            sequences = decode(self._store.dequeue(self._prefix))
            self._store.put((self._key(sequence), None) for sequence in sequences)
            self._state.floor = max(self._state.floor, max(sequences, default=-1) + 1)

    def _slices(self, rows: Changes, names: Mapping[int, tuple[str, str]]) -> NDArray[np.uint16]:
        vocabulary, limit = self._model.vocabulary, self._model.limits.segment_values
        used = np.flatnonzero(np.bincount(rows.slices.ravel())).tolist()
        names = {code: names[code] for code in used if code}
        self._note_traffic(rows.slices[rows.cause == PREDICTION], names)
        table = _table(names, lambda name: vocabulary.slice_code(name[0], name[1], limit), 1)
        table[0] = 0
        slices, sizes_from = table.take(rows.slices), self._state.slices
        if not sizes_from and names:
            sizes_from.append((0, vocabulary.slices.issued))
        if (
            sizes_from
            and sizes_from[-1][1] < vocabulary.slices.issued
            and (new := rows.cause == PREDICTION).any()
        ):
            sizes_from.append(
                (max(sizes_from[-1][0], int(rows.sequence[new].min())), vocabulary.slices.issued)
            )
        if sizes_from:
            # A value that got its own slice after a prediction was counted was `__other__` then.
            starts, sizes = np.array(sizes_from).T
            late = slices > sizes[starts.searchsorted(rows.sequence, "right") - 1, None]
            if late.any():
                other = _table(names, lambda name: vocabulary.slices.get((name[0], OTHER), 0))
                slices = np.where(late, other.take(rows.slices), slices)
        return slices.astype(np.uint16)

    def _note_traffic(self, slices: NDArray[Any], names: Mapping[int, tuple[str, str]]) -> None:
        counts = np.bincount(slices.ravel(), minlength=max(names, default=0) + 1).tolist()
        by_segment: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for code, (segment, value) in names.items():
            if counts[code]:
                by_segment[segment][value] += counts[code]
        for segment, value_counts in by_segment.items():
            self._model.note_traffic(segment, value_counts)


def _removal(stored: bytes, template: Changes) -> Changes:
    """Decode a stored -1 row. Data format 1 kept only its class, so `template` gives the rest."""
    if stored.isdigit():
        return replace(template, actual=np.array([int(stored)]))
    return cast(Changes, decode(stored, Changes))


def _names(parts: Sequence[Mapping[int, Any]]) -> tuple[dict[int, Any], list[int]]:
    """The names that some messages give to codes, and the codes whose names are forgotten."""
    merged: dict[int, Any] = {}
    for part in parts:
        merged |= part
    forgotten = [code for code, name in merged.items() if name is None]
    return {code: name for code, name in merged.items() if name is not None}, forgotten


def _table(
    names: Mapping[int, Any], learn: Callable[[Any], int], highest_code: int = 0
) -> NDArray[np.int32]:
    """An array that gives the model's code, or `_REFUSED`, for each of the stream's codes.

    Names are learned in the order in which the stream met them. The last entry is always
    `_REFUSED`, for lookups that are clipped to the array.
    """
    table = np.full(max(highest_code, *names, 0) + 2, _REFUSED, np.int32)
    for code in sorted(names):
        with suppress(RowError):
            table[code] = learn(names[code])
    return table


def _sets(rows: Changes, classes: NDArray[np.int32]) -> Changes:
    """Multilabel rows with their sets in the model's codes. One refused class refuses its set."""
    for name, side in zip(SETS, ("actual", "predicted"), strict=True):
        if name in rows.optional:
            sets, lost = recoded(rows.optional[name], classes)
            codes: dict[str, Any] = {side: np.where(lost, _REFUSED, getattr(rows, side))}
            rows = replace(rows, optional=rows.optional | {name: sets}, **codes)
    return rows


def _class_bins(
    bins: NDArray[Any], classes: NDArray[np.int32]
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Score bins in the model's order of classes, and the rows that score a refused class."""
    used = np.flatnonzero(bins.any(axis=0))
    model_columns = classes[used + FIRST_CLASS] - FIRST_CLASS
    moved = np.zeros((len(bins), model_columns.max(initial=-1) + 1), np.uint16)
    moved[:, model_columns[model_columns >= 0]] = bins[:, used[model_columns >= 0]]
    return moved, np.asarray(bins[:, used[model_columns < 0]].any(axis=1))
