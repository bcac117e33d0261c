"""Normalise text in any script and mark where its words end.

A *normalised* text is its folded code points, with one `GAP` after each word. Most code points
fold on their own, through a table that is filled as they are met. The few that do not (combining
marks, ligatures, ß) send their word through Python's full Unicode normalisation first.
"""

import sys
import unicodedata
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Final, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array, utf8_buffers
from genreconf.features.repairs import repair
from genreconf.features.variants import ACCENTS, SAME_LETTER
from genreconf.kernels import kernel

GAP: Final = 0
SPACELESS: Final = 1 << 21  # Set on the code points of scripts that put no spaces between words.

# A table entry is the folded code point, then these flags. Zero means "not met yet".
_POINT: Final = (1 << 22) - 1
_LETTER: Final = 1 << 22  # Part of a word.
_SYMBOL: Final = 1 << 23  # A word by itself: & % € and emoji.
_SUFFIX: Final = 1 << 24  # Part of the word that it follows, as in C++ and C#.
_INVISIBLE: Final = 1 << 25  # Soft hyphens, joiners and variation selectors.
_CONTEXTUAL: Final = 1 << 26  # It folds with its neighbours, or to more or less than one point.
_MET: Final = 1 << 27
_IS_E: Final = 1 << 28
_SILENCES_E: Final = _IS_E << 1

_SPACE: Final = ord(" ")


class Normalised(NamedTuple):
    """Text i is `points[starts[i]:starts[i + 1]]`."""

    points: Array
    starts: Array


@dataclass(frozen=True)
class Spelling:
    """What a model takes to be the same text. Each model stores its own.

    Attributes:
        replacements: Pairs of a character and what stands for it, after case folding.
        symbols: Marks that are words by themselves, as currency signs and emoji are.
        suffixes: Marks that are part of the word that they follow, as in C++ and C#.
        spaceless_scripts: The first letters of the Unicode names of scripts without spaces.
        silent_e_after: Letters after which an e is dropped, so that ä, ae and a are all alike.
        repairs: Whether HTML tags, entities and mojibake are undone first.
    """

    replacements: tuple[tuple[str, str], ...] = ()
    symbols: str = "&%"
    suffixes: str = "+#"
    spaceless_scripts: tuple[str, ...] = (
        *("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA"),
        *("THAI", "LAO", "KHMER", "MYANM"),
    )
    silent_e_after: str = ""
    repairs: bool = False

    def fold(self, text: str) -> str:
        """A text in its one form: NFKC, without case, and with the replacements made."""
        folded = unicodedata.normalize("NFKC", text).casefold()
        # Case folding turns İ into an i with a second dot.
        folded = unicodedata.normalize("NFKC", folded.replace("i\u0307", "i"))
        return folded.translate(self._translation)

    @cached_property
    def _translation(self) -> dict[int, str]:
        return {ord(character): new for character, new in self.replacements}


CURRENT = Spelling((*SAME_LETTER, *ACCENTS), silent_e_after="aou", repairs=True)
"""The spelling of new models."""


def normalise(texts: pa.Array, spelling: Spelling = CURRENT) -> Normalised:
    """Fold and split a column of strings. A null is an empty text."""
    data, offsets = utf8_buffers(repair(texts) if spelling.repairs else texts)
    if len(places := _contextual_places(data, spelling)):
        data, offsets = _fold_words(data, offsets, _spans_around(data, offsets, places), spelling)
        _contextual_places(data, spelling)
    return Normalised(*_fold_points(data, offsets, _table(spelling)))


@cache
def _table(spelling: Spelling) -> Array:
    """An entry for each code point that has been met."""
    table = np.zeros(sys.maxunicode + 1, np.int32)
    table[:0x80] = [_entry(chr(point), spelling) for point in range(0x80)]
    return table


def _contextual_places(data: Array, spelling: Spelling) -> Array:
    """Enter any new code points in the table, and list where the contextual ones start."""
    table = _table(spelling)
    places, points = _unusual(data, np.flatnonzero(data >= 0xC0), table)
    for point in set(points[table[points] == 0].tolist()):
        table[point] = _entry(chr(point), spelling)
    return places[table[points] & _CONTEXTUAL != 0]


def _fold_words(
    data: Array, offsets: Array, spans: Array, spelling: Spelling
) -> tuple[Array, Array]:
    """The texts with some spans folded, each distinct one once. `spans` are starts and ends."""
    cuts = np.concatenate([offsets, spans.ravel()])
    order = np.argsort(cuts, kind="stable")
    cuts, is_offset = cuts[order], order < len(offsets)
    pieces = pa.LargeStringArray.from_buffers(len(cuts) - 1, pa.py_buffer(cuts), pa.py_buffer(data))
    chosen = np.zeros(len(pieces), bool)
    chosen[np.searchsorted(cuts, spans[:, 0], side="right") - 1] = True
    words = pieces.filter(chosen).dictionary_encode()
    folded = pa.array(map(spelling.fold, words.dictionary.to_pylist()), pieces.type).take(
        words.indices
    )
    data, cuts = utf8_buffers(pc.replace_with_mask(pieces, pa.array(chosen), folded))
    return data, cuts[is_offset]


def _entry(character: str, spelling: Spelling) -> int:
    folded, category = spelling.fold(character), unicodedata.category(character)
    name = unicodedata.name(character, "")
    if (category == "Cf" and character != "\u200b") or name.startswith("VARIATION SELECTOR"):
        return _MET | _INVISIBLE
    entry = _MET
    if len(folded) != 1 or category[0] == "M" or "HANGUL J" in name:
        entry, folded = entry | _CONTEXTUAL, character
    elif folded != character:
        is_mark = unicodedata.category(folded)[0] == "M" or folded in spelling.suffixes
        return _entry(folded, spelling) | (_CONTEXTUAL if is_mark or "HANGUL" in name else 0)
    if category[0] in "LMN":
        spaceless = SPACELESS if name.startswith(spelling.spaceless_scripts) else 0
        entry |= _IS_E if folded == "e" else _SILENCES_E if folded in spelling.silent_e_after else 0
        return entry | _LETTER | spaceless | ord(folded)
    if folded in spelling.suffixes:
        return entry | _SUFFIX | ord(folded)
    if folded in spelling.symbols or (category in ("Sc", "So") and folded != "\ufffd"):
        return entry | _SYMBOL | ord(folded)
    return entry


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
def _fold_points(data: Array, offsets: Array, table: Array) -> tuple[Array, Array]:
    points = np.empty(2 * len(data) + len(offsets), np.int32)
    starts = np.zeros(len(offsets), np.int64)
    end = 0
    for row in range(len(offsets) - 1):
        in_word = silent = 0  # `silent` is `_IS_E` after a letter that silences an e.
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
                is_letter, dropped = int(entry & _LETTER != 0), entry & silent
                points[np.uint64(end)] = entry & _POINT
                end += (is_letter | in_word) & int(dropped == 0)
                in_word, silent = is_letter, entry >> 1 & _IS_E | dropped
            elif entry & _SYMBOL:
                points[end] = GAP
                end += in_word
                points[end], points[end + 1] = entry & _POINT, GAP
                end, in_word, silent = end + 2, 0, 0
            elif entry & _SUFFIX and in_word:
                points[end] = entry & _POINT
                end, silent = end + 1, 0
                if at < stop and data[at] != point:
                    points[end] = GAP
                    end, in_word = end + 1, 0
        points[end] = GAP
        end += in_word
        starts[row + 1] = end
    return points[:end], starts
