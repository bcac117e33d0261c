"""The Spark engine. It needs only DataFrames and `mapInArrow`, so it also runs on Connect.

Workers read the files themselves, with the same readers as the local engine. Every stage makes
cells, each of which holds a whole batch or a piece of a result.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import cast

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F  # noqa: N812
from pyspark.sql.types import StructType

from genreconf.engines import cells, stages
from genreconf.engines.base import (
    Add,
    Assemble,
    Fold,
    R,
    Records,
    Route,
    S,
    Split,
    Step,
    Task,
    add_to_itself,
    from_bytes,
    summarise,
    to_bytes,
)
from genreconf.engines.local import LocalRecords
from genreconf.engines.runner import StageRunner, by_key
from genreconf.engines.shipping import ShippedValue

GATHER_BYTES = 32 << 20  # A pass over fewer records takes the driver less time than a job would.

_DRIVER_THREADS = 2
_FAN_IN = 8  # The driver merges at most this many summaries, and each worker about as many.


class SparkEngine(StageRunner):
    """Opens collections on a session."""

    def read(self, splits: Sequence[Split]) -> "SparkRecords":
        """The records of the splits. If some are too large, their batches are dealt out later."""
        sizes = [split.size for split in splits]
        groups = self.sizing.groups(sizes)
        return SparkRecords(
            self,
            None,
            partial(stages.open_splits, splits, groups),
            partitions=len(groups),
            is_even=self.sizing.is_even(sizes),
            is_cheap=all(split.cheap for split in splits),
            size=sum(sizes),
        )

    def read_frame(self, frame: DataFrame, convert: stages.Conversion) -> "SparkRecords":
        """A DataFrame's rows, converted to records."""
        # A frame without rows may have no partition, and then there would be no batch.
        padded = frame.union(self.spark.createDataFrame([], frame.schema).coalesce(1))
        opener = partial(stages.open_rows, convert)
        return SparkRecords(self, padded, opener, self.sizing.parallelism)


@dataclass(frozen=True)
class SparkRecords:
    """The batches that `opener` makes of each partition, after `steps`.

    Attributes:
        partition_frame: The partitions, or None if each holds only its number.
        is_even: Whether the partitions share out the work well.
        is_cheap: Whether reading the partitions again is as quick as caching them.
        size: About how many bytes all partitions have, if that is known.
        is_stored: Whether the partitions are cached.
    """

    engine: StageRunner
    partition_frame: DataFrame | None
    opener: stages.Opener
    partitions: int
    is_even: bool = False
    is_cheap: bool = False
    size: float = math.inf
    is_stored: bool = False
    steps: tuple[Step, ...] = ()

    def map(self, step: Step) -> "SparkRecords":
        """The records after one more step."""
        return replace(self, steps=(*self.steps, step))

    def cache(self) -> "SparkRecords":
        """The same records, read and put through their steps once, and spread evenly."""
        if self.is_cheap and self.is_even and not self.steps:
            return self
        stored = (self._spread() if self.steps else self)._stored()
        return stored if stored.is_even else replace(stored._spread()._stored(), is_even=True)

    def gather(self) -> Records:
        """The records on the driver if they are few, and otherwise cached."""
        records = self
        if self.size > GATHER_BYTES and not self.is_cheap:  # Documents shrink as they are read.
            records = (self._spread() if self.steps else self)._stored()
        if records.size > GATHER_BYTES:
            return records.cache()
        batches, size = [], 0
        for batch in records._fetched_batches("gather the records"):
            batches.append(batch)
            if (size := size + batch.nbytes) > 2 * GATHER_BYTES:  # The files were well compressed.
                return records.cache()
        return GatheredRecords([batches.copy], _DRIVER_THREADS, engine=self.engine)

    def reduce(self, start: Callable[[], S], add: Add[S] = add_to_itself) -> S:
        """A summary of each partition, and then of all."""
        return self._fold(partial(_summarise, start, add), f"sum up {_name(start)}")

    def fold_runs(self, fold: Fold[S]) -> S:
        """Summarise each partition as one run of batches, in input order."""
        return self._spread()._fold(fold, self._job_label(_name(fold)))

    def run_tasks(self, tasks: Sequence[Task[R]]) -> list[R]:
        """One shuffle brings each task its records."""
        engine, names = self.engine, _names(tasks)
        send = partial(stages.send, self._opened, [task.select for task in tasks])
        sent = engine.store(engine.stage(self.source, send), f"select records for {names}")
        # Spark finds the ranges from a sample. With spare ranges, no two keys share one.
        gathered = sent.frame.repartitionByRange(2 * len(tasks), "key")
        done = engine.stage(gathered, partial(stages.run_tasks, tasks))
        return list(cells.unpack(engine.fetch(done, names)))

    def regroup(self, route: Route, assemble: Assemble) -> "SparkRecords":
        """One shuffle, after which each partition has some whole parts."""
        engine = self.engine
        send = partial(stages.send_to_parts, self._opened, route)
        sent = engine.store(engine.stage(self.source, send), self._job_label(_name(route)))
        tasks = engine.sizing.tasks(sum(sent.sizes))
        opener = partial(stages.open_parts, assemble)
        parts = SparkRecords(engine, by_key(sent.frame, tasks), opener, tasks)._stored()
        sent.frame.unpersist()
        return parts

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Compute all batches on the executors, then fetch them a few at a time."""
        return (self._spread() if self.steps else self)._fetched_batches("collect")

    def schema(self) -> pa.Schema:
        """The Arrow schema of the batches."""
        return self._fold(stages.first_schema, "find the columns").schema

    def frame(self, schema: StructType) -> DataFrame:
        """The records as the rows of a DataFrame. Cache them first, to raise any `UserError`."""
        rows = partial(stages.rows, self.engine.ship(self._opened))
        return self.source.mapInArrow(rows, schema)

    @property
    def source(self) -> DataFrame:
        """The partitions. Making a first DataFrame starts Spark SQL, so that waits until now."""
        frame = self.partition_frame
        return self.engine.numbers(self.partitions) if frame is None else frame

    @property
    def _opened(self) -> stages.Opener:
        return partial(stages.after_steps, self.opener, self.steps)

    def _job_label(self, last: str) -> str:
        return " + ".join([*map(_name, self.steps), last])

    def _cells(self) -> DataFrame:
        if self.opener is stages.open_cells and not self.steps:
            return self.source
        return self.engine.stage(self.source, partial(stages.to_cells, self._opened))

    def _fetched_batches(self, purpose: str) -> Iterator[pa.RecordBatch]:
        engine, label = self.engine, self._job_label(purpose)
        if self.partition_frame is None:
            fetched = engine.compute(self.partitions, partial(stages.to_cells, self._opened), label)
        else:
            fetched = engine.fetch(self._cells(), label)
        return (from_bytes(data) for _, data in fetched)

    def _stored(self) -> "SparkRecords":
        if self.is_stored and not self.steps:
            return self
        frame, _, sizes = self.engine.store(self._cells(), self._job_label("store the records"))
        sizing = self.engine.sizing
        is_even = sizing.is_even(sizes) and not sizing.is_scattered(sizes)
        return SparkRecords(
            self.engine, frame, stages.open_cells, len(sizes), is_even, True, sum(sizes), True
        )

    def _spread(self) -> "SparkRecords":
        """The same records and steps, in partitions that share out the work well."""
        if self.is_even:
            return self
        stored = replace(self, steps=())._stored()
        if stored.is_even:
            return replace(stored, steps=self.steps)
        tasks = self.engine.sizing.tasks(int(stored.size))
        dealt = by_key(stored.source, tasks)
        return SparkRecords(
            self.engine, dealt, stages.open_cells, tasks, is_even=True, steps=self.steps
        )

    def _fold(self, fold: Fold[S], label: str) -> S:
        """Summaries are merged on the workers until few are left."""
        work, count = partial(stages.fold, self._opened, fold), self.partitions
        if self.partition_frame is None and count <= _FAN_IN:
            return cast(S, stages.merged(self.engine.compute(count, work, label)))
        cell_frame = self.engine.stage(self.source, work)
        while count > _FAN_IN:
            count = -(-count // _FAN_IN)
            by_summary = cell_frame.repartition(count, F.expr(f"key div {cells.KEYS_PER_VALUE}"))
            cell_frame = self.engine.stage(by_summary, stages.merge)
        return cast(S, stages.merged(self.engine.fetch(cell_frame, label)))


@dataclass(frozen=True)
class GatheredRecords(LocalRecords):
    """Records on the driver. Only their tasks run on the executors."""

    engine: StageRunner = field(kw_only=True)

    def run_tasks(self, tasks: Sequence[Task[R]]) -> list[R]:
        """The records travel once, and each task selects its own. So there is no shuffle."""
        work = partial(stages.run_on_shared, tasks, self._shipped())
        return list(cells.unpack(self.engine.compute(len(tasks), work, _names(tasks))))

    def regroup(self, route: Route, assemble: Assemble) -> Records:
        """The parts go to the executors, which then share the work on them."""
        opener = partial(stages.open_shared, self._shipped())
        return SparkRecords(self.engine, None, opener, partitions=1).regroup(route, assemble)

    def _shipped(self) -> ShippedValue:
        return self.engine.ship([to_bytes(batch) for batch in self.batches()])


def _summarise(start: Callable[[], S], add: Add[S], _: int, batches: cells.Partition) -> S:
    return summarise(start, add, batches)


def _names(tasks: Sequence[Task[R]]) -> str:
    return " and ".join(sorted({_name(task.run) for task in tasks}))


def _name(function: object) -> str:
    """What a step, a summary or a task is called in Spark's UI."""
    while isinstance(function, partial):
        function = function.func
    return getattr(function, "__name__", type(function).__name__).strip("_").replace("_", " ")
