"""Tell records that were copied from answers that people gave again."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from genreconf.arrays import Array, run_starts
from genreconf.inputs.read_stats import KeySample

_LABEL_BITS = 16  # Of a key of a text and a label, the lowest so many are the label's.
_OTHER_PER_SAME = 4  # In an index, a text comes again with another code this much more often.
_FEWEST_TO_TELL = 100  # Different records, before their numbers can show that they are copies.
_NEARLY_ALL = 0.9
_MOST_RENAMED_COPIES = 4  # More equal records than this, with different ids, are taken to be real.


@dataclass(frozen=True)
class Repeats:
    """How a collection's records repeat.

    Attributes:
        is_index: Whether equal texts seldom share a code: a coding index lists each pair once.
        copies: How many times over nearly all records were given.
    """

    is_index: bool = False
    copies: int = 1
    keys: Array = field(default_factory=lambda: np.zeros(0, np.uint64))  # Rising.
    counts: Array = field(default_factory=lambda: np.zeros(0, np.int64))

    def copies_of(self, record_keys: Array) -> Array:
        """How many times each record was given: as often as all were, or as its id shows."""
        places = np.searchsorted(self.keys, record_keys)
        is_listed = np.searchsorted(self.keys, record_keys, side="right") > places
        return np.maximum(np.append(self.counts, 1)[places] * is_listed, self.copies)


class RepeatCounts:
    """Samples of the keys of texts with their labels, and of the same with their ids."""

    def __init__(self, numbered: bool) -> None:
        self._numbered, self._pairs, self._records = numbered, KeySample(), KeySample()

    def add(self, content_keys: Array, label_keys: Array, record_keys: Array) -> None:
        """Add some records."""
        labels = label_keys >> np.uint64(64 - _LABEL_BITS)
        self._pairs.add(content_keys << np.uint64(_LABEL_BITS) | labels)
        if not self._numbered:
            self._records.add(record_keys)

    def merge(self, other: Self) -> None:
        """Add other samples."""
        self._pairs.merge(other._pairs)
        self._records.merge(other._records)

    def repeats(self) -> Repeats:
        """What the samples show."""
        pairs, sizes = self._pairs.distinct()
        same_code = int(sizes.sum()) - len(pairs)
        other_code = len(pairs) - len(run_starts(pairs >> np.uint64(_LABEL_BITS)))
        keys, counts = self._records.distinct()
        by_ids = int(np.quantile(counts, 1 - _NEARLY_ALL, method="lower")) if len(counts) else 1
        by_numbers = _common_factor(sizes)
        if not self._numbered and by_numbers > _MOST_RENAMED_COPIES:
            by_numbers = 1
        copies = max(by_ids, by_numbers)
        is_index = _OTHER_PER_SAME * same_code < other_code
        return Repeats(is_index, copies, keys[counts > copies], counts[counts > copies])


def _common_factor(counts: Array) -> int:
    """The greatest number that divides nearly all the counts, if they are enough to tell."""
    if len(counts) < _FEWEST_TO_TELL:
        return 1
    usual = int(np.bincount(counts).argmax())
    divisors = (number for number in range(1, usual + 1) if usual % number == 0)
    return max(number for number in divisors if np.mean(counts % number == 0) >= _NEARLY_ALL)
