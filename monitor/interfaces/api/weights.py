"""The sample weights of a `ConfusionMatrix`.

Each cell stores its *excess*: the sum of (weight - 1), and the sum of (weight² - 1). So a pair
without a weight adds nothing to it.
"""

import numpy as np

from monitor.counting.counts import cells, exact
from monitor.counting.counts.cells import Ints
from monitor.events import columns
from monitor.events.row_errors import RowErrors
from monitor.events.table import Column
from monitor.events.values import RowError

Excess = tuple[int, ...]
"""A cell's two sums, as `exact` digits, so that reverting a pair leaves no rounding error."""
_SUMS = ("weight", "weight_squared")
_ONE = exact.digits(np.ones(1))
NONE: Excess = (0,) * 2 * _ONE.size


def read(column: Column, is_pair: np.ndarray, errors: RowErrors) -> Ints:
    """Each row's excess. Only a row that awaits its outcome may lack a weight."""
    weights = columns.quantities(column, "sample_weight", errors)
    errors.reject(np.isnan(weights) & is_pair, RowError("bad_value", "sample_weight is missing"))
    terms = cells.terms({"weight": weights})
    return np.hstack([terms[name] - _ONE for name in _SUMS])


def added(first: Excess, second: Excess | Ints) -> Excess:
    """Add two excesses. Digits are carried, so equal sums give equal tuples."""
    return tuple(exact.carried(np.add(first, second).reshape(2, -1)).ravel().tolist())


def sums(counts: Ints, excesses: list[Excess]) -> dict[str, Ints]:
    """Each cell's sum of weights and of squared weights, in the form that `Counts` stores."""
    digits = np.array(excesses, np.int64).reshape(len(counts), 2, _ONE.size)
    return {name: digits[:, i] + counts[:, None] * _ONE for i, name in enumerate(_SUMS)}


def is_possible(count: int, excess: Excess) -> bool:
    """Whether some weights could give a cell this count and excess."""
    totals = [exact.floats(exact.carried(s))[0] for s in sums(np.array([count]), [excess]).values()]
    return min(totals) >= 0 if count else excess == NONE
