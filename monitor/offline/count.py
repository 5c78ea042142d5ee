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
from monitor.events.batch import Batch
from monitor.formats.checks import Rejections, column_names
from monitor.formats.files import Chunk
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

    def add(
        self, chunk: Chunk, validated: Validated, prepare: Callable[[str, Batch], Batch]
    ) -> None:
        """Count a chunk, with each model's batch as `prepare` changes it."""
        for part in validated.parts:
            for observer in self.observers:
                observer.before(self.engine.models[part.model], part.batch)
            self.engine.count(part.model, prepare(part.model, part.batch), self.engine.now)
        self.rejections.add(chunk, validated.row_errors())
        self.names |= column_names(chunk.table, self.engine.config)

    def snapshot(self) -> Snapshot:
        """The figures."""
        return self.engine.snapshot(self.engine.now)


def count(
    read: ChunkReader, options: ReportOptions, now: float, observers: Sequence[Observer] = ()
) -> FileCounts:
    """Count everything in the files, as if it all arrived at `now`."""

    def prepare(model: str, batch: Batch) -> Batch:
        if batch.id_texts is not None and not options.spec(model).outcomes.assume:
            batch = replace(batch, id_texts=prescan.ids.to_join(batch))
        return batch

    def validating(verb: str) -> Iterator[tuple[Chunk, Validated]]:
        default = options.model if options.model in result.engine.models else None
        for chunk in read(verb):
            yield chunk, result.engine.pipeline.read(chunk.table, now, default)

    prescan, result = Prescan(options), FileCounts(_engine(options.base, now, observers), observers)
    for chunk in read("reading"):
        validated = prescan.read(chunk.table, now)
        if prescan.is_plain:
            result.add(chunk, validated, lambda _, batch: replace(batch, id_texts=None))
    if not prescan.is_plain or len(prescan.ids.hashes):
        found = prescan.models()
        result = FileCounts(
            _engine(options.informed(found), now, observers), observers, found=found
        )
        for chunk, validated in validating("counting"):
            result.add(chunk, validated, prepare)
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
