"""Normalise text in any script and mark where its words end.

A text is *spelled* as its folded code points, with one `GAP` after each word. Most code points
fold on their own, through a table that is filled as they are met. The few that do not (combining
marks, ligatures, ß) send their word through Python's full Unicode normalisation first.
"""

import sys
import unicodedata
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array, utf8_buffers
from genreconf.kernels import kernel

GAP = 0
SPACELESS = 1 << 21  # Set on the code points of scripts that put no spaces between words.

# A table entry is the folded code point, then these flags. Zero means "not met yet".
_POINT = (1 << 22) - 1
_LETTER = 1 << 22  # Part of a word.
_SYMBOL = 1 << 23  # A word by itself: & % € and emoji.
_SUFFIX = 1 << 24  # Part of the word that it follows, as in C++ and C#.
_INVISIBLE = 1 << 25  # Soft hyphens, joiners and variation selectors.
_CONTEXTUAL = 1 << 26  # Its folded form depends on its neighbours, or is several code points.
_MET = 1 << 27

_SPACE = ord(" ")
_SPACELESS_SCRIPTS = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANM")


class Normalised(NamedTuple):
    """Text i is `points[starts[i]:starts[i + 1]]`."""

    points: Array
    starts: Array


def normalise(texts: pa.Array) -> Normalised:
    """Fold and split a column of strings. A null is an empty text."""
    data, offsets = utf8_buffers(texts)
    if len(places := _contextual_places(data)):
        data, offsets = _fold_words(data, offsets, _spans_around(data, offsets, places))
        _contextual_places(data)
    return Normalised(*_spell(data, offsets, _TABLE))


def _contextual_places(data: Array) -> Array:
    """Enter any new code points in the table, and list where the contextual ones start."""
    places, points = _unusual(data, np.flatnonzero(data >= 0xC0), _TABLE)
    for point in set(points[_TABLE[points] == 0].tolist()):
        _TABLE[point] = _entry(chr(point))
    return places[_TABLE[points] & _CONTEXTUAL != 0]


def _fold_words(data: Array, offsets: Array, spans: Array) -> tuple[Array, Array]:
    """The texts with some spans folded, each distinct one once. `spans` are starts and ends."""
    cuts = np.concatenate([offsets, spans.ravel()])
    order = np.argsort(cuts, kind="stable")
    cuts, is_offset = cuts[order], order < len(offsets)
    pieces = pa.LargeStringArray.from_buffers(len(cuts) - 1, pa.py_buffer(cuts), pa.py_buffer(data))
    chosen = np.zeros(len(pieces), bool)
    chosen[np.searchsorted(cuts, spans[:, 0], side="right") - 1] = True
    words = pieces.filter(chosen).dictionary_encode()
    folded = pa.array(map(_fold, words.dictionary.to_pylist()), pieces.type).take(words.indices)
    data, cuts = utf8_buffers(pc.replace_with_mask(pieces, pa.array(chosen), folded))
    return data, cuts[is_offset]


def _fold(text: str) -> str:
    folded = unicodedata.normalize("NFKC", text).casefold()
    # Case folding turns İ into an i with a second dot.
    return unicodedata.normalize("NFKC", folded.replace("i\u0307", "i"))


def _entry(character: str) -> int:
    folded, category = _fold(character), unicodedata.category(character)
    name = unicodedata.name(character, "")
    if (category == "Cf" and character != "\u200b") or name.startswith("VARIATION SELECTOR"):
        return _MET | _INVISIBLE
    entry = _MET
    if len(folded) > 1 or category[0] == "M" or "HANGUL J" in name:
        entry, folded = entry | _CONTEXTUAL, character
    elif folded != character:
        combines = unicodedata.category(folded)[0] == "M" or "HANGUL" in name or folded in "+#"
        return _entry(folded) | (_CONTEXTUAL if combines else 0)
    if category[0] in "LMN":
        spaceless = SPACELESS if name.startswith(_SPACELESS_SCRIPTS) else 0
        return entry | _LETTER | spaceless | ord(folded)
    if folded in "+#":
        return entry | _SUFFIX | ord(folded)
    if folded in "&%" or (category in ("Sc", "So") and folded != "\ufffd"):
        return entry | _SYMBOL | ord(folded)
    return entry


_TABLE = np.zeros(sys.maxunicode + 1, np.int32)
_TABLE[:0x80] = [_entry(chr(point)) for point in range(0x80)]


@kernel
def _decode(data: Array, at: int) -> tuple[int, int]:
    """The code point that starts with the non-ASCII byte at `at`, and its length in bytes."""
    lead = int(data[at])
    length = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    point = lead & (0x7F >> length)
    for following in range(at + 1, min(at + length, len(data))):
        point = point << 6 | (data[following] & 0x3F)
    return min(point, 0x10FFFF), length


@kernel
def _unusual(data: Array, places: Array, table: Array) -> tuple[Array, Array]:
    """Those of `places` whose code point is contextual or not met yet, and those points."""
    points, found = np.empty(len(places), np.int32), 0
    for at in places:
        point = _decode(data, at)[0]
        if table[point] & (_MET | _CONTEXTUAL) != _MET:
            places[found], points[found] = at, point
            found += 1
    return places[:found], points[:found]


@kernel
def _spans_around(data: Array, offsets: Array, places: Array) -> Array:
    """The stretches between white space that hold the places. Folding never reaches past them."""
    spans, found, row, end = np.empty((len(places), 2), np.int64), 0, 0, 0
    for at in places:
        if at >= end:
            while offsets[row + 1] <= at:
                row += 1
            start = end = at
            while start > offsets[row] and data[start - 1] > _SPACE:
                start -= 1
            while end < offsets[row + 1] and data[end] > _SPACE:
                end += 1
            spans[found], found = (start, end), found + 1
    return spans[:found]


@kernel
def _spell(data: Array, offsets: Array, table: Array) -> tuple[Array, Array]:
    points = np.empty(2 * len(data) + len(offsets), np.int32)
    starts = np.zeros(len(offsets), np.int64)
    end = 0
    for row in range(len(offsets) - 1):
        in_word = 0
        at, stop = offsets[row], offsets[row + 1]
        while at < stop:
            # Unsigned indices spare Numba its check for negative ones.
            point, length = int(data[np.uint64(at)]), 1
            if point >= 0x80:
                point, length = _decode(data, at)
            at += length
            entry = table[np.uint64(point)]
            if entry & (_SYMBOL | _SUFFIX | _INVISIBLE) == 0:
                # Letters and separators share one path: a branch here is mispredicted every word.
                is_letter = int(entry & _LETTER != 0)
                points[np.uint64(end)] = entry & _POINT
                end += is_letter | in_word
                in_word = is_letter
            elif entry & _SYMBOL:
                points[end] = GAP
                end += in_word
                points[end], points[end + 1] = entry & _POINT, GAP
                end, in_word = end + 2, 0
            elif entry & _SUFFIX and in_word:
                points[end] = entry & _POINT
                end += 1
                if at < stop and data[at] != point:
                    points[end] = GAP
                    end, in_word = end + 1, 0
        points[end] = GAP
        end += in_word
        starts[row + 1] = end
    return points[:end], starts
