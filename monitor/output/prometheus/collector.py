"""Series as a prometheus-client collector."""

from collections.abc import Callable, Iterator

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from monitor.output.prometheus.series import Series


class SeriesCollector(Collector):
    """Collects whatever `source` gives at the time of the scrape."""

    def __init__(self, source: Callable[[], Series]) -> None:
        self._source = source

    def collect(self) -> Iterator[Metric]:
        series = self._source()
        for family in series.blocks:
            metric = Metric(family.name.removesuffix("_total"), family.help, family.type)
            label_names = (*family.labels, "le")
            for name, labels, value in series.samples(family):
                metric.add_sample(name, dict(zip(label_names, labels, strict=False)), value)
            if metric.samples:
                yield metric
