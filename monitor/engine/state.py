"""The engine's state as notes in the database. docs/architecture.md lists the keys."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec
import numpy as np

from monitor.counts.cells import Counts
from monitor.counts.changes import Rows
from monitor.counts.windows import Part
from monitor.engine.engine import Engine, InitialState
from monitor.engine.model import Model
from monitor.engine.records import ModelRecord, StoredModel
from monitor.events.vocabulary import Vocabulary
from monitor.join.store import model_prefix
from monitor.storage.rocks import Database

_ENGINE, _MODEL, _VOCABULARY, _COUNTS, _ALERT = b"e", b"m", b"v", b"c", b"a"
_encode, _decode = msgspec.msgpack.encode, msgspec.msgpack.decode
Shelf = tuple[int, str, int]  # version, window, number


class State:
    """Loads an engine's past, and writes what has changed in it since."""

    def __init__(self, database: Database) -> None:
        self._database = database
        # The serial number in each stored part's key. Parts never change and compare by identity.
        self._stored: dict[str, dict[Shelf, dict[Part, int]]] = {}
        self._vocabulary_sizes: dict[str, int] = {}
        self._unrouted: dict[str, int] = {}

    def past(self) -> InitialState:
        """What is stored."""
        clock = 0.0
        if stored := self._database.note(_ENGINE):
            clock, self._unrouted = _decode(stored)
        return InitialState(
            self._database, self._load, self._database.notes(_ALERT), self._unrouted, clock
        )

    def model_names(self) -> list[str]:
        """The models that have stored state."""
        return [name.decode() for name in self._database.notes(_MODEL)]

    def _load(self, name: str) -> StoredModel:
        self._stored[name], self._vocabulary_sizes[name] = {}, 0
        stored = self._database.note(_MODEL + name.encode())
        if stored is None:
            return StoredModel()
        clock, record = _decode(stored, type=tuple[float, ModelRecord])
        words = _decode(
            self._database.note(_VOCABULARY + name.encode()) or b"",
            type=tuple[list[str], list[str], list[tuple[str, str]]],
        )
        shelves: dict[tuple[int, str], dict[int, list[Part]]] = defaultdict(dict)
        notes = self._database.notes(_COUNTS + model_prefix(name))
        for (version, window, number, serial), value in sorted(
            (_decode(key), value) for key, value in notes.items()
        ):
            part = _part(value)
            shelves[version, window].setdefault(number, []).append(part)
            self._stored[name].setdefault((version, window, number), {})[part] = serial
        return StoredModel(record, Vocabulary(*words), shelves, clock)

    def save(self, engine: Engine) -> None:
        """Write what has changed, for the database's next commit."""
        touched = [model for model in engine.models.values() if model.touched]
        for model in touched:
            self._save_model(model)
            model.touched = False
        if touched or engine.unrouted != self._unrouted:
            self._unrouted = dict(engine.unrouted)
            self._database.set_note(_ENGINE, _encode([engine.now, engine.unrouted]))
        for key, value in engine.alerts.take_touched().items():
            self._database.set_note(_ALERT + key, value)

    def _save_model(self, model: Model) -> None:
        name, words, versions = model.name, model.vocabulary, model.versions
        self._database.set_note(_MODEL + name.encode(), _encode([versions.now, model.record]))
        if len(words) != self._vocabulary_sizes[name] or not len(words):
            self._vocabulary_sizes[name] = len(words)
            value = _encode([list(words.classes), list(words.versions), list(words.slices)])
            self._database.set_note(_VOCABULARY + name.encode(), value)
        while versions.dropped:
            dropped = versions.dropped.pop()
            for shelf in [shelf for shelf in self._stored[name] if shelf[1] == dropped]:
                self._save_shelf(name, shelf, ())
        for version, windows in versions.windows.items():
            for window_name, window in windows.items():
                for number, parts in window.take_touched().items():
                    self._save_shelf(name, (version, window_name, number), parts)

    def _save_shelf(self, name: str, shelf: Shelf, parts: Sequence[Part]) -> None:
        prefix = _COUNTS + model_prefix(name)
        gone, kept = self._stored[name].pop(shelf, {}), {}
        serial = max(gone.values(), default=0)
        for part in parts:
            if part in gone:
                kept[part] = gone.pop(part)
            else:
                kept[part] = serial = serial + 1
                self._database.set_note(prefix + _encode([*shelf, serial]), _bytes(part))
        for old in gone.values():
            self._database.set_note(prefix + _encode([*shelf, old]), None)
        if kept:
            self._stored[name][shelf] = kept


def _bytes(part: Part) -> bytes:
    arrays = {name: getattr(part, name) for name in part.__dataclass_fields__}
    return _encode({name: (a.dtype.str, a.shape, a.tobytes()) for name, a in arrays.items()})


def _part(value: bytes) -> Part:
    arrays = {
        name: np.frombuffer(data, dtype).reshape(shape)
        for name, (dtype, shape, data) in _decode(value).items()
    }
    return Counts(**arrays) if "keys" in arrays else Rows(**arrays)
