"""Streams of counts with a known fall, for `explain`."""

from itertools import product

import numpy as np

from monitor.counting.aggregators.windows import Contents
from monitor.counting.counts import cells
from monitor.counting.counts.rekey import resliced
from monitor.events.vocabulary import FIRST_CLASS
from monitor.metrics.window_stats import Classes, WindowStats
from monitor.queries.analysis.explain import explain
from monitor.queries.analysis.measure import Measure
from monitor.queries.analysis.timeline import Bucket

START, HOUR = 1_772_409_600, 3600  # 2 March 2026
BINARY = Classes(("legit", "fraud"), (FIRST_CLASS, FIRST_CLASS + 1), "fraud")


class Stream:
    """Counts from `matrices[bucket, group, actual, predicted]`.

    A group is one combination of the segments' values, and `groups` has a mapping for each.
    """

    def __init__(self, groups, matrices, classes=BINARY, crosses=None, step=HOUR):
        self.classes, self.crosses, self.segments = classes, crosses or {}, {}
        members = [[True] * len(groups)]
        crossed = [
            group | {name: " & ".join(map(group.get, own)) for name, own in self.crosses.items()}
            for group in groups
        ]
        for segment, value in sorted({pair for group in crossed for pair in group.items()}):
            self.segments.setdefault(segment, {})[value] = len(members)
            members.append([group.get(segment) == value for group in crossed])
        by_slice = np.einsum("sg,bgap->bsap", np.array(members, int), np.asarray(matrices))
        actual, predicted = np.array(list(product(classes.codes, repeat=2))).T
        one = cells.gather(cells.cell(actual, predicted), np.ones(len(actual), np.int64))
        keys = np.concatenate([resliced(one, np.array([s])).keys for s in range(len(members))])
        self.buckets = [
            Bucket(START + i * step, START + (i + 1) * step, cells.gather(keys, own.ravel()))
            for i, own in enumerate(by_slice)
        ]

    def explain(self, metric="recall", class_name=None, since=None):
        """`since` is a bucket's number."""
        like = WindowStats(Contents(()), self.classes)
        measure = Measure.find(metric, self.classes, class_name)
        moment = None if since is None else self.buckets[since].start
        return explain(self.buckets, measure, like, self.segments, self.crosses, moment)


def of_positives(hits, positives):
    """Matrices that hold only actual positives."""
    hits = np.asarray(hits)
    matrices = np.zeros((*hits.shape, 2, 2), np.int64)
    matrices[..., 1, 0], matrices[..., 1, 1] = positives - hits, hits
    return matrices


def countries(**counts):
    """Each country's (hits, positives) in each bucket."""
    hits, positives = np.array(list(counts.values())).T
    return Stream([{"country": name} for name in counts], of_positives(hits, positives))


SEGMENTS = {"country": ["US", "BR", "DE", "IN", "JP", "MX"], "channel": ["web", "app", "store"]}
GROUPS = [dict(zip(SEGMENTS, own, strict=True)) for own in product(*SEGMENTS.values())]
CROSS = {"country & channel": ("country", "channel")}
BUCKETS, POSITIVES = 100, 400
KINDS = ("slice", "cross", "mix", "everywhere", "none")


def simulated(kind, random, wobble=0.0):
    """A stream of 40,000 positives with a change of one kind, its onset, and the slice to name.

    Shares and recalls are drawn anew each time. `wobble` is the standard deviation, in log odds, by
    which each country's recall varies from bucket to bucket.
    """
    countries, channels = (random.dirichlet([8] * len(own)) for own in SEGMENTS.values())
    share = np.tile(np.outer(countries, channels), (BUCKETS, 1, 1))
    odds = random.normal(1.4, 0.5, (6, 1)) + random.normal(0, 0.3, 3) + np.zeros(share.shape)
    onset = int(random.integers(40, 86))
    country, channel = random.integers(6), random.integers(3)
    named = ("country", SEGMENTS["country"][country])
    if kind == "mix":
        odds[:, country] = -0.4
        share[onset:, country] *= 2.5
    if kind == "everywhere":
        odds[onset:] -= 0.3
    odds += random.normal(0, wobble, (BUCKETS, 6, 1))
    recall = 1 / (1 + np.exp(-odds))
    if kind == "slice":
        recall[onset:, country] -= 0.15
    if kind == "cross":
        recall[onset:, country, channel] -= 0.25
        named = ("country & channel", f"{named[1]} & {SEGMENTS['channel'][channel]}")
    share, recall = (array.reshape(BUCKETS, -1) for array in (share, recall.clip(0)))
    positives = random.multinomial(POSITIVES, share / share.sum(axis=1, keepdims=True))
    matrices = of_positives(random.binomial(positives, recall), positives)
    return Stream(GROUPS, matrices, crosses=CROSS), onset, named


def is_right(kind, explanation, named):
    """Whether the finding is the simulated one, with the very slice where one is to be named."""
    if explanation.finding != {"cross": "slice"}.get(kind, kind):
        return False
    first = explanation.slices[0]
    return kind in ("everywhere", "none") or (first.segment, first.value) == named
