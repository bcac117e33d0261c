"""Distinguish records that were copied from answers that several people really gave."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from genreconf.arrays import Array, run_starts
from genreconf.inputs.read_stats import KeySample

_LABEL_BITS = 16  # This many low bits of a text-and-label key come from the label.
_OTHER_PER_SAME = 4  # In an index, a text comes again with another code this much more often.
_NEARLY_ALL = 0.9
_FEWEST_IN_EXCESS = 25  # Texts. A smaller excess may be chance.
_FEWEST_IN_EXCESS_IF_COMMON = 100  # Above `MOST_COPIES`, where many counts are tried.
_LEAST_EXCESS_SHARE = 0.25  # Of the texts with that many records.
_OPEN_ENDED = 1 / 3  # Among answers in people's words, at least this share of the texts occur once.

MOST_COPIES = 10  # More equal records than this, with different ids, are taken to be real.


@dataclass(frozen=True)
class Repeats:
    """How a collection's records repeat.

    Attributes:
        distinct: About how many different pairs of a text and a label there are.
        is_index: Whether equal texts seldom share a code: a coding index lists each pair once.
        is_copied: Whether its ids or its counts show that many records were copied.
        copies: How many times nearly all records were given with the same id, text and label.
        keys: The records that were given more often than that, each as often as `counts` says.
    """

    distinct: int = 0
    is_index: bool = False
    is_copied: bool = False
    copies: int = 1
    keys: Array = field(default_factory=lambda: np.zeros(0, np.uint64))  # Rising.
    counts: Array = field(default_factory=lambda: np.zeros(0, np.int64))

    def copies_of(self, record_keys: Array) -> Array:
        """How many times each record was given, as its id shows."""
        places = np.searchsorted(self.keys, record_keys)
        is_listed = np.searchsorted(self.keys, record_keys, side="right") > places
        return np.maximum(np.append(self.counts, 1)[places] * is_listed, self.copies)


class RepeatCounts:
    """Samples of two kinds of key: of a text and its label, and of those and the record's id."""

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
        """How the records repeat, as estimated from the samples."""
        pairs, sizes = self._pairs.distinct()
        same_code = int(sizes.sum()) - len(pairs)
        texts = run_starts(pairs >> np.uint64(_LABEL_BITS))
        other_code = len(pairs) - len(texts)
        by_counts = copied_times(np.add.reduceat(sizes, texts), self._numbered)
        keys, counts = self._records.distinct()
        by_ids = int(np.quantile(counts, 1 - _NEARLY_ALL, method="lower")) if len(counts) else 1
        is_index = _OTHER_PER_SAME * same_code < other_code
        is_copied, is_listed = max(by_ids, by_counts) > 1, counts > by_ids
        distinct = len(pairs) << self._pairs.halvings
        return Repeats(distinct, is_index, is_copied, by_ids, keys[is_listed], counts[is_listed])


def copied_times(records_per_text: Array, numbered: bool) -> int:
    """Up to how many times some of the records were given, as far as their counts show, or 1.

    Let N(k) texts have k records. If records are drawn independently, k! N(k) is log-convex in k,
    so its neighbours limit N(k). Among open-ended answers k N(k) also falls, as under Zipf's law.
    Copying makes an excess over these limits. The result is the largest k that has at least half
    the greatest excess of records: a smaller one comes from texts that really repeat.
    """
    sizes, texts = np.unique(records_per_text.clip(1), return_counts=True)
    below, above = (np.isin(sizes + step, sizes) * np.roll(texts, -step) + 1.0 for step in (-1, 1))
    limits, is_small = np.sqrt(below * above * (1 + 1 / sizes)), sizes <= MOST_COPIES
    if texts[sizes == 1].sum() >= _OPEN_ENDED * texts.sum():
        falling = np.minimum.accumulate(sizes * texts) / sizes
        limits = np.where(is_small, np.minimum(limits, falling), limits)
    excess = texts - limits
    is_peak = (
        (sizes > 1)
        & (is_small | numbered)
        & (excess >= np.where(is_small, _FEWEST_IN_EXCESS, _FEWEST_IN_EXCESS_IF_COMMON))
        & (excess >= np.maximum(4 * np.sqrt(texts), _LEAST_EXCESS_SHARE * texts))
    )
    records = sizes * excess * is_peak
    return int(sizes[is_peak & (2 * records >= records.max(initial=0))].max(initial=1))
