"""What every benchmark shares. A benchmark is a module whose `run()` yields `Result`s."""

import statistics
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Result:
    """One figure: a ratio to a peer measured in the same run, where there is a peer."""

    name: str
    figure: float
    detail: str
    at_least: float | None = None
    at_most: float | None = None

    @property
    def target(self):
        if self.at_least is not None:
            return f">= {self.at_least:g}"
        return "" if self.at_most is None else f"<= {self.at_most:g}"

    @property
    def met(self):
        too_low = self.at_least is not None and not self.figure >= self.at_least
        return not too_low and not (self.at_most is not None and not self.figure <= self.at_most)


def ratio(name, rounds, unit, **target):
    """The median ratio, with its spread, from each round's figure and that of the peer."""
    ratios = [own / peer for own, peer in rounds]
    own, peer = (shown(statistics.median(each)) for each in zip(*rounds, strict=True))
    spread = f"{shown(min(ratios))} to {shown(max(ratios))} in {len(ratios)} rounds"
    detail = f"{spread}; {own} against {peer} {unit}"
    return Result(name, statistics.median(ratios), detail, **target)


def shown(figure):
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"


def turns(*works, rounds=3):
    """Each work's seconds, round by round. They take turns, so noise falls on all alike."""

    def once(work):
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return [[once(work) for work in works] for _ in range(rounds)]


def seconds(*works, rounds=3):
    """Each work's shortest run: noise only adds time."""
    return [min(times) for times in zip(*turns(*works, rounds=rounds), strict=True)]


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="evalmon-bench-") as folder:
        yield Path(folder)
