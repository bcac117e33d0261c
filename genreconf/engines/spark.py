"""The Spark engine.

Workers read the files themselves, with the same readers as the local engine. Every stage makes
cells, each of which holds a whole batch or a piece of a result.
"""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain
from typing import Any, TypeAlias

import pyarrow as pa
from pyspark import SparkContext, TaskContext
from pyspark.sql import DataFrame, SparkSession

from genreconf.engines import cells
from genreconf.engines.base import (
    Add,
    R,
    S,
    Split,
    Step,
    Task,
    add_to_itself,
    apply,
    from_bytes,
    summarise,
    to_bytes,
)
from genreconf.engines.cells import Cell, Cells, Work
from genreconf.engines.frames import FrameCells, is_connect
from genreconf.engines.rdds import RddCells
from genreconf.engines.shipping import ShippedValue

Keyed: TypeAlias = Iterator[tuple[int, pa.RecordBatch]]
"""Batches, each with a key that gives its place in the input."""
Opener: TypeAlias = Callable[[Iterable[Any]], Keyed]
"""Turns a partition into batches of records."""

Conversion: TypeAlias = Callable[[int, Iterable[pa.RecordBatch]], Iterator[pa.RecordBatch]]
"""Turns a DataFrame's partition, by its number and its rows, into at least one batch of records."""

_FAN_IN = 8  # The driver merges at most this many summaries, and each worker about as many.
_TASKS_PER_CORE, _SPLITS_PER_TASK = 4, 8
_MOST_WAITING = 1.15  # How much longer a pass may take because its last round leaves cores idle.
_PARTITION_BYTES = 128 << 20
_BATCH_BITS = 32  # A batch's key is the number of its split or partition, and then its own.

_FOLDERS_IN_USE: list[tempfile.TemporaryDirectory[str]] = []


class SparkEngine:
    """Runs on a session or a bare context, and ends with `stop` if it is given one."""

    def __init__(
        self, spark: SparkSession | SparkContext, stop: Callable[[], None] | None = None
    ) -> None:
        self.spark, self._stop = spark, stop
        self._cluster = spark if is_connect(spark) else getattr(spark, "sparkContext", spark)
        self._folder = tempfile.TemporaryDirectory(prefix="genreconf-")
        self._stored: list[Cells] = []

    @property
    def cores(self) -> int:
        """How many tasks run at once. Connect does not tell, so there it is a setting."""
        if isinstance(self._cluster, SparkContext):
            return self._cluster.defaultParallelism
        return int(self._cluster.conf.get("spark.default.parallelism", None) or 8)

    def whole_rounds(self, tasks: int) -> int:
        """At least so many tasks, and the same number for each core."""
        return max(-(-tasks // self.cores), 1) * self.cores

    def read(self, splits: Sequence[Split]) -> "SparkRecords":
        """The records of the splits. Unless these suit the cores, batches are dealt out later."""
        count, cheap = len(splits), all(split.cheap for split in splits)
        spread = cheap and self.whole_rounds(count) <= count * _MOST_WAITING
        least = 1 if cheap else self.cores * _TASKS_PER_CORE
        partitions = min(count, self.whole_rounds(max(least, count // _SPLITS_PER_TASK)))
        slots = max(partitions, self.cores)  # Idle ones start their workers meanwhile.
        numbers: Cells = (
            RddCells.numbers(self._cluster, count, slots)
            if isinstance(self._cluster, SparkContext)
            else FrameCells.numbers(self._cluster, count, slots)
        )
        return SparkRecords(self, numbers, partial(_open_splits, splits), partitions, spread)

    def read_frame(self, frame: DataFrame, convert: Conversion) -> "SparkRecords":
        """A DataFrame's rows, converted to records."""
        partitions = self.cores if is_connect(frame) else frame.rdd.getNumPartitions()
        source = FrameCells(frame if partitions else frame.repartition(1), iter)
        return SparkRecords(self, source, partial(_open_rows, convert), partitions, spread=False)

    def close(self) -> None:
        """Free the stored records and shipped files."""
        for stored in self._stored:
            stored.free()
        if self._stop:
            self._stop()
            self._folder.cleanup()
        else:  # Executors that join later still fetch every file that the session was given.
            _FOLDERS_IN_USE.append(self._folder)

    def ship(self, value: object) -> ShippedValue:
        """Make a value available to the workers."""
        cluster = self._cluster
        if isinstance(cluster, SparkContext):
            return ShippedValue.of(value, self._folder.name, cluster.addFile)
        return ShippedValue.of(value, self._folder.name, partial(cluster.addArtifact, file=True))

    def work(self, function: Callable[..., Iterator[Cell]], *arguments: object) -> Work:
        """A function of some arguments and then a partition, shipped."""
        return partial(cells.run_shipped, self.ship(partial(function, *arguments)))

    def store(self, made: Cells) -> tuple[Cells, dict[int, int]]:
        """Keep cells until the engine is closed."""
        stored, sizes = made.store()
        self._stored.append(stored)
        return stored, sizes

    def fetch(self, made: Cells) -> Iterator[Cell]:
        """Work out all cells on the executors, then stream them to the driver in order of key."""
        stored, sizes = self.store(made)
        yield from cells.in_order(stored, sizes)
        self._stored.remove(stored)
        stored.free()


@dataclass(frozen=True)
class SparkRecords:
    """The batches that `opener` makes of each partition of `source`, after `steps`.

    They are `spread` if they are cheap to get again, and each core has about as many.
    """

    engine: SparkEngine
    source: Cells
    opener: Opener
    partitions: int
    spread: bool
    steps: tuple[Step, ...] = ()

    def map(self, step: Step) -> "SparkRecords":
        """The records after one more step."""
        return replace(self, steps=(*self.steps, step))

    def cache(self) -> "SparkRecords":
        """The same records, read and put through their steps once, and spread evenly."""
        if self.spread and not self.steps:
            return self
        read, sizes = self.engine.store(self.source.stage(self._work(_to_cells, self.steps)))
        wanted = self.engine.whole_rounds(sum(sizes.values()) // _PARTITION_BYTES)
        partitions, route = cells.ranges(sizes, wanted)
        dealt, _ = self.engine.store(read.shuffle(iter, partitions, route))
        return SparkRecords(self.engine, dealt, _open_cells, partitions, spread=True)

    def reduce(self, start: Callable[[], S], add: Add[S] = add_to_itself) -> S:
        """Summaries are merged on the workers until few are left."""
        work = self._work(_summarise, self.steps, start, add)
        source, count = self.source, self.partitions
        while count > _FAN_IN:
            count = -(-count // _FAN_IN)
            source, work = source.shuffle(work, count, cells.number_of), self.engine.work(_merge)
        total: S = _merged(self.engine.fetch(source.stage(work)))
        return total

    def run_tasks(self, tasks: Sequence[Task[R]]) -> list[R]:
        """One shuffle brings each task its records."""
        send = self._work(_send, self.steps, [task.select for task in tasks])
        done = self.source.shuffle(send, len(tasks), int).stage(self.engine.work(_run_task, tasks))
        return [result for _, result in cells.unpack(self.engine.fetch(done))]

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Work out all batches on the executors, then fetch them a few at a time."""
        records = replace(self, steps=()).cache() if self.steps else self
        made = records.source.stage(records._work(_to_cells, self.steps))
        return (from_bytes(data) for _, data in self.engine.fetch(made))

    def _work(self, function: Callable[..., Iterator[Cell]], *arguments: object) -> Work:
        return self.engine.work(function, self.opener, *arguments)


def _open_splits(splits: Sequence[Split], partition: Iterable[Cell]) -> Keyed:
    for number, _ in partition:
        yield from enumerate(splits[number].batches(), start=number << _BATCH_BITS)


def _open_rows(convert: Conversion, partition: Iterable[pa.RecordBatch]) -> Keyed:
    number = _partition_number()
    return enumerate(convert(number, partition), start=number << _BATCH_BITS)


def _open_cells(partition: Iterable[Cell]) -> Keyed:
    return ((key, from_bytes(data)) for key, data in cells.checked(partition))


def _to_cells(opener: Opener, steps: Sequence[Step], partition: Iterable[Any]) -> Iterator[Cell]:
    return ((key, to_bytes(apply(steps, batch))) for key, batch in opener(partition))


def _summarise(
    opener: Opener,
    steps: Sequence[Step],
    start: Callable[[], S],
    add: Add[S],
    partition: Iterable[Any],
) -> Iterator[Cell]:
    batches = (apply(steps, batch) for _, batch in opener(partition))
    for first in batches:  # A partition may have none.
        yield from cells.pack(_partition_number(), summarise(start, add, chain([first], batches)))


def _merge(partition: Iterable[Cell]) -> Iterator[Cell]:
    summaries = iter(partition)
    for first in summaries:  # A partition may have none.
        yield from cells.pack(_partition_number(), _merged(chain([first], summaries)))


def _merged(packed: Iterable[Cell]) -> Any:
    return reduce(lambda total, part: total.merge(part), (one for _, one in cells.unpack(packed)))


def _send(
    opener: Opener, steps: Sequence[Step], selects: Sequence[Step], partition: Iterable[Any]
) -> Iterator[Cell]:
    for _, batch in opener(partition):
        ready = apply(steps, batch)
        yield from enumerate(to_bytes(select(ready)) for select in selects)


def _run_task(tasks: Sequence[Task[Any]], partition: Iterable[Cell]) -> Iterator[Cell]:
    keys, batches = zip(*_open_cells(partition), strict=True)
    return cells.pack(keys[0], tasks[keys[0]].run(pa.Table.from_batches(batches)))


def _partition_number() -> int:
    context = TaskContext.get()
    assert context is not None
    return context.partitionId()
