"""A random sample of the open records. Models and thresholds are judged on it, on the driver."""

from typing import Self

import numpy as np
import pyarrow as pa

from genreconf.nightly.open_records import OpenRecord

SAMPLE_SIZE = 4000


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


class Survey(LowestDraws):
    """Samples the records that are left to the model and the rules."""

    def __init__(self) -> None:
        super().__init__(SAMPLE_SIZE)

    def add(self, batch: pa.RecordBatch) -> None:
        """Add a batch of open records."""
        records = OpenRecord(batch)
        self.include(records.take(records.is_left_to_machine))
