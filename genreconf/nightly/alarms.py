"""When a night deserves someone's attention.

The tests run every night, so each needs far more than the usual 5% to go off. Drift must also be
large enough to matter, because real nights differ by more than sampling alone.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from genreconf.analysis.counting import value_counts
from genreconf.arrays import Array

BASELINE_NIGHTS = 14
AUDIT_WINDOWS = 200, 1000, 5000  # The latest so many audits are tested, and so are all of them.
AUDIT_RISK = 0.0005
DRIFT_Z = 4.5  # Standard errors.

_LEAST_FALL_IN_SHARE = 0.05
_LEAST_RISE_IN_UNKNOWN = 0.03
_LEAST_RISE_ON_TRAINING = 0.2  # New records always differ somewhat from the training set.
_LEAST_SHIFT_IN_MIX = 0.15  # The share of records that would have to change code.
_MIX_CODES = 30
_FEWEST_RECORDS = 30


@dataclass
class Profile:
    """Sums that describe a night's readable records. `unknown` sums their shares of new terms."""

    records: int = 0
    auto: int = 0
    unknown: float = 0.0
    unknown_squares: float = 0.0
    codes: dict[str, int] = field(default_factory=dict)

    def add(self, batch: pa.RecordBatch) -> None:
        """Add coded records that have a `known_share` column."""
        statuses = value_counts(batch["status"])
        unknown = 1 - batch["known_share"].to_numpy()
        # In whole 1024ths, which add up exactly in any order.
        unknown = (unknown[~np.isnan(unknown)] * 1024).round() / 1024
        read = len(batch) - statuses["rejected"]
        codes = value_counts(batch["predicted"])
        self.merge(
            Profile(read, statuses["auto"], unknown.sum().item(), (unknown**2).sum().item(), codes)
        )

    def merge(self, other: "Profile") -> "Profile":
        """Add another night."""
        self.records += other.records
        self.auto += other.auto
        self.unknown += other.unknown
        self.unknown_squares += other.unknown_squares
        self.codes = dict(sorted((Counter(self.codes) + Counter(other.codes)).items()))
        return self


def missed_target(right: Array, target: float) -> Iterator[str]:
    """An alarm if the audits, the latest last, are too poor to have come from the target."""
    for size in dict.fromkeys(min(window, len(right)) for window in (*AUDIT_WINDOWS, len(right))):
        hits = int(right[len(right) - size :].sum())
        if hits < target * size:
            from scipy.special import bdtr  # Slow to import.

            if bdtr(hits, size, target) < AUDIT_RISK:
                yield (
                    f"The target of {target:.1%} is missed: {hits / size:.1%} of the latest "
                    f"{size:,} audited records were right."
                )
                return


def drift(
    tonight: Profile,
    earlier: Sequence[dict[str, Any]],
    setup: tuple[str, float],
    trained: float | None,
) -> Iterator[str]:
    """Alarms from comparing a night with `earlier` manifests.

    The share coded is compared only with nights of the same model and target, which is `setup`.
    A first night is compared with the share of unknown terms held out in training.
    """
    usual, alike = Profile(), Profile()
    for manifest in earlier:
        usual.merge(Profile(**manifest["profile"]))
        if (manifest["model"], manifest["target_accuracy"]) == setup:
            alike.merge(Profile(**manifest["profile"]))
    if tonight.records < _FEWEST_RECORDS:
        return
    if alike.records >= _FEWEST_RECORDS:
        now, before, z = _compare(*((one.auto, one.auto, one.records) for one in (tonight, alike)))
        if z < -DRIFT_Z and before - now > min(_LEAST_FALL_IN_SHARE, before / 2):
            yield f"The share coded automatically fell from {before:.1%} to {now:.1%}."
    if usual.records < _FEWEST_RECORDS:
        now = tonight.unknown / tonight.records
        if trained is not None and now - trained > _LEAST_RISE_ON_TRAINING:
            yield f"Unknown words rose from {trained:.1%} of terms in training to {now:.1%}."
        return
    sums = ((one.unknown, one.unknown_squares, one.records) for one in (tonight, usual))
    now, before, z = _compare(*sums)
    if z > DRIFT_Z and now - before > _LEAST_RISE_IN_UNKNOWN:
        yield f"Unknown words rose from {before:.1%} of terms to {now:.1%}."
    yield from _mix(tonight.codes, usual.codes)


def _compare(*samples: tuple[float, float, int]) -> tuple[float, float, float]:
    """Two means and their difference in standard errors, from sums, sums of squares and counts."""
    (total, squares, count), (other_total, other_squares, other_count) = samples
    mean, other = total / count, other_total / other_count
    everyone = count + other_count
    variance = (squares + other_squares) / everyone - ((total + other_total) / everyone) ** 2
    return (
        mean,
        other,
        (mean - other) / math.sqrt(max(variance, 1e-12) * (1 / count + 1 / other_count)),
    )


def _mix(tonight: dict[str, int], usual: dict[str, int]) -> Iterator[str]:
    """A chi-squared test over the commonest codes, with all the others as one."""
    totals = np.array([sum(tonight.values()), sum(usual.values())])
    if not totals.all():
        return
    both = Counter(tonight) + Counter(usual)
    codes = [
        code for code, n in both.most_common(_MIX_CODES) if n * totals.min() >= 5 * totals.sum()
    ]
    counts = np.array([[one.get(code, 0) for code in codes] for one in (tonight, usual)], float)
    counts = np.column_stack([counts, totals - counts.sum(axis=1)])
    expected = np.outer(totals, counts.sum(axis=0)) / totals.sum()
    freedom = max(len(codes), 1)
    chi = ((counts - expected) ** 2 / expected.clip(1)).sum() / freedom
    z = (chi ** (1 / 3) - 1 + 2 / (9 * freedom)) / math.sqrt(2 / (9 * freedom))  # Wilson-Hilferty.
    now, before = counts / totals[:, None]
    if codes and z > DRIFT_Z and abs(now - before).sum() / 2 > _LEAST_SHIFT_IN_MIX:
        most = abs(now - before)[:-1].argmax()
        change = f"from {before[most]:.1%} to {now[most]:.1%}"
        yield f"The mix of codes shifted: {codes[most]} went {change}."
