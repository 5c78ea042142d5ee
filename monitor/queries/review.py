"""The cases that await review, by name."""

import math
from typing import Any

from monitor.core.errors import InputError, quoted
from monitor.events.values import iso
from monitor.queries.snapshot import ModelSnapshot


def cases(model: ModelSnapshot, limit: int | None = None) -> list[dict[str, Any]]:
    """The drawn cases that have no outcome, in a random order that is the same each time."""
    if not model.reviews:
        remedy = "set `review: {per_day: 300}` in it"
        raise InputError(f"model {quoted(model.name)} draws no cases for review: {remedy}")
    if limit is not None and limit < 1:
        raise InputError(f"limit must be at least 1, not {limit}")
    if not (waiting := model.reviews.waiting()):
        return []
    rows = waiting.take(slice(limit))
    classes = {code: name for name, code in {**model.classes.by_name, **model.undeclared}.items()}
    slices = {code: name for name, code in model.slice_codes.items()}
    versions = {version.code: name for name, version in model.versions.items()}
    scores = rows.optional["score"].tolist() if "score" in rows.optional else [math.nan] * len(rows)
    columns = rows.optional["id"], rows.time, rows.version, rows.predicted, rows.slices
    return [
        {
            "id": id_,
            "timestamp": iso(time),
            "version": versions[version],
            "prediction": classes[predicted],
            "score": None if math.isnan(score) else score,
            "segments": dict(slices[code] for code in codes if code in slices),
        }
        for score, id_, time, version, predicted, codes in zip(
            scores, *(column.tolist() for column in columns), strict=True
        )
    ]
