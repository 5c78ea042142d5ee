"""Snapshots over time as an OpenMetrics file, which `promtool` turns into Prometheus blocks."""

from array import array
from collections import defaultdict
from collections.abc import Iterator

from monitor.export import names
from monitor.export.names import Family
from monitor.export.series import Labels, series_of
from monitor.export.text import braces, heading
from monitor.snapshot import Snapshot


class Backfill:
    """Collects samples. The format wants each series in one piece, so they are held to the end."""

    def __init__(self) -> None:
        # Times and values, by turns.
        self._samples: dict[Family, dict[Labels, array[float]]] = defaultdict(
            lambda: defaultdict(lambda: array("d"))
        )

    def add(self, snapshot: Snapshot) -> None:
        """Take a sample of each gauge and counter of the snapshot's models."""
        series, time = series_of(snapshot), snapshot.time
        del series.blocks[names.BUILD], series.blocks[names.OUTCOME_DELAY]
        for family in series.blocks:
            for _, labels, value in series.samples(family):
                # Rows with no model belong to no one model's snapshot.
                if family is not names.REJECTED or labels[0]:
                    self._samples[family][labels].extend((time, value))

    def lines(self) -> Iterator[str]:
        """The file."""
        for family, series in self._samples.items():
            yield heading(family, family.name.removesuffix("_total"))
            for labels, samples in series.items():
                name = family.name + braces(family, labels)
                for time, value in zip(samples[::2], samples[1::2], strict=True):
                    yield f"{name} {value!r} {time:.3f}\n"
        yield "# EOF\n"
