"""Normalise text in any script and mark where its words end.

A *normalised* text is its folded code points, with one `GAP` after each word. Most code points
fold in isolation, through a table that is filled on demand. The contextual ones (combining
marks, ligatures, ß) send their word through Python's full Unicode normalisation first.
"""

import sys
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Final, NamedTuple

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array, places_of, utf8_buffers
from genreconf.features.folding import (
    CONTEXTUAL,
    DOT,
    DROPS_E,
    DROPS_SEPARATOR,
    FILLED,
    INVISIBLE,
    IS_E,
    LETTER,
    POINT_SHIFT,
    SEPARATOR,
    SPACELESS,
    SUFFIX,
    SYMBOL,
    UMLAUT,
    decode,
    fold_points,
)
from genreconf.features.folding import GAP as GAP  # Readers of `Normalised` need it.
from genreconf.features.repairs import repair
from genreconf.features.spans import Utf8, rewritten
from genreconf.features.variants import ACCENTS, SAME_LETTER, UMLAUTS
from genreconf.kernels import kernel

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
        umlauts: Pairs of a letter and the vowel that stands for it, with an e after that vowel.
        short_word: A word of up to this many letters, not counting such an e, keeps the e.
            Among short words it is often all that tells two apart, as in toe and to.
        joins_initials: Whether the dots inside an abbreviation are dropped, so that I.T. is IT.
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
    umlauts: tuple[tuple[str, str], ...] = ()
    short_word: int = 0
    joins_initials: bool = False

    def fold(self, text: str) -> str:
        """A text in its canonical form: NFKC, case-folded, and with the replacements made."""
        folded = unicodedata.normalize("NFKC", text).casefold()
        # Case folding turns İ into an i with a second dot.
        folded = unicodedata.normalize("NFKC", folded.replace("i\u0307", "i"))
        return folded.translate(self._translation)

    @cached_property
    def _translation(self) -> dict[int, str]:
        return {ord(character): new for character, new in self.replacements}


CURRENT = Spelling(
    (*SAME_LETTER, *ACCENTS),
    silent_e_after="aou",
    repairs=True,
    umlauts=UMLAUTS,
    short_word=4,
    joins_initials=True,
)
"""The spelling of new models."""


def normalise(texts: pa.Array, spelling: Spelling = CURRENT) -> Normalised:
    """Fold and split a column of strings. A null is an empty text."""
    utf8 = Utf8(*utf8_buffers(repair(texts) if spelling.repairs else texts))
    if len(positions := _contextual_positions(utf8.data, spelling)):
        utf8 = _fold_words(utf8, _spans_around(*utf8, positions), spelling)
    return Normalised(*fold_points(*utf8, _table(spelling), spelling.short_word))


@cache
def _table(spelling: Spelling) -> Array:
    """The table that `folding.py` reads, by code point. An entry is 0 until it is needed."""
    table = np.zeros(sys.maxunicode + 1, np.int64)
    table[:0x80] = [_entry(chr(point), spelling) for point in range(0x80)]
    return table


def _contextual_positions(data: Array, spelling: Spelling) -> Array:
    """Enter any new code points in the table, and list where the contextual ones start."""
    table = _table(spelling)
    positions, points = _contextual_or_new(data, places_of(data, 0xC0, 0xFF), table)
    _fill_entries(set(points[table[points] == 0].tolist()), spelling)
    return positions[table[points] & CONTEXTUAL != 0]


def _fold_words(texts: Utf8, spans: Array, spelling: Spelling) -> Utf8:
    """The texts with some spans folded. Any new code points are entered in the table."""
    folded: list[str] = []

    def fold(word: str) -> str:
        folded.append(spelling.fold(word))
        return folded[-1]

    texts = rewritten(texts, spans, fold)
    _fill_entries(map(ord, set("".join(folded))), spelling)
    return texts


def _fill_entries(points: Iterable[int], spelling: Spelling) -> None:
    table = _table(spelling)
    for point in points:
        if not table[point]:
            table[point] = _entry(chr(point), spelling)


def _entry(character: str, spelling: Spelling) -> int:
    folded, category = spelling.fold(character), unicodedata.category(character)
    name = unicodedata.name(character, "")
    if (category == "Cf" and character != "\u200b") or name.startswith("VARIATION SELECTOR"):
        return FILLED | INVISIBLE
    entry = FILLED
    if len(folded) != 1 or category[0] == "M" or "HANGUL J" in name:
        entry, folded = entry | CONTEXTUAL, character
    elif folded != character:
        is_mark = unicodedata.category(folded)[0] == "M" or folded in spelling.suffixes
        return _entry(folded, spelling) | (CONTEXTUAL if is_mark or "HANGUL" in name else 0)
    if category[0] in "LMN":
        spaceless = SPACELESS if name.startswith(spelling.spaceless_scripts) else 0
        entry |= LETTER if category[0] == "L" and not spaceless else 0
        if vowel := dict(spelling.umlauts).get(folded):
            entry, folded = entry | UMLAUT, vowel
        entry |= IS_E if folded == "e" else DROPS_E if folded in spelling.silent_e_after else 0
        return entry | (spaceless | ord(folded)) << POINT_SHIFT
    if folded in spelling.suffixes:
        return entry | SUFFIX | ord(folded) << POINT_SHIFT
    if folded in spelling.symbols or (category in ("Sc", "So") and folded != "\ufffd"):
        return entry | SYMBOL | ord(folded) << POINT_SHIFT
    entry |= DOT if folded == "." and spelling.joins_initials else 0
    return entry | SEPARATOR | DROPS_SEPARATOR


@kernel
def _contextual_or_new(data: Array, positions: Array, table: Array) -> tuple[Array, Array]:
    """The `positions` whose code point is contextual or not in the table, and those code points."""
    points, count = np.empty(len(positions), np.int32), 0
    for position in positions:
        point = decode(data, position)[0]
        if table[point] & (FILLED | CONTEXTUAL) != FILLED:
            positions[count], points[count] = position, point
            count += 1
    return positions[:count], points[:count]


@kernel
def _spans_around(data: Array, offsets: Array, positions: Array) -> Array:
    """The spans between white space that contain the positions. Folding never crosses them."""
    spans, span_count, row, end = np.empty((len(positions), 2), np.int64), 0, 0, 0
    for position in positions:
        if position >= end:
            while offsets[row + 1] <= position:
                row += 1
            start = end = position
            while start > offsets[row] and data[start - 1] > _SPACE:
                start -= 1
            while end < offsets[row + 1] and data[end] > _SPACE:
                end += 1
            spans[span_count, 0], spans[span_count, 1] = start, end
            span_count += 1
    return spans[:span_count]
