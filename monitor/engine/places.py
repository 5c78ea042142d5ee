"""Which of a segment's values are counted apart, when there are more values than the limit.

A value that is counted apart is said to have a place. The others count together as `__other__`.
When one of those has real traffic, it takes the place of the value with the least, whose counts
then join `__other__`, so that totals stay exact.
"""

import zlib
from collections.abc import Iterator, Mapping
from heapq import nlargest

from msgspec import Struct

from monitor.counting.counts.tiers import DAY, HOUR
from monitor.events.vocabulary import MAX_SLICES, OTHER, Vocabulary

_HALF_LIFE = DAY
# To displace another, a value needs this many recent predictions, and also this fraction of what
# it would have if all places shared the traffic evenly.
_MIN_TRAFFIC, _MIN_PART = 30, 0.1
# It also needs this many times the other's traffic, so that two values do not swap by chance.
_LEAD = 2
_MAX_CONTENDERS = 1000


class _Traffic(Struct):
    """One segment's recent predictions. Each counts for half as much with every day that passes."""

    time: float
    total: float = 0
    placed: dict[int, float] = {}
    """By slice code."""
    contenders: dict[int, float] = {}
    """By a hash of the value, so that no text is kept for a value that cannot be named."""

    def age(self, now: float) -> None:
        if now - self.time >= HOUR:
            left, self.time = 0.5 ** ((now - self.time) / _HALF_LIFE), now
            self.total *= left
            self.placed = {code: count * left for code, count in self.placed.items()}
            self.contenders = {key: count * left for key, count in self.contenders.items()}


class Places(Struct):
    """One model's traffic by segment value."""

    traffic: dict[str, _Traffic] = {}
    merged: dict[int, int] = {}
    """For each slice that has given up its place, the `__other__` that it is now part of."""

    def update(
        self, names: Vocabulary, segment: str, counts: Mapping[str, int], limit: int, now: float
    ) -> dict[int, int]:
        """Note a batch's predictions by value, in order of first use, and give out places.

        Returns the part of `merged` that is new. The caller must move those slices' counts.
        """
        recent = self.traffic.setdefault(segment, _Traffic(now))
        recent.age(now)
        recent.total += sum(counts.values())
        unplaced = {}
        for value, count in counts.items():
            if (code := names.slices.get((segment, value))) is not None:
                recent.placed[code] = recent.placed.get(code, 0) + count
            elif value != OTHER:
                key = zlib.crc32(value.encode(errors="surrogatepass"))
                recent.contenders[key] = recent.contenders.get(key, 0) + count
                unplaced[value] = key
        merged = dict(self._give_places(names, segment, unplaced, limit)) if unplaced else {}
        if len(recent.contenders) > 2 * _MAX_CONTENDERS:
            kept = nlargest(_MAX_CONTENDERS, recent.contenders, recent.contenders.__getitem__)
            recent.contenders = {key: recent.contenders[key] for key in kept}
        self.merged |= merged
        return merged

    def _give_places(
        self, names: Vocabulary, segment: str, unplaced: Mapping[str, int], limit: int
    ) -> Iterator[tuple[int, int]]:
        """Give places to values that have none, and yield each displaced slice with its
        `__other__`.
        """
        recent = self.traffic[segment]
        traffic = {value: recent.contenders[key] for value, key in unplaced.items()}
        least = max(_MIN_TRAFFIC, _MIN_PART * recent.total / max(limit, 1))
        order = list(unplaced)
        if len(order) > limit - names.values_in(segment):  # the busy ones get the places left
            order.sort(key=lambda value: -traffic[value] * (traffic[value] >= least))
        for value in order:
            if names.slices.issued >= MAX_SLICES - 1:
                return
            if names.values_in(segment) >= limit:
                if traffic[value] < least:
                    return
                placed = {c: name for name, c in names.slices.items() if name[0] == segment}
                placed.pop(names.slices.get((segment, OTHER), 0), None)
                idlest = min(placed, key=lambda code: recent.placed.get(code, 0), default=None)
                if idlest is None or traffic[value] < _LEAD * recent.placed.get(idlest, 0):
                    return
                recent.placed.pop(idlest, None)
                names.forget((), (), [placed[idlest]])
                yield idlest, names.slice_code(segment, OTHER, limit)
            # Under a limit that has been lowered, the place that was just freed is still given.
            code = names.slice_code(segment, value, MAX_SLICES)
            recent.placed[code] = recent.contenders.pop(unplaced[value], traffic[value])
