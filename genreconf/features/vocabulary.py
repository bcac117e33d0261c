"""The known terms of one column, and their tf or tf-idf weights."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Final, NamedTuple

import numpy as np

from genreconf.arrays import Array, Matrix, matrix
from genreconf.features.terms import Terms
from genreconf.kernels import kernel
from genreconf.tally import look_up, numbered_slots

MAX_TERMS = 1 << 21
IDF_POWERS = {"tf": 0.0, "mild": 0.3, "tfidf": 1.0}

_LOG_TF: Final = np.array([1 + math.log(count) for count in range(1, 65)])  # For small counts.


class Counted(NamedTuple):
    """Counts of each row's distinct known terms, in CSR form and in order of first occurrence."""

    columns: Array  # (entries,)
    counts: Array  # (entries,)
    starts: Array  # (rows + 1,) into the entries
    known: Array  # (rows,) how many terms were known, repeats included
    terms: Array  # (rows,) how many terms there were, known or not


@dataclass(frozen=True)
class Vocabulary:
    """Term keys, the commonest first, and their idf `factors`. A `sublinear` tf is 1 + log(tf)."""

    keys: Array
    factors: Array
    sublinear: bool

    @classmethod
    def fit(
        cls, keys: Array, document_frequency: Array, records: int, idf_power: float
    ) -> "Vocabulary":
        """Keep the `MAX_TERMS` commonest of the sorted `keys`. A factor is idf ** `idf_power`."""
        kept = np.argsort(-document_frequency, kind="stable")[:MAX_TERMS]
        idf = 1 + np.log((1 + records) / (1 + document_frequency[kept]))
        factors = idf**idf_power
        return cls(keys[kept], factors.astype(np.float32), sublinear=idf_power > 0)

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.keys)

    @cached_property
    def digest(self) -> bytes:
        """A hash of the terms alone. Vocabularies with equal digests can share their counts."""
        return hashlib.sha256(self.keys.tobytes()).digest()

    def count(self, terms: Terms) -> Counted:
        """Count the known terms of each row."""
        numbers = look_up(self._slots, terms.keys)
        columns, counts, starts, known = _count(numbers, terms.starts, self.width)
        return Counted(columns, counts, starts, known, np.diff(terms.starts))

    def weigh(self, counted: Counted, length: float = 1.0) -> Matrix:
        """The tf-idf matrix of shape (rows, terms), with rows of the given Euclidean length."""
        columns, counts, starts, _, _ = counted
        values = _weigh(columns, counts, starts, self.factors, self.sublinear, length)
        # SciPy may sort a matrix in place, and other views share what was counted.
        return matrix(values, columns.copy(), starts.copy(), self.width)

    def vectors(self, terms: Terms) -> tuple[Matrix, Array]:
        """Rows of unit length, and how many terms of each row were known."""
        counted = self.count(terms)
        return self.weigh(counted), counted.known

    @cached_property
    def _slots(self) -> Array:
        return numbered_slots(self.keys)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle without the look-up table, which is large and quick to rebuild."""
        return type(self), (self.keys, self.factors, self.sublinear)


@kernel
def _count(numbers: Array, starts: Array, width: int) -> tuple[Array, Array, Array, Array]:
    """The first four fields of `Counted`. `numbers` are columns plus 1, and 0 for unknown terms."""
    columns, counts = np.empty(len(numbers) + 1, np.int32), np.empty(len(numbers), np.int32)
    row_starts = np.zeros(len(starts), np.int32)
    known = np.empty(len(starts) - 1, np.int64)
    row_counts = np.zeros(width + 1, np.int32)
    end = 0
    for row in range(len(known)):
        row_counts[0] = 1  # So that unknown terms never look new.
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            number = np.uint32(numbers[entry])
            count = row_counts[number]
            row_counts[number], columns[np.uint64(end)] = count + 1, number - 1
            end += count == 0
        known[row] = starts[row + 1] - starts[row] - (row_counts[0] - 1)
        for entry in range(np.uint64(row_starts[row]), np.uint64(end)):
            number = np.uint32(columns[entry] + 1)
            counts[entry], row_counts[number] = row_counts[number], 0
        row_starts[row + 1] = end
    return columns[:end], counts[:end], row_starts, known


@kernel
def _weigh(
    columns: Array, counts: Array, starts: Array, factors: Array, sublinear: bool, length: float
) -> Array:
    values = np.empty(len(columns), np.float32)
    for entry in range(len(values)):
        count = counts[entry]
        frequency = float(count)
        if sublinear:
            frequency = (
                _LOG_TF[np.uint32(count - 1)] if count <= len(_LOG_TF) else 1 + np.log(count)
            )
        values[entry] = frequency * factors[np.uint32(columns[entry])]
    for row in range(len(starts) - 1):
        first, end, squared_norm = np.uint64(starts[row]), np.uint64(starts[row + 1]), 0.0
        for entry in range(first, end):
            squared_norm += float(values[entry]) ** 2
        scale = np.float32(length / np.sqrt(squared_norm))
        for entry in range(first, end):
            values[entry] *= scale
    return values
