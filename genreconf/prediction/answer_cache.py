"""A cache of a worker's answers, so that it scores a repeated text only once."""

import threading
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.kernels import kernel, prefetch
from genreconf.reliability.answers import Answers

CAPACITY = 1 << 18  # Distinct records. Each takes about 200 bytes.

_PREFETCH_DISTANCE = 16  # A key's slot is fetched this many keys early.

Score = Callable[[pa.RecordBatch], Answers]


def score_distinct(score: Score, batch: pa.RecordBatch, keys: Array) -> Answers:
    """Score one record of each key, and copy its answer to the others."""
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
            rows = table.rows_of(keys) if table else np.full(len(keys), -1)
        new = np.flatnonzero(rows < 0)
        if table is None or len(new) == len(batch):
            return self._store(keys, score_distinct(score, batch, keys))
        answers = table.answers.take(rows.clip(0))
        if len(new):
            scored = self._store(keys[new], score_distinct(score, batch.take(new), keys[new]))
            for column, values in zip(answers, scored, strict=True):
                column[new] = values
        return answers

    def _store(self, keys: Array, answers: Answers) -> Answers:
        with self._lock:
            if len(keys) and (self._table is None or self._table.size == self._capacity):
                self._table = _Table(self._capacity, like=answers)
            if self._table:
                self._table.add(keys, answers)
        return answers


class _Table:
    """A hash table whose rows never change, so they can be read while others are added."""

    def __init__(self, capacity: int, like: Answers) -> None:
        self.answers = Answers(
            *(np.empty((capacity, *part.shape[1:]), part.dtype) for part in like)
        )
        self.size = 0
        # Pairs of a key and its row, counting from 1. At least half of them stay free.
        self._slots = np.zeros((1 << (2 * capacity - 1).bit_length(), 2), np.uint64)

    def rows_of(self, keys: Array) -> Array:
        """Each key's row, or -1."""
        return _find_rows(self._slots, keys)

    def add(self, keys: Array, answers: Answers) -> None:
        """Add as many of the new keys as there is room for."""
        added = _insert(self._slots, keys, self.size, len(self.answers.classes))
        for column, values in zip(self.answers, answers, strict=True):
            values.take(added, axis=0, out=column[self.size : self.size + len(added)], mode="clip")
        self.size += len(added)


@kernel
def _slot_of(slots: Array, keys: Array, index: int) -> np.uint64:
    """The slot that holds `keys[index]`, or the free one where it belongs."""
    mask = np.uint64(len(slots) - 1)
    prefetch(slots, 2 * np.int64(keys[min(index + _PREFETCH_DISTANCE, len(keys) - 1)] & mask))
    slot = keys[index] & mask
    while slots[slot, 0] != keys[index] and slots[slot, 1] != 0:
        slot = (slot + np.uint64(1)) & mask
    return slot


@kernel
def _find_rows(slots: Array, keys: Array) -> Array:
    rows = np.empty(len(keys), np.int64)
    for index in range(len(keys)):
        rows[index] = np.int64(slots[_slot_of(slots, keys, index), 1]) - 1
    return rows


@kernel
def _insert(slots: Array, keys: Array, size: int, capacity: int) -> Array:
    """Give new keys the rows from `size` up. Returns their indices in `keys`."""
    added, count = np.empty(len(keys), np.int64), 0
    for index in range(len(keys)):
        slot = _slot_of(slots, keys, index)
        if slots[slot, 1] == 0 and size + count < capacity:
            added[count] = index
            count += 1
            slots[slot, 0], slots[slot, 1] = keys[index], size + count
    return added[:count]
