"""The few codes worth considering for a record."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genreconf.arrays import Array, Matrix
from genreconf.kernels import kernel
from genreconf.learners.base import IMPOSSIBLE, best_columns


class MemberScores(NamedTuple):
    """One member's scores for some records.

    Arrays of candidates are stored by column, so that NumPy's inner loops run along the records.
    """

    scores: Array  # (records, classes or candidates)
    similarities: Array | None  # The same, to the nearest training record of each.
    informed: Array  # (records,) whether it had any evidence

    def narrowed(self, classes: Array) -> "MemberScores":
        """The member's scores for the candidate classes alone."""
        similarities = None if self.similarities is None else _gather(self.similarities, classes)
        return MemberScores(_gather(self.scores, classes), similarities, self.informed)

    def gaps(self, classes: Array) -> Array:
        """How far each of the `narrowed` scores is below the record's best one."""
        scores = np.where(np.asfortranarray(classes < 0), IMPOSSIBLE, self.scores)
        return np.maximum(scores - scores.max(axis=1, keepdims=True), IMPOSSIBLE)

    @classmethod
    def concatenate(cls, pieces: Sequence["MemberScores"]) -> "MemberScores":
        """The records of all pieces."""
        scores, similarities, informed = zip(*pieces, strict=True)
        by_column = None if similarities[0] is None else np.asfortranarray(np.vstack(similarities))
        return cls(np.asfortranarray(np.vstack(scores)), by_column, np.concatenate(informed))


class Candidates(NamedTuple):
    """The few classes considered for each record, padded with -1, and their meta-features."""

    classes: Array  # (records, candidates); for a single learner, in its own order
    scores: Array  # (records, candidates) of the first informed member
    features: Array  # (records, candidates, meta-features)
    settled: Array  # (records, candidates) whether it is the only code of an exact match
    known_share: Array  # (records,) the share of its terms that training saw; NaN if it has none
    by_kind: Array  # (records, candidates, kinds): each kind's first member's scores, or NaN

    def take(self, rows: Array | slice) -> "Candidates":
        """Some of the records."""
        return Candidates(*(column[rows] for column in self))

    @classmethod
    def concatenate(cls, pieces: Sequence["Candidates"]) -> "Candidates":
        """The records of all pieces."""
        return (
            pieces[0] if len(pieces) == 1 else cls(*map(np.concatenate, zip(*pieces, strict=True)))
        )


@dataclass(frozen=True)
class Shortlist:
    """Reciprocal rank fusion: a member gives a class 1 / (`rank_offset` + its rank).

    Attributes:
        size: How many candidates a record gets.
        first_weight: The weight of the first member. Each other member has a weight of 1.
        tied_share: The share of its gain that a class gets if it ties with all those after it.
        exact_merit: What an exact match gets: more than all members can give.
    """

    size: int = 10
    rank_offset: float = 2.0
    first_weight: float = 2.0
    tied_share: float = 0.1
    exact_merit: float = 100.0

    def classes(self, members: Sequence[MemberScores], exact: Matrix | None) -> Array:
        """Records x candidates: the classes that the members rank highest, exact matches first."""
        if len(members) == 1 and exact is None:
            scores, _, informed = members[0]
            classes = best_columns(scores, self.size)
            return np.where(
                (_gather(scores, classes) > IMPOSSIBLE / 2) & informed[:, None], classes, -1
            )
        records, width = members[0].scores.shape
        size = min(self.size, width)
        top_classes = np.empty((len(members), records, size), np.int64)
        gains = np.zeros(top_classes.shape)
        for place, (scores, _, informed) in enumerate(members):
            by_rank = (1.0 if place else self.first_weight) / (self.rank_offset + np.arange(size))
            top_classes[place] = best_columns(scores, size)
            _fill_gains(
                gains[place], scores, top_classes[place], informed, by_rank, self.tied_share
            )
        starts, matched, weights = (
            np.zeros(records + 1, np.int32),
            np.zeros(0, np.int32),
            np.zeros(0, np.float32),
        )
        if exact is not None:
            starts, matched, weights = exact.indptr, exact.indices, exact.data
        classes = np.full((records, size), -1)
        matches = starts, matched, self.exact_merit + np.log1p(weights)
        _fuse(top_classes, gains, matches, np.zeros(width, bool), classes)
        return classes


@kernel
def _gather(values: Array, columns: Array) -> Array:
    """`np.take_along_axis` on axis 1."""
    gathered = np.empty(columns.shape, values.dtype)
    for row in range(len(columns)):
        for place in range(columns.shape[1]):
            gathered[row, place] = values[row, columns[row, place]]
    return gathered


@kernel
def _fill_gains(
    gains: Array, scores: Array, best: Array, informed: Array, by_rank: Array, tied_share: float
) -> None:
    """The gain of each of the `best` classes' ranks. Equal scores have equal rank."""
    for row in range(len(gains)):
        rank = 0
        for place in range(best.shape[1] if informed[row] else 0):
            score = scores[row, best[row, place]]
            if place and score < scores[row, best[row, place - 1]]:
                rank = place
            if score > IMPOSSIBLE / 2:
                tied_to_the_end = score == scores[row, best[row, -1]]
                gains[row, place] = by_rank[rank] * (tied_share if tied_to_the_end else 1.0)


@kernel
def _fuse(
    top_classes: Array, gains: Array, exact: tuple[Array, ...], is_listed: Array, classes: Array
) -> None:
    """Sum the members x records x ranks gains, and rank the `classes`. Ties go to the lower class.

    `is_listed` is a buffer, with False for every class.
    """
    starts, matched, matches_merits = exact
    width = len(is_listed)
    merits = np.zeros(width, np.float32)
    listed, listed_merits = np.empty(width + 1, np.int32), np.empty(width, np.float32)
    for row in range(len(classes)):
        count = 0
        for member in range(len(top_classes)):
            for place in range(top_classes.shape[2]):
                listed[count] = column = np.uint64(top_classes[member, row, place])
                merits[column] += gains[member, row, place]
                count += not is_listed[column]
                is_listed[column] = True
        for entry in range(starts[row], starts[row + 1]):
            listed[count] = matched[entry]
            merits[matched[entry]] = matches_merits[entry]
            count += not is_listed[matched[entry]]
            is_listed[matched[entry]] = True
        for at in range(count):
            listed_merits[at] = merits[listed[at]]
            merits[listed[at]], is_listed[listed[at]] = 0, False
        for at in range(count):
            ahead = np.int32(0)
            for other in range(count):
                is_tied_ahead = (listed_merits[other] == listed_merits[at]) & (
                    listed[other] < listed[at]
                )
                ahead = np.int32(
                    ahead + ((listed_merits[other] > listed_merits[at]) | is_tied_ahead)
                )
            if ahead < classes.shape[1] and listed_merits[at] > 0:
                classes[row, ahead] = listed[at]
