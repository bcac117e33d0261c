"""A sparse terms x targets table, and its product with a record's vector.

The targets are classes for Bayes and the linear learner, and training examples for neighbours.
A record's sums are added in the order of its own terms, so they never depend on its batch.
"""

from dataclasses import dataclass

import numpy as np

from genreconf.arrays import Array, Matrix, occurrences
from genreconf.kernels import helper, kernel, prefetch

# A term that reaches this share of the targets is stored as a full row, which vector
# instructions add faster than its few entries can be scattered.
DENSE_SHARE = 1 / 6


@dataclass(frozen=True)
class Postings:
    """Term t's `values` start at `starts[t, 0]`, and its `targets` at `starts[t, 1]`.

    A term with `width` values has a value for every target, and so has no entries in `targets`.
    """

    starts: Array
    targets: Array
    values: Array
    width: int

    @classmethod
    def of(cls, table: Matrix, dtype: type = np.float32) -> "Postings":
        """Convert a (terms, targets) matrix in CSR or CSC form."""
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
    """Non-negative numbers as `narrowest`, uint32 or int64: the first type that holds them all."""
    types = (narrowest, np.uint32, np.int64)
    largest = numbers.max(initial=0)
    return numbers.astype(next(dtype for dtype in types if largest <= np.iinfo(dtype).max))


@helper
def accumulate(terms: Array, weights: Array, table: tuple[Array, ...], sums: Array) -> None:
    """Add one record's product with the table to `sums`."""
    starts, targets, values = table
    for term in terms:  # Otherwise each mispredicted branch below would wait for memory.
        prefetch(values, starts[np.uint64(term), 0])
        prefetch(targets, starts[np.uint64(term), 1])
    for index in range(len(terms)):
        weight = weights[index]
        first_value, first_target, length = term_span(starts, terms[index])
        if length == len(sums):
            for target in range(length):
                sums[target] += sums.dtype.type(weight * values[first_value + target])
        else:
            for entry in range(length):
                product = weight * values[first_value + entry]
                sums[targets[first_target + entry]] += sums.dtype.type(product)


@helper
def term_span(starts: Array, term: int | np.int64) -> tuple[np.uint64, np.uint64, np.uint64]:
    """Where a term's values and targets start, and how many values it has."""
    first_value, first_target = starts[np.uint64(term), 0], starts[np.uint64(term), 1]
    length = starts[np.uint64(term + 1), 0] - first_value
    return np.uint64(first_value), np.uint64(first_target), np.uint64(length)


@kernel
def _product(
    indptr: Array, terms: Array, weights: Array, table: tuple[Array, ...], width: int
) -> Array:
    sums = np.zeros((len(indptr) - 1, width), np.float32)
    for row in range(len(sums)):
        entries = slice(indptr[row], indptr[row + 1])
        accumulate(terms[entries], weights[entries], table, sums[row])
    return sums


@kernel
def _fill(
    indptr: Array,
    indices: Array,
    entries: Array,
    by_term: bool,
    table: tuple[Array, ...],
    width: int,
) -> None:
    """Copy a CSR matrix (if `by_term`) or a CSC matrix into a table whose `starts` are set."""
    starts, targets, values = table
    filled = np.zeros(len(starts), np.uint32)
    for major in range(len(indptr) - 1):
        for entry in range(np.uint64(indptr[major]), np.uint64(indptr[major + 1])):
            minor = np.int64(indices[entry])
            term, target = (major, minor) if by_term else (minor, major)
            first_value, first_target, length = term_span(starts, term)
            if length == width:
                values[first_value + np.uint64(target)] = entries[entry]
            else:
                targets[first_target + filled[term]] = target
                values[first_value + filled[term]] = entries[entry]
                filled[term] += 1
