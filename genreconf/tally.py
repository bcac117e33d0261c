"""Exact integer sums by 64-bit key, which merge in any order."""

from itertools import pairwise
from typing import Final, Self

import numpy as np

from genreconf.arrays import Array
from genreconf.kernels import kernel, prefetch

_SPREAD: Final = np.uint64(0x9E3779B97F4A7C15)
_COUNT_BITS: Final = np.uint64(40)
_COUNT: Final = np.uint64(2**40 - 1)
_AHEAD = 24  # A key's slot is fetched this many keys early.
_ROOMY = 8000  # Few keys get the room of up to this many: most searches then end at once.
_STEP = 1 << 16  # Keys added between checks that the table has room.


class Tally:
    """A growing hash table from keys to sums of positive integers. It has `size` keys."""

    _SUM_BITS = np.uint64(2**64 - 1)

    def __init__(self) -> None:
        self._slots = _empty_slots(0)
        self._listed: tuple[Array, Array] | None = None  # The entries, while they are in no slots.
        self.size = 0

    def add(self, keys: Array, amounts: Array) -> None:
        """Add `amounts[i]` to the sum of `keys[i]`."""
        keys, amounts = keys.astype(np.uint64, copy=False), amounts.astype(np.uint64, copy=False)
        for start in range(0, len(keys), _STEP):
            step = slice(start, start + _STEP)
            self._reserve(len(keys[step]))
            self.size += _add_to_slots(self._slots, keys[step], amounts[step])

    def merge(self, other: Self) -> Self:
        """Add another tally to this one."""
        # Slots are in hash order: added to a table that is too small, they would pile up.
        self._reserve(other.size)
        self.add(*other._entries())
        return self

    def items(self) -> tuple[Array, Array]:
        """The keys in rising order, and their sums."""
        keys, sums = self._entries()
        order = np.argsort(keys)
        return keys[order], sums[order].astype(np.int64)

    def _entries(self) -> tuple[Array, Array]:
        return self._listed or _filled(self._slots, self.size, self._SUM_BITS)

    def _reserve(self, more: int) -> None:
        if self._listed or 3 * (self.size + more) > 2 * len(self._slots):
            self._rebuild(more)

    def _rebuild(self, more: int = 0) -> None:
        entries, self._listed = self._entries(), None
        self._slots = _empty_slots(self.size + more)
        _add_to_slots(self._slots, *entries)

    def __getstate__(self) -> tuple[Array, Array]:
        return self._entries()

    def __setstate__(self, entries: tuple[Array, Array]) -> None:
        """Most tallies that travel are only merged into another, and need no table."""
        self._slots, self._listed, self.size = _empty_slots(0), entries, len(entries[0])


class RowTally(Tally):
    """For each key, the number of rows that hold it."""

    _SUM_BITS = _COUNT
    _last_row = 0

    def add_rows(self, keys: Array, starts: Array) -> None:
        """Count the rows of a ragged array."""
        ends = np.searchsorted(starts, np.arange(_STEP, starts[-1], _STEP)).tolist()
        for first, last in pairwise([0, *ends, len(starts) - 1]):
            if self._last_row + last - first >= 1 << 24:
                self._rebuild()  # Clear the stamps before they run out.
                self._last_row = 0
            self._reserve(int(starts[last] - starts[first]))
            own, rows = keys[starts[first] : starts[last]], starts[first : last + 1] - starts[first]
            self.size += _add_once_per_row(self._slots, own, rows, self._last_row + 1)
            self._last_row += last - first


def numbered_slots(keys: Array) -> Array:
    """Slots in which to `look_up` the places of distinct keys, counting from 1."""
    slots = _empty_slots(max(len(keys), min(16 * len(keys), _ROOMY)))
    _add_to_slots(slots, keys, np.arange(1, len(keys) + 1, dtype=np.uint64))
    return slots


def _empty_slots(keys: int) -> Array:
    """(key, value) slots that `keys` keys fill at most half. A value of 0 marks a free one."""
    return np.zeros((1 << (2 * keys + 1).bit_length(), 2), np.uint64)


@kernel
def _filled(slots: Array, size: int, sum_bits: np.uint64) -> tuple[Array, Array]:
    keys, sums, end = np.empty(size + 1, np.uint64), np.empty(size + 1, np.uint64), 0
    for slot in range(len(slots)):
        keys[np.uint64(end)], sums[np.uint64(end)] = slots[slot, 0], slots[slot, 1] & sum_bits
        end += slots[slot, 1] != 0
    return keys[:size], sums[:size]


@kernel
def _homes(slots: Array, keys: Array) -> Array:
    """The slot where the search for each key starts, and `_AHEAD` zeros."""
    homes, size = np.empty(len(keys) + _AHEAD, np.uint32), np.uint64(len(slots))
    for at in range(len(keys)):
        homes[at] = (keys[at] * _SPREAD >> np.uint64(32)) * size >> np.uint64(32)
    homes[len(keys) :] = 0
    return homes


@kernel
def _slot_of(slots: Array, keys: Array, homes: Array, at: int) -> np.uint64:
    """The slot that holds `keys[at]`, or the free one where it belongs."""
    prefetch(slots, 2 * np.int64(homes[np.uint64(at + _AHEAD)]))
    key, slot = keys[np.uint64(at)], np.uint64(homes[np.uint64(at)])
    while slots[slot, 0] != key and slots[slot, 1] != 0:
        slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
    return slot


@kernel
def _add_to_slots(slots: Array, keys: Array, amounts: Array) -> int:
    """Add the amounts to their keys' values. Returns how many keys were new."""
    new, homes = 0, _homes(slots, keys)
    for at in range(len(keys)):
        slot = _slot_of(slots, keys, homes, at)
        new += slots[slot, 1] == 0 and amounts[at] != 0
        slots[slot, 0] = keys[at]
        slots[slot, 1] += amounts[at]
    return new


@kernel
def look_up(slots: Array, keys: Array) -> Array:
    """Each key's value, or 0."""
    values = _homes(slots, keys)  # Each home gives way to its value.
    for at in range(len(keys)):
        values[at] = slots[_slot_of(slots, keys, values, at), 1]
    return values[: len(keys)].view(np.int32)


@kernel
def _add_once_per_row(slots: Array, keys: Array, starts: Array, first_row: int) -> int:
    """A value's high bits hold the last row that added to it, and the low ones its count."""
    new, homes = 0, _homes(slots, keys)
    for row in range(len(starts) - 1):
        stamp = np.uint64(first_row + row) << _COUNT_BITS
        for at in range(starts[row], starts[row + 1]):
            slot = _slot_of(slots, keys, homes, at)
            value = slots[slot, 1]
            new += value == 0
            slots[slot, 0] = keys[np.uint64(at)]
            slots[slot, 1] = stamp | (value & _COUNT) + np.uint64(value & ~_COUNT != stamp)
    return new
