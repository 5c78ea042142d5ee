"""The newest wrong pairs in files, for `report --show`."""

import math
from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from monitor.counting.counts.changes import Changes
from monitor.engine.pipeline import ModelRows
from monitor.events.columns import as_list
from monitor.events.values import iso
from monitor.events.vocabulary import FIRST_CLASS
from monitor.formats.files import Chunk
from monitor.queries.snapshot import ModelSnapshot
from monitor.runners.files.reading.observers import Observer, Rereading

_CELL = ("version", "actual", "predicted")


class _Found(NamedTuple):
    actual: int
    """The class's code: the outcome may have come on another row."""
    example: dict[str, Any]


class WrongPairs(Observer):
    """Finds up to `most` in each wrong cell, as they stand after every correction.

    Changes carry neither ids nor exact scores, so those rows are fetched by reading again.
    """

    def __init__(self, most: int) -> None:
        self._most = most

    def start(self, now: float) -> None:
        super().start(now)
        self._wrong: defaultdict[str, list[pl.DataFrame]] = defaultdict(list)
        self._found: defaultdict[str, list[_Found]] = defaultdict(list)

    def apply(self, model: str, changes: Changes) -> Changes:
        is_pair = (changes.actual >= FIRST_CLASS) & (changes.predicted >= FIRST_CLASS)
        wrong = is_pair & (changes.actual != changes.predicted)
        columns = {
            name: getattr(changes, name)[wrong].astype(np.int32) for name in (*_CELL, "sign")
        }
        # A model numbers its rows from 0, in steps of two.
        row = changes.sequence[wrong] // 2
        self._wrong[model].append(pl.DataFrame(columns | {"row": row, "time": changes.time[wrong]}))
        return changes

    def finish(self, reread: Rereading) -> None:
        wanted = {model: self._newest(pl.concat(parts)) for model, parts in self._wrong.items()}
        passed: Counter[str] = Counter()
        for chunk, validated in reread():
            for part in (part for part in validated.parts if part.model in wanted):
                first = passed[part.model]
                passed[part.model] += len(part.batch)
                here = pl.col("row").is_between(first, passed[part.model], "left")
                for row, actual in wanted[part.model].filter(here).iter_rows():
                    example = self._example(chunk, part, row - first)
                    self._found[part.model].append(_Found(actual, example))

    def _newest(self, wrong: pl.DataFrame) -> pl.DataFrame:
        net = wrong.group_by(*_CELL, "row", "time").agg(pl.col("sign").sum())
        standing = net.filter(pl.col("sign") > 0).sort("time", "row")
        return standing.group_by(_CELL).tail(self._most).sort("row").select("row", "actual")

    def _example(self, chunk: Chunk, part: ModelRows, index: int) -> dict[str, Any]:
        row = part.batch.take(slice(index, index + 1))
        score = math.nan if row.score is None else float(row.score[0])
        return {
            "id": None if row.id_texts is None else as_list(row.id_texts)[0],
            "timestamp": float(row.time[0]),
            "version": row.version.tolist()[0] or "",
            "actual": None,
            "prediction": row.predicted.tolist()[0],
            "score": None if math.isnan(score) else score,
            "segments": {k: v for k, own in row.segments.items() if (v := own.tolist()[0])},
            "file": chunk.file,
            "row": chunk.first_row + int(part.rows[index]),
        }

    def of(self, model: ModelSnapshot, version: str) -> list[dict[str, Any]]:
        """One version's, cell by cell, and newest first. With no timestamps, the last rows."""
        names = dict(zip(model.classes.codes, model.classes.names, strict=True))
        examples = [
            example | {"actual": names[actual]}
            for actual, example in reversed(self._found[model.name])
            if example["version"] == version
        ]
        examples.sort(key=lambda own: (own["actual"], own["prediction"], -own["timestamp"]))
        for own in examples:
            own["timestamp"] = iso(own["timestamp"]) if own["timestamp"] < self.now else None
        return examples
