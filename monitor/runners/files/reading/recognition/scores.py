"""Which columns hold scores, and which class a score is the probability of."""

from functools import partial

import numpy as np

from monitor.core.errors import quoted
from monitor.events.column_names import Fit
from monitor.events.fields import paths
from monitor.events.fields.classes import default_positive
from monitor.events.fields.score_lists import SCORES
from monitor.events.fields.scores import is_confidence
from monitor.events.schema import SCORE_PREFIX
from monitor.events.table import fold
from monitor.runners.files.reading.recognition.questions import Answer, Question
from monitor.runners.files.reading.recognition.samples import (
    ColumnSample,
    class_key,
)
from monitor.runners.files.reading.recognition.score_order import (
    BEYOND_CHANCE,
    class_in_name,
    higher_class,
)
from monitor.runners.files.reading.recognition.search import MAX_ANSWERS, POSITIVE, Search

# Scores follow the predictions if this share of them are in order. Thresholds may vary a little.
_IN_ORDER = 0.95
# The outcomes show whose probability a score is only if it ranks them at least this well.
_RANKS_OUTCOMES = 0.6


def find_scores(search: Search) -> None:
    if search.is_settled("score"):
        return
    search.has_class_scores = search.is_settled(SCORES) or _class_scores(search)
    if search.has_class_scores:
        return
    named = search.named_scores()
    if not (predictions := search.held["prediction"]):
        if not search.take("score", named) and (columns := named or search.unnamed_scores()):
            undecided = not search.is_settled("prediction") and search.either_way("prediction")
            search.ask("score", columns, not undecided)
        return
    if len(search.class_names()) != 2 or search.models[0].multilabel:
        return  # one score cannot be the probability of each of many classes
    # The score is optional here, so it is taken only if the predictions show what it means.
    stated = "score_is" in search.models[0].model_fields_set
    if len(named) == 1 and (stated or _scores_the_positive(search, named[0], predictions[0])):
        search.take("score", named)
    elif named:
        search.ask(
            "score", [], False, *map(partial(_answer_for_score, search), named[:MAX_ANSWERS])
        )


def _scores_the_positive(search: Search, score: ColumnSample, predictions: ColumnSample) -> bool:
    order = higher_class(score, predictions)
    if not order or order.share < _IN_ORDER or not np.any(score.numbers < 0.5):
        return False
    positive = _known_positive(search)
    return positive is None or class_key(positive) == class_key(order.name)


def _answer_for_score(search: Search, score: ColumnSample) -> Answer:
    if not np.any(score.numbers < 0.5):
        remark = "if it is the probability of the predicted class"
        return Answer({"score": score.name}, {"score_is": "confidence"}, remark)
    order = higher_class(score, search.held["prediction"][0])
    options = {POSITIVE: order.name} if order and order.share >= _IN_ORDER else {}
    return Answer({"score": score.name}, options, score.examples)


def _class_scores(search: Search) -> bool:
    """Look for a score for each class: in one nested column, or in columns like `prob_cat`."""
    classes = search.class_names()
    keys = set(map(class_key, classes))
    for column in search.named_like("score", Fit.USUAL):
        value = paths.unpacked(next(filter(None, column.raw), None))
        if isinstance(value, dict) and len(keys & set(map(class_key, value))) > 1:
            return search.take(SCORES, [column])
        if isinstance(value, list) and column.is_nested and isinstance(value[0], float):
            if search.models[0].classes:
                return search.take(SCORES, [column])
            text = f"In which order of the classes are the scores in {quoted(column.name)}?"
            answer = Answer({}, {"classes": ",".join(sorted(classes))}, "or another order")
            search.found.questions.append(Question(text, [answer], not search.held["prediction"]))
            return True
    by_class: dict[str, list[ColumnSample]] = {}
    aliases = search.models[0].aliases
    for column in search.named_scores():
        if name := class_in_name(column.name, [*classes, *aliases]):
            name = aliases.get(name, name)
            by_class.setdefault(name, []).append(column)
    own_names = (fold(c.name).startswith(SCORE_PREFIX) for cs in by_class.values() for c in cs)
    mapped = (name.startswith(SCORE_PREFIX) for m in search.models for name in m.fields)
    is_lone = len(by_class) == 1 and len(classes) == 2 and not search.models[0].multilabel
    if (any(own_names) and not is_lone) or any(mapped):
        return True
    if len(by_class) < max(2, len(classes)) or any(len(c) > 1 for c in by_class.values()):
        return sum(fold(c.name).startswith(SCORE_PREFIX) for c in search.named_scores()) > 1
    return all(search.take(SCORE_PREFIX + name, found) for name, found in by_class.items())


def _known_positive(search: Search) -> str | None:
    given = next(filter(None, (model.positive_class for model in search.models)), None)
    return given or default_positive(search.class_names())


def find_positive(search: Search) -> None:
    """Find the class that the score is the probability of, if nobody has named it."""
    classes, scores = search.class_names(), search.held["score"]
    if any(model.multilabel for model in search.models) or len(classes) != 2:
        return None
    if any(model.positive for model in search.models):
        return _check_positive(search)
    is_ours = "score" in search.found.columns or POSITIVE in search.needs
    must_predict = not search.held["prediction"] and bool(scores or search.unnamed_scores())
    of_prediction = is_confidence(search.models[0].score_is)
    usual, remarks = _known_positive(search), dict.fromkeys(classes, "")
    for score in scores[:1] if not of_prediction else ():
        by_prediction, by_outcome = (
            next(filter(None, (higher_class(score, c) for c in search.held[name])), None)
            for name in ("prediction", "actual")
        )
        named = class_in_name(score.name, classes)
        what = quoted(score.name)
        if by_outcome and by_outcome.deviations > BEYOND_CHANCE:
            remarks[by_outcome.name] = f"{what} is higher where this is the true class"
        if not is_ours:
            continue
        if by_prediction and by_prediction.share >= _IN_ORDER and np.any(score.numbers < 0.5):
            return _choose(search, by_prediction.name, f"{what} is higher where it is predicted")
        hinted = next((name for name, remark in remarks.items() if remark), None)
        expected = named or usual
        if expected and hinted and class_key(expected) != class_key(hinted):
            usual = None  # the outcomes contradict the name, or the custom that 1 is positive
        elif named:
            return _choose(search, named, f"{what} is named for it")
        elif POSITIVE in search.needs and hinted and not search.held["prediction"]:
            is_strong = by_outcome and by_outcome.share >= _RANKS_OUTCOMES
            if is_strong:
                return _choose(search, hinted, f"{what} is higher where it is the true class")
    if not usual and (must_predict or (scores and POSITIVE in search.needs)):
        answers = [Answer({}, {POSITIVE: name}, remark) for name, remark in remarks.items()]
        text = "Which class is the score the probability of?"
        if of_prediction:
            text = "Which class is the positive one, which the model is there to find?"
        search.found.questions.append(Question(text, answers, is_ours or not scores))
    return None


def _check_positive(search: Search) -> None:
    """Question a recognised score whose name says that it is for the other class."""
    for name in search.found.columns.get("score", ()):
        named = class_in_name(name, search.class_names())
        if named and class_key(named) != class_key(_known_positive(search) or ""):
            text = f"{quoted(name)} is named for a class that is not the positive one. Which is?"
            search.found.questions.append(Question(text, [Answer({}, {POSITIVE: named})]))


def _choose(search: Search, positive: str, why: str) -> None:
    if class_key(positive) != class_key(_known_positive(search) or ""):
        search.found.positive, search.found.why_positive = positive, why
