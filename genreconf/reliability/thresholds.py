"""The confidence from which answers meet a target accuracy, with 95% certainty."""

import math

import numpy as np

from genreconf.arrays import Array

RISK = 0.05
NEVER = 2.0  # A threshold that no confidence reaches.

_CUTS = 1000
_STARTS = 8


def fewest_records(target: float) -> int:
    """How many held-out answers, all of them right, it takes to show that a target is met."""
    return math.ceil(math.log(RISK / _STARTS) / math.log(target))


def lowest_threshold(confidence: Array, right: Array, target: float) -> float:
    """The lowest confidence at and above which held-out answers are credibly on target.

    Each cut, from the strictest down, gets an exact binomial test. Taking the best of many tests
    would overspend the risk, so it is dealt out among a few starting cuts. A cut that passes hands
    its risk on to the next, and one that fails loses it (Wiens's fallback procedure).
    """
    from scipy.special import betainc  # Slow to import, and `predict` seldom needs it.

    order = np.argsort(-confidence, kind="stable")
    confidence, hits = confidence[order], np.cumsum(right[order])
    sizes = np.flatnonzero(np.diff(confidence, append=-1) != 0) + 1
    sizes = sizes[(sizes >= fewest_records(target)) & (confidence[sizes - 1] > 0)]
    if not len(sizes):
        return NEVER

    def places(count: int) -> Array:
        wanted = np.geomspace(sizes[0], sizes[-1], count).round()
        return np.searchsorted(sizes, wanted).clip(max=len(sizes) - 1)

    fresh = np.bincount(places(_STARTS + 1)[:-1], minlength=len(sizes)) * RISK / _STARTS
    tested = np.union1d(places(_CUTS), np.flatnonzero(fresh))
    correct = hits[sizes[tested] - 1]
    chances = np.where(correct > 0, betainc(correct, sizes[tested] - correct + 1, target), 1)
    threshold, risk = NEVER, 0.0
    for place, chance in zip(tested, chances, strict=True):
        risk += fresh[place]
        if risk and chance <= risk:
            threshold = float(confidence[sizes[place] - 1])
        else:
            risk = 0.0
    return threshold
