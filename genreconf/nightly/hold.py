"""Audits steer: when they show that the target is missed, less is coded until they pass.

The audit sheet is a random sample of what the model would code by itself, whether or not it is
held back. So evidence keeps coming even while nothing is `auto`. The hold is worked out from all
audits each night, and stored nowhere: a corrected audit sheet corrects it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.reliability.thresholds import RISK, Bound

MISS_RISK = 0.001  # Far under the usual 5%, since many spans of nights are tested every night.
EVIDENCE = 1000  # Audits. The latest so many set a hold's threshold, or end it by being on target.


class Span(NamedTuple):
    """Some nights' audits. `first` and `last` are places among the audited dates."""

    first: int
    last: int
    records: int
    right: int
    target: float


@dataclass(frozen=True)
class Hold:
    """The confidence that `auto` needs until audits pass, and the `miss` that led to it."""

    least_confidence: float
    miss: str
    models: list[str]  # Those whose audits missed.
    audited_since: int
    right_since: int

    @property
    def message(self) -> str:
        """What happens now, and what to do next."""
        effect = (
            "nothing is coded automatically"
            if self.least_confidence > 1
            else f"only records with a confidence of at least {self.least_confidence:.3f} are auto"
        )
        since = ""
        if self.audited_since:
            since = (
                f" Since the miss, {self.right_since:,} of {self.audited_since:,} audited records "
                "were right, with those held back."
            )
        return (
            f"Until audits pass, {effect}.{since} Keep returning the audit sheets, since they lift "
            "this, and the review sheets, from which the next model learns. If the records have "
            "changed for good, renew the training set."
        )


def hold_of(audits: pa.RecordBatch, target: float) -> Hold | None:
    """The hold that audits call for, if any. They are in order of date.

    Each is judged by the target of its own night, or by tonight's if that is lower. A hold
    outlasts a change of model, since only audits can show that the new one is better.
    """
    audits = audits.filter(pc.greater(audits["target"], 0))  # It may be unknown.
    if not len(audits):
        return None
    encoded = audits["date"].dictionary_encode()
    dates, night = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    right, was_auto = np.asarray(audits["right"]), np.asarray(audits["was_auto"])
    targets = np.minimum(audits["target"].to_numpy(), target)
    everything = np.ones(len(audits)), right, targets
    sampled = np.column_stack([np.bincount(night, column) for column in everything])
    coded = np.column_stack([np.bincount(night, column * was_auto) for column in everything])

    miss, start = None, 0
    for last in range(len(dates)):
        if found := _worst_span(coded, start, last):
            miss, start = found, last + 1
        elif miss and _passes(sampled, start, last):
            miss, start = None, last + 1
    if miss is None:
        return None

    first = max(miss.first, night[-EVIDENCE:][0])
    evidence = audits.filter(night >= first)
    # A newer model need not wait until the audits of the older one have aged.
    newest = evidence.filter(pc.equal(evidence["model"], evidence["model"][-1]))
    least = min(_supported(evidence, target), _supported(newest, target))
    missed = audits.filter((night >= miss.first) & (night <= miss.last) & was_auto)
    models = pc.unique(missed["model"]).to_pylist()
    when = (
        dates[miss.last]
        if miss.first == miss.last
        else f"{dates[miss.first]} to {dates[miss.last]}"
    )
    text = (
        f"The target of {miss.target:.1%} is missed: {miss.right / miss.records:.1%} of "
        f"{miss.records:,} audited records of {when} were right (model {', '.join(models)})."
    )
    since = right[night > miss.last]
    return Hold(least, text, models, len(since), int(since.sum()))


def _supported(audits: pa.RecordBatch, target: float) -> float:
    """The lowest confidence from which audits are credibly on target. Each is a random draw."""
    confidence, right = audits["confidence"].to_numpy(), np.asarray(audits["right"])
    weights, units = np.ones(len(audits)), np.arange(len(audits))
    return Bound(RISK).lowest_threshold(confidence, right, weights, units, target)


def _spans(nights: Array, start: int, last: int) -> tuple[Array, Array, Array]:
    """Records, right ones and mean target, for the latest 1, 2, 3... nights up to `last`."""
    records, right, targets = nights[start : last + 1][::-1].cumsum(axis=0).T
    return records.astype(int), right.astype(int), targets / records.clip(1)


def _worst_span(nights: Array, start: int, last: int) -> Span | None:
    """The latest nights, as many as make it plainest, if they are too poor to be on target."""
    records, right, target = _spans(nights, start, last)
    if not (right < records * target).any():
        return None
    from scipy.special import bdtr  # Slow to import.

    chances = bdtr(right, records, target)
    worst = int(chances.argmin())
    if chances[worst] >= MISS_RISK:
        return None
    return Span(last - worst, last, int(records[worst]), int(right[worst]), float(target[worst]))


def _passes(nights: Array, start: int, last: int) -> bool:
    """Whether the latest nights are credibly above the target, or many audits are on it."""
    from scipy.special import bdtrc

    records, right, target = _spans(nights, start, last)
    is_credible = bdtrc(right - 1, records, target) < RISK
    is_level = (records >= EVIDENCE) & (right >= records * target)
    return bool((is_credible | is_level).any())
