"""The Spark engine.

Workers read the files themselves, with the same readers as the local engine. Between stages a
whole Arrow batch travels as one binary cell, so the JVM shuffles and caches it without looking at
its rows. Every stage is a `mapInArrow` from such cells to such cells.
"""

import functools
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F  # noqa: N812

from genreconf.engines.base import R, S, Split, Step, Task, apply, from_bytes, summarise, to_bytes
from genreconf.engines.shipping import Parcel, is_connect
from genreconf.errors import UserError

Keyed: TypeAlias = Iterator[tuple[int, pa.RecordBatch]]
"""Batches, each with a key that gives its place in the input."""
Opener: TypeAlias = Callable[[Iterable[pa.RecordBatch]], Keyed]
"""Turns a partition of a DataFrame into batches of records."""

_CELLS = "key long, data binary"
_FAILED = -1  # The key of a cell that holds the message of a `UserError`.
_FAN_IN = 8  # The driver merges at most this many summaries, and so does each worker.
_TASKS_PER_CORE = 4
_PARTITION_BYTES = 128 << 20
_CELL_BYTES = 1 << 20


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
        opener = functools.partial(_open_splits, splits)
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

    def stage(
        self, frame: DataFrame, work: Callable[[Any], Iterable[tuple[int, Any]]]
    ) -> DataFrame:
        """The cells that `work` makes of each partition."""
        return frame.mapInArrow(functools.partial(_run_stage, self.ship(work)), _CELLS)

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
        cells = self.engine.cache(self._cells(steps=()))
        count = cells.count()
        partitions = max(self.engine.cores, count * _CELL_BYTES // _PARTITION_BYTES)
        dealt = self.engine.cache(cells.repartition(partitions))
        return SparkRecords(self.engine, dealt, _open_cells, partitions, True, self.steps)

    def reduce(self, start: Callable[[], S]) -> S:
        """Summaries are merged on the workers until few are left."""
        work = functools.partial(_summarise, self.opener, self.steps, start)
        summaries, count = self.engine.stage(self.frame, work), self.partitions
        while count > _FAN_IN:
            count = -(-count // _FAN_IN)
            summaries = self.engine.stage(summaries.repartition(count), _merge_cells)
        total: S = _merged(_checked(summaries.collect()))
        return total

    def gather(self, tasks: Sequence[Task[R]]) -> list[R]:
        """One shuffle brings each task its records."""
        keys = self.engine.keys_apart(len(tasks))
        selects = dict(zip(keys, (task.select for task in tasks), strict=True))
        runs = dict(zip(keys, (task.run for task in tasks), strict=True))
        sent = self.engine.stage(
            self.frame, functools.partial(_send, self.opener, self.steps, selects)
        )
        done = self.engine.stage(
            sent.repartition(len(tasks), "key"), functools.partial(_run_task, runs)
        )
        results = {key: pickle.loads(data) for key, data in _checked(done.collect())}
        return [results[key] for key in keys]

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Work out all batches on the executors, then fetch them a partition at a time."""
        spread = self if not self.steps or self.partitions >= self.engine.cores else self._dealt()
        cells = self.engine.cache(spread._cells(self.steps))
        (size,) = cells.select(F.sum(F.length("data"))).collect()[0]
        if size > _PARTITION_BYTES // 4:
            rows = cells.repartitionByRange(size // (_PARTITION_BYTES // 4) + 1, "key")
            fetched = rows.sortWithinPartitions("key").toLocalIterator()
        else:
            fetched = iter(sorted(cells.collect(), key=lambda row: row.key))
        for _, data in _checked(fetched):
            yield from_bytes(data)

    def _dealt(self) -> "SparkRecords":
        cores = self.engine.cores
        cells = self._cells(steps=()).repartition(cores)
        return replace(self, frame=cells, opener=_open_cells, partitions=cores)

    def _cells(self, steps: Sequence[Step]) -> DataFrame:
        return self.engine.stage(self.frame, functools.partial(_pack, self.opener, steps))


def _run_stage(work: Parcel, partition: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """A `UserError` travels on as a cell, since Spark would retry it and bury it in tracebacks."""
    try:
        for key, data in work.open()(partition):
            yield _cell(key, data)
    except UserError as error:
        yield _cell(_FAILED, str(error).encode())


def _cell(key: int, data: bytes | pa.Buffer) -> pa.RecordBatch:
    offsets = pa.array([0, len(data)], pa.int32()).buffers()[1]
    column = pa.Array.from_buffers(pa.binary(), 1, [None, offsets, pa.py_buffer(data)])
    return pa.record_batch({"key": pa.array([key], pa.int64()), "data": column})


def _checked(cells: Iterable[Any]) -> Iterator[tuple[int, Any]]:
    for key, data in cells:
        if key == _FAILED:
            raise UserError(bytes(data).decode())
        yield key, data


def _cells_of(partition: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, pa.Buffer]]:
    rows = (row for batch in partition for row in zip(batch["key"], batch["data"], strict=True))
    return _checked((key.as_py(), data.as_buffer()) for key, data in rows)


def _open_splits(splits: Sequence[Split], partition: Iterable[pa.RecordBatch]) -> Keyed:
    for numbers in partition:
        for number in numbers["id"].to_pylist():
            yield from enumerate(splits[number].batches(), start=number << 32)


def _open_cells(partition: Iterable[pa.RecordBatch]) -> Keyed:
    return ((key, from_bytes(data)) for key, data in _cells_of(partition))


def _pack(opener: Opener, steps: Sequence[Step], partition: Any) -> Iterator[tuple[int, Any]]:
    return ((key, to_bytes(apply(steps, batch))) for key, batch in opener(partition))


def _summarise(
    opener: Opener, steps: Sequence[Step], start: Callable[[], S], partition: Any
) -> Iterator[tuple[int, bytes]]:
    batches = (apply(steps, batch) for _, batch in opener(partition))
    yield 0, pickle.dumps(summarise(start, batches))


def _merged(cells: Iterable[tuple[int, Any]]) -> Any:
    summaries = (pickle.loads(data) for _, data in cells)
    return functools.reduce(lambda total, part: total.merge(part), summaries)


def _merge_cells(partition: Any) -> Iterator[tuple[int, bytes]]:
    if cells := list(_cells_of(partition)):
        yield 0, pickle.dumps(_merged(cells))


def _send(
    opener: Opener, steps: Sequence[Step], selects: dict[int, Step], partition: Any
) -> Iterator[tuple[int, Any]]:
    for _, batch in opener(partition):
        ready = apply(steps, batch)
        yield from ((key, to_bytes(select(ready))) for key, select in selects.items())


def _run_task(
    runs: dict[int, Callable[[pa.Table], R]], partition: Any
) -> Iterator[tuple[int, bytes]]:
    if cells := list(_open_cells(partition)):
        key = cells[0][0]
        yield key, pickle.dumps(runs[key](pa.Table.from_batches(batch for _, batch in cells)))
