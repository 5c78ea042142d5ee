"""Counting whole files.

Most files are pairs with unique ids, and the reading that prescans them counts those too. Any other
files are read again, and counted with what the prescan found.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from monitor.config.schema import Config
from monitor.counts.changes import Changes
from monitor.engine.engine import Engine
from monitor.engine.pipeline import Validated
from monitor.formats.checks import Rejections, column_names
from monitor.formats.files import Chunk
from monitor.offline.ids import FileIds
from monitor.offline.observers import Observer
from monitor.offline.options import ReportOptions
from monitor.offline.prescan import Prescan
from monitor.snapshot import Snapshot

ChunkReader = Callable[[str], Iterable[Chunk]]
"""Reads the files from their start. Its argument says what for."""


@dataclass
class FileCounts:
    """The engine's state after the files, the rows that it left out, and the columns it saw."""

    engine: Engine
    observers: Sequence[Observer] = ()
    rejections: Rejections = field(default_factory=Rejections)
    names: dict[str, None] = field(default_factory=dict)
    found: Mapping[str, Collection[str] | None] = field(default_factory=dict)
    """The classes of each model that has scores in place of predictions."""
    warnings: list[str] = field(default_factory=list)
    """What has been said of the files."""
    rows: int = 0

    def add(self, chunk: Chunk, validated: Validated, ids: FileIds | None = None) -> None:
        """Count a chunk. Without `ids`, no row is joined."""
        for part in validated.parts:
            model, batch, now = self.engine.models[part.model], part.batch, self.engine.now
            for observer in self.observers:
                observer.before(model, batch)
            if ids is None:
                self.engine.count(part.model, replace(batch, id_texts=None), now)
            elif model.config.outcomes.assume:
                self.engine.count(part.model, batch, now)
            else:
                rows = self.rows + part.rows
                self.engine.count(part.model, ids.joined(batch, rows), now)
                ids.note(model, batch, rows, now)
        self.rows += len(chunk.table)
        self.rejections.add(chunk, validated.row_errors())
        self.names |= column_names(chunk.table, self.engine.config)

    def snapshot(self) -> Snapshot:
        """The figures."""
        return self.engine.snapshot(self.engine.now)


def count(
    read: ChunkReader, options: ReportOptions, now: float, observers: Sequence[Observer] = ()
) -> FileCounts:
    """Count everything in the files, as if it all arrived at `now`."""

    def validating(verb: str) -> Iterator[tuple[Chunk, Validated]]:
        default = options.model if options.model in result.engine.models else None
        for chunk in read(verb):
            yield chunk, result.engine.pipeline.read(chunk.table, now, default)

    prescan, result = Prescan(options), FileCounts(_engine(options.base, now, observers), observers)
    for chunk in read("reading"):
        validated = prescan.read(chunk.table, now)
        if prescan.is_plain:
            result.add(chunk, validated)
    if not prescan.is_plain or prescan.ids.repeat():
        found, ids = prescan.models(), prescan.ids
        ids.finish(prescan.rows)
        while True:
            engine = _engine(options.informed(found), now, observers)
            result = FileCounts(engine, observers, found=found)
            for chunk, validated in validating("counting"):
                result.add(chunk, validated, ids)
            if not (ids.failed and ids.simple_pairs):
                break
            ids.simple_pairs = False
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
    return engine
