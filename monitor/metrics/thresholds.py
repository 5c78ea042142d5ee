"""What other thresholds would do: the table, the curves, calibration and advice."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from monitor.core.errors import NotFoundError, quoted, suggestion
from monitor.counting.counts.bins import EDGES
from monitor.events import values
from monitor.metrics.goals import Goals
from monitor.metrics.histogram import MIDDLES, Histograms, of_class, of_class_scores
from monitor.metrics.intervals import weighted_wilson, wilson
from monitor.metrics.json_numbers import json_list
from monitor.metrics.margins import Floats, ratio
from monitor.metrics.window_stats import WindowStats

MAX_CLASS_CURVES = 20
_CURVE_STEPS, _CLASS_CURVE_STEPS = 200, 60
_CALIBRATION_STEPS = 10


@dataclass(frozen=True)
class _Sweep:
    """The confusion matrix at each of some thresholds.

    Every threshold is an edge of the score bins, so the counts are exact.
    """

    threshold: Floats
    tp: Floats
    fp: Floats
    fn: Floats
    tn: Floats
    weighted: bool

    @classmethod
    def at(cls, scores: Histograms, thresholds: Floats) -> "_Sweep":
        above = np.searchsorted(-EDGES[scores.bin - 1], -thresholds, "right")
        tp, fp = (np.append(0, running)[above] for running in (scores.tp, scores.fp))
        return cls(
            thresholds, tp, fp, scores.tp[-1] - tp, scores.fp[-1] - fp, scores.moments is not None
        )

    @classmethod
    def everywhere(cls, scores: Histograms) -> "_Sweep":
        """Every threshold that gives a different matrix, from one that flags nothing downwards."""
        above_all = EDGES[scores.bin[0] :][:1]
        return cls.at(scores, np.append(above_all, EDGES[scores.bin - 1]))

    @property
    def precision(self) -> Floats:
        return ratio(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> Floats:
        return ratio(self.tp, self.tp + self.fn)

    def f(self, beta: float) -> Floats:
        return ratio((1 + beta**2) * self.tp, (1 + beta**2) * self.tp + beta**2 * self.fn + self.fp)

    def rows(self, wanted: Any = slice(None), **more: Floats) -> list[dict[str, Any]]:
        """The `wanted` thresholds as rows of a report's table, with `more` as further columns."""
        kind = np.float64 if self.weighted else np.int64
        columns = {
            "threshold": self.threshold,
            "precision": self.precision,
            "recall": self.recall,
            "f1": self.f(1),
            "true_positives": self.tp.astype(kind),
            "false_positives": self.fp.astype(kind),
            "false_negatives": self.fn.astype(kind),
            "true_negatives": self.tn.astype(kind),
            **more,
        }
        lists = (json_list(column[wanted]) for column in columns.values())
        return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]

    def best(self, objective: Floats, allowed: Any = True, **more: Floats) -> dict[str, Any] | None:
        """The allowed row with the highest `objective`. Ties go to the best F1."""
        choices = np.flatnonzero(~np.isnan(objective) & allowed)
        order = np.lexsort((-self.f(1)[choices], -objective[choices]))
        return next(iter(self.rows(choices[order[:1]], **more)), None)


def figures(stats: WindowStats, goals: Goals) -> dict[str, Any]:
    """The report's part on one class's score in the first slice."""
    name = values.category(goals.for_class, "for_class") or stats.classes.positive
    if goals.for_class is not None and name not in stats.classes.names:
        hint = suggestion(str(name), stats.classes.names)
        raise NotFoundError(f"there is no class {quoted(name)}: {hint}")
    scores = of_class(stats, name)
    sweep = scores and _Sweep.everywhere(scores)
    return {
        "threshold_class": scores and name,
        "thresholds": _Sweep.at(scores, np.arange(101) / 100).rows() if scores else [],
        "threshold_advice": sweep and _advice(sweep, goals, goals.beta or stats.beta),
        "curve": sweep and _curve(sweep, _CURVE_STEPS),
        "calibration": _calibration(scores) if scores else [],
    }


def row_at(stats: WindowStats, name: str, threshold: float) -> dict[str, Any] | None:
    """The table's row for any threshold, which is raised to the next edge of the bins."""
    scores, edge = of_class(stats, name), EDGES[EDGES.searchsorted([threshold])]
    return _Sweep.at(scores, edge).rows()[0] if scores else None


def class_curves(stats: WindowStats) -> dict[str, dict[str, Any]]:
    """Each class's curve against the rest, unless there are so many as to swamp the report."""
    names = stats.classes.names
    if len(names) > MAX_CLASS_CURVES or not of_class_scores(stats):
        return {}
    return {
        name: _curve(_Sweep.everywhere(scores), _CLASS_CURVE_STEPS)
        for name in names
        if (scores := of_class(stats, name))
    }


def _curve(sweep: _Sweep, steps: int) -> dict[str, Any]:
    """The ROC and the precision-recall curve, as exact points spaced evenly along both."""
    columns = {
        "precision": sweep.precision,
        "recall": sweep.recall,
        "false_positive_rate": ratio(sweep.fp, sweep.fp + sweep.tn),
    }
    moves = np.nansum(np.abs(np.diff(list(columns.values()))), axis=0)
    along = np.append(0, moves.cumsum())
    reached = along.searchsorted(np.linspace(0, along[-1], steps))
    # Keep the starting point of each long jump too, or the drawn curve would cut the corner.
    strides = np.flatnonzero(moves > along[-1] / steps)
    kept = np.unique(np.concatenate([reached, strides, [len(along) - 1]]))
    return {
        name: json_list(column[kept])
        for name, column in {"threshold": sweep.threshold, **columns}.items()
    }


def _advice(sweep: _Sweep, goals: Goals, beta: float) -> dict[str, Any]:
    precision, recall, fbeta = sweep.precision, sweep.recall, sweep.f(beta)
    cost = goals.false_positive_cost * sweep.fp + goals.false_negative_cost * sweep.fn
    return {
        "goals": {
            name: float(beta if name == "beta" else value)
            for name, value in vars(goals).items()
            if name != "for_class"
        },
        "best_fbeta": sweep.best(fbeta, sweep.tp > 0, fbeta=fbeta),
        "best_precision": sweep.best(precision, recall >= goals.required_recall),
        "best_recall": sweep.best(recall, precision >= goals.required_precision),
        "lowest_cost": sweep.best(-cost, cost=cost),
    }


def _calibration(scores: Histograms) -> list[dict[str, Any]]:
    """The share of pairs that were of the class, in each tenth of the score's range."""
    bounds = np.arange(_CALIBRATION_STEPS + 1) / _CALIBRATION_STEPS
    step = bounds[1:-1].searchsorted(EDGES[scores.bin - 1], "right")

    def by_step(values: Floats) -> Floats:
        return np.bincount(step, values).astype(np.float64)

    cases = scores.positive + scores.negative
    pairs, hits, whole = map(by_step, (np.add(*scores.counts), scores.positive, cases))
    total = by_step(cases * MIDDLES[scores.bin])
    if scores.moments is None:
        low, high = wilson(hits, pairs)
    else:
        squares = [by_step(side_squares) for side_squares in scores.moments[:, :, 1].T]
        sides = zip((hits, by_step(scores.negative)), squares, strict=True)
        low, high = weighted_wilson(
            *(np.stack([*side, whole, np.add(*squares)], -1) for side in sides)
        )
    return [
        {
            "from": float(bounds[i]),
            "to": float(bounds[i + 1]),
            "pairs": int(pairs[i]),
            "mean_score": float(total[i] / whole[i]),
            "outcome_rate": float(hits[i] / whole[i]),
            "outcome_rate_interval": [float(low[i]), float(high[i])],
        }
        for i in np.flatnonzero(pairs)
    ]
