"""Style: how often a text uses the words that some genre nearly always uses, and its shape."""

import string
from collections.abc import Iterator
from typing import Final

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array, utf8_buffers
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
    own = np.repeat(classes, np.diff(words.starts)).view(np.uint64)
    tally.add_rows(words.keys >> _CLASS_BITS << _CLASS_BITS | own, words.starts)


def prolific_words(tally: RowTally, class_sizes: Array) -> Array:
    """The rising keys of the words in at least `PROLIFIC_SHARE` of some class's records."""
    keys, document_frequency = tally.items()
    words, word = np.unique(keys >> _CLASS_BITS, return_inverse=True)
    sizes = class_sizes[keys & (np.uint64(1) << _CLASS_BITS) - np.uint64(1)]
    prolific = np.unique(word[document_frequency >= PROLIFIC_SHARE * sizes])
    records = np.bincount(word, document_frequency)[prolific]
    commonest = np.argsort(-records, kind="stable")[:MAX_WORDS]
    return words[np.sort(prolific[commonest])]


def word_measures(words: Terms, prolific: Array) -> tuple[Array, Array]:
    """Records x prolific words as bytes, and how many of each record's words are prolific ones."""
    numbers = look_up(numbered_slots(prolific), words.keys >> _CLASS_BITS)
    counts = _count_words(numbers, words.starts, len(prolific))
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


@kernel
def _count_words(numbers: Array, starts: Array, listed: int) -> Array:
    """Records x listed words. `numbers` count from 1, and are 0 for other words."""
    counts = np.zeros((len(starts) - 1, listed + 1), np.int64)
    for row in range(len(counts)):
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            counts[row, np.uint32(numbers[at])] += 1
    return counts[:, 1:]


@kernel
def _count_bytes(data: Array, offsets: Array, kind_of: Array) -> tuple[Array, Array, Array, Array]:
    """Each text's kinds of byte; and its lines by length, by first byte and by last byte.

    White space counts for nothing in a line.
    """
    kinds, firsts, lasts = np.zeros((3, len(offsets) - 1, _KINDS), np.int64)
    lengths = np.zeros((len(kinds), _LINE_BINS), np.int64)
    for row in range(len(kinds)):
        start, stop = offsets[row], offsets[row + 1]
        while start < stop:
            end, blanks = start, kinds[row, _SPACE] + kinds[row, _TAB]
            while end < stop and kind_of[data[np.uint64(end)]] != _NEWLINE:
                kinds[row, kind_of[data[np.uint64(end)]]] += 1
                end += 1
            kinds[row, _NEWLINE] += end < stop
            length = end - start - (kinds[row, _SPACE] + kinds[row, _TAB] - blanks)
            if length:
                lengths[row, min(int(np.sqrt(length / 2)), _LINE_BINS - 1)] += 1
                firsts[row, _first_ink(data, kind_of, start, 1)] += 1
                lasts[row, _first_ink(data, kind_of, end - 1, -1)] += 1
            start = end + 1
    return kinds, lengths, firsts, lasts


@kernel
def _first_ink(data: Array, kind_of: Array, at: int, step: int) -> int:
    """The kind of the first byte from `at` that is no blank, forwards or backwards."""
    while kind_of[data[at]] == _SPACE or kind_of[data[at]] == _TAB:
        at += step
    return int(kind_of[data[at]])
