"""A shard's vocabulary of one model, stored as a list that only grows."""

from itertools import count, islice
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.counts.changes import Changes
from monitor.counts.multilabel import SETS, members
from monitor.errors import quoted
from monitor.events.values import RowError
from monitor.events.vocabulary import FIRST_CLASS, OVERALL, Vocabulary
from monitor.workers import store
from monitor.workers.store import State

_NAME = b"w"
_KINDS = {"classes": FIRST_CLASS, "versions": 0, "slices": OVERALL + 1}
# `serve` applies the config's limit, since only it sees every partition. This one bounds memory.
_MAX_VERSIONS = 10_000


class StoredVocabulary:
    """Names to codes and back."""

    def __init__(self, model: str, state: State) -> None:
        self._model = model
        self._names: dict[str, list[Any]] = {kind: [] for kind in _KINDS}
        for kind, names in self._names.items():
            for index in count():
                if (name := store.read(state, self._key(kind, index))) is None:
                    break
                names.append(tuple(name) if kind == "slices" else name)
        self.vocabulary = Vocabulary(**self._names)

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
            if len(known := getattr(self.vocabulary, kind)) > len(names):
                for name in islice(known, len(names), None):
                    store.write(state, self._key(kind, len(names)), name)
                    names.append(name)

    def class_name(self, code: int) -> str:
        """The saved name of a class."""
        return str(self._names["classes"][code - FIRST_CLASS])

    def used_by(self, rows: Changes) -> dict[str, Any]:
        """The saved names of the codes in some changes, as a message's fields."""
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
