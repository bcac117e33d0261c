"""Compare texts by their outlines: their letters, without spaces, digits and serial numbers."""

from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array, utf8_buffers
from genreconf.features.fields import Fields
from genreconf.features.folding import GAP, SPACELESS
from genreconf.features.keys import EMPTY, extend
from genreconf.kernels import helper, kernel
from genreconf.records import Record

END_LETTERS: Final = 128  # Of a long text, the outline keeps this many letters from each end.
NEIGHBOURS: Final = 16  # In sorted order, an outline is compared with this many before it.

# How two outlines resemble each other. Any other value is the key of an addition at the end.
MISTYPED: Final = np.uint64(0)  # By one edit, or by several that are scattered.
PATCHED: Final = np.uint64(1)  # By a few edits in one place, which often make another word.

_LISTED_NEIGHBOURS: Final = 2  # On each side. A list has only a small share of all outlines.
_NEAR_START: Final = 3  # Beyond the next one, an outline must share its first third.
_PATCH_LETTERS: Final = 3
_MOST_EDITS: Final = 24
_ZERO: Final = ord("0")
_SPACELESS_LETTERS: Final = 3  # A Chinese character says about as much as this many do.


def outlines_of(fields: Fields) -> tuple[pa.Array, Array]:
    """Each record's outline, over all its text fields, and its length before it was shortened."""
    parts = []
    for name in Record(fields.batch).texts:
        letters, starts = _letters(*fields.field(name).normalised)
        buffers = [None, pa.py_buffer(starts), pa.py_buffer(letters)]
        parts.append(pa.Array.from_buffers(pa.large_binary(), len(starts) - 1, buffers))
    nothing = pa.scalar(b"", pa.large_binary())
    joined = pc.binary_join_element_wise(*parts, nothing)
    shortened = pc.binary_replace_slice(joined, END_LETTERS, -END_LETTERS, b"")
    return shortened, np.asarray(pc.binary_length(joined))


def similar_pairs(outlines: pa.Array, lengths: Array, kinds: Array) -> tuple[Array, Array, Array]:
    """The similar pairs among neighbouring rows of equal `kinds`. Sort by kind and outline first.

    Returns the two row numbers of each pair, and its resemblance: `MISTYPED`, `PATCHED` or, if the
    second outline is the first with more letters at its end, a key of those letters.
    """
    pairs = _similar_pairs(*utf8_buffers(outlines), lengths, kinds)
    return pairs[:, 0].astype(np.int64), pairs[:, 1].astype(np.int64), pairs[:, 2]


def pairs_with_sorted(
    outlines: pa.Array,
    lengths: Array,
    listed: pa.Array,
    listed_lengths: Array,
    spans: tuple[Array, Array],
) -> tuple[Array, Array, Array]:
    """Compare each outline with those that it would lie next to in a span of a sorted list.

    Returns each similar pair's row, its row in the list, and its resemblance.
    """
    rows, others = (*utf8_buffers(outlines), lengths), (*utf8_buffers(listed), listed_lengths)
    pairs = _pairs_with_sorted(rows, others, *spans)
    return pairs[:, 0].astype(np.int64), pairs[:, 1].astype(np.int64), pairs[:, 2]


@kernel
def _letters(points: Array, starts: Array) -> tuple[Array, Array]:
    """A byte for each letter. A word with several digits is a serial number from its first one."""
    letters = np.empty(_SPACELESS_LETTERS * len(points), np.uint8)
    ends, end = np.zeros(len(starts), np.int64), 0
    for row in range(len(starts) - 1):
        digits = first_digit = 0
        for point in points[starts[row] : starts[row + 1]]:
            if point == GAP:
                end, digits = first_digit if digits > 1 else end, 0
            elif _ZERO <= point <= _ZERO + 9:
                first_digit, digits = first_digit if digits else end, digits + 1
            elif point < 128:
                letters[end], end = point, end + 1
            else:
                for place in range(_SPACELESS_LETTERS if point & SPACELESS else 1):
                    letters[end], end = 128 + point % (127 - place), end + 1
        ends[row + 1] = end
    return letters[:end], ends


@kernel
def _similar_pairs(letters: Array, starts: Array, lengths: Array, kinds: Array) -> Array:
    pairs, count = np.empty((len(kinds) + NEIGHBOURS, 3), np.uint64), 0
    reach = np.empty(4 * END_LETTERS, np.int64)
    for row in range(len(kinds)):
        if count + NEIGHBOURS > len(pairs):
            pairs = np.concatenate((pairs, pairs))
        outline = letters[starts[row] : starts[row + 1]]
        for other in range(row - 1, max(row - NEIGHBOURS, 0) - 1, -1):
            if kinds[other] != kinds[row]:
                break
            earlier = letters[starts[other] : starts[other + 1]]
            is_similar, resemblance, edits = _compare(
                earlier, outline, lengths[other], lengths[row], reach
            )
            if is_similar:
                pairs[count, 0], pairs[count, 1], pairs[count, 2] = other, row, resemblance
                count += 1
            if edits == 0:
                break  # An equal outline has met the earlier ones already.
    return pairs[:count]


@kernel
def _pairs_with_sorted(
    rows: tuple[Array, Array, Array], listed: tuple[Array, Array, Array], firsts: Array, ends: Array
) -> Array:
    (letters, starts, lengths), (listed_letters, listed_starts, listed_lengths) = rows, listed
    pairs, count = np.empty((2 * _LISTED_NEIGHBOURS * len(lengths), 3), np.uint64), 0
    reach = np.empty(4 * END_LETTERS, np.int64)
    for row in range(len(lengths)):
        outline, low, high = letters[starts[row] : starts[row + 1]], firsts[row], ends[row]
        while low < high:
            middle = (low + high) // 2
            if _is_before(
                listed_letters[listed_starts[middle] : listed_starts[middle + 1]], outline
            ):
                low = middle + 1
            else:
                high = middle
        first, end = low - _LISTED_NEIGHBOURS, low + _LISTED_NEIGHBOURS
        for other in range(max(first, firsts[row]), min(end, ends[row])):
            earlier, later = (
                listed_letters[listed_starts[other] : listed_starts[other + 1]],
                outline,
            )
            if other >= low:
                earlier, later = later, earlier
            is_next = low - 1 <= other <= low
            if not is_next and _NEAR_START * _match(earlier, later, 0, 0) < len(earlier):
                continue
            is_similar, resemblance, _ = _compare(
                earlier, later, listed_lengths[other], lengths[row], reach
            )
            if is_similar:
                pairs[count, 0], pairs[count, 1], pairs[count, 2] = row, other, resemblance
                count += 1
    return pairs[:count]


@helper
def _is_before(first: Array, second: Array) -> bool:
    shared = _match(first, second, 0, 0)
    return shared < len(second) and (shared == len(first) or first[shared] < second[shared])


@helper
def _compare(
    earlier: Array, later: Array, length: int, other_length: int, reach: Array
) -> tuple[bool, np.uint64, int]:
    """Whether two outlines in sorted order are similar, their resemblance, and their edits."""
    shared = _match(earlier, later, 0, 0)
    longer = max(len(earlier), len(later))
    typos = _most_typos(earlier, later, shared)
    most, edits = min(max(typos, _PATCH_LETTERS), (longer + 1) // 4), _MOST_EDITS + 1
    if 4 * abs(length - other_length) <= max(length, other_length) + 1:
        edits = _edit_distance(earlier, later, most, reach)
    if edits <= min(typos, most):
        return True, MISTYPED, edits
    if shared == len(earlier) < len(later):
        addition = EMPTY
        for letter in later[shared:]:
            addition = extend(addition, letter)
        return True, addition, edits
    return edits <= most, PATCHED, edits


@helper
def _most_typos(first: Array, second: Array, shared_start: int) -> int:
    """One, and one for every three letters from the first difference to the last."""
    shorter, longer = min(len(first), len(second)), max(len(first), len(second))
    shared = shared_start
    while (
        shared < shorter and first[shared_start - shared - 1] == second[shared_start - shared - 1]
    ):
        shared += 1
    return min(1 + (longer - shared) // 3, _MOST_EDITS)


@helper
def _match(first: Array, second: Array, at: int, shift: int) -> int:
    """The first place from `at` where `first` differs from `second`, read `shift` further on."""
    while at < len(first) and at + shift < len(second) and first[at] == second[at + shift]:
        at += 1
    return at


@helper
def _edit_distance(first: Array, second: Array, most: int, reach: Array) -> int:
    """The edit distance, or `most` + 1 if it is greater, by Ukkonen's diagonal method.

    An edit changes, adds or drops a letter, or swaps two neighbours.
    `reach[middle + shift]` is how far into `first` the edits so far can get, while they are `shift`
    letters further into `second`.
    """
    goal, middle, unreached = len(second) - len(first), most + 1, -4 * END_LETTERS
    if abs(goal) > most:
        return most + 1
    for diagonal in range(2 * middle + 1):
        reach[diagonal] = -1 if diagonal == middle else unreached
    for edits in range(most + 1):
        lowest = max(-edits, -len(first), goal - (most - edits))
        below = reach[middle + lowest - 1]
        for shift in range(lowest, min(edits, len(second), goal + most - edits) + 1):
            before, end = reach[middle + shift], min(len(first), len(second) - shift)
            is_swap = 0 <= before < end - 1 and (
                first[before] == second[before + shift + 1]
                and first[before + 1] == second[before + shift]
            )
            at = min(max(below, before + 1 + is_swap, reach[middle + shift + 1] + 1), end)
            below = before
            reach[middle + shift] = _match(first, second, at, shift)
        if reach[middle + goal] == len(first):
            return edits
    return most + 1
