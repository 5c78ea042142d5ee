"""Each prediction's relative chance of review: higher where errors are likely, and never zero.

A prediction's stratum is its class, its guide's class and a band of its risk. The risk is the
chance of an error if the scores are taken at their word. A design is learned from the number of
predictions in each stratum, and never from outcomes. A poor design costs precision and cannot bias
a figure, because each review is weighted by the inverse of its chance.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from monitor.counting.counts.bins import EDGES, NO_SCORE
from monitor.counting.counts.cells import Counts, Ints
from monitor.counting.counts.changes import Rows
from monitor.counting.review.weights import guide_codes
from monitor.events.vocabulary import FIRST_CLASS

Floats = NDArray[np.float64]
# The shares of the budget that are spent evenly, by predicted class, and by the risk of an error.
# The even part is what finds a blind spot, where the model is sure and wrong.
_EVENLY, _BY_CLASS, _BY_RISK = 0.15, 0.15, 0.7
# Bands are this wide in the log odds of the risk. Band 0 is for predictions with no score.
_BAND_WIDTH, _MIDDLE_BAND = 0.5, 32
_UNSCORED_ODDS, _MAX_ODDS = 0.1, 3.0
# A guide is assumed to contradict this share of the errors.
_GUIDE_SENSITIVITY = 0.85
# A guide is followed only if it gives some class this many times as often where the model gives it
# as elsewhere, and by this many standard errors.
_MIN_LIFT, _MIN_Z = 1.5, 3.0
_RAREST_CLASS = 0.002
_GUIDE_BIT, _CLASS_BIT = 6, 20


def strata_of(rows: Rows, classes: Mapping[str, int], positive: int | None) -> Ints:
    """Each row's stratum, packed in one number. `classes` has each class's code."""
    predicted = rows.predicted.astype(np.int64)
    bins, is_of_predicted = rows.bin * (positive is not None), predicted == positive
    if width := rows.class_bins.shape[1]:
        column = predicted - FIRST_CLASS
        of_class = rows.class_bins[np.arange(len(rows)), column.clip(0, width - 1)]
        usable = (bins == NO_SCORE) & (column < width)
        bins, is_of_predicted = np.where(usable, of_class, bins), is_of_predicted | usable
    score = EDGES[bins.clip(1) - 1].clip(1e-9, 1 - 1e-9)
    log_odds = np.log(score / (1 - score)) * np.where(is_of_predicted, -1, 1)
    band = np.rint(log_odds / _BAND_WIDTH + _MIDDLE_BAND).clip(1, (1 << _GUIDE_BIT) - 1)
    band = np.where(bins == NO_SCORE, 0, band).astype(np.int64)
    return np.asarray(predicted << _CLASS_BIT | guide_codes(rows, classes) << _GUIDE_BIT | band)


class Strata(NamedTuple):
    """Packed strata, unpacked."""

    predicted: Ints
    guide: Ints
    """The code of the guide's class, or 0 for none."""
    odds: Floats
    """The odds of an error, by the score."""

    @classmethod
    def of(cls, packed: Ints) -> Self:
        """Unpack what `strata_of` gives."""
        band = packed % (1 << _GUIDE_BIT)
        odds = np.where(band, np.exp((band - _MIDDLE_BAND) * _BAND_WIDTH), _UNSCORED_ODDS)
        return cls(packed >> _CLASS_BIT, packed % (1 << _CLASS_BIT) >> _GUIDE_BIT, odds)


class Design(Struct, array_like=True):
    """How a budget is shared among the strata. The defaults serve until any traffic is known."""

    positive: int | None
    least_odds: float = 0.02
    """The median odds of an error. Lower odds count as these, as very sure scores mean little."""
    contradicted: float | None = 0.1
    """The share of right predictions that the guide contradicts, or None if it is not followed."""
    mean_spread: float = 0.25
    class_shares: dict[int, float] = {}
    """Each predicted class's share of the predictions."""
    flags_confirmed: float = 0.5
    """The share of the predictions of the positive class that the guide agrees with."""

    @classmethod
    def learn(cls, traffic: Counts, positive: int | None) -> Self:
        """The design for traffic that has the given number of predictions in each stratum."""
        if not len(traffic):
            return cls(positive)
        strata, counts = Strata.of(traffic.keys), traffic.values
        order = strata.odds.argsort()
        median = strata.odds[order][counts[order].cumsum().searchsorted(counts.sum() / 2)]
        by_class = np.bincount(strata.predicted, counts) / counts.sum()
        shares = {code: share for code, share in enumerate(by_class.tolist()) if share}
        design = cls(positive, float(median), _contradicted(strata, counts, median), 1.0, shares)
        mean = np.average(design._spread(strata), weights=counts)
        design.mean_spread = float(mean) or 1.0
        flags = counts * (strata.predicted == positive) * (strata.guide > 0)
        if design.contradicted is not None and flags.any():
            confirmed = np.average(strata.guide == positive, weights=flags)
            design.flags_confirmed = float(np.clip(confirmed, 0.05, 0.95))
        return design

    def chances(self, packed: Ints) -> Floats:
        """Each stratum's chance of review, relative to that of the average prediction."""
        distinct, index = np.unique(packed, return_inverse=True)
        strata = Strata.of(distinct)
        unseen = _RAREST_CLASS if self.class_shares else 0.1
        share = np.array([self.class_shares.get(c, unseen) for c in strata.predicted.tolist()])
        if self.positive is None:
            part = np.full(len(share), 1 / (len(self.class_shares) or 10))
        else:
            part = (strata.predicted == self.positive) * 1.0
            # The guide splits these in two, and the smaller group has more of their variance.
            roots = np.sqrt([1 - self.flags_confirmed, self.flags_confirmed])
            of_group = 1 / roots.take(strata.guide == self.positive) / roots.sum()
            part *= np.where(strata.guide, of_group, 1)
        by_class = part / share.clip(min=_RAREST_CLASS / max(len(self.class_shares), 1))
        by_risk = self._spread(strata) / self.mean_spread
        return np.asarray(_EVENLY + _BY_CLASS * by_class + _BY_RISK * by_risk)[index]

    def guided(self, strata: Strata, odds: Floats) -> Floats:
        """Some odds of an error, updated by whether the guide contradicts the prediction."""
        if self.contradicted is None:
            return odds
        if_contradicted = _GUIDE_SENSITIVITY / self.contradicted
        if_agreed = (1 - _GUIDE_SENSITIVITY) / (1 - self.contradicted)
        ratio = np.where(strata.guide == strata.predicted, if_agreed, if_contradicted)
        return np.asarray(odds * np.where(strata.guide, ratio, 1))

    def _spread(self, strata: Strata) -> Floats:
        """About the standard deviation of being an error, by which Neyman's rule shares a budget.

        It is 0 for predictions of the positive class, which have their share by class.
        """
        odds = self.guided(strata, strata.odds.clip(self.least_odds, _MAX_ODDS))
        return np.asarray(np.sqrt(odds) * (strata.predicted != self.positive))


def _contradicted(strata: Strata, counts: Ints, median_odds: float) -> float | None:
    """How often the guide contradicts the surest predictions, or None if it seems to guess."""
    counts = counts * (strata.guide > 0)
    agrees, total = strata.guide == strata.predicted, max(int(counts.sum()), 1)
    width = int(max(strata.predicted.max(), strata.guide.max())) + 1
    by_model, by_guide = (np.bincount(codes, counts, width) for codes in strata[:2])
    by_both = np.bincount(strata.predicted, counts * agrees, width)
    expected = by_model * by_guide / total
    variance = expected * (1 - by_model / total) * (1 - by_guide / total)
    is_lifted = by_both * (total - by_model) >= _MIN_LIFT * (by_guide - by_both) * by_model
    if not (is_lifted & (by_both - expected > _MIN_Z * np.sqrt(variance))).any():
        return None
    surest = counts * (strata.odds <= median_odds)
    return float(np.clip((surest * ~agrees).sum() / max(surest.sum(), 1), 0.02, 0.5))
