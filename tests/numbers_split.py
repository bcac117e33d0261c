"""A split, and summaries, steps and tasks that Spark's workers can import."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from pyspark import TaskContext

from genreconf.engines.sizing import MOST_BYTES
from genreconf.errors import UserError


@dataclass(frozen=True)
class Numbers:
    start: int
    stop: int
    cheap: bool = False

    @property
    def size(self):
        return 8 * (self.stop - self.start)

    def batches(self):
        for start in range(self.start, max(self.stop, self.start + 1), 7):
            if start < 0:
                raise UserError("Negative.")
            yield pa.record_batch(
                {"n": pa.array(range(start, min(start + 7, self.stop)), pa.int64())}
            )


@dataclass(frozen=True)
class Noted:
    """A split of a whole task's size, which notes in a folder each time that it is read."""

    folder: Path
    number: int
    cheap: bool = True
    size: int = MOST_BYTES

    def batches(self):
        tempfile.mkstemp(prefix=f"{self.number}-", dir=self.folder)
        return Numbers(self.number, 1).batches()


class Seen(list):
    def add(self, batch):
        self.extend(batch["n"].to_pylist())

    def merge(self, other):
        return Seen(self + other)


class Runs(dict):
    @classmethod
    def of(cls, number, batches):
        return cls({number: [n for batch in batches for n in batch["n"].to_pylist()]})

    def merge(self, other):
        return Runs(self | other)

    def in_order(self):
        return [n for number in sorted(self) for n in self[number]]


def total(table):
    return sum(table["n"].to_pylist())


def many_bytes(_):
    return bytes(range(256)) * 300_000


def description(_):
    """On Connect the server sets the description, and a client only tags."""
    names = "spark.job.description", "spark.job.tags"
    return " ".join(TaskContext.get().getLocalProperty(name) for name in names)


def partition_of(_):
    return TaskContext.get().partitionId()


def nothing(batch):
    return batch[:0]


def multiples(factor, batch):
    return batch.filter(batch["n"].to_numpy() % factor == 0)


def tripled(batch):
    return pa.concat_batches([batch] * 3)


def with_partition(batch):
    return batch.append_column("partition", pa.repeat(TaskContext.get().partitionId(), len(batch)))


def remainders(batch):
    return batch["n"].to_numpy() % 6


def part_total(table):
    return [pa.record_batch({"n": [total(table)]})]
