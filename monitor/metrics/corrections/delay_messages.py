"""What a user is told when late outcomes leave a figure in doubt."""

import numpy as np
from numpy.typing import NDArray

from monitor.core.errors import quoted
from monitor.counting.counts.cohort_cells import MAX_CLASSES_KEPT_APART
from monitor.metrics.corrections.arrived import Arrived, Timing
from monitor.metrics.margins import Floats

WARMING = (
    "This window began in mid-stream, and lacks the first outcomes of its older "
    "predictions. Its figures are withheld until it has run for its whole `duration`."
)
NOT_CORRECTABLE = (
    "Some kinds of outcome come later than others, and many are still to come. A model "
    f"that is multilabel, or has over {MAX_CLASSES_KEPT_APART} classes, cannot be corrected for "
    "that: use a window with an `offset` by which the outcomes have come."
)
_WAIT = (
    "Wait, or send old predictions and outcomes with their timestamps (`evalmon send --backfill`)."
)
_OTHER_WINDOW = "Use a window with a longer `duration`, or with an `offset`."


def not_adjusted(holds_only_pairs: bool) -> str:
    """The message for a window that needs the correction for delay, but does not get it."""
    remedy = (
        "Use a window with a `duration`, by prediction time, which is corrected for that."
        if holds_only_pairs
        else "Remove `adjust_for_delay: false` to correct for that."
    )
    cause = "Some kinds of outcome come later than others, so this window's pairs are not typical."
    return f"{cause} {remedy}"


def _describe_cell(wanted: NDArray[np.bool_], arrived: Arrived) -> str:
    """Name one of the `wanted` cells. Errors are preferred, since they are usually slow."""
    candidates = np.argwhere(wanted).tolist() or [[0, 0]]
    positive = arrived.classes.positive_index
    cell = min(candidates, key=lambda cell: (cell[0] == cell[1], cell[0] != positive))
    actual, predicted = (quoted(arrived.classes.names[index]) for index in cell)
    return f"cases of {actual} predicted as {predicted}"


def delay_unknown(to_come: Floats, arrived: Arrived) -> str:
    """The message for cells that cannot be scaled. `to_come` is above zero in those cells."""
    open_cells = np.asarray(to_come.any(axis=0))
    if (unlearned := open_cells & ~arrived.curves.learned[arrived.kinds]).any():
        return (
            f"The outcomes of {_describe_cell(unlearned, arrived)} come late, and even the oldest "
            f"predictions are still getting them, so it is not known how many will come. {_WAIT}"
        )
    return (
        f"Too few of the outcomes of {_describe_cell(open_cells, arrived)} can have come yet, for "
        f"predictions as recent as these. {_OTHER_WINDOW}"
    )


def delays_changed(timing: Timing, arrived: Arrived) -> str:
    """The message for outcomes that have stopped coming, or whose delays have changed."""
    cases = _describe_cell(np.isin(arrived.kinds, timing.kinds), arrived)
    if timing.stretch == 1:
        return (
            f"The outcomes of {cases} have stopped coming, though more were due. Check what sends "
            "them. If they come in batches, use a window with an `offset`."
        )
    return (
        f"The outcomes of {cases} have lately come {'sooner' if timing.stretch < 1 else 'later'} "
        f"than they used to, so it is not known how many are still to come. {_OTHER_WINDOW} The "
        "new delays are learned as those predictions settle."
    )
