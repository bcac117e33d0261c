"""What the records of known code can show about a history in which some codes were split.

They are no fair sample: they hold every record of an unsplit code, but of a split one only those
that were coded in the new edition. So these stand for their split's old records too.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array, Matrix, one_hot, run_starts
from genreconf.batches import with_columns
from genreconf.reliability.calibration import Outcomes
from genreconf.training.editions import successors_of
from genreconf.training.plan import Plan
from genreconf.training.statistics import KNOWN

_MOST_STOOD_FOR = 25  # Old records for each new one. Heavier ones would widen every class's bound.
_MOST_UNKNOWN = 0.1  # The share of an `auto` class's records that no new record may stand for.


@dataclass(frozen=True)
class SplitEvidence:
    """Without a crosswalk there are no splits, and nothing changes.

    Attributes:
        successors: Splits x classes.
        stood_for: For each split, its old records per new one, or 0 if the new ones cannot tell.
        is_judged: The classes of which it can be known how often they are right.
    """

    successors: Matrix
    stood_for: Array
    is_judged: Array

    @classmethod
    def of(cls, texts: pa.RecordBatch, plan: Plan) -> "SplitEvidence":
        """From the rows of `TextCounts`."""
        successors = successors_of(plan)
        splits, classes, copies = (texts[name].to_numpy() for name in ("split", "class", "copies"))
        is_known = splits == KNOWN
        known = np.bincount(classes[is_known], copies[is_known], len(plan.classes))
        old = np.bincount(splits[~is_known], copies[~is_known], successors.shape[0])
        per_new = old / (successors @ known).clip(min=1e-9)
        # Old records of other codes flow into some successors, and hide the new ones there.
        is_mixed = np.isin(plan.classes, list(plan.crosswalk.mixed) if plan.crosswalk else [])
        is_sampled = (per_new <= _MOST_STOOD_FOR) & (successors @ is_mixed == 0)
        unknown = (old * ~is_sampled) @ successors
        return cls(successors, per_new * is_sampled, unknown <= _MOST_UNKNOWN * (known + unknown))

    def fair(self, outcomes: Outcomes, splits: Array | None = None) -> Outcomes:
        """Held-out outcomes, weighted to be like the whole history.

        An old record is wrong for certain if its answer is not one of its successors. Otherwise it
        gives way to the new records, or failing those, is right only if its stand-in happens to be.
        """
        if not self.stood_for.any():
            return outcomes
        splits = np.full(len(outcomes.truth), KNOWN) if splits is None else splits
        answers, by_class = outcomes.answers.classes[:, 0], self.successors.T.tocsr()
        is_old, is_answered = splits != KNOWN, answers >= 0
        in_same_split = by_class[outcomes.truth].multiply(by_class[answers])
        factors = 1 + (in_same_split @ self.stood_for) * (is_answered & ~is_old)
        own_split = one_hot(splits.clip(min=0), len(self.stood_for))
        gives_way = (
            is_old & is_answered & (own_split.multiply(by_class[answers]) @ self.stood_for > 0)
        )
        return outcomes._replace(weights=outcomes.weights * factors).take(~gives_way)

    def seen_counts(self, texts: pa.RecordBatch) -> tuple[pa.RecordBatch, pa.RecordBatch]:
        """The text counts without guesses as evidence, and the rows that are left with none.

        Where a text mostly has unsplit codes, its old records count against those as they are.
        Elsewhere they are left out, and the unsplit ones are thinned in step.
        """
        is_old, copies = texts["split"].to_numpy() != KNOWN, texts["copies"].to_numpy()
        if not is_old.any():
            return texts, texts[:0]
        is_sample = ~is_old & ((self.stood_for @ self.successors) > 0)[texts["class"].to_numpy()]
        firsts = run_starts(texts["text"].to_numpy())
        old, sample, total = (
            np.repeat(np.add.reduceat(copies * some, firsts), np.diff(firsts, append=len(texts)))
            for some in (is_old, is_sample, 1)
        )
        thinned = np.select([is_old, is_sample], [0, 1], sample / (sample + old).clip(min=1))
        factors = np.where((old > 0) & (2 * (old + sample) > total), thinned, 1)
        texts = with_columns(
            texts, copies=copies * factors, units=texts["units"].to_numpy() * factors
        )
        return texts.filter(factors > 0), texts.filter((factors == 0) & (sample == 0))
