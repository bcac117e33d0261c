"""Cells in an RDD, for files on a classic session.

An RDD needs no Spark SQL, which takes longer to start than most jobs do to run.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from pyspark import RDD, Accumulator, AccumulatorParam, SparkContext, StorageLevel

from genreconf.engines.cells import Cell, Work


@dataclass(frozen=True)
class RddCells:
    """`Cells`, as pairs in an RDD."""

    rdd: RDD[Cell]

    @classmethod
    def numbers(cls, context: SparkContext, count: int, partitions: int) -> "RddCells":
        """Empty cells with the keys from 0 up."""
        return cls(context.parallelize(range(count), partitions).map(lambda key: (key, b"")))

    def stage(self, work: Work) -> "RddCells":
        """The cells that `work` makes of each partition."""
        return RddCells(self.rdd.mapPartitions(work))

    def shuffle(self, work: Work, partitions: int, route: Callable[[int], int]) -> "RddCells":
        """A stage whose cells each go to partition `route(key) % partitions`."""
        return RddCells(self.rdd.mapPartitions(work).partitionBy(partitions, route))

    def store(self) -> tuple["RddCells", dict[int, int]]:
        """Work the cells out, and keep them on the executors' disks. Gives each key's bytes."""
        sizes = self.rdd.context.accumulator({}, _Union())
        stored = self.rdd.mapPartitions(partial(_measure, sizes)).persist(StorageLevel.DISK_ONLY)
        stored._jrdd.count()  # Python's own count would start a second worker for each task.
        return RddCells(stored), dict(sizes.value)

    def free(self) -> None:
        """Let go of stored cells."""
        self.rdd.unpersist()

    def collect(self, streamed: bool) -> Iterable[Cell]:
        """Bring the cells to the driver, all at once or else partition by partition."""
        return self.rdd.toLocalIterator() if streamed else self.rdd.collect()


class _Union(AccumulatorParam[dict[int, int]]):
    """A task that runs twice adds the same entries twice, which does no harm."""

    def zero(self, value: dict[int, int]) -> dict[int, int]:
        return {}

    def addInPlace(self, value1: dict[int, int], value2: dict[int, int]) -> dict[int, int]:  # noqa: N802
        value1.update(value2)
        return value1


def _measure(sizes: Accumulator[dict[int, int]], cells: Iterable[Cell]) -> Iterator[Cell]:
    for key, data in cells:
        sizes.add({key: len(data)})
        yield key, data
