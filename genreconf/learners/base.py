"""What all learners take and give."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, Protocol

import numpy as np

from genreconf.arrays import Array, Matrix, matrix
from genreconf.kernels import kernel

WEIGHT_UNIT: Final = 1 << 10  # Record weights are integers, and this is the mean one.
IMPOSSIBLE: Final = np.float32(-1e6)  # The score of a class that cannot be the answer.

_GROUPS = 64


class Learner(Protocol):
    """A fitted classifier."""

    def scores(self, vectors: Matrix) -> tuple[Array, ...]:
        """Records x targets arrays: log-scale scores and, if it has them, similarities."""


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
    """The `count` best columns of each row, best first. Of equal scores the first column wins.

    The columns are dealt round some lanes, and those round a few groups. The best `count` all reach
    the `count`-th highest of the groups' peaks, and few others do, so only those are sorted.
    """
    width = scores.shape[1]
    best = np.empty((len(scores), min(count, width)), np.int64)
    lanes_per_group = max(round(np.sqrt(width / _GROUPS) / 2), 1)  # Balances the scans of both.
    peaks = np.empty(min(lanes_per_group * _GROUPS, width), scores.dtype)
    groups = peaks if lanes_per_group == 1 else np.empty(_GROUPS, scores.dtype)
    lanes = np.empty(len(peaks) + 1, np.int64)
    columns, values = np.empty(width + 1, np.int64), np.empty(width + 1, scores.dtype)
    for row in range(len(scores)):
        _fill_peaks(scores[row], peaks)
        if lanes_per_group > 1:
            _fill_peaks(peaks, groups)
        floor, found = _highest(groups, count), 0
        high = _lanes_reaching(floor, peaks, lanes)
        for first in range(0, width, len(peaks)):
            if found >= count and high > 2 * count:  # Many columns tie, and later ones cannot win.
                floor = np.nextafter(floor, scores.dtype.type(np.inf))
                high = _lanes_reaching(floor, peaks, lanes)
            for at in range(high):
                column = first + lanes[at]
                if column < width:
                    score = scores[row, np.uint64(column)]
                    columns[np.uint64(found)], values[np.uint64(found)] = column, score
                    found += not score < floor
        keep_best(values[:found], best[row])
        for place in range(best.shape[1]):
            best[row, place] = columns[best[row, place]]
    return best


@kernel
def _lanes_reaching(floor: float, peaks: Array, lanes: Array) -> int:
    """List the lanes whose peaks reach the floor. Returns how many."""
    high = 0
    for lane in range(len(peaks)):
        lanes[np.uint64(high)] = lane
        high += peaks[lane] >= floor
    return high


@kernel
def _fill_peaks(scores: Array, peaks: Array) -> None:
    """Deal the scores round the `peaks`, each of which keeps its highest."""
    peaks[:] = -np.inf
    for first in range(0, len(scores), len(peaks)):
        for lane in range(np.uint64(min(len(peaks), len(scores) - first))):
            score = scores[np.uint64(first) + lane]
            peaks[lane] = score if score > peaks[lane] else peaks[lane]


@kernel
def _highest(peaks: Array, count: int) -> float:
    """The `count`-th highest of a few values, without a branch."""
    floor = peaks.dtype.type(-np.inf)
    for peak in peaks:
        reaching = np.int32(0)
        for other in range(len(peaks)):
            reaching = np.int32(reaching + (peaks[other] >= peak))
        floor = max(floor, peak if reaching >= count else floor)
    return floor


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
