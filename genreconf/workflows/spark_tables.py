"""Spark tables and DataFrames as collections."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

import numpy as np
import pyarrow as pa
from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F  # noqa: N812

from genreconf.engines.base import Engine
from genreconf.engines.spark import Keyed, SparkEngine
from genreconf.errors import UserError
from genreconf.inputs.records import Columns, sliced
from genreconf.inputs.table import batch_of
from genreconf.workflows.collection import Collection

_POSITION = "_position"
_PARTITION_BITS = 33  # How `monotonically_increasing_id` lays out its numbers.


def open_tables(engine: Engine, names: Sequence[str], columns: Columns) -> Collection:
    """The records of some tables, one after the other."""
    assert isinstance(engine, SparkEngine)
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
    frame = frame.withColumn(_POSITION, F.monotonically_increasing_id())
    records = engine.read_frame(frame, functools.partial(_open, columns, firsts))
    return Collection(records, columns, numbered)


def _open(
    columns: Columns, firsts: dict[int, int] | None, partition: Iterable[pa.RecordBatch]
) -> Keyed:
    yield 0, columns.empty()
    for rows in sliced(partition):
        if len(rows):
            yield from _records(columns, firsts, rows)


def _records(
    columns: Columns, firsts: dict[int, int] | None, rows: pa.RecordBatch
) -> Iterator[tuple[int, pa.RecordBatch]]:
    position = rows[_POSITION][0].as_py()
    named = {name: rows[name] for name in rows.schema.names if name != _POSITION}
    if firsts is not None:
        partition, offset = divmod(position, 1 << _PARTITION_BITS)
        named[columns.names["id"]] = pa.array(np.arange(len(rows)) + firsts[partition] + offset)
    yield position, columns.records(batch_of(named, len(rows)))
