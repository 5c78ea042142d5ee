"""Two versions' counts with a known difference, for `compare`."""

import numpy as np

from monitor.counting.aggregators.windows import Contents
from monitor.metrics.window_stats import WindowStats
from monitor.queries.analysis.jackknife import difference, leaving_out
from monitor.queries.analysis.measure import Measure
from monitor.queries.comparison.blocks import MIN_BLOCKS, VersionCounts, in_blocks
from monitor.queries.comparison.compare import ALPHA, compare
from monitor.queries.comparison.paired_blocks import ANYTIME_BLOCKS
from tests.support.falls import BINARY, Stream, of_positives

LIKE = WindowStats(Contents(()), BINARY)
RECALL = Measure.find("recall", BINARY)


def streams(baseline, candidate, positives):
    """From each version's hits by bucket and country."""
    groups = [{"country": f"c{n}"} for n in range(np.shape(baseline)[1])]
    return [Stream(groups, of_positives(hits, positives)) for hits in (baseline, candidate)]


def compared(both, buckets=slice(None), measure=RECALL, by_segment=False, **options):
    old, new = (
        VersionCounts(n, s.buckets[buckets], LIKE)
        for n, s in zip(("old", "new"), both, strict=True)
    )
    return compare(old, new, measure, both[0].segments if by_segment else None, **options)


def first_verdicts(baseline, candidate, positives):
    """Read a live comparison after every bucket. Gives each run's first verdict, and its bucket.

    A verdict is 1, -1 or 0 for none. The runs go through the jackknife together, as slices.
    """
    both = streams(baseline, candidate, positives)
    codes = list(both[0].segments["country"].values())
    signs, ends = np.zeros((2, len(codes)))
    for end in range(MIN_BLOCKS, len(baseline) + 1):
        versions = [VersionCounts("", own.buckets[:end], LIKE) for own in both]
        blocks = in_blocks(versions, ANYTIME_BLOCKS, True, max(codes) + 1)
        found = difference(*(leaving_out(own, LIKE, RECALL, codes) for own in blocks))
        new = (signs == 0) & (np.abs(found.value) > found.anytime_radius(ALPHA, end))
        signs[new], ends[new] = np.sign(found.value[new]), end
    return signs, ends


def hits(random, shape, positives, gain=0.0, shared=True, wobble=0.0, run=1):
    """Both versions' hits among the positives of each bucket and country. Recall is about 0.8.

    On `shared` cases the two disagree on a tenth. Each version's recall also strays by itself, with
    the standard deviation `wobble`, and stays there for a `run` of buckets.
    """
    strays = random.normal(0, wobble, (2, shape[0] // run + 1, shape[1])).repeat(run, axis=1)
    old, new = 0.8 + strays[:, : shape[0]]
    new = new + gain
    if not shared:
        return random.binomial(positives, [old.clip(0, 1), new.clip(0, 1)])
    apart = np.maximum(0.1, np.abs(new - old))
    kinds = np.stack(
        [(apart + old - new) / 2, (apart + new - old) / 2, (old + new - apart) / 2], -1
    )
    kinds = np.append(kinds, (1 - kinds.sum(-1, keepdims=True)).clip(0), -1)
    only_old, only_new, both, _ = np.moveaxis(
        random.multinomial(positives, kinds / kinds.sum(-1, keepdims=True)), -1, 0
    )
    return both + only_old, both + only_new
