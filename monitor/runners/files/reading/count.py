"""Counting whole files in an engine whose store is in memory.

The first reading is a prescan, which finds the models, classes and ids. Most files hold only pairs
with unique ids, and those are counted in that same reading. Any other files are counted afterwards:
from the rows that the prescan kept if they fit in memory, or else by reading again.
"""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from monitor.config.schema import UNNAMED, Config
from monitor.counting.counts.changes import Changes
from monitor.engine.engine import Engine
from monitor.engine.model import add_to
from monitor.engine.pipeline import Validated
from monitor.events.table import Columns
from monitor.formats.checks import Rejections, column_names
from monitor.formats.files import Chunk
from monitor.queries.snapshot import Snapshot
from monitor.runners.files.reading.ids import FileIds
from monitor.runners.files.reading.observers import Observer
from monitor.runners.files.reading.options import ReportOptions
from monitor.runners.files.reading.prescan import Prescan

ChunkReader = Callable[[str], Iterable[Chunk]]
"""Reads the files from their start. Its argument is a verb for the display of progress."""
# How many values, of up to 8 bytes each, are kept from the first reading to spare a second.
MAX_KEPT_VALUES = 50_000_000


@dataclass
class FileCounts:
    """The engine's state after the files, the rows that it left out, and the columns it saw."""

    engine: Engine
    observers: Sequence[Observer] = ()
    rejections: Rejections = field(default_factory=Rejections)
    names: dict[str, None] = field(default_factory=dict)
    found: Mapping[str, Collection[str] | None] = field(default_factory=dict)
    """The classes of each model that has scores in place of predictions."""
    _rows_by_model: Counter[str] = field(default_factory=Counter)

    def add(self, chunk: Chunk, validated: Validated, ids: FileIds | None = None) -> None:
        """Count a chunk. Without `ids`, no row is joined."""
        for part in validated.parts:
            model, batch, now = self.engine.models[part.model], part.batch, self.engine.now
            rows = self.rejections.rows + part.rows
            first_row = self._rows_by_model[part.model]
            self._rows_by_model[part.model] += len(batch)
            if ids and ids.only_outcomes(batch, rows):
                model.number(len(batch))
                add_to(model.record.activity.events, {"outcome": len(batch)})
                continue
            for observer in self.observers:
                observer.before(model, batch, first_row)
            if ids is None:
                self.engine.count(part.model, replace(batch, id_texts=None), now)
            else:
                self.engine.count(part.model, ids.joined(model, batch, rows), now)
                ids.note(model, batch, rows)
        self.rejections.add(chunk, validated.row_errors())

    def snapshot(self) -> Snapshot:
        """The engine's snapshot."""
        return self.engine.snapshot(self.engine.now)


class _KeptRows:
    """The files' validated rows, without their text. If they do not all fit, none is kept."""

    def __init__(self) -> None:
        self._chunks: deque[tuple[Chunk, Validated]] = deque()
        self._room = MAX_KEPT_VALUES

    def __bool__(self) -> bool:
        return bool(self._chunks)

    def add(self, chunk: Chunk, validated: Validated) -> None:
        parts = [
            replace(part, batch=replace(part.batch, id_texts=None)) for part in validated.parts
        ]
        self._room -= len(chunk.table) + sum(part.batch.size for part in parts)
        self._chunks.append((replace(chunk, table=Columns({})), replace(validated, parts=parts)))
        if self._room < 0:
            self.drop()

    def drop(self) -> None:
        self._chunks.clear()
        self._room = -1

    def take(self) -> Iterator[tuple[Chunk, Validated]]:
        while self._chunks:
            yield self._chunks.popleft()


def count(
    read: ChunkReader, options: ReportOptions, now: float, observers: Sequence[Observer] = ()
) -> FileCounts:
    """Count everything in the files, as if it all arrived at `now`."""

    def validating(verb: str) -> Iterator[tuple[Chunk, Validated]]:
        default = options.model if options.model in result.engine.models else None
        default = default or (UNNAMED if options.base.patterns else None)
        for chunk in read(verb):
            yield chunk, result.engine.pipeline.read(chunk.table, now, default)

    prescan, kept = Prescan(options, now), _KeptRows()
    result = FileCounts(_engine(options.base, now, observers), observers)
    for chunk, validated in prescan.read(read("reading")):
        result.names |= column_names(chunk.table, options.base)
        if prescan.is_plain:
            result.add(chunk, validated)
            kept.drop()
        else:
            kept.add(chunk, validated)
    if not prescan.is_plain or prescan.ids.repeat():
        found, ids = prescan.models(), prescan.ids
        config = options.informed(found)
        if not prescan.read_as(config):
            kept.drop()
        ids.finish()
        while True:
            engine = _engine(config, now, observers)
            result = FileCounts(engine, observers, names=result.names, found=found)
            for chunk, validated in kept.take() if kept else validating("counting"):
                result.add(chunk, validated, ids)
            if not (ids.failed and ids.simple_pairs):
                break
            ids.simple_pairs = False  # and count again, with every id going through the join
    result.engine.advance(now)
    for observer in observers:
        observer.finish(lambda: validating("fetching rows of"))
    return result


def _engine(config: Config, now: float, observers: Sequence[Observer]) -> Engine:
    def observe(model: str, changes: Changes) -> Changes:
        for observer in observers:
            changes = observer.apply(model, changes)
        return changes

    engine = Engine(config, now)
    for observer in observers:
        observer.start(now)
    for name, model in engine.models.items():
        model.observe = partial(observe, name)
        model.record.activity.is_whole = True
    return engine
