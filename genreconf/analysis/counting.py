"""Count the pairs of values in two long columns."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array, kernel
from genreconf.threads import ordered_map

_DENSE_CELLS = 1 << 24


def count_pairs(first: pa.Array, second: pa.Array) -> tuple[pa.Array, pa.Array, Array]:
    """Each pair that occurs, and how often. Values may be of any one type, or null."""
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
    """Each row's place in a list of values."""
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_integer(column.type) and len(column) and not column.null_count:
        numbers = column.to_numpy()
        if (highest := int(np.bitwise_or.reduce(numbers))) in range(int(_DENSE_CELLS**0.5)):
            return numbers, pa.array(range(highest + 1))
    if not pa.types.is_dictionary(column.type):
        column = pc.dictionary_encode(column)
    values = pa.concat_arrays([column.dictionary, pa.nulls(1, column.dictionary.type)])
    places = column.indices.cast(pa.int32())
    return (places.fill_null(len(values) - 1) if places.null_count else places).to_numpy(), values


@kernel
def _count(rows: Array, columns: Array, height: int, width: int) -> Array:
    counts = np.zeros(height * width, np.int64)
    for at in range(len(rows)):
        counts[np.uint64(np.int64(rows[at]) * width + np.int64(columns[at]))] += 1
    return counts
