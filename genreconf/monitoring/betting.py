"""Tests of accuracy that stay valid however often they are repeated as audits come in.

A gambler stakes a fixed share of their wealth on each audited answer, at odds that are fair if the
hypothesis is just true. Wealth is then a test martingale, or e-process: by Ville's inequality, the
chance that it ever reaches 1 / risk is at most that risk. Several gamblers share the first unit of
wealth, with stakes that suit small and large departures from the hypothesis.
"""

import math

import numpy as np

from genreconf.arrays import Array
from genreconf.reliability.thresholds import NEVER, RISK

# The error rates that the gamblers expect, as multiples of the rate under the hypothesis.
_FEWER_ERRORS = np.array([0.92, 0.82, 0.68, 0.45, 0.1])
_MORE_ERRORS = np.array([1.1, 1.25, 1.5, 2.0, 3.5])
_LARGEST_LOSS = 0.95  # No answer, however much it weighs, costs a gambler more of their wealth.


def fewest_audits(target: float) -> int:
    """About how many audited answers, all of them right, it takes to show that a target is met."""
    best_gain = math.log1p((1 - _FEWER_ERRORS[-1]) * (1 - target) / target)
    return math.ceil(math.log(len(_FEWER_ERRORS) / RISK) / best_gain)


def evidence_above(right: Array, weights: Array, accuracy: float) -> Array:
    """The wealth after each answer, from bets that the weighted accuracy is above `accuracy`."""
    return _wealth(right - accuracy, weights, (1 - _FEWER_ERRORS) / accuracy, accuracy)


def is_refuted(right: Array, weights: Array, accuracy: float, risk: float = RISK) -> bool:
    """Whether the answers, in the order in which they came, ever showed a lower accuracy."""
    wealth = _wealth(accuracy - right, weights, (_MORE_ERRORS - 1) / accuracy, 1 - accuracy)
    return bool((wealth >= 1 / risk).any())


def lowest_threshold(
    scores: Array, right: Array, weights: Array, target: float, floor: float
) -> float:
    """The lowest score, not under `floor`, from which answers are shown to meet the target.

    Thresholds are tested from the strictest down. The risk is dealt out among a few starting
    thresholds, chosen from the scores alone. One that passes hands its risk on to the next, and one
    that fails loses it (Wiens's fallback procedure). Most goes to the answers whose score is at
    least the target, where the evidence is strongest if the scores are honest probabilities.
    """
    order = np.argsort(-scores, kind="stable")[: np.count_nonzero((scores > 0) & (scores >= floor))]
    if not len(order):
        return NEVER
    scores, right, weights = scores[order], right[order], weights[order]
    ends = np.flatnonzero(np.append(scores[1:] != scores[:-1], True))  # Equal scores stay together.
    wealth = evidence_above(right, weights, target)[ends]
    surest = max(int((scores >= target).sum()), 3 * fewest_audits(target))
    fresh_risk = np.zeros(len(ends))
    for count, share in (surest / 4, 0.1), (surest / 2, 0.1), (surest, 0.7), (2 * surest, 0.1):
        fresh_risk[np.searchsorted(ends[:-1] + 1, count)] += share * RISK
    # Past the point where right answers lead by most, more are wrong than right.
    lead = np.cumsum(weights * (right - 0.5))[ends]
    last_useful = np.flatnonzero(lead == lead.max())[-1]
    threshold, risk = NEVER, 0.0
    for place, end in enumerate(ends):
        risk += fresh_risk[place]
        if wealth[place] * risk >= 1:
            threshold = float(scores[min(end, ends[last_useful])])
        else:
            risk = 0.0
    return threshold


def _wealth(payoffs: Array, weights: Array, stakes: Array, worst_loss: float) -> Array:
    """The gamblers' mean wealth after each payoff. None is below minus `worst_loss`."""
    if not weights.any():
        return np.ones(len(payoffs))
    weights = weights * weights.sum() / (weights**2).sum()
    stakes = np.minimum(stakes, _LARGEST_LOSS / (worst_loss * weights.max()))
    log_wealth = np.log1p(np.outer(weights * payoffs, stakes)).cumsum(axis=0)
    return np.exp(log_wealth.clip(max=500)).mean(axis=1)
