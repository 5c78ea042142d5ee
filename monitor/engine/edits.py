"""What an edit of the config does to a model's stored counts. Each such edit can be undone."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from monitor.config.types import duration_text
from monitor.core.errors import quoted
from monitor.engine.aggregators import AggregatorSpec
from monitor.engine.records import ModelRecord
from monitor.queries.snapshot import COHORTS, HISTORY, LIFETIME


class Edit(NamedTuple):
    """What happens to each of a model's aggregators. They are given by name."""

    leaving: list[str]
    """Those that are set aside, because they have left the config or changed their shape."""
    renamed: dict[str, str]
    """For each that goes on counting under a new name, its old name."""
    returning: dict[str, str]
    """For each that comes back, its key among those set aside."""
    new: list[str]
    """Those that start afresh."""


def plan(record: ModelRecord, specs: Mapping[str, AggregatorSpec]) -> Edit:
    """The edit that turns the aggregators that a model has into those that a config wants."""
    held = record.aggregators
    leaving = [name for name in held if name not in specs or specs[name].shape != held[name].shape]
    edit = Edit(leaving, {}, {}, [])
    for name in (name for name in specs if name not in held or name in list(leaving)):
        shape = specs[name].shape
        same = [
            key
            for key, aside in record.set_aside.items()
            if (aside.name, aside.record.shape) == (name, shape)
        ]
        if same:
            edit.returning[name] = same[-1]
        else:
            edit.new.append(name)
    for name in list(edit.new):
        if same_shape := [old for old in leaving if held[old].shape == specs[name].shape]:
            edit.renamed[name] = same_shape[0]
            leaving.remove(same_shape[0])
            edit.new.remove(name)
    return edit


def in_words(edit: Edit, record: ModelRecord, specs: Mapping[str, AggregatorSpec]) -> Iterator[str]:
    """A sentence for each change in a planned edit, if the model has counted anything."""
    if not record.next_sequences:
        return
    held = record.aggregators
    for name in edit.leaving:
        if not (reach := held[name].reach):
            yield f"The {name} are deleted."
            continue
        until = f" They age out over {duration_text(reach)}." if math.isfinite(reach) else ""
        yield (
            f"The counts of {_named(name)} are set aside, and take no new predictions. The old "
            f"config brings them back.{until}"
        )
    for name, old in edit.renamed.items():
        yield f"The counts of {_named(old)} go on as those of {_named(name)}."
    for name in edit.returning:
        yield f"The counts of {_named(name)} come back, with all that they had when set aside."
    for name in (name for name in edit.new if name not in (LIFETIME, COHORTS)):
        can_fill = specs[name].shape.endswith("prediction_time") and HISTORY in held.keys() & specs
        start = "from history if that is fine enough, or else empty" if can_fill else "empty"
        yield f"The counts of {_named(name)} start {start}."
    if HISTORY in held.keys() & specs and specs[HISTORY].reach < held[HISTORY].reach < math.inf:
        yield (
            f"History shows only the last {duration_text(specs[HISTORY].reach)}. What it has now "
            "ages out under the old `keep`, which brings it back."
        )


def _named(name: str) -> str:
    kind, _, given_name = name.partition(" ")
    return f"{kind} {quoted(given_name)}" if given_name else kind
