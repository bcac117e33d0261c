"""Count the values, and the pairs of values, in long columns."""

from collections import Counter
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis.confusion import NO_ANSWER, add_up
from genreconf.arrays import Array
from genreconf.kernels import kernel
from genreconf.threads import ordered_map

_PENDING_ROWS = 1 << 19
_DENSE_CELLS = 1 << 24


def count_pairs(first: pa.Array, second: pa.Array) -> tuple[pa.Array, pa.Array, Array]:
    """The distinct pairs of values, as two columns, and their counts. Nulls count as values."""
    (rows, row_values), (columns, column_values) = ordered_map(_numbered, (first, second), 2)
    width = len(column_values)
    if len(row_values) * width <= _DENSE_CELLS:
        halves = zip(np.array_split(rows, 2), np.array_split(columns, 2), strict=True)
        counts, rest = ordered_map(lambda half: _count(*half, len(row_values), width), halves, 2)
        counts += rest
        cells = np.flatnonzero(counts > 0)
        counts = counts[cells]
    else:
        cells, counts = np.unique(rows.astype(np.int64) * width + columns, return_counts=True)
    return (
        row_values.take(cells // max(width, 1)),
        column_values.take(cells % max(width, 1)),
        counts,
    )


def _numbered(column: pa.Array | pa.ChunkedArray) -> tuple[Array, pa.Array]:
    """Dictionary-encode a column: return each row's index, and the values that are indexed."""
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_integer(column.type) and len(column) and not column.null_count:
        numbers = column.to_numpy()
        if (highest := int(np.bitwise_or.reduce(numbers))) in range(int(_DENSE_CELLS**0.5)):
            return numbers, pa.array(range(highest + 1))
    if not pa.types.is_dictionary(column.type):
        column = pc.dictionary_encode(column)
    values = pa.concat_arrays([column.dictionary, pa.nulls(1, column.dictionary.type)])
    indices = column.indices.cast(pa.int32())
    return (
        indices.fill_null(len(values) - 1) if indices.null_count else indices
    ).to_numpy(), values


@kernel
def _count(rows: Array, columns: Array, height: int, width: int) -> Array:
    counts = np.zeros(height * width, np.int64)
    for index in range(len(rows)):
        counts[np.uint64(np.int64(rows[index]) * width + np.int64(columns[index]))] += 1
    return counts


class PairCounts:
    """Sparse counts of `true` against `predicted`, and of any further keys."""

    def __init__(self) -> None:
        self._tables: list[pa.Table] = []

    def add(self, table: pa.Table) -> None:
        """Add rows that each have a `count`."""
        self._tables.append(add_up(table))
        if sum(map(len, self._tables[1:])) > max(len(self._tables[0]), _PENDING_ROWS):
            self._tables = [self.table()]

    def merge(self, other: Self) -> Self:
        """Add other counts."""
        self._tables += other._tables
        return self

    def table(self) -> pa.Table:
        """One row for each combination that occurs."""
        return add_up(pa.concat_tables(self._tables))


def or_no_answer(predicted: pa.Array) -> pa.Array:
    """Predictions with the empty ones counted as a separate class."""
    empty = pc.equal(predicted, "")
    return pc.if_else(empty, NO_ANSWER, predicted) if empty.true_count else predicted


def value_counts(values: pa.Array) -> Counter[str]:
    """How often each value occurs, except the empty one."""
    counts = pc.value_counts(values).to_pylist()
    return Counter({entry["values"]: entry["counts"] for entry in counts if entry["values"]})
