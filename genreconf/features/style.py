"""Style: how often a text uses the words that some genre nearly always uses, and its shape."""

import string
from collections.abc import Iterator
from typing import Final

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array, row_numbers, utf8_buffers
from genreconf.features.terms import Terms
from genreconf.kernels import kernel
from genreconf.tally import RowTally, look_up, numbered_slots

PROLIFIC_SHARE = 0.75  # Kim and Ross's rule.
MAX_WORDS = 1000

_CLASS_BITS: Final = np.uint64(17)  # A word's key gives up its lowest bits to a class number.
_BYTE_KINDS = (string.ascii_lowercase, string.ascii_uppercase, string.digits, " ", "\t", "\n")
_LOWER, _UPPER, _DIGIT, _SPACE, _TAB, _NEWLINE = range(len(_BYTE_KINDS))
_KIND: Final = np.full(256, len(_BYTE_KINDS) + len(string.punctuation), np.uint8)
for _number, _members in enumerate([*_BYTE_KINDS, *string.punctuation]):
    _KIND[list(_members.encode())] = _number
_KINDS: Final = int(_KIND.max()) + 1
_LINE_BINS: Final = 8

SHAPE_MEASURES: Final = 3 + 3 * _KINDS + _LINE_BINS


def count_by_class(tally: RowTally, words: Terms, classes: Array) -> None:
    """Add to each word and class the number of its records that hold the word."""
    own = classes[row_numbers(words.starts)].view(np.uint64)
    tally.add_rows(words.keys >> _CLASS_BITS << _CLASS_BITS | own, words.starts)


def prolific_words(tally: RowTally, class_sizes: Array) -> Array:
    """The rising keys of the words in at least `PROLIFIC_SHARE` of some class's records."""
    keys, document_frequency = tally.items()
    words, word = np.unique(keys >> _CLASS_BITS, return_inverse=True)
    sizes = class_sizes[keys & (np.uint64(1) << _CLASS_BITS) - np.uint64(1)]
    prolific = np.unique(word[document_frequency >= PROLIFIC_SHARE * sizes])
    commonest = np.argsort(-np.bincount(word, document_frequency)[prolific], kind="stable")[
        :MAX_WORDS
    ]
    return words[np.sort(prolific[commonest])]


def word_measures(words: Terms, prolific: Array) -> tuple[Array, Array]:
    """Records x prolific words as bytes, and how many of each record's words are prolific ones."""
    counts = _count_words(
        numbered_slots(prolific), words.keys >> _CLASS_BITS, words.starts, len(prolific)
    )
    return _as_bytes(8 * counts / np.diff(words.starts)[:, None].clip(1)), counts.sum(axis=1)


def shape_measures(texts: pa.Array, words: Terms) -> Array:
    """Records x `SHAPE_MEASURES` as bytes. Nothing about them is fitted."""
    return _as_bytes(np.column_stack([*_shape(texts, np.diff(words.starts)[:, None].clip(1))]))


def _as_bytes(shares: Array) -> Array:
    return (255 * np.sqrt(shares.clip(0, 1))).round().astype(np.uint8)


def _shape(texts: pa.Array, words: Array) -> Iterator[Array]:
    """Length, punctuation and lines, each scaled to lie between 0 and 1 for most texts."""
    kinds, lengths, firsts, lasts = _count_bytes(*utf8_buffers(texts), _KIND)
    size, lines = kinds.sum(axis=1, keepdims=True), lengths.sum(axis=1, keepdims=True).clip(1)
    yield (np.log1p(np.hstack([size, lines])) / 16) ** 2
    yield size / words / 20
    yield kinds / size.clip(1) * np.where(np.arange(_KINDS) > _NEWLINE, 8, 1)
    yield from (counts / lines for counts in (lengths, firsts, lasts))


def _count_words(slots: Array, keys: Array, starts: Array, listed: int) -> Array:
    cells = row_numbers(starts) * (listed + 1) + look_up(slots, keys)
    counts = np.bincount(cells, minlength=(len(starts) - 1) * (listed + 1))
    return counts.reshape(-1, listed + 1)[:, 1:]


@kernel
def _count_bytes(data: Array, offsets: Array, kind_of: Array) -> tuple[Array, Array, Array, Array]:
    """Each text's kinds of byte; and its lines by length, by first byte and by last byte."""
    kinds, firsts, lasts = np.zeros((3, len(offsets) - 1, _KINDS), np.int64)
    lengths = np.zeros((len(kinds), _LINE_BINS), np.int64)
    for row in range(len(kinds)):
        length = last = 0
        for at in range(offsets[row], offsets[row + 1] + 1):
            kind = kind_of[data[at]] if at < offsets[row + 1] else _NEWLINE
            kinds[row, kind] += at < offsets[row + 1]
            if kind == _NEWLINE and length:
                lengths[row, min(int(np.sqrt(length / 2)), _LINE_BINS - 1)] += 1
                lasts[row, last] += 1
                length = 0
            elif kind not in (_SPACE, _TAB, _NEWLINE):
                firsts[row, kind] += length == 0
                length, last = length + 1, kind
    return kinds, lengths, firsts, lasts
