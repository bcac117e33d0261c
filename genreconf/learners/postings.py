"""A sparse terms x targets table, and its product with a record's vector.

The targets are classes for Bayes and the linear learner, and training examples for neighbours.
A record's sums are added in the order of its own terms, so they never depend on its batch.
"""

from dataclasses import dataclass

import numpy as np

from genreconf.arrays import Array, Matrix, kernel

# A term that reaches this share of the targets is stored as a full row, which vector
# instructions add faster than its few entries can be scattered.
DENSE_SHARE = 1 / 6


@dataclass(frozen=True)
class Postings:
    """Term t has `values[starts[t]:starts[t + 1]]` for the same slice of `targets`."""

    starts: Array
    targets: Array
    values: Array
    width: int

    @classmethod
    def of(cls, table: Matrix) -> "Postings":
        """From a terms x targets matrix."""
        width = table.shape[1]
        lengths = np.diff(table.indptr)
        lengths[lengths >= max(width * DENSE_SHARE, 2)] = width
        starts = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
        values = table.data.astype(np.float32, copy=False)
        targets, values = _fill(table.indptr, table.indices, values, starts, width)
        return cls(starts, targets, values, width)

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        """The table as kernels take it."""
        return self.starts, self.targets, self.values

    def product(self, vectors: Matrix) -> Array:
        """`vectors @ table`, as a dense records x targets array."""
        return _product(vectors.indptr, vectors.indices, vectors.data, self.arrays, self.width)


@kernel
def accumulate(terms: Array, weights: Array, table: tuple[Array, ...], sums: Array) -> None:
    """Add one record's product with the table to `sums`."""
    starts, targets, values = table
    for at in range(len(terms)):
        weight = weights[at]
        first, last = np.uint64(starts[terms[at]]), np.uint64(starts[terms[at] + 1])
        if last - first == len(sums):
            for target in range(np.uint64(len(sums))):
                sums[target] += sums.dtype.type(weight * values[first + target])
        else:
            for entry in range(first, last):
                sums[targets[entry]] += sums.dtype.type(weight * values[entry])


@kernel
def _product(
    rows: Array, terms: Array, weights: Array, table: tuple[Array, ...], width: int
) -> Array:
    sums = np.zeros((len(rows) - 1, width), np.float32)
    for row in range(len(sums)):
        own = slice(rows[row], rows[row + 1])
        accumulate(terms[own], weights[own], table, sums[row])
    return sums


@kernel
def _fill(
    rows: Array, columns: Array, entries: Array, starts: Array, width: int
) -> tuple[Array, Array]:
    targets = np.empty(starts[-1], np.uint32)
    values = np.zeros(starts[-1], np.float32)
    for term in range(len(rows) - 1):
        first = starts[term]
        dense = starts[term + 1] - first == width
        for target in range(width if dense else 0):
            targets[first + target] = target
        for entry in range(rows[term], rows[term + 1]):
            at = first + (columns[entry] if dense else entry - rows[term])
            targets[at], values[at] = columns[entry], entries[entry]
    return targets, values
