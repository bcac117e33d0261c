"""A hash table with 64-bit keys and linear probing, and exact integer sums that merge."""

from itertools import pairwise
from typing import Final, Self

import numpy as np

from genreconf.arrays import Array
from genreconf.kernels import helper, kernel, prefetch

_HASH_MULTIPLIER: Final = np.uint64(0x9E3779B97F4A7C15)
_COUNT_BITS: Final = np.uint64(40)
_COUNT_MASK: Final = np.uint64(2**40 - 1)
_PREFETCH_DISTANCE = 24  # A key's slot is fetched this many keys early.
_SPARSE_CAPACITY = 8000  # Small tables get spare slots, so that most searches need one probe.
_CHUNK_SIZE = 1 << 16  # Keys added between checks that the table has room.


class Tally:
    """A growing hash table from keys to sums of positive integers. It has `size` keys."""

    _SUM_MASK = np.uint64(2**64 - 1)

    def __init__(self) -> None:
        self._slots = empty_slots(0)
        self._unhashed: tuple[Array, Array] | None = None  # Keys and sums after unpickling.
        self.size = 0

    def add(self, keys: Array, amounts: Array) -> None:
        """Add `amounts[i]` to the sum of `keys[i]`."""
        keys, amounts = keys.astype(np.uint64, copy=False), amounts.astype(np.uint64, copy=False)
        for start in range(0, len(keys), _CHUNK_SIZE):
            step = slice(start, start + _CHUNK_SIZE)
            self._reserve(len(keys[step]))
            self.size += _add_to_slots(self._slots, keys[step], amounts[step])

    def merge(self, other: Self) -> Self:
        """Add another tally to this one."""
        # Slots are in hash order: added to a table that is too small, they would pile up.
        self._reserve(other.size)
        self.add(*other._entries())
        return self

    def items(self, least: int = 1) -> tuple[Array, Array]:
        """The keys whose sums are at least `least`, in rising order, and their sums."""
        keys, sums = self._entries()
        if least > 1:
            kept = np.flatnonzero(sums >= least)
            keys, sums = keys[kept], sums[kept]
        order = np.argsort(keys)
        return keys[order], sums[order].astype(np.int64)

    def _entries(self) -> tuple[Array, Array]:
        return self._unhashed or _used_entries(self._slots, self.size, self._SUM_MASK)

    def _reserve(self, more: int) -> None:
        if self._unhashed or 3 * (self.size + more) > 2 * len(self._slots):
            self._rebuild(more)

    def _rebuild(self, more: int = 0) -> None:
        entries, self._unhashed = self._entries(), None
        self._slots = empty_slots(self.size + more)
        _add_to_slots(self._slots, *entries)

    def __getstate__(self) -> tuple[Array, Array]:
        return self._entries()

    def __setstate__(self, entries: tuple[Array, Array]) -> None:
        """Put off building the table: most unpickled tallies are only merged into another."""
        self._slots, self._unhashed, self.size = empty_slots(0), entries, len(entries[0])


class RowTally(Tally):
    """For each key, the number of rows that contain it: its document frequency."""

    _SUM_MASK = _COUNT_MASK
    _last_row = 0

    def add_rows(self, keys: Array, starts: Array) -> None:
        """Count rows, where row i has the keys `keys[starts[i]:starts[i + 1]]`."""
        ends = np.searchsorted(starts, np.arange(_CHUNK_SIZE, starts[-1], _CHUNK_SIZE)).tolist()
        for first, last in pairwise([0, *ends, len(starts) - 1]):
            if self._last_row + last - first >= 1 << 24:
                self._rebuild()  # Clear the row stamps before they overflow their 24 bits.
                self._last_row = 0
            self._reserve(int(starts[last] - starts[first]))
            chunk_keys = keys[starts[first] : starts[last]]
            chunk_starts = starts[first : last + 1] - starts[first]
            self.size += _add_once_per_row(
                self._slots, chunk_keys, chunk_starts, self._last_row + 1
            )
            self._last_row += last - first


def numbered_slots(keys: Array) -> Array:
    """A table for `look_up` that maps each of these distinct keys to its position plus 1."""
    slots = empty_slots(max(len(keys), min(16 * len(keys), _SPARSE_CAPACITY)))
    _add_to_slots(slots, keys, np.arange(1, len(keys) + 1, dtype=np.uint64))
    return slots


def empty_slots(capacity: int) -> Array:
    """A (slots, 2) table of keys and values, at most half full at `capacity`. Value 0 is free."""
    return np.zeros((1 << (2 * capacity + 1).bit_length(), 2), np.uint64)


@kernel
def _used_entries(slots: Array, size: int, sum_mask: np.uint64) -> tuple[Array, Array]:
    keys, sums, end = np.empty(size + 1, np.uint64), np.empty(size + 1, np.uint64), 0
    for slot in range(len(slots)):
        keys[np.uint64(end)], sums[np.uint64(end)] = slots[slot, 0], slots[slot, 1] & sum_mask
        end += slots[slot, 1] != 0
    return keys[:size], sums[:size]


@helper
def _first_slots(slots: Array, keys: Array) -> Array:
    """The slot where the search for each key starts, padded with zeros for the prefetch."""
    first_slots, size = np.empty(len(keys) + _PREFETCH_DISTANCE, np.uint32), np.uint64(len(slots))
    for index in range(len(keys)):
        mixed = keys[index] * _HASH_MULTIPLIER >> np.uint64(32)
        first_slots[index] = mixed * size >> np.uint64(32)
    for index in range(len(keys), len(first_slots)):
        first_slots[index] = 0
    return first_slots


@helper
def _slot_of(slots: Array, keys: Array, first_slots: Array, index: int) -> np.uint64:
    """The slot that holds `keys[index]`, or the free one where it belongs."""
    prefetch(slots, 2 * np.int64(first_slots[np.uint64(index + _PREFETCH_DISTANCE)]))
    key, slot = keys[np.uint64(index)], np.uint64(first_slots[np.uint64(index)])
    while slots[slot, 0] != key and slots[slot, 1] != 0:
        slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
    return slot


@kernel
def _add_to_slots(slots: Array, keys: Array, amounts: Array) -> int:
    """Add the amounts to their keys' values. Returns how many keys were new."""
    new, first_slots = 0, _first_slots(slots, keys)
    for index in range(len(keys)):
        slot = _slot_of(slots, keys, first_slots, index)
        new += slots[slot, 1] == 0 and amounts[index] != 0
        slots[slot, 0] = keys[index]
        slots[slot, 1] += amounts[index]
    return new


def look_up(slots: Array, keys: Array) -> Array:
    """Each key's value as an int32, or 0 if the table lacks the key."""
    return _values_of(slots, keys).view(np.int32)


@kernel
def _values_of(slots: Array, keys: Array) -> Array:
    values = _first_slots(slots, keys)  # Overwritten in place, to save an allocation.
    for index in range(len(keys)):
        values[index] = slots[_slot_of(slots, keys, values, index), 1]
    return values[: len(keys)]


@kernel
def number_new_keys(slots: Array, keys: Array, size: int, capacity: int) -> Array:
    """Number new keys from `size + 1` up to `capacity`, and return their positions in `keys`."""
    added, count, first_slots = np.empty(len(keys), np.int64), 0, _first_slots(slots, keys)
    for index in range(len(keys)):
        slot = _slot_of(slots, keys, first_slots, index)
        if slots[slot, 1] == 0 and size + count < capacity:
            added[count] = index
            count += 1
            slots[slot, 0], slots[slot, 1] = keys[index], size + count
    return added[:count]


@kernel
def _add_once_per_row(slots: Array, keys: Array, starts: Array, first_row: int) -> int:
    """Add 1 to each distinct key of each row, and return how many keys were new.

    A value's low bits hold the count. Its high bits hold a stamp: the last row that added to it.
    """
    new, first_slots = 0, _first_slots(slots, keys)
    for row in range(len(starts) - 1):
        stamp = np.uint64(first_row + row) << _COUNT_BITS
        for index in range(starts[row], starts[row + 1]):
            slot = _slot_of(slots, keys, first_slots, index)
            value = slots[slot, 1]
            new += value == 0
            slots[slot, 0] = keys[np.uint64(index)]
            is_new_in_row = value & ~_COUNT_MASK != stamp
            slots[slot, 1] = stamp | (value & _COUNT_MASK) + np.uint64(is_new_in_row)
    return new
