"""A sparse softmax classifier with a margin, fitted by stochastic gradient descent.

A term has weights only for the targets that it met in training, or for all of them if it met
many. The model is therefore about as large as Bayes's, however many classes there are. With
subclasses, a class's score is the weighted sum of its targets' scores, and they learn together.
"""

from dataclasses import dataclass

import numpy as np

from genreconf.arrays import Array, Matrix, kernel, one_hot
from genreconf.learners.base import IMPOSSIBLE, WEIGHT_UNIT, Examples, Targets
from genreconf.learners.postings import Postings, accumulate

GROUP_WEIGHT = 0.4  # How much a group of classes counts, beside the class's own target.

_MARGIN = 6.0  # The lead over other classes that the true one is trained towards.
_RATE = 6.0  # The first step's size. It falls to zero in a straight line.
_VISITS = 60_000  # Small sets get more epochs, until about this many examples are visited.
_EPOCHS = 3, 20
_HEAVIEST = 16  # No example counts for more than this many records.
_NEGLIGIBLE = 0.003  # Classes less likely than this are not pushed down.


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
        weights = Postings.of((met.T.tocsr() @ abs(examples.vectors)).T.tocsr())
        weights.values[:] = 0
        offsets = np.where(met.sum(axis=0) > 0, 0, IMPOSSIBLE).astype(np.float32)
        vectors = examples.vectors.indptr, examples.vectors.indices, examples.vectors.data
        stages = np.ascontiguousarray(targets.paths.T)
        schedule = _schedule(examples.weights, seed)
        _descend(*vectors, examples.classes, *schedule, weights.arrays, offsets, stages)
        return cls(weights, offsets)

    def scores(self, vectors: Matrix) -> tuple[Array]:
        """Each target's score."""
        scores = self.weights.product(vectors)
        scores += self.offsets
        return (scores,)


def stage_weights(targets: Targets) -> Array:
    """What each stage counts for in a class's score. The first stage is the class itself."""
    return np.array([1] + [GROUP_WEIGHT] * (targets.paths.shape[1] - 1), np.float32)


def _schedule(weights: Array, seed: int) -> tuple[Array, Array]:
    """The examples to visit and the step at each. A heavy example is visited more often."""
    mass = np.minimum(weights / WEIGHT_UNIT, _HEAVIEST)
    repeats = np.ceil(mass).astype(np.int64)
    epoch = np.repeat(np.arange(len(weights)), repeats)
    epochs = int(np.clip(round(_VISITS / max(len(epoch), 1)), *_EPOCHS))
    random = np.random.RandomState(seed)  # Its stream is frozen across NumPy versions.
    visits = np.concatenate([random.permutation(epoch) for _ in range(epochs)])
    rates = np.linspace(_RATE, 0, len(visits), endpoint=False)
    return visits, rates * (mass / repeats)[visits]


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
    rivals, moved = np.empty(len(scores), np.int64), np.empty(stages.size, np.uint32)
    for visit, example in enumerate(visits):
        own, truth = slice(rows[example], rows[example + 1]), classes[example]
        for target in range(len(sums)):
            sums[target] = offsets[target]
        accumulate(terms[own], values[own], table, sums)
        _score_classes(sums, stages, scores)
        scores[truth] -= _MARGIN
        count = _likely(scores, truth, rivals)
        if count == 1:
            continue
        moves = 0
        for rival in rivals[:count]:
            pull = steps[visit] * ((rival == truth) - scores[rival])
            for stage in range(len(stages)):
                target = stages[stage, rival]
                moved[moves] = target
                moves += gradient[target] == 0
                gradient[target] += pull * (GROUP_WEIGHT if stage else 1.0)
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
def _likely(scores: Array, truth: int, rivals: Array) -> int:
    """List the true class and the likely ones, and turn their scores into probabilities."""
    best = scores.max()
    floor = best + np.float32(np.log(_NEGLIGIBLE))
    count, total = 0, 0.0
    for column in range(len(scores)):
        if scores[column] > floor or column == truth:
            scores[column] = np.exp(scores[column] - best)
            total += scores[column]
            rivals[count] = column
            count += 1
    floor, kept, kept_total = min(_NEGLIGIBLE * total, 1.0), 0, 0.0
    for rival in rivals[:count]:
        if scores[rival] >= floor or rival == truth:
            rivals[kept] = rival
            kept, kept_total = kept + 1, kept_total + scores[rival]
    for rival in rivals[:kept]:
        scores[rival] /= kept_total
    return kept


@kernel
def _step(
    terms: Array, values: Array, table: tuple[Array, ...], gradient: Array, moved: Array
) -> None:
    starts, targets, weights = table
    for at in range(len(terms)):
        value = values[at]
        first, last = np.uint64(starts[terms[at]]), np.uint64(starts[terms[at] + 1])
        if last - first != len(gradient):
            for entry in range(first, last):
                weights[entry] += value * gradient[targets[entry]]
        elif 8 * len(moved) < len(gradient):
            for target in moved:
                weights[first + target] += value * gradient[target]
        else:
            for target in range(np.uint64(len(gradient))):
                weights[first + target] += value * gradient[target]
