"""`--doubts`: compare every record's label with the answer of learners that did not see it."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.engines.base import Records
from genreconf.features.fields import Fields
from genreconf.model.ensemble import Ensemble
from genreconf.model.ranker import Ranker
from genreconf.records import Record
from genreconf.training.doubts import Doubt, Doubts
from genreconf.training.ensemble import Fitted
from genreconf.training.folds import Job
from genreconf.training.out_of_fold import inner_folds
from genreconf.training.plan import Plan
from genreconf.training.ranking import HeldOut
from genreconf.training.rows import NOT_SPLIT, TextCount
from genreconf.training.statistics import split_numbers
from genreconf.training.text_counts import ONE_RECORD, pair_keys

_MOST_DOUBTED = 2  # A code that more records of one text share is not a slip.


def doubted_labels(
    records: Records,
    plan: Plan,
    *,
    text_counts: TextCount,
    held_out: HeldOut,
    ranker: Ranker,
    refit: Callable[[Records], Fitted],
) -> Doubts:
    """The labels that are most probably wrong, among all the records.

    Training answers only some folds of a large collection. If `held_out` lacks some records, five
    more folds are fitted with `refit`. They change nothing in the model.
    """
    pairs = pair_keys(text_counts.text_key, text_counts.class_number)
    pairs, pair_numbers = np.unique(pairs, return_inverse=True)
    common = pairs[np.bincount(pair_numbers, text_counts.copies) > _MOST_DOUBTED * ONE_RECORD]
    rows, doubts = held_out.rows, Doubts()
    if rows.copies.sum() < plan.stats.records:
        folds, answer = inner_folds(plan), partial(_doubt_fold, plan, ranker, refit, common)
        jobs = [Job(fold, answer) for fold in range(folds.count)]
        return reduce(Doubts.merge, folds.run(records, jobs, plan.fits_a_worker()))
    is_doubtable = _is_doubtable(rows.text_key, rows.class_number, rows.split_number, common)
    rows, outcomes = held_out.take(is_doubtable)
    shown = Doubt.of({Doubt.id: rows.id, Doubt.text: rows.excerpt, Doubt.label: rows.label})
    doubts.add(shown, outcomes.answers, pa.array(plan.classes))
    return doubts


def _is_doubtable(texts: Array, classes: Array, splits: Array, common: Array) -> Array:
    """Whether each label was not guessed, and is not one of its text's `common` codes."""
    return (splits == NOT_SPLIT) & ~np.isin(pair_keys(texts, classes), common)


def _doubt_fold(
    plan: Plan,
    ranker: Ranker,
    refit: Callable[[Records], Fitted],
    common: Array,
    training: Records,
    held_out: Records,
) -> Doubts:
    ensemble = refit(training).ensemble
    return held_out.reduce(Doubts, partial(_doubt_batch, plan, ensemble, ranker, common))


def _doubt_batch(
    plan: Plan,
    ensemble: Ensemble,
    ranker: Ranker,
    common: Array,
    doubts: Doubts,
    batch: pa.RecordBatch,
) -> None:
    texts, classes = Fields(batch).equality_keys(), plan.class_numbers(batch)
    batch = batch.filter(_is_doubtable(texts, classes, split_numbers(batch), common))
    answers = ranker.answers(ensemble.candidates(Fields(batch), ranker.features, order="F"))
    rows = Record(batch)
    shown = Doubt.of({Doubt.id: rows.id, Doubt.text: rows.excerpts, Doubt.label: rows.label})
    doubts.add(shown, answers, pa.array(plan.classes))
