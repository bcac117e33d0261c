"""Fit by gradient descent to more records than one worker holds, across all the workers.

This is iterative parameter mixing (McDonald, Hall and Mann, 2010). The records are divided into
shards by a hash of their content. In each round, every shard starts from the same weights and
learns from a slice of its records, and then the shards' changes are combined.

A plain mean would shrink what only one shard has learned, which is most of what there is to know
about a rare term. So changes that agree are averaged, and unrelated ones are added: the sum of the
changes to a row of weights is scaled by their total squared length over its own, if that is less.
Changes are added as integers, so the result does not depend on how shards share workers.
"""

import copy
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array, occurrences
from genreconf.batches import whole
from genreconf.engines.base import Records
from genreconf.features.featuriser import Featuriser
from genreconf.features.fields import Fields
from genreconf.features.keys import combine_keys
from genreconf.learners.base import Learner, Targets
from genreconf.learners.descent import Descent, schedule
from genreconf.learners.low_rank import LowRankDescent, separate_embeddings
from genreconf.training.examples import DistinctExamples
from genreconf.training.plan import Plan

ROUNDS_PER_EPOCH = 4  # With fewer, the shards drift apart and accuracy falls.

_LARGEST_CHANGE = 64  # Of one weight, on one shard, in one round.
_FINEST_UNIT = 1 << 16  # Changes are whole multiples of one over this, unless sums would overflow.


def fit_in_rounds(
    descent: Descent, records: Records, plan: Plan, featuriser: Featuriser
) -> Learner:
    """Run `descent` on all the records. The index and the decisions form one more shard."""
    count = plan.worker_count
    shards = records.regroup(partial(_shard_numbers, count), _as_one_batch)
    unit = min(_FINEST_UNIT, np.iinfo(np.int32).max // (_LARGEST_CHANGE * (count + 1)))
    for number in range(descent.epochs * ROUNDS_PER_EPOCH):
        learn = partial(_learn_from_shard, descent, plan, featuriser, number)
        changes = shards.reduce(partial(_Changes, unit), learn)
        learn(changes, plan.extra_records)
        changes.apply_to(descent.weights)
    return descent.finish()


def start_low_rank(
    records: Records, plan: Plan, featuriser: Featuriser, targets: Targets
) -> Descent:
    """The low-rank learner before its first round. One pass finds the terms that it embeds."""
    start = partial(_Occurrences, featuriser.width, len(plan.classes))
    count = partial(_count_occurrences, plan, featuriser)
    counts = records.reduce(start, count)
    count(counts, plan.extra_records)
    rows, shares = separate_embeddings(counts.terms)
    return LowRankDescent.start(rows, shares, counts.classes > 0, targets, plan.settings.seed)


class _Occurrences:
    """The number of records that have each term, and each class."""

    def __init__(self, terms: int, classes: int) -> None:
        self.terms, self.classes = np.zeros(terms, np.int64), np.zeros(classes, np.int64)

    def merge(self, other: Self) -> Self:
        self.terms += other.terms
        self.classes += other.classes
        return self


def _count_occurrences(
    plan: Plan, featuriser: Featuriser, counts: _Occurrences, batch: pa.RecordBatch
) -> None:
    counts.terms += occurrences(featuriser.vectors(Fields(batch)).matrix.indices, featuriser.width)
    counts.classes += np.bincount(plan.class_numbers(batch), minlength=len(plan.classes))


def _shard_numbers(count: int, batch: pa.RecordBatch) -> Array:
    return Fields(batch).content_keys() % np.uint64(count)


def _as_one_batch(shard: pa.Table) -> list[pa.RecordBatch]:
    return [whole(shard)]


class _Changes:
    """For each matrix of weights, the sum of the shards' changes, and of their squares by row."""

    def __init__(self, unit: int) -> None:
        self._unit = unit
        self._sums: dict[int, tuple[Array, Array]] = {}

    def add(self, before: tuple[Array, ...], after: tuple[Array, ...]) -> None:
        """Add one shard's changes. This overwrites `after`."""
        for number, (old, change) in enumerate(zip(before, after, strict=True)):
            change -= old
            change.clip(-_LARGEST_CHANGE, _LARGEST_CHANGE, out=change)
            change *= self._unit
            rounded = np.rint(change, out=change).astype(np.int32)
            self._add(number, rounded, _squared_lengths(rounded, np.int64))

    def merge(self, other: Self) -> Self:
        for number, sums in other._sums.items():
            self._add(number, *sums)
        return self

    def apply_to(self, weights: tuple[Array, ...]) -> None:
        for number, (total, squares) in self._sums.items():
            scales = (squares / _squared_lengths(total, np.float64).clip(min=1)).clip(max=1)
            weights[number][:] += total * (scales / self._unit)[:, None]

    def _add(self, number: int, total: Array, squares: Array) -> None:
        if number in self._sums:
            total += self._sums[number][0]
            squares += self._sums[number][1]
        self._sums[number] = total, squares


def _squared_lengths(rows: Array, dtype: type) -> Array:
    return np.einsum("ij,ij->i", rows, rows, dtype=dtype)


def _learn_from_shard(
    descent: Descent,
    plan: Plan,
    featuriser: Featuriser,
    round_number: int,
    changes: _Changes,
    shard: pa.RecordBatch,
) -> None:
    """Visit this round's slice of the shard. The steps shrink to zero over all the rounds."""
    epoch, slice_number = divmod(round_number, ROUNDS_PER_EPOCH)
    seed = plan.settings.seed
    keys = combine_keys([Fields(shard).content_keys()], seed + epoch)
    records = shard.filter(keys % np.uint64(ROUNDS_PER_EPOCH) == slice_number)
    if not len(records):
        return
    examples = DistinctExamples([records], plan).examples(featuriser)
    rounds = descent.epochs * ROUNDS_PER_EPOCH
    rates = 1 - round_number / rounds, 1 - (round_number + 1) / rounds
    trained = copy.deepcopy(descent)
    trained.run(examples, *schedule(examples.weights, 1, 0, seed + round_number, rates))
    changes.add(descent.weights, trained.weights)
