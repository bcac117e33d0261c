"""Style: the frequencies of prolific words, and the shape of a text's characters and lines.

A word is prolific (Kim and Ross's term) if it occurs in most documents of at least one class.
"""

import string
from collections.abc import Iterator
from typing import Final

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array, utf8_buffers
from genreconf.features.terms import Terms
from genreconf.kernels import helper, kernel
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
    """Count, for each pair of a word and a class, the records that contain the word."""
    word_classes = np.repeat(classes, np.diff(words.starts)).view(np.uint64)
    tally.add_rows(words.keys >> _CLASS_BITS << _CLASS_BITS | word_classes, words.starts)


def prolific_words(tally: RowTally, class_sizes: Array) -> Array:
    """The sorted keys of the words in at least `PROLIFIC_SHARE` of some class's records."""
    keys, document_frequency = tally.items()
    words, word_numbers = np.unique(keys >> _CLASS_BITS, return_inverse=True)
    sizes = class_sizes[keys & (np.uint64(1) << _CLASS_BITS) - np.uint64(1)]
    prolific = np.unique(word_numbers[document_frequency >= PROLIFIC_SHARE * sizes])
    records = np.bincount(word_numbers, document_frequency)[prolific]
    commonest = np.argsort(-records, kind="stable")[:MAX_WORDS]
    return words[np.sort(prolific[commonest])]


def word_measures(words: Terms, prolific: Array) -> tuple[Array, Array]:
    """Word frequencies as (records, prolific words) bytes, and each record's count of them."""
    numbers = look_up(numbered_slots(prolific), words.keys >> _CLASS_BITS)
    counts = _count_words(numbers, words.starts, len(prolific))
    return _as_bytes(8 * counts / np.diff(words.starts)[:, None].clip(1)), counts.sum(axis=1)


def shape_measures(texts: pa.Array, words: Terms) -> Array:
    """Bytes of shape (records, `SHAPE_MEASURES`). These measures need no fitting."""
    return _as_bytes(np.column_stack([*_shape(texts, np.diff(words.starts)[:, None].clip(1))]))


def _as_bytes(shares: Array) -> Array:
    return (255 * np.sqrt(shares.clip(0, 1))).round().astype(np.uint8)


def _shape(texts: pa.Array, words: Array) -> Iterator[Array]:
    """Length, punctuation and lines, each scaled to lie between 0 and 1 for most texts."""
    kinds, lengths, line_starts, line_ends = _count_bytes(*utf8_buffers(texts), _KIND)
    size, lines = kinds.sum(axis=1, keepdims=True), lengths.sum(axis=1, keepdims=True).clip(1)
    yield (np.log1p(np.hstack([size, lines])) / 16) ** 2
    yield size / words / 20
    yield kinds / size.clip(1) * np.where(np.arange(_KINDS) > _NEWLINE, 8, 1)
    yield from (counts / lines for counts in (lengths, line_starts, line_ends))


@kernel
def _count_words(numbers: Array, starts: Array, prolific_count: int) -> Array:
    """Counts of shape (records, prolific words). `numbers` start at 1. Other words have 0."""
    counts = np.zeros((len(starts) - 1, prolific_count + 1), np.int64)
    for row in range(len(counts)):
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            counts[row, np.uint32(numbers[entry])] += 1
    return counts[:, 1:]


@kernel
def _count_bytes(data: Array, offsets: Array, kind_of: Array) -> tuple[Array, Array, Array, Array]:
    """For each text, count its bytes by kind, and its lines by length, first and last byte.

    Spaces and tabs are ignored within a line. Each result has one row for each text.
    """
    kinds, line_starts, line_ends = np.zeros((3, len(offsets) - 1, _KINDS), np.int64)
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
                line_starts[row, _first_visible_kind(data, kind_of, start, 1)] += 1
                line_ends[row, _first_visible_kind(data, kind_of, end - 1, -1)] += 1
            start = end + 1
    return kinds, lengths, line_starts, line_ends


@helper
def _first_visible_kind(data: Array, kind_of: Array, position: int, step: int) -> int:
    """The kind of the first byte from `position` that is not blank, in the direction of `step`."""
    while kind_of[data[position]] == _SPACE or kind_of[data[position]] == _TAB:
        position += step
    return int(kind_of[data[position]])
