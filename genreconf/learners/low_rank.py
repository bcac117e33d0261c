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
        rows, shares = _shared_points(vectors)
        seen = np.bincount(examples.classes, minlength=count) > 0
        offsets = np.where(seen, 0, IMPOSSIBLE).astype(np.float32)
        terms = aligned_zeros(rows.max(initial=0) + 1, RANK)
        classes, padded = _pad(np.zeros((RANK, count)), offsets)
        groups = aligned_zeros(targets.width, RANK)
        groups[:] = np.random.RandomState(seed).normal(0, RANK**-0.5, groups.shape)
        values = vectors.data * shares[vectors.indices]
        _descend(
            (vectors.indptr, rows[vectors.indices], values, examples.classes),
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
        steps = np.maximum(terms.max(axis=1), -terms.min(axis=1)).clip(_TINY) / 127
        terms /= steps[:, None]
        in_bytes = np.rint(terms, out=terms).astype(np.int8)
        return cls(rows, shares * steps[rows], in_bytes, classes[:, :count].copy(), offsets)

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


def _shared_points(vectors: Matrix) -> tuple[Array, Array]:
    """Each term's row, or -1 for all but the commonest, and the multiple of it that is its point.

    Terms that occur in just the same examples, as the n-grams of a rare word do, would learn the
    same but for chance. They share a row, with multiples whose squares add up to 1: so a step
    moves their sum as far as if each had its own.
    """
    document_frequency = occurrences(vectors.indices, vectors.shape[1])
    common = np.argsort(-document_frequency, kind="stable")[:MAX_TERMS]
    company, squares = _columns(vectors.indptr, vectors.indices, vectors.data, vectors.shape[1])
    _, shared = np.unique(company[common], return_inverse=True)
    rows, shares = np.full(len(company), -1, np.int32), np.zeros(len(company), np.float32)
    totals = np.bincount(shared, squares[common])[shared]
    rows[common], shares[common] = shared, np.sqrt(squares[common] / totals.clip(_TINY))
    return rows, shares


@kernel
def _columns(starts: Array, terms: Array, values: Array, width: int) -> tuple[Array, Array]:
    """For each term, a key of the examples that it occurs in, and the sum of its squares."""
    keys, squares = np.zeros(width, np.uint64), np.zeros(width)
    for example in range(len(starts) - 1):
        for at in range(starts[example], starts[example + 1]):
            key = (keys[terms[at]] + np.uint64(example + 1)) * _MULTIPLIER
            keys[terms[at]] = key ^ key >> np.uint64(32)
            squares[terms[at]] += values[at] ** 2
    return keys, squares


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
    longest = np.diff(starts).max() if len(visits) else 0
    kept, counts = np.empty((_TOGETHER, longest + 1), np.int32), np.empty(_TOGETHER, np.int64)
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
