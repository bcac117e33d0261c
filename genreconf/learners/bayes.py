"""Sparse naive Bayes: add up counts, turn counts into weights, score.

With n(t,c) the sum of term t in class c, N(c) that of all its terms and V terms in all,

    log P(t|c) = log(1 + n(t,c)/a) - log(1 + N(c)/(aV)) + a constant.

The first part is zero wherever a term never occurs in a class, and the second is one number per
class, so no dense classes x terms table is needed. The complement form splits likewise.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from genreconf.arrays import Array, Matrix, matrix, row_numbers
from genreconf.kernels import kernel
from genreconf.learners.base import IMPOSSIBLE, WEIGHT_UNIT, Examples, Targets
from genreconf.learners.postings import Postings, accumulate
from genreconf.tally import Tally

VALUE_UNIT = 1 << 22  # Feature values are summed as multiples of one over this.
SMOOTHINGS = (1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1, 0.3, 1.0, 3.0)
USUAL_SMOOTHING, USUAL_COMPLEMENT_SMOOTHING = 3e-3, 0.3


@dataclass(frozen=True)
class Counts:
    """Integer sums of the weighted feature values by term and class, and of each class's weight."""

    terms: Matrix  # (terms, classes)
    classes: Array  # (classes,)

    def without(self, examples: Examples) -> "Counts":
        """The counts as they would be had these examples never been added."""
        sums = Sums(*self.terms.shape)
        sums.add(examples.vectors, examples.classes, examples.weights)
        part = sums.counts()
        terms = self.terms - part.terms
        terms.data.clip(0, out=terms.data)  # A cell that was left out for size would go negative.
        terms.eliminate_zeros()
        return Counts(terms, self.classes - part.classes)

    def plus(self, other: "Counts") -> "Counts":
        """The sum of these counts and the other ones."""
        return Counts(self.terms + other.terms, self.classes + other.classes)

    def grouped(self, targets: Targets) -> "Counts":
        """The counts of groups of classes."""
        membership = targets.membership(np.int64)
        return Counts(self.terms @ membership, self.classes @ membership)


class Sums:
    """Accumulates `Counts`, in any order and on any number of workers."""

    def __init__(self, terms: int, classes: int) -> None:
        self._terms = terms
        self._cells = Tally()
        self._classes = np.zeros(classes, np.int64)

    def add(self, vectors: Matrix, classes: Array, weights: Array) -> None:
        """Add records with their class numbers and integer weights."""
        self._cells.add(*_cells(vectors.indptr, vectors.indices, vectors.data, classes, weights))
        np.add.at(self._classes, classes, weights)

    def merge(self, other: Self) -> Self:
        """Add the sums of other records."""
        self._cells.merge(other._cells)
        self._classes += other._classes
        return self

    @property
    def cells(self) -> int:
        """How many pairs of a term and a class have occurred."""
        return self._cells.size

    def counts(self, most: int | None = None) -> Counts:
        """The counts so far. With `most`, only that many of the largest cells are kept."""
        cells, sums = self._cells.items()
        if most is not None and len(cells) > most:
            kept = np.sort(np.argsort(-sums, kind="stable")[:most])
            cells, sums = cells[kept], sums[kept]
        lengths = np.bincount((cells >> np.uint64(32)).view(np.int64), minlength=self._terms)
        starts = np.concatenate([[0], np.cumsum(lengths)])
        classes = cells.astype(np.uint32)
        return Counts(matrix(sums, classes, starts, len(self._classes)), self._classes)


@dataclass(frozen=True)
class Bayes:
    """Scores are `vectors @ weights + priors`, plus `slopes` times each vector's sum."""

    weights: Postings
    slopes: Array
    priors: Array
    smoothing: float

    @classmethod
    def fit(cls, counts: Counts, smoothing: float, complement: bool = False) -> "Bayes":
        """Multinomial naive Bayes, or the complement form of Rennie and others (2003)."""
        table = counts.terms.astype(np.float64)
        table.data /= VALUE_UNIT * WEIGHT_UNIT
        class_totals, total_smoothing = table.sum(axis=0), smoothing * max(table.shape[0], 1)
        has_examples = counts.classes > 0
        if complement:
            term_totals = table.sum(axis=1)[row_numbers(table.indptr)]
            table.data = -np.log1p(-table.data / (term_totals + smoothing))
            slopes = np.log1p(-class_totals / (class_totals.sum() + total_smoothing))
            priors = np.zeros(len(has_examples))
        else:
            table.data = np.log1p(table.data / smoothing)
            slopes = -np.log1p(class_totals / total_smoothing)
            priors = np.log(np.maximum(counts.classes, 1) / max(counts.classes.sum(), 1))
        priors = np.where(has_examples, priors, IMPOSSIBLE).astype(np.float32)
        return cls(Postings.of(table), slopes.astype(np.float32), priors, smoothing)

    def scores(self, vectors: Matrix) -> tuple[Array]:
        """Log probabilities of shape (records, targets), up to a constant for each record."""
        entries = vectors.indptr, vectors.indices, vectors.data
        return (_scores(*entries, self.weights.arrays, self.slopes, self.priors),)


def held_out_scores(
    counts: Counts, tuning_set: Examples, smoothing: float, complement: bool
) -> Array:
    """Score a tuning set that `counts` exclude, ignoring the terms that they lack."""
    vectors = tuning_set.vectors.copy()
    vectors.data *= (np.diff(counts.terms.indptr) > 0)[vectors.indices]
    return Bayes.fit(counts, smoothing, complement).scores(vectors)[0]


def choose_smoothing(counts: Counts, tuning_set: Examples, start: float, complement: bool) -> float:
    """Hill-climb `SMOOTHINGS` on the mean reciprocal rank of a tuning set that `counts` exclude."""
    index = SMOOTHINGS.index(start)

    @cache
    def mean_reciprocal_rank(index: int) -> float:
        scores = held_out_scores(counts, tuning_set, SMOOTHINGS[index], complement)
        true_scores = np.take_along_axis(scores, tuning_set.classes[:, None], axis=1)
        return float(np.mean(1 / (scores >= true_scores).sum(axis=1)))

    for step in (1, -1):
        while 0 <= index + step < len(SMOOTHINGS):
            if mean_reciprocal_rank(index + step) <= mean_reciprocal_rank(index):
                break
            index += step
    return SMOOTHINGS[index]


@kernel
def _cells(
    indptr: Array, terms: Array, values: Array, classes: Array, weights: Array
) -> tuple[Array, Array]:
    """For each entry of a CSR matrix: a key of its term and class, and its weighted value."""
    cells, amounts = np.empty(len(terms), np.uint64), np.empty(len(terms), np.uint64)
    for row in range(len(indptr) - 1):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            cells[entry] = np.int64(terms[entry]) << 32 | classes[row]
            amounts[entry] = np.int64(values[entry] * VALUE_UNIT + 0.5) * weights[row]
    return cells, amounts


@kernel
def _scores(
    indptr: Array,
    terms: Array,
    values: Array,
    table: tuple[Array, ...],
    slopes: Array,
    priors: Array,
) -> Array:
    """Score one record at a time, so that its scores stay in the processor's cache."""
    scores = np.empty((len(indptr) - 1, len(priors)), np.float32)
    for row in range(len(scores)):
        entries, sums = slice(indptr[row], indptr[row + 1]), scores[row]
        sums[:] = 0
        accumulate(terms[entries], values[entries], table, sums)
        total = values[entries].sum()
        for column in range(len(sums)):
            sums[column] += total * slopes[column] + priors[column]
    return scores
