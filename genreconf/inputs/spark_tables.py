"""Spark tables and DataFrames as collections."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import ClassVar

import pyarrow as pa
from pyspark import SparkContext
from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F  # noqa: N812

from genreconf.engines.base import Engine
from genreconf.engines.spark import SparkEngine
from genreconf.errors import UserError
from genreconf.inputs.collection import Collection
from genreconf.inputs.records import Columns, Source
from genreconf.inputs.tables.base import batch_of


def open_tables(engine: Engine, names: Sequence[str], columns: Columns) -> Collection:
    """The records of some tables, one after the other."""
    assert isinstance(engine, SparkEngine)
    assert not isinstance(engine.spark, SparkContext)
    frames = []
    for name in names:
        try:
            frames.append(select_wanted(engine.spark.table(name), columns, f"Table {name}"))
        except (AnalysisException, ParseException) as error:
            cause = str(error).splitlines()[0]
            raise UserError(f"Cannot read table {name}: {cause}") from None
    return open_frame(engine, functools.reduce(_union, frames), columns)


def _union(first: DataFrame, second: DataFrame) -> DataFrame:
    if first.dtypes != second.dtypes:
        raise UserError("The tables differ in their columns' types. Join them in a view first.")
    return first.unionByName(second)


def column_named(name: str) -> Column:
    """A column by its exact name, even if that holds dots or backticks."""
    return F.col("`" + name.replace("`", "``") + "`")


def select_wanted(frame: DataFrame, columns: Columns, source: str) -> DataFrame:
    """The wanted columns, under the names by which they were asked for."""
    found = columns.wanted().find(frame.columns, source)
    return frame.select([column_named(frame.columns[at]).alias(name) for name, at in found.items()])


def open_frame(engine: SparkEngine, frame: DataFrame, columns: Columns) -> Collection:
    """A DataFrame's records. Without ids they are numbered, at the cost of one more pass."""
    frame = select_wanted(frame, columns, "The DataFrame")
    numbered = "id" in columns.names and columns.names["id"] not in frame.columns
    firsts = None
    if numbered:
        sizes = sorted(frame.groupBy(F.spark_partition_id()).count().collect())
        starts = accumulate((size for _, size in sizes), initial=1)
        firsts = dict(zip((partition for partition, _ in sizes), starts, strict=False))
    records = engine.read_frame(frame, functools.partial(_convert, columns, firsts))
    return Collection(records, columns, numbered)


def _convert(
    columns: Columns, firsts: dict[int, int] | None, partition: int, rows: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    first = None if firsts is None else firsts.get(partition, 1)
    return Source(_Rows(rows), columns, first).batches()


@dataclass(frozen=True)
class _Rows:
    """A partition of a DataFrame, as a table that can be read once."""

    rows: Iterable[pa.RecordBatch]
    columns: Sequence[str] = ()

    cheap: ClassVar[bool] = False

    def batches(self) -> Iterator[pa.RecordBatch]:
        for batch in self.rows:
            yield batch_of({name: batch[name] for name in batch.schema.names}, len(batch))
