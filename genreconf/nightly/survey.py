"""A random sample of the open records. Models and thresholds are judged on it, on the driver."""

from collections import Counter
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.nightly.open_records import OpenRecord

SAMPLE_SIZE = 3000


class LowestDraws:
    """Of the records that are added, the `size` with the lowest draws, and how many there were."""

    def __init__(self, size: int) -> None:
        self._size, self.count = size, 0
        self.records = OpenRecord.concatenate([])

    def include(self, records: OpenRecord) -> None:
        """Draw from more records."""
        self.count += len(records)
        limit = self.records.draw[-1] if 0 < self._size == len(self.records) else 1
        self._keep(records.take(records.draw <= limit))

    def merge(self, other: Self) -> Self:
        """Draw from another sample too."""
        self.count += other.count
        self._keep(other.records)
        return self

    def _keep(self, more: OpenRecord) -> None:
        pool = OpenRecord.concatenate([self.records, more])
        self.records = pool.take(np.lexsort((pool.position, pool.draw))[: self._size])


class Survey:
    """Samples the records that are left to the model and the rules: tonight's, and all others."""

    def __init__(self, tonight: int) -> None:
        self.by_day = Counter[int]()
        self._tonight = tonight
        self._strata = LowestDraws(SAMPLE_SIZE), LowestDraws(SAMPLE_SIZE)

    @cached_property
    def records(self) -> OpenRecord:
        """The sample."""
        return OpenRecord.concatenate(stratum.records for stratum in self._strata)

    def stands_for(self, days: Array) -> Array:
        """How many records a sampled one of each of these days stands for."""
        tonights, earlier = (part.count / max(len(part.records), 1) for part in self._strata)
        return np.where(days == self._tonight, tonights, earlier)

    def add(self, batch: pa.RecordBatch) -> None:
        """Add a batch of open records."""
        records = OpenRecord(batch)
        is_left, is_tonights = records.is_left_to_machine, records.day == self._tonight
        self.by_day.update(counts_of(records.day[is_left]))
        for stratum, is_in in zip(self._strata, (is_tonights, ~is_tonights), strict=True):
            stratum.include(records.take(is_left & is_in))

    def merge(self, other: Self) -> Self:
        """Add another survey."""
        self.by_day += other.by_day
        for stratum, more in zip(self._strata, other._strata, strict=True):
            stratum.merge(more)
        return self


def counts_of(numbers: Array) -> dict[int, int]:
    """How often each number occurs."""
    distinct, counts = np.unique(numbers, return_counts=True)
    return dict(zip(distinct.tolist(), counts.tolist(), strict=True))
