"""The known terms of one column, and their tf or tf-idf weights."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from genreconf.arrays import Array, Matrix, matrix
from genreconf.features.terms import Terms
from genreconf.kernels import kernel
from genreconf.tally import look_up, numbered_slots

MAX_TERMS = 1 << 21
IDF_POWERS = {"tf": 0.0, "mild": 0.3, "tfidf": 1.0}


class Counted(NamedTuple):
    """Each row's different known terms, in the order in which they first occur."""

    columns: Array  # (entries,)
    counts: Array  # (entries,)
    starts: Array  # (rows + 1,) into the entries
    known: Array  # (rows,) how many terms were known, repeats included
    terms: Array  # (rows,) how many there were


@dataclass(frozen=True)
class Vocabulary:
    """Term keys, the commonest first, and the factor by which each term's frequency counts."""

    keys: Array
    factors: Array
    sublinear: bool

    @classmethod
    def fit(
        cls, keys: Array, document_frequency: Array, records: int, idf_power: float
    ) -> "Vocabulary":
        """Keep the `MAX_TERMS` commonest of the rising `keys`."""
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
        """The same for vocabularies that differ only in their weights, and so count alike."""
        return hashlib.sha256(self.keys.tobytes()).digest()

    def count(self, terms: Terms) -> Counted:
        """Count the known terms of each row."""
        numbers = look_up(self._slots, terms.keys)
        columns, counts, starts, known = _count(numbers, terms.starts, self.width)
        return Counted(columns, counts, starts, known, np.diff(terms.starts))

    def weigh(self, counted: Counted, length: float = 1.0) -> Matrix:
        """Rows of the given Euclidean length."""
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
        """Travel without the look-up table, which is larger, and quick to build."""
        return type(self), (self.keys, self.factors, self.sublinear)


@kernel
def _count(numbers: Array, starts: Array, width: int) -> tuple[Array, Array, Array, Array]:
    """`numbers` are columns plus one, and 0 for unknown terms."""
    columns, counts = np.empty(len(numbers) + 1, np.int32), np.empty(len(numbers), np.int32)
    row_starts = np.zeros(len(starts), np.int32)
    known = np.empty(len(starts) - 1, np.int64)
    in_row = np.zeros(width + 1, np.int32)
    end = 0
    for row in range(len(known)):
        in_row[0] = 1  # So that unknown terms never look new.
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            number = np.uint32(numbers[at])
            count = in_row[number]
            in_row[number], columns[np.uint64(end)] = count + 1, number - 1
            end += count == 0
        known[row] = starts[row + 1] - starts[row] - (in_row[0] - 1)
        for at in range(np.uint64(row_starts[row]), np.uint64(end)):
            number = np.uint32(columns[at] + 1)
            counts[at], in_row[number] = in_row[number], 0
        row_starts[row + 1] = end
    return columns[:end], counts[:end], row_starts, known


@kernel
def _weigh(
    columns: Array, counts: Array, starts: Array, factors: Array, sublinear: bool, length: float
) -> Array:
    values = np.empty(len(columns), np.float32)
    damped = 1 + np.log(np.arange(1, 65))
    for at in range(len(values)):
        count = counts[at]
        frequency = float(count)
        if sublinear:
            frequency = damped[np.uint32(count - 1)] if count <= len(damped) else 1 + np.log(count)
        values[at] = frequency * factors[np.uint32(columns[at])]
    for row in range(len(starts) - 1):
        first, end, squares = np.uint64(starts[row]), np.uint64(starts[row + 1]), 0.0
        for at in range(first, end):
            squares += float(values[at]) ** 2
        scale = np.float32(length / np.sqrt(squares))
        for at in range(first, end):
            values[at] *= scale
    return values
