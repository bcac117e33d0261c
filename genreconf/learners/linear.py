"""A sparse softmax classifier with a margin, fitted by stochastic gradient descent.

A term has weights only for the targets that it occurs with in training, or for all if those are
many. The model is therefore about as large as naive Bayes, however many classes there are. With
subclasses, a class's score is the weighted sum of its targets' scores, and they learn together.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from genreconf.arrays import Array, Matrix, one_hot
from genreconf.kernels import helper, kernel
from genreconf.learners.base import IMPOSSIBLE, Examples, Targets
from genreconf.learners.descent import GROUP_WEIGHT, negative_gradient, schedule
from genreconf.learners.postings import Postings, accumulate, term_span

_MARGIN = 6.0  # An example causes updates until its class leads by this, in log odds.
_RATE = 6.0  # The first step size. Vectors have unit length, so it suits any set.
_VISITS = 60_000  # Small sets get more epochs, up to this many visits.
_TERM_VISITS = 12_000_000  # Limits visits times terms, since long texts need fewer visits.
_MAX_LENGTH = 256  # Terms with more weights than this sort as equal.


@dataclass(frozen=True)
class Linear:
    """Scores are `vectors @ weights + offsets`."""

    weights: Postings
    offsets: Array

    @classmethod
    def fit(cls, examples: Examples, targets: Targets, seed: int) -> "Linear":
        """Fit on one core. The result depends on the examples and the seed alone."""
        vectors = examples.vectors
        membership = targets.membership(np.float32)
        example_targets = one_hot(examples.classes, len(targets.paths)) @ membership
        occurring = (example_targets.T.tocsr() @ vectors).T
        descent = LinearDescent.start(occurring, example_targets.sum(axis=0) > 0, targets)
        max_visits = min(_VISITS, _TERM_VISITS * vectors.shape[0] // max(vectors.nnz, 1))
        visits = max_visits * examples.share
        descent.run(examples, *schedule(examples.weights, descent.epochs, visits, seed))
        return descent.finish()

    def scores(self, vectors: Matrix) -> tuple[Array]:
        """Scores of shape (records, targets)."""
        scores = self.weights.product(vectors)
        scores += self.offsets
        return (scores,)


@dataclass(frozen=True)
class LinearDescent:
    """The `Descent` of a `Linear` learner."""

    epochs: ClassVar[int] = 3

    learner: Linear
    stages: Array  # (stages, classes)

    @classmethod
    def start(cls, occurring: Matrix, has_examples: Array, targets: Targets) -> "LinearDescent":
        """A weight of zero for each entry of `occurring`, a (terms, targets) matrix."""
        weights = Postings.of(occurring)
        weights.values[:] = 0
        offsets = np.where(has_examples, 0, IMPOSSIBLE).astype(np.float32)
        return cls(Linear(weights, offsets), np.ascontiguousarray(targets.paths.T))

    @property
    def weights(self) -> tuple[Array]:
        """Each weight moves by itself."""
        return (self.learner.weights.values[:, None],)

    def run(self, examples: Examples, visits: Array, steps: Array) -> None:
        """Take a step for each visit."""
        table, offsets, vectors = self.learner.weights, self.learner.offsets, examples.vectors
        lengths = np.diff(table.starts[:, 0]).clip(max=_MAX_LENGTH - 1).astype(np.uint8)
        indptr, longest = vectors.indptr, int(lengths.max(initial=0))
        csr = indptr, *_sort_by_length(indptr, vectors.indices, vectors.data, lengths, longest)
        _run_sgd(*csr, examples.classes, visits, steps * _RATE, table.arrays, offsets, self.stages)

    def finish(self) -> Linear:
        """The fitted learner."""
        return self.learner


@kernel
def _sort_by_length(
    indptr: Array, terms: Array, values: Array, lengths: Array, longest: int
) -> tuple[Array, Array]:
    """Counting-sort each row's terms by their number of weights, to help branch prediction."""
    sorted_terms, sorted_values = np.empty(len(terms), np.int32), np.empty(len(terms), np.float32)
    bucket_ends = np.empty(_MAX_LENGTH, np.uint64)
    for row in range(len(indptr) - 1):
        first, end = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
        for length in range(longest + 1):
            bucket_ends[length] = 0
        for entry in range(first, end):
            bucket_ends[lengths[np.uint32(terms[entry])]] += np.uint64(1)
        start = first
        for length in range(longest + 1):
            bucket_ends[length], start = start, start + bucket_ends[length]
        for entry in range(first, end):
            length = lengths[np.uint32(terms[entry])]
            sorted_terms[bucket_ends[length]] = terms[entry]
            sorted_values[bucket_ends[length]] = values[entry]
            bucket_ends[length] += np.uint64(1)
    return sorted_terms, sorted_values


@kernel
def _run_sgd(
    indptr: Array,
    terms: Array,
    values: Array,
    classes: Array,
    visits: Array,
    steps: Array,
    table: tuple[Array, ...],
    offsets: Array,
    stages: Array,
) -> None:
    """Update the weights in `table` once for each of `visits`. `stages` is (stages, classes)."""
    target_scores, gradient = np.empty(len(offsets), np.float32), np.zeros(len(offsets), np.float32)
    scores = np.empty(stages.shape[1], np.float32)
    candidates, updated = np.empty(len(scores) + 1, np.int64), np.empty(stages.size, np.uint32)
    for visit, example in enumerate(visits):
        entries, true_class = slice(indptr[example], indptr[example + 1]), classes[example]
        for target in range(len(target_scores)):
            target_scores[target] = offsets[target]
        accumulate(terms[entries], values[entries], table, target_scores)
        _score_classes(target_scores, stages, scores)
        update_count = 0
        for candidate in negative_gradient(scores, true_class, _MARGIN, candidates):
            update = steps[visit] * scores[candidate]
            for stage in range(len(stages)):
                target = stages[stage, candidate]
                updated[update_count] = target
                update_count += gradient[target] == 0
                gradient[target] += update * (GROUP_WEIGHT if stage else 1.0)
        if update_count:
            _update_weights(
                terms[entries], values[entries], table, gradient, updated[:update_count]
            )
        for target in updated[:update_count]:
            gradient[target] = 0


@helper
def _score_classes(sums: Array, stages: Array, scores: Array) -> None:
    for column in range(len(scores)):
        scores[column] = sums[column]
    for stage in stages[1:]:
        for column in range(len(scores)):
            scores[column] += np.float32(GROUP_WEIGHT) * sums[stage[column]]


@helper
def _update_weights(
    terms: Array, values: Array, table: tuple[Array, ...], gradient: Array, updated: Array
) -> None:
    """Add each term's value times `gradient`, which is zero outside `updated`, to its weights."""
    starts, targets, weights = table
    for entry in range(len(terms)):
        value = values[entry]
        first_value, first_target, length = term_span(starts, terms[entry])
        if length != len(gradient):
            for offset in range(length):
                weights[first_value + offset] += value * gradient[targets[first_target + offset]]
        elif 8 * len(updated) < len(gradient):
            for target in updated:
                weights[first_value + target] += value * gradient[target]
        else:
            for target in range(np.uint64(len(gradient))):
                weights[first_value + target] += value * gradient[target]
