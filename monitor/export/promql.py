"""Pieces of PromQL that the rules and the dashboards share."""

import json
from collections.abc import Iterable

from monitor.errors import ConfigError, quoted
from monitor.export import names
from monitor.metrics import catalog

# Each figure that can be rebuilt from counts: the weight of TP, and the errors that it counts.
_FRACTIONS = {
    "precision": ("", ("false_positives",)),
    "recall": ("", ("false_negatives",)),
    "f1": ("2 * ", ("false_positives", "false_negatives")),
}
POOLED = tuple(_FRACTIONS)


def literal(text: str) -> str:
    """A user's text as a string of PromQL or of a Go template, which spell them alike."""
    # JSON's escapes are also Go's. Grafana would take `$x` and `[[x]]` for variables.
    return json.dumps(text, ensure_ascii=False).replace("$", r"\u0024").replace("[", r"\u005b")


def equal(**labels: str) -> str:
    """Matchers for these exact values."""
    for value in labels.values():
        # Even an escaped one fails, and only when the rule runs: Prometheus reparses its rules.
        if "\ufffd" in value:
            raise ConfigError(f"PromQL cannot hold the U+FFFD in {quoted(value)}: rename it")
    return ", ".join(f"{name}={literal(value)}" for name, value in labels.items())


def select(family: names.Family | str, *matchers: str) -> str:
    """A selector."""
    name = family if isinstance(family, str) else family.name
    return f"{name}{{{', '.join(matchers)}}}"


def total(by: Iterable[str], expression: str, how: str = "sum") -> str:
    """An aggregation."""
    return f"{how} by ({', '.join(by)}) ({expression})"


def pooled(
    name: str, by: Iterable[str], *matchers: str, segment: bool = False, clause: str = "by"
) -> str:
    """A figure of `POOLED`, or accuracy, from counts that are summed before they are divided.

    With the `clause` "without", `by` has the labels to sum over.
    An empty denominator leaves no series, where PromQL would give NaN. A window that is adjusted
    gives its adjusted counts, and none at all while one that is needed is unknown.
    """

    def figure(prefix: str) -> tuple[str, str]:
        def count(key: str) -> str:
            return select(names.family(catalog.find(prefix + key), segment=segment), *matchers)

        if name == "accuracy":
            # A multilabel model's right rows are not the sum of its true positives.
            share = select(names.family(catalog.find(name), segment=segment), *matchers)
            return f"{share} * {count('pairs')}", count("pairs")
        weight, errors = _FRACTIONS[name]
        hits = weight + count("true_positives")
        return hits, " + ".join([hits, *map(count, errors)])

    (hits, whole), (adjusted_hits, adjusted_whole) = figure(""), figure("adjusted_")
    exact = f"unless on (job, instance, model, window) {names.ADJUSTED.name}"
    hits = f"{hits} {exact} or {adjusted_hits} and {adjusted_whole}"
    summed = f"sum {clause} ({', '.join(by)})"
    return f"{summed} ({hits}) / ({summed} ({whole} {exact} or {adjusted_whole}) > 0)"
