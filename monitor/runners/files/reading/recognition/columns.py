"""Which column holds each field.

A column is taken only if its name and its values both fit a field, and no other column's do.
Anything less becomes a question. A column that has evalmon's own name for a field, or that the
user has named, is never questioned.
"""

from monitor.events.column_names import Fit, fit
from monitor.formats.checks import looks_like_data
from monitor.runners.files.reading.recognition.classes import find_classes
from monitor.runners.files.reading.recognition.ids import find_id
from monitor.runners.files.reading.recognition.questions import Answer
from monitor.runners.files.reading.recognition.scales import ask_for_scale
from monitor.runners.files.reading.recognition.scores import find_positive, find_scores
from monitor.runners.files.reading.recognition.search import Recognition, Search
from monitor.runners.files.reading.recognition.times import find_time


def recognise(search: Search) -> Recognition:
    """Go through the fields, from those that tell most about the others to the rest."""
    if any(looks_like_data(file.starts[0].names) for file in search.files):
        return search.found  # the error for a missing column says how to name them
    if any(file.has("model") and file["model"].is_nested for file in search.files):
        search.found.columns["model"] = [""]
    find_classes(search)
    find_scores(search)
    ask_for_scale(search)
    find_positive(search)
    for name in ("model", "version", "reviewer"):
        _find_text(search, name)
    find_id(search)
    find_time(search)
    return search.found


def _find_text(search: Search, name: str) -> None:
    """Recognise a field such as `version`, whose values say little."""
    if search.is_settled(name) or name in search.found.columns:
        return
    columns = [column for column in search.named_like(name, Fit.POSSIBLE) if column.given]
    is_clear = all(fit(name, column.name) >= Fit.LIKELY for column in columns)
    if is_clear and search.take(name, columns):
        return
    if columns := [column for column in columns if len(column.distinct) > 1]:
        search.ask(name, columns, name in search.needs, Answer({name: ""}, remark="none"))
