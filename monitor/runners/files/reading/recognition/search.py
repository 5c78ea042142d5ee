"""What is known of some files while their columns are being recognised."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from monitor.config.sections.models import ModelConfig
from monitor.events.column_names import Fit, fit, words
from monitor.events.fields.score_lists import SCORES
from monitor.events.fields.scores import SCALES
from monitor.events.schema import FIELDS
from monitor.events.table import fold
from monitor.events.values import MAX_TEXT_BYTES
from monitor.runners.files.reading.recognition.questions import Answer, Question
from monitor.runners.files.reading.recognition.samples import (
    ColumnSample,
    FileSample,
    class_key,
)

POSITIVE = "positive"
"""Among the things that a command needs: the positive class, wherever there are two classes."""
MAX_ANSWERS = 8
_MEANINGS = {
    "prediction": "the model's prediction",
    "actual": "the true class",
    "score": "the model's score",
    "timestamp": "the time of each event",
    "id": "the id that joins an outcome to its prediction",
}


@dataclass
class Recognition:
    """What was made of the columns that nobody named."""

    columns: dict[str, list[str]] = field(default_factory=dict)
    """The column for each field that was recognised, or several if the files differ."""
    positive: str | None = None
    why_positive: str = ""
    questions: list[Question] = field(default_factory=list)


class Search:
    """The sampled files, and the columns that have been given a meaning so far."""

    def __init__(
        self, files: Sequence[FileSample], models: Sequence[ModelConfig], needs: Collection[str]
    ) -> None:
        """`needs` has the optional fields that are worth a question, and perhaps `POSITIVE`."""
        self.files, self.models, self.needs = files, models, needs
        self._readers = [model.reader(MAX_TEXT_BYTES) for model in models]
        self.found = Recognition()
        self.has_class_scores = False
        """Whether a score for each class has been found."""
        self.held = {name: self._given(name) for name in (*FIELDS, SCORES)}
        """The columns that hold each field, whether they were named or have been recognised."""
        self._named = {fold(name) for model in models for name in model.named_columns}

    def _given(self, name: str) -> list[ColumnSample]:
        """The columns that hold a field under evalmon's name for it, or under the user's."""
        spellings = dict.fromkeys(n for reader in self._readers for n in reader.names_of(name))
        if name == SCORES:
            spellings.pop(SCORES, None)
        found = [file[n] for file in self.files for n in spellings if file.has(n)]
        return [column for column in found if self.is_mapped(name) or not column.is_nested]

    def is_mapped(self, name: str) -> bool:
        return any(name in model.fields for model in self.models)

    def is_settled(self, name: str) -> bool:
        """Whether a field has a column, or the user has said what it has."""
        return bool(self.held[name]) or self.is_mapped(name)

    def _is_off(self, name: str) -> bool:
        return any(model.fields.get(name) == "" for model in self.models)

    def free(self, files: Iterable[FileSample] | None = None) -> list[ColumnSample]:
        """The columns that have no meaning yet."""
        used = self._named | {fold(c.name) for held in self.held.values() for c in held}
        every = (column for file in files or self.files for column in file.columns)
        return [column for column in every if fold(column.name) not in used]

    def named_like(self, name: str, least: Fit) -> list[ColumnSample]:
        return [column for column in self.free() if fit(name, column.name) >= least]

    def take(self, name: str, columns: Sequence[ColumnSample]) -> bool:
        """Take columns for a field, unless there is none or one file has two."""
        if not columns or len({column.file for column in columns}) < len(columns):
            return False
        self.held[name] = [*self.held.get(name, ()), *columns]
        names = [*self.found.columns.get(name, ()), *(column.name for column in columns)]
        self.found.columns[name] = list(dict.fromkeys(names))
        return True

    def ask(self, name: str, columns: Iterable[ColumnSample], blocks: bool, *more: Answer) -> None:
        """Ask which of some columns holds a field. `more` has any other answers."""
        by_name = {column.name: column for column in columns}
        best = sorted(by_name, key=lambda column: -fit(name, column))[:MAX_ANSWERS]
        answers = [Answer({name: column}, remark=by_name[column].examples) for column in best]
        text = f"Which column is {_MEANINGS.get(name, f'the {name}')}?"
        self.found.questions.append(Question(text, [*answers, *more], blocks))

    def either_way(self, name: str, *rivals: ColumnSample) -> list[ColumnSample]:
        """The columns that could be a field: `label`, or `intent` beside `predicted_intent`.

        Each has the classes of the other field, and is no mere copy of that or of a rival.
        """
        others = self.held["prediction" if name == "actual" else "actual"]
        stems = {words(column.name).partition("_")[2] for column in others}
        return [
            column
            for column in self.free()
            if fit(name, column.name) == Fit.POSSIBLE or words(column.name) in stems
            if column.classes and not any(map(column.repeats, (*others, *rivals)))
            if not others or any(map(column.shares_classes_with, others))
        ]

    def scored_files(self) -> set[FileSample]:
        """The files that have a column that is a score, or is named like one."""
        scores = [*self.held["score"], *self.held[SCORES], *self.named_scores()]
        return {column.file for column in scores}

    def is_score(self, column: ColumnSample) -> bool:
        """Whether a column's values are on the scale that the scores are said to have."""
        if scale := SCALES.get(self.models[0].score_is):
            inside = (column.numbers >= scale.low) & (column.numbers <= scale.high)
            return bool(len(column.distinct) > 2 and inside.sum() > 0.9 * len(column.given))
        return column.has_probabilities

    def named_scores(self) -> list[ColumnSample]:
        return list(filter(self.is_score, self.named_like("score", Fit.LIKELY)))

    def unnamed_scores(self) -> list[ColumnSample]:
        """The columns that could be the score, to judge by their values."""
        if self.is_settled("score") or self.has_class_scores:
            return []
        named = self.named_like("score", Fit.USUAL)
        numbers = [c for c in named if len(c.distinct) > 2 and not np.isnan(c.numbers).all()]
        return list(filter(self.is_score, self.free())) or numbers

    def class_names(self) -> list[str]:
        """The declared classes, or else those in the sampled rows."""
        columns = (*self.held["actual"], *self.held["prediction"])
        seen = {class_key(n): n for column in columns if column.classes for n in column.distinct}
        model = self.models[0]
        names = (model.aliases.get(n, n) for n in seen.values() if n not in model.ignore)
        return model.classes or list(dict.fromkeys(names))

    def lacking(self, name: str) -> list[FileSample]:
        """The files that have no column for a field."""
        having = {column.file for column in self.held[name]}
        return [] if self._is_off(name) else [file for file in self.files if file not in having]

    def has_only_outcomes(self, file: FileSample) -> bool:
        predicting = self.scored_files() | {column.file for column in self.held["prediction"]}
        outcomes = {column.file for column in self.held["actual"]}
        return file not in predicting and (file in outcomes or not outcomes) and bool(predicting)
