"""The few codes worth considering for a record."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genreconf.arrays import Array, Matrix, row_numbers
from genreconf.kernels import kernel
from genreconf.learners.base import IMPOSSIBLE, best_columns


class MemberScores(NamedTuple):
    """What one member of the ensemble makes of some records."""

    scores: Array  # (records, classes)
    similarities: Array | None  # (records, classes) to the nearest training record of each
    informed: Array  # (records,) whether it had any evidence

    def gaps(self, classes: Array) -> Array:
        """Its scores for the candidates, counted down from the best of them."""
        scores = np.take_along_axis(self.scores, classes, axis=1)
        scores[classes < 0] = IMPOSSIBLE
        return np.maximum(scores - scores.max(axis=1, keepdims=True), IMPOSSIBLE)


class Candidates(NamedTuple):
    """Each record's few classes, and then -1. A record without any evidence has none."""

    classes: Array  # (records, candidates); for a single learner, in its own order
    scores: Array  # (records, candidates) of the first informed member
    features: Array  # (records, candidates, meta-features)
    settled: Array  # (records, candidates) whether it is the only code of an exact match
    known_share: Array  # (records,) of its terms that training saw; NaN if it has none
    by_kind: Array  # (records, candidates, kinds): each kind's first member's scores, or NaN

    def take(self, rows: Array | slice) -> "Candidates":
        """Some of the records."""
        return Candidates(*(column[rows] for column in self))

    @classmethod
    def concatenate(cls, pieces: Sequence["Candidates"]) -> "Candidates":
        """The records of all pieces."""
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))


@dataclass(frozen=True)
class Shortlist:
    """Reciprocal rank fusion: a member gives a class 1 / (`rank_offset` + its rank).

    Attributes:
        size: How many candidates a record gets.
        first_say: What the first member counts for, beside each of the others.
        tied_share: What is given to classes that tie with all the rest, and so were not chosen.
        exact_merit: What an exact match gets: more than all members can give.
    """

    size: int = 10
    rank_offset: float = 2.0
    first_say: float = 2.0
    tied_share: float = 0.1
    exact_merit: float = 100.0

    def classes(self, members: Sequence[MemberScores], exact: Matrix | None) -> Array:
        """Records x candidates: the classes that the members rank highest, exact matches first."""
        informed = np.any([member.informed for member in members], axis=0)
        if len(members) == 1 and exact is None:
            merit = members[0].scores
        else:
            merit = np.full(members[0].scores.shape, IMPOSSIBLE)
            for place, member in enumerate(members):
                say = self.first_say if place == 0 else 1.0
                best = best_columns(member.scores, self.size)
                gains = say / (self.rank_offset + np.arange(best.shape[1]))
                _add_ranks(merit, member.scores, best, member.informed, gains, self.tied_share)
        if exact is not None:
            merit[row_numbers(exact.indptr), exact.indices] = self.exact_merit + np.log1p(
                exact.data
            )
            informed |= np.diff(exact.indptr) > 0
        classes = best_columns(merit, self.size)
        possible = np.take_along_axis(merit, classes, axis=1) > IMPOSSIBLE / 2
        return np.where(possible & informed[:, None], classes, -1)


@kernel
def _add_ranks(
    merit: Array, scores: Array, best: Array, informed: Array, gains: Array, tied_share: float
) -> None:
    """Add the gain of each of the `best` classes' ranks. Equal scores have equal rank."""
    for row in range(len(merit)):
        rank = 0
        for place in range(best.shape[1] if informed[row] else 0):
            column = best[row, place]
            if place and scores[row, column] < scores[row, best[row, place - 1]]:
                rank = place
            if scores[row, column] > IMPOSSIBLE / 2:
                tied_to_the_end = scores[row, column] == scores[row, best[row, -1]]
                gain = gains[rank] * (tied_share if tied_to_the_end else 1.0)
                merit[row, column] = max(merit[row, column], 0) + gain
