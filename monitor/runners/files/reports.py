"""The reports on counted files: one for each version of each model."""

from dataclasses import replace
from typing import Any

import numpy as np

from monitor.core.errors import NotFoundError, quoted, suggestion
from monitor.counting.counts.cells import SLICE_BIT
from monitor.metrics.goals import Goals
from monitor.queries.snapshot import ModelSnapshot

# A segment's report leaves these to the whole's: they would be most of a large output.
_ONLY_OVERALL = ("activity", "calibration", "curve", "thresholds")
_MAX_CLASSES_IN_A_SEGMENT_MATRIX = 100


def narrowed(models: list[ModelSnapshot], version: str | None) -> list[ModelSnapshot]:
    """The models with only the version that was asked for, if one was."""
    if version is None:
        return models
    found = [m for m in models if version in m.live_versions]
    if not found:
        hint = suggestion(version, (name for m in models for name in m.live_versions if name))
        raise NotFoundError(f"there is no version {quoted(version)}: {hint}")
    return [replace(m, versions={version: m.versions[version]}) for m in found]


def without_empty_slices(model: ModelSnapshot) -> ModelSnapshot:
    """A model without the segment values that none of its counted predictions has."""
    counts = (version.lifetime.counts for version in model.versions.values())
    used = {code for own in counts for code in np.unique(own.keys >> SLICE_BIT).tolist()}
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
