"""Snapshots over time as an OpenMetrics file, which `promtool` turns into Prometheus blocks."""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from monitor.output.prometheus import names
from monitor.output.prometheus.names import Family
from monitor.output.prometheus.series import Labels, series_of
from monitor.output.prometheus.text import braces, heading
from monitor.queries.snapshot import Snapshot


class Backfill:
    """Collects samples. The format wants each series in one piece, so they are held to the end."""

    def __init__(self, job: str) -> None:
        self._job = job
        # Times and values, by turns.
        self._samples: dict[Family, dict[Labels, array[float]]] = defaultdict(
            lambda: defaultdict(lambda: array("d"))
        )

    def add(self, snapshot: Snapshot) -> None:
        """Take a sample of each gauge and counter of the snapshot's models."""
        series, time = series_of(snapshot), snapshot.time
        del series.blocks[names.OUTCOME_DELAY]
        for family in series.blocks:
            for _, labels, value in series.samples(family):
                # Rows with no model belong to no one model's snapshot.
                if family is not names.REJECTED or labels[0]:
                    samples = self._samples[family][labels]
                    # Each model goes through the same times, and repeats the build's series.
                    if not samples or time > samples[-2]:
                        samples.extend((time, value))

    def lines(self) -> Iterator[str]:
        """The lines of the OpenMetrics file."""
        for family, series in self._samples.items():
            yield heading(family, family.name.removesuffix("_total"))
            # The dashboards and rules select by the label that a scrape would have added.
            scraped = replace(family, labels=("job", *family.labels))
            for labels, samples in series.items():
                name = family.name + braces(scraped, (self._job, *labels))
                for time, value in zip(samples[::2], samples[1::2], strict=True):
                    yield f"{name} {value!r} {time:.3f}\n"
        yield "# EOF\n"
