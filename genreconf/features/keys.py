"""Stable 64-bit hashes, called keys, of texts and records. Models and nightly homes store them."""

from collections.abc import Iterable
from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array, utf8_buffers
from genreconf.features.spelling import Normalised
from genreconf.kernels import helper, kernel

EMPTY: Final = np.uint64(0xCBF29CE484222325)
ODD: Final = np.uint64(0x9E3779B97F4A7C15)

_LONG_VALUE = 256  # From this many bytes, a fingerprint is hashed 8 bytes at a time.


def verbatim_keys(values: pa.Array) -> Array:
    """One key for each string, from its exact bytes."""
    return _hash_rows(*utf8_buffers(values))


def fingerprints(values: pa.Array) -> Array:
    """Like `verbatim_keys`, but long values are hashed 8 bytes at a time. Never store these."""
    return _fingerprint_rows(*utf8_buffers(values))


def visible_keys(texts: pa.Array) -> Array:
    """One key for each text, ignoring the amount of white space and the Unicode normal form."""
    non_ascii = pc.invert(pc.string_is_ascii(texts)).fill_null(False)
    if non_ascii.true_count:
        texts = pc.replace_with_mask(
            texts, non_ascii, pc.utf8_normalize(texts.filter(non_ascii), "NFKD")
        )
    return _hash_visible(*utf8_buffers(texts))


def normalised_keys(texts: Normalised) -> Array:
    """One key for each text, ignoring case, spacing and punctuation."""
    return _hash_rows(*texts)


def combine_keys(columns: Iterable[Array], seed: int = 0) -> Array:
    """Hash several columns of keys into one uniformly distributed key for each row."""
    combined = np.array([seed % 2**64], np.uint64) ^ EMPTY
    for keys in columns:
        combined = combined * ODD + keys
        _mix(combined)
    return combined


@kernel
def extend(key: np.uint64, value: int | np.uint64) -> np.uint64:
    """One step of the hash: the key of a sequence after `value` is appended to it."""
    key = (key ^ np.uint64(value)) * ODD
    return key ^ key >> np.uint64(29)


@kernel
def _mix(keys: Array) -> None:
    for index in range(len(keys)):
        for _ in range(2):
            keys[index] = (keys[index] ^ keys[index] >> np.uint64(32)) * ODD


@helper
def _hash(values: Array, start: int, stop: int) -> np.uint64:
    """Four interleaved hashes, since one chain of multiplications would stall."""
    a = b = c = d = EMPTY + np.uint64(stop - start)
    tail_start = stop - (stop - start) % 4
    for index in range(start, tail_start, 4):
        a, b = extend(a, values[np.uint64(index)]), extend(b, values[np.uint64(index + 1)])
        c, d = extend(c, values[np.uint64(index + 2)]), extend(d, values[np.uint64(index + 3)])
    for index in range(tail_start, stop):
        a = extend(a, values[np.uint64(index)])
    return extend(extend(extend(extend(EMPTY, a), b), c), d)


@kernel
def _hash_rows(values: Array, starts: Array) -> Array:
    keys = np.empty(len(starts) - 1, np.uint64)
    for row in range(len(keys)):
        keys[row] = _hash(values, starts[row], starts[row + 1])
    return keys


@kernel
def _fingerprint_rows(data: Array, starts: Array) -> Array:
    keys = np.empty(len(starts) - 1, np.uint64)
    for row in range(len(keys)):
        first, last = starts[row], starts[row + 1]
        tail_start = last - (last - first) % 8 if last - first >= _LONG_VALUE else first
        keys[row] = _hash(data, tail_start, last)
        if tail_start > first:
            chunks = data[first:tail_start].view(np.uint64)
            keys[row] = extend(keys[row], _hash(chunks, 0, len(chunks)))
    return keys


@kernel
def _hash_visible(data: Array, starts: Array) -> Array:
    keys = np.full(len(starts) - 1, EMPTY)
    for row in range(len(keys)):
        key, after_space = EMPTY, False
        for byte in data[starts[row] : starts[row + 1]]:
            if byte > 32:
                key = extend(key, byte + 256 * (after_space and key != EMPTY))
            after_space = byte <= 32
        keys[row] = key
    return keys
