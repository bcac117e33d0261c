"""`table:` on Iceberg and Delta. Their jars lag behind Spark, so `make test-catalogs` uses 4.1."""

import pytest
import synthetic
from support import ROOT, read_rows, write_csv
from test_parts import by_id, table_rows

from genreconf.engines.spark import SparkRecords

pytestmark = pytest.mark.catalogs


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    options = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.driver.extraClassPath": f"{ROOT}/.venv/jars/catalogs/*",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.lake.type": "hadoop",
        "spark.sql.catalog.lake.warehouse": str(tmp_path_factory.mktemp("lake")),
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.databricks.delta.snapshotPartitions": "1",
    }
    session = SparkSession.builder.config(map=options).master("local[2]").getOrCreate()
    yield session
    session.stop()


@pytest.mark.parametrize(
    ("database", "default_format", "history"),
    [
        ("lake.survey", "parquet", "SELECT * FROM {}.snapshots"),
        ("survey", "delta", "DESC HISTORY {}"),
    ],
    ids=["iceberg", "delta"],
)
def test_tables_are_read_and_replaced_in_one_commit(
    run, spark, model, monkeypatch, database, default_format, history
):
    def predict(source, out):
        return "predict", source, "--model", model, "--out", out

    spark.conf.set("spark.sql.sources.default", default_format)
    answers, coded = f"{database}.answers", f"{database}.coded"
    rows = [(str(id), text, code) for id, text, code in synthetic.records(300)]
    assert "no database" in run.refuses(*predict(write_csv("in.csv", rows), f"table:{coded}"))
    spark.sql(f"CREATE DATABASE {database}")
    spark.createDataFrame(rows, "id string, text string, code string").writeTo(answers).create()
    run(*predict("in.csv", f"table:{coded}"))
    spark.sql(f"DELETE FROM {answers} WHERE id = '{rows[0][0]}'")
    run(*predict(f"table:{answers}", f"table:{coded}"))
    run(*predict(write_csv("in.csv", rows[1:]), "out.parquet"))
    expected = by_id(read_rows("out.parquet"))
    assert table_rows(spark, coded) == expected
    assert spark.sql(history.format(coded)).count() == 2  # A renamed table would have no past.

    assert "not written by genreconf" in run.refuses(*predict("in.csv", f"table:{answers}"))
    onto_itself = *predict(f"table:{coded}", f"table:{coded}"), "--text", "predicted"
    assert "is also an input" in run.refuses(*onto_itself)
    frame = SparkRecords.frame
    with monkeypatch.context() as patch:
        failing = "raise_error('The disk is full') IS NULL"
        patch.setattr(SparkRecords, "frame", lambda *both: frame(*both).where(failing))
        with pytest.raises(Exception, match="The disk is full"):
            run(*predict("in.csv", f"table:{coded}"))
    assert table_rows(spark, coded) == expected
    tables = spark.sql(f"SHOW TABLES IN {database}").collect()
    assert sorted(row.tableName for row in tables) == ["answers", "coded"]
