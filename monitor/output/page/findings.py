"""The page's slower answers: when and where a figure changed, and which version is better."""

from collections.abc import Callable, Sequence
from typing import Any

from monitor.core.errors import InputError
from monitor.output.text import explanation
from monitor.queries.analysis.explain import explain
from monitor.queries.analysis.measure import Measure
from monitor.queries.analysis.timeline import Bucket
from monitor.queries.analysis.trend import trend
from monitor.queries.explain import FallSearch
from monitor.queries.snapshot import ModelSnapshot

MARGIN = 0.01
"""The difference between versions that the page takes as too small to matter."""
MAX_COMPARED = 4


def findings(
    model: ModelSnapshot,
    version: str,
    measure: Measure,
    buckets: Callable[[], Sequence[Bucket]],
    compare: Callable[[str], dict[str, Any]],
    baselines: Sequence[str],
) -> dict[str, Any]:
    """Explain a figure's change, and compare the version with each of the last few baselines.

    A question that cannot be answered gets an answer with only a `problem`, which says why.
    """

    def explained() -> dict[str, Any]:
        search = FallSearch.of(model, version, buckets(), measure)
        change = explain(*search)
        result = change.to_dict()
        changed = change.finding not in ("none", "withheld")
        return result | {"chart": changed and explanation.chart(result, trend(change, *search))}

    return {
        "explanation": _or_problem(explained),
        "comparisons": [
            {"baseline_version": name} | _or_problem(compare, name)
            for name in baselines[-MAX_COMPARED:]
        ],
    }


def _or_problem(ask: Callable[..., dict[str, Any]], *arguments: str) -> dict[str, Any]:
    try:
        return ask(*arguments)
    except InputError as error:
        return {"problem": str(error)}
