"""A softmax classifier whose weight matrix is the product of two thin matrices, as in fastText.

Terms and classes are embedded in one small space, so a term can be evidence for a class that it
never occurs with, through the terms that it does occur with. A class's embedding is the weighted
sum of those of its targets. `auto` uses this learner beside the sparse linear one, whose errors
differ.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from genreconf.arrays import Array, Matrix, occurrences
from genreconf.dense import LINE, add_product, aligned_zeros, clear
from genreconf.kernels import helper, kernel, prefetch
from genreconf.learners.base import IMPOSSIBLE, Examples, Targets
from genreconf.learners.descent import negative_gradient, schedule, stage_weights

RANK = 128
MAX_TERMS = 1 << 17  # Only the commonest terms get an embedding.
MAX_TERMS_IN_ROUNDS = 1 << 18  # A set that no worker holds has more terms worth one.

_MARGIN = 5.0  # An example causes updates until its class leads by this, in log odds.
_TERM_RATE, _CLASS_RATE = 3.0, 0.01  # First step sizes. A class is moved by many more examples.
_VISITS = 80_000  # Small sets get more epochs, up to this many visits.
_KEEP_PROBABILITY = 0.5  # Dropout of an example's terms regularises, and saves time.
_BATCH_SIZE = 4  # Records scored at once, so that class embeddings are fetched less often.
_UPDATE_INTERVAL = 256  # Visits between updates of the classes, or fewer if classes are few.
_MAX_UPDATE_NORM = 0.3  # Without this clipping, the embeddings of common classes diverge.
_TINY = 1e-20
_PREFETCH_DISTANCE = 12  # A term's embedding is fetched this many terms early.
_MULTIPLIER = np.uint64(6364136223846793005)  # Knuth's, for random numbers and keys.


@dataclass(frozen=True)
class LowRank:
    """The embedding of term t is `scales[t] * terms[rows[t]]`, or zero if its row is -1."""

    rows: Array  # (terms,)
    scales: Array  # (terms,)
    terms: Array  # (embeddings, rank) quantised to int8
    classes: Array  # (rank, classes)
    offsets: Array  # (classes,)

    @classmethod
    def fit(cls, examples: Examples, targets: Targets, seed: int) -> "LowRank":
        """Fit on one core. The result depends on the examples and the seed alone."""
        rows, shares = _shared_embeddings(examples.vectors)
        has_examples = np.bincount(examples.classes, minlength=len(targets.paths)) > 0
        descent = LowRankDescent.start(rows, shares, has_examples, targets, seed)
        visits = _VISITS * examples.share
        descent.run(examples, *schedule(examples.weights, descent.epochs, visits, seed + 1))
        return descent.finish()

    def scores(self, vectors: Matrix) -> tuple[Array]:
        """Scores of shape (records, classes)."""
        values = vectors.data * self.scales.take(vectors.indices)
        entries = vectors.indptr, self.rows.take(vectors.indices), values
        rank, width = self._padded.classes.shape
        embeddings, scores = aligned_zeros(_BATCH_SIZE, rank), aligned_zeros(_BATCH_SIZE, width)
        return (_scores(entries, self._padded, embeddings, scores, len(self.offsets)),)

    @cached_property
    def _padded(self) -> "_Embeddings":
        return _Embeddings(self.terms, *_pad(self.classes, self.offsets))


@dataclass(frozen=True)
class LowRankDescent:
    """The `Descent` of a `LowRank` learner. Term t's embedding is `shares[t] * terms[rows[t]]`."""

    epochs: ClassVar[int] = 4

    rows: Array
    shares: Array
    terms: Array
    groups: "_Groups"
    offsets: Array

    @classmethod
    def start(
        cls, rows: Array, shares: Array, has_examples: Array, targets: Targets, seed: int
    ) -> "LowRankDescent":
        """Terms start at zero, and targets at random."""
        embeddings = aligned_zeros(targets.width, RANK)
        embeddings[:] = np.random.RandomState(seed).normal(0, RANK**-0.5, embeddings.shape)
        groups = _Groups(embeddings, targets.paths, stage_weights(targets))
        offsets = np.where(has_examples, 0, IMPOSSIBLE).astype(np.float32)
        return cls(rows, shares, aligned_zeros(rows.max(initial=0) + 1, RANK), groups, offsets)

    @property
    def weights(self) -> tuple[Array, Array]:
        """The embeddings of the terms and of the targets."""
        return self.terms, self.groups.embeddings

    def run(self, examples: Examples, visits: Array, steps: Array) -> None:
        """Take a step for each visit."""
        vectors, class_count = examples.vectors, len(self.offsets)
        classes, offsets = _pad(np.zeros((RANK, class_count)), self.offsets)
        values = vectors.data * self.shares[vectors.indices]
        _run_sgd(
            (vectors.indptr, self.rows[vectors.indices], values, examples.classes),
            visits,
            steps,
            _Embeddings(self.terms, classes, offsets),
            self.groups,
            _Workspace(
                class_rows=aligned_zeros(class_count, RANK),
                updates=aligned_zeros(class_count, RANK),
                embeddings=aligned_zeros(_BATCH_SIZE, RANK),
                gradients=aligned_zeros(_BATCH_SIZE, RANK),
                scores=aligned_zeros(_BATCH_SIZE, len(offsets)),
                kept=np.empty((_BATCH_SIZE, np.diff(vectors.indptr).max(initial=0) + 1), np.int32),
            ),
        )

    def finish(self) -> LowRank:
        """The fitted learner. The terms' embeddings are quantised in place."""
        terms, (embeddings, paths, stage_shares) = self.terms, self.groups
        classes = (embeddings[paths] * stage_shares[:, None]).sum(axis=1).T.copy()
        steps = np.maximum(terms.max(axis=1), -terms.min(axis=1)).clip(_TINY) / 127
        terms /= steps[:, None]
        quantised = np.rint(terms, out=terms).astype(np.int8)
        return LowRank(self.rows, self.shares * steps[self.rows], quantised, classes, self.offsets)


class _Embeddings(NamedTuple):
    """The model as kernels take it."""

    terms: Array  # (terms, rank)
    classes: Array  # (rank, padded classes)
    offsets: Array  # (padded classes,)


class _Groups(NamedTuple):
    """A class's embedding is the weighted sum of those of the targets on its path."""

    embeddings: Array  # (targets, rank)
    paths: Array  # (classes, stages)
    weights: Array  # (stages,)


class _Workspace(NamedTuple):
    class_rows: Array  # (classes, rank): the class embeddings, transposed
    updates: Array  # (classes, rank): their pending updates
    embeddings: Array  # (batch, rank): the embeddings of the current records
    gradients: Array  # (batch, rank): their gradients
    scores: Array  # (batch, padded classes)
    kept: Array  # (batch, the most terms + 1): the entries that dropout has kept


def _pad(classes: Array, offsets: Array) -> tuple[Array, Array]:
    """Add impossible classes, so that each row fills whole cache lines."""
    offsets = np.pad(offsets, (0, -len(offsets) % LINE), constant_values=IMPOSSIBLE)
    padded = aligned_zeros(len(classes), len(offsets))
    padded[:, : classes.shape[1]] = classes
    return padded, offsets


def _commonest(document_frequency: Array, count: int) -> Array:
    return np.argsort(-document_frequency, kind="stable")[:count]


def separate_embeddings(document_frequency: Array) -> tuple[Array, Array]:
    """Like `_shared_embeddings`, but with a row for each common term. It needs no examples."""
    common = _commonest(document_frequency, MAX_TERMS_IN_ROUNDS)
    rows = np.full(len(document_frequency), -1, np.int32)
    rows[common] = np.arange(len(common))
    return rows, (rows >= 0).astype(np.float32)


def _shared_embeddings(vectors: Matrix) -> tuple[Array, Array]:
    """Each term's row among the embeddings, or -1 for a rare term, and its factor for that row.

    Terms that occur in exactly the same examples, as the n-grams of a rare word do, would learn
    nearly the same embedding. They share a row, with factors whose squares add up to 1, so that a
    step moves their sum as far as if each had a separate row.
    """
    common = _commonest(occurrences(vectors.indices, vectors.shape[1]), MAX_TERMS)
    signatures, squares = np.zeros(vectors.shape[1], np.uint64), np.zeros(vectors.shape[1])
    _sign_terms(vectors.indptr, vectors.indices, vectors.data, signatures, squares)
    _, shared = np.unique(signatures[common], return_inverse=True)
    rows, shares = np.full(len(signatures), -1, np.int32), np.zeros(len(signatures), np.float32)
    totals = np.bincount(shared, squares[common])[shared]
    rows[common], shares[common] = shared, np.sqrt(squares[common] / totals.clip(_TINY))
    return rows, shares


@kernel
def _sign_terms(starts: Array, terms: Array, values: Array, keys: Array, squares: Array) -> None:
    """For each term, hash the examples that it occurs in, and add up its squared values."""
    for example in range(len(starts) - 1):
        for entry in range(starts[example], starts[example + 1]):
            key = (keys[terms[entry]] + np.uint64(example + 1)) * _MULTIPLIER
            keys[terms[entry]] = key ^ key >> np.uint64(32)
            squares[terms[entry]] += values[entry] ** 2


@helper
def _add_row(totals: Array, row: int, factor: float, addends: Array, other_row: int) -> None:
    """`totals[row] += factor * addends[other_row]`, without the cost of making views."""
    for axis in range(RANK):
        totals[np.uint64(row), axis] += np.float32(factor) * addends[np.uint64(other_row), axis]


@helper
def _multiply(embeddings: Array, classes: Array, offsets: Array, scores: Array) -> None:
    """`scores = embeddings @ classes + offsets`."""
    for row in range(len(embeddings)):
        for column in range(len(offsets)):
            scores[row, column] = offsets[column]
    add_product(scores, embeddings, classes)


@kernel
def _scores(
    csr: tuple[Array, ...], model: _Embeddings, embeddings: Array, padded: Array, width: int
) -> Array:
    (starts, rows, values), (terms, classes, offsets) = csr, model
    scores = np.empty((len(starts) - 1, width), np.float32)
    for first in range(0, len(scores), _BATCH_SIZE):
        records = range(first, min(first + _BATCH_SIZE, len(scores)))
        clear(embeddings)
        for record in records:
            for entry in range(starts[record], starts[record + 1]):
                upcoming = rows[min(entry + _PREFETCH_DISTANCE, len(rows) - 1)]
                for line in range(0, terms.shape[1], 64):
                    prefetch(terms, upcoming * terms.shape[1] + line)
                if rows[entry] >= 0:
                    slot = np.uint64(record - first)
                    row = np.uint64(rows[entry])
                    value = values[entry]
                    for axis in range(np.uint64(terms.shape[1])):
                        embeddings[slot, axis] += value * np.float32(terms[row, axis])
        _multiply(embeddings, classes, offsets, padded)
        for record in records:
            for column in range(width):
                scores[record, column] = padded[record - first, column]
    return scores


@helper
def _update_classes(groups: _Groups, updates: Array, class_rows: Array, classes: Array) -> None:
    """Apply the pending updates to the targets' embeddings, and recompute the class embeddings."""
    embeddings, paths, weights = groups
    for column in range(len(paths)):
        update, squares = updates[column], np.float32(0)
        for axis in range(0, RANK, 4):  # Each addition to the sum waits for the last.
            squares += (update[axis] ** 2 + update[axis + 1] ** 2) + (
                update[axis + 2] ** 2 + update[axis + 3] ** 2
            )
        share = min(_MAX_UPDATE_NORM / np.sqrt(squares), 1.0)
        for stage in range(len(weights) if squares else 0):
            _add_row(embeddings, paths[column, stage], share * weights[stage], updates, column)
    clear(updates)
    clear(class_rows)
    for column in range(len(paths)):
        for stage in range(len(weights)):
            _add_row(class_rows, column, weights[stage], embeddings, paths[column, stage])
    for first in range(0, len(paths), LINE):  # So many rows stay in the fastest cache.
        for axis in range(RANK):
            for column in range(np.uint64(first), np.uint64(min(first + LINE, len(paths)))):
                classes[axis, column] = class_rows[column, axis]


@helper
def _dropout(first: int, last: int, rows: Array, visit: int, kept: Array) -> int:
    """Write a random sample of the entries from `first` to `last` into `kept`. Returns its size."""
    state, count = np.uint64(visit) * _MULTIPLIER, 0
    for entry in range(first, last):
        state = state * _MULTIPLIER + np.uint64(1)
        kept[count] = entry
        count += (rows[entry] >= 0) & (state >> np.uint64(40) < _KEEP_PROBABILITY * 2**24)
    return count


@kernel
def _run_sgd(
    examples: tuple[Array, ...],
    visits: Array,
    steps: Array,
    model: _Embeddings,
    groups: _Groups,
    workspace: _Workspace,
) -> None:
    """Fit `model` in place, by gradient descent on minibatches of `_BATCH_SIZE` visits."""
    starts, rows, values, true_classes = examples
    terms, classes, offsets = model
    class_rows, updates, embeddings, gradients, scores, kept = workspace
    candidates = np.empty(len(offsets) + 1, np.int64)
    counts = np.empty(_BATCH_SIZE, np.int64)
    interval = min(_UPDATE_INTERVAL, (len(updates) // 4 + 1) * _BATCH_SIZE)
    for first in range(0, len(visits), _BATCH_SIZE):
        if first % interval == 0:
            _update_classes(groups, updates, class_rows, classes)
        clear(embeddings)
        clear(gradients)
        batch = visits[first : first + _BATCH_SIZE]
        for slot, example in enumerate(batch):
            start, end = starts[example], starts[example + 1]
            counts[slot] = _dropout(start, end, rows, first + slot, kept[slot])
            for entry in kept[slot, : counts[slot]]:
                _add_row(embeddings, slot, values[entry] / _KEEP_PROBABILITY, terms, rows[entry])
        _multiply(embeddings, classes, offsets, scores)
        for slot, example in enumerate(batch):
            true_class = true_classes[example]
            for candidate in negative_gradient(scores[slot], true_class, _MARGIN, candidates):
                update = steps[first + slot] * scores[slot, candidate]
                _add_row(gradients, slot, update, class_rows, candidate)
                _add_row(updates, candidate, update * _CLASS_RATE, embeddings, slot)
            for entry in kept[slot, : counts[slot]]:
                factor = values[entry] * _TERM_RATE / _KEEP_PROBABILITY
                _add_row(terms, rows[entry], factor, gradients, slot)
    _update_classes(groups, updates, class_rows, classes)
