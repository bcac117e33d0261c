"""A sparse terms x targets table, and its product with a record's vector.

The targets are classes for Bayes and the linear learner, and training examples for neighbours.
A record's sums are added in the order of its own terms, so they never depend on its batch.
"""

from dataclasses import dataclass

import numpy as np

from genreconf.arrays import Array, Matrix, occurrences
from genreconf.kernels import kernel, prefetch

# A term that reaches this share of the targets is stored as a full row, which vector
# instructions add faster than its few entries can be scattered.
DENSE_SHARE = 1 / 6


@dataclass(frozen=True)
class Postings:
    """Term t's `values` start at `starts[t, 0]`, and its `targets` at `starts[t, 1]`.

    A term with `width` values has one for every target, and lists none.
    """

    starts: Array
    targets: Array
    values: Array
    width: int

    @classmethod
    def of(cls, table: Matrix, dtype: type = np.float32) -> "Postings":
        """From a terms x targets matrix, which is stored by row or by column."""
        (terms, width), by_term = table.shape, table.format == "csr"
        lengths = np.diff(table.indptr) if by_term else occurrences(table.indices, terms)
        is_dense = lengths >= width * DENSE_SHARE
        starts = np.zeros((len(lengths) + 1, 2), np.int64)
        np.cumsum(np.where(is_dense, width, lengths), out=starts[1:, 0])
        np.cumsum(np.where(is_dense, 0, lengths), out=starts[1:, 1])
        targets = np.empty(starts[-1, 1], narrowed(np.array(width - 1)).dtype)
        values: Array = np.zeros(starts[-1, 0], dtype)
        postings = cls(narrowed(starts, np.uint32), targets, values, width)
        entries = table.data.astype(dtype, copy=False)
        _fill(table.indptr, table.indices, entries, by_term, postings.arrays, width)
        return postings

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        """The table as kernels take it."""
        return self.starts, self.targets, self.values

    def product(self, vectors: Matrix) -> Array:
        """`vectors @ table`, as a dense records x targets array."""
        return _product(vectors.indptr, vectors.indices, vectors.data, self.arrays, self.width)


def narrowed(numbers: Array, narrowest: type = np.uint16) -> Array:
    """Numbers that are not negative, in the first of a few types that holds them all."""
    types = (narrowest, np.uint32, np.int64)
    return numbers.astype(next(one for one in types if numbers.max(initial=0) <= np.iinfo(one).max))


@kernel
def accumulate(terms: Array, weights: Array, table: tuple[Array, ...], sums: Array) -> None:
    """Add one record's product with the table to `sums`."""
    starts, targets, values = table
    for term in terms:  # Otherwise each mispredicted branch below would wait for memory.
        prefetch(values, starts[np.uint64(term), 0])
        prefetch(targets, starts[np.uint64(term), 1])
    for at in range(len(terms)):
        weight = weights[at]
        first, listed, length = span(starts, terms[at])
        if length == len(sums):
            for target in range(length):
                sums[target] += sums.dtype.type(weight * values[first + target])
        else:
            for entry in range(length):
                sums[targets[listed + entry]] += sums.dtype.type(weight * values[first + entry])


@kernel
def span(starts: Array, term: int) -> tuple[np.uint64, np.uint64, np.uint64]:
    """Where a term's values and targets start, and how many values it has."""
    first, listed = starts[np.uint64(term), 0], starts[np.uint64(term), 1]
    return np.uint64(first), np.uint64(listed), np.uint64(starts[np.uint64(term + 1), 0] - first)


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
    lines: Array, across: Array, entries: Array, by_term: bool, table: tuple[Array, ...], width: int
) -> None:
    starts, targets, values = table
    filled = np.zeros(len(starts), np.uint32)
    for line in range(len(lines) - 1):
        for entry in range(np.uint64(lines[line]), np.uint64(lines[line + 1])):
            other = np.int64(across[entry])
            term, target = (line, other) if by_term else (other, line)
            first, listed, length = span(starts, term)
            if length == width:
                values[first + np.uint64(target)] = entries[entry]
            else:
                targets[listed + filled[term]] = target
                values[first + filled[term]] = entries[entry]
                filled[term] += 1
