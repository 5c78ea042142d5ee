"""The reports on counted files: one for each version of each model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from monitor.core.errors import InputError, NotFoundError, quoted, suggestion
from monitor.counting.counts.cells import SLICE_BIT
from monitor.metrics.goals import Goals
from monitor.queries.snapshot import ModelSnapshot
from monitor.runners.files.examples import WrongPairs
from monitor.runners.files.reading.observers import Observer, TimeRange
from monitor.runners.files.reading.options import ReportOptions
from monitor.runners.files.reading.read import Reading, read
from monitor.runners.files.reading.scores import ScoreKeeper
from monitor.runners.files.reading.source import Source

# Only the overall report has these keys. In every segment's, they would be most of the output.
_ONLY_OVERALL = ("activity", "calibration", "curve", "thresholds")
_MAX_CLASSES_IN_A_SEGMENT_MATRIX = 100


def report(
    source: Source,
    options: ReportOptions,
    goals: Goals,
    time_range: TimeRange | None = None,
    examples: int | None = None,
    exact_segments: bool = True,
) -> list[dict[str, Any]]:
    """The report on each version of each model, as JSON.

    `examples` is how many wrong pairs to list for each cell. Without `exact_segments`, the ranking
    metrics of segments come from binned scores, which takes less time and memory.
    """
    wrong_pairs = WrongPairs(examples) if examples else None
    models = read_for_report(source, options, time_range, wrong_pairs, exact_segments).models
    results, by_name = reports(models, goals), {model.name: model for model in models}
    for result in results:
        if time_range:
            result |= time_range.to_dict()
        if wrong_pairs:
            result["examples"] = wrong_pairs.of(by_name[result["model"]], result["version"])
    return results


def read_for_report(
    source: Source,
    options: ReportOptions,
    time_range: TimeRange | None,
    wrong_pairs: WrongPairs | None,
    exact_segments: bool,
    observers: Sequence[Observer] = (),
) -> Reading:
    """Count a source. The models have exact scores, and only what the options ask about."""
    if wrong_pairs and any(config.multilabel for config in options.base.all_settings):
        raise InputError("--show lists the pairs in a matrix's cells, and multilabel has no matrix")
    scores = ScoreKeeper(exact_segments)
    observers = [*filter(None, [wrong_pairs]), scores, *observers]
    counts, models = read(source, options, observers, time_range)
    models = _narrowed(list(map(scores.attached_to, models)), options.version)
    return Reading(counts, list(map(_without_empty_slices, models)) if time_range else models)


def _narrowed(models: list[ModelSnapshot], version: str | None) -> list[ModelSnapshot]:
    """The models with only the version that was asked for, if one was."""
    if version is None:
        return models
    found = [model for model in models if version in model.live_versions]
    if not found:
        hint = suggestion(
            version, (name for model in models for name in model.live_versions if name)
        )
        raise NotFoundError(f"there is no version {quoted(version)}: {hint}")
    return [replace(model, versions={version: model.versions[version]}) for model in found]


def _without_empty_slices(model: ModelSnapshot) -> ModelSnapshot:
    """A model without the segment values that none of its counted predictions has."""
    counts = (version.lifetime.counts for version in model.versions.values())
    used = {code for lifetime in counts for code in np.unique(lifetime.keys >> SLICE_BIT).tolist()}
    slices = {
        segment: {value: code for value, code in codes.items() if code in used}
        for segment, codes in model.slices.items()
    }
    return replace(model, slices=slices)


def reports(models: list[ModelSnapshot], goals: Goals) -> list[dict[str, Any]]:
    """Each version's report, with those of its segments' values under `segments`."""
    return [_report(m, version, goals) for m in models for version in sorted(m.live_versions)]


def _report(model: ModelSnapshot, version: str, goals: Goals) -> dict[str, Any]:
    def of(segment: str, value: str) -> dict[str, Any]:
        whole = model.report(None, version, segment, value, goals)
        if len(whole["classes"]) > _MAX_CLASSES_IN_A_SEGMENT_MATRIX:
            del whole["matrix"], whole["adjusted_matrix"]
        return {key: figure for key, figure in whole.items() if key not in _ONLY_OVERALL}

    result = model.report(None, version, goals=goals)
    if model.slices:
        result["segments"] = {
            segment: {value: of(segment, value) for value in sorted(codes)}
            for segment, codes in model.slices.items()
        }
    return result
