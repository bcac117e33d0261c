"""A Spark table as an output.

To overwrite a table, Spark first drops it. So the rows go into a table of another name, which takes
the place of the earlier one only when it is whole.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame, SparkSession

from genreconf.engines.base import Records, S
from genreconf.engines.columns import spark_schema
from genreconf.engines.jobs import Jobs
from genreconf.engines.spark import SparkRecords
from genreconf.errors import UserError
from genreconf.outputs.rows import Rows

_MARK = "genreconf.output"  # A property of the tables that we wrote.


def check_table(name: str) -> None:
    """Refuse a table that is not an earlier output, and a database that is not there."""
    spark = SparkSession.active()
    with _refusing(name):
        database = name.rpartition(".")[0]
        if database and not spark.catalog.databaseExists(database):
            raise UserError(f"There is no database {database}. Create it, or correct --out.")
        if spark.catalog.tableExists(name):
            properties = spark.sql("SHOW TBLPROPERTIES " + _identifier(name)).collect()
            if _MARK not in (key for key, _ in properties):
                raise UserError(
                    f"Table {name} was not written by genreconf, so it is not overwritten. "
                    "Drop it, or choose another name."
                )


def write_table(name: str, records: Records, rows: Rows[S]) -> S:
    """Write the rows as a table in the session's default format, in place of any earlier one."""
    with drafted(name, records, rows) as summary:
        return summary


@contextmanager
def drafted(name: str, records: Records, rows: Rows[S]) -> Iterator[S]:
    """Like `write_table`, but the table takes its name only if the block ends well."""
    cached = records.cache()
    assert isinstance(cached, SparkRecords)
    summary = cached.reduce(rows.start)
    stored = cached.map(rows.stored)
    frame = stored.frame(spark_schema(stored.schema()))
    with _drafted(name, frame, cached.engine.jobs):
        yield summary


def write_small_table(name: str, table: pa.Table) -> None:
    """Like `write_table`, for rows that the driver holds."""
    spark = SparkSession.active()
    frame = spark.createDataFrame(table.to_pylist(), spark_schema(table.schema)).coalesce(1)
    with _drafted(name, frame, Jobs(spark)):
        pass


@contextmanager
def _drafted(name: str, frame: DataFrame, jobs: Jobs) -> Iterator[None]:
    spark, draft = frame.sparkSession, f"{name}_draft_{uuid.uuid4().hex[:8]}"
    try:
        with _refusing(name), jobs.running(f"write table {name}"):
            frame.write.saveAsTable(_identifier(draft))
            spark.sql(f"ALTER TABLE {_identifier(draft)} SET TBLPROPERTIES ('{_MARK}' = 'true')")
        yield
        check_table(name)
        _replace(spark, _identifier(name), _identifier(draft), _identifier(f"{draft}_earlier"))
    finally:
        spark.sql(f"DROP TABLE IF EXISTS {_identifier(draft)}")


def _replace(spark: SparkSession, table: str, draft: str, earlier: str) -> None:
    if spark.catalog.tableExists(table):
        spark.sql(f"ALTER TABLE {table} RENAME TO {earlier}")
    spark.sql(f"ALTER TABLE {draft} RENAME TO {table}")
    spark.sql(f"DROP TABLE IF EXISTS {earlier}")


def _identifier(name: str) -> str:
    """A name as a query takes it, in which it stays a name."""
    return ".".join(f"`{part}`" for part in name.replace("`", "").split("."))


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    try:
        yield
    except (AnalysisException, ParseException) as error:
        raise UserError(f"Cannot write table {name}: {str(error).splitlines()[0]}") from None
