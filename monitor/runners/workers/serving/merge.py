"""Workers' messages, applied to the engine once each.

A stream's messages are a pure function of its partition's log, so an old and a new owner of the
partition say the same thing at the same position, and whichever says it first is taken.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import cast

import numpy as np
from msgspec import Struct

from monitor.core.storage import keys
from monitor.core.storage.codec import decode, encode
from monitor.core.storage.store import JoinStore, Store
from monitor.counting.counts.changes import SOURCE_BIT, Changes
from monitor.counting.join.joined import Joined
from monitor.engine.engine import Engine
from monitor.engine.model import Model, add_to
from monitor.events.values import RowError
from monitor.runners.workers.messages.change_message import ChangeMessage, Position, Stream
from monitor.runners.workers.serving.orders import Orders
from monitor.runners.workers.serving.remap import Remapper, RemapState

log = logging.getLogger("evalmon")
_Runs = dict[tuple[str, Stream, int], list[ChangeMessage]]
"""Consecutive messages, by model, stream and the stream's floor."""


class _Progress(Struct):
    """How far one stream has been applied."""

    source: int
    """The number that `serve` gave the stream, which goes in its sequence numbers' high bits."""
    position: Position | None = None
    floor: int = 0
    """Changes were missed below this sequence number, so no older prediction is safe to move."""
    models: dict[str, RemapState] = {}


def apply(
    engine: Engine, store: Store, orders: Orders, messages: Sequence[ChangeMessage], now: float
) -> tuple[list[ChangeMessage], int]:
    """Count the messages that are new. Returns those, and how many changes came again."""
    engine.advance(now, settle=False)
    streams: dict[Stream, _Progress] = {}
    # Messages are remapped in runs. A gap, which moves the floor, ends a run. So does a reply,
    # after which a code may have another name.
    runs: _Runs = defaultdict(list)
    fresh, repeats = [], 0
    for message in messages:
        if (progress := streams.get(message.stream)) is None:
            progress = streams[message.stream] = _load(store, message.stream)
        if progress.position is not None and message.position <= progress.position:
            repeats += int((message.changes.sign > 0).sum()) if message.changes else 0
            continue
        if message.previous != progress.position:
            _skip_to(progress, message)
        progress.position = message.position
        message = orders.without_forgotten(message)
        runs[message.model, message.stream, progress.floor].append(message)
        fresh.append(message)
        if message.reply or message.afresh:
            _count_runs(engine, store, streams, runs)
            runs.clear()
        if message.reply:
            orders.note_reply(message.reply)
        if message.afresh and (remapped := progress.models.get(message.model)):
            remapped.slices.clear()
    _count_runs(engine, store, streams, runs)
    store.put((keys.STREAM + encode(stream), encode(p)) for stream, p in streams.items())
    return fresh, repeats


def _count_runs(
    engine: Engine, store: JoinStore, streams: dict[Stream, _Progress], runs: _Runs
) -> None:
    for name in dict.fromkeys(name for name, _, _ in runs):
        model_runs = [
            (streams[stream], floor, run)
            for (model, stream, floor), run in runs.items()
            if model == name
        ]
        has_events = (any(message.events.values()) for *_, run in model_runs for message in run)
        refusal = "unknown_model"
        try:
            if name not in engine.models and any(has_events):
                engine.discover(name)
        except RowError as error:
            refusal = error.code
        if name in engine.models:
            _count(engine.models[name], store, model_runs)
        else:
            for progress, _, run in model_runs:
                _discard(engine, progress, run, refusal)


def _load(store: JoinStore, stream: Stream) -> _Progress:
    stored, known = store.get([keys.STREAM + encode(stream), keys.STREAM_COUNT])
    if stored:
        return cast(_Progress, decode(stored, _Progress))
    source = int(known or b"0") + 1
    store.put([(keys.STREAM_COUNT, b"%d" % source)])
    return _Progress(source)


def _skip_to(progress: _Progress, message: ChangeMessage) -> None:
    progress.floor = message.first_sequence
    log.error(
        "the workers' changes from partition %d have a gap before offset %d: "
        "its earlier predictions stay as they were last counted",
        message.stream.partition,
        message.position[0],
    )


def _discard(engine: Engine, progress: _Progress, run: list[ChangeMessage], reason: str) -> None:
    """Count as rejected the rows that name no model, or one that `serve` cannot take."""
    for message in run:
        add_to(engine.unrouted, message.rejected)
        if rows := sum(message.events.values()):
            add_to(engine.unrouted, {reason: rows})
        if message.changes:
            progress.models.setdefault(message.model, RemapState()).floor = message.next_sequence


def _count(
    model: Model,
    store: JoinStore,
    runs: list[tuple[_Progress, int, list[ChangeMessage]]],
) -> None:
    """Translate one model's runs of messages into its codes, and count them as one batch."""
    parts, joined = [], Joined(None, {}, [])
    for progress, floor, run in runs:
        source = progress.source
        model.record.next_sequences[source] = source << SOURCE_BIT | run[-1].next_sequence
        for message in run:
            add_to(joined.events, message.events)
            add_to(joined.rejected, message.rejected)
            add_to(joined.totals, message.totals)
            for arrived, name, change in message.held:
                with suppress(RowError):  # a class past the limit is in no figure
                    code = model.vocabulary.class_code(name, model.limits.classes)
                    joined.held.append((arrived, code, change))
        if with_changes := [message for message in run if message.changes]:
            state = progress.models.setdefault(model.name, RemapState())
            state.floor = max(state.floor, floor)
            remapper = Remapper(model, state, store, source)
            parts.append(remapper.remap(with_changes))
            add_to(joined.rejected, remapper.rejected)
    delays = np.frombuffer(b"".join([m.delays for _, _, run in runs for m in run]), "<f8")
    changes = Changes.concatenate(parts) if parts else None
    model.count(replace(joined, changes=changes, delays=delays))
