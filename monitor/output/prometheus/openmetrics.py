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
    """Collects the samples of successive snapshots.

    OpenMetrics wants all the samples of a series together, so nothing is written until the end.
    """

    def __init__(self, job: str) -> None:
        self._job = job
        # Each array alternates a sample's time and its value.
        self._samples: dict[Family, dict[Labels, array[float]]] = defaultdict(
            lambda: defaultdict(lambda: array("d"))
        )

    def add(self, snapshot: Snapshot) -> None:
        """Take a sample of each gauge and counter of the snapshot's models."""
        series, time = series_of(snapshot), snapshot.time
        del series.blocks[names.OUTCOME_DELAY]
        for family in series.blocks:
            for _, labels, value in series.samples(family):
                # Rejected rows that name no model do not belong to any one model's snapshot.
                if family is names.REJECTED and not labels[0]:
                    continue
                samples = self._samples[family][labels]
                # Models are replayed one after another over the same times, so a series that
                # they share, such as the build's, comes again with times that it already has.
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
