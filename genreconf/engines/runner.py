"""Run stages on Spark, store the cells that they make, and fetch those to the driver."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from operator import itemgetter
from typing import NamedTuple

from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F  # noqa: N812

from genreconf.engines import cells, rdds
from genreconf.engines.cells import Cell
from genreconf.engines.jobs import Jobs
from genreconf.engines.session import Spark, parallelism, sql_session
from genreconf.engines.shipping import ShippedValue
from genreconf.engines.sizing import Sizing
from genreconf.errors import UserError

FETCH_BYTES = 64 << 20  # What the driver's JVM is asked to hold at a time.

_FOLDERS_IN_USE: list[tempfile.TemporaryDirectory[str]] = []


class Stored(NamedTuple):
    """Cells on the executors' disks: how many, and the bytes of each partition that has some."""

    frame: DataFrame
    cells: int
    sizes: list[int]


class StageRunner:
    """Runs stages on a session, which it leaves as it found it."""

    def __init__(self, spark: Spark) -> None:
        self._spark, self.jobs = spark, Jobs(spark)
        self.sizing = Sizing(parallelism(spark))
        self._folder = tempfile.TemporaryDirectory(prefix="genreconf-")
        self._stored: list[DataFrame] = []

    @cached_property
    def spark(self) -> SparkSession:
        """The session, for DataFrames."""
        return sql_session(self._spark)

    def close(self) -> None:
        """Free the stored records."""
        for frame in self._stored:
            frame.unpersist()
        # Executors that join later still fetch every file that the session was given.
        _FOLDERS_IN_USE.append(self._folder)

    def ship(self, value: object) -> ShippedValue:
        """Make a value available to the workers."""
        context = self.jobs.context
        add_file = context.addFile if context else partial(self.spark.addArtifact, file=True)
        return ShippedValue.of(value, self._folder.name, add_file)

    def stage(self, frame: DataFrame, work: cells.Work) -> DataFrame:
        """The cells that `work` makes of each partition."""
        return frame.mapInArrow(self.jobs.stage(self.ship(work)), cells.SCHEMA)

    def numbers(self, count: int) -> DataFrame:
        """A DataFrame of `count` partitions, each of which holds its number."""
        return self.spark.range(count, numPartitions=count)

    def compute(self, count: int, work: cells.Work, label: str) -> Iterator[Cell]:
        """Fetch the cells that `work` makes of `count` numbered partitions."""
        if not self.jobs.context:
            return self.fetch(self.stage(self.numbers(count), work), label)
        return rdds.compute(self.jobs, self.jobs.stage(self.ship(work)), count, label, FETCH_BYTES)

    def store(self, cell_frame: DataFrame, label: str) -> Stored:
        """Compute a DataFrame of cells, and keep them until the engine is closed."""
        self._stored.append(cell_frame.persist(StorageLevel.DISK_ONLY))
        message = F.when(F.col("key") == cells.FAILED, F.col("data"))
        with self.jobs.running(label):
            rows = cell_frame.select(F.spark_partition_id(), F.length("data"), message).collect()
        sizes: Counter[int] = Counter()
        for partition, size, mistake in rows:
            if mistake is not None:
                raise UserError(mistake.decode())
            sizes[partition] += size
        return Stored(cell_frame, len(rows), list(sizes.values()))

    def fetch(self, cell_frame: DataFrame, label: str) -> Iterator[Cell]:
        """Compute all cells on the executors, then stream them to the driver in order of key."""
        stored, fetched = self.store(cell_frame, label), 0
        with self.jobs.running(f"{label}: fetch the result"):
            in_order = self._in_order(stored)
        for key, data in in_order:
            fetched += 1
            yield key, data
        if fetched != stored.cells:  # PySpark ends a fetch in silence if its JVM lacks memory.
            raise OSError(
                "Spark did not deliver all results. Raise spark.driver.memory, and run again."
            )
        self._stored.remove(cell_frame.unpersist())

    def _in_order(self, stored: Stored) -> Iterable[Cell]:
        fetches = sum(stored.sizes) // FETCH_BYTES + 1
        if fetches == 1:
            return sorted(_collected(stored.frame), key=itemgetter(0))
        ordered = by_key(stored.frame, fetches)
        # A classic DataFrame's own iterator keeps every partition in the JVM until the last.
        return (ordered.rdd if self.jobs.context else ordered).toLocalIterator()


def _collected(cell_frame: DataFrame) -> Iterable[Cell]:
    """Fetch cells through Arrow if Spark can, since that is five times as fast as rows."""
    if hasattr(cell_frame, "toArrow"):
        return cells.cells_in(cell_frame.toArrow().to_batches())
    return ((key, data) for key, data in cell_frame.collect())


def by_key(stored: DataFrame, partitions: int) -> DataFrame:
    """Shuffle cells into partitions that each hold a range of keys, in order."""
    return stored.repartitionByRange(partitions, "key").sortWithinPartitions("key")
