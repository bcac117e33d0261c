"""The terms of normalised texts, each as a stable 64-bit key.

Stored vocabularies hold these keys, so the hash is part of the model format.
"""

from typing import Final, NamedTuple

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array, utf8_buffers
from genreconf.features.folding import GAP, SPACELESS
from genreconf.features.keys import EMPTY, ODD, extend, verbatim_keys
from genreconf.features.spelling import Normalised
from genreconf.kernels import kernel

GRAM_LENGTHS = 3, 5  # The shortest and the longest.

_BLOCK: Final = 1024  # Code points that are hashed together, so that they fit in the L1 cache.
_POWERS: Final = np.array([pow(int(ODD), n, 2**64) for n in range(_BLOCK + 1)], np.uint64)
_INVERSES: Final = np.array([pow(int(ODD), -n - 1, 2**64) for n in range(_BLOCK)], np.uint64)


class Terms(NamedTuple):
    """The terms of row i are `keys[starts[i]:starts[i + 1]]`, repeats included."""

    keys: Array
    starts: Array

    @classmethod
    def of(cls, lists: pa.Array) -> "Terms":
        """Read terms from an Arrow column of lists of keys."""
        starts, values = lists.offsets.to_numpy(), lists.values
        keys = np.frombuffer(values.buffers()[1] or b"", np.uint64, len(values), 8 * values.offset)
        # A read-only array would need kernels of its own, so that is copied.
        return cls(np.require(keys[starts[0] : starts[-1]], None, ["A", "W"]), starts - starts[0])

    def lists(self) -> pa.Array:
        """The terms as an Arrow column of lists. The copy frees the kernels' spare capacity."""
        return pa.LargeListArray.from_arrays(self.starts, self.keys.copy())


def words(texts: Normalised) -> Terms:
    """The words of each text. In scripts without spaces: each character and each character pair."""
    points = texts.points
    word_starts, has_spaceless = _gaps_before(*texts)
    if has_spaceless:
        points, starts = _spaced(*texts)
        word_starts, _ = _gaps_before(points, starts)
    return Terms(_word_keys(points, word_starts[-1]), word_starts)


def pairs(words: Terms) -> Terms:
    """Word bigrams. The first and the last word also pair with the text's edge."""
    return Terms(*_bigram_keys(*words))


def chars(texts: Normalised, lengths: tuple[int, int] = GRAM_LENGTHS) -> Terms:
    """Character n-grams of each word, with a gap on either side of it."""
    return Terms(*_ngram_keys(*texts, *lengths))


def category(values: pa.Array) -> Terms:
    """One term for each value, taken verbatim, and none for an empty value."""
    filled = np.diff(utf8_buffers(values)[1]) > 0
    return Terms(verbatim_keys(values)[filled], np.concatenate([[0], np.cumsum(filled)]))


@kernel
def _spaced(points: Array, starts: Array) -> tuple[Array, Array]:
    """The texts with each spaceless character, and each two adjacent ones, written as a word."""
    spaced = np.empty(5 * len(points), np.int32)
    spaced_starts = np.zeros(len(starts), np.int64)
    end = 0
    for row in range(len(starts) - 1):
        previous = GAP
        for index in range(starts[row], starts[row + 1]):
            point = points[np.uint64(index)]
            if point & SPACELESS:
                if previous & SPACELESS:
                    spaced[end], spaced[end + 1] = previous, point
                    end += 2
                if previous != GAP:
                    spaced[end] = GAP
                    end += 1
                spaced[end], spaced[end + 1] = point, GAP
                end += 2
            elif not previous & SPACELESS or point != GAP:
                spaced[np.uint64(end)] = point
                end += 1
            previous = point
        spaced_starts[row + 1] = end
    return spaced[:end], spaced_starts


@kernel
def _gaps_before(points: Array, starts: Array) -> tuple[Array, bool]:
    """The number of gaps before each text, and whether any point is of a script without spaces."""
    gap_counts, bits = np.zeros(len(starts), np.int64), np.int32(0)
    for row in range(len(starts) - 1):
        gaps = np.int32(0)
        for index in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            gaps, bits = np.int32(gaps + (points[index] == GAP)), np.int32(bits | points[index])
        gap_counts[row + 1] = gap_counts[row] + gaps
    return gap_counts, bits & SPACELESS != 0


@kernel
def _word_keys(points: Array, word_count: int) -> Array:
    """Hash each word: its code points are digits in base `ODD`, modulo 2^64, and are then mixed.

    By Horner's rule each multiplication would wait for the last. So each code point is divided by
    `ODD` to the power of its position, and added to a running sum. A word's hash is then the
    difference between the sums at two gaps, times `ODD` to the power of the second gap's position.
    """
    keys = np.empty(word_count, np.uint64)
    sums, gap_positions = np.empty(_BLOCK + 1, np.uint64), np.empty(_BLOCK + 1, np.uint64)
    end, total = 0, np.uint64(0)
    for start in range(0, len(points), _BLOCK):
        gaps, previous_sum = 0, np.uint64(0)
        for index in range(min(_BLOCK, len(points) - start)):
            point = np.uint64(points[np.uint64(start + index)])
            total += point * _INVERSES[index]
            sums[np.uint64(gaps)], gap_positions[np.uint64(gaps)] = total, index
            gaps += point == GAP
        for gap in range(gaps):
            keys[np.uint64(end + gap)] = (sums[gap] - previous_sum) * _POWERS[gap_positions[gap]]
            previous_sum = sums[gap]
        end, total = end + gaps, (total - previous_sum) * _POWERS[_BLOCK]  # A word may go on.
    for index in range(word_count):
        keys[index] = extend(EMPTY, keys[index])
    return keys


@kernel
def _bigram_keys(word_keys: Array, starts: Array) -> tuple[Array, Array]:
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
def _ngram_keys(points: Array, starts: Array, shortest: int, longest: int) -> tuple[Array, Array]:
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
