"""The newest wrong pairs in files, for `report --show`."""

import math
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from monitor.counting.aggregators.examples import Example, Examples
from monitor.counting.counts.changes import Changes
from monitor.engine.model import Model
from monitor.engine.pipeline import ModelRows
from monitor.events.batch import Batch
from monitor.events.columns import as_list
from monitor.formats.files import Chunk
from monitor.queries.examples import as_json
from monitor.queries.snapshot import ModelSnapshot
from monitor.runners.files.reading.observers import Observer, Rereading


class WrongPairs(Observer):
    """Finds up to `size` examples in each wrong cell of each version's matrix.

    A live model's `Examples` chooses them. Here it is given the pairs only after every correction,
    so that a corrected pair leaves its place to an older one. Ids and exact scores are not kept
    while files are counted, so the chosen rows are fetched by reading the files again.
    """

    def __init__(self, size: int) -> None:
        self._size = size

    def start(self, now: float) -> None:
        super().start(now)
        self._models: dict[str, Model] = {}
        self._wrong: defaultdict[str, list[Changes]] = defaultdict(list)
        self._examples: defaultdict[tuple[str, int], list[Example]] = defaultdict(list)
        """By model and version code. Each has its row in place of its sequence number."""
        self._fetched: dict[tuple[str, int], dict[str, Any]] = {}
        """By model and row, the keys of an example that come from the files."""

    def before(self, model: Model, batch: Batch, first_row: int) -> None:
        self._models[model.name] = model

    def apply(self, model: str, changes: Changes) -> Changes:
        pairs = changes.without_scores().pairs
        self._wrong[model].append(pairs.take(pairs.actual != pairs.predicted))
        return changes

    def finish(self, reread: Rereading) -> None:
        wanted = {model: np.array(self._choose(model), np.int64) for model in list(self._wrong)}
        rows_passed: Counter[str] = Counter()
        for chunk, validated in reread():
            for part in (part for part in validated.parts if part.model in wanted):
                first, rows = rows_passed[part.model], wanted[part.model]
                rows_passed[part.model] += len(part.batch)
                for row in rows[(rows >= first) & (rows < rows_passed[part.model])].tolist():
                    self._fetched[part.model, row] = _fetch(chunk, part, row - first)

    def _choose(self, model: str) -> list[int]:
        """Choose a model's examples, and return their rows."""
        wrong = Changes.concatenate(self._wrong.pop(model))
        # A pair is still wrong if the last of its changes here adds it to a cell.
        _, from_end = np.unique(wrong.row[::-1], return_index=True)
        last = len(wrong) - 1 - from_end
        wrong = wrong.take(last[wrong.sign[last] > 0])
        rows = []
        for version, changes in replace(wrong, sequence=wrong.row).grouped(wrong.version):
            newest = Examples(self._size)
            newest.apply(changes)
            self._examples[model, version] = examples = list(chain(*newest.snapshot().values()))
            rows += [example.sequence for example in examples]
        return rows

    def of(self, model: ModelSnapshot, version: str) -> list[dict[str, Any]]:
        """One version's examples as JSON, cell by cell, and in each cell the newest first.

        Rows that have no timestamp count as the newest, and among them the last row does.
        """
        codes = self._models[model.name].vocabulary.versions if model.name in self._models else {}
        examples = sorted(self._examples[model.name, codes.get(version, -1)], reverse=True)
        entries = as_json(model, ((example, version) for example in examples))
        for entry, example in zip(entries, examples, strict=True):
            entry |= self._fetched[model.name, example.sequence]
            if example.time >= self.now:
                entry["timestamp"] = None
        return sorted(entries, key=lambda entry: (entry["actual"], entry["prediction"]))


def _fetch(chunk: Chunk, part: ModelRows, index: int) -> dict[str, Any]:
    """What only the files know of one row of a model's batch."""
    row = part.batch.take(slice(index, index + 1))
    score = math.nan if row.score is None else float(row.score[0])
    segments = {name: column.tolist()[0] for name, column in row.segments.items()}
    return {
        "id": None if row.id_texts is None else as_list(row.id_texts)[0],
        "score": None if math.isnan(score) else score,
        "segments": {name: value for name, value in segments.items() if value},
        "file": chunk.file,
        "row": chunk.first_row + int(part.rows[index]),
    }
