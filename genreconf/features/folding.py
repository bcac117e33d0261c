"""The loop that turns UTF-8 bytes into case-folded code points, with one `GAP` after each word.

It reads a table with an entry for each code point, which `spelling.py` fills. An entry holds the
flags below and the folded code point. In names here, a `point` is a Unicode code point.
"""

from typing import Any, Final

import numpy as np

from genreconf.arrays import Array
from genreconf.kernels import helper, kernel

GAP: Final = 0
SPACELESS: Final = 1 << 21  # Set on the code points of scripts that put no spaces between words.

# A table entry has these flags in its lowest byte.
SEPARATOR: Final = 1
IS_E: Final = 1 << 1
DOT: Final = 1 << 2  # A separator that may stand inside an abbreviation.
SYMBOL: Final = 1 << 3  # A word by itself: & % € and emoji.
SUFFIX: Final = 1 << 4  # Part of the word that it follows, as in C++ and C#.
INVISIBLE: Final = 1 << 5  # Soft hyphens, joiners and variation selectors.
UMLAUT: Final = 1 << 6  # Stands for its folded code point and an e, as ä does for ae.
# The first three are active only if the previous code point has the same flag in its second byte.
DROPS_SEPARATOR: Final = SEPARATOR << 8
DROPS_E: Final = IS_E << 8
LETTER: Final = DOT << 8  # A letter of a script that puts spaces between words.
_ALWAYS: Final = SYMBOL | SUFFIX | INVISIBLE | UMLAUT
# Two more flags are for `spelling.py`, and then comes the folded code point.
CONTEXTUAL: Final = 1 << 16  # Folds with its neighbours, or not to exactly one code point.
FILLED: Final = 1 << 17  # The entry has been filled.
POINT_SHIFT: Final = 32

_E: Final = ord("e")
_SPACE: Final = ord(" ")
_LETTERS_AROUND_DOT: Final = 3  # The most on both sides together, as in B.Sc. and Ph.D.


@kernel
def decode(data: Array, position: int) -> tuple[int, int]:
    """The code point that starts with the non-ASCII byte at `position`, and its length in bytes."""
    last = len(data) - 1
    lead, second = int(data[np.uint64(position)]), data[np.uint64(min(position + 1, last))] & 0x3F
    if lead < 0xE0:
        return (lead & 0x1F) << 6 | second, 2
    point = (lead & 0x0F) << 12 | second << 6 | data[np.uint64(min(position + 2, last))] & 0x3F
    if lead < 0xF0:
        return point, 3
    return min(point << 6 | data[np.uint64(min(position + 3, last))] & 0x3F, 0x10FFFF), 4


def fold_points(data: Array, offsets: Array, table: Array, short_word: int) -> tuple[Array, Array]:
    """Fold all texts, and return their code points and the offset of each text among them.

    Text i is `data[offsets[i]:offsets[i + 1]]`. A word of up to `short_word` letters keeps the e
    that an umlaut stands for.
    """
    return _fold_points(data, offsets, table, _byte_table(table), short_word)


@kernel
def _fold_points(
    data: Array, offsets: Array, table: Array, byte_table: Array, short_word: int
) -> tuple[Array, Array]:
    """`end` is the number of code points written so far."""
    points = np.empty(2 * len(data) + len(offsets), np.int32)
    starts = np.zeros(len(offsets), np.int64)
    end = 0
    # Where in `points` the latest dot was dropped, and whether a space followed it.
    dropped_dot, was_spaced = -1, False
    for row in range(len(offsets) - 1):
        active_flags = _ALWAYS | SEPARATOR  # The flags that apply to the next point.
        position, stop = offsets[row], offsets[row + 1]
        while position < stop:
            # Most bytes need only this step. Unsigned indices spare Numba a check of the sign.
            byte = np.uint64(data[np.uint64(position)])
            flags = byte_table[byte] & active_flags
            if flags <= SEPARATOR:
                # Letters and separators share one path: a branch here is mispredicted every word.
                points[np.uint64(end)] = byte_table[byte + np.uint64(0x100)]
                position = position + 1
                end = end + 1 - flags
                active_flags = byte_table[byte + np.uint64(0x200)]
                continue
            point, length = decode(data, position) if byte >= 0x80 else (np.int64(byte), 1)
            position += length
            entry = table[np.uint64(point)]
            flags, is_in_word = entry & active_flags, not active_flags & SEPARATOR
            if flags <= SEPARATOR:
                points[np.uint64(end)] = entry >> POINT_SHIFT
                end, active_flags = end + 1 - flags, _active_flags_after(entry)
            elif flags & (UMLAUT | IS_E):
                if flags & UMLAUT:
                    points[end] = entry >> POINT_SHIFT
                    end += 1
                room = short_word - _length_behind(points, starts[row], end, table, short_word)
                points[end] = _E
                end += room >= 0 and _length_ahead(data, position, stop, table, room) <= room
                active_flags = _ALWAYS | IS_E | DOT
            elif flags & DOT:
                letters = _initials_behind(points, max(starts[row], dropped_dot), end)
                room = _LETTERS_AROUND_DOT - letters
                may_be_spaced = letters == 1 and (was_spaced or dropped_dot != end - 1)
                if room > 0 and 0 < _initials_ahead(data, position, stop, table) <= room:
                    dropped_dot, was_spaced, active_flags = end, False, _ALWAYS
                elif may_be_spaced and _is_spaced_initial(data, position, stop, table):
                    dropped_dot = end
                    was_spaced = True
                    active_flags = _ALWAYS
                    position = position + 1
                else:
                    points[end] = GAP
                    end, active_flags = end + 1, _ALWAYS | SEPARATOR
            elif flags & SYMBOL:
                points[end] = GAP
                end += is_in_word
                points[end], points[end + 1] = entry >> POINT_SHIFT, GAP
                end, active_flags = end + 2, _ALWAYS | SEPARATOR
            elif flags & SUFFIX and is_in_word:
                points[end] = entry >> POINT_SHIFT
                end, active_flags = end + 1, _ALWAYS
                if position < stop and data[position] != point:
                    points[end] = GAP
                    end, active_flags = end + 1, _ALWAYS | SEPARATOR
        points[np.uint64(end)] = GAP
        end += not active_flags & SEPARATOR
        starts[row + 1] = end
    return points[:end], starts


@helper
def _active_flags_after(entry: Any) -> Any:
    return _ALWAYS | entry >> 8 & 0xFF


def _byte_table(table: Array) -> Array:
    """The entries of all bytes, then their folded points, and then the flags that apply next.

    Looking these up is quicker than taking an entry apart. A byte above ASCII has to be decoded,
    so it gets flags that always apply.
    """
    by_byte, entries = np.full((3, 0x100), _ALWAYS, np.int64), table[:0x80]
    by_byte[:, :0x80] = entries, entries >> POINT_SHIFT, _active_flags_after(entries)
    return by_byte.ravel()


@helper
def _next_entry(data: Array, position: int, stop: int, table: Array) -> tuple[int, int]:
    """The table entry of the next visible code point and its end, or `SEPARATOR` at `stop`."""
    while position < stop:
        point, length = int(data[np.uint64(position)]), 1
        if point >= 0x80:
            point, length = decode(data, position)
        position += length
        if not table[np.uint64(point)] & INVISIBLE:
            return table[np.uint64(point)], position
    return SEPARATOR, position


@helper
def _length_behind(points: Array, first: int, end: int, table: Array, limit: int) -> int:
    """The length of the word so far, without any silent e. Counting stops above `limit`."""
    length = run_of_e = 0
    while end > first and points[end - 1] != GAP and length <= limit:
        end -= 1
        if points[end] == _E:
            run_of_e += 1
        else:
            is_vowel = points[end] < 0x80 and table[points[end]] & DROPS_E
            length, run_of_e = length + 1 + (0 if is_vowel else run_of_e), 0
    return length + run_of_e


@helper
def _length_ahead(data: Array, position: int, stop: int, table: Array, limit: int) -> int:
    """The length of the rest of a word after a vowel, counted as in `_length_behind`."""
    length, is_e_silent = 0, True
    while length <= limit:
        entry, position = _next_entry(data, position, stop, table)
        if entry & (SEPARATOR | SYMBOL | SUFFIX):
            break
        if not (is_e_silent and entry & IS_E):
            length, is_e_silent = length + 1, entry & DROPS_E != 0
    return length


@helper
def _initials_behind(points: Array, first: int, end: int) -> int:
    """The number of points since the last gap or `first`, up to `_LETTERS_AROUND_DOT`."""
    start = end
    while start > max(first, end - _LETTERS_AROUND_DOT) and points[start - 1] != GAP:
        start -= 1
    return end - start


@helper
def _initials_ahead(data: Array, position: int, stop: int, table: Array) -> int:
    """The length of the word at `position` if it is short and all letters, or else 0."""
    for letters in range(_LETTERS_AROUND_DOT):
        entry, position = _next_entry(data, position, stop, table)
        if not entry & LETTER:
            return letters if entry & (SEPARATOR | SYMBOL) else 0
    return 0


@helper
def _is_spaced_initial(data: Array, position: int, stop: int, table: Array) -> bool:
    """Whether a space, a letter and a dot follow, which do not start another abbreviation."""
    if position == stop or data[position] != _SPACE:
        return False
    initial, position = _next_entry(data, position + 1, stop, table)
    dot, position = _next_entry(data, position, stop, table)
    is_initial = bool(initial & LETTER and dot & DOT)
    return is_initial and _initials_ahead(data, position, stop, table) == 0
