"""A shard's vocabulary of one model, stored as a list that only grows."""

from itertools import count
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.core.errors import quoted
from monitor.counting.counts.changes import Changes
from monitor.counting.counts.forgotten import Forgotten
from monitor.counting.counts.multilabel import SETS, members
from monitor.events.values import RowError
from monitor.events.vocabulary import FIRST_CLASS, OVERALL, Vocabulary
from monitor.runners.workers import store
from monitor.runners.workers.messages.repartition_messages import Forget
from monitor.runners.workers.store import State

_NAME, _STAND_IN = b"w", "stand_in"
_KINDS = {"classes": FIRST_CLASS, "versions": 0, "slices": OVERALL + 1}
# `serve` applies the config's limit, since only it sees every partition. This one bounds memory.
_MAX_VERSIONS = 10_000


class StoredVocabulary:
    """Names to codes and back.

    A forgotten name keeps its code, which waiting ids still hold. In its place is stored what
    change messages now call that code: nothing, or its segment's `__other__`.
    """

    def __init__(self, model: str, state: State) -> None:
        self._model = model
        self._names: dict[str, list[Any]] = {kind: [] for kind in _KINDS}
        in_use: dict[str, Any] = {kind: [] for kind in _KINDS}
        for kind, names in self._names.items():
            for index in count():
                if (stored := store.read(state, self._key(kind, index))) is None:
                    break
                forgotten = isinstance(stored, dict)
                name = stored[_STAND_IN] if forgotten else stored
                names.append(tuple(name) if isinstance(name, list) else name)
                in_use[kind].append(None if forgotten else names[-1])
        self.vocabulary = Vocabulary(**in_use)

    def _key(self, kind: str, index: int) -> bytes:
        return _NAME + msgspec.msgpack.encode([self._model, kind, index])

    def admit_version(self, name: str) -> int:
        """A version's code."""
        known = self.vocabulary.versions
        if name not in known and len(known) >= _MAX_VERSIONS:
            reason = f"version {quoted(name)} is past a worker's limit of {_MAX_VERSIONS:,}"
            raise RowError("too_many_versions", reason)
        return self.vocabulary.version_code(name)

    def save(self, state: State) -> None:
        """Store the names that have been learned."""
        for kind, names in self._names.items():
            if (codes := getattr(self.vocabulary, kind)).issued > len(names):
                for name in codes.in_order()[len(names) :]:
                    store.write(state, self._key(kind, len(names)), name)
                    names.append(name)

    def forget(self, order: Forget, state: State) -> None:
        """Delete an order's names from the state. Load the vocabulary again, to go on."""
        if order.everything:
            for kind, names in self._names.items():
                state.put_many((self._key(kind, index), None) for index in range(len(names)))
            return
        classes = {self.vocabulary.class_name(name) for name in order.classes}
        for kind, gone in (("classes", classes), ("versions", order.versions)):
            for index, name in enumerate(self._names[kind]):
                if name in gone:
                    store.write(state, self._key(kind, index), {_STAND_IN: None})
        for index, name in enumerate(self._names["slices"]):
            if (stand_in := order.slice_after(name)) != name:
                store.write(state, self._key("slices", index), {_STAND_IN: stand_in})

    def count_remembered(self, rows: Changes) -> int:
        """How many rows have neither a forgotten version nor a forgotten class."""
        of_version = np.isin(rows.version, list(self.vocabulary.versions.forgotten))
        forgotten = Forgotten(self.vocabulary.classes.forgotten)
        return int((~of_version & ~forgotten.has_class(rows.actual, rows.predicted)).sum())

    def class_name(self, code: int) -> str | None:
        """The saved name of a class, or None if it is forgotten."""
        name: str | None = self._names["classes"][code - FIRST_CLASS]
        return name

    def used_by(self, rows: Changes) -> dict[str, Any]:
        """The names of the codes that some changes use, as fields of a `ChangeMessage`."""
        scored = np.flatnonzero(rows.class_bins.any(axis=0)) + FIRST_CLASS
        in_sets = [members(rows.optional[name])[1] for name in SETS if name in rows.optional]
        codes: dict[str, NDArray[Any]] = {
            "classes": np.concatenate([rows.actual, rows.predicted, scored, *in_sets]),
            "versions": rows.version,
            "slices": rows.slices,
        }
        return {
            kind: {
                code: self._names[kind][code - first]
                for code in np.unique(codes[kind]).tolist()
                if code >= first
            }
            for kind, first in _KINDS.items()
        }
