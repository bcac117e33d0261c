"""Learn a new edition of the classification from records that were coded in the old one.

A record whose code was split could belong to any of that code's successors. It gets one of them as
a placeholder label, and its split's number in `Record.split`. Every fit then guesses a better label
from its training records alone, so that no held-out label leaks in through the guesses.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Matrix, matrix, row_numbers, run_starts
from genreconf.coding.crosswalk import Crosswalk
from genreconf.engines.base import Records
from genreconf.features.fields import Fields
from genreconf.learners.base import IMPOSSIBLE
from genreconf.model.ensemble import View
from genreconf.records import Record
from genreconf.training.ensemble import Fitted, fit_ensemble
from genreconf.training.plan import Plan
from genreconf.training.rows import NOT_SPLIT
from genreconf.training.statistics import split_numbers
from genreconf.training.tuning import Tuning
from genreconf.training.views import ViewPlan

_SCORES_AT_ONCE = 1 << 22  # Records x classes.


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
    draws = Fields(batch.filter(is_split)).equality_keys() >> np.uint64(1)
    chosen = starts[numbers] + draws.astype(np.int64) % np.diff(starts)[numbers]
    batch = crosswalk.converted(batch)
    converted = Record(batch).label.fill_null("")
    labels = pc.replace_with_mask(converted, is_split, successors.flatten().take(chosen))
    return (
        Record(batch)
        .having({Record.label: labels, Record.split: splits.fill_null(NOT_SPLIT)})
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
    return Record(batch).having({Record.label: pa.array(plan.classes).take(classes)}).batch
