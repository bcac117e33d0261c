"""Find which of many patterns each text matches, without trying them all.

A pattern without a wildcard is looked up by its key. Each of the others is indexed by the rarest
n-gram of its fixed characters, and is tried only on the texts in which that n-gram occurs.
"""

from dataclasses import dataclass
from typing import Final, NamedTuple

import numpy as np

from genreconf.arrays import Array, Matrix, matrix
from genreconf.features.keys import EMPTY, extend, normalised_keys
from genreconf.features.spelling import GAP, Normalised
from genreconf.kernels import helper, kernel

# Wildcards are negative, so that no character equals one.
ANY_CHARACTERS: Final = -1
ANY_WORDS: Final = -2  # Whole words, each with its gap.

_LONGEST_GRAM = 5  # Longer grams are rarer, but each length costs a step at every character.
_BITS_PER_PATTERN = 128  # The Bloom filter then rejects over 99% of the n-grams not in the index.


class _GramIndex(NamedTuple):
    """Sorted n-gram keys, the pattern of each, and a one-hash Bloom filter of the keys."""

    grams: Array
    patterns: Array
    bloom_filter: Array


@dataclass(frozen=True)
class Patterns:
    """An index of patterns. Equal patterns share the number of the first of them.

    Attributes:
        keys: The sorted keys of the distinct patterns.
        numbers: The pattern that has each of the keys.
        catch_all: The patterns that have wildcards only.
    """

    patterns: Normalised
    keys: Array
    numbers: Array
    index: _GramIndex
    catch_all: Array

    @classmethod
    def of(cls, patterns: Normalised) -> tuple["Patterns", Array]:
        """Return the index of some patterns, and each pattern's number in it."""
        keys, numbers, equal = np.unique(normalised_keys(patterns), True, True)
        fixed, wildcards = count_points(patterns)
        wild = np.sort(numbers[wildcards[numbers] > 0])
        index = _index_by_gram(patterns, wild)
        return cls(patterns, keys, numbers, index, wild[fixed[wild] == 0]), numbers[equal]

    def __len__(self) -> int:
        return len(self.patterns.starts) - 1

    def matches(self, texts: Normalised) -> Matrix:
        """A (texts, patterns) matrix, with an entry for each match."""
        keys = normalised_keys(texts)
        indices = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        exact = np.where(self.keys[indices] == keys, self.numbers[indices], -1)
        matched, starts = _search(texts, self.patterns, self.index, exact, self.catch_all)
        return matrix(np.ones(len(matched), bool), matched, starts, len(self))


def count_points(patterns: Normalised) -> tuple[Array, Array]:
    """How many fixed characters each pattern has, and how many wildcards."""
    wildcards = np.diff(np.searchsorted(np.flatnonzero(patterns.points < 0), patterns.starts))
    return np.diff(patterns.starts) - wildcards, wildcards


def _index_by_gram(patterns: Normalised, chosen: Array) -> _GramIndex:
    grams, lengths, owners = _grams(*patterns, chosen)
    _, gram, frequency = np.unique(grams, return_inverse=True, return_counts=True)
    ranked = np.lexsort((-lengths, frequency[gram], owners))
    rarest = ranked[np.unique(owners[ranked], return_index=True)[1]]
    indexed = rarest[np.argsort(grams[rarest], kind="stable")]
    bloom_filter = np.zeros(max(1 << (_BITS_PER_PATTERN * len(indexed)).bit_length(), 8), bool)
    bloom_filter[grams[indexed] & np.uint64(len(bloom_filter) - 1)] = True
    return _GramIndex(grams[indexed], owners[indexed], np.packbits(bloom_filter, bitorder="little"))


@kernel
def _grams(points: Array, starts: Array, chosen: Array) -> tuple[Array, Array, Array]:
    """The key, length and pattern of each gram. A shorter stretch between wildcards is one gram."""
    keys = np.empty(len(points), np.uint64)
    lengths, owners = np.empty(len(points), np.int64), np.empty(len(points), np.int64)
    count = 0
    for owner in chosen:
        pattern = points[starts[owner] : starts[owner + 1]]
        for first in range(len(pattern)):
            key, length = EMPTY, 0
            for point in pattern[first : first + _LONGEST_GRAM]:
                if point < 0:
                    break
                key, length = extend(key, point), length + 1
            opens_stretch = first == 0 or pattern[first - 1] < 0
            if length == _LONGEST_GRAM or (length and opens_stretch):
                keys[count], lengths[count], owners[count] = key, length, owner
                count += 1
    return keys[:count], lengths[:count], owners[:count]


@kernel
def _search(
    texts: Normalised, patterns: Normalised, index: _GramIndex, exact: Array, catch_all: Array
) -> tuple[Array, Array]:
    """The patterns that match each text, and where each text's begin."""
    matched = [np.int64(0) for _ in range(0)]  # Numba needs the type of an empty list.
    starts = np.zeros(len(texts.starts), np.int64)
    last_tried = np.full(len(patterns.starts), -1)
    grams = np.empty(_LONGEST_GRAM * len(texts.points) + 1, np.uint64)
    for row in range(len(exact)):
        if exact[row] >= 0:
            matched.append(exact[row])
        matched.extend(catch_all)
        text = texts.points[texts.starts[row] : texts.starts[row + 1]]
        for gram in grams[
            : _filter_grams(text, index.bloom_filter, grams) if len(index.grams) else 0
        ]:
            entry = np.searchsorted(index.grams, gram)
            while entry < len(index.grams) and index.grams[entry] == gram:
                number, entry = index.patterns[entry], entry + 1
                if last_tried[number] != row:
                    last_tried[number] = row
                    pattern = patterns.points[patterns.starts[number] : patterns.starts[number + 1]]
                    if _glob_matches(pattern, text):
                        matched.append(number)
        starts[row + 1] = len(matched)
    return np.array(matched), starts


@helper
def _filter_grams(text: Array, bloom_filter: Array, grams: Array) -> int:
    """Write the text's n-grams that pass the filter into `grams`, and return their number."""
    count, mask = 0, np.uint64(8 * len(bloom_filter) - 1)
    for first in range(len(text)):
        key = EMPTY
        for position in range(first, min(first + _LONGEST_GRAM, len(text))):
            # Unsigned indices spare Numba its check for negative ones.
            key = extend(key, text[np.uint64(position)])
            bit = key & mask
            grams[np.uint64(count)] = key
            count += int(bloom_filter[bit >> np.uint64(3)] >> (bit & np.uint64(7))) & 1
    return count


@helper
def _glob_matches(pattern: Array, text: Array) -> bool:
    """Match from the left. At a mismatch, the last wildcard takes one more character or word."""
    in_pattern = in_text = resume = 0
    wildcard = -1
    while in_pattern < len(pattern) or in_text < len(text):
        more = in_pattern < len(pattern)
        if more and pattern[in_pattern] < 0:
            wildcard, resume, in_pattern = in_pattern, in_text, in_pattern + 1
        elif more and in_text < len(text) and pattern[in_pattern] == text[in_text]:
            in_pattern, in_text = in_pattern + 1, in_text + 1
        elif wildcard < 0 or resume == len(text):
            return False
        else:
            resume += 1
            while pattern[wildcard] == ANY_WORDS and text[resume - 1] != GAP:
                resume += 1
            in_pattern, in_text = wildcard + 1, resume
    return True
