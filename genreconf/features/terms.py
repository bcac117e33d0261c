"""The terms of spelled texts, each as a stable 64-bit key.

Stored vocabularies hold these keys, so the hash is part of the model format.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array, kernel
from genreconf.features.spelling import GAP, SPACELESS, Spelled, utf8_buffers

SHORTEST_GRAM, LONGEST_GRAM = 3, 5

_LONG_VALUE = 256  # Bytes.
_EMPTY = np.uint64(0xCBF29CE484222325)
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Terms(NamedTuple):
    """The terms of row i are `keys[starts[i]:starts[i + 1]]`, repeats included."""

    keys: Array
    starts: Array


def words(texts: Spelled) -> Terms:
    """Words. In scripts without spaces: each character, and each two adjacent ones."""
    return Terms(*_words(*texts))


def pairs(texts: Spelled) -> Terms:
    """Each two adjacent words. The first and the last word also pair with the text's edge."""
    return Terms(*_pairs(*_words(*texts)))


def chars(texts: Spelled) -> Terms:
    """Character 3- to 5-grams of each word, with a gap on either side of it."""
    return Terms(*_grams(*texts))


def category(values: pa.Array) -> Terms:
    """One term for each value as it stands, and none for an empty one."""
    data, offsets = utf8_buffers(values)
    filled = np.diff(offsets) > 0
    return Terms(_hash_rows(data, offsets)[filled], np.concatenate([[0], np.cumsum(filled)]))


def verbatim_keys(values: pa.Array) -> Array:
    """One key for each string, from its exact bytes."""
    return _hash_rows(*utf8_buffers(values))


def fingerprints(values: pa.Array) -> Array:
    """Like `verbatim_keys`, but long values are hashed 8 bytes at a time. Never store these."""
    return _fingerprint_rows(*utf8_buffers(values))


def visible_keys(texts: pa.Array) -> Array:
    """One key for each text, blind to spacing and to how its characters are encoded."""
    foreign = pc.invert(pc.string_is_ascii(texts)).fill_null(False)
    if foreign.true_count:
        texts = pc.replace_with_mask(
            texts, foreign, pc.utf8_normalize(texts.filter(foreign), "NFKD")
        )
    return _hash_visible(*utf8_buffers(texts))


def spelled_keys(texts: Spelled) -> Array:
    """One key for each text, blind to case, spacing and punctuation."""
    return _hash_rows(*texts)


def combine_keys(columns: Iterable[Array], seed: int = 0) -> Array:
    """One evenly spread key for each row of several columns of keys."""
    combined = np.array([seed % 2**64], np.uint64) ^ _EMPTY
    for keys in columns:
        combined = combined * _ODD + keys
        for _ in range(2):
            combined = (combined ^ combined >> np.uint64(32)) * _ODD
    return combined


@kernel
def _extend(key: np.uint64, value: np.uint64) -> np.uint64:
    key = (key ^ np.uint64(value)) * _ODD
    return key ^ key >> np.uint64(29)


@kernel
def _hash(values: Array) -> np.uint64:
    """Four interleaved hashes, since one chain of multiplications would stall."""
    a = b = c = d = _EMPTY + np.uint64(len(values))
    for block in range(len(values) // 4):
        a, b = _extend(a, values[4 * block]), _extend(b, values[4 * block + 1])
        c, d = _extend(c, values[4 * block + 2]), _extend(d, values[4 * block + 3])
    for value in values[len(values) // 4 * 4 :]:
        a = _extend(a, value)
    return _extend(_extend(_extend(_extend(_EMPTY, a), b), c), d)


@kernel
def _hash_rows(values: Array, starts: Array) -> Array:
    keys = np.empty(len(starts) - 1, np.uint64)
    for row in range(len(keys)):
        keys[row] = _hash(values[starts[row] : starts[row + 1]])
    return keys


@kernel
def _fingerprint_rows(data: Array, starts: Array) -> Array:
    keys = np.empty(len(starts) - 1, np.uint64)
    for row in range(len(keys)):
        first, last = starts[row], starts[row + 1]
        rest = last - (last - first) % 8 if last - first >= _LONG_VALUE else first
        keys[row] = _hash(data[rest:last])
        if rest > first:
            keys[row] = _extend(keys[row], _hash(data[first:rest].view(np.uint64)))
    return keys


@kernel
def _hash_visible(data: Array, starts: Array) -> Array:
    keys = np.full(len(starts) - 1, _EMPTY)
    for row in range(len(keys)):
        key, after_space = _EMPTY, False
        for byte in data[starts[row] : starts[row + 1]]:
            if byte > 32:
                key = _extend(key, byte + 256 * (after_space and key != _EMPTY))
            after_space = byte <= 32
        keys[row] = key
    return keys


@kernel
def _words(points: Array, starts: Array) -> tuple[Array, Array]:
    keys = np.empty(2 * len(points) + 1, np.uint64)
    key_starts = np.zeros(len(starts), np.int64)
    end = 0
    for row in range(len(starts) - 1):
        key, previous = np.uint64(0), GAP
        for point in points[starts[row] : starts[row + 1]]:
            keys[np.uint64(end)] = key
            if point & SPACELESS:
                end += key != 0
                if previous & SPACELESS:
                    keys[end] = np.uint64(previous) * _ODD + np.uint64(point)
                    end += 1
                keys[end], key = point, np.uint64(0)
                end += 1
            else:
                # Each step waits for the last, so it is kept short, and has no branch.
                end += (point == GAP) & (key != 0)
                key = key * (_ODD & np.uint64(-np.int64(point != GAP))) + np.uint64(point)
            previous = point
        key_starts[row + 1] = end
    for at in range(end):
        keys[at] = _extend(_EMPTY, keys[at])
    return keys[:end], key_starts


@kernel
def _pairs(word_keys: Array, starts: Array) -> tuple[Array, Array]:
    keys = np.empty(len(word_keys) + len(starts), np.uint64)
    key_starts = np.zeros(len(starts), np.int64)
    end = 0
    for row in range(len(starts) - 1):
        previous = _EMPTY
        for word in word_keys[starts[row] : starts[row + 1]]:
            keys[end] = _extend(previous * _ODD, word)
            end, previous = end + 1, word
        if starts[row + 1] > starts[row]:
            keys[end] = _extend(previous * _ODD, _EMPTY)
            end += 1
        key_starts[row + 1] = end
    return keys[:end], key_starts


@kernel
def _grams(points: Array, starts: Array) -> tuple[Array, Array]:
    keys = np.empty((LONGEST_GRAM - SHORTEST_GRAM + 1) * len(points), np.uint64)
    key_starts = np.zeros(len(starts), np.int64)
    end = 0
    for row in range(len(starts) - 1):
        text = points[starts[row] : starts[row + 1]]
        first = GAP
        for second in range(len(text)):
            key = _extend(_EMPTY, first)
            for length in range(2, LONGEST_GRAM + 1):
                point = text[np.uint64(second + length - 2)]
                key = _extend(key, point)
                keys[np.uint64(end)] = key
                end += length >= SHORTEST_GRAM
                if point == GAP:
                    break
            first = text[second]
        key_starts[row + 1] = end
    return keys[:end], key_starts
