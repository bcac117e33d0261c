"""The loop that turns UTF-8 bytes into folded code points, with one `GAP` after each word.

It reads a table that has an entry for each code point. `spelling.py` fills that table.
"""

from typing import Final

import numpy as np

from genreconf.arrays import Array
from genreconf.kernels import kernel

GAP: Final = 0
SPACELESS: Final = 1 << 21  # Set on the code points of scripts that put no spaces between words.

# A table entry has these flags in its lowest byte.
SEPARATOR: Final = 1
IS_E: Final = 1 << 1
DOT: Final = 1 << 2  # A separator that may stand inside an abbreviation.
SYMBOL: Final = 1 << 3  # A word by itself: & % € and emoji.
SUFFIX: Final = 1 << 4  # Part of the word that it follows, as in C++ and C#.
INVISIBLE: Final = 1 << 5  # Soft hyphens, joiners and variation selectors.
UMLAUT: Final = 1 << 6  # It stands for its folded code point and an e.
# The first three apply only after a point that has the same flag in its second byte.
DROPS_SEPARATOR: Final = SEPARATOR << 8
DROPS_E: Final = IS_E << 8
LETTER: Final = DOT << 8  # Of a script that has spaces.
_ALWAYS: Final = SYMBOL | SUFFIX | INVISIBLE | UMLAUT
# Two more flags are for `spelling.py`, and then comes the folded code point.
CONTEXTUAL: Final = 1 << 16  # It folds with its neighbours, or to more or less than one point.
MET: Final = 1 << 17  # The entry has been filled.
POINT_SHIFT: Final = 32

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
    by_byte = _byte_table(table)
    end = 0
    joined, was_spaced = -1, False  # The place of the latest dropped dot, and if a space followed.
    for row in range(len(offsets) - 1):
        applying = _ALWAYS | SEPARATOR  # The flags that apply to the next point.
        at, stop = offsets[row], offsets[row + 1]
        while at < stop:
            # Most bytes need only this step. Unsigned indices spare Numba a check of the sign.
            byte = np.uint64(data[np.uint64(at)])
            flags = by_byte[byte] & applying
            if flags <= SEPARATOR:
                # Letters and separators share one path: a branch here is mispredicted every word.
                points[np.uint64(end)] = by_byte[byte + np.uint64(0x100)]
                at, end, applying = at + 1, end + 1 - flags, by_byte[byte + np.uint64(0x200)]
                continue
            point, length = decode(data, at) if byte >= 0x80 else (np.int64(byte), 1)
            at += length
            entry = table[np.uint64(point)]
            flags, is_in_word = entry & applying, not applying & SEPARATOR
            if flags <= SEPARATOR:
                points[np.uint64(end)] = entry >> POINT_SHIFT
                end, applying = end + 1 - flags, _applying_after(entry)
            elif flags & (UMLAUT | IS_E):
                if flags & UMLAUT:
                    points[end] = entry >> POINT_SHIFT
                    end += 1
                room = short_word - _length_behind(points, starts[row], end, table, short_word)
                points[end] = _E
                end += room >= 0 and _length_ahead(data, at, stop, table, room) <= room
                applying = _ALWAYS | IS_E | DOT
            elif flags & DOT:
                letters = _initials_behind(points, max(starts[row], joined), end)
                room = _LETTERS_AROUND_DOT - letters
                may_be_spaced = letters == 1 and (was_spaced or joined != end - 1)
                if room > 0 and 0 < _initials_ahead(data, at, stop, table) <= room:
                    joined, was_spaced, applying = end, False, _ALWAYS
                elif may_be_spaced and _is_spaced_initial(data, at, stop, table):
                    joined, was_spaced, applying, at = end, True, _ALWAYS, at + 1
                else:
                    points[end] = GAP
                    end, applying = end + 1, _ALWAYS | SEPARATOR
            elif flags & SYMBOL:
                points[end] = GAP
                end += is_in_word
                points[end], points[end + 1] = entry >> POINT_SHIFT, GAP
                end, applying = end + 2, _ALWAYS | SEPARATOR
            elif flags & SUFFIX and is_in_word:
                points[end] = entry >> POINT_SHIFT
                end, applying = end + 1, _ALWAYS
                if at < stop and data[at] != point:
                    points[end] = GAP
                    end, applying = end + 1, _ALWAYS | SEPARATOR
        points[np.uint64(end)] = GAP
        end += not applying & SEPARATOR
        starts[row + 1] = end
    return points[:end], starts


@kernel
def _applying_after(entry: int) -> int:
    return _ALWAYS | entry >> 8 & 0xFF


@kernel
def _byte_table(table: Array) -> Array:
    """The entries of all bytes, then their folded points, and then the flags that apply next.

    Looking these up is quicker than taking an entry apart. A byte above ASCII has to be decoded,
    so it gets flags that always apply.
    """
    by_byte = np.full(0x300, _ALWAYS, np.int64)
    for byte in range(0x80):
        by_byte[byte], by_byte[0x100 + byte] = table[byte], table[byte] >> POINT_SHIFT
        by_byte[0x200 + byte] = _applying_after(table[byte])
    return by_byte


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
