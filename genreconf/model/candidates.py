"""The few codes worth considering for a record, and what speaks for each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genreconf.arrays import Array, Matrix, matrix, row_numbers, softmax
from genreconf.kernels import kernel
from genreconf.learners.base import IMPOSSIBLE, best_columns

CANDIDATES = 10

_WIDEST_GAP = 50  # A score further than this behind the leader counts as this far.
_TEMPERATURE = 2  # Learners are overconfident, so their scores are divided by this.


@dataclass(frozen=True)
class ExactMatches:
    """How much training weight each known text, by its rising key, gave to each class."""

    keys: Array
    starts: Array
    classes: Array
    weights: Array

    @classmethod
    def of(cls, keys: Array, classes: Array, weights: Array) -> "ExactMatches":
        """From examples' text keys, classes and weights."""
        distinct, rows = np.unique(keys, return_inverse=True)
        cells, cell = np.unique(rows << 32 | classes, return_inverse=True)
        starts = np.searchsorted(cells >> 32, np.arange(len(distinct) + 1))
        sums = np.bincount(cell, weights).astype(np.float32)
        return cls(distinct, starts.astype(np.int32), cells.astype(np.int32), sums)

    def plus(self, keys: Array, classes: Array) -> "ExactMatches":
        """These matches, and more records of weight 1."""
        own = self.keys[row_numbers(self.starts)], self.classes, self.weights
        return self.of(
            *map(np.concatenate, zip(own, (keys, classes, np.ones(len(keys))), strict=True))
        )

    def look_up(self, keys: Array, classes: int) -> Matrix:
        """Records x classes, with the weights of equal texts."""
        places = np.searchsorted(self.keys, keys)
        ends = np.searchsorted(self.keys, keys, side="right")
        starts = np.concatenate([[0], np.cumsum(self.starts[ends] - self.starts[places])])
        entries = np.arange(starts[-1]) + (self.starts[places] - starts[:-1])[row_numbers(starts)]
        return matrix(self.weights[entries], self.classes[entries], starts, classes)


class MemberScores(NamedTuple):
    """A learner's records x classes arrays, and the records for which it had any evidence."""

    scores: Array
    clues: Sequence[Array]
    informed: Array


class Candidates(NamedTuple):
    """For each record, up to `CANDIDATES` classes and then -1. None means no evidence at all.

    Attributes:
        classes: Records x candidates. For a single learner they are in its own order.
        scores: The first informed learner's score of each.
        clues: Records x candidates x clues, for the meta-classifier.
        settled: The candidate that is the only code the record's very text had in training.
        known_share: The share of each record's terms that training saw; NaN if it has none.
        by_kind: Records x candidates x kinds of feature, if several are combined: the scores of
            each kind's first learner, and NaN where the record lacks that kind.
    """

    classes: Array
    scores: Array
    clues: Array
    settled: Array
    known_share: Array
    by_kind: Array

    def take(self, rows: Array) -> "Candidates":
        """Some of the records."""
        return Candidates(*(column[rows] for column in self))

    @classmethod
    def concatenate(cls, pieces: Sequence["Candidates"]) -> "Candidates":
        """The records of all pieces."""
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))


def shortlist(opinions: Sequence[MemberScores], exact: Matrix | None) -> Array:
    """The classes that the learners rank highest between them, exact matches first."""
    if len(opinions) == 1 and exact is None:
        merit = opinions[0].scores
    else:
        merit = np.full(opinions[0].scores.shape, IMPOSSIBLE)
        for place, (scores, _, informed) in enumerate(opinions):
            _add_ranks(merit, scores, best_columns(scores, CANDIDATES), informed, 1 + (place == 0))
        if exact is not None:
            merit[row_numbers(exact.indptr), exact.indices] = 100 + np.log1p(exact.data)
    classes = best_columns(merit, CANDIDATES)
    possible = np.take_along_axis(merit, classes, axis=1) > IMPOSSIBLE / 2
    informed = np.any([opinion.informed for opinion in opinions], axis=0)
    if exact is not None:
        informed |= np.diff(exact.indptr) > 0
    return np.where(possible & informed[:, None], classes, -1)


def scores_of(opinion: MemberScores, classes: Array) -> Array:
    """A learner's scores for the candidates, counted down from its best."""
    scores = np.take_along_axis(opinion.scores, classes, axis=1)
    scores[classes < 0] = IMPOSSIBLE
    return np.maximum(scores - scores.max(axis=1, keepdims=True), IMPOSSIBLE)


def describe(opinion: MemberScores, classes: Array, groupings: Sequence[Array]) -> list[Array]:
    """What one learner says of each candidate, and of the groups of classes that it belongs to."""
    raw = np.take_along_axis(opinion.scores, classes, axis=1)
    gaps = np.maximum(scores_of(opinion, classes), -_WIDEST_GAP)
    odds = softmax(gaps / _TEMPERATURE)
    runner_up = np.sort(gaps, axis=1)[:, -2:][:, :1]
    lead = np.where(gaps == 0, np.log1p(-runner_up), -np.log1p(-gaps))
    clues = [lead, odds, np.log(odds + 1e-3), np.arcsinh(np.maximum(raw, -_WIDEST_GAP))]
    for clue in opinion.clues:
        own = np.take_along_axis(clue, classes, axis=1)
        clues += [own, own - own.max(axis=1, keepdims=True)]
    clues += [np.log(support(groups[classes], odds) + 0.01) for groups in groupings]
    return [clue * opinion.informed[:, None] for clue in clues]


@kernel
def support(groups: Array, probabilities: Array) -> Array:
    """For each candidate, the summed probability of the record's candidates in the same group."""
    sums = np.zeros_like(probabilities)
    for row in range(len(groups)):
        for one in range(groups.shape[1]):
            for other in range(groups.shape[1]):
                same = np.float32(groups[row, one] == groups[row, other])
                sums[row, one] += same * probabilities[row, other]
    return sums


@kernel
def _add_ranks(merit: Array, scores: Array, best: Array, informed: Array, say: int) -> None:
    """Reciprocal rank fusion. Classes with equal scores have equal rank."""
    for row in range(len(merit)):
        rank = 0
        for place in range(best.shape[1] if informed[row] else 0):
            column = best[row, place]
            if place and scores[row, column] < scores[row, best[row, place - 1]]:
                rank = place
            if scores[row, column] > IMPOSSIBLE / 2:
                tied_to_the_end = scores[row, column] == scores[row, best[row, -1]]
                gain = say / (2 + rank) * (0.1 if tied_to_the_end else 1.0)
                merit[row, column] = max(merit[row, column], 0) + gain
