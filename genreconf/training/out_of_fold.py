"""Answer each training text with an ensemble that has not seen it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.batches import with_columns
from genreconf.coding.rules import text_keys
from genreconf.engines.base import Records
from genreconf.features.fields import Fields, without_cached_terms
from genreconf.features.keys import combine_keys
from genreconf.model.candidates import Candidates
from genreconf.model.ensemble import Ensemble
from genreconf.records import Record
from genreconf.training import fold_copies
from genreconf.training.ensemble import FitMembers, Fitted, fit_to_sums
from genreconf.training.examples import ROW_KEYS, distinct_rows, join_equal
from genreconf.training.folds import NO_FOLD, Folds, Job, in_memory
from genreconf.training.members import release_freed
from genreconf.training.near_copies import NearCopies, find_near_copies
from genreconf.training.one_pass import without
from genreconf.training.plan import Plan
from genreconf.training.rows import OutOfFoldRow
from genreconf.training.term_sums import TermSums
from genreconf.training.tuning import Tuning, is_tuned, tuning_keys

# Each fold costs a fit. So past ALL_HELD_OUT distinct texts only a share of them is held out,
# though never fewer than that number. More than MOST_HELD_OUT would hardly sharpen the bound.
ALL_HELD_OUT, MOST_HELD_OUT, _HELD_OUT_SHARE = 12_000, 30_000, 0.6
_LARGEST_FOLD = 0.2  # Of the texts. Members that lack more would understate the model.

# The variants of an out-of-fold row. All teach the meta-classifier, but only an `ORIGINAL` training
# record can set a threshold. A `DECIDED` row is a nightly job's decision. The rest are documents
# with their text or image removed, which show how to treat a scan or a text file.
ORIGINAL, DECIDED, WITHOUT_TEXT, WITHOUT_IMAGE = range(4)


@dataclass(frozen=True)
class OutOfFold:
    """Held-out examples, and the candidate classes that the ensemble proposed for each."""

    rows: OutOfFoldRow
    candidates: Candidates

    @classmethod
    def joined(cls, pieces: Sequence["OutOfFold"]) -> "OutOfFold":
        """The rows of all pieces, with equal rows joined, sorted by variant and then by content."""
        rows = OutOfFoldRow(pa.concat_batches([piece.rows.batch for piece in pieces]))
        rows = rows.with_columns({OutOfFoldRow.position: np.arange(len(rows))})
        rows = join_equal(rows, [OutOfFoldRow.variant, OutOfFoldRow.text_key, *ROW_KEYS])
        columns = zip(*(piece.candidates for piece in pieces), strict=True)
        candidates = Candidates._make(_take_from(column, rows.position) for column in columns)
        return cls(rows.without(OutOfFoldRow.position), candidates)


def cross_fit(
    records: Records, plan: Plan, distinct_count: int, fit_members: FitMembers
) -> tuple[Fitted, OutOfFold]:
    """The ensemble of all records, and the out-of-fold answers.

    `distinct_count` is the number of distinct texts, which sets the number of folds.
    """
    folds = inner_folds(plan, held_out_share(distinct_count))
    # The folds take the final ensemble's tuning, so that their scores are on its scale.
    fitted = fit_members(records, plan, ()) if is_tuned(plan) else None
    # Where a fold would cost a pass, Bayes subtracts it. A crosswalk's guesses differ by fold.
    sums = fitted.sums if fitted and not plan.fits_a_worker() and not plan.crosswalk else None
    index_share = len(plan.index) / (plan.learned.records + len(plan.extra_records))
    fold_plan = replace(plan, fitted_share=1 - (1 - index_share) * folds.share / folds.count)
    answer = partial(_answer_fold, fit_members, fold_plan, fitted.tunings if fitted else (), sums)
    # Every audit needs a held-out answer, though only a share of the other decisions get one.
    keys = combine_keys([Fields(plan.decided).dedup_keys()], plan.settings.seed)
    decided_folds = np.where(plan.is_audit, keys % np.uint64(folds.count), folds.in_turn(keys))
    jobs: list[Job[Any]] = [
        Job(fold, partial(answer, decided_folds == fold)) for fold in range(folds.count)
    ]
    if fitted is None:  # The final fit runs last, since its result stays in memory.
        jobs.append(Job(NO_FOLD, partial(_fit_all, fit_members, plan)))
    results = folds.run(records, jobs, plan.fits_a_worker())
    release_freed()
    return fitted or results.pop(), OutOfFold.joined([piece for fold in results for piece in fold])


def near_copies_of(records: Records, plan: Plan, distinct_count: int) -> NearCopies:
    """The families of near copies. Among very many texts, only those that will be held out."""
    share = held_out_share(distinct_count)
    if plan.fits_a_worker() or share > fold_copies.LARGEST_SHARE:
        return find_near_copies(records, plan.learned.records)
    return fold_copies.find_fold_copies(records, inner_folds(plan, share), distinct_count)


def held_out_share(distinct_count: int) -> float:
    """The share of the texts to hold out. More texts never give fewer held-out ones."""
    wanted = min(max(_HELD_OUT_SHARE * distinct_count, ALL_HELD_OUT), MOST_HELD_OUT)
    return min(wanted / distinct_count, 1)


def inner_folds(plan: Plan, share: float = 1) -> Folds:
    """Folds in which no held-out text has an equal or a near copy outside its fold."""
    count = math.ceil(round(share / _LARGEST_FOLD, 9)) or 1
    seed, numbered = plan.settings.seed, plan.stats.numbered
    return Folds(count, seed, numbered, by_text=True, near_copies=plan.near_copies, share=share)


def feature_names(ensemble: Ensemble, plan: Plan) -> tuple[str, ...]:
    """The names of the meta-features to compute: none, if no meta-classifier will be fitted."""
    is_needed = plan.settings.reliability == "meta" or plan.settings.learner == "auto"
    return ensemble.feature_names(plan.extra_records[:0]) if is_needed else ()


def _take_from(arrays: Sequence[Array], positions: Array) -> Array:
    """`np.concatenate(arrays)[places]`, without the copy in between."""
    taken, first = np.empty((len(positions), *arrays[0].shape[1:]), arrays[0].dtype), 0
    for array in arrays:
        inside = np.flatnonzero((first <= positions) & (positions < first + len(array)))
        taken[inside], first = array[positions[inside] - first], first + len(array)
    return taken


def _fit_all(fit_members: FitMembers, plan: Plan, training: Records, _: Records) -> Fitted:
    return fit_members(training, plan, ())


def _answer_fold(
    fit_members: FitMembers,
    plan: Plan,
    tunings: Sequence[Tuning],
    sums: TermSums | None,
    is_held_out: Array,
    training: Records,
    held_out: Records,
) -> list[OutOfFold]:
    """Fit to `training` and answer `held_out`, and also the decisions marked `is_held_out`."""
    decided = plan.decided.filter(is_held_out)
    if len(decided):
        plan = replace(
            plan, decided=plan.decided.filter(~is_held_out), is_audit=plan.is_audit[~is_held_out]
        )
    if sums:
        held_out = held_out.cache()
        ensemble = fit_to_sums(without(sums, held_out, plan), training, plan, tunings).ensemble
    else:
        ensemble = fit_members(training, plan, tunings).ensemble
    release_freed()
    answer = partial(_answer, ensemble, feature_names(ensemble, plan), plan)
    pieces = held_out.reduce(_Pieces, partial(answer, ORIGINAL)).pieces
    if len(decided):
        pieces += in_memory(decided).reduce(_Pieces, partial(answer, DECIDED)).pieces
    return pieces


class _Pieces:
    """Collects answers, and joins equal rows whenever their number has doubled, to bound memory."""

    def __init__(self) -> None:
        self.pieces: list[OutOfFold] = []

    def extend(self, pieces: list[OutOfFold]) -> None:
        self.pieces += pieces
        sizes = [len(piece.rows) for piece in self.pieces]
        if sum(sizes[1:]) > max(sizes[0], MOST_HELD_OUT):
            self.pieces = [OutOfFold.joined(self.pieces)]

    def merge(self, other: Self) -> Self:
        self.extend(other.pieces)
        return self


def _answer(
    ensemble: Ensemble,
    features: Sequence[str],
    plan: Plan,
    variant: int,
    answers: _Pieces,
    batch: pa.RecordBatch,
) -> None:
    """Add a batch's candidates to `answers`. Equal records are scored once."""
    rows = distinct_rows(batch, plan)
    batch = rows.batch
    details = {
        OutOfFoldRow.excerpt: Record(batch).excerpts,
        OutOfFoldRow.text_key: Fields(batch).dedup_keys(),
        OutOfFoldRow.rule_key: text_keys(Record(batch).text),
        OutOfFoldRow.tuning_key: tuning_keys(batch, plan),
    }
    rows = rows.with_columns(details).only(OutOfFoldRow.schema().names)
    for kind, records in [(variant, batch), *_document_variants(ensemble, batch)]:
        candidates = ensemble.candidates(Fields(records), features)
        answers.extend([OutOfFold(rows.with_columns({OutOfFoldRow.variant: kind}), candidates)])


def _document_variants(
    ensemble: Ensemble, batch: pa.RecordBatch
) -> Iterator[tuple[int, pa.RecordBatch]]:
    """If the ensemble reads both text and images, the records without each in turn."""
    if {view.kind for view in ensemble.views} > {"image"}:
        yield (
            WITHOUT_TEXT,
            _emptied(without_cached_terms(batch), Record.texts.among(batch.schema.names)),
        )
        yield WITHOUT_IMAGE, _emptied(batch, [Record.image.name])


def _emptied(batch: pa.RecordBatch, names: list[str]) -> pa.RecordBatch:
    return with_columns(batch, **{name: pa.nulls(len(batch), batch[name].type) for name in names})
