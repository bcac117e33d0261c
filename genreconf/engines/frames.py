"""Cells in a DataFrame, for Spark's own tables and for Connect, which has no RDDs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F  # noqa: N812

from genreconf.engines.cells import Cell, Work

Partition: TypeAlias = Iterable[pa.RecordBatch]

_ADDRESSES: dict[int, dict[int, int]] = {}


def is_connect(spark: object) -> bool:
    """Whether a session or a DataFrame is one of Spark Connect."""
    return ".connect." in type(spark).__module__


def _cells_of(partition: Partition) -> Iterator[Cell]:
    rows = (row for batch in partition for row in zip(batch["key"], batch["data"], strict=True))
    return ((key.as_py(), data.as_buffer()) for key, data in rows)


@dataclass(frozen=True)
class FrameCells:
    """`Cells`, as rows. The next stage gets what `read` makes of each partition."""

    frame: DataFrame
    read: Callable[[Partition], Iterable[Any]] = _cells_of

    @classmethod
    def numbers(cls, spark: SparkSession, count: int, partitions: int) -> "FrameCells":
        """Empty cells with the keys from 0 up."""
        numbers = spark.range(count, numPartitions=partitions)
        return cls(numbers.selectExpr("id as key", "binary('') as data"))

    def stage(self, work: Work) -> "FrameCells":
        """The cells that `work` makes of each partition."""
        return FrameCells(self._addressed(work, lambda _: 0))

    def shuffle(self, work: Work, partitions: int, route: Callable[[int], int]) -> "FrameCells":
        """A stage whose cells each go to partition `route(key) % partitions`."""
        addresses = _addresses(self.frame.sparkSession, partitions)
        addressed = self._addressed(work, lambda key: addresses[route(key) % partitions])
        return FrameCells(addressed.repartition(partitions, "address"))

    def store(self) -> tuple["FrameCells", dict[int, int]]:
        """Work the cells out, and keep them on the executors' disks. Gives each key's bytes."""
        stored = self.frame.persist(StorageLevel.DISK_ONLY)
        # As one row, which arrives whole or not at all.
        (sizes,) = stored.agg(F.collect_list(F.struct("key", F.length("data")))).collect()[0]
        return FrameCells(stored), dict(sizes)

    def free(self) -> None:
        """Let go of stored cells."""
        self.frame.unpersist()

    def collect(self, streamed: bool) -> Iterable[Cell]:
        """Bring the cells to the driver, all at once or else partition by partition."""
        # A DataFrame's own iterator keeps every partition in the driver's JVM until the last.
        source = self.frame if is_connect(self.frame) or not streamed else self.frame.rdd
        rows = source.toLocalIterator() if streamed else source.collect()
        return ((row.key, row.data) for row in rows)

    def _addressed(self, work: Work, address: Callable[[int], int]) -> DataFrame:
        rows = partial(_rows, self.read, work, address)
        return self.frame.mapInArrow(rows, "key long, address long, data binary")


def _addresses(spark: SparkSession, partitions: int) -> dict[int, int]:
    """For each partition, a number that Spark's hash sends there. Finding them takes a job."""
    if partitions not in _ADDRESSES:
        hashes = spark.range(32 * partitions, numPartitions=1).select("id", F.hash("id")).collect()
        _ADDRESSES[partitions] = {hashed % partitions: number for number, hashed in hashes}
    return _ADDRESSES[partitions]


def _rows(
    read: Callable[[Partition], Iterable[Any]],
    work: Work,
    address: Callable[[int], int],
    partition: Partition,
) -> Iterator[pa.RecordBatch]:
    for key, data in work(read(partition)):
        offsets = pa.array([0, len(data)], pa.int32()).buffers()[1]
        column = pa.Array.from_buffers(pa.binary(), 1, [None, offsets, pa.py_buffer(data)])
        yield pa.record_batch({"key": [key], "address": [address(key)], "data": column})
