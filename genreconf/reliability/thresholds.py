"""The confidence from which answers meet a target accuracy, with a stated certainty."""

import math
from dataclasses import dataclass
from typing import Final

import numpy as np

from genreconf.arrays import Array

NEVER: Final = 2.0  # A threshold that no confidence reaches.
RISK: Final = 0.05  # That the promise is broken.


@dataclass(frozen=True)
class Bound:
    """How thresholds are set.

    Attributes:
        risk: The chance that a threshold is too low for the models that gave the answers. By
            default it leaves a part of `RISK` for the final model's being another than the folds'.
        starts: Among how many cuts that risk is dealt out.
        cuts: How many cuts are tested at most.
        floor: No answer is accepted that is less likely than this to be right.
    """

    risk: float = 0.02
    starts: int = 8
    cuts: int = 1000
    floor: float = 0.5
    planned: bool = True

    def fewest_records(self, target: float) -> int:
        """How many held-out answers, all of them right, it takes to show that a target is met."""
        return math.ceil(math.log(self.risk / self.starts) / math.log(target))

    def lowest_threshold(
        self, confidence: Array, right: Array, weights: Array, units: Array, target: float
    ) -> float:
        """The lowest confidence at and above which held-out answers are credibly on target.

        Each cut, from the strictest down, gets a binomial test. Taking the best of many tests would
        overspend the risk, so it is dealt out among a few starting cuts. A cut that passes hands
        its risk on to the next, and one that fails loses it (Wiens's fallback procedure).

        Answers with the same number in `units` may be right or wrong together.
        """
        from scipy.special import betainc  # Slow to import.

        order = np.argsort(-confidence, kind="stable")[: np.count_nonzero(confidence > 0)]
        confidence, right, weights = confidence[order], right[order], weights[order].astype(float)
        ends = np.flatnonzero(np.diff(confidence, append=-1))  # A cut never parts equal answers.
        totals, hits = np.cumsum(weights)[ends], np.cumsum(weights * right)[ends]
        sizes = _effective_sizes(weights, units[order])[ends]
        # Past the cut where right answers lead by most, more are wrong than right.
        lead = hits - self.floor * totals
        above_floor = totals <= totals[lead == lead.max(initial=0)].max(initial=0)
        cuts = np.flatnonzero(above_floor & (sizes.round(6) >= self.fewest_records(target)))
        if not len(cuts):
            return NEVER

        def spread(count: int) -> Array:
            wanted = np.geomspace(totals[cuts[0]], totals[cuts[-1]], count).round()
            return cuts[np.searchsorted(totals[cuts], wanted).clip(max=len(cuts) - 1)]

        fresh = np.bincount(spread(self.starts + 1)[:-1], minlength=len(ends)) / self.starts
        tested = np.union1d(spread(self.cuts), np.flatnonzero(fresh))
        correct = (sizes * hits / totals)[tested]
        chances = np.where(correct > 0, betainc(correct, sizes[tested] - correct + 1, target), 1)
        threshold, risk = NEVER, 0.0
        for cut, chance in zip(tested, chances, strict=True):
            risk += fresh[cut] * self.risk
            if risk and chance <= risk:
                threshold = float(confidence[ends[cut]])
            else:
                risk = 0.0
        return threshold


def _effective_sizes(weights: Array, units: Array) -> Array:
    """How many independent answers the first 1, 2, 3... are worth: Kish's size, over the units."""
    by_unit = np.argsort(units, kind="stable")
    before = np.cumsum(weights[by_unit]) - weights[by_unit]
    earlier_in_unit = np.empty_like(weights)
    earlier_in_unit[by_unit] = before - before[np.searchsorted(units[by_unit], units[by_unit])]
    squares = np.cumsum(weights * (weights + 2 * earlier_in_unit))
    return np.cumsum(weights) ** 2 / squares
