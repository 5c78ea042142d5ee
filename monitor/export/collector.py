"""Series as a prometheus-client collector."""

from collections.abc import Callable, Iterator

from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample

from monitor.export.series import Series


class SeriesCollector(Collector):
    """Collects whatever `source` gives at the time of the scrape."""

    def __init__(self, source: Callable[[], Series]) -> None:
        self._source = source

    def collect(self) -> Iterator[Metric]:
        series = self._source()
        for family, blocks in series.blocks.items():
            metric = Metric(family.name.removesuffix("_total"), family.help, family.type)
            metric.samples = [
                Sample(family.name, dict(zip(family.labels, labels, strict=True)), value)
                for block in blocks
                for labels, value in zip(*block, strict=True)
                if value == value
            ]
            if metric.samples:
                yield metric
        for family, histograms in series.histograms.items():
            histogram = HistogramMetricFamily(family.name, family.help, labels=family.labels)
            for labels, buckets, total in histograms:
                histogram.add_metric(labels, buckets, total)
            yield histogram
