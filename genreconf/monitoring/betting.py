"""Tests of accuracy that stay valid however often they are repeated as audits come in.

A gambler stakes a fixed share of their wealth on each audited answer, at odds that are fair if the
hypothesis is just true. Wealth is then a test martingale, or e-process: by Ville's inequality, the
chance that it ever reaches 1 / risk is at most that risk. Several gamblers share the first unit of
wealth, with stakes that suit small and large departures from the hypothesis.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from genreconf.arrays import Array
from genreconf.reliability.thresholds import NEVER, RISK

# The departures that the gamblers expect, in standard deviations of one answer, and their shares of
# the wealth. A departure d takes about 6 / d^2 answers to show, so most goes on some hundreds.
_DEPARTURES = np.array([0.03, 0.06, 0.11, 0.2, 0.4])
_SHARES = np.array([0.1, 0.2, 0.4, 0.2, 0.1])
_LEAST_SCORE, _TINY = 1e-6, 1e-100
_LARGEST_LOSS = 0.95  # No answer, however much it weighs, costs a gambler more of their wealth.


@cache
def fewest_audits(target: float) -> int:
    """About how many audited answers, all of them right, it takes to show that a target is met."""
    most = min(math.ceil(10 / (1 - target)), 1_000_000)
    return int(np.argmax(evidence_above(np.ones(most), np.ones(most), target) >= 1 / RISK)) + 1


def evidence_above(right: Array, weights: Array, accuracy: float) -> Array:
    """The wealth after each answer, from bets that the weighted accuracy is above `accuracy`."""
    return _wealth(right - accuracy, weights, worst_loss=accuracy)


def binomial_evidence(right: Array, weights: Array, accuracy: float) -> Array:
    """One over the p-value of each first so many answers, with Kish's effective size.

    It needs a third less margin than the bets do, but only a sample of a fixed size may use it.
    """
    from scipy.special import betainc  # Slow to import.

    totals = weights.cumsum().clip(_TINY)
    sizes = totals**2 / (weights**2).cumsum().clip(_TINY)
    hits = sizes * (weights * right).cumsum() / totals
    return 1 / np.where(hits > 0, betainc(hits, sizes - hits + 1, accuracy), 1).clip(_TINY)


def is_refuted(right: Array, weights: Array, accuracy: float) -> bool:
    """Whether the answers, in the order in which they came, ever showed a lower accuracy."""
    return bool((_wealth(accuracy - right, weights, worst_loss=1 - accuracy) >= 1 / RISK).any())


def lowest_threshold(
    scores: Array,
    right: Array,
    weights: Array,
    target: float,
    floor: float,
    *,
    risk: float = RISK,
    evidence: Callable[[Array, Array, float], Array] = evidence_above,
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
    wealth = evidence(right, weights, target)[ends]
    fewest = fewest_audits(target)  # A start with fewer answers would only lose its risk.
    surest = max(int((scores >= target).sum()), min(3 * fewest, len(scores) // 2))
    fresh_risk = np.zeros(len(ends))
    for count, share in (surest / 4, 0.1), (surest / 2, 0.1), (surest, 0.7), (2 * surest, 0.1):
        fresh_risk[np.searchsorted(ends[:-1] + 1, max(count, fewest))] += share * risk
    # Past the point where right answers lead by most, more are wrong than right.
    lead = np.cumsum(weights * (right - 0.5))[ends]
    last_useful = np.flatnonzero(lead == lead.max())[-1]
    # Any threshold above the next answer's score would have had the same test.
    lowest_equivalents = np.append(np.nextafter(scores[1:], 1), max(floor, _LEAST_SCORE))
    threshold, carried = NEVER, 0.0
    for place, end in enumerate(ends):
        carried += fresh_risk[place]
        if wealth[place] * carried >= 1:
            threshold = float(lowest_equivalents[min(end, ends[last_useful])])
        else:
            carried = 0.0
    return threshold


def _wealth(payoffs: Array, weights: Array, worst_loss: float) -> Array:
    """The gamblers' joint wealth after each payoff. None is below minus `worst_loss`."""
    if not weights.any():
        return np.ones(len(payoffs))
    weights = weights * weights.sum() / (weights**2).sum()
    stakes = _DEPARTURES / math.sqrt(worst_loss * (1 - worst_loss))
    stakes = np.minimum(stakes, _LARGEST_LOSS / (worst_loss * weights.max()))
    log_wealth = np.log1p(np.outer(weights * payoffs, stakes)).cumsum(axis=0)
    return np.exp(log_wealth.clip(max=500)) @ _SHARES
