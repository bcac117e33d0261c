"""A sparse softmax classifier with a margin, fitted by stochastic gradient descent.

A term has weights only for the targets that it met in training, or for all of them if it met
many. The model is therefore about as large as Bayes's, however many classes there are. With
subclasses, a class's score is the weighted sum of its targets' scores, and they learn together.
"""

from dataclasses import dataclass

import numpy as np

from genreconf.arrays import Array, Matrix, one_hot
from genreconf.kernels import kernel
from genreconf.learners.base import IMPOSSIBLE, Examples, Targets
from genreconf.learners.descent import GROUP_WEIGHT, pulls, schedule
from genreconf.learners.postings import Postings, accumulate, span

_MARGIN = 6.0  # The lead, in log odds, up to which an example goes on teaching.
_RATE = 6.0  # The first step size. Vectors have unit length, so it suits any set.
_EPOCHS, _VISITS = 3, 60_000  # The fewest epochs; small sets get more, up to so many visits.
_TERM_VISITS = 12_000_000  # A long text teaches more at a visit, so it needs fewer.
_LENGTHS = 256  # Of a term's list of weights. Longer lists are not told apart.


@dataclass(frozen=True)
class Linear:
    """Scores are `vectors @ weights + offsets`."""

    weights: Postings
    offsets: Array

    @classmethod
    def fit(cls, examples: Examples, targets: Targets, seed: int) -> "Linear":
        """Fit on one core. The result depends on the examples and the seed alone."""
        membership = targets.membership(np.float32)
        met = one_hot(examples.classes, len(targets.paths)) @ membership
        weights = Postings.of((met.T.tocsr() @ examples.vectors).T)
        weights.values[:] = 0
        offsets = np.where(met.sum(axis=0) > 0, 0, IMPOSSIBLE).astype(np.float32)
        given = examples.vectors
        lengths = np.diff(weights.starts[:, 0]).clip(max=_LENGTHS - 1).astype(np.uint8)
        vectors = given.indptr, *_by_length(given.indptr, given.indices, given.data, lengths)
        stages = np.ascontiguousarray(targets.paths.T)
        most = min(_VISITS, _TERM_VISITS * given.shape[0] // max(given.nnz, 1))
        visits, steps = schedule(examples.weights, _EPOCHS, most, seed)
        _descend(*vectors, examples.classes, visits, steps * _RATE, weights.arrays, offsets, stages)
        return cls(weights, offsets)

    def scores(self, vectors: Matrix) -> tuple[Array]:
        """Each target's score."""
        scores = self.weights.product(vectors)
        scores += self.offsets
        return (scores,)


@kernel
def _by_length(rows: Array, terms: Array, values: Array, lengths: Array) -> tuple[Array, Array]:
    """Sort each row's terms by their number of weights, so that the processor foresees loops."""
    sorted_terms, sorted_values = np.empty_like(terms), np.empty_like(values)
    places = np.empty(_LENGTHS, np.uint64)
    longest = lengths.max() if len(lengths) else 0
    for row in range(len(rows) - 1):
        first, end = np.uint64(rows[row]), np.uint64(rows[row + 1])
        places[: longest + 1] = 0
        for at in range(first, end):
            places[lengths[np.uint32(terms[at])]] += np.uint64(1)
        place = first
        for length in range(longest + 1):
            places[length], place = place, place + places[length]
        for at in range(first, end):
            length = lengths[np.uint32(terms[at])]
            sorted_terms[places[length]], sorted_values[places[length]] = terms[at], values[at]
            places[length] += np.uint64(1)
    return sorted_terms, sorted_values


@kernel
def _descend(
    rows: Array,
    terms: Array,
    values: Array,
    classes: Array,
    visits: Array,
    steps: Array,
    table: tuple[Array, ...],
    offsets: Array,
    stages: Array,
) -> None:
    sums, gradient = np.empty_like(offsets), np.zeros_like(offsets)
    scores = np.empty(stages.shape[1], np.float32)
    rivals, moved = np.empty(len(scores) + 1, np.int64), np.empty(stages.size, np.uint32)
    for visit, example in enumerate(visits):
        own, truth = slice(rows[example], rows[example + 1]), classes[example]
        for target in range(len(sums)):
            sums[target] = offsets[target]
        accumulate(terms[own], values[own], table, sums)
        _score_classes(sums, stages, scores)
        moves = 0
        for rival in pulls(scores, truth, _MARGIN, rivals):
            pull = steps[visit] * scores[rival]
            for stage in range(len(stages)):
                target = stages[stage, rival]
                moved[moves] = target
                moves += gradient[target] == 0
                gradient[target] += pull * (GROUP_WEIGHT if stage else 1.0)
        if moves:
            _step(terms[own], values[own], table, gradient, moved[:moves])
        for target in moved[:moves]:
            gradient[target] = 0


@kernel
def _score_classes(sums: Array, stages: Array, scores: Array) -> None:
    for column in range(len(scores)):
        scores[column] = sums[column]
    for stage in stages[1:]:
        for column in range(len(scores)):
            scores[column] += np.float32(GROUP_WEIGHT) * sums[stage[column]]


@kernel
def _step(
    terms: Array, values: Array, table: tuple[Array, ...], gradient: Array, moved: Array
) -> None:
    starts, targets, weights = table
    for at in range(len(terms)):
        value = values[at]
        first, listed, length = span(starts, terms[at])
        if length != len(gradient):
            for entry in range(length):
                weights[first + entry] += value * gradient[targets[listed + entry]]
        elif 8 * len(moved) < len(gradient):
            for target in moved:
                weights[first + target] += value * gradient[target]
        else:
            for target in range(np.uint64(len(gradient))):
                weights[first + target] += value * gradient[target]
