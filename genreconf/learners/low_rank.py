"""A softmax classifier whose weights are the product of two thin matrices.

Terms and classes are points in one small space, so a term can speak for a class that it never met,
through the terms that it keeps company with. A class's point is the weighted sum of its own and of
its groups'. `auto` uses it beside the sparse linear learner, whose errors are different.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from genreconf.arrays import Array, Matrix, occurrences
from genreconf.dense import LINE, add_product, aligned_zeros
from genreconf.kernels import kernel, prefetch
from genreconf.learners.base import IMPOSSIBLE, Examples, Targets
from genreconf.learners.descent import pulls, schedule, stage_weights

RANK = 128
MAX_TERMS = 1 << 17  # Only the commonest terms get a point.

_MARGIN = 5.0  # The lead, in log odds, up to which an example goes on teaching.
_TERM_RATE, _CLASS_RATE = 3.0, 0.01  # First step sizes. A class is moved by many more examples.
_EPOCHS, _VISITS = 4, 80_000  # The fewest epochs; small sets get more, up to so many visits.
_KEPT = 0.5  # Each visit sees this share of an example's terms, which regularises and saves time.
_TOGETHER = 4  # Records scored at once, so that the classes' points are fetched less often.
_SETTLE = 256  # Classes' points move once in this many visits, or sooner if classes are few.
_FURTHEST = 0.3  # How far a point moves at once. Without a limit, common classes' points diverge.
_TINY = 1e-20
_AHEAD = 12  # A term's point is fetched this many terms early.
_MULTIPLIER = np.uint64(6364136223846793005)  # Knuth's, for random numbers and keys.


@dataclass(frozen=True)
class LowRank:
    """Term t is the point `scales[t] * terms[rows[t]]`, unless its row is -1."""

    rows: Array  # (terms,)
    scales: Array  # (terms,)
    terms: Array  # (points, rank) in bytes
    classes: Array  # (rank, classes)
    offsets: Array  # (classes,)

    @classmethod
    def fit(cls, examples: Examples, targets: Targets, seed: int) -> "LowRank":
        """Fit on one core. The result depends on the examples and the seed alone."""
        vectors, count = examples.vectors, len(targets.paths)
        document_frequency = occurrences(vectors.indices, vectors.shape[1])
        common = np.argsort(-document_frequency, kind="stable")[:MAX_TERMS]
        rows = np.full(len(document_frequency), -1, np.int32)
        rows[common] = np.arange(len(common))
        seen = np.bincount(examples.classes, minlength=count) > 0
        offsets = np.where(seen, 0, IMPOSSIBLE).astype(np.float32)
        terms = aligned_zeros(len(common), RANK)
        classes, padded = _pad(np.zeros((RANK, count)), offsets)
        groups = aligned_zeros(targets.width, RANK)
        groups[:] = np.random.RandomState(seed).normal(0, RANK**-0.5, groups.shape)
        _descend(
            (vectors.indptr, rows[vectors.indices], vectors.data, examples.classes),
            *schedule(examples.weights, _EPOCHS, _VISITS, seed + 1),
            _Points(terms, classes, padded),
            _Groups(groups, targets.paths, stage_weights(targets)),
            _Workspace(
                by_class=aligned_zeros(count, RANK),
                moves=aligned_zeros(count, RANK),
                points=aligned_zeros(_TOGETHER, RANK),
                slopes=aligned_zeros(_TOGETHER, RANK),
                scores=aligned_zeros(_TOGETHER, len(padded)),
            ),
        )
        return cls(*_compact(vectors, rows, terms), classes[:, :count].copy(), offsets)

    def scores(self, vectors: Matrix) -> tuple[Array]:
        """Each class's score."""
        values = vectors.data * self.scales.take(vectors.indices)
        entries = vectors.indptr, self.rows.take(vectors.indices), values
        rank, width = self._padded.classes.shape
        points, scores = aligned_zeros(_TOGETHER, rank), aligned_zeros(_TOGETHER, width)
        return (_scores(entries, self._padded, points, scores, len(self.offsets)),)

    @cached_property
    def _padded(self) -> "_Points":
        return _Points(self.terms, *_pad(self.classes, self.offsets))


class _Points(NamedTuple):
    """The model as kernels take it."""

    terms: Array  # (terms, rank)
    classes: Array  # (rank, padded classes)
    offsets: Array  # (padded classes,)


class _Groups(NamedTuple):
    """A class's point is the weighted sum of those on its path."""

    points: Array  # (targets, rank)
    paths: Array  # (classes, stages)
    weights: Array  # (stages,)


class _Workspace(NamedTuple):
    by_class: Array  # (classes, rank): the classes' points again, by row
    moves: Array  # (classes, rank): what they are to move when next settled
    points: Array  # (together, rank): of the records in hand
    slopes: Array  # (together, rank): their gradients
    scores: Array  # (together, padded classes)


def _pad(classes: Array, offsets: Array) -> tuple[Array, Array]:
    """Add impossible classes, so that each row fills whole cache lines."""
    offsets = np.pad(offsets, (0, -len(offsets) % LINE), constant_values=IMPOSSIBLE)
    padded = aligned_zeros(len(classes), len(offsets))
    padded[:, : classes.shape[1]] = classes
    return padded, offsets


def _compact(vectors: Matrix, rows: Array, points: Array) -> tuple[Array, Array, Array]:
    """The `rows`, `scales` and `terms` of a model, from each row's own point.

    Terms that occur in just the same examples, as the n-grams of a rare word do, have learned the
    same but for chance. They share the direction of their sum, and each keeps its length along it.
    """
    has_point = rows >= 0
    company = _company(vectors.indptr, vectors.indices, len(rows))[has_point]
    distinct, shared = np.unique(company, return_inverse=True)
    directions, lengths = _directions(points, rows[has_point], shared, len(distinct))
    new_rows, scales = rows.copy(), np.zeros(len(rows), np.float32)
    new_rows[has_point], scales[has_point] = shared, lengths
    return new_rows, scales, directions


@kernel
def _company(starts: Array, terms: Array, width: int) -> Array:
    """For each term, a key of the examples that it occurs in."""
    keys = np.zeros(width, np.uint64)
    for example in range(len(starts) - 1):
        for term in terms[starts[example] : starts[example + 1]]:
            key = (keys[term] + np.uint64(example + 1)) * _MULTIPLIER
            keys[term] = key ^ key >> np.uint64(32)
    return keys


@kernel
def _directions(points: Array, rows: Array, groups: Array, count: int) -> tuple[Array, Array]:
    """The sum of each group of `points[rows]`, in bytes, and its multiple nearest to each."""
    sums = np.zeros((count, points.shape[1]), np.float32)
    for at in range(len(rows)):
        _add(sums, groups[at], 1.0, points, rows[at])
    directions, lengths = np.empty(sums.shape, np.int8), np.empty(len(rows), np.float32)
    for group, total in enumerate(sums):
        step = max(np.abs(total).max(), _TINY) / 127
        for axis in range(len(total)):
            directions[group, axis] = np.rint(total[axis] / step)
    for at in range(len(rows)):
        along, squares = 0.0, 0
        for axis in range(points.shape[1]):
            along += points[rows[at], axis] * directions[groups[at], axis]
            squares += directions[groups[at], axis] ** 2
        lengths[at] = along / max(squares, 1)
    return directions, lengths


@kernel
def _add(totals: Array, row: int, factor: float, addends: Array, other_row: int) -> None:
    """Add a multiple of one point to another. Taking rows as views would cost more than the sum."""
    for axis in range(RANK):
        totals[np.uint64(row), axis] += np.float32(factor) * addends[np.uint64(other_row), axis]


@kernel
def _multiply(points: Array, classes: Array, offsets: Array, scores: Array) -> None:
    """`scores = points @ classes + offsets`."""
    for row in range(len(points)):
        for at in range(len(offsets)):
            scores[row, at] = offsets[at]
    add_product(scores, points, classes)


@kernel
def _scores(
    entries: tuple[Array, ...], model: _Points, points: Array, padded: Array, width: int
) -> Array:
    (starts, rows, values), (terms, classes, offsets) = entries, model
    scores = np.empty((len(starts) - 1, width), np.float32)
    for first in range(0, len(scores), _TOGETHER):
        records = range(first, min(first + _TOGETHER, len(scores)))
        points[:] = 0
        for record in records:
            for at in range(starts[record], starts[record + 1]):
                for line in range(0, terms.shape[1], 64):
                    prefetch(terms, rows[min(at + _AHEAD, len(rows) - 1)] * terms.shape[1] + line)
                if rows[at] >= 0:
                    own, row, value = np.uint64(record - first), np.uint64(rows[at]), values[at]
                    for axis in range(np.uint64(terms.shape[1])):
                        points[own, axis] += value * np.float32(terms[row, axis])
        _multiply(points, classes, offsets, padded)
        for record in records:
            for column in range(width):
                scores[record, column] = padded[record - first, column]
    return scores


@kernel
def _settle(groups: _Groups, moves: Array, by_class: Array, classes: Array) -> None:
    """Pass the classes' moves on to their groups, and add up the classes' points afresh."""
    points, paths, weights = groups
    for column in range(len(paths)):
        squares = np.float32(0)
        for axis in range(moves.shape[1]):
            squares += moves[column, axis] ** 2
        share = min(_FURTHEST / np.sqrt(squares), 1.0)
        for stage in range(len(weights) if squares else 0):
            _add(points, paths[column, stage], share * weights[stage], moves, column)
    moves[:], by_class[:] = 0, 0
    for column in range(len(paths)):
        for stage in range(len(weights)):
            _add(by_class, column, weights[stage], points, paths[column, stage])
    for axis in range(len(classes)):
        for column in range(len(paths)):
            classes[axis, column] = by_class[column, axis]


@kernel
def _thin(first: int, last: int, rows: Array, visit: int, kept: Array) -> int:
    """List a random `_KEPT` of the entries from `first` to `last`. Returns how many."""
    state, count = np.uint64(visit) * _MULTIPLIER, 0
    for at in range(first, last):
        state = state * _MULTIPLIER + np.uint64(1)
        kept[count] = at
        count += (rows[at] >= 0) & (state >> np.uint64(40) < _KEPT * 2**24)
    return count


@kernel
def _descend(
    examples: tuple[Array, ...],
    visits: Array,
    steps: Array,
    model: _Points,
    groups: _Groups,
    space: _Workspace,
) -> None:
    starts, rows, values, truths = examples
    terms, classes, offsets = model
    by_class, moves, points, slopes, scores = space
    rivals = np.empty(len(offsets) + 1, np.int64)
    kept, counts = np.empty((_TOGETHER, len(terms) + 1), np.int32), np.empty(_TOGETHER, np.int64)
    interval = min(_SETTLE, (len(moves) // 4 + 1) * _TOGETHER)
    for first in range(0, len(visits), _TOGETHER):
        if first % interval == 0:
            _settle(groups, moves, by_class, classes)
        points[:], slopes[:] = 0, 0
        some = visits[first : first + _TOGETHER]
        for one, example in enumerate(some):
            counts[one] = _thin(starts[example], starts[example + 1], rows, first + one, kept[one])
            for at in kept[one, : counts[one]]:
                _add(points, one, values[at] / _KEPT, terms, rows[at])
        _multiply(points, classes, offsets, scores)
        for one, example in enumerate(some):
            for rival in pulls(scores[one], truths[example], _MARGIN, rivals):
                pull = steps[first + one] * scores[one, rival]
                _add(slopes, one, pull, by_class, rival)
                _add(moves, rival, pull * _CLASS_RATE, points, one)
            for at in kept[one, : counts[one]]:
                _add(terms, rows[at], values[at] * _TERM_RATE / _KEPT, slopes, one)
    _settle(groups, moves, by_class, classes)
