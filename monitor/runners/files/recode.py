"""Counts from separate readings of files, in one set of codes for classes and slices."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from monitor.counting.counts.cells import Counts, Ints
from monitor.counting.counts.rekey import reclassed, resliced
from monitor.events.vocabulary import FIRST_CLASS, OVERALL
from monitor.metrics.window_stats import Classes
from monitor.runners.files.versions import FileVersion


class SharedCodes:
    """One code for each class and segment value of some versions.

    Only the segments of the first version are taken.
    """

    def __init__(self, *versions: FileVersion) -> None:
        class_lists = [version.template.classes for version in versions]
        names = tuple(dict.fromkeys(name for classes in class_lists for name in classes.names))
        positive = next((classes.positive for classes in class_lists if classes.positive), None)
        *codes, spare = range(FIRST_CLASS, FIRST_CLASS + len(names) + 1)
        classes = Classes(names, tuple(codes), positive, spare if class_lists[0].label_set else 0)
        self.template = replace(versions[0].template, classes=classes)
        self.slices: dict[str, dict[str, int]] = {name: {} for name in versions[0].model.slices}
        values = {
            (segment, value)
            for version in versions
            for segment in self.slices
            for value in version.model.slices.get(segment, ())
        }
        for code, (segment, value) in enumerate(sorted(values), OVERALL + 1):
            self.slices[segment][value] = code

    def recoded(self, version: FileVersion, parts: Sequence[Counts]) -> list[Counts]:
        """One version's counts in these codes."""
        original, shared = version.template.classes, self.template.classes
        class_codes = np.arange(max(FIRST_CLASS, original.label_set, *original.codes) + 1)
        class_codes[original.label_set] = shared.label_set
        class_codes[list(original.codes)] = [
            shared.codes[shared.names.index(n)] for n in original.names
        ]
        slice_codes = self.slice_codes(version)
        return [reclassed(resliced(part, slice_codes), class_codes) for part in parts]

    def slice_codes(self, version: FileVersion) -> Ints:
        """For each of one version's slice codes, the shared one, or -1 if there is none."""
        moves = {OVERALL: OVERALL} | {
            code: values[value]
            for segment, values in self.slices.items()
            for value, code in version.model.slices.get(segment, {}).items()
        }
        slice_codes = np.full(max(moves) + 1, -1)
        slice_codes[list(moves)] = list(moves.values())
        return slice_codes
