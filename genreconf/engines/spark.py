"""The Spark engine.

Workers read the files themselves, with the same readers as the local engine. Every stage is a
`mapInArrow` that gives cells, each of which holds a whole batch or a piece of a result.
"""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain
from typing import Any, TypeAlias

import pyarrow as pa
from pyspark import StorageLevel, TaskContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F  # noqa: N812

from genreconf.engines import cells
from genreconf.engines.base import R, S, Split, Step, Task, apply, from_bytes, summarise, to_bytes
from genreconf.engines.cells import Cells
from genreconf.engines.shipping import Parcel, is_connect

Partition: TypeAlias = Iterable[pa.RecordBatch]
Keyed: TypeAlias = Iterator[tuple[int, pa.RecordBatch]]
"""Batches, each with a key that gives its place in the input."""
Opener: TypeAlias = Callable[[Partition], Keyed]
"""Turns a partition of a DataFrame into batches of records."""

_FAN_IN = 8  # The driver merges at most this many summaries, and each worker about as many.
_TASKS_PER_CORE = 4
_CELLS_PER_PARTITION = 128  # Of about a megabyte each.


class SparkEngine:
    """Runs on a session, which it stops at the end only if it `owns` it."""

    def __init__(self, spark: SparkSession, owns: bool = False) -> None:
        self.spark = spark
        self._owns = owns
        self._folder = tempfile.TemporaryDirectory(prefix="genreconf-")
        self._cached: list[DataFrame] = []
        self._keys: dict[int, list[int]] = {}

    @property
    def cores(self) -> int:
        """How many tasks run at once. Connect does not tell, so there it is a setting."""
        if is_connect(self.spark):
            return int(self.spark.conf.get("spark.default.parallelism", None) or 8)
        return self.spark.sparkContext.defaultParallelism

    def read(self, splits: Sequence[Split]) -> "SparkRecords":
        """The records of the splits. If these are fewer than the cores, batches are dealt out."""
        cheap = all(split.cheap for split in splits)
        partitions = min(
            len(splits), max(self.cores * (1 if cheap else _TASKS_PER_CORE), len(splits) // 8)
        )
        frame = self.spark.range(len(splits), numPartitions=partitions)
        opener = partial(_open_splits, splits)
        return SparkRecords(self, frame, opener, partitions, cheap=cheap)

    def read_frame(self, frame: DataFrame, opener: Opener) -> "SparkRecords":
        """The records that `opener` makes of a DataFrame."""
        partitions = self.cores if is_connect(self.spark) else frame.rdd.getNumPartitions()
        return SparkRecords(self, frame, opener, partitions, cheap=False)

    def close(self) -> None:
        """Free the cached records and shipped files."""
        for frame in self._cached:
            frame.unpersist()
        if self._owns:
            self.spark.stop()
            self._folder.cleanup()
        else:  # Executors that join later still fetch every file that the session was given.
            _FOLDERS_IN_USE.append(self._folder)

    def ship(self, value: object) -> Parcel:
        """Make a value available to the workers."""
        return Parcel.of(value, self.spark, self._folder.name)

    def stage(self, frame: DataFrame, work: Callable[[Partition], Cells]) -> DataFrame:
        """The cells that `work` makes of each partition."""
        return frame.mapInArrow(partial(cells.run_stage, self.ship(work)), cells.SCHEMA)

    def fetch(self, frame: DataFrame, values: int | None = None) -> Cells:
        """Stream cells to the driver. A known number of small `values` takes a single job."""
        inline_bytes = min(cells.FETCH_BYTES // values, 4 << 20) if values else 0
        yield from cells.fetch(self.cache(frame), inline_bytes)
        self._cached.pop(self._cached.index(frame)).unpersist()

    def cache(self, frame: DataFrame) -> DataFrame:
        """Keep cells on the executors' disks until the engine is closed."""
        self._cached.append(frame.persist(StorageLevel.DISK_ONLY))
        return frame

    def keys_apart(self, count: int) -> list[int]:
        """Keys that Spark's hash sends to `count` different partitions."""
        if count not in self._keys:
            keys = self.spark.range(64 * count, numPartitions=1).select("id", F.hash("id"))
            self._keys[count] = list(
                {hashed % count: key for key, hashed in keys.collect()}.values()
            )
        return self._keys[count]


_FOLDERS_IN_USE: list[tempfile.TemporaryDirectory[str]] = []


@dataclass(frozen=True)
class SparkRecords:
    """The batches that `opener` makes of each partition of `frame`, after `steps`."""

    engine: SparkEngine
    frame: DataFrame
    opener: Opener
    partitions: int
    cheap: bool
    steps: tuple[Step, ...] = ()

    def map(self, step: Step) -> "SparkRecords":
        """The records after one more step."""
        return replace(self, steps=(*self.steps, step))

    def kept(self) -> "SparkRecords":
        """The same records, read once and spread evenly over the cores."""
        if self.cheap and self.partitions >= self.engine.cores:
            return self
        read = self.engine.cache(self._cells(steps=()))
        partitions = max(self.engine.cores, read.count() // _CELLS_PER_PARTITION)
        dealt = self.engine.cache(read.repartition(partitions))
        return SparkRecords(self.engine, dealt, _open_cells, partitions, True, self.steps)

    def reduce(self, start: Callable[[], S]) -> S:
        """Summaries are merged on the workers until few are left."""
        work = partial(_summarise, self.opener, self.steps, start)
        summaries, count = self.engine.stage(self.frame, work), self.partitions
        while count > _FAN_IN:
            count = -(-count // _FAN_IN)
            together = summaries.repartition(count, cells.number_of_value())
            summaries = self.engine.stage(together.sortWithinPartitions("key"), _merge)
        total: S = _merged(self.engine.fetch(summaries, count))
        return total

    def gather(self, tasks: Sequence[Task[R]]) -> list[R]:
        """One shuffle brings each task its records."""
        by_key = dict(zip(self.engine.keys_apart(len(tasks)), tasks, strict=True))
        selects = {key: task.select for key, task in by_key.items()}
        sent = self.engine.stage(self.frame, partial(_send, self.opener, self.steps, selects))
        done = self.engine.stage(sent.repartition(len(tasks), "key"), partial(_run_task, by_key))
        results = dict(cells.unpack(self.engine.fetch(done, len(tasks))))
        return [results[key] for key in by_key]

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Work out all batches on the executors, then fetch them a few at a time."""
        spread, cores = self, self.engine.cores
        if self.steps and self.partitions < cores:
            spread = replace(
                self, frame=self._cells(steps=()).repartition(cores), opener=_open_cells
            )
        return (from_bytes(data) for _, data in self.engine.fetch(spread._cells(self.steps)))

    def _cells(self, steps: Sequence[Step]) -> DataFrame:
        return self.engine.stage(self.frame, partial(_to_cells, self.opener, steps))


def _open_splits(splits: Sequence[Split], partition: Partition) -> Keyed:
    for numbers in partition:
        for number in numbers["id"].to_pylist():
            yield from enumerate(splits[number].batches(), start=number << 32)


def _open_cells(partition: Partition) -> Keyed:
    return ((key, from_bytes(data)) for key, data in cells.cells_of(partition))


def _to_cells(opener: Opener, steps: Sequence[Step], partition: Partition) -> Cells:
    return ((key, to_bytes(apply(steps, batch))) for key, batch in opener(partition))


def _summarise(
    opener: Opener, steps: Sequence[Step], start: Callable[[], S], partition: Partition
) -> Cells:
    batches = (apply(steps, batch) for _, batch in opener(partition))
    return cells.pack(_partition_number(), summarise(start, batches))


def _merge(partition: Partition) -> Cells:
    summaries = cells.cells_of(partition)
    for first in summaries:  # A partition may have none.
        yield from cells.pack(_partition_number(), _merged(chain([first], summaries)))


def _merged(packed: Iterable[tuple[int, Any]]) -> Any:
    return reduce(lambda total, part: total.merge(part), (one for _, one in cells.unpack(packed)))


def _send(
    opener: Opener, steps: Sequence[Step], selects: dict[int, Step], partition: Partition
) -> Cells:
    for _, batch in opener(partition):
        ready = apply(steps, batch)
        yield from ((key, to_bytes(select(ready))) for key, select in selects.items())


def _run_task(tasks: dict[int, Task[Any]], partition: Partition) -> Cells:
    keys, batches = zip(*_open_cells(partition), strict=True)
    return cells.pack(keys[0], tasks[keys[0]].run(pa.Table.from_batches(batches)))


def _partition_number() -> int:
    context = TaskContext.get()
    assert context is not None
    return context.partitionId()
