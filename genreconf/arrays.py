"""Array types and the compiler decorator that the array packages share."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import FunctionType
from typing import Any, TypeAlias

import numba
import numpy as np
import pyarrow as pa
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import is_jitted
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = sparse.csr_array

_LARGE = pa.large_string(), pa.large_binary()


class _Cache(FunctionCache):
    """Numba's cache, with three changes.

    A hit does not load the compiler, which takes 0.15 s and 50 MB. A folder that cannot be used
    only costs time. And a kernel is compiled again when one that it calls from another file has
    changed, since it holds a copy of that.
    """

    def load_overload(self, signature: object, context: object) -> object:
        rtsys.initialize(context)
        with suppress(OSError):
            return self._load_overload(signature, context)
        return None

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)

    def _index_key(self, signature: object, codegen: object) -> object:
        return super()._index_key(signature, codegen), _sources(self._py_func)


@cache
def _sources(function: FunctionType) -> frozenset[int]:
    """The checksums of a kernel's file, and of the files of all kernels below it."""
    names = function.__globals__
    used = (names[name] for name in function.__code__.co_names if name in names)
    own = zlib.crc32(names["__loader__"].get_data(names["__file__"]))
    return frozenset([own]).union(*(_sources(one.py_func) for one in used if is_jitted(one)))


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a hot loop. It releases the GIL, and keeps strict floating-point order."""
    compiled = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # Nowhere to write: compile once per process.
        compiled._cache = _Cache(function)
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
    return data, offsets - np.int64(offsets[0])
