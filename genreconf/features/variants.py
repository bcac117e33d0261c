"""Characters that people type in place of one another, each with the one that stands for it."""

import unicodedata
from typing import Final

_Pairs = tuple[tuple[str, str], ...]


def _pairs(variants: str, usual: str) -> _Pairs:
    return tuple(zip(variants, usual, strict=True))


def _dropped(first: int, last: int) -> _Pairs:
    marks = map(chr, range(first, last + 1))
    return tuple((mark, "") for mark in marks if unicodedata.category(mark) == "Mn")


def _without_accents(first: int, last: int) -> _Pairs:
    letters = (letter for letter in map(chr, range(first, last + 1)) if letter.islower())
    bases = {letter: unicodedata.normalize("NFD", letter)[0].casefold() for letter in letters}
    plain = dict(_STROKED + UMLAUTS)
    accented = {letter: base for letter, base in bases.items() if base != letter}
    return tuple((letter, plain.get(base, base)) for letter, base in accented.items())


SAME_LETTER: Final = (
    ("\u200b", ""),  # The zero-width space.
    ("\u0640", ""),  # Tatweel, which stretches an Arabic word.
    *_pairs("\u064a\u0649\u0643", "\u06cc\u06cc\u06a9"),  # Arabic and Persian yeh and kaf.
    *_pairs("".join(map(chr, [*range(0x660, 0x66A), *range(0x6F0, 0x6FA)])), "0123456789" * 2),
    *_dropped(0x64B, 0x670),  # Arabic vowel marks.
    *_dropped(0x591, 0x5C7),  # Hebrew points.
)
"""Variants that never change which word is meant."""

UMLAUTS: Final = _pairs("äöüæøœ", "aouaoo")
"""Letters that are also typed as a vowel and an e, each with that vowel."""

_STROKED: Final = _pairs("đðħłı", "ddhli")

ACCENTS: Final = (
    *_STROKED,
    *(pair for pair in _without_accents(0xC0, 0x24F) if pair not in UMLAUTS),  # Latin.
    *_without_accents(0x1E00, 0x1EFF),  # More Latin, such as Vietnamese.
    *_without_accents(0x3AC, 0x3CE),  # Greek.
    *_dropped(0x300, 0x36F),  # Accents that did not compose.
    ("\u0451", "\u0435"),  # Russian yo.
    *_pairs("\u0622\u0623\u0625\u0671", "\u0627" * 4),  # Alef with a mark.
    *_pairs("\u0629\u06c0\u0624\u0626", "\u0647\u0647\u0648\u06cc"),  # Heh, waw and yeh with one.
)
"""Marks that are often left out, although they may tell words apart."""
