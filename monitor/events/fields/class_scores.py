"""Each class's score: from the columns `score_<class>`, or from one of lists or mappings."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from monitor.core.errors import quoted
from monitor.events import columns
from monitor.events.coded import Coded
from monitor.events.columns import Floats
from monitor.events.fields import score_lists
from monitor.events.fields.booleans import twin
from monitor.events.fields.classes import IGNORED, ClassReader
from monitor.events.fields.scores import LOGIT, PERCENT, Scale, sigmoid, softmax
from monitor.events.row_errors import RowErrors
from monitor.events.schema import SCORE_PREFIX
from monitor.events.table import Column, Records, Table, fold
from monitor.events.values import SCALE_HINT, RowError
from monitor.events.vocabulary import MAX_CLASSES

_MAX_SCORES = 20_000_000


@dataclass(frozen=True)
class ClassScoreReader:
    """Reads one model's class scores.

    `taken` names the columns that the config uses for something else, so they are not read as
    scores.
    """

    classes: ClassReader
    fields: Mapping[str, str]
    taken: Collection[str]
    scale: Scale | None
    """How the scores are written, if not as probabilities."""
    multilabel: bool

    @property
    def logits(self) -> bool:
        """Whether the scores are logits, which become probabilities only with all of a row's."""
        return self.scale is LOGIT

    def read(
        self,
        table: Table,
        listed: Column | None,
        predicted: Coded,
        actual: Coded,
        score: Floats | None,
        errors: RowErrors,
    ) -> dict[str, Floats]:
        """Each class's probabilities. `listed` is the column of `fields.scores`."""
        scores = self._of_columns(table, predicted, actual, score, errors)
        if listed is not None:
            scores = self._with_listed(listed, scores, errors)
        if not self.classes.declared:
            _reject_two_scores_of_one_class(scores, errors)
        return self.probabilities(scores)

    def probabilities(self, scores: dict[str, Floats]) -> dict[str, Floats]:
        """Convert class scores to probabilities, if they are logits."""
        if self.logits and self.multilabel:
            return {name: sigmoid(logits) for name, logits in scores.items()}
        return softmax(scores) if self.logits else scores

    def values(self, column: Column, field: str, errors: RowErrors) -> Floats:
        """Validate one column of scores. All but logits are converted to probabilities."""
        if not (scale := self.scale):
            return columns.scores(column, field, errors)
        written = (columns.percentages if scale is PERCENT else columns.logits)(
            column, field, errors
        )
        if self.logits:
            return written
        outside = (written < scale.low) | (written > scale.high)
        reason = f"{field} {SCALE_HINT} {scale.low:g} and {scale.high:g}: check `score_is`"
        errors.reject(outside, RowError("bad_score", reason))
        return scale.to_probability(np.where(outside, np.nan, written))

    def score(self, column: Column, errors: RowErrors) -> Floats:
        """The field `score` as probabilities."""
        scores = self.values(column, "score", errors)
        return sigmoid(scores) if self.logits else scores

    def columns(self, table: Table) -> dict[str, list[str]]:
        """The names of each class's `score_<class>` columns, in order of preference."""
        taken = {fold(name) for name in self.taken}
        taken |= {fold(field) for field, column in self.fields.items() if not column}
        unclaimed = [
            (name.strip(), name) for name in sorted(table.names) if fold(name) not in taken
        ]
        by_class: dict[str, list[str]] = {}
        for field, column in (*self.fields.items(), *unclaimed):
            if field.lower().startswith(SCORE_PREFIX) and table.has(column):
                # A header in capitals says nothing about the case of its class.
                capitals = field.isupper() and not self.classes.declared
                suffix = (field.lower() if capitals else field)[len(SCORE_PREFIX) :]
                if name := self.classes.find(suffix):
                    by_class.setdefault(name, []).append(column)
        return by_class

    def _of_columns(
        self, table: Table, predicted: Coded, actual: Coded, score: Floats | None, errors: RowErrors
    ) -> dict[str, Floats]:
        """Each class's scores from the `score_<class>` columns."""
        column_names = self.columns(table)
        # If each record scored different classes, rows times classes would exhaust the memory.
        if len(column_names) > MAX_CLASSES or (
            isinstance(table, Records) and len(column_names) * len(table) > _MAX_SCORES
        ):
            reason = (
                f"{len(table):,} rows with scores for {len(column_names):,} classes are past the "
                f"limit of {MAX_CLASSES:,} classes or {_MAX_SCORES:,} scores in one batch"
            )
            errors.reject(errors.good, RowError("too_many_classes", reason))
            return {}
        # A multilabel row need not name any class that it scores, so every column is trusted.
        all_are_classes = self.classes.declared or self.multilabel
        if not all_are_classes and len(column_names) < 2:
            return {}
        score_errors = errors if all_are_classes else RowErrors(len(table))
        scores, given = {}, {}
        for name in filter(
            column_names.__contains__, self.classes.declared or sorted(column_names)
        ):
            column, column_errors = table.exactly(column_names[name]), RowErrors(len(table))
            scores[name] = self.values(column, SCORE_PREFIX + name, column_errors)
            given[name] = ~(np.isnan(scores[name]) & column_errors.good)
            score_errors.absorb(slice(None), column_errors)
        if all_are_classes:
            return scores
        scores, used = _of_learned_classes(scores, given, predicted, actual, score, self.logits)
        errors.absorb(np.flatnonzero(used), score_errors[np.flatnonzero(used)])
        return scores

    def listed(self, column: Column, errors: RowErrors) -> dict[str, Column]:
        """Each class's raw scores, from a column of lists or mappings."""
        class_of = partial(self.classes, field="the scores' class")
        by_class = score_lists.by_class(column, self.classes.declared, class_of, errors)
        return {name: raw for name, raw in by_class.items() if name != IGNORED}

    def _with_listed(
        self, column: Column, scores: dict[str, Floats], errors: RowErrors
    ) -> dict[str, Floats]:
        """Add the class scores that rows hold together, in the column of `fields.scores`."""
        for name, raw in self.listed(column, errors).items():
            listed = self.values(raw, SCORE_PREFIX + name, errors)
            scores[name] = np.where(np.isnan(listed), scores.get(name, np.nan), listed)
        order = self.classes.declared or sorted(scores)
        return {name: scores[name] for name in order if name in scores}


def _reject_two_scores_of_one_class(scores: dict[str, Floats], errors: RowErrors) -> None:
    """Unless both are declared, `A` and `a` are one class, which cannot have two scores."""
    first: dict[str, str] = {}
    for name, score in scores.items():
        if (other := first.setdefault(name.casefold(), name)) != name:
            reason = (
                f"there are scores for both {quoted(other)} and {quoted(name)}: "
                "if they are two classes, declare all the `classes` (--classes)"
            )
            errors.reject(~np.isnan(score + scores[other]), RowError("bad_score", reason))


def _of_learned_classes(
    scores: dict[str, Floats],
    given: dict[str, np.ndarray],
    predicted: Coded,
    actual: Coded,
    score: Floats | None,
    logits: bool,
) -> tuple[dict[str, Floats], np.ndarray]:
    """Decide which `score_x` values are classes' scores, for a model that declares no classes.

    A stray column such as `score_raw` must not become a class. So a row's scores count only if it
    has two or more, and one of them is for the row's prediction or actual. They also count if the
    row has no prediction and no `score`, so that they are all it has to predict from.

    `given` has a mask for each name, of the rows that have a value. Returns the scores that count,
    and a mask of their rows.
    """
    unresolved = has_several = np.sum(list(given.values()), axis=0) > 1
    accepted: dict[str, Floats] = {}

    def accept(rows: np.ndarray, spell: Any) -> None:
        for name, column in scores.items() if rows.any() else ():
            earlier = accepted.get(spell(name), np.nan)
            accepted[spell(name)] = np.where(rows & given[name], column, earlier)

    # A column's name may spell its class differently from the rows, as `score_spam` does `Spam`.
    for spell in (str, str.lower, str.upper, str.capitalize, twin):
        if unresolved.any():
            named = [
                has_value & (predicted.equals(spell(name)) | actual.equals(spell(name)))
                for name, has_value in given.items()
            ]
            rows = unresolved & np.any(named, axis=0)
            accept(rows, spell)
            unresolved = unresolved & ~rows
    only_scores = unresolved & ~predicted.present & (score is None or np.isnan(score))
    if only_scores.any() and not logits:
        sum_to_one = abs(np.nansum(list(scores.values()), axis=0) - 1) < 0.02
        only_scores &= ~actual.present | sum_to_one
    accept(only_scores, str)
    return dict(sorted(accepted.items())), has_several & (~unresolved | only_scores)
