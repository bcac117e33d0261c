"""The terms of normalised texts, each as a stable 64-bit key.

Stored vocabularies hold these keys, so the hash is part of the model format.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array, utf8_buffers
from genreconf.features.keys import EMPTY, ODD, extend, verbatim_keys
from genreconf.features.spelling import GAP, SPACELESS, Normalised
from genreconf.kernels import kernel

GRAM_LENGTHS = 3, 5  # The shortest and the longest.


class Terms(NamedTuple):
    """The terms of row i are `keys[starts[i]:starts[i + 1]]`, repeats included."""

    keys: Array
    starts: Array


def words(texts: Normalised) -> Terms:
    """Words. In scripts without spaces: each character, and each two adjacent ones."""
    return Terms(*_words(*texts))


def pairs(words: Terms) -> Terms:
    """Each two adjacent words. The first and the last word also pair with the text's edge."""
    return Terms(*_pairs(*words))


def chars(texts: Normalised, lengths: tuple[int, int] = GRAM_LENGTHS) -> Terms:
    """Character n-grams of each word, with a gap on either side of it."""
    return Terms(*_grams(*texts, *lengths))


def category(values: pa.Array) -> Terms:
    """One term for each value as it stands, and none for an empty one."""
    filled = np.diff(utf8_buffers(values)[1]) > 0
    return Terms(verbatim_keys(values)[filled], np.concatenate([[0], np.cumsum(filled)]))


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
                    keys[end] = np.uint64(previous) * ODD + np.uint64(point)
                    end += 1
                keys[end], key = point, np.uint64(0)
                end += 1
            else:
                # Each step waits for the last, so it is kept short, and has no branch.
                end += (point == GAP) & (key != 0)
                key = key * (ODD & np.uint64(-np.int64(point != GAP))) + np.uint64(point)
            previous = point
        key_starts[row + 1] = end
    for at in range(end):
        keys[at] = extend(EMPTY, keys[at])
    return keys[:end], key_starts


@kernel
def _pairs(word_keys: Array, starts: Array) -> tuple[Array, Array]:
    keys = np.empty(len(word_keys) + len(starts), np.uint64)
    key_starts = np.zeros(len(starts), np.int64)
    end = 0
    for row in range(len(starts) - 1):
        previous = EMPTY
        for word in word_keys[starts[row] : starts[row + 1]]:
            keys[end] = extend(previous * ODD, word)
            end, previous = end + 1, word
        if starts[row + 1] > starts[row]:
            keys[end] = extend(previous * ODD, EMPTY)
            end += 1
        key_starts[row + 1] = end
    return keys[:end], key_starts


@kernel
def _grams(points: Array, starts: Array, shortest: int, longest: int) -> tuple[Array, Array]:
    keys = np.empty((longest - shortest + 1) * len(points) + 1, np.uint64)
    key_starts = np.zeros(len(starts), np.int64)
    end = 0
    for row in range(len(starts) - 1):
        text = points[starts[row] : starts[row + 1]]
        first = GAP
        for second in range(len(text)):
            key = extend(EMPTY, first)
            for length in range(2, longest + 1):
                point = text[np.uint64(second + length - 2)]
                key = extend(key, point)
                keys[np.uint64(end)] = key
                end += length >= shortest
                if point == GAP:
                    break
            first = text[second]
        key_starts[row + 1] = end
    return keys[:end], key_starts
