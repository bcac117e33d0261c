"""Spark tables and DataFrames as records."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F  # noqa: N812

from genreconf.arrays import Array
from genreconf.engines.base import Engine, Records
from genreconf.engines.spark import SparkEngine
from genreconf.errors import UserError
from genreconf.inputs.records import ColumnMapping, Source
from genreconf.inputs.tables.base import STAMP, Table, batch_of
from genreconf.inputs.tables.memory import InMemory
from genreconf.records import Record

_ROW_BITS = 40  # A provisional id is a partition's number, followed by this many bits of row.


def union_of(
    engine: Engine,
    names: Sequence[str],
    columns: ColumnMapping,
    constants: Sequence[dict[str, str | None]],
) -> DataFrame:
    """The wanted columns of some tables, one after the other, each with its constant columns."""
    assert isinstance(engine, SparkEngine)
    frames = []
    for name, added in zip(names, constants, strict=True):
        try:
            frame = select_wanted(engine.spark.table(name), columns, f"Table {name}")
        except (AnalysisException, ParseException) as error:
            cause = str(error).splitlines()[0]
            raise UserError(f"Cannot read table {name}: {cause}") from None
        frames.append(frame.select("*", *(F.lit(value).alias(key) for key, value in added.items())))
    return functools.reduce(_union, frames)


def first_stamp(frame: DataFrame) -> Table:
    """A table with one stamp, if these are featurised documents. It tells how they were read."""
    rows = frame.select(STAMP).dropna().take(1) if STAMP in frame.columns else []
    return InMemory(pa.table({STAMP: pa.array([row[0] for row in rows], pa.string())}))


def _union(first: DataFrame, second: DataFrame) -> DataFrame:
    if first.dtypes != second.dtypes:
        raise UserError("The tables differ in their columns' types. Join them in a view first.")
    return first.unionByName(second)


def column_named(name: str) -> Column:
    """A column by its exact name, even if that holds dots or backticks."""
    return F.col("`" + name.replace("`", "``") + "`")


def select_wanted(frame: DataFrame, columns: ColumnMapping, source: str) -> DataFrame:
    """The wanted columns, under the names by which they were asked for."""
    places = columns.wanted().find(frame.columns, source)
    return frame.select(
        [column_named(frame.columns[at]).alias(name) for name, at in places.items()]
    )


def read_frame(engine: Engine, frame: DataFrame, columns: ColumnMapping) -> tuple[Records, bool]:
    """A DataFrame's records, and whether they lacked ids and were numbered, in one more pass."""
    assert isinstance(engine, SparkEngine)
    frame = select_wanted(frame, columns, "The DataFrame")
    names = frame.columns
    numbered = columns.has(Record.id) and columns.names[Record.id.name] not in names
    # `mapInArrow` takes a dot in a name for the field of a struct.
    plain = frame.toDF(*(f"c{at}" for at in range(len(names))))
    records: Records = engine.read_frame(
        plain, functools.partial(_convert, columns, names, numbered)
    )
    if numbered:
        records = _numbered_through(records)
    return columns.with_numbers(records), numbered


def _convert(
    columns: ColumnMapping,
    names: Sequence[str],
    numbered: bool,
    partition: int,
    rows: Iterable[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    table = _Rows(rows, names, columns.wanted().numbers)
    return Source(table, columns, partition << _ROW_BITS if numbered else None).batches()


def _numbered_through(records: Records) -> Records:
    """Ids from 1 in place of provisional ones.

    The records are kept first, because Spark may partition a query differently each time it runs.
    """
    records = records.cache()
    sizes = records.reduce(_PartitionSizes).sizes
    in_order = (sizes[partition] for partition in range(max(sizes, default=0)))
    return records.map(functools.partial(_renumber, list(accumulate(in_order, initial=1))))


def _provisional_ids(batch: pa.RecordBatch) -> tuple[Array, Array]:
    return np.divmod(np.asarray(Record(batch).id.cast(pa.int64())), 1 << _ROW_BITS)


def _renumber(firsts: Sequence[int], batch: pa.RecordBatch) -> pa.RecordBatch:
    partitions, rows = _provisional_ids(batch)
    return (
        Record(batch).with_columns({Record.id: pa.array(np.take(firsts, partitions) + rows)}).batch
    )


class _PartitionSizes:
    def __init__(self) -> None:
        self.sizes: Counter[int] = Counter()

    def add(self, batch: pa.RecordBatch) -> None:
        partitions, sizes = np.unique(_provisional_ids(batch)[0], return_counts=True)
        self.sizes.update(dict(zip(partitions.tolist(), sizes.tolist(), strict=True)))

    def merge(self, other: Self) -> Self:
        self.sizes += other.sizes
        return self


@dataclass(frozen=True)
class _Rows:
    """A partition of a DataFrame, as a table that can be read once."""

    rows: Iterable[pa.RecordBatch]
    columns: Sequence[str]
    numbers: Sequence[str]

    cheap: ClassVar[bool] = False
    size: ClassVar[int] = 0  # Spark has planned its task already.

    def batches(self) -> Iterator[pa.RecordBatch]:
        for batch in self.rows:
            columns = dict(zip(self.columns, batch.columns, strict=True))
            yield batch_of(columns, len(batch), self.numbers)
