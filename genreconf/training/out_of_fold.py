"""Fit a classifier, and collect the out-of-fold candidates that its judge learns from."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.engines.base import Records
from genreconf.features.fields import Fields
from genreconf.features.keys import combine_keys
from genreconf.model.candidates import Candidates
from genreconf.model.ensemble import Ensemble
from genreconf.model.reliability import OutOfFold
from genreconf.training.doubts import doubt_rows
from genreconf.training.ensemble import Fitted, fit_classifier
from genreconf.training.examples import probe_keys, unit_keys
from genreconf.training.folds import NO_FOLD, Folds, Job
from genreconf.training.plan import Plan
from genreconf.training.tuning import Tuning, is_tuned

INNER_FOLDS = 5
LARGEST_FOLD = 30_000

# Each fold costs a fit, so past these numbers of records fewer folds are answered.
_ANSWERED = (20_000, 5), (100_000, 3), (math.inf, 1)


def cross_fit(records: Records, plan: Plan) -> tuple[Ensemble, OutOfFold, pa.RecordBatch]:
    """The classifier of all records; lessons in an order set by content; the real ones' rows."""
    size = plan.stats.records
    answered = next(folds for most, folds in _ANSWERED if size <= most)
    folds = Folds.of(
        max(INNER_FOLDS, math.ceil(size / LARGEST_FOLD)), plan.settings.seed, plan.stats
    )
    # The folds take the final classifier's tuning, so that their scores are on its scale.
    fitted = fit_classifier(records, plan) if is_tuned(plan) else None
    answer = partial(_answer_fold, plan, fitted.tunings if fitted else ())
    jobs: list[Job[Any]] = [Job(fold, answer) for fold in range(answered)]
    jobs += [] if fitted else [Job(NO_FOLD, partial(_fit_all, plan))]  # Last, since it is kept.
    by_fold = folds.run(records, jobs, plan.fits_a_worker())
    classifier, _, probe_limit = fitted or by_fold.pop()
    candidates, rows, *columns = zip(*(piece for fold in by_fold for piece in fold), strict=True)
    truth, units, keys, probed, variants = map(np.concatenate, columns)
    order = np.lexsort((keys, units, variants))  # Stable, so equal records stay in order of fold.
    is_real, is_unseen = variants[order] == 0, probed[order] > np.uint64(probe_limit)
    ordered = Candidates.concatenate(candidates).take(order), truth[order], units[order]
    return (
        classifier,
        OutOfFold(*ordered, is_real, is_unseen),
        pa.concat_batches(rows).take(order[is_real]),
    )


class _Piece(NamedTuple):
    candidates: Candidates
    rows: pa.RecordBatch
    truth: Array
    units: Array
    keys: Array
    probe_keys: Array
    variants: Array


class _Answering:
    """A pass that collects the candidates of held-out records."""

    def __init__(self, classifier: Ensemble, plan: Plan) -> None:
        self._classifier, self._plan = classifier, plan
        self.pieces: list[_Piece] = []

    def add(self, batch: pa.RecordBatch) -> None:
        settings = self._plan.settings
        with_clues = settings.reliability == "meta" or settings.learner == "auto"
        truth = self._plan.class_numbers(batch)
        keys = combine_keys([Fields(batch).content_keys(), truth.view(np.uint64)])
        about = (
            doubt_rows(batch),
            truth,
            unit_keys(batch, keys, settings.seed),
            keys,
            probe_keys(batch, self._plan),
        )
        for variant, shown in enumerate(self._variants(batch)):
            candidates = self._classifier.candidates(Fields(shown), with_clues)
            self.pieces.append(_Piece(candidates, *about, np.full(len(batch), variant)))

    def merge(self, other: Self) -> Self:
        self.pieces += other.pieces
        return self

    def __getstate__(self) -> dict[str, object]:
        return {"pieces": self.pieces}

    def _variants(self, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        """The records as they are and, if text and image are combined, without each in turn."""
        yield batch
        kinds = {view.kind for view in self._classifier.views}
        for role in ("text", "image") if kinds > {"image"} else ():
            columns = [
                pa.nulls(len(batch), column.type) if name.startswith(role) else column
                for name, column in zip(batch.schema.names, batch.columns, strict=True)
            ]
            yield pa.record_batch(columns, batch.schema)


def _fit_all(plan: Plan, training: Records, _: Records) -> Fitted:
    return fit_classifier(training, plan)


def _answer_fold(
    plan: Plan, tunings: Sequence[Tuning], training: Records, held_out: Records
) -> list[_Piece]:
    classifier = fit_classifier(training, plan, tunings).ensemble
    return held_out.reduce(partial(_Answering, classifier, plan)).pieces
