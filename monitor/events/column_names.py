"""What other tools call evalmon's fields.

A name is only half of the evidence that a column holds a field. The other half is its values, which
`runners/files/reading/recognition` weighs.
"""

import re
from collections.abc import Collection
from enum import IntEnum
from functools import lru_cache


class Fit(IntEnum):
    """How strongly a column's name suggests a field."""

    NONE = 0
    POSSIBLE = 1
    """The name is used for other things too: `label` may be a prediction or an outcome."""
    LIKELY = 2
    """The name has the field's word among others, as `predicted_intent` has."""
    USUAL = 3
    """The name means this field and nothing else, as `y_pred` does."""


_CLASS = r"(_?(label|class|category|value)s?)?"
_PREDICTED = r"(pred|preds|predict|predicted|predictions?)"
_EITHER = r"labels?|class|class_name|category|outcome|result"
_SCORE = r"(scores?|probs?|probas?|probability|probabilities|conf|confidence)"
_TIME = r"(at|on|ts|time|date|datetime|timestamp)(_(utc|s|ms|us|ns))?"
_CASE = "request|req|prediction|pred|inference|event|case|record|example|sample|transaction|txn|tx"

# For each field, the patterns of its usual, likely and possible names, as `words` spells them.
_NAMES = {
    "prediction": (
        rf"(y_?|model_)?({_PREDICTED}|hat){_CLASS}|(model_)?output{_CLASS}|model_(label|class)",
        rf"{_PREDICTED}_\w+|\w+_{_PREDICTED}",
        _EITHER,
    ),
    "actual": (
        rf"y|y_?(true|test)|(actuals?|gold|(ground_?)?truth|gt){_CLASS}"
        r"|(true|correct|human)_?(label|class)s?",
        rf"(actual|true|gold)_\w+|\w+_(actual|truth)|(targets?|observed|references?){_CLASS}",
        _EITHER,
    ),
    "score": (
        rf"((y|model|{_PREDICTED})_?)?{_SCORE}|p",
        rf"(\w+_)?{_SCORE}(_\w+)?|p_\w+|(y_?)?({_PREDICTED}|hat)",
        "",
    ),
    "timestamp": (
        rf"(predicted|prediction|pred|scored|inference|event|request)_?{_TIME}|timestamp",
        rf"((created|logged|log|received|recorded|inserted)_?)?{_TIME}|date_time|time_stamp|day",
        rf"\w+_{_TIME}|(time|date|timestamp)_\w+",
    ),
    "id": (
        rf"({_CASE})_?(id|uuid)|uuid|guid",
        r"(\w+_)?(id|uuid)",
        r"(\w+_)?(key|no|number|ref)",
    ),
    "version": (r"model_?(version|ver)", "", ""),
    "reviewer": (
        r"(reviewer|annotator|label+er|rater|grader)(_?(id|name))?|(review|label+|annotat)ed_?by",
        "",
        r"(worker|moderator|coder)(_?(id|name))?|label_source",
    ),
    "model": ("", "", r"model_(name|id)"),
}
# With one of these words, a name such as `prediction_correct` is about a class, and is not one.
_ABOUT_A_CLASS = re.compile(
    r"(^|_)(correct|right|wrong|ok|error|match|valid|positive|negative|id|version|type|source"
    r"|count|rank|status|has|prev|previous|last|old|baseline|shadow)(_|$)"
)
_OUTCOME_TIME = re.compile(
    rf"(label+ed|label|outcome|actual|reviewed|review|resolved|feedback|reported)_?{_TIME}"
)


def words(name: str) -> str:
    """A name in lower case, with one underscore between its words.

    >>> words("Predicted Label"), words("modelVersion"), words("@timestamp")
    ('predicted_label', 'model_version', 'timestamp')
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[-100:])
    return "_".join(re.findall(r"[^\W_]+", spaced.casefold()))


@lru_cache(4096)
def fit(field: str, name: str) -> Fit:
    """How strongly the name of a column, or a path into one, suggests a field.

    >>> fit("actual", "y_true").name, fit("actual", "response.0.label").name
    ('USUAL', 'POSSIBLE')
    >>> fit("prediction", "prediction.label").name, fit("prediction", "prediction_correct").name
    ('USUAL', 'NONE')
    """
    steps = [step for step in name.split(".") if not step.isdigit()]
    spellings = {words(".".join(steps[-count:])) for count in (1, 2)} - {""}
    strengths = Fit.USUAL, Fit.LIKELY, Fit.POSSIBLE
    for strength, pattern in zip(strengths, _NAMES.get(field, ()), strict=False):
        matches = [spelling for spelling in spellings if re.fullmatch(pattern, spelling)]
        if strength == Fit.LIKELY and field in ("prediction", "actual"):
            matches = [spelling for spelling in matches if not _ABOUT_A_CLASS.search(spelling)]
        if matches:
            return strength
    return Fit.NONE


def names_outcome_time(name: str) -> bool:
    """Whether a name, such as `labeled_at`, says that it is the time of an outcome."""
    return bool(_OUTCOME_TIME.fullmatch(words(name.rpartition(".")[2])))


def example_mapping(names: Collection[str]) -> str:
    """The end of a message: the config's `fields` that a record with these names may need.

    >>> example_mapping(["y_true", "y_pred"])
    ', as in {prediction: y_pred, actual: y_true}'
    """
    plain = [name for name in names if name.isidentifier() and len(name) < 60]
    pairs = []
    for field in ("prediction", "score", "actual"):
        usual = [name for name in plain if fit(field, name) == Fit.USUAL]
        if field not in names and len(usual) == 1:
            pairs.append(f"{field}: {usual[0]}")
    return f", as in {{{', '.join(pairs)}}}" if pairs else ""
