"""A cache of a worker's answers, so that it scores a repeated text only once."""

import threading
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.reliability.answers import Answers
from genreconf.tally import empty_slots, look_up, number_new_keys

CAPACITY = 1 << 18  # Distinct records. Each takes about 200 bytes.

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
        self._slots = empty_slots(capacity - 1)  # From a key to its row, counting from 1.

    def rows_of(self, keys: Array) -> Array:
        """Each key's row, or -1."""
        return look_up(self._slots, keys) - 1

    def add(self, keys: Array, answers: Answers) -> None:
        """Add as many of the new keys as there is room for."""
        added = number_new_keys(self._slots, keys, self.size, len(self.answers.classes))
        for column, values in zip(self.answers, answers, strict=True):
            values.take(added, axis=0, out=column[self.size : self.size + len(added)], mode="clip")
        self.size += len(added)
