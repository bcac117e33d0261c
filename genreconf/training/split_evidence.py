"""Estimate accuracy when some training records have an old code that has since been split.

The records whose new code is known are not a fair sample. They include every record of an unsplit
code, but of a split code only those that were coded in the new edition. So these are weighted up to
represent their split's old records too.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array, Matrix, one_hot
from genreconf.columns import Numbers
from genreconf.reliability.calibration import Outcomes
from genreconf.training.editions import successors_of
from genreconf.training.plan import Plan
from genreconf.training.ranking import HeldOut
from genreconf.training.reliability import Evidence, gather_evidence
from genreconf.training.rows import NOT_SPLIT, TextCount
from genreconf.training.seen_texts import sums_by_text

_MOST_OLD_PER_NEW = 25  # Heavier weights would widen the bound of every class.
_MOST_UNKNOWN = 0.1  # The share of an `auto` class's records that no new record represents.


def gather_evidence_across_editions(
    text_counts: TextCount, held_out: HeldOut, calibration_rows: HeldOut, plan: Plan
) -> Evidence:
    """`gather_evidence`, corrected for the labels that were only guessed."""
    splits = _Splits.of(text_counts, plan)
    text_counts, guessed = splits.without_guesses(text_counts)
    seen_texts, seen, new, _ = gather_evidence(text_counts, held_out, calibration_rows, plan)
    if len(guessed):  # The members have memorised these texts, so they are seen, with no evidence.
        zeros = np.zeros(len(guessed))
        seen_texts = seen_texts.plus(guessed.text_key, guessed.class_number, zeros, zeros)
    new = splits.reweighted(new, calibration_rows.rows.split_number)
    return Evidence(seen_texts, splits.reweighted(seen), new, splits.is_verifiable)


class _FractionalCount(TextCount):
    copies = Numbers(pa.float64())
    total_weight = Numbers(pa.float64())


@dataclass(frozen=True)
class _Splits:
    """How well the records in the new edition represent each split code.

    Attributes:
        successors: Splits x classes, with a 1 for each code that a split leads to.
        old_per_new: For each split, its old records per new one, or 0 if too few are new.
        is_verifiable: For each class, whether the labels can show how often it is right.
    """

    successors: Matrix
    old_per_new: Array
    is_verifiable: Array

    @classmethod
    def of(cls, counts: TextCount, plan: Plan) -> "_Splits":
        successors = successors_of(plan)
        splits, classes, copies = counts.split_number, counts.class_number, counts.copies
        is_known = splits == NOT_SPLIT
        known = np.bincount(classes[is_known], copies[is_known], len(plan.classes))
        old = np.bincount(splits[~is_known], copies[~is_known], successors.shape[0])
        per_new = old / (successors @ known).clip(min=1e-9)
        # Old records of other codes flow into some successors, and hide the new ones there.
        is_mixed = np.isin(plan.classes, list(plan.crosswalk.mixed) if plan.crosswalk else [])
        is_sampled = (per_new <= _MOST_OLD_PER_NEW) & (successors @ is_mixed == 0)
        unknown = (old * ~is_sampled) @ successors
        return cls(successors, per_new * is_sampled, unknown <= _MOST_UNKNOWN * (known + unknown))

    def reweighted(self, outcomes: Outcomes, splits: Array | None = None) -> Outcomes:
        """Held-out outcomes, weighted to represent the old records as well as the new.

        An old record is certainly wrong if its answer is not one of its successors. Otherwise the
        new records of its split replace it. If those are too few, it counts as right only if the
        answer equals its placeholder label.
        """
        if not self.old_per_new.any():
            return outcomes
        splits = np.full(len(outcomes.truth), NOT_SPLIT) if splits is None else splits
        answers, by_class = outcomes.answers.classes[:, 0], self.successors.T.tocsr()
        is_old, is_answered = splits != NOT_SPLIT, answers >= 0
        in_same_split = by_class[outcomes.truth].multiply(by_class[answers])
        factors = 1 + (in_same_split @ self.old_per_new) * (is_answered & ~is_old)
        split_of_record = one_hot(splits.clip(min=0), len(self.old_per_new))
        is_replaced = (
            is_old
            & is_answered
            & (split_of_record.multiply(by_class[answers]) @ self.old_per_new > 0)
        )
        return outcomes._replace(weights=outcomes.weights * factors).take(~is_replaced)

    def without_guesses(self, counts: TextCount) -> tuple[TextCount, TextCount]:
        """The counts without guessed labels, and the rows of texts that have no other evidence.

        If most of a text's records have unsplit codes, its old records stay, and count against
        those codes. Otherwise they are dropped, and the unsplit codes are scaled down to match.
        """
        is_old = counts.split_number != NOT_SPLIT
        if not is_old.any():
            return counts, counts.take(is_old)
        is_sample = ~is_old & ((self.old_per_new @ self.successors) > 0)[counts.class_number]
        old, sample, total = (
            sums_by_text(counts.copies * mask, counts.text_key) for mask in (is_old, is_sample, 1)
        )
        scaled = np.select([is_old, is_sample], [0, 1], sample / (sample + old).clip(min=1))
        factors = np.where((old > 0) & (2 * (old + sample) > total), scaled, 1)
        columns = {
            _FractionalCount.copies: counts.copies * factors,
            _FractionalCount.total_weight: counts.total_weight * factors,
        }
        counts = _FractionalCount(counts.batch).having(columns)
        return counts.take(factors > 0), counts.take((factors == 0) & (sample == 0))
