"""What all learners take and return.

A *target* is a column of a learner's scores: a class, or a group of classes that share subclasses.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, Protocol

import numpy as np

from genreconf.arrays import Array, Matrix, matrix
from genreconf.kernels import helper, kernel

WEIGHT_UNIT: Final = 1 << 10  # Record weights are integers, scaled to have this mean.
IMPOSSIBLE: Final = np.float32(-1e6)  # The score of a class that cannot be the answer.

_GROUPS = 64


class Learner(Protocol):
    """A fitted classifier."""

    def scores(self, vectors: Matrix) -> tuple[Array, ...]:
        """Log-scale scores and, from some learners, similarities: each (records, targets)."""


@dataclass(frozen=True)
class Examples:
    """Distinct training records, in an order that depends on their content alone.

    An example stands for `copies` equal records, whose weights add up to `weights`. The examples
    of a fold are only a `share` of the final model's. A learner must give them as many epochs as
    it gives those, or its held-out scores would be on another scale.
    """

    vectors: Matrix  # (examples, features)
    classes: Array  # (examples,)
    weights: Array  # (examples,) in multiples of 1 / `WEIGHT_UNIT`
    copies: Array  # (examples,)
    share: float = 1.0


@dataclass(frozen=True)
class Targets:
    """The columns that a learner scores: the classes, or the groups of classes of a chain.

    `paths[c, s]` is the target of class c at stage s. Targets with the same number in `contests`
    are each other's alternatives: the values of one subclass, after the same earlier values.
    """

    paths: Array  # (classes, stages)
    contests: Array  # (targets,)

    @classmethod
    def flat(cls, classes: int) -> "Targets":
        """One target per class, all in one contest."""
        return cls.of([(np.arange(classes), np.zeros(classes, np.int64))])

    @classmethod
    def of(cls, stages: Sequence[tuple[Array, Array]]) -> "Targets":
        """Build targets from two (classes,) arrays for each stage: groups and contests, from 0."""
        paths, contests = [], np.zeros(0, np.uint32)
        for groups, class_contests in stages:
            paths.append(groups + len(contests))
            stage_contests = np.zeros(groups.max() + 1, np.uint32)
            first_contest = int(contests.max()) + 1 if len(contests) else 0
            stage_contests[groups] = class_contests + first_contest
            contests = np.concatenate([contests, stage_contests])
        return cls(np.column_stack(paths).astype(np.uint32), contests)

    @property
    def width(self) -> int:
        """The number of targets."""
        return len(self.contests)

    def membership(self, dtype: type) -> Matrix:
        """A (classes, targets) matrix, with a 1 where the class belongs to the target."""
        classes, stages = self.paths.shape
        ones: Array = np.ones(self.paths.size, dtype)
        return matrix(ones, self.paths.ravel(), np.arange(classes + 1) * stages, self.width)


@kernel
def best_columns(scores: Array, count: int) -> Array:
    """The top `count` columns of each row, best first. Of equal scores the first column wins.

    With n lanes, column c belongs to lane c % n, and lanes belong to groups in the same way. The
    `count`-th largest of the groups' maxima is a cutoff that all the top columns reach and few
    others do. Only the lanes that reach it are scanned, and only the columns that reach it are
    sorted.
    """
    width = scores.shape[1]
    best = np.empty((len(scores), min(count, width)), np.int64)
    lanes_per_group = max(round(np.sqrt(width / _GROUPS) / 2), 1)  # Balances the scans of both.
    maxima = np.empty(min(lanes_per_group * _GROUPS, width), scores.dtype)
    group_maxima = maxima if lanes_per_group == 1 else np.empty(_GROUPS, scores.dtype)
    lanes = np.empty(len(maxima) + 1, np.int64)
    columns, values = np.empty(width + 1, np.int64), np.empty(width + 1, scores.dtype)
    for row in range(len(scores)):
        _strided_maxima(scores[row], maxima)
        if lanes_per_group > 1:
            _strided_maxima(maxima, group_maxima)
        cutoff, candidate_count = _kth_largest(group_maxima, count), 0
        lane_count = lanes_reaching(cutoff, maxima, lanes)
        for first in range(0, width, len(maxima)):
            # If many columns tie with the cutoff, the later ones cannot win.
            if candidate_count >= count and lane_count > 2 * count:
                cutoff = np.nextafter(cutoff, scores.dtype.type(np.inf))
                lane_count = lanes_reaching(cutoff, maxima, lanes)
            for index in range(lane_count):
                column = first + lanes[index]
                if column < width:
                    score = scores[row, np.uint64(column)]
                    columns[np.uint64(candidate_count)] = column
                    values[np.uint64(candidate_count)] = score
                    candidate_count += not score < cutoff
        keep_best(values[:candidate_count], best[row])
        for rank in range(best.shape[1]):
            best[row, rank] = columns[best[row, rank]]
    return best


@helper
def lanes_reaching(cutoff: float, maxima: Array, lanes: Array) -> int:
    """Write the lanes whose maxima reach the cutoff into `lanes`, and return their number."""
    lane_count = 0
    for lane in range(len(maxima)):
        lanes[np.uint64(lane_count)] = lane
        lane_count += maxima[lane] >= cutoff
    return lane_count


@helper
def _strided_maxima(scores: Array, maxima: Array) -> None:
    """Set `maxima[i]` to the maximum of `scores[i::len(maxima)]`."""
    for lane in range(len(maxima)):
        maxima[lane] = -np.inf
    for first in range(0, len(scores), len(maxima)):
        for lane in range(np.uint64(min(len(maxima), len(scores) - first))):
            score = scores[np.uint64(first) + lane]
            maxima[lane] = score if score > maxima[lane] else maxima[lane]


@helper
def _kth_largest(maxima: Array, count: int) -> float:
    """The `count`-th highest of a few values, without a branch."""
    cutoff = maxima.dtype.type(-np.inf)
    for value in maxima:
        reaching = np.int32(0)
        for other in range(len(maxima)):
            reaching = np.int32(reaching + (maxima[other] >= value))
        cutoff = max(cutoff, value if reaching >= count else cutoff)
    return cutoff


@helper
def keep_best(scores: Array, best: Array) -> None:
    """Fill `best` with the indices of the highest scores, best first, by insertion sort."""
    last = len(best) - 1
    cutoff = -np.inf
    for column in range(len(scores)):
        if scores[column] > cutoff or column <= last:
            rank = min(column, last)
            while rank > 0 and scores[best[rank - 1]] < scores[column]:
                best[rank] = best[rank - 1]
                rank -= 1
            best[rank] = column
            if column >= last:
                cutoff = scores[best[last]]
