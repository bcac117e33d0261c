"""`--doubts`: list the labels that are most probably wrong, judging by held-out answers."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.columns import Column, Declared, Numbers
from genreconf.engines.base import Records
from genreconf.features.fields import Fields
from genreconf.model.ensemble import Ensemble
from genreconf.model.ranker import Ranker
from genreconf.records import Record
from genreconf.reliability.answers import Answers
from genreconf.training.ensemble import Fitted
from genreconf.training.folds import Job
from genreconf.training.out_of_fold import inner_folds
from genreconf.training.plan import Plan
from genreconf.training.ranking import HeldOut
from genreconf.training.rows import NOT_SPLIT, TextCount, ascending
from genreconf.training.statistics import split_numbers
from genreconf.training.text_counts import ONE_RECORD, pair_keys

MOST_DOUBTS = 1000
_MOST_DOUBTED = 2  # A code that more records of one text share is not a slip.


class Doubt(Declared):
    """A row of the list of doubted labels."""

    id = Column(pa.string())
    text = Column(pa.string())  # An excerpt. `evaluate` has it only with `--examples`.
    label = Column(pa.string())
    predicted = Column(pa.string())
    confidence = Numbers(pa.float64())
    doubt = Numbers(pa.float64())


def doubt_of(labels: pa.Array, answers: Answers, classes: pa.Array) -> Array:
    """By how much each answer is likelier than the record's label. Zero if it is unfamiliar."""
    label_classes = np.asarray(pc.index_in(labels, classes).fill_null(len(classes)))
    of_label = (answers.probabilities * (answers.classes == label_classes[:, None])).sum(axis=1)
    lead = (answers.probabilities[:, 0] - of_label).astype(np.float64)
    return lead.round(6) * answers.is_familiar


class Doubts:
    """Records, ranked by how much likelier their held-out answer is than their label."""

    def __init__(self) -> None:
        self._tables: list[pa.Table] = []

    def add(self, records: Doubt, answers: Answers, classes: pa.Array) -> None:
        """Consider records that have an id, a text and a label, given their answers."""
        best = answers.classes[:, 0]
        scores = {
            Doubt.predicted: classes.take(pa.array(best, mask=best < 0)),
            Doubt.confidence: answers.confidence,
            Doubt.doubt: doubt_of(records.label, answers, classes),
        }
        self.add_scored(pa.table(records.with_columns(scores).batch))

    def add_scored(self, table: pa.Table) -> None:
        """Consider records that have their `predicted`, `confidence` and `doubt` already."""
        rows = Doubt(table).only(Doubt.schema().names)
        self._tables.append(pa.table(rows.take(rows.doubt > 0).batch))
        if sum(map(len, self._tables)) > 4 * MOST_DOUBTS:
            self._tables = [self.table()]

    def merge(self, other: Self) -> Self:
        """Consider another list."""
        for table in other._tables:
            self.add_scored(table)
        return self

    def table(self) -> pa.Table | None:
        """The `MOST_DOUBTS` most doubtful records, the worst first."""
        if not self._tables:
            return None
        rows = Doubt(pa.concat_tables(self._tables))
        # The id breaks ties last, because it may be just a row number.
        ties = ascending([key for key in (Doubt.text, Doubt.label, Doubt.id) if rows.has(key)])
        order = pc.sort_indices(rows.batch, [(Doubt.doubt.name, "descending"), *ties])
        return pa.table(rows.batch.take(order[:MOST_DOUBTS]))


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
    if rows.copies.sum() < plan.learned.records:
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
    texts, classes = Fields(batch).dedup_keys(), plan.class_numbers(batch)
    batch = batch.filter(_is_doubtable(texts, classes, split_numbers(batch), common))
    answers = ranker.answers(ensemble.candidates(Fields(batch), ranker.features, order="F"))
    rows = Record(batch)
    shown = Doubt.of({Doubt.id: rows.id, Doubt.text: rows.excerpts, Doubt.label: rows.label})
    doubts.add(shown, answers, pa.array(plan.classes))
