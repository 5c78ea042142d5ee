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
from monitor.events.fields.scores import sigmoid, softmax
from monitor.events.row_errors import RowErrors
from monitor.events.schema import SCORE_PREFIX
from monitor.events.table import Column, Records, Table, fold
from monitor.events.values import RowError
from monitor.events.vocabulary import MAX_CLASSES

_MAX_SCORES = 20_000_000


@dataclass(frozen=True)
class ClassScoreReader:
    """Reads one model's class scores. Columns that are `taken` hold something else."""

    classes: ClassReader
    fields: Mapping[str, str]
    taken: Collection[str]
    logits: bool
    multilabel: bool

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
        """From the scores as they are written."""
        if self.logits and self.multilabel:
            return {name: sigmoid(own) for name, own in scores.items()}
        return softmax(scores) if self.logits else scores

    def values(self, column: Column, field: str, errors: RowErrors) -> Floats:
        """One column of scores, validated and as they are written."""
        return (columns.logits if self.logits else columns.scores)(column, field, errors)

    def columns(self, table: Table) -> dict[str, list[str]]:
        """The `score_<class>` columns of each class, the best first."""
        taken = {fold(name) for name in self.taken}
        taken |= {fold(field) for field, column in self.fields.items() if not column}
        own = [(name.strip(), name) for name in sorted(table.names) if fold(name) not in taken]
        found: dict[str, list[str]] = {}
        for field, column in (*self.fields.items(), *own):
            if field.lower().startswith(SCORE_PREFIX) and table.has(column):
                # A header in capitals says nothing about the case of its class.
                capitals = field.isupper() and not self.classes.declared
                suffix = (field.lower() if capitals else field)[len(SCORE_PREFIX) :]
                if name := self.classes.find(suffix):
                    found.setdefault(name, []).append(column)
        return found

    def _of_columns(
        self, table: Table, predicted: Coded, actual: Coded, score: Floats | None, errors: RowErrors
    ) -> dict[str, Floats]:
        found = self.columns(table)
        # Records that each score classes of their own would fill a vast, empty grid.
        if len(found) > MAX_CLASSES or (
            isinstance(table, Records) and len(found) * len(table) > _MAX_SCORES
        ):
            reason = (
                f"{len(table):,} rows with scores for {len(found):,} classes are past the limit of "
                f"{MAX_CLASSES:,} classes or {_MAX_SCORES:,} scores in one batch"
            )
            errors.reject(errors.good, RowError("too_many_classes", reason))
            return {}
        # Any score of a multilabel row may be for a class that the row does not have.
        certain = self.classes.declared or self.multilabel
        if not certain and len(found) < 2:
            return {}
        own_errors = errors if certain else RowErrors(len(table))
        scores, given = {}, {}
        for name in filter(found.__contains__, self.classes.declared or sorted(found)):
            column, bad = table.exactly(found[name]), RowErrors(len(table))
            scores[name] = self.values(column, SCORE_PREFIX + name, bad)
            given[name] = ~(np.isnan(scores[name]) & bad.good)
            own_errors.absorb(slice(None), bad)
        if certain:
            return scores
        scores, used = _of_learned_classes(scores, given, predicted, actual, score, self.logits)
        errors.absorb(np.flatnonzero(used), own_errors[np.flatnonzero(used)])
        return scores

    def listed(self, column: Column, errors: RowErrors) -> dict[str, Column]:
        """Each class's raw scores, from a column of lists or mappings."""
        class_of = partial(self.classes, field="the scores' class")
        found = score_lists.by_class(column, self.classes.declared, class_of, errors)
        return {name: own for name, own in found.items() if name != IGNORED}

    def _with_listed(
        self, column: Column, scores: dict[str, Floats], errors: RowErrors
    ) -> dict[str, Floats]:
        """Add the class scores that rows hold together, in the column of `fields.scores`."""
        for name, own in self.listed(column, errors).items():
            own = self.values(own, SCORE_PREFIX + name, errors)
            scores[name] = np.where(np.isnan(own), scores.get(name, np.nan), own)
        return {n: scores[n] for n in self.classes.declared or sorted(scores) if n in scores}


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
    """With no declared classes: the `score_x` values that are classes' scores, and their rows.

    A stray `score_raw` must not become a class. So a row needs two or more, and one must be for
    its own prediction or actual. Failing that, they must be all that it has to predict by.
    """
    left = several = np.sum(list(given.values()), axis=0) > 1
    found: dict[str, Floats] = {}

    def accept(rows: np.ndarray, spell: Any) -> None:
        for name, own in scores.items() if rows.any() else ():
            found[spell(name)] = np.where(rows & given[name], own, found.get(spell(name), np.nan))

    for spell in (str, str.lower, str.upper, str.capitalize, twin):
        if left.any():
            named = [
                own & (predicted.equals(spell(name)) | actual.equals(spell(name)))
                for name, own in given.items()
            ]
            accept(rows := left & np.any(named, axis=0), spell)
            left = left & ~rows
    alone = left & ~predicted.present & (score is None or np.isnan(score))
    if alone.any() and not logits:
        alone &= ~actual.present | (abs(np.nansum(list(scores.values()), axis=0) - 1) < 0.02)
    accept(alone, str)
    return dict(sorted(found.items())), several & (~left | alone)
