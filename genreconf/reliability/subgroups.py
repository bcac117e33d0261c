"""Subgroups: the records that share a value in a column of `--by`.

Training lists each column's common values, and numbers them from 1. All other values have the
number 0. A record's numbers in all columns are the bytes of its *cell*, which is one integer.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.records import Record

MAX_COLUMNS: Final = 8
MAX_LISTED: Final = 255  # Values of one column. The calibration set could not serve more.

_FEWEST_RECORDS = 20  # A rarer value could neither prove nor refute a target.


@dataclass(frozen=True)
class Subgroups:
    """The listed values of each column of `--by`."""

    values: tuple[tuple[str, ...], ...] = ()

    @classmethod
    def of(cls, counts: Iterable[Counter[str]]) -> "Subgroups":
        """List the commonest values, given each column's number of records by value."""

        def listed(sizes: Counter[str]) -> tuple[str, ...]:
            common = [value for value in sorted(sizes) if sizes[value] >= _FEWEST_RECORDS]
            return tuple(sorted(sorted(common, key=lambda value: -sizes[value])[:MAX_LISTED]))

        return cls(tuple(map(listed, counts)))

    def numbers(self, batch: pa.RecordBatch) -> Array:
        """Records x columns: the number of each record's value."""
        numbers = np.zeros((len(batch), len(self.values)), np.uint8)
        for column, listed in enumerate(self.values):
            places = pc.index_in(values_of(batch, column), pa.array(listed, pa.string()))
            numbers[:, column] = np.asarray(places.fill_null(-1)) + 1
        return numbers

    def cells(self, batch: pa.RecordBatch) -> Array:
        """Each record's cell."""
        return (self.numbers(batch).astype(np.uint64) << self._shifts).sum(axis=1, dtype=np.uint64)

    def numbers_in(self, cells: Array) -> Array:
        """Records x columns: the numbers that the cells hold."""
        return (cells[:, None] >> self._shifts).astype(np.uint8)

    @property
    def _shifts(self) -> Array:
        return 8 * np.arange(len(self.values), dtype=np.uint64)


def values_of(batch: pa.RecordBatch, column: int) -> pa.Array:
    """Each record's value in one column of `--by`, without padding. A missing value is empty."""
    return pc.utf8_trim_whitespace(Record(batch).get(Record.subgroups[column]).fill_null(""))
