"""The loop that turns UTF-8 bytes into folded code points, with one `GAP` after each word.

It reads a table that has an entry for each code point. `spelling.py` fills that table.
"""

from typing import Final

import numpy as np

from genreconf.arrays import Array
from genreconf.kernels import kernel

GAP: Final = 0
SPACELESS: Final = 1 << 21  # Set on the code points of scripts that put no spaces between words.

# A table entry is the folded code point, then these flags. Zero means "not met yet".
_POINT: Final = (1 << 22) - 1
SYMBOL: Final = 1 << 22  # A word by itself: & % € and emoji.
SUFFIX: Final = 1 << 23  # Part of the word that it follows, as in C++ and C#.
INVISIBLE: Final = 1 << 24  # Soft hyphens, joiners and variation selectors.
CONTEXTUAL: Final = 1 << 25  # It folds with its neighbours, or to more or less than one point.
MET: Final = 1 << 26
SEPARATOR: Final = 1 << 27
IS_E: Final = 1 << 28
# The last two are dropped after a point that has the same flag, shifted by `_DROPS`.
_DROPS: Final = 2
DROPS_SEPARATOR: Final = SEPARATOR << _DROPS
DROPS_E: Final = IS_E << _DROPS
UMLAUT: Final = 1 << 31  # It stands for its folded code point and an e.
DOT: Final = 1 << 32  # A separator that may stand inside an abbreviation.
LETTER: Final = 1 << 33  # Of a script that has spaces.

_AFTER_LETTER: Final = LETTER >> _DROPS
_UNCOMMON: Final = SYMBOL | SUFFIX | INVISIBLE | UMLAUT | DOT
_E: Final = ord("e")
_SPACE: Final = ord(" ")
_LETTERS_AROUND_DOT: Final = 3  # The most on both sides together, as in B.Sc. and Ph.D.


@kernel
def decode(data: Array, at: int) -> tuple[int, int]:
    """The code point that starts with the non-ASCII byte at `at`, and its length in bytes."""
    last = len(data) - 1
    lead, second = int(data[np.uint64(at)]), data[np.uint64(min(at + 1, last))] & 0x3F
    if lead < 0xE0:
        return (lead & 0x1F) << 6 | second, 2
    point = (lead & 0x0F) << 12 | second << 6 | data[np.uint64(min(at + 2, last))] & 0x3F
    if lead < 0xF0:
        return point, 3
    return min(point << 6 | data[np.uint64(min(at + 3, last))] & 0x3F, 0x10FFFF), 4


@kernel
def fold_points(data: Array, offsets: Array, table: Array, short_word: int) -> tuple[Array, Array]:
    """The points of all texts, and where each text starts among them."""
    points = np.empty(2 * len(data) + len(offsets), np.int32)
    starts = np.zeros(len(offsets), np.int64)
    end = 0
    joined, was_spaced = -1, False  # The place of the latest dropped dot, and if a space followed.
    for row in range(len(offsets) - 1):
        dropping = SEPARATOR  # The flags for which the next point is dropped.
        at, stop = offsets[row], offsets[row + 1]
        while at < stop:
            # Unsigned indices spare Numba its check for negative ones.
            point, length = int(data[np.uint64(at)]), 1
            if point >= 0x80:
                point, length = decode(data, at)
            at += length
            entry = table[np.uint64(point)]
            if entry & (_UNCOMMON | dropping & IS_E) == 0:
                # Letters and separators share one path: a branch here is mispredicted every word.
                points[np.uint64(end)] = entry & _POINT
                end += entry & dropping & SEPARATOR == 0
                dropping = entry >> _DROPS
            elif entry & (UMLAUT | IS_E):
                if entry & UMLAUT:
                    points[end] = entry & _POINT
                    end += 1
                room = short_word - _length_behind(points, starts[row], end, table, short_word)
                points[end] = _E
                end += room >= 0 and _length_ahead(data, at, stop, table, room) <= room
                dropping = IS_E | _AFTER_LETTER
            elif entry & DOT:
                letters = _initials_behind(points, max(starts[row], joined), end)
                if dropping & _AFTER_LETTER and letters < _LETTERS_AROUND_DOT:
                    if 0 < _initials_ahead(data, at, stop, table) <= _LETTERS_AROUND_DOT - letters:
                        joined, was_spaced, dropping = end, False, 0
                        continue
                    may_be_spaced = letters == 1 and (was_spaced or joined != end - 1)
                    if may_be_spaced and _is_spaced_initial(data, at, stop, table):
                        joined, was_spaced, dropping, at = end, True, 0, at + 1
                        continue
                points[end] = GAP
                end, dropping = end + (dropping & SEPARATOR == 0), SEPARATOR
            elif entry & SYMBOL:
                points[end] = GAP
                end += dropping & SEPARATOR == 0
                points[end], points[end + 1] = entry & _POINT, GAP
                end, dropping = end + 2, SEPARATOR
            elif entry & SUFFIX and not dropping & SEPARATOR:
                points[end] = entry & _POINT
                end, dropping = end + 1, 0
                if at < stop and data[at] != point:
                    points[end] = GAP
                    end, dropping = end + 1, SEPARATOR
        points[end] = GAP
        end += dropping & SEPARATOR == 0
        starts[row + 1] = end
    return points[:end], starts


@kernel
def _next_entry(data: Array, at: int, stop: int, table: Array) -> tuple[int, int]:
    """The entry of the next visible code point, and where it ends. A text ends in a separator."""
    while at < stop:
        point, length = int(data[np.uint64(at)]), 1
        if point >= 0x80:
            point, length = decode(data, at)
        at += length
        if not table[np.uint64(point)] & INVISIBLE:
            return table[np.uint64(point)], at
    return SEPARATOR, at


@kernel
def _length_behind(points: Array, first: int, end: int, table: Array, most: int) -> int:
    """The length of the word so far, without any silent e. Counting stops above `most`."""
    length = run_of_e = 0
    while end > first and points[end - 1] != GAP and length <= most:
        end -= 1
        if points[end] == _E:
            run_of_e += 1
        else:
            is_vowel = points[end] < 0x80 and table[points[end]] & DROPS_E
            length, run_of_e = length + 1 + (0 if is_vowel else run_of_e), 0
    return length + run_of_e


@kernel
def _length_ahead(data: Array, at: int, stop: int, table: Array, most: int) -> int:
    """The length of the rest of a word after a vowel, counted as in `_length_behind`."""
    length, is_e_silent = 0, True
    while length <= most:
        entry, at = _next_entry(data, at, stop, table)
        if entry & (SEPARATOR | SYMBOL | SUFFIX):
            break
        if not (is_e_silent and entry & IS_E):
            length, is_e_silent = length + 1, entry & DROPS_E != 0
    return length


@kernel
def _initials_behind(points: Array, first: int, end: int) -> int:
    """The number of points since the last gap or `first`, up to `_LETTERS_AROUND_DOT`."""
    start = end
    while start > max(first, end - _LETTERS_AROUND_DOT) and points[start - 1] != GAP:
        start -= 1
    return end - start


@kernel
def _initials_ahead(data: Array, at: int, stop: int, table: Array) -> int:
    """The length of the word at `at` if it has only letters, and few enough. Otherwise 0."""
    for letters in range(_LETTERS_AROUND_DOT):
        entry, at = _next_entry(data, at, stop, table)
        if not entry & LETTER:
            return letters if entry & (SEPARATOR | SYMBOL) else 0
    return 0


@kernel
def _is_spaced_initial(data: Array, at: int, stop: int, table: Array) -> bool:
    """Whether a space, a letter and a dot follow, which do not start another abbreviation."""
    if at == stop or data[at] != _SPACE:
        return False
    initial, at = _next_entry(data, at + 1, stop, table)
    dot, at = _next_entry(data, at, stop, table)
    return bool(initial & LETTER and dot & DOT) and _initials_ahead(data, at, stop, table) == 0
