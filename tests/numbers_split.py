"""A split, a summary and a step that Spark's workers can import."""

from dataclasses import dataclass

import pyarrow as pa
from pyspark import TaskContext

from genreconf.errors import UserError


@dataclass(frozen=True)
class Numbers:
    start: int
    stop: int
    cheap: bool = False

    def batches(self):
        for start in range(self.start, max(self.stop, self.start + 1), 7):
            if start < 0:
                raise UserError("Negative.")
            yield pa.record_batch(
                {"n": pa.array(range(start, min(start + 7, self.stop)), pa.int64())}
            )


class Seen(list):
    def add(self, batch):
        self.extend(batch["n"].to_pylist())

    def merge(self, other):
        return Seen(self + other)


def multiples(factor, batch):
    return batch.filter(batch["n"].to_numpy() % factor == 0)


def with_partition(batch):
    return batch.append_column("partition", pa.repeat(TaskContext.get().partitionId(), len(batch)))
