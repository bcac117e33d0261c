"""What all learners take and give."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from genreconf.arrays import Array, Matrix, kernel, matrix

WEIGHT_UNIT = 1 << 10  # Record weights are integers, and this is the mean one.
IMPOSSIBLE = np.float32(-1e6)  # The score of a class that cannot be the answer.


class Learner(Protocol):
    """A fitted classifier."""

    def scores(self, vectors: Matrix) -> tuple[Array, ...]:
        """Records x targets arrays: log-scale scores, then any further clues to their worth."""


@dataclass(frozen=True)
class Examples:
    """Distinct training records, in an order that depends on their content alone.

    An example stands for `copies` equal records, whose weights add up to `weights`.
    """

    vectors: Matrix
    classes: Array
    weights: Array
    copies: Array


@dataclass(frozen=True)
class Targets:
    """The columns that a learner scores: the classes, or the groups of classes of a chain.

    `paths[c, s]` is the target of class c at stage s. Targets with the same number in `contests`
    are each other's alternatives: the values of one subclass, after the same earlier values.
    """

    paths: Array
    contests: Array

    @classmethod
    def flat(cls, classes: int) -> "Targets":
        """One target per class, all in one contest."""
        return cls.of([(np.arange(classes), np.zeros(classes, np.int64))])

    @classmethod
    def of(cls, stages: Sequence[tuple[Array, Array]]) -> "Targets":
        """From each class's group at each stage and that group's contest, numbered from 0."""
        paths, contests = [], np.zeros(0, np.uint32)
        for groups, within in stages:
            paths.append(groups + len(contests))
            own = np.zeros(groups.max() + 1, np.uint32)
            own[groups] = within + (int(contests.max()) + 1 if len(contests) else 0)
            contests = np.concatenate([contests, own])
        return cls(np.column_stack(paths).astype(np.uint32), contests)

    @property
    def width(self) -> int:
        """The number of targets."""
        return len(self.contests)

    def membership(self, dtype: type) -> Matrix:
        """Classes x targets, with a 1 where the class belongs to the target."""
        classes, stages = self.paths.shape
        ones: Array = np.ones(self.paths.size, dtype)
        return matrix(ones, self.paths.ravel(), np.arange(classes + 1) * stages, self.width)


@kernel
def best_columns(scores: Array, count: int) -> Array:
    """The `count` best columns of each row, best first. Of equal scores the first column wins."""
    best = np.empty((len(scores), min(count, scores.shape[1])), np.int64)
    for row in range(len(scores)):
        keep_best(scores[row], best[row])
    return best


@kernel
def keep_best(scores: Array, best: Array) -> None:
    """Fill `best` with the places of the highest scores, in order."""
    last = len(best) - 1
    bar = -np.inf
    for column in range(len(scores)):
        if scores[column] > bar or column <= last:
            place = min(column, last)
            while place > 0 and scores[best[place - 1]] < scores[column]:
                best[place] = best[place - 1]
                place -= 1
            best[place] = column
            if column >= last:
                bar = scores[best[last]]
