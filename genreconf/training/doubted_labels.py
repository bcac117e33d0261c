"""`--doubts`: compare every record's label with the answer of learners that did not see it."""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.engines.base import Records
from genreconf.features.fields import Fields
from genreconf.features.keys import combine_keys
from genreconf.model.ensemble import Ensemble
from genreconf.model.ranker import Ranker
from genreconf.training.doubts import Doubts, doubt_rows
from genreconf.training.editions import fit_with_guesses
from genreconf.training.folds import Job
from genreconf.training.new_texts import HeldOut
from genreconf.training.out_of_fold import inner_folds
from genreconf.training.plan import Plan
from genreconf.training.statistics import KNOWN, split_numbers
from genreconf.training.text_counts import ONE_RECORD
from genreconf.training.tuning import Tuning

_MOST_DOUBTED = 2  # A code that more records of one text have is no slip.


def doubted_labels(
    records: Records,
    plan: Plan,
    *,
    texts: pa.RecordBatch,
    held_out: HeldOut,
    ranker: Ranker,
    tunings: Sequence[Tuning],
) -> Doubts:
    """The doubts about all records, given the rows of `TextCounts`.

    Training answers only some folds of a large collection. If the `held_out` records are not all,
    five more folds are fitted, which change nothing in the model.
    """
    pairs = _pair_keys(texts["text"].to_numpy(), texts["class"].to_numpy())
    pairs, places = np.unique(pairs, return_inverse=True)
    common = pairs[np.bincount(places, texts["copies"].to_numpy()) > _MOST_DOUBTED * ONE_RECORD]
    rows, doubts = held_out.rows, Doubts()
    if rows["copies"].to_numpy().sum() < plan.stats.records:
        folds, answer = inner_folds(plan), partial(_doubt_fold, plan, ranker, tunings, common)
        jobs = [Job(fold, answer) for fold in range(folds.count)]
        return reduce(Doubts.merge, folds.run(records, jobs, plan.fits_a_worker()))
    is_doubtable = _is_doubtable(rows, rows["text_key"].to_numpy(), plan, common)
    shown = rows.filter(is_doubtable).select(["id", "text", "label"])
    doubts.add(shown, held_out.outcomes.answers.take(is_doubtable), pa.array(plan.classes))
    return doubts


def _pair_keys(texts: Array, classes: Array) -> Array:
    return combine_keys([texts, classes.view(np.uint64)])


def _is_doubtable(rows: pa.RecordBatch, texts: Array, plan: Plan, common: Array) -> Array:
    """Whether each label is the record's code, and not among the `common` ones of its text."""
    is_common = np.isin(_pair_keys(texts, plan.class_numbers(rows)), common)
    return (split_numbers(rows) == KNOWN) & ~is_common


def _doubt_fold(
    plan: Plan,
    ranker: Ranker,
    tunings: Sequence[Tuning],
    common: Array,
    training: Records,
    held_out: Records,
) -> Doubts:
    ensemble = fit_with_guesses(training, plan, tunings).ensemble
    return held_out.reduce(Doubts, partial(_doubt_batch, plan, ensemble, ranker, common))


def _doubt_batch(
    plan: Plan,
    ensemble: Ensemble,
    ranker: Ranker,
    common: Array,
    doubts: Doubts,
    batch: pa.RecordBatch,
) -> None:
    batch = batch.filter(_is_doubtable(batch, Fields(batch).equality_keys(), plan, common))
    answers = ranker.answers(ensemble.candidates(Fields(batch), ranker.features, order="F"))
    doubts.add(doubt_rows(batch), answers, pa.array(plan.classes))
