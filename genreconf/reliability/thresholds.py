"""The confidence from which answers meet a target accuracy, with a stated certainty."""

import math
from dataclasses import dataclass, replace
from typing import Final

import numpy as np

from genreconf.arrays import Array

NEVER: Final = 2.0  # A threshold that no confidence reaches.
RISK: Final = 0.05  # The chance that `auto` answers miss the target accuracy.

# Stored models work out their thresholds when they are loaded, so these constants must not change.
_MARGIN_IN_STANDARD_ERRORS: Final = 0.6
_LARGEST_MARGIN: Final = 0.06  # As a share of the error rate that the target allows.
_RESERVE_SIZES: Final = 1 / 3, 1 / 9, 1 / 27  # Relative to the most promising cut.
_RESERVE_RISK: Final = 0.07  # The share of the risk that each of those cuts starts with.


@dataclass(frozen=True)
class Bound:
    """How thresholds are set.

    Attributes:
        risk: The chance that a threshold is too low for the models that gave the answers. By
            default it leaves a part of `RISK` for the final model's being another than the folds'.
        starts: The number of cuts that share the risk, unless one is known to be promising.
        cuts: How many cuts are tested at most.
        floor: No answer is accepted that is less likely than this to be right.
        planned: False in models of formats 1 and 2, which keep their thresholds. There each stratum
            has the whole risk, the starting cuts end at the floor, and the target has no margin.
    """

    risk: float = 0.02
    starts: int = 8
    cuts: int = 1000
    floor: float = 0.5
    planned: bool = True

    def shared_among(self, strata: int) -> "Bound":
        """The bound of each of several strata that must all meet the target."""
        return replace(self, risk=self.risk / max(strata, 1)) if self.planned else self

    def fewest_records(self, target: float, share: float = 1) -> int:
        """The fewest answers, all right, that prove the target with this `share` of the risk."""
        tested = target + _LARGEST_MARGIN * (1 - target) * self.planned
        return math.ceil(math.log(self.risk * share) / math.log(tested))

    def lowest_threshold(
        self,
        confidence: Array,
        right: Array,
        weights: Array,
        clusters: Array,
        target: float,
        *,
        is_probability: bool = False,
    ) -> float:
        """The lowest confidence at and above which held-out answers are credibly on target.

        Each cut (candidate threshold), from the strictest down, gets a binomial test. Taking the
        best of many tests would exceed the risk, so the risk is divided among a few starting cuts,
        chosen without looking at `right`. A cut that passes hands its share on to the next, and a
        cut that fails loses it (Wiens's fallback procedure).

        Accuracy is by weight. Answers with the same number in `clusters` may be right or wrong
        together. A confidence that `is_probability` tells which cut is likeliest to pass.
        """
        from scipy.special import betainc  # Slow to import.

        order = np.argsort(-confidence, kind="stable")[: np.count_nonzero(confidence > 0)]
        if not len(order):
            return NEVER
        typical_weight = np.average(weights.astype(float), weights=weights)
        confidence, right, weights = confidence[order], right[order], weights[order].astype(float)
        ends = np.flatnonzero(np.diff(confidence, append=-1))  # A cut never parts equal answers.
        totals, hits = np.cumsum(weights)[ends], np.cumsum(weights * right)[ends]
        sizes = _effective_sizes(weights, clusters[order])[ends]
        if self.planned:  # A cut that happens to lack the heavy records will meet them in use.
            sizes = np.minimum(sizes, totals / typical_weight)
        # Past the cut where right answers lead by most, more are wrong than right.
        lead = hits - self.floor * totals
        above_floor = totals <= totals[lead == lead.max(initial=0)].max(initial=0)

        is_aimed = self.planned and is_probability
        fewest = self.fewest_records(target, 1 if is_aimed else 1 / self.starts)
        cuts = np.flatnonzero((above_floor | self.planned) & (sizes.round(6) >= fewest))
        if not len(cuts):
            return NEVER
        # With small weights, rounding to whole records would join most of the cuts.
        amounts = totals / typical_weight if self.planned else totals
        if is_aimed:
            expected = np.cumsum(weights * confidence)[ends] / totals
            risk_shares = self._aimed_shares(cuts, sizes, expected, target)
        else:
            starts = _spread(cuts, amounts, self.starts + 1)[:-1]
            risk_shares = np.bincount(starts, minlength=len(ends)) / self.starts
        tested = np.union1d(_spread(cuts, amounts, self.cuts), np.flatnonzero(risk_shares))
        correct, sizes = (sizes * hits / totals)[tested], sizes[tested]
        needed = target + _margins(target, sizes) * self.planned
        p_values = np.where(correct > 0, betainc(correct, sizes - correct + 1, needed), 1)
        threshold, risk = NEVER, 0.0
        for cut, p_value in zip(tested, p_values, strict=True):
            risk += risk_shares[cut] * self.risk
            if risk and p_value <= risk:
                threshold = float(confidence[ends[cut]])
            else:
                risk = 0.0
        return max(threshold, float(confidence[ends[above_floor]].min(initial=NEVER)))

    def _aimed_shares(self, cuts: Array, sizes: Array, expected: Array, target: float) -> Array:
        """Each cut's share of the risk, given the accuracy that its confidences lead one to expect.

        Most goes to the cut that is expected to beat the target by the most standard errors. In
        case the confidences are too high, stricter cuts get a reserve, if they are large enough.
        """
        best = cuts[np.argmax((expected[cuts] - target) * np.sqrt(sizes[cuts]))]
        shares = np.zeros(len(sizes))
        for size in np.multiply(_RESERVE_SIZES, sizes[best]):
            if size >= self.fewest_records(target, _RESERVE_RISK):
                shares[np.argmax(sizes >= size)] += _RESERVE_RISK
        shares[best] += 1 - shares.sum()
        return shares


def _spread(cuts: Array, amounts: Array, count: int) -> Array:
    """`count` of the cuts, spaced so that their `amounts` of answers rise by a constant factor."""
    wanted = np.geomspace(amounts[cuts[0]], amounts[cuts[-1]], count).round()
    return cuts[np.searchsorted(amounts[cuts], wanted).clip(max=len(cuts) - 1)]


def _margins(target: float, sizes: Array) -> Array:
    """What is added to the target, since the final model is a little surer than the folds' were."""
    errors = np.sqrt(target * (1 - target) / sizes)
    return np.minimum(_MARGIN_IN_STANDARD_ERRORS * errors, _LARGEST_MARGIN * (1 - target))


def _effective_sizes(weights: Array, clusters: Array) -> Array:
    """Kish's effective sample size of the first 1, 2, 3... answers, given their clusters."""
    by_cluster = np.argsort(clusters, kind="stable")
    before = np.cumsum(weights[by_cluster]) - weights[by_cluster]
    earlier_in_cluster = np.empty_like(weights)
    earlier_in_cluster[by_cluster] = (
        before - before[np.searchsorted(clusters[by_cluster], clusters[by_cluster])]
    )
    squares = np.cumsum(weights * (weights + 2 * earlier_in_cluster))
    return np.cumsum(weights) ** 2 / squares
