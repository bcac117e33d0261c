"""Products of small dense matrices. Unlike BLAS, they treat every row alike, on any processor."""

import math
from typing import Final

import numpy as np

from genreconf.arrays import Array
from genreconf.kernels import helper

LINE: Final = 16  # The number of float32 values in a cache line.


def aligned_zeros(*shape: int) -> Array:
    """Zeros that start on a cache line. Vector instructions take 50% longer on unaligned data."""
    buffer = np.zeros(math.prod(shape) + LINE, np.float32)
    return buffer[-buffer.ctypes.data // buffer.itemsize % LINE :][: math.prod(shape)].reshape(
        shape
    )


@helper
def clear(values: Array) -> None:
    """`values[:] = 0` for a matrix. This is quicker to compile, and to run."""
    for row in range(len(values)):
        for column in range(values.shape[1]):
            values[row, column] = 0


@helper
def add_product(totals: Array, left: Array, right: Array) -> None:
    """`totals += left @ right`, four rows by four terms at a time, to spare loads and stores."""
    discarded = np.zeros((3, totals.shape[1]), np.float32) if len(totals) % 4 else totals
    last = len(right) - 1
    for term in range(0, len(right), 4):
        w, x = right[term], right[min(term + 1, last)]
        y, z = right[min(term + 2, last)], right[min(term + 3, last)]
        for row in range(0, len(totals), 4):
            a, b = _four_values(left, row, term), _four_values(left, row + 1, term)
            c, d = _four_values(left, row + 2, term), _four_values(left, row + 3, term)
            first = totals[row]
            second = totals[row + 1] if row + 1 < len(totals) else discarded[0]
            third = totals[row + 2] if row + 2 < len(totals) else discarded[1]
            fourth = totals[row + 3] if row + 3 < len(totals) else discarded[2]
            for column in range(len(first)):
                factors = w[column], x[column], y[column], z[column]
                first[column] += _dot(a, factors)
                second[column] += _dot(b, factors)
                third[column] += _dot(c, factors)
                fourth[column] += _dot(d, factors)


@helper
def _four_values(values: Array, row: int, first: int) -> tuple[np.float32, ...]:
    """Four consecutive values, with zeros past the edges."""
    filled, zero = values.shape[1] - first if row < len(values) else 0, np.float32(0)
    return (
        values[row, first] if filled > 0 else zero,
        values[row, first + 1] if filled > 1 else zero,
        values[row, first + 2] if filled > 2 else zero,
        values[row, first + 3] if filled > 3 else zero,
    )


@helper
def _dot(a: tuple[np.float32, ...], b: tuple[np.float32, ...]) -> np.float32:
    return (a[0] * b[0] + a[1] * b[1]) + (a[2] * b[2] + a[3] * b[3])
