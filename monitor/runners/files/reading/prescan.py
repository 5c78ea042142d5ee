"""What the engine must be told before it counts whole files, from a first reading of them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from monitor.config.schema import Config
from monitor.core.errors import LimitError
from monitor.engine.pipeline import Pipeline, Validated
from monitor.events import values
from monitor.events.batch import Batch
from monitor.events.coded import categories
from monitor.events.row_errors import RowErrors
from monitor.events.table import Table
from monitor.formats.files import Chunk, prefetched
from monitor.runners.files.reading.growing import Rows
from monitor.runners.files.reading.ids import FileIds
from monitor.runners.files.reading.options import ReportOptions

MAX_MODELS = 200
_ENOUGH_CLASSES = 20


class Prescan:
    """The models in the files, their classes, and their ids."""

    def __init__(self, options: ReportOptions, now: float) -> None:
        self._options, self._pipeline, self._now = options, Pipeline(options.base), now
        self._default = next(iter(options.base.models)) if options.config is None else None
        self._named: dict[str, None] = {}
        self._classes: defaultdict[str, set[str]] = defaultdict(set)
        self._undecided: set[str] = set()
        self.ids, self.rows = FileIds(now), 0
        assumes = any(model.outcomes.assume for model in options.base.all_settings)
        self.ids.simple_pairs = self.is_plain = not assumes
        """Whether every row so far can be counted as it was read, and without the join."""

    def read(self, chunks: Iterable[Chunk]) -> Iterator[tuple[Chunk, Validated]]:
        """Validate each chunk, on another core, and take in what it holds."""
        first = self._pipeline
        for chunk, validated, pipeline in prefetched(map(self._validate, chunks)):
            self.is_plain &= pipeline is first and not first.config.patterns
            for part in validated.parts:
                self._add(part.model, part.batch, self.rows + part.rows)
            self.rows += len(chunk.table)
            yield chunk, validated
        if self._default in self._named:  # the rows that name no model may not stay with it
            self.ids.simple_pairs = False

    def _validate(self, chunk: Chunk) -> tuple[Chunk, Validated, Pipeline]:
        if self._default:
            self._find_models(chunk.table)
        default = self._options.model or self._default
        return chunk, self._pipeline.read(chunk.table, self._now, default), self._pipeline

    def _find_models(self, table: Table) -> None:
        """With no config, every name in the column `model` is a model."""
        column, errors = self._pipeline.model_column(table), RowErrors(len(table))
        if column is None:
            return
        coded = categories(column, len(table), lambda v: values.text(v, "", 256), errors)
        self._named |= dict.fromkeys(coded.used(errors.good))
        if len(self._named) > MAX_MODELS:
            raise LimitError(
                f"the column 'model' names over {MAX_MODELS} models: "
                "if it is something else, give a config, or map it as in --field version=model"
            )
        if self._named.keys() - self._pipeline.readers.keys():
            models = dict.fromkeys([*self._pipeline.readers, *self._named], self._options.spec(""))
            self._pipeline = Pipeline(self._options.base.model_copy(update={"models": models}))

    def _add(self, model: str, batch: Batch, rows: Rows) -> None:
        predicts, usable = batch.predicted.present, batch.row_errors.good
        if batch.score is not None and not predicts.all():
            # These rows will have a prediction once the model's two classes are declared.
            undecided = np.zeros(len(batch), bool)
            undecided[batch.row_errors.rejected_for("no_prediction")] = True
            if (undecided := undecided & ~np.isnan(batch.score)).any():
                self._undecided.add(model)
                predicts, usable = predicts | undecided, usable | undecided
        answers = batch.actual.present
        self.is_plain &= not self._undecided and not (usable & ~predicts & answers).any()
        if batch.id_texts is not None and not answers.any():  # its outcomes must be elsewhere
            self.is_plain = False
        self.ids.add(model, batch, rows, predicts & usable)
        if len(classes := self._classes[model]) < _ENOUGH_CLASSES:
            for column in (batch.actual, batch.predicted):
                if not classes.issuperset(filter(None, column.names)):
                    classes.update(column.used(usable))

    def read_as(self, config: Config) -> bool:
        """Whether every row so far was routed and validated as it would be under a config."""
        same = (config.models.get(name) is self._options.spec(name) for name in self._classes)
        return self._default not in self._named and all(same)

    def _owners(self, model: str) -> set[str]:
        """The names under which a model's rows were read.

        If the files name only one model, it also owns the rows that name none.
        """
        alone = self._default and not self._options.model and len(self._named) == 1
        return {model, self._default or model} if alone else {model}

    def models(self) -> dict[str, set[str] | None]:
        """The models that were found. One with scores in place of predictions has its classes."""
        base = self._options.base
        names = [*self._named, *(self._classes if self._options.model else ())]
        undeclared = [name for name in self._classes if name not in base.models]
        configured = [*base.models, *undeclared[: base.limits.models]]
        return {
            name: set().union(*(self._classes[owner] for owner in self._owners(name)))
            if self._owners(name) & self._undecided
            else None
            for name in (self._default and names) or configured
        }
