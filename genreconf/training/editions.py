"""Learn a new edition of the classification from records that were coded in the old one.

A record whose code was split could belong to any of that code's successors. It gets one of them as
a placeholder label, and its split's number in `Record.split`. Every fit then guesses a better label
from its training records alone, so that no held-out label leaks in through the guesses.

Accuracy is measured on the records whose new code is known, but these are not a fair sample. They
include every record of an unsplit code, but of a split code only those that were coded in the new
edition. So those are weighted up to represent their split's old records too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array, Matrix, matrix, one_hot, row_numbers, run_starts
from genreconf.coding.crosswalk import Crosswalk
from genreconf.columns import Numbers
from genreconf.engines.base import Records
from genreconf.features.fields import Fields
from genreconf.learners.base import IMPOSSIBLE
from genreconf.model.ensemble import View
from genreconf.records import Record
from genreconf.reliability.calibration import Outcomes
from genreconf.training.ensemble import Fitted, fit_ensemble
from genreconf.training.plan import Plan
from genreconf.training.ranking import HeldOut
from genreconf.training.reliability import Evidence, gather_evidence
from genreconf.training.rows import NOT_SPLIT, TextCount
from genreconf.training.seen_texts import sums_by_text
from genreconf.training.statistics import split_numbers
from genreconf.training.tuning import Tuning
from genreconf.training.views import ViewPlan

_SCORES_AT_ONCE = 1 << 22  # Records x classes.
_MOST_OLD_PER_NEW = 25  # Heavier weights would widen the bound of every class.
_MOST_UNKNOWN = 0.1  # The share of an `auto` class's records that no new record represents.


def in_new_edition(records: Records, crosswalk: Crosswalk | None) -> Records:
    """The records with labels of the new edition, and with none where a code was withdrawn."""
    return records.map(partial(_convert_labels, crosswalk)) if crosswalk else records


def index_in_new_edition(
    index: pa.RecordBatch | None, crosswalk: Crosswalk | None
) -> pa.RecordBatch | None:
    """The index with labels of the new edition. It loses the entries whose old code was split."""
    return crosswalk.known(index) if index is not None and crosswalk else index


def fit_with_guesses(records: Records, plan: Plan, tunings: Sequence[Tuning] = ()) -> Fitted:
    """`fit_ensemble`, after giving each split record the likeliest of its successors."""
    successors = successors_of(plan)
    if successors.nnz:
        known = records.map(partial(_known_successors, plan, successors))
        channels = max((view.channels for view in plan.views), key=len)
        linear = replace(plan, views=(ViewPlan(channels, "tfidf", ("linear",)),))
        (view,) = fit_ensemble(known, linear, [Tuning()]).ensemble.views
        records = records.map(partial(_guess, view, plan, successors)).cache()
    return fit_ensemble(records, plan, tunings)


def successors_of(plan: Plan) -> Matrix:
    """Splits x classes, with a 1 for each successor."""
    class_numbers = {code: number for number, code in enumerate(plan.classes)}
    splits = plan.crosswalk.splits.values() if plan.crosswalk else ()
    listed = [[class_numbers[code] for code in codes if code in class_numbers] for codes in splits]
    columns = np.array([number for numbers in listed for number in numbers], np.int32)
    starts = np.cumsum([0, *map(len, listed)])
    return matrix(np.ones(len(columns)), columns, starts, len(class_numbers))


def _convert_labels(crosswalk: Crosswalk, batch: pa.RecordBatch) -> pa.RecordBatch:
    splits = pc.index_in(crosswalk.old_labels(batch), pa.array(crosswalk.splits, pa.string()))
    is_split, numbers = splits.is_valid(), splits.drop_null().to_numpy()
    successors = pa.array(crosswalk.splits.values(), pa.list_(pa.string()))
    starts = successors.offsets.to_numpy()
    # Equal texts get the same placeholder, and every successor gets its share of the texts.
    draws = Fields(batch.filter(is_split)).dedup_keys() >> np.uint64(1)
    chosen = starts[numbers] + draws.astype(np.int64) % np.diff(starts)[numbers]
    batch = crosswalk.converted(batch)
    converted = Record(batch).label.fill_null("")
    labels = pc.replace_with_mask(converted, is_split, successors.flatten().take(chosen))
    return (
        Record(batch)
        .with_columns({Record.label: labels, Record.split: splits.fill_null(NOT_SPLIT)})
        .batch
    )


def _known_successors(plan: Plan, successors: Matrix, batch: pa.RecordBatch) -> pa.RecordBatch:
    """The records that are known to belong to a successor."""
    is_successor = np.isin(plan.class_numbers(batch), successors.indices)
    return batch.filter(is_successor & (split_numbers(batch) == NOT_SPLIT))


def _guess(view: View, plan: Plan, successors: Matrix, batch: pa.RecordBatch) -> pa.RecordBatch:
    """Label each split record with its best-scoring successor. Ties keep the placeholder."""
    splits, classes = split_numbers(batch), plan.class_numbers(batch)
    unknown = np.flatnonzero(splits != NOT_SPLIT)
    step = _SCORES_AT_ONCE // len(plan.classes) + 1
    for rows in (unknown[at : at + step] for at in range(0, len(unknown), step)):
        vectors = view.featuriser.vectors(Fields(batch.take(rows))).matrix
        scores = view.learners[0].scores(vectors)[0].clip(min=IMPOSSIBLE / 2)
        options = successors[splits[rows]]
        row_of_option = row_numbers(options.indptr)
        is_placeholder = options.indices == classes[rows][row_of_option]
        ranked = np.lexsort(
            (~is_placeholder, -scores[row_of_option, options.indices], row_of_option)
        )
        classes[rows] = options.indices[ranked[run_starts(row_of_option)]]
    return Record(batch).with_columns({Record.label: pa.array(plan.classes).take(classes)}).batch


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
    if plan.level is None:  # At a level, the outcomes of seen texts name branches, and not classes.
        seen = splits.reweighted(seen)
    return Evidence(seen_texts, seen, new, splits.is_verifiable)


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
        is_audit = ~is_old & ((self.old_per_new @ self.successors) > 0)[counts.class_number]
        old, sample, total = (
            sums_by_text(counts.copies * mask, counts.text_key) for mask in (is_old, is_audit, 1)
        )
        scaled = np.select([is_old, is_audit], [0, 1], sample / (sample + old).clip(min=1))
        factors = np.where((old > 0) & (2 * (old + sample) > total), scaled, 1)
        columns = {
            _FractionalCount.copies: counts.copies * factors,
            _FractionalCount.total_weight: counts.total_weight * factors,
        }
        counts = _FractionalCount(counts.batch).with_columns(columns)
        return counts.take(factors > 0), counts.take((factors == 0) & (sample == 0))
