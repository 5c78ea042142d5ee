"""Workers' bulletins, applied to the engine once each.

A stream's bulletins are a pure function of its partition's log, so an old and a new owner of the
partition say the same thing at the same position, and whichever says it first is taken.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence

import msgspec
import numpy as np
from msgspec import Struct

from monitor.counts.changes import SOURCE_BIT, Changes
from monitor.engine.engine import Engine
from monitor.engine.model import Model, add_to
from monitor.join.store import Store
from monitor.snapshot import EVENT_KINDS
from monitor.workers import change_message
from monitor.workers.change_message import ChangeMessage, Position, Stream
from monitor.workers.remap import Remapper, RemapState

log = logging.getLogger("evalmon")
# No model's name is this long, so no id's key begins like these.
_STREAMS, _STREAM, _REFUSALS = b"\xff\xffn", b"\xff\xffs", b"\xff\xffr"
_encode = msgspec.msgpack.encode


class _Progress(Struct):
    """How far one stream has been applied."""

    source: int
    position: Position | None = None
    floor: int = 0
    """Changes were missed below this mark, so no older prediction can be safely moved."""
    models: dict[str, RemapState] = {}


def apply(
    engine: Engine, store: Store, bulletins: Sequence[ChangeMessage], now: float
) -> tuple[list[ChangeMessage], int]:
    """Count the bulletins that are new. Returns those, and how many changes came again."""
    engine.advance(now, settle=False)
    streams: dict[Stream, _Progress] = {}
    # Bulletins are translated in runs. Only a gap, which moves the floor, ends a run.
    runs: dict[tuple[str, Stream, int], list[ChangeMessage]] = defaultdict(list)
    fresh, repeats = [], 0
    for news in bulletins:
        if (progress := streams.get(news.stream)) is None:
            progress = streams[news.stream] = _load(store, news.stream)
        if progress.position is not None and news.position <= progress.position:
            repeats += news.rows
            continue
        if news.previous != progress.position:
            _skip_to(progress, news)
        progress.position = news.position
        runs[news.model, news.stream, progress.floor].append(news)
        fresh.append(news)
    for name in dict.fromkeys(name for name, _, _ in runs):
        own = [(streams[s], floor, run) for (n, s, floor), run in runs.items() if n == name]
        if name in engine.models:
            _count(engine.models[name], store, own, engine.now)
        else:
            for progress, _, run in own:
                _discard(engine, progress, run)
    store.put((_STREAM + _encode(stream), _encode(p)) for stream, p in streams.items())
    return fresh, repeats


def _load(store: Store, stream: Stream) -> _Progress:
    stored, known = store.get([_STREAM + _encode(stream), _STREAMS])
    if stored:
        return msgspec.msgpack.decode(stored, type=_Progress)
    source = int(known or b"0") + 1
    store.put([(_STREAMS, b"%d" % source)])
    return _Progress(source)


def _skip_to(progress: _Progress, news: ChangeMessage) -> None:
    progress.floor = news.first_mark
    log.error(
        "the workers' changes from partition %d have a gap before offset %d: "
        "its earlier predictions stay as they were last counted",
        news.stream.partition,
        news.position[0],
    )


def _discard(engine: Engine, progress: _Progress, run: list[ChangeMessage]) -> None:
    """Rows of no model, or of one that only the workers' config has."""
    for news in run:
        add_to(engine.unrouted, news.rejected)
        if rows := sum(news.events.values()):
            add_to(engine.unrouted, {"unknown_model": rows})
        if news.rows:
            progress.models.setdefault(news.model, RemapState()).floor = news.next_mark


def _count(
    model: Model, store: Store, runs: list[tuple[_Progress, int, list[ChangeMessage]]], now: float
) -> None:
    parts = []
    events = dict.fromkeys(EVENT_KINDS, 0)
    rejected: dict[str, int] = {}
    tally: dict[str, int] = {}
    delays = []
    for progress, floor, run in runs:
        source = progress.source
        model.record.next_marks[source] = source << SOURCE_BIT | run[-1].next_mark
        for news in run:
            add_to(events, news.events)
            add_to(rejected, news.rejected)
            add_to(tally, news.tally)
            delays.append(news.delays)
        if full := [news for news in run if news.rows]:
            past = progress.models.setdefault(model.name, RemapState())
            past.floor = max(past.floor, floor)
            prefix = _REFUSALS + _encode([source, model.name])
            translator = Remapper(model, past, store, prefix, source)
            parts.append(translator.translate(change_message.unpack(full), full, now))
            add_to(rejected, translator.rejected)
    model.note_events(events, rejected, now)
    model.note_join(tally, np.frombuffer(b"".join(delays), "<f8"))  # type: ignore[arg-type]
    if parts:
        model.count(parts[0] if len(parts) == 1 else Changes.concatenate(parts), None)
