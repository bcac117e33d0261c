"""The answers that a worker has given, so that it scores a text once however often it comes."""

import threading
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.kernels import kernel, prefetch
from genreconf.reliability.answers import Answers

CAPACITY = 1 << 18  # Different records. Each takes about 200 bytes.

_AHEAD = 16  # A key's slot is fetched this many keys early.

Score = Callable[[pa.RecordBatch], Answers]


def scored_once(score: Score, batch: pa.RecordBatch, keys: Array) -> Answers:
    """The answers to a batch, from those to one record of each key."""
    encoded = pa.array(keys).dictionary_encode()
    if len(encoded.dictionary) == len(batch):
        return score(batch)
    numbers, chosen = encoded.indices.to_numpy(), np.empty(len(encoded.dictionary), np.int64)
    chosen[numbers] = np.arange(len(batch))
    return score(batch.take(chosen)).take(numbers)


class AnswerCache:
    """One model's answers by key, for any number of threads. It is empty after pickling.

    When it is full it starts afresh, and the common texts are soon back.
    """

    def __init__(self, capacity: int = CAPACITY) -> None:
        self._capacity = capacity
        self._lock = threading.Lock()
        self._table: _Table | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._capacity,)

    def answers(self, score: Score, batch: pa.RecordBatch, keys: Array) -> Answers:
        """The answers to a batch. Only the records with new keys are scored."""
        with self._lock:
            table = self._table
            places = table.places(keys) if table else np.full(len(keys), -1)
        new = np.flatnonzero(places < 0)
        if table is None or len(new) == len(batch):
            return self._added(keys, scored_once(score, batch, keys))
        answers = table.answers.take(places.clip(0))
        if len(new):
            scored = self._added(keys[new], scored_once(score, batch.take(new), keys[new]))
            for column, own in zip(answers, scored, strict=True):
                column[new] = own
        return answers

    def _added(self, keys: Array, answers: Answers) -> Answers:
        with self._lock:
            if len(keys) and (self._table is None or self._table.size == self._capacity):
                self._table = _Table(self._capacity, like=answers)
            if self._table:
                self._table.add(keys, answers)
        return answers


class _Table:
    """A hash table whose rows never change, so they can be read while others are added."""

    def __init__(self, capacity: int, like: Answers) -> None:
        self.answers = Answers(*(np.empty((capacity, *one.shape[1:]), one.dtype) for one in like))
        self.size = 0
        # Pairs of a key and its row, counting from 1. At least half of them stay free.
        self._slots = np.zeros((1 << (2 * capacity - 1).bit_length(), 2), np.uint64)

    def places(self, keys: Array) -> Array:
        """Each key's row, or -1."""
        return _places(self._slots, keys)

    def add(self, keys: Array, answers: Answers) -> None:
        """Add as many of the new keys as there is room for."""
        added = _insert(self._slots, keys, self.size, len(self.answers.classes))
        for column, own in zip(self.answers, answers, strict=True):
            own.take(added, axis=0, out=column[self.size : self.size + len(added)], mode="clip")
        self.size += len(added)


@kernel
def _slot_of(slots: Array, keys: Array, at: int) -> np.uint64:
    """The slot that holds `keys[at]`, or the free one where it belongs. Keys are evenly spread."""
    mask = np.uint64(len(slots) - 1)
    prefetch(slots, 2 * np.int64(keys[min(at + _AHEAD, len(keys) - 1)] & mask))
    slot = keys[at] & mask
    while slots[slot, 0] != keys[at] and slots[slot, 1] != 0:
        slot = (slot + np.uint64(1)) & mask
    return slot


@kernel
def _places(slots: Array, keys: Array) -> Array:
    places = np.empty(len(keys), np.int64)
    for at in range(len(keys)):
        places[at] = np.int64(slots[_slot_of(slots, keys, at), 1]) - 1
    return places


@kernel
def _insert(slots: Array, keys: Array, size: int, capacity: int) -> Array:
    """Give new keys the rows from `size` to `capacity`. Returns those keys' places in `keys`."""
    added, count = np.empty(len(keys), np.int64), 0
    for at in range(len(keys)):
        slot = _slot_of(slots, keys, at)
        if slots[slot, 1] == 0 and size + count < capacity:
            added[count] = at
            count += 1
            slots[slot, 0], slots[slot, 1] = keys[at], size + count
    return added[:count]
