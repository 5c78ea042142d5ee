"""Examples of wrong pairs, by name."""

from collections.abc import Iterable, Mapping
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
    """The newest wrong pairs that the model keeps, of one version or of all the live ones.

    Each further argument narrows them. No more are kept for a slice than for the whole stream.
    """
    if not model.config.examples:
        raise InputError(f"model {quoted(model.name)} keeps no examples: set `examples: 50` in it")
    codes = {**model.classes.by_name, **model.undeclared}
    actual_code, predicted_code = (
        None if name is None else codes[one_of(name, codes, "class")]
        for name in (actual, predicted)
    )
    slice_code = model.choose_slice(segment, value)
    found: list[tuple[Example, str]] = []
    for name in model.live_versions if version is None else [model.choose_version(version)]:
        kept: Mapping[int, tuple[Example, ...]] = model.versions[name].aggregates[EXAMPLES]
        for cell in kept.values():
            if actual_code in (None, cell[0].actual) and predicted_code in (
                None,
                cell[0].predicted,
            ):
                found += [(pair, name) for pair in cell if slice_code in (OVERALL, *pair.slices)]
    found.sort(key=lambda entry: (entry[0].time, entry[0].sequence), reverse=True)
    return as_json(model, found[:MAX_EXAMPLES])


def as_json(model: ModelSnapshot, found: Iterable[tuple[Example, str]]) -> list[dict[str, Any]]:
    """Examples, each given with its version's name, as plain data with names in place of codes."""
    classes = {code: name for name, code in {**model.classes.by_name, **model.undeclared}.items()}
    slices = {code: name for name, code in model.slice_codes.items()}
    return [
        {
            "id": example.id,
            "timestamp": iso(example.time),
            "version": version,
            "actual": classes[example.actual],
            "prediction": classes[example.predicted],
            "score": example.score,
            "segments": dict(slices[code] for code in example.slices if code in slices),
        }
        | ({"assumed": True} if example.assumed else {})
        for example, version in found
    ]
