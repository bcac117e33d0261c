"""Array types and the compiler decorator that the array packages share."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = sparse.csr_array


class _Cache(FunctionCache):
    """Numba's cache, but a hit does not load the compiler, which takes 0.15 s and 50 MB."""

    def load_overload(self, signature: object, context: object) -> object:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a hot loop. It releases the GIL, and keeps strict floating-point order.

    The cache notices changes to a kernel's own file only: after editing a kernel that another
    module's kernels call, run `make clean`.
    """
    compiled = numba.njit(function, nogil=True, error_model="numpy")
    try:
        compiled._cache = _Cache(function)
    except RuntimeError:  # Nowhere to write: compile once per process.
        pass
    return compiled


def matrix(values: Array, columns: Array, starts: Array, width: int) -> Matrix:
    """A CSR matrix with 32-bit indices, so that kernels are compiled for one type."""
    indices = columns.astype(np.int32, copy=False), starts.astype(np.int32, copy=False)
    return sparse.csr_array((values, *indices), shape=(len(starts) - 1, width))


def one_hot(columns: Array, width: int, dtype: type = np.float32) -> Matrix:
    """A matrix whose row i has a single 1, in `columns[i]`."""
    return matrix(np.ones(len(columns), dtype), columns, np.arange(len(columns) + 1), width)


def row_numbers(starts: Array) -> Array:
    """The row of each entry of a ragged array."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


@kernel
def occurrences(numbers: Array, width: int) -> Array:
    """`np.bincount`, without its 64-bit copy of the numbers."""
    counts = np.zeros(width, np.int64)
    for number in numbers:
        counts[np.uint64(number)] += 1
    return counts


def softmax(scores: Array) -> Array:
    """Each row of log scores as probabilities."""
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds
