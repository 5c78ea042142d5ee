"""What an answer about some rows rests on, for the heading of its saved page."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from monitor.formats.checks import Rejections

UNTIMED = "with no timestamp"


@dataclass
class Provenance:
    """Which rows an answer is about. Reading them fills in a part, and the answer the rest."""

    rows: int = 0
    """How many rows were read."""
    left_out: dict[str, int] = field(default_factory=dict)
    """How many rows could not be used, by a reason that follows their number."""
    explanations: list[str] = field(default_factory=list)
    """The warnings that say more about those rows."""
    models: Sequence[str] = ()
    versions: Sequence[str] = ()
    period: tuple[float, float] = (math.inf, -math.inf)
    """The times of the first and the last prediction that the answer is about."""
    basis: str = ""
    """What the figures rest on, such as "1,200 pairs"."""

    def add_reading(self, rejections: Rejections) -> None:
        """Note the rows of one reading. Reading the same rows again does not count them twice."""
        self.rows = rejections.rows
        self.leave_out(rejections.total, "with errors", rejections.summary())

    def leave_out(self, rows: int, reason: str, warning: str) -> None:
        """Note that some rows were left out, and the warning that says so."""
        if rows:
            self.left_out[reason] = max(rows, self.left_out.get(reason, 0))
            self.explanations.append(warning)
