"""A Spark table as an output.

Iceberg and Delta replace a table in one commit. Any other table, Spark would first drop. There the
rows go into a table of another name, which takes the earlier one's place only when it is whole.
"""

import math
import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import pyarrow as pa
from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame, SparkSession

from genreconf.engines.base import Records, S
from genreconf.engines.columns import spark_schema
from genreconf.engines.jobs import Jobs
from genreconf.engines.spark import SparkRecords
from genreconf.errors import UserError
from genreconf.locations import Location
from genreconf.outputs.rows import Rows
from genreconf.storage import drafts, leases

_MARK = "genreconf.output"  # A property of the tables that we wrote.
_EARLIER = "_earlier"
_CATALOG, _SESSION_CATALOG = "spark.sql.catalog.", "spark_catalog"
_ICEBERG_CATALOG = "org.apache.iceberg.spark.SparkCatalog"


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


def table_exists(name: str) -> bool:
    """Whether the active session's catalog has a table."""
    with _refusing(name):
        return SparkSession.active().catalog.tableExists(name)


@contextmanager
def drafted(name: str, records: Records, rows: Rows[S]) -> Iterator[S]:
    """Write the rows in the default format. The block runs just before or after they show."""
    cached = records.cache()
    assert isinstance(cached, SparkRecords)
    summary = cached.reduce(rows.start)
    stored = cached.map(rows.stored)
    frame = stored.frame(spark_schema(stored.schema()))
    with _written(name, frame, cached.engine.jobs):
        yield summary


def write_small_table(name: str, table: pa.Table) -> None:
    """Write rows that the driver holds, in place of any earlier table."""
    spark = SparkSession.active()
    frame = spark.createDataFrame(table.to_pylist(), spark_schema(table.schema)).coalesce(1)
    with _written(name, frame, Jobs(spark)):
        pass


def is_same_table(name: str, other: str) -> bool:
    """Whether two names are of one existing table, with or without its catalogue and database."""
    catalog = SparkSession.active().catalog
    with _refusing(name):
        if not catalog.tableExists(name) or not catalog.tableExists(other):
            return False
        first, second = catalog.getTable(name), catalog.getTable(other)
    return str(first).lower() == str(second).lower()


@contextmanager
def _written(name: str, frame: DataFrame, jobs: Jobs) -> Iterator[None]:
    if _replaces_atomically(frame.sparkSession, name):
        check_table(name)
        with _refusing(name), jobs.running(f"write table {name}"):
            frame.writeTo(_identifier(name)).tableProperty(_MARK, "true").createOrReplace()
        yield
    else:
        with _drafted(name, frame, jobs):
            yield


def _replaces_atomically(spark: SparkSession, name: str) -> bool:
    """Whether a new table of this name would be an Iceberg or a Delta table."""
    first, dot, _ = name.replace("`", "").partition(".")
    is_named = dot and (first == _SESSION_CATALOG or spark.conf.get(_CATALOG + first, None))
    catalog = first if is_named else spark.catalog.currentCatalog()
    if spark.conf.get(_CATALOG + catalog, None) == _ICEBERG_CATALOG:
        return True
    return str(spark.conf.get("spark.sql.sources.default")).lower() in ("iceberg", "delta")


@contextmanager
def _drafted(name: str, frame: DataFrame, jobs: Jobs) -> Iterator[None]:
    spark, suffix = frame.sparkSession, f"_draft_{uuid.uuid4().hex[:8]}"
    name = name.replace("`", "")
    draft = _identifier(name + suffix)
    with leases.holding(_lease(suffix)):
        try:
            with _refusing(name), jobs.running(f"write table {name}"):
                frame.write.saveAsTable(draft)
                spark.sql(f"ALTER TABLE {draft} SET TBLPROPERTIES ('{_MARK}' = 'true')")
            yield
            check_table(name)
            with _refusing(name):
                _replace(spark, name, suffix)
        finally:
            with _refusing(name):
                spark.sql(f"DROP TABLE IF EXISTS {draft}")
    _drop_dead_drafts(spark, name)


def _replace(spark: SparkSession, name: str, suffix: str) -> None:
    """Give the draft its name. Runs on one machine take turns, and others may fail to rename."""
    namespace = spark.catalog.getTable(_identifier(name + suffix)).namespace or []

    def rename(old: str, new: str) -> None:  # The new name must not include the catalogue.
        target = ".".join([*namespace, new.rpartition(".")[2]])
        spark.sql(f"ALTER TABLE {_identifier(old)} RENAME TO {_identifier(target)}")

    earlier = name + suffix + _EARLIER
    stand_in = Location(tempfile.gettempdir()) / name.rpartition(".")[2].lower()
    with drafts.turn(stand_in, beside=True):
        if existed := spark.catalog.tableExists(_identifier(name)):
            rename(name, earlier)
        try:
            rename(name + suffix, name)
        finally:
            if existed and not spark.catalog.tableExists(_identifier(name)):
                rename(earlier, name)
            spark.sql(f"DROP TABLE IF EXISTS {_identifier(earlier)}")


def _drop_dead_drafts(spark: SparkSession, name: str) -> None:
    """Drop what dead runs on this machine left of a table. Other machines' runs may be alive."""
    database, _, table = name.rpartition(".")
    listed = spark.sql(f"SHOW TABLES IN {_identifier(database)}" if database else "SHOW TABLES")
    pattern = re.compile(rf"{re.escape(table)}(_draft_[0-9a-f]{{8}})({_EARLIER})?", re.IGNORECASE)

    def drop(suffix: str) -> None:
        for ending in suffix, suffix + _EARLIER:
            spark.sql(f"DROP TABLE IF EXISTS {_identifier(name + ending)}")

    for row in listed.collect():
        if match := pattern.fullmatch(row["tableName"]):
            leases.clear_if_abandoned(_lease(match[1]), math.inf, partial(drop, match[1]))


def _lease(suffix: str) -> Location:
    return Location(tempfile.gettempdir()) / f"genreconf-table{suffix}"


def _identifier(name: str) -> str:
    """A name as a query takes it, in which it stays a name."""
    return ".".join(f"`{part}`" for part in name.replace("`", "").split("."))


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    try:
        yield
    except (AnalysisException, ParseException) as error:
        raise UserError(f"Cannot write table {name}: {str(error).splitlines()[0]}") from None
