"""Drawing cases for review from files of predictions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from monitor.config.schema import Config
from monitor.core.errors import InputError, listed, one_of
from monitor.counting.counts import cells
from monitor.counting.counts.cells import Ints
from monitor.counting.counts.changes import NO_ANSWER, PREDICTION, Changes
from monitor.counting.review import draw
from monitor.counting.review.design import Design, strata_of
from monitor.events.columns import as_list
from monitor.events.schema import REVIEW_WEIGHT
from monitor.events.table import Records, Table, fold
from monitor.formats.files import Chunk, with_constants
from monitor.metrics.corrections import review_figures
from monitor.runners.files.reading.observers import Observer, Rereading
from monitor.runners.files.reading.options import ReportOptions
from monitor.runners.files.reading.read import read
from monitor.runners.files.reading.source import FileReader, Source

_USUAL_BUDGETS = (100, 300, 1000, 3000, 10_000)


class Sheet(NamedTuple):
    """The drawn rows, in the order to review them."""

    rows: list[dict[str, Any]]
    names: list[str]
    actual: str
    """The column that reviewers fill in."""


class _Predictions(Observer):
    """Keeps each prediction once, and the means to read the files again."""

    def start(self, now: float) -> None:
        super().start(now)
        self.by_model: defaultdict[str, list[Changes]] = defaultdict(list)

    def apply(self, model: str, changes: Changes) -> Changes:
        is_answer = (changes.cause == PREDICTION) & (changes.predicted != NO_ANSWER)
        self.by_model[model].append(changes.take(is_answer))
        return changes

    def finish(self, reread: Rereading) -> None:
        self.reread = reread


class FileDraw:
    """The predictions in some files, ready to be drawn from. The source must stay open."""

    def __init__(self, source: Source, options: ReportOptions) -> None:
        self._source, self._config, self._found = source, options.base, _Predictions()
        self._actual = options.spec(options.model or "").fields.get("actual") or "actual"
        # Files of predictions have no outcomes or weights yet, and `read` asks for both.
        readers: list[FileReader] = [partial(self._with_empty_columns, r) for r in source.readers]
        review = {"weight": REVIEW_WEIGHT, **(options.model_keys.get("review") or {})}
        review["guide"] = review.get("guide") or options.spec(options.model or "").guide
        options = replace(options, model_keys={**options.model_keys, "review": review})
        counts, models = read(replace(source, readers=readers), options, [self._found])
        if len(models) > 1:
            names = listed(model.name for model in models)
            raise InputError(f"the files have the models {names}: choose one with --model")
        self._model, rows = models[0].name, Changes.together(self._found.by_model[models[0].name])
        if not rows:
            raise InputError(f"{source.name}: there are no predictions to draw from")
        vocabulary = counts.engine.models[self._model].vocabulary
        if options.version is not None:
            code = vocabulary.versions[one_of(options.version, vocabulary.versions, "version")]
            rows = rows.take(rows.version == code)
        self._rows = rows.take(rows.row.argsort())
        self._positive = vocabulary.classes.get(models[0].classes.positive or "")
        self._strata = strata_of(self._rows, vocabulary.classes, self._positive)
        self._traffic = cells.count(self._strata.copy())

    def _with_empty_columns(self, read_file: FileReader, config: Config) -> Iterator[Chunk]:
        for chunk in read_file(config):
            missing = (name for name in (self._actual, REVIEW_WEIGHT) if not chunk.table.has(name))
            yield replace(chunk, table=with_constants(chunk.table, dict.fromkeys(missing)))

    def __len__(self) -> int:
        return len(self._rows)

    def plan(self, budget: int | None) -> list[dict[str, Any]]:
        """The interval that the usual budgets would buy, or some around the one that is given."""
        budgets: Sequence[int] = _USUAL_BUDGETS
        if budget:
            budgets = [max(1, round(budget * times)) for times in review_figures.BUDGET_MULTIPLES]
        budgets = sorted({min(size, len(self)) for size in budgets})
        return review_figures.plan(self._traffic, self._positive, budgets, {})

    def sheet(self, budget: int, seed: int) -> Sheet:
        """Draw `budget` cases, and fetch their rows with all their columns."""
        places, ids = self._places_and_ids()
        lots = draw.lots_of(ids, seed)
        chances = Design.learn(self._traffic, self._positive).chances(self._strata)
        # A case that several versions predicted is its first row, with their highest chance.
        _, firsts, case = np.unique(lots.order, return_index=True, return_inverse=True)
        highest = np.zeros(len(firsts))
        np.maximum.at(highest, case, chances)
        lots, places = draw.Lots(lots.draw[firsts], lots.order[firsts]), places[firsts]
        drawn, weights = draw.sample(lots, highest, self._rows.predicted[firsts], budget)
        fetched, names = self._fetch(places[drawn])
        added = {fold(self._actual), "actual", REVIEW_WEIGHT}
        names = [*(name for name in names if fold(name) not in added), self._actual, REVIEW_WEIGHT]
        # A number with three decimals could be taken for one with a thousands separator.
        rows = [
            fetched[place] | {self._actual: None, REVIEW_WEIGHT: weight}
            for place, weight in zip(places[drawn].tolist(), weights.round(2).tolist(), strict=True)
        ]
        return Sheet(rows, names, self._actual)

    def _places_and_ids(self) -> tuple[Ints, list[str]]:
        """Each prediction's row among those of all the files, and its id or else that row."""
        places, ids, passed = [], list[str | None](), 0
        for chunk, validated in self._found.reread():
            for part in (part for part in validated.parts if part.model == self._model):
                places.append(passed + part.rows)
                ids += part.batch.ids or [None] * len(part.batch)
            passed += len(chunk.table)
        rows = self._rows.row
        return np.concatenate(places)[rows], [ids[row] or f"\0{row}" for row in rows.tolist()]

    def _fetch(self, places: Ints) -> tuple[dict[int, dict[str, Any]], list[str]]:
        """Some rows of the files as they are written, by their places, and the files' columns."""
        fetched, names, passed = dict[int, dict[str, Any]](), dict[str, None](), 0
        for chunk in self._source.chunks(self._config, "fetching rows of"):
            wanted = places[(places >= passed) & (places < passed + len(chunk.table))]
            if len(wanted):
                names |= dict.fromkeys(chunk.table.names)
                records = _records(chunk.table.take(wanted - passed))
                fetched |= zip(wanted.tolist(), records, strict=True)
            passed += len(chunk.table)
        return fetched, list(names)


def _records(table: Table) -> list[dict[str, Any]]:
    if isinstance(table, Records):
        return list(map(dict, table.records))
    columns = (as_list(table.column(name)) for name in table.names)
    return [dict(zip(table.names, row, strict=True)) for row in zip(*columns, strict=True)]
