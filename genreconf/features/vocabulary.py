"""The known terms of one column, and their tf or tf-idf weights."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genreconf.arrays import Array, Matrix, matrix
from genreconf.features.terms import Terms
from genreconf.kernels import kernel
from genreconf.tally import look_up, numbered_slots

MAX_TERMS = 1 << 21
IDF_POWERS = {"tf": 0.0, "mild": 0.3, "tfidf": 1.0}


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

    def vectors(self, terms: Terms, length: float = 1.0) -> tuple[Matrix, Array]:
        """Rows of the given Euclidean length, and how many terms of each row were known."""
        numbers = look_up(self._slots, terms.keys)
        values, columns, starts, known = _weigh(
            numbers, terms.starts, self.factors, self.sublinear, length
        )
        return matrix(values, columns, starts, self.width), known

    @cached_property
    def _slots(self) -> Array:
        return numbered_slots(self.keys)

    def __reduce__(self) -> tuple[object, ...]:
        """Travel without the look-up table, which is larger, and quick to build."""
        return type(self), (self.keys, self.factors, self.sublinear)


@kernel
def _weigh(
    numbers: Array, starts: Array, factors: Array, sublinear: bool, length: float
) -> tuple[Array, Array, Array, Array]:
    """Count, weigh and scale each row. `numbers` are columns plus one, and 0 for unknown terms."""
    values = np.empty(len(numbers), np.float32)
    columns = np.empty(len(numbers) + 1, np.int32)
    row_starts = np.zeros(len(starts), np.int32)
    known = np.empty(len(starts) - 1, np.int64)
    counts = np.zeros(len(factors) + 1, np.int32)
    damped = 1 + np.log(np.arange(1, 65))
    end = 0
    for row in range(len(known)):
        first = end
        counts[0] = 1  # So that unknown terms never look new.
        for number in numbers[starts[row] : starts[row + 1]]:
            columns[np.uint64(end)] = number - 1
            end += counts[np.uint32(number)] == 0
            counts[np.uint32(number)] += 1
        known[row] = starts[row + 1] - starts[row] - (counts[0] - 1)
        squares = 0.0
        for at in range(np.uint64(first), np.uint64(end)):
            count = counts[np.uint32(columns[at] + 1)]
            counts[np.uint32(columns[at] + 1)] = 0
            frequency = float(count)
            if sublinear:
                frequency = damped[count - 1] if count <= len(damped) else 1 + np.log(count)
            values[at] = frequency * factors[np.uint32(columns[at])]
            squares += float(values[at]) ** 2
        scale = np.float32(length / np.sqrt(squares))
        for at in range(np.uint64(first), np.uint64(end)):
            values[at] *= scale
        row_starts[row + 1] = end
    return values[:end], columns[:end], row_starts, known
