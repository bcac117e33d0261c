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

_STANDARD_ERRORS = 2.8  # About the margin that the betting test needs.
_LEAST_AUTO_SHARE = 0.25  # A young model is planned for as if it coded this share.
# While `auto` rests on other evidence, so many times more are asked for, up to this share of all.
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
        cls, records: float, auto_share: float, target: float, *, rests_on_audits: bool
    ) -> "AuditPlan":
        """For so many records that are left to the model or have been audited."""
        auto_rows = max(records * max(auto_share, _LEAST_AUTO_SHARE), 1)
        gain = min(max(0.75 * (target - 0.5), 0.1), max(3 * (1 - target), 0.05))
        spread = _STANDARD_ERRORS * math.sqrt(target * (1 - target))
        audits = max((auto_rows * spread / (2 * gain)) ** (2 / 3), fewest_audits(target))
        rate = min(audits / auto_rows, 1.0)
        if auto_share and not rests_on_audits:
            rate = max(rate, min(rate * _WHILE_UNSHOWN, _MOST_WHILE_UNSHOWN))
        return cls(rate, records >= 2 * fewest_audits(target))
