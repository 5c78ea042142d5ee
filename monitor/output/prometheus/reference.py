"""The metrics reference, made from the catalog and the list of families."""

from collections.abc import Iterable, Sequence

from monitor.metrics.catalog import CATALOG, top_k_metrics
from monitor.metrics.metric import Metric
from monitor.output.prometheus import names
from monitor.output.prometheus.names import Family

_PAGE = """\
# Metrics

<!-- Made by `python -m deploy.regenerate` from monitor/output/prometheus/reference.py. -->

A figure has one name in a report and in an alert's `metric`, and one family in the scrape.

- A figure that is 0/0 has no series. A known count is 0.
- A [withheld](warnings.md) figure has no series either. Its `_lower` and `_upper` series then give
  the range that it lies in, even for a figure that otherwise has none, and
  `evalmon_window_withheld` gives the cause. A figure by segment has no range in the scrape.
- Counts are exact: they are never withheld or corrected. So query `evalmon_recall_ratio`, and do
  not divide counts to get it.
- Every family of figures has the labels `model`, `version` and `window`. A stream that names no
  version has no `version`.
- `interval`: the 95% interval is in reports, and a rule may use `confidence`.
- `bounds`: it is in the scrape too, as in `evalmon_recall_lower_ratio` and
  `evalmon_recall_upper_ratio`.
- `segments`: a family such as `evalmon_segment_recall_ratio` has the figure for each `segment` and
  `value`. Reports and alerts can take any figure by segment.
- `scores`: the figure needs [scores](scores.md). `positive`: it needs a positive class.
- `amount`: the model needs an `amount`. `adjustment`: the figure exists only where weights or
  another [adjustment](adjustments.md) apply.
- For the traffic of several instances, use the [pooled figures](deployment.md#several-instances).

## For each class

Each class is taken against the rest. These families add the label `class`.

{per_class}

## For the whole matrix

{overall}

## Averages over classes

An average leaves out the classes whose figure is undefined. A rule picks one with `average`.

{averages}

## Events, alerts and the service

`Monitor.collector()` has the families down to `{last}`. The service adds the rest, and
prometheus-client's `process_*`.

{others}
"""


def fixed_families() -> list[Family]:
    """The families that are not of a catalog metric, in the order of their definitions."""
    definitions = (
        value.values() if isinstance(value, dict) else [value] for value in vars(names).values()
    )
    return [value for values in definitions for value in values if isinstance(value, Family)]


def markdown() -> str:
    """The text of docs/reference/metrics.md."""
    averages: dict[str, list[str]] = {}
    for metric in CATALOG:
        if metric.average:
            averages.setdefault(metric.name, []).append(names.family(metric).name)
    return _PAGE.format(
        per_class=_figures(m for m in CATALOG if m.per_class),
        overall=_figures(
            m for m in (*CATALOG, *top_k_metrics([3])) if not (m.per_class or m.average)
        ),
        averages=_table(
            ["Name", "Families"],
            ([_code(name), _code(*families)] for name, families in averages.items()),
        ),
        last=names.BUILD.name,
        others=_table(
            ["Family", "Type", "Labels", "Meaning"],
            ([_code(f.name), f.type, _code(*f.labels), f.help] for f in fixed_families()),
        ),
    )


def _figures(metrics: Iterable[Metric]) -> str:
    def row(metric: Metric) -> list[str]:
        notes = {
            "interval": metric.interval is not None,
            "bounds": names.has_bounds(metric),
            "segments": metric.by_segment,
            "scores": metric.scored,
            "positive": metric.of_positive,
            "not multilabel": not metric.multilabel,
            metric.needs or "": bool(metric.needs),
        }
        better = "" if metric.better == "neither" else metric.better
        applying = ", ".join(note for note, applies in notes.items() if applies)
        return [_code(metric.name), _code(names.family(metric).name), metric.help, better, applying]

    return _table(["Name", "Family", "Meaning", "Better", "Notes"], map(row, metrics))


def _code(*words: str) -> str:
    return ", ".join(f"`{word}`" for word in words)


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
