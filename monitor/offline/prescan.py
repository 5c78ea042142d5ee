"""A first reading of the files, for what the engine must be told before it counts them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from monitor.errors import LimitError
from monitor.events import columns, values
from monitor.events.batch import BatchReader, model_column
from monitor.events.columns import Coded
from monitor.events.row_errors import RowErrors
from monitor.events.table import Table
from monitor.offline import ids
from monitor.offline.options import Request
from monitor.offline.periods import Periods

MAX_MODELS = 200
_ENOUGH_CLASSES = 20


@dataclass(frozen=True)
class Part:
    """The rows of a table that belong to one model, or with `model` None, that name none."""

    model: str | None
    rows: NDArray[np.intp]
    table: Table
    reader: BatchReader
    row_errors: RowErrors

    @cached_property
    def predicted(self) -> Coded:
        """The classes in `prediction`."""
        return self.reader.read_classes(self.table, "prediction", self.row_errors)

    @cached_property
    def actual(self) -> Coded:
        """The classes in `actual`."""
        return self.reader.read_classes(self.table, "actual", self.row_errors)

    @cached_property
    def scored_only(self) -> NDArray[np.bool_]:
        """A mask of the rows that have a score in place of a prediction."""
        lacking, scored = ~self.predicted.present, np.zeros(len(self.table), bool)
        if lacking.any():
            seen = [self.actual.names, self.predicted.names]
            score, by_class = self.reader.read_scores(self.table, seen, self.row_errors)
            for column in (score, *by_class.values()):
                scored |= column is not None and ~np.isnan(column)
        return lacking & scored

    @property
    def predicts(self) -> NDArray[np.bool_]:
        """A mask of the rows that hold a prediction of either kind."""
        return self.predicted.present | self.scored_only

    def times(self, now: float) -> NDArray[np.float64]:
        """The timestamps of the predictions, NaN where there is none."""
        return self.reader.written_times(self.table, now, self.row_errors)[self.predicts]


def parts(table: Table, request: Request) -> Iterator[Part]:
    """A table's rows by model. Those of a model that the config lacks are passed over."""
    config, row_errors = request.base, RowErrors(len(table))
    default = request.model or (config.only_model if request.config else None)
    coded = columns.categories(
        model_column(table, config.model_field),
        len(table),
        lambda value: values.text(value, "model", 256),
        row_errors,
    )
    _check_models(len(set(coded.names)), request)
    names = [name or default for name in coded.names]
    found = [names[code] for code in np.flatnonzero(np.bincount(coded.codes))]
    found = [n for n in dict.fromkeys(found) if not request.config or n in config.models]
    for name in found:
        own = np.array([other == name for other in names]).take(coded.codes) & row_errors.good
        rows = np.flatnonzero(own)
        part = table if own.all() else table.take(rows)
        yield Part(name, rows, part, request.reader(name or ""), RowErrors(len(rows)))


def _check_models(count: int, request: Request) -> None:
    if count > MAX_MODELS and not request.config:
        raise LimitError(
            f"the column 'model' names over {MAX_MODELS} models: "
            "if it is something else, give a config, or map it as in --field version=model"
        )


class Prescan:
    """The models in the files, their classes and periods, and the ids that repeat."""

    def __init__(self, request: Request, now: float) -> None:
        self._request, self._now = request, now
        self._classes: dict[str | None, set[str]] = {}
        self._undecided: set[str | None] = set()
        self._hashes: list[ids.Hashes] = []
        self.periods: defaultdict[str | None, Periods] = defaultdict(Periods)

    def add(self, table: Table) -> None:
        """Take in a table."""
        for part in parts(table, self._request):
            self._hashes.append(ids.Ids(part.table, part.reader).hashes)
            classes = self._classes.setdefault(part.model, set())
            _check_models(len(self._classes), self._request)
            for coded in (part.actual, part.predicted):
                if len(classes) < _ENOUGH_CLASSES:
                    used = np.flatnonzero(np.bincount(coded.codes))[: 10 * _ENOUGH_CLASSES]
                    classes.update(filter(None, (coded.names[code] for code in used)))
            if part.scored_only.any():
                self._undecided.add(part.model)
            if self._request.periods:
                self.periods[part.model].note(part.times(self._now))

    @cached_property
    def repeated(self) -> ids.Hashes:
        """The hashes of the ids that occur more than once."""
        return ids.repeated(self._hashes)

    def models(self) -> dict[str, set[str] | None]:
        """The models, each with its classes if it has scores in place of predictions."""
        named = [name for name in self._classes if name is not None]
        found: dict[str, set[str] | None] = {}
        for name in named or list(self._request.base.models):
            # Rows that name no model belong to the only one.
            owners = {name, None} if len(named) < 2 else {name}
            classes = set().union(*(self._classes.get(owner, ()) for owner in owners))
            found[name] = classes if owners & self._undecided else None
        return found
