"""From one stream's codes to a model's own, within the model's limits.

A change takes a prediction out of the cell that it was last put in. So whatever is refused or
lumped under `__other__` here must be remembered: a limit can be raised, and a version can retire,
between a prediction and its outcome.
"""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from monitor.counts.changes import SOURCE_BIT, Changes
from monitor.engine.model import Model
from monitor.events.values import RowError
from monitor.events.vocabulary import AWAITING, EXPIRED, FIRST_CLASS, OTHER, UNSEEN
from monitor.join.store import Store
from monitor.workers.change_message import ChangeMessage

log = logging.getLogger("evalmon")
_REFUSED = -2


class RemapState(Struct):
    """What is remembered of one model on one stream. Marks are the stream's own."""

    floor: int = 0
    """Changes to predictions below this mark are dropped."""
    last_astray: int = -1
    """The highest mark of a prediction that is not counted as its worker believes."""
    slices: list[tuple[int, int]] = []
    """Once a segment has overflowed: from each mark on, how many slices the model had."""


class Remapper:
    """For one run of bulletins. `prefix` is where in `store` it keeps refusals."""

    def __init__(
        self, model: Model, past: RemapState, store: Store, prefix: bytes, source: int
    ) -> None:
        self._model, self._past, self._store = model, past, store
        self._prefix, self._source = prefix, source
        self.rejected: Counter[str] = Counter()

    def translate(self, rows: Changes, run: Sequence[ChangeMessage], now: float) -> Changes:
        """The rows of `run` as the model is to count them."""
        rows = rows.take(rows.mark >= self._past.floor)
        names = _merged([news.versions for news in run])
        version, admitted = self._versions(rows, names, now)
        classes = self._classes(_merged([news.classes for news in run]))
        class_bins, unscored = _class_bins(rows.class_bins, classes)
        rows = replace(
            rows,
            actual=classes.take(rows.actual),
            before=classes.take(rows.before),
            predicted=classes.take(rows.predicted),
            class_bins=class_bins,
            version=version,
        )
        classless = (rows.predicted == _REFUSED) | unscored
        rows = self._reconcile(rows, classless, ~admitted, run[-1].clock)
        self._note_activity(rows, run, now)
        slices = self._slices(rows, _merged([news.slices for news in run]))
        self._forget(run[-1].clock)
        base = self._source << SOURCE_BIT
        return replace(rows, slices=slices, mark=rows.mark | base, matched=rows.matched | base)

    def _classes(self, names: Mapping[int, str]) -> NDArray[np.int32]:
        words, limit = self._model.vocabulary, self._model.limits.classes
        table = _table(names, lambda name: words.class_code(name, limit), FIRST_CLASS)
        table[[UNSEEN, AWAITING, EXPIRED]] = UNSEEN, AWAITING, EXPIRED
        return table

    def _versions(
        self, rows: Changes, names: Mapping[int, str], now: float
    ) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
        """Each row's version, and whether that version may make new predictions."""
        model = self._model
        predicting = np.flatnonzero(np.bincount(rows.version[rows.before == UNSEEN])).tolist()
        admitted = _table(
            {code: names[code] for code in predicting}, lambda name: model.admit_version(name, now)
        )
        known = _table(names, lambda name: model.vocabulary.versions.get(name, _REFUSED))
        return known.take(rows.version), admitted.take(rows.version, mode="clip") != _REFUSED

    def _note_activity(self, rows: Changes, run: Sequence[ChangeMessage], now: float) -> None:
        """An outcome keeps its version live. What the clock did does not."""
        codes, counted = self._model.vocabulary.versions, np.bincount(rows.version)
        for name in _merged([news.versions for news in run if news.topic]).values():
            if codes.get(name, len(counted)) < len(counted) and counted[codes[name]]:
                self._model.record.last_seen[codes[name]] = now

    def _reconcile(
        self, rows: Changes, classless: NDArray[np.bool_], barred: NDArray[np.bool_], clock: float
    ) -> Changes:
        """Drop what is refused, and move each prediction from where it really is."""
        new = rows.before == UNSEEN
        barred = new & barred
        refused = classless | barred | (rows.actual == _REFUSED)
        suspect = refused | (rows.mark <= self._past.last_astray)
        if not suspect.any():
            return rows
        marks = np.unique(rows.mark[suspect]).tolist()
        stored = self._store.get([self._key(mark) for mark in marks])
        astray = {mark: int(value) for mark, value in zip(marks, stored, strict=True) if value}
        concerned = {*astray, *rows.mark[refused].tolist()}
        before, keep, faults = rows.before.copy(), np.ones(len(rows), bool), self.rejected
        for row in np.flatnonzero(np.isin(rows.mark, list(concerned))).tolist():
            mark = int(rows.mark[row])
            before[row] = held = astray.pop(mark, int(before[row]))
            if held == UNSEEN and not new[row]:
                astray[mark], keep[row] = held, False
            elif refused[row]:
                astray[mark], keep[row] = held, False
                faults["too_many_versions" if barred[row] else "too_many_classes"] += 1
        self._store.put(
            (self._key(mark), b"%d" % astray[mark] if mark in astray else None)
            for mark in concerned
        )
        if faults:
            self._past.last_astray = max(self._past.last_astray, *astray, 0)
            self._store.enqueue(self._prefix, clock, msgspec.msgpack.encode(list(astray)))
            log.warning("model %r refused workers' changes: %s", self._model.name, dict(faults))
        return replace(rows, before=before).take(keep)

    def _key(self, mark: int) -> bytes:
        return self._prefix + mark.to_bytes(8)

    def _forget(self, clock: float) -> None:
        """Drop refusals whose ids are long gone. The floor keeps that safe whatever comes later."""
        before = clock - 2 * self._model.config.outcomes.horizon
        while (time := self._store.earliest(self._prefix)) is not None and time < before:
            marks = msgspec.msgpack.decode(self._store.dequeue(self._prefix))
            self._store.put((self._key(mark), None) for mark in marks)
            self._past.floor = max(self._past.floor, max(marks, default=-1) + 1)

    def _slices(self, rows: Changes, names: Mapping[int, tuple[str, str]]) -> NDArray[np.uint16]:
        words, limit = self._model.vocabulary, self._model.limits.segment_values
        used = np.flatnonzero(np.bincount(rows.slices.ravel())).tolist()
        names = {code: names[code] for code in used if code}
        table = _table(names, lambda name: words.slice_code(name[0], name[1], limit), 1)
        table[0] = 0
        slices, history = table.take(rows.slices), self._past.slices
        if not history and any(name not in words.slices for name in names.values()):
            history.append((0, len(words.slices)))
        if history and history[-1][1] < len(words.slices) and (new := rows.before == UNSEEN).any():
            history.append((max(history[-1][0], int(rows.mark[new].min())), len(words.slices)))
        if history:
            # A value that got its own slice after a prediction was counted was `__other__` then.
            starts, sizes = np.array(history).T
            late = slices > sizes[starts.searchsorted(rows.mark, "right") - 1, None]
            if late.any():
                other = _table(names, lambda name: words.slices.get((name[0], OTHER), 0))
                slices = np.where(late, other.take(rows.slices), slices)
        return slices.astype(np.uint16)


def _merged(parts: Sequence[Mapping[int, Any]]) -> dict[int, Any]:
    merged: dict[int, Any] = {}
    for part in parts:
        merged |= part
    return merged


def _table(
    names: Mapping[int, Any], learn: Callable[[Any], int], least: int = 0
) -> NDArray[np.int32]:
    """Own codes by the stream's, learned in the order that it met them. The last is spare."""
    table = np.full(max(least, *names, 0) + 2, _REFUSED, np.int32)
    for code in sorted(names):
        with suppress(RowError):
            table[code] = learn(names[code])
    return table


def _class_bins(
    bins: NDArray[Any], classes: NDArray[np.int32]
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Score bins in the model's order of classes, and the rows that score a refused class."""
    used = np.flatnonzero(bins.any(axis=0))
    own = classes[used + FIRST_CLASS] - FIRST_CLASS
    moved = np.zeros((len(bins), own.max(initial=-1) + 1), np.uint16)
    moved[:, own[own >= 0]] = bins[:, used[own >= 0]]
    return moved, np.asarray(bins[:, used[own < 0]].any(axis=1))
