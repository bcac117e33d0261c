"""How many audits pay.

With n audits, a bound keeps a margin of z s / sqrt(n) above the target, where s is the standard
deviation of one outcome. Among N `auto` rows that margin costs N z s / (g sqrt(n)) reviews, if each
review at the threshold gains g right answers. The audits and these reviews are fewest together at
n = (N z s / 2 g) ^ (2/3). The gain is small at a low target, since the threshold then lies close to
it. It is small at a high target too, since the answers at the threshold are then seldom wrong.
"""

import math
from typing import NamedTuple

from genreconf.monitoring.betting import fewest_audits

# About the margin, in standard errors, that the betting test and the binomial test need.
_BETTING_MARGIN, _BINOMIAL_MARGIN = 2.8, 2.0
_LEAST_AUTO_SHARE = 0.25  # A young model is planned for as if it coded this share.
_BACKLOG_AUTO_SHARE = 0.5  # A backlog's sample is planned before any model is known.
# While `auto` rests on other evidence, the rate of audits is multiplied, up to a greatest rate.
_WHILE_UNSHOWN, _MOST_WHILE_UNSHOWN = 3, 0.3


class AuditPlan(NamedTuple):
    """Records whose random draw is under `rate` are audited.

    Unless it `samples_all`, only `auto` rows are: so few records could never set a threshold, but
    they can still refute one.
    """

    rate: float
    samples_all: bool

    @classmethod
    def of(
        cls,
        records: float,
        auto_share: float,
        target: float,
        *,
        rests_on_audits: bool,
        fixed_rate: float | None = None,
    ) -> "AuditPlan":
        """The plan for a number of `records` that are left to the model or have been audited."""
        auto_rows = records * max(auto_share, _LEAST_AUTO_SHARE)
        rate = fixed_rate or _best_rate(auto_rows, target, _BETTING_MARGIN)
        if auto_share and not rests_on_audits:
            rate = max(rate, min(rate * _WHILE_UNSHOWN, _MOST_WHILE_UNSHOWN))
        return cls(rate, records >= 2 * fewest_audits(target))


def backlog_rate(records: int, target: float) -> float:
    """The rate for a backlog. No outcome affects it, so its sample allows a binomial test."""
    return _best_rate(records * _BACKLOG_AUTO_SHARE, target, _BINOMIAL_MARGIN)


def _best_rate(auto_rows: float, target: float, standard_errors: float) -> float:
    gain = min(max(0.75 * (target - 0.5), 0.1), max(6 * (1 - target), 0.05))
    spread = standard_errors * math.sqrt(target * (1 - target))
    audits = max((auto_rows * spread / (2 * gain)) ** (2 / 3), fewest_audits(target))
    return min(audits / max(auto_rows, 1), 1.0)
