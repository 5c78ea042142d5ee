"""Pieces of PromQL that the rules and the dashboards share."""

import json
from collections.abc import Iterable, Sequence
from typing import Literal

from monitor.core.errors import ConfigError, quoted
from monitor.metrics import catalog
from monitor.output.prometheus import names

# Each figure that can be pooled, and the counts whose sum is its denominator.
_DENOMINATORS = {
    "precision": ("true_positives", "false_positives"),
    "recall": ("true_positives", "false_negatives"),
    "f1": ("true_positives", "true_positives", "false_positives", "false_negatives"),
    "accuracy": ("pairs",),
}
# The per-class figures that dashboards and recording rules pool over instances.
POOLED = ("precision", "recall", "f1")


def literal(text: str) -> str:
    """A user's text as a quoted string, for PromQL or a Go template, which have the same syntax."""
    # JSON's escapes are also Go's. Grafana would take `$x` and `[[x]]` for variables.
    return json.dumps(text, ensure_ascii=False).replace("$", r"\u0024").replace("[", r"\u005b")


def equal(**labels: str) -> str:
    """Label matchers for these exact values."""
    for value in labels.values():
        # Prometheus parses a rule again when it runs it, and then fails on this character even
        # if it was escaped.
        if "\ufffd" in value:
            raise ConfigError(f"PromQL cannot hold the U+FFFD in {quoted(value)}: rename it")
    return ", ".join(f"{name}={literal(value)}" for name, value in labels.items())


def select(family: names.Family | str, *matchers: str) -> str:
    """A selector of the series of a family that pass all the matchers."""
    name = family if isinstance(family, str) else family.name
    return f"{name}{{{', '.join(matchers)}}}"


def total(by: Iterable[str], expression: str, how: str = "sum") -> str:
    """An aggregation that keeps the labels `by`. `how` is its operator."""
    return f"{how} by ({', '.join(by)}) ({expression})"


def range_end(name: str, end: Literal["lower", "upper"], *matchers: str) -> str:
    """PromQL for one end of a figure's range. It has a series only while the figure is withheld."""
    bound = select(names.family(catalog.find(name), bound=end), *matchers)
    return f"{bound} unless {_figure(name, matchers)}"


def unknown(name: str, *matchers: str, segment: bool = False) -> str:
    """PromQL with a series for each instance that withholds a figure.

    Such an instance has cases or a range for the figure, and yet no value.
    """
    expected = f"{_denominator(name, '', matchers, segment)} > 0"
    if not segment:
        expected += f" or {select(names.family(catalog.find(name), bound='lower'), *matchers)}"
    return f"({expected}) unless {_figure(name, matchers, segment)}"


def pooled(
    name: str, by: Iterable[str], *matchers: str, segment: bool = False, clause: str = "by"
) -> str:
    """PromQL for a figure of `POOLED`, or accuracy, over the traffic of several instances.

    It is the mean of the instances' figures, weighted by their denominators, so it has whatever
    correction they have. There is no series while any instance withholds the figure. `by` has the
    labels to keep or, if `clause` is "without", the labels to sum over.
    """
    figure = _figure(name, matchers, segment)
    adjusted, counted = (_denominator(name, kind, matchers, segment) for kind in ("adjusted_", ""))
    weight = f"({adjusted} or {counted})"
    summed = f"sum {clause} ({', '.join(by)})"
    mean = f"{summed} ({figure} * {weight}) / ({summed} ({weight}) > 0)"
    return f"({mean} unless {summed} ({unknown(name, *matchers, segment=segment)}))"


def pooled_top_k(without: Iterable[str], *matchers: str) -> str:
    """As `pooled`, for top-k accuracy at every k. `without` has the labels to sum over."""
    name, summed = catalog.TOP_K[0].name, f"sum without ({', '.join(without)})"
    figure = _figure(name, matchers)
    adjusted, counted = (_figure(key, matchers) for key in ("adjusted_pairs", "pairs"))
    weighted = f"* ignoring (k) group_left () ({adjusted} or {counted})"
    mean = f"{summed} ({figure} {weighted}) / {summed} ({figure} ^ 0 {weighted})"
    return f"({mean} unless {summed} ({range_end(name, 'lower', *matchers)}))"


def _figure(name: str, matchers: Iterable[str], segment: bool = False) -> str:
    return select(names.family(catalog.find(name), segment=segment), *matchers)


def _denominator(name: str, prefix: str, matchers: Sequence[str], segment: bool) -> str:
    return " + ".join(_figure(prefix + key, matchers, segment) for key in _DENOMINATORS[name])
