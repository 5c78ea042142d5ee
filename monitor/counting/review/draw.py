"""Draws a sample of a fixed size with unequal chances, by priority sampling.

Each case has a random number that follows from its id. Its rank is that number divided by its
relative chance, and the cases of lowest rank are drawn. The cutoff is the lowest rank that is left
out. Weighting each drawn case by 1 / (cutoff * relative chance), or by 1 if that is less, makes
every weighted total unbiased (Duffield, Lund and Thorup, 2007).
"""

import math
from collections.abc import Iterable
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from monitor.counting.counts.cells import Ints
from monitor.counting.review.design import Floats

_FEW_REVIEWS = 10


class Lots(NamedTuple):
    """Two independent random numbers from 0 to 1 for each case."""

    draw: Floats
    order: Floats
    """Its place in the reviewers' list. Cases with the same id have the same place."""


def lots_of(ids: Iterable[str], seed: int = 0) -> Lots:
    """The random numbers of some ids. Stored draws depend on this hash, so it never changes."""
    prefix = b"%d " % seed
    digests = b"".join([blake2b(prefix + id_.encode(), digest_size=16).digest() for id_ in ids])
    numbers = (np.frombuffer(digests, "<u8") >> np.uint64(11)) / 2.0**53
    return Lots(numbers[::2], numbers[1::2])


def cutoff(ranks: Floats, order: Floats, size: int) -> float:
    """The rank below which exactly `size` cases lie, or infinity if there are no more than that.

    Several versions' predictions for one case share its `order`, and count as one.
    """
    taken = size
    while taken < len(ranks):
        taken = min(2 * taken + 2, len(ranks))
        lowest = np.argpartition(ranks, taken - 1)[:taken]
        lowest = lowest[ranks[lowest].argsort()]
        firsts = np.sort(np.unique(order[lowest], return_index=True)[1])
        if len(firsts) > size:
            return float(ranks[lowest[firsts[size]]])
    return math.inf


def weights_of(ranks: Floats, chances: Floats, cutoffs: Floats | float) -> Floats:
    """How many predictions each case stands for, or 0 if it is not drawn."""
    return np.asarray((ranks < cutoffs) / np.minimum(1, cutoffs * chances))


def sample(lots: Lots, chances: Floats, predicted: Ints, size: int) -> tuple[Ints, Floats]:
    """Draw from cases that are all at hand. Returns those drawn, in review order, and the weights.

    The weights of each predicted class are scaled to add up to its cases, as a running model's are
    when they are read.
    """
    ranks = lots.draw / chances
    rows = np.flatnonzero(ranks < (limit := cutoff(ranks, lots.order, size)))
    rows = rows[lots.order[rows].argsort()]
    weights, cases = weights_of(ranks[rows], chances[rows], limit), np.bincount(predicted)
    classes = np.flatnonzero(cases)
    column = classes.searchsorted(predicted[rows])
    sums, reviews = (np.bincount(column, each, len(classes)) for each in (weights, None))
    factors = class_factors(*np.array([cases[classes], sums, reviews], np.float64))
    return rows, weights * factors[column]


def class_factors(cases: Floats, weights: Floats, reviews: Floats) -> Floats:
    """What to multiply each predicted class's weights by, so that they add up to its cases.

    Classes are along the last axis. Of more than two, those with few reviews share one factor, as
    chance alone leaves some of many classes with none. The factor is NaN where nothing is reviewed.
    """
    if cases.shape[-1] > 2:
        is_rare = reviews < _FEW_REVIEWS
        # If no rare class has a review, they take the factor of all classes together.
        pool = is_rare | ((weights * is_rare).sum(axis=-1, keepdims=True) <= 0)
        cases, weights = (
            np.where(is_rare, (each * pool).sum(axis=-1, keepdims=True), each)
            for each in (cases, weights)
        )
    return np.asarray(cases / np.where(weights > 0, weights, np.nan))
