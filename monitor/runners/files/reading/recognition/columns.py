"""Which column holds each field.

A column is taken only if its name and its values both fit a field, and no other column's do.
Anything less becomes a question. A column that has evalmon's own name for a field, or that the
user has named, is never questioned.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import permutations

import numpy as np

from monitor.config.sections.models import ModelConfig
from monitor.core.errors import quoted
from monitor.events.column_names import Fit, fit, names_outcome_time, words
from monitor.events.columns import as_list
from monitor.events.fields import paths
from monitor.events.fields.classes import default_positive
from monitor.events.fields.score_lists import SCORES
from monitor.events.schema import FIELDS, SCORE_PREFIX
from monitor.events.table import fold
from monitor.events.values import MAX_TEXT_BYTES
from monitor.runners.files.reading.recognition.questions import Answer, Question
from monitor.runners.files.reading.recognition.samples import (
    ENOUGH_ROWS,
    ColumnSample,
    FileSample,
    class_key,
)
from monitor.runners.files.reading.recognition.scores import class_in_name, higher_class

POSITIVE = "positive"
"""Among the things that a command needs: the positive class, wherever there are two classes."""
_MAX_ANSWERS = 8
_MEANINGS = {
    "prediction": "the model's prediction",
    "actual": "the true class",
    "score": "the model's score",
    "timestamp": "the time of each event",
    "id": "the id that joins an outcome to its prediction",
}
# Scores follow the predictions if this share of them are in order. Thresholds may vary a little.
_IN_ORDER = 0.95
# The outcomes show whose probability a score is only if it ranks them well, and far beyond chance.
_RANKS_OUTCOMES, _BEYOND_CHANCE = 0.6, 5


@dataclass
class Recognition:
    """What was made of the columns that nobody named."""

    columns: dict[str, list[str]] = field(default_factory=dict)
    """The column for each field that was recognised, or several if the files differ."""
    positive: str | None = None
    why_positive: str = ""
    questions: list[Question] = field(default_factory=list)


class Recogniser:
    """Goes through the fields, from those that tell most about the others to the rest."""

    def __init__(
        self, files: Sequence[FileSample], models: Sequence[ModelConfig], needs: Collection[str]
    ) -> None:
        """`needs` has the optional fields that are worth a question, and perhaps `POSITIVE`."""
        self._files, self._models, self._needs = files, models, needs
        self._readers = [model.reader(MAX_TEXT_BYTES) for model in models]
        self.found = Recognition()
        self.held = {name: self._given(name) for name in (*FIELDS, SCORES)}
        """The columns that hold each field, whether they were named or have been recognised."""
        self._named = {fold(name) for model in models for name in model.named_columns}

    def run(self) -> Recognition:
        """Recognise all that can be, and collect the questions."""
        if any(file.has("model") and file["model"].is_nested for file in self._files):
            self.found.columns["model"] = [""]
        self._classes()
        self._scores()
        self._positive()
        for name in ("model", "version", "reviewer"):
            self._text(name)
        self._ids()
        self._times()
        return self.found

    def _given(self, name: str) -> list[ColumnSample]:
        """The columns that hold a field under evalmon's name for it, or under the user's."""
        spellings = dict.fromkeys(n for reader in self._readers for n in reader.names_of(name))
        if name == SCORES:
            spellings.pop(SCORES, None)
        found = [file[n] for file in self._files for n in spellings if file.has(n)]
        return [column for column in found if self._is_mapped(name) or not column.is_nested]

    def _is_mapped(self, name: str) -> bool:
        return any(name in model.fields for model in self._models)

    def _is_settled(self, name: str) -> bool:
        """Whether a field has a column, or the user has said what it has."""
        return bool(self.held[name]) or self._is_mapped(name)

    def _is_off(self, name: str) -> bool:
        return any(model.fields.get(name) == "" for model in self._models)

    def free(self, files: Iterable[FileSample] | None = None) -> list[ColumnSample]:
        """The columns that have no meaning yet."""
        used = self._named | {fold(c.name) for held in self.held.values() for c in held}
        every = (column for file in files or self._files for column in file.columns)
        return [column for column in every if fold(column.name) not in used]

    def _named_like(self, name: str, least: Fit) -> list[ColumnSample]:
        return [column for column in self.free() if fit(name, column.name) >= least]

    def _take(self, name: str, columns: Sequence[ColumnSample]) -> bool:
        """Take columns for a field, unless there is none or one file has two."""
        if not columns or len({column.file for column in columns}) < len(columns):
            return False
        self.held[name] = [*self.held.get(name, ()), *columns]
        names = [*self.found.columns.get(name, ()), *(column.name for column in columns)]
        self.found.columns[name] = list(dict.fromkeys(names))
        return True

    def _ask(self, name: str, columns: Iterable[ColumnSample], blocks: bool, *more: Answer) -> None:
        by_name = {column.name: column for column in columns}
        best = sorted(by_name, key=lambda column: -fit(name, column))[:_MAX_ANSWERS]
        answers = [Answer({name: column}, remark=by_name[column].examples) for column in best]
        text = f"Which column is {_MEANINGS.get(name, f'the {name}')}?"
        self.found.questions.append(Question(text, [*answers, *more], blocks))

    # The prediction and the outcome

    def _classes(self) -> None:
        for name, other in (("prediction", "actual"), ("actual", "prediction")):
            if not self._is_settled(name):
                named = self._clearly_named(name, other)
                # Beside `y_true`, a `label` that differs from it may as well be the outcome.
                if not (name == "actual" and self.held[other] and self._either_way(name, *named)):
                    self._take(name, named)
        if not self._is_settled("actual") and not self._clearly_named("actual", "prediction"):
            columns = self._either_way("actual")
            if all(map(self._cannot_be_prediction, columns)):
                self._take("actual", columns)
        if not self._is_settled("prediction") and not self._clearly_named("prediction", "actual"):
            columns = self._either_way("prediction")
            if self.held["actual"] and all(map(self._must_be_prediction, columns)):
                self._take("prediction", columns)
        self._ask_for_classes()

    def _clearly_named(self, name: str, other: str) -> list[ColumnSample]:
        """The columns of classes whose names say that they are this field, and not the other."""
        counterparts = self.held[other] or self._named_like(other, Fit.POSSIBLE)
        counterparts = [column for column in counterparts if column.classes]

        def has_right_values(column: ColumnSample) -> bool:
            if fit(name, column.name) == Fit.USUAL:
                return bool(column.classes) or not (column.given or column.is_nested)
            if counterparts:
                return any(map(column.shares_classes_with, counterparts))
            return len(column.classes) == 2

        return list(filter(has_right_values, self._named_like(name, Fit.LIKELY)))

    def _either_way(self, name: str, *rivals: ColumnSample) -> list[ColumnSample]:
        """The columns such as `label`, or `intent` beside `predicted_intent`, that could be a field.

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

    def _scored_files(self) -> set[FileSample]:
        """The files that have a column that is a score, or is named like one."""
        scores = [*self.held["score"], *self.held[SCORES], *self._named_scores()]
        return {column.file for column in scores}

    def _cannot_be_prediction(self, column: ColumnSample) -> bool:
        scored = self._scored_files()
        predictions_are_elsewhere = scored and not any(file.has(column.name) for file in scored)
        return self._is_settled("prediction") or bool(predictions_are_elsewhere)

    def _must_be_prediction(self, column: ColumnSample) -> bool:
        """Whether no score could predict in a column's place, or the column follows the score."""
        if not self._scored_files() or len(column.classes) > 2:
            return True
        orders = (higher_class(s, column) for s in (*self.held["score"], *self._named_scores()))
        return any(o and o.share == 1 and o.deviations > _BEYOND_CHANCE for o in orders)

    def _ask_for_classes(self) -> None:
        for name, other in (("prediction", "actual"), ("actual", "prediction")):
            if self._is_settled(name):
                continue
            named = [*self._clearly_named(name, other), *self._either_way(name)]
            if name == "prediction" and self._scored_files():
                if named:
                    self._ask(name, named, True, Answer({name: ""}, remark="none: use the score"))
            elif name == "actual" and self._models[0].outcomes.assume:
                if named:
                    self._ask(name, named, True, Answer({name: ""}, remark="none"))
            elif columns := named or self._with_fitting_classes(name, other):
                if name == "actual" or named or not self._unnamed_scores():
                    self._ask(name, columns, True)
            elif name == "actual" or not self._unnamed_scores():
                self._ask(name, [], False, Answer({name: "COLUMN"}))

    def _with_fitting_classes(self, name: str, other: str) -> list[ColumnSample]:
        """The columns that could be the prediction or the outcome, to judge by their values."""
        free = [column for column in self.free() if column.classes]
        if self.held[other]:
            fitting = [c for c in free if any(map(c.shares_classes_with, self.held[other]))]
            return fitting or [column for column in free if fit(name, column.name)]
        if self._scored_files() or self._unnamed_scores():
            return [column for column in free if len(column.classes) == 2]
        return [a for a, b in permutations(free[:100], 2) if a.shares_classes_with(b)]

    # Scores, and the class that they are for

    def _is_score(self, column: ColumnSample) -> bool:
        if self._models[0].score_is == "logit":
            return bool(np.any(column.numbers % 1 > 0))
        return column.has_probabilities

    def _named_scores(self) -> list[ColumnSample]:
        return list(filter(self._is_score, self._named_like("score", Fit.LIKELY)))

    def _unnamed_scores(self) -> list[ColumnSample]:
        """The columns that could be the score, to judge by their values."""
        if self._is_settled("score"):
            return []
        named = self._named_like("score", Fit.USUAL)
        fractions = [column for column in named if np.any(column.numbers % 1 > 0)]
        return list(filter(self._is_score, self.free())) or fractions

    def class_names(self) -> list[str]:
        """The declared classes, or else those in the sampled rows."""
        columns = (*self.held["actual"], *self.held["prediction"])
        seen = {class_key(n): n for column in columns if column.classes for n in column.distinct}
        model = self._models[0]
        names = (model.aliases.get(n, n) for n in seen.values() if n not in model.ignore)
        return model.classes or list(dict.fromkeys(names))

    def _scores(self) -> None:
        if self._is_settled("score") or self._is_settled(SCORES) or self._class_scores():
            return
        named = self._named_scores()
        if not (predictions := self.held["prediction"]):
            if not self._take("score", named) and (columns := named or self._unnamed_scores()):
                undecided = not self._is_settled("prediction") and self._either_way("prediction")
                self._ask("score", columns, not undecided)
            return
        if len(self.class_names()) != 2 or self._models[0].multilabel:
            return  # one score cannot be the probability of each of many classes
        # The score is optional here, so it is taken only if the predictions show what it means.
        stated = "score_is" in self._models[0].model_fields_set
        if len(named) == 1 and (stated or self._scores_the_positive(named[0], predictions[0])):
            self._take("score", named)
        elif named:
            self._ask("score", [], False, *map(self._answer_for_score, named[:_MAX_ANSWERS]))

    def _scores_the_positive(self, score: ColumnSample, predictions: ColumnSample) -> bool:
        order = higher_class(score, predictions)
        if not order or order.share < _IN_ORDER or not np.any(score.numbers < 0.5):
            return False
        positive = self._known_positive()
        return positive is None or class_key(positive) == class_key(order.name)

    def _answer_for_score(self, score: ColumnSample) -> Answer:
        if not np.any(score.numbers < 0.5):
            remark = "if it is the probability of the predicted class"
            return Answer({"score": score.name}, {"score_is": "confidence"}, remark)
        order = higher_class(score, self.held["prediction"][0])
        options = {POSITIVE: order.name} if order and order.share >= _IN_ORDER else {}
        return Answer({"score": score.name}, options, score.examples)

    def _class_scores(self) -> bool:
        """Look for a score for each class: in one nested column, or in columns like `prob_cat`."""
        classes = self.class_names()
        keys = set(map(class_key, classes))
        for column in self._named_like("score", Fit.USUAL):
            value = paths.unpacked(next(filter(None, column.raw), None))
            if isinstance(value, dict) and len(keys & set(map(class_key, value))) > 1:
                return self._take(SCORES, [column])
            if isinstance(value, list) and column.is_nested and isinstance(value[0], float):
                if self._models[0].classes:
                    return self._take(SCORES, [column])
                text = f"In which order of the classes are the scores in {quoted(column.name)}?"
                answer = Answer({}, {"classes": ",".join(sorted(classes))}, "or another order")
                self.found.questions.append(Question(text, [answer], not self.held["prediction"]))
                return True
        by_class: dict[str, list[ColumnSample]] = {}
        for column in self._named_scores():
            if name := class_in_name(column.name, classes):
                by_class.setdefault(name, []).append(column)
        own_names = (fold(c.name).startswith(SCORE_PREFIX) for cs in by_class.values() for c in cs)
        mapped = (name.startswith(SCORE_PREFIX) for m in self._models for name in m.fields)
        if any(own_names) or any(mapped):
            return True
        if len(by_class) < max(2, len(classes)) or any(len(c) > 1 for c in by_class.values()):
            return sum(fold(c.name).startswith(SCORE_PREFIX) for c in self._named_scores()) > 1
        return all(self._take(SCORE_PREFIX + name, found) for name, found in by_class.items())

    def _known_positive(self) -> str | None:
        given = next(filter(None, (model.positive_class for model in self._models)), None)
        return given or default_positive(self.class_names())

    def _positive(self) -> None:
        """Find the class that the score is the probability of, if nobody has named it."""
        classes, scores = self.class_names(), self.held["score"]
        if any(model.positive or model.multilabel for model in self._models) or len(classes) != 2:
            return None
        is_ours = "score" in self.found.columns or POSITIVE in self._needs
        must_predict = not self.held["prediction"] and bool(scores or self._unnamed_scores())
        is_confidence = self._models[0].score_is == "confidence"
        usual, remarks = self._known_positive(), dict.fromkeys(classes, "")
        for score in scores[:1] if not is_confidence else ():
            by_prediction, by_outcome = (
                next(filter(None, (higher_class(score, c) for c in self.held[name])), None)
                for name in ("prediction", "actual")
            )
            named = class_in_name(score.name, classes)
            what = quoted(score.name)
            if by_outcome and by_outcome.deviations > _BEYOND_CHANCE:
                remarks[by_outcome.name] = f"{what} is higher where this is the true class"
            if not is_ours:
                continue
            if by_prediction and by_prediction.share >= _IN_ORDER and np.any(score.numbers < 0.5):
                return self._choose(by_prediction.name, f"{what} is higher where it is predicted")
            hinted = next((name for name, remark in remarks.items() if remark), None)
            expected = named or usual
            if expected and hinted and class_key(expected) != class_key(hinted):
                usual = None  # the outcomes contradict the name, or the custom that 1 is positive
            elif named:
                return self._choose(named, f"{what} is named for it")
            elif POSITIVE in self._needs and hinted and by_outcome and not self.held["prediction"]:
                if by_outcome.share >= _RANKS_OUTCOMES:
                    return self._choose(hinted, f"{what} is higher where it is the true class")
        if not usual and (must_predict or (scores and POSITIVE in self._needs)):
            answers = [Answer({}, {POSITIVE: name}, remark) for name, remark in remarks.items()]
            text = "Which class is the score the probability of?"
            if is_confidence:
                text = "Which class is the positive one, which the model is there to find?"
            self.found.questions.append(Question(text, answers, is_ours or not scores))
        return None

    def _choose(self, positive: str, why: str) -> None:
        if class_key(positive) != class_key(self._known_positive() or ""):
            self.found.positive, self.found.why_positive = positive, why

    # The id, the time and the rest

    def _lacking(self, name: str) -> list[FileSample]:
        """The files that have no column for a field."""
        having = {column.file for column in self.held[name]}
        return [] if self._is_off(name) else [file for file in self._files if file not in having]

    def _has_only_outcomes(self, file: FileSample) -> bool:
        predicting = self._scored_files() | {column.file for column in self.held["prediction"]}
        outcomes = {column.file for column in self.held["actual"]}
        return file not in predicting and (file in outcomes or not outcomes) and bool(predicting)

    def _ids(self) -> None:
        outcome_files = list(filter(self._has_only_outcomes, self._files))
        if outcome_files and len(self._files) > 1:
            return self._join_key(outcome_files)
        if not self._is_settled("id"):
            # An id is on one prediction and one outcome at most, though versions may share it.
            # Where there are reviewers, it is on a row for each, and under any name for an id.
            fit_needed, share = (Fit.LIKELY, 0) if self.held["reviewer"] else (Fit.USUAL, 0.3)
            usual = [c for c in self._named_like("id", fit_needed) if c.distinct_share >= share]
            is_needed = "id" in self._needs or bool(self.held["reviewer"])
            if not self._take("id", usual) and usual:
                self._ask("id", usual, is_needed, Answer({"id": ""}, remark="none"))
        return None

    def _join_key(self, outcome_files: Sequence[FileSample]) -> None:
        """Find the id by which the files of outcomes refer to the predictions."""
        if not (lacking := self._lacking("id")):
            # A table of outcomes often numbers its rows in `id`, and refers to `prediction_id`.
            references = [c for c in self.free(outcome_files) if words(c.name) == "prediction_id"]
            if references and not self._is_mapped("id"):
                self._ask("id", [*references, *self.held["id"]], True)
            return None
        reviewed = {column.file for column in self.held["reviewer"]}  # these repeat their ids
        unique = [c for c in self.free() if c.distinct_share > (0.1 if c.file in reviewed else 0.5)]
        unique = [column for column in unique if not column.has_probabilities]
        named = [column for column in unique if fit("id", column.name)]
        shared = [c for c in unique if all(file.has(c.name) for file in self._files)]
        shared = [column for column in shared if column in named or not column.has_times]
        if self.held["id"] and shared:
            return self._ask("id", shared, True)
        if shared and set(shared) <= set(named) and self._take("id", shared):
            return None
        candidates = [column for column in named if column.file in lacking]
        keys = [*self.held["id"], *candidates]
        one_each = len(candidates) == len(lacking) and not shared
        if not (one_each and _have_values_in_common(keys) and self._take("id", candidates)):
            columns = shared or candidates
            self._ask("id", columns, bool(columns), *[Answer({"id": "COLUMN"})] * (not columns))

    def _times(self) -> None:
        for file in self._lacking("timestamp"):
            is_of_outcomes = self._has_only_outcomes(file)
            # An earlier file may have settled what a column of this name means.
            taken = [file[n] for n in self.found.columns.get("timestamp", ()) if file.has(n)]
            columns = [c for c in self.free([file]) if self._may_be_time(c, is_of_outcomes)]
            usual = [c for c in columns if fit("timestamp", c.name) == Fit.USUAL]
            if is_of_outcomes:
                usual = [column for column in columns if names_outcome_time(column.name)]
            columns = taken or usual or columns
            if len(columns) == 1 and _is_time_of_events(columns[0], is_of_outcomes):
                self._take("timestamp", columns)
            elif columns:
                self._ask_for_time(columns)

    def _may_be_time(self, column: ColumnSample, is_of_outcomes: bool) -> bool:
        if names_outcome_time(column.name) and not is_of_outcomes:
            return False
        is_named = bool(fit("timestamp", column.name))
        if not is_named and "timestamp" not in self._needs:
            return False
        if not is_named and not np.isnan(column.numbers).all():
            return False  # a large number may be an id, or anything else
        return column.has_times or bool(column.time_formats)

    def _ask_for_time(self, columns: Sequence[ColumnSample]) -> None:
        answers = [
            Answer({"timestamp": column.name}, options, column.examples)
            for column in columns[:_MAX_ANSWERS]
            for options in ([{"timestamp_format": p} for p in column.time_formats] or [{}])
        ]
        none = Answer({"timestamp": ""}, remark="none")
        self._ask("timestamp", [], "timestamp" in self._needs, *answers, none)

    def _text(self, name: str) -> None:
        """Recognise a field such as `version`, whose values say little."""
        if self._is_settled(name) or name in self.found.columns:
            return
        columns = [column for column in self._named_like(name, Fit.POSSIBLE) if column.given]
        is_clear = all(fit(name, column.name) >= Fit.LIKELY for column in columns)
        if not (is_clear and self._take(name, columns)):
            if columns := [column for column in columns if len(column.distinct) > 1]:
                self._ask(name, columns, name in self._needs, Answer({name: ""}, remark="none"))


def _is_time_of_events(column: ColumnSample, is_of_outcomes: bool) -> bool:
    """Whether a file's only column of times is when its rows happened, and not, say, a birthday."""
    if not column.has_times:
        return False
    if fit("timestamp", column.name) >= Fit.LIKELY:
        return True
    if is_of_outcomes and names_outcome_time(column.name):
        return True
    # A log is written in order of time, so a row's place goes with its time.
    times = column.times
    if len(times) < ENOUGH_ROWS or times.min() == times.max():
        return False
    ranks = np.sort(times).searchsorted(times)
    return bool(abs(np.corrcoef(ranks, np.arange(len(times)))[0, 1]) > 0.9)


def _have_values_in_common(columns: Sequence[ColumnSample]) -> bool:
    """Whether each column has some of the first one's values, in the first rows of its files."""
    first, *others = (
        {str(v) for table in c.file.starts for v in as_list(table.column(c.name))} - {"None"}
        for c in columns
    )
    return all(not first.isdisjoint(values) for values in others)
