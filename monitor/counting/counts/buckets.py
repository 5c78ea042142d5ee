"""Counts in many buckets of time, added up in one pass."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from monitor.counting.counts import cells
from monitor.counting.counts.cells import Counts, Ints


@dataclass(frozen=True, eq=False, slots=True)
class Buckets:
    """The counts of several numbered buckets, laid end to end in the order of their numbers."""

    numbers: Ints
    sizes: Ints
    """How many cells each bucket has."""
    cells: Counts
    """Sorted only within each bucket."""

    def __len__(self) -> int:
        return len(self.cells)

    def __iter__(self) -> Iterator[tuple[int, Counts]]:
        ends = self.sizes.cumsum()
        spans = zip(self.numbers.tolist(), (ends - self.sizes).tolist(), ends.tolist(), strict=True)
        return ((number, self.cells.take(slice(start, end))) for number, start, end in spans)

    def renumbered(self, numbers: Ints, wanted: NDArray[np.bool_]) -> "Buckets":
        """The `wanted` buckets under other numbers, added up where those are equal."""
        counts = self.cells if wanted.all() else self.cells.take(wanted.repeat(self.sizes))
        return gather(
            numbers[wanted].repeat(self.sizes[wanted]), counts.keys, counts.values, counts.sums
        )

    def rekeyed(self, keys: Ints, wanted: NDArray[np.bool_]) -> "Buckets":
        """The `wanted` cells under other keys, added up where those are equal."""
        counts = self.cells.take(wanted)
        return gather(
            self.numbers.repeat(self.sizes)[wanted], keys[wanted], counts.values, counts.sums
        )


def single(number: int, counts: Counts) -> Buckets:
    """One bucket."""
    return Buckets(np.array([number]), np.array([len(counts)]), counts)


def gather(numbers: Ints, keys: Ints, values: Ints, sums: Mapping[str, Ints]) -> Buckets:
    """Buckets from cells in any order, with repeats. `numbers` has each cell's bucket."""
    if not len(keys):
        return Buckets(keys, keys, cells.EMPTY)
    first, distinct = int(numbers.min()), None
    offsets = numbers - first
    # Pack the bucket into the bits above the key, so that one sort orders both. If the keys leave
    # too few bits, use their ranks in their place.
    if (shift := int(keys.max()).bit_length()) + int(offsets.max()).bit_length() > 63:
        distinct, keys = np.unique(keys, return_inverse=True)
        shift = len(distinct).bit_length()
    both = cells.gather(offsets << shift | keys, values, sums)
    offsets, keys = both.keys >> shift, both.keys & (1 << shift) - 1
    starts = cells.run_starts(offsets)
    counts = Counts(keys if distinct is None else distinct[keys], both.values, both.sums)
    return Buckets(offsets[starts] + first, np.diff(starts, append=len(keys)), counts)


def total(parts: Sequence[Buckets]) -> Buckets:
    """The sum, bucket by bucket."""
    if len(parts) == 1:
        return parts[0]
    numbers = np.concatenate([cells.EMPTY.keys, *(part.numbers for part in parts)])
    if not len(numbers) or numbers.min() == numbers.max():
        return single(
            int(numbers[0]) if len(numbers) else 0, cells.total([part.cells for part in parts])
        )
    sizes = np.concatenate([part.sizes for part in parts])
    whole = cells.concatenate([part.cells for part in parts])
    return gather(numbers.repeat(sizes), whole.keys, whole.values, whole.sums)
