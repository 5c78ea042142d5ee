"""Examples of wrong pairs, by name."""

from collections.abc import Mapping
from typing import Any

from monitor.core.errors import InputError, one_of, quoted
from monitor.counting.aggregators.examples import Example
from monitor.events.values import iso
from monitor.events.vocabulary import OVERALL
from monitor.queries.snapshot import EXAMPLES, ModelSnapshot

MAX_EXAMPLES = 1000


def examples(
    model: ModelSnapshot,
    actual: str | None = None,
    predicted: str | None = None,
    version: str | None = None,
    segment: str | None = None,
    value: object = None,
) -> list[dict[str, Any]]:
    """The newest that are kept, of one version or all. Those of a slice are picked from them."""
    if not model.config.examples:
        raise InputError(f"model {quoted(model.name)} keeps no examples: set `examples: 50` in it")
    codes = {**model.classes.by_name, **model.undeclared}
    wanted = [
        None if own is None else codes[one_of(own, codes, "class")] for own in (actual, predicted)
    ]
    code = model.choose_slice(segment, value)
    found: list[tuple[Example, str]] = []
    for name in model.live_versions if version is None else [model.choose_version(version)]:
        kept: Mapping[int, tuple[Example, ...]] = model.versions[name].aggregates[EXAMPLES]
        for cell in kept.values():
            if wanted[0] in (None, cell[0].actual) and wanted[1] in (None, cell[0].predicted):
                found += [(own, name) for own in cell if code in (OVERALL, *own.slices)]
    classes = {number: name for name, number in codes.items()}
    slices = {number: name for name, number in model.slice_codes.items()}
    return [
        {
            "id": own.id,
            "timestamp": iso(own.time),
            "version": name,
            "actual": classes[own.actual],
            "prediction": classes[own.predicted],
            "score": own.score,
            "segments": dict(slices[number] for number in own.slices if number in slices),
        }
        | ({"assumed": True} if own.assumed else {})
        for own, name in sorted(found, key=lambda pair: pair[0][:2], reverse=True)[:MAX_EXAMPLES]
    ]
