"""How a row gets its value of a segment: from a column as it is, in bins, or from two at once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from monitor.core.caching import cached_property
from monitor.events.coded import Coded
from monitor.events.columns import Floats

CROSS_SEPARATOR = " & "


@dataclass(frozen=True)
class Segment:
    """A column, cut at `bins` if there are any. With `cross`, two other segments together."""

    name: str
    column: str
    bins: tuple[float, ...] = ()
    cross: tuple["Segment", ...] = ()

    def sources(self) -> Iterator["Segment"]:
        """The segments that read a column: this one, or the two that it crosses."""
        yield from self.cross or (self,)

    @cached_property
    def bin_names(self) -> list[str]:
        """The bins' names. They include the edges, so a change of bins never mixes their counts.

        >>> Segment("size", "usd", (100, 1000)).bin_names
        ['under 100', '100 to 1000', '1000 and over']
        """
        edges = [f"{edge:.15g}" for edge in self.bins]
        between = (f"{low} to {high}" for low, high in pairwise(edges))
        return [f"under {edges[0]}", *between, f"{edges[-1]} and over"]

    def values(self, texts: Callable[[str], Coded], numbers: Callable[[str], Floats]) -> Coded:
        """Each row's value. `texts` and `numbers` each read a column, given its name."""
        if self.cross:
            return _crossed(*(part.values(texts, numbers) for part in self.cross))
        if not self.bins:
            return texts(self.column)
        values = numbers(self.column)
        codes = np.searchsorted(self.bins, values, "right") + np.isnan(values)
        return Coded(codes, [*self.bin_names, None])


def _crossed(first: Coded, second: Coded) -> Coded:
    """Each row's two values as one. A row that lacks either of them has no value."""
    width = len(second.names)
    pair_codes = first.codes.astype(np.int64) * width + second.codes
    used, codes = np.unique(pair_codes, return_inverse=True)
    pairs = ((first.names[code // width], second.names[code % width]) for code in used.tolist())
    return Coded(codes, [f"{a}{CROSS_SEPARATOR}{b}" if a and b else None for a, b in pairs])
