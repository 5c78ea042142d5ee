"""Which columns hold the prediction and the outcome."""

from functools import partial
from itertools import permutations

from monitor.events.column_names import Fit, fit, words
from monitor.runners.files.reading.recognition.questions import Answer
from monitor.runners.files.reading.recognition.samples import (
    ColumnSample,
)
from monitor.runners.files.reading.recognition.score_order import BEYOND_CHANCE, higher_class
from monitor.runners.files.reading.recognition.search import Search


def find_classes(search: Search) -> None:
    for name, other in (("prediction", "actual"), ("actual", "prediction")):
        if not search.is_settled(name):
            named = _clearly_named(search, name, other)
            # Beside `y_true`, a `label` that differs from it may as well be the outcome.
            if not (name == "actual" and search.held[other] and search.either_way(name, *named)):
                search.take(name, named)
    if not search.is_settled("actual") and not _clearly_named(search, "actual", "prediction"):
        columns = search.either_way("actual")
        if all(map(partial(_cannot_be_prediction, search), columns)):
            search.take("actual", columns)
    if not search.is_settled("prediction") and not _clearly_named(search, "prediction", "actual"):
        columns = search.either_way("prediction")
        if search.held["actual"] and all(map(partial(_must_be_prediction, search), columns)):
            search.take("prediction", columns)
    _ask_for_classes(search)


def _clearly_named(search: Search, name: str, other: str) -> list[ColumnSample]:
    """The columns of classes whose names say that they are this field, and not the other."""
    counterparts = search.held[other] or search.named_like(other, Fit.POSSIBLE)
    counterparts = [column for column in counterparts if column.classes]

    def has_right_values(column: ColumnSample) -> bool:
        if fit(name, column.name) == Fit.USUAL:
            return bool(column.classes) or not (column.given or column.is_nested)
        stem = words(column.name).partition("_")[2]  # `intent`, for `predicted_intent`
        if any(column.shares_classes_with(c) for c in search.free() if words(c.name) == stem):
            return True
        if counterparts:
            return any(map(column.shares_classes_with, counterparts))
        return len(column.classes) == 2

    return list(filter(has_right_values, search.named_like(name, Fit.LIKELY)))


def _cannot_be_prediction(search: Search, column: ColumnSample) -> bool:
    scored = search.scored_files()
    predictions_are_elsewhere = scored and not any(file.has(column.name) for file in scored)
    return search.is_settled("prediction") or bool(predictions_are_elsewhere)


def _must_be_prediction(search: Search, column: ColumnSample) -> bool:
    """Whether no score could predict in a column's place, or the column follows the score."""
    if not search.scored_files() or len(column.classes) > 2:
        return True
    orders = (higher_class(s, column) for s in (*search.held["score"], *search.named_scores()))
    return any(o and o.share == 1 and o.deviations > BEYOND_CHANCE for o in orders)


def _ask_for_classes(search: Search) -> None:
    for name, other in (("prediction", "actual"), ("actual", "prediction")):
        if search.is_settled(name):
            continue
        named = [*_clearly_named(search, name, other), *search.either_way(name)]
        if name == "prediction" and search.scored_files():
            if named:
                search.ask(name, named, True, Answer({name: ""}, remark="none: use the score"))
        elif name == "actual" and search.models[0].outcomes.assume:
            if named:
                search.ask(name, named, True, Answer({name: ""}, remark="none"))
        elif columns := named or _with_fitting_classes(search, name, other):
            if name == "actual" or named or not search.unnamed_scores():
                search.ask(name, columns, True)
        elif name == "actual" or not search.unnamed_scores():
            search.ask(name, [], False, Answer({name: "COLUMN"}))


def _with_fitting_classes(search: Search, name: str, other: str) -> list[ColumnSample]:
    """The columns that could be the prediction or the outcome, to judge by their values."""
    free = [column for column in search.free() if column.classes]
    if search.held[other]:
        fitting = [c for c in free if any(map(c.shares_classes_with, search.held[other]))]
        return fitting or [column for column in free if fit(name, column.name)]
    if search.scored_files() or search.unnamed_scores():
        return [column for column in free if len(column.classes) == 2]
    return [a for a, b in permutations(free[:100], 2) if a.shares_classes_with(b)]
