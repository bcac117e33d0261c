"""Counts of the records that a command read, rejected and saw repeated."""

from collections import Counter
from typing import Any, Self

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array, run_starts
from genreconf.features.keys import combine_keys, verbatim_keys
from genreconf.records import Record

EXACT_KEYS = 1 << 21  # Past this many records, repeats are counted in a sample.

_MAX_EXAMPLES = 20


class KeySample:
    """A sample of hashes: all up to `EXACT_KEYS`, then those in the lowest half, quarter..."""

    def __init__(self, halvings: int = 0) -> None:
        self.halvings = halvings
        self._pieces = [np.zeros(0, np.uint64)]
        self._size = 0

    def add(self, keys: Array) -> None:
        """Add uniformly distributed 64-bit keys."""
        if self.halvings:
            keys = keys.compress(keys <= np.uint64(2**64 - 1 >> self.halvings))
        self._pieces.append(keys)
        self._size += len(keys)
        if self._size > EXACT_KEYS and self.halvings < 64:
            self._refill(self._pieces, self.halvings + 1)

    def merge(self, other: Self) -> None:
        """Add another sample."""
        self._refill(self._pieces + other._pieces, max(self.halvings, other.halvings))

    def repeats(self) -> int:
        """How many keys equal an earlier one."""
        return (self._size - len(self.distinct()[0])) << self.halvings

    def distinct(self) -> tuple[Array, Array]:
        """The sample's distinct keys in ascending order, and how often each occurs."""
        keys = np.sort(np.concatenate(self._pieces))
        firsts = run_starts(keys)
        return keys[firsts], np.diff(firsts, append=len(keys))

    def _refill(self, pieces: list[Array], halvings: int) -> None:
        self._pieces, self._size, self.halvings = [], 0, halvings
        self.add(np.concatenate(pieces))


class ReadStats:
    """How many records were read, which were rejected, and how many ids repeat."""

    def __init__(self, numbered: bool) -> None:
        self.read = 0
        self.rejected: Counter[str] = Counter()
        self.rejects: list[tuple[str, str]] = []
        self._numbered = numbered
        self._ids = KeySample()
        self._repeated_ids = 0  # Among those that are no longer kept.

    def add(self, batch: pa.RecordBatch, is_rejected: pa.Array | None = None) -> None:
        """Count a batch. By default the rejected records are those with a reason."""
        self.read += len(batch)
        records = Record(batch)
        is_rejected = records.reason.is_valid() if is_rejected is None else is_rejected
        has_ids = records.has(Record.id)
        if is_rejected.true_count:
            reasons = records.reason.filter(is_rejected).to_pylist()
            self.rejected.update(reasons)
            ids = records.id.filter(is_rejected).fill_null("").to_pylist() if has_ids else []
            self._keep_examples(list(zip(ids, reasons, strict=False)))
        if has_ids and not self._numbered:
            self._ids.add(combine_keys([verbatim_keys(records.id.drop_null())]))

    def merge(self, other: Self) -> Self:
        """Add the counts of other records."""
        self.read += other.read
        self.rejected += other.rejected
        self._keep_examples(other.rejects)
        self._ids.merge(other._ids)
        self._repeated_ids += other._repeated_ids
        return self

    def drop_ids(self) -> None:
        """Keep only the number of repeated ids, once all records have been counted."""
        self._repeated_ids += self._ids.repeats()
        self._ids = KeySample(self._ids.halvings)

    def report(self) -> dict[str, Any]:
        """The counts, as plain values."""
        return {
            "read": self.read,
            "rejected": dict(sorted(self.rejected.items())),
            "some_rejected": [{"id": id, "reason": reason} for id, reason in self.rejects],
            "repeated_ids": self._repeated_ids + self._ids.repeats(),
            "repeated_ids_estimated": self._ids.halvings > 0,
        }

    def _keep_examples(self, rejects: list[tuple[str, str]]) -> None:
        in_order = sorted(self.rejects + rejects, key=lambda reject: (len(reject[0]), reject))
        self.rejects = in_order[:_MAX_EXAMPLES]
