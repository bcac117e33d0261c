"""Array types and helpers that the array packages share."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from genreconf.kernels import kernel

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = sparse.csr_array

_LARGE = pa.large_string(), pa.large_binary()
_BLOCK = 128  # Bytes that `places_of` tests together.


def matrix(values: Array, columns: Array, starts: Array, width: int) -> Matrix:
    """A CSR matrix with 32-bit indices, so that kernels are compiled for one type."""
    indices = columns.astype(np.int32, copy=False), starts.astype(np.int32, copy=False)
    return sparse.csr_array((values, *indices), shape=(len(starts) - 1, width))


def one_hot(columns: Array, width: int, dtype: type = np.float32) -> Matrix:
    """A matrix whose row i has a single 1, in `columns[i]`."""
    return matrix(np.ones(len(columns), dtype), columns, np.arange(len(columns) + 1), width)


def row_numbers(starts: Array) -> Array:
    """The row of each entry of a ragged array, given its row offsets (a CSR `indptr`)."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def run_starts(*columns: Array) -> Array:
    """Where each run of rows that are equal in all the columns starts."""
    is_first = np.arange(len(columns[0])) == 0
    for column in columns:
        is_first[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(is_first)


@kernel
def occurrences(numbers: Array, width: int) -> Array:
    """`np.bincount`, without its 64-bit copy of the numbers."""
    counts = np.zeros(width, np.int64)
    for number in numbers:
        counts[np.uint64(number)] += 1
    return counts


@kernel
def places_of(data: Array, lowest: int, highest: int) -> Array:
    """The positions of the bytes from `lowest` to `highest`, inclusive.

    A first pass counts such bytes in each block, with vector instructions. The second pass then
    skips the blocks that have none.
    """
    base, spread = np.uint8(lowest), np.uint8(highest - lowest)
    counts, most = np.empty(len(data) // _BLOCK + 1, np.uint8), np.int64(_BLOCK)
    for block in range(len(counts) - 1):
        count = np.uint8(0)
        for position in range(_BLOCK):
            count = np.uint8(count + (np.uint8(data[block * _BLOCK + position] - base) <= spread))
        counts[block], most = count, most + np.int64(count)
    counts[-1] = _BLOCK  # An upper bound for the last, partial block.
    positions, match_count = np.empty(most + 1, np.int64), np.int64(0)
    for block in range(len(counts)):
        if counts[block]:
            for position in range(block * _BLOCK, min((block + 1) * _BLOCK, len(data))):
                positions[np.uint64(match_count)] = position
                match_count += np.uint8(data[np.uint64(position)] - base) <= spread
    return positions[:match_count]


def softmax(scores: Array) -> Array:
    """Turn log scores into probabilities. Both have the shape (records, classes)."""
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def utf8_buffers(texts: pa.Array) -> tuple[Array, Array]:
    """The bytes of a string or binary column, not copied, and each row's offset into them."""
    if texts.null_count == len(texts):
        data, offsets = np.zeros(0, np.uint8), np.zeros(len(texts) + 1, np.int64)
    else:
        texts = texts.fill_null("") if texts.null_count else texts
        _, offset_buffer, data_buffer = texts.buffers()
        kind = np.dtype(np.int64 if texts.type in _LARGE else np.int32)
        offsets = np.frombuffer(offset_buffer, kind, len(texts) + 1, texts.offset * kind.itemsize)
        data = np.frombuffer(data_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]
    data.flags.writeable = False
    return data, np.subtract(offsets, offsets[0], dtype=np.int64)
