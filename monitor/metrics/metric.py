"""The definition of one metric: its formula, interval, unit and where it is shown."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from monitor.metrics.margins import Floats
from monitor.metrics.window_stats import WindowStats

Direction = Literal["higher", "lower", "neither"]
Formula = Callable[[WindowStats], Floats]


@dataclass(frozen=True)
class Metric:
    """A figure for each class, or one for the whole matrix.

    `formula` gives an array with a row for each slice and, if `per_class`, a column for each class.
    """

    name: str
    help: str
    formula: Formula
    per_class: bool
    better: Direction = "higher"
    unit: Literal["ratio", "count", "total", "number"] = "ratio"
    """A total grows with the traffic as a count does, but need not be a whole number."""
    interval: Callable[[WindowStats], tuple[Floats, Floats]] | None = None
    """The 95% interval's lower and upper ends."""
    cases: Formula | None = None
    """Gives the number of cases that `min_support` counts, from unadjusted stats.

    By default that is the number of pairs.
    """
    average: str | None = None
    """Which average of the per-class metric `name` this is."""
    by_segment: bool = False
    """Whether the scrape has it for each segment value, too."""
    scored: bool = False
    """Whether it comes from scores, and so is undefined without them."""
    of_positive: bool = False
    """Whether it is about the positive class, and so is undefined for a model that has none."""
    needs: Literal["amount", "adjustment", "multilabel", "top_k"] | None = None
    """The feature that a model must use for the metric to be defined."""
    multilabel: bool = True
    """Whether a multilabel model has it."""
    can_be_withheld: bool = True
    """False for one that is exact whatever the missing outcomes are, such as coverage."""
    bounds: tuple[float, float] | None = None
    """The range of its values. None means 0 to 1 for a ratio, and 0 upwards for anything else."""
    learns_from_settled_pairs: bool = False
    """Whether it rests on the outcomes of `WindowStats.settled`, and not on the window's."""
    k: int | None = None
    """For top-k accuracy, how many of the highest-ranked classes count."""
    unguarded: "Metric | None" = None
    """For an entry of the catalog, the same metric with no figure withheld."""

    @property
    def key(self) -> str:
        """The name with its average, such as `macro_recall`."""
        return f"{self.average}_{self.name}" if self.average else self.name

    def applies_to(self, stats: WindowStats) -> bool:
        """Whether the window has what the metric `needs`."""
        if self.needs == "multilabel":
            return stats.multilabel
        if self.needs == "amount":
            return stats.has_amount
        return self.needs != "adjustment" or bool(stats.adjusted_by)

    def support(self, stats: WindowStats) -> Floats:
        """The number of real cases behind each figure, in an array of the formula's shape."""
        if self.cases:
            return self.cases(stats.counted)
        if self.per_class:
            return np.broadcast_to(stats.pairs[:, None], stats.shape)
        return stats.pairs
