"""Find which of many patterns each text matches, without trying them all.

A pattern without a wildcard is looked up by its key. Each of the others is filed under the rarest
gram of its fixed characters, and is tried only on the texts in which that gram occurs.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genreconf.arrays import Array, Matrix, matrix, row_numbers
from genreconf.features.keys import EMPTY, extend, spelled_keys
from genreconf.features.spelling import GAP, Normalised
from genreconf.kernels import kernel

# Wildcards are negative, so that no character equals one.
ANY_CHARACTERS = -1
ANY_WORDS = -2  # Whole words, each with its gap.

_LONGEST_GRAM = 5  # Longer grams are rarer, but each length costs a step at every character.
_SLOTS_PER_PATTERN = 32  # So many that nearly every gram of a text finds its slot empty.


class _GramIndex(NamedTuple):
    """Slot s of a hash table holds `patterns[starts[s]:starts[s + 1]]`, under their `grams`."""

    starts: Array
    patterns: Array
    grams: Array


@dataclass(frozen=True)
class Patterns:
    """Distinct patterns, numbered by their rising `keys`.

    Attributes:
        catch_all: The patterns that have wildcards only.
    """

    keys: Array
    patterns: Normalised
    index: _GramIndex
    catch_all: Array

    @classmethod
    def of(cls, given: Normalised) -> tuple["Patterns", Array]:
        """The distinct ones among some patterns, and the number of each given one."""
        keys, first, numbers = np.unique(spelled_keys(given), True, True)
        distinct = _sequences(given)[first]
        patterns = Normalised(distinct.data, distinct.indptr.astype(np.int64))
        fixed, wildcards = count_points(patterns)
        index = _file_by_gram(patterns, np.flatnonzero(wildcards > 0))
        return cls(keys, patterns, index, np.flatnonzero((wildcards > 0) & (fixed == 0))), numbers

    def matches(self, texts: Normalised) -> Matrix:
        """Texts x patterns, with an entry for each match."""
        keys = spelled_keys(texts)
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        exact = np.where(self.keys[places] == keys, places, -1)
        found, starts = _search(*texts, *self.patterns, *self.index, exact, self.catch_all)
        return matrix(np.ones(len(found), bool), found, starts, len(self.keys))


def count_points(patterns: Normalised) -> tuple[Array, Array]:
    """How many fixed characters each pattern has, and how many wildcards."""
    wildcards = np.diff(np.searchsorted(np.flatnonzero(patterns.points < 0), patterns.starts))
    return np.diff(patterns.starts) - wildcards, wildcards


def _sequences(texts: Normalised) -> Matrix:
    """As the rows of a sparse matrix, from which SciPy can take some."""
    places = np.arange(len(texts.points)) - texts.starts[row_numbers(texts.starts)]
    return matrix(texts.points, places, texts.starts, places.max(initial=0) + 1)


def _file_by_gram(patterns: Normalised, chosen: Array) -> _GramIndex:
    grams, lengths, owners = _grams(*patterns, chosen)
    _, gram, frequency = np.unique(grams, return_inverse=True, return_counts=True)
    ranked = np.lexsort((-lengths, frequency[gram], owners))
    rarest = ranked[np.unique(owners[ranked], return_index=True)[1]]
    size = 1 << (_SLOTS_PER_PATTERN * len(rarest)).bit_length()
    slots = (grams[rarest] & np.uint64(size - 1)).astype(np.int64)
    starts = np.append(0, np.bincount(slots, minlength=size).cumsum()).astype(np.int32)
    filed = rarest[np.argsort(slots, kind="stable")]
    return _GramIndex(starts, owners[filed], grams[filed])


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
    text_points: Array,
    text_starts: Array,
    points: Array,
    starts: Array,
    slot_starts: Array,
    filed: Array,
    grams: Array,
    exact: Array,
    catch_all: Array,
) -> tuple[Array, Array]:
    """The patterns that match each text, and where each text's begin."""
    found = [np.int64(0) for _ in range(0)]  # Numba needs the type of an empty list.
    found_starts = np.zeros(len(text_starts), np.int64)
    last_tried = np.full(len(starts), -1)
    mask = np.uint64(len(slot_starts) - 2)
    for row in range(len(exact)):
        if exact[row] >= 0:
            found.append(exact[row])
        for one in catch_all:
            found.append(one)  # noqa: PERF402
        begin, end = text_starts[row], text_starts[row + 1]
        for first in range(begin, end if len(filed) else begin):
            key = EMPTY
            for at in range(first, min(first + _LONGEST_GRAM, end)):
                key = extend(key, text_points[np.uint64(at)])
                slot = key & mask
                for entry in range(slot_starts[slot], slot_starts[slot + np.uint64(1)]):
                    one = filed[entry]
                    if grams[entry] == key and last_tried[one] != row:
                        last_tried[one] = row
                        if _fits(points[starts[one] : starts[one + 1]], text_points[begin:end]):
                            found.append(one)
        found_starts[row + 1] = len(found)
    return np.array(found), found_starts


@kernel
def _fits(pattern: Array, text: Array) -> bool:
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
