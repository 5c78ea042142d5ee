"""Guessing which column holds a field, from the names that other tools use.

A guess is only suggested in an error message. The column is never read until the user names it.
"""

import re
from collections.abc import Collection, Iterable

_USUAL = {
    "actual": r"y|y(true|test)|(true|actual|gold)(label|class)?s?|(ground)?truth|labels?|targets?"
    r"|class|outcome|observed|references?",
    "prediction": r"y(pred|hat)|pred(s|icted|ictions|iction|ict)?(label|class)?|output",
    "score": r"(y|pred|predicted|predict)?(scores?|prob|proba|probability)|confidence",
    "timestamp": r"ts|timestamp|(event|date)?time|date|createdat",
}


def likely_columns(field: str, names: Iterable[str]) -> list[str]:
    """Up to three of the columns, or paths, that may hold a field.

    >>> likely_columns("actual", ["text", "y_true", "y_pred"])
    ['y_true']
    """

    def fits(name: str) -> bool:
        word = re.sub(r"[\W_]", "", name[-100:].rpartition(".")[2].casefold())
        return bool(re.fullmatch(_USUAL[field], word))

    return list(filter(fits, names))[:3] if field in _USUAL else []


def likely_mapping(names: Collection[str]) -> str:
    """The end of a message: the config's `fields` that a record of these names may need.

    >>> likely_mapping(["y_true", "y_pred"])
    ', as in {prediction: y_pred, actual: y_true}'
    """
    fields = (field for field in ("prediction", "score", "actual") if field not in names)
    plain = [name for name in names if name.isidentifier() and len(name) < 60]
    pairs = [f"{field}: {found[0]}" for field in fields if (found := likely_columns(field, plain))]
    return f", as in {{{', '.join(pairs)}}}" if pairs else ""
