"""Answer each training text with an ensemble that has not seen it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.coding.rules import text_keys
from genreconf.engines.base import Records
from genreconf.features.fields import Fields, without_terms
from genreconf.features.keys import combine_keys
from genreconf.model.candidates import Candidates
from genreconf.model.ensemble import Ensemble
from genreconf.reliability.strata import strata_of
from genreconf.training.doubts import doubt_rows
from genreconf.training.editions import fit_with_guesses
from genreconf.training.ensemble import Fitted
from genreconf.training.examples import annotate, group_keys, join_equal
from genreconf.training.folds import NO_FOLD, Folds, Job, in_memory
from genreconf.training.memory import release_freed
from genreconf.training.plan import Plan
from genreconf.training.statistics import split_numbers
from genreconf.training.tuning import Tuning, is_tuned
from genreconf.training.tuning_set import tuning_keys

INNER_FOLDS = 5
LARGEST_FOLD = 30_000  # Different records. More would hardly sharpen the bound.
AS_IT_IS, DECIDED, WITHOUT_TEXT, WITHOUT_IMAGE = range(4)

# Each fold costs a fit, so past these numbers of records fewer folds are answered.
_ANSWERED = (20_000, 5), (100_000, 3), (math.inf, 1)
_SAME_ROW = ["variant", "text_key", "class", "group_key", "content", "stratum", "is_left", "split"]


@dataclass(frozen=True)
class OutOfFold:
    """Held-out records, equal ones joined, and their candidates.

    Beside the columns of `doubt_rows`, a row has its true `class`, its `stratum`, `split` and
    `copies`, whether it `is_left` to the model by the rules, and a `text_key`, `group_key`,
    `rule_key` and `tuning_key`. A `variant` other than `AS_IT_IS` teaches the meta-classifier, and
    has no say in the thresholds. It is one of the plan's decisions, or else a document with its
    text or its image taken away, which shows what to make of a scan or a text file.
    """

    rows: pa.RecordBatch
    candidates: Candidates

    def __getitem__(self, column: str) -> Array:
        return np.asarray(self.rows[column])

    def take(self, rows: Array) -> "OutOfFold":
        """Some of the rows."""
        return OutOfFold(self.rows.take(rows), self.candidates.take(rows))

    @classmethod
    def joined(cls, pieces: Sequence["OutOfFold"]) -> "OutOfFold":
        """The rows of all pieces, equal ones joined, in an order that is set by their content."""
        rows = pa.concat_batches([piece.rows for piece in pieces])
        rows = join_equal(rows.append_column("place", pa.array(np.arange(len(rows)))), _SAME_ROW)
        columns = zip(*(piece.candidates for piece in pieces), strict=True)
        taken = (_take_from(column, rows["place"].to_numpy()) for column in columns)
        return cls(rows.drop_columns("place"), Candidates._make(taken))


def cross_fit(records: Records, plan: Plan, different: int) -> tuple[Fitted, OutOfFold]:
    """The ensemble of all records, and the out-of-fold answers. So many records are `different`."""
    answered = next(folds for most, folds in _ANSWERED if plan.stats.records <= most)
    count = max(INNER_FOLDS, math.ceil(different / LARGEST_FOLD))
    folds = inner_folds(plan, count)
    # The folds take the final ensemble's tuning, so that their scores are on its scale.
    fitted = fit_with_guesses(records, plan) if is_tuned(plan) else None
    answer = partial(_answer_fold, plan, fitted.tunings if fitted else ())
    # Every audit needs a held-out answer, so audits go only to the folds that are answered.
    spread = np.where(plan.is_audit, answered, count).astype(np.uint64)
    decided_folds = (
        combine_keys([Fields(plan.decided).equality_keys()], plan.settings.seed) % spread
    )
    jobs: list[Job[Any]] = [
        Job(fold, partial(answer, decided_folds == fold)) for fold in range(answered)
    ]
    if fitted is None:
        jobs.append(Job(NO_FOLD, partial(_fit_all, plan)))  # Last, since its result is kept.
    results = folds.run(records, jobs, plan.fits_a_worker())
    release_freed()
    return fitted or results.pop(), OutOfFold.joined([one for fold in results for one in fold])


def inner_folds(plan: Plan, count: int = INNER_FOLDS) -> Folds:
    """Folds in which no held-out text has an equal or a near copy outside its fold."""
    seed, numbered = plan.settings.seed, plan.stats.numbered
    return Folds(count, seed, numbered, by_text=True, near_copies=plan.near_copies)


def feature_names(ensemble: Ensemble, plan: Plan) -> tuple[str, ...]:
    """The meta-features that held-out candidates get: none, if nothing will learn from them."""
    is_needed = plan.settings.reliability == "meta" or plan.settings.learner == "auto"
    return ensemble.feature_names(plan.extra[:0]) if is_needed else ()


def _take_from(arrays: Sequence[Array], places: Array) -> Array:
    """`np.concatenate(arrays)[places]`, without the copy in between."""
    taken, first = np.empty((len(places), *arrays[0].shape[1:]), arrays[0].dtype), 0
    for array in arrays:
        own = np.flatnonzero((first <= places) & (places < first + len(array)))
        taken[own], first = array[places[own] - first], first + len(array)
    return taken


def _fit_all(plan: Plan, training: Records, _: Records) -> Fitted:
    return fit_with_guesses(training, plan)


def _answer_fold(
    plan: Plan, tunings: Sequence[Tuning], is_held_out: Array, training: Records, held_out: Records
) -> list[OutOfFold]:
    """`is_held_out` marks this fold's share of the plan's decisions."""
    decided = plan.decided.filter(is_held_out)
    if len(decided):
        plan = replace(
            plan, decided=plan.decided.filter(~is_held_out), is_audit=plan.is_audit[~is_held_out]
        )
    ensemble = fit_with_guesses(training, plan, tunings).ensemble
    release_freed()
    answer = partial(_answer, ensemble, feature_names(ensemble, plan), plan)
    pieces = held_out.reduce(_Pieces, partial(answer, AS_IT_IS)).pieces
    if len(decided):
        pieces += in_memory(decided).reduce(_Pieces, partial(answer, DECIDED)).pieces
    return pieces


class _Pieces:
    """Answers, which are joined whenever they have doubled: a common text is in every batch."""

    def __init__(self) -> None:
        self.pieces: list[OutOfFold] = []

    def extend(self, pieces: list[OutOfFold]) -> None:
        self.pieces += pieces
        sizes = [len(piece.rows) for piece in self.pieces]
        if sum(sizes[1:]) > max(sizes[0], LARGEST_FOLD):
            self.pieces = [OutOfFold.joined(self.pieces)]

    def merge(self, other: Self) -> Self:
        self.extend(other.pieces)
        return self


def _answer(
    ensemble: Ensemble,
    features: Sequence[str],
    plan: Plan,
    kind: int,
    found: _Pieces,
    batch: pa.RecordBatch,
) -> None:
    batch = annotate(batch, plan).append_column("group_key", pa.array(group_keys(batch)))
    batch = batch.append_column("stratum", pa.array(strata_of(batch)))
    batch = batch.append_column("is_left", pa.array(plan.left_to_model(batch)))
    split = ["split"] if plan.crosswalk else []
    batch = join_equal(batch, ["content", "class", "group_key", "stratum", "is_left", *split])
    shown = doubt_rows(batch)
    columns = dict(zip(shown.schema.names, shown.columns, strict=True))
    for name in "class", "content", "group_key", "stratum", "is_left", "copies", "units":
        columns[name] = batch[name]
    columns["split"] = split_numbers(batch)
    columns["text_key"] = Fields(batch).equality_keys()
    columns["rule_key"] = text_keys(batch["text0"])
    columns["tuning_key"] = tuning_keys(batch, plan)
    for variant, changed in [(kind, batch), *_variants(ensemble, batch)]:
        rows = pa.record_batch(columns | {"variant": np.full(len(batch), variant)})
        found.extend([OutOfFold(rows, ensemble.candidates(Fields(changed), features))])


def _variants(ensemble: Ensemble, batch: pa.RecordBatch) -> Iterator[tuple[int, pa.RecordBatch]]:
    """If text and image are combined, the records without each in turn."""
    if {view.kind for view in ensemble.views} > {"image"}:
        yield WITHOUT_TEXT, _emptied(without_terms(batch), "text")
        yield WITHOUT_IMAGE, _emptied(batch, "image")


def _emptied(batch: pa.RecordBatch, role: str) -> pa.RecordBatch:
    columns = [
        pa.nulls(len(batch), column.type) if name.startswith(role) else column
        for name, column in zip(batch.schema.names, batch.columns, strict=True)
    ]
    return pa.record_batch(columns, batch.schema)
