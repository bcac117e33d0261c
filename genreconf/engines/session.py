"""Start or join Spark."""

import os
import shutil
import sys
import warnings
from functools import partial
from threading import Thread

from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from genreconf.engines.spark import SparkEngine
from genreconf.errors import UserError


def start(master: str | None, with_tables: bool) -> SparkEngine:
    """An engine on the Spark that is running already, or else on a new one.

    Under spark-submit the master is left alone unless `master` is given. Otherwise the default is
    local mode on all cores. A session is slow to start, so files get a bare context.
    """
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    running = SparkContext._active_spark_context
    if active := SparkSession.getActiveSession() or (None if with_tables else running):
        return SparkEngine(active)
    try:
        spark = _launch(master, with_tables)
    except PySparkException as error:
        raise UserError(f"Spark did not start: {error} Check Java (17+) and --master.") from None
    return SparkEngine(spark, None if running else partial(_stop, spark))


def _launch(master: str | None, with_tables: bool) -> SparkSession | SparkContext:
    builder = SparkSession.builder.appName("genreconf")
    if master.startswith("sc://") if master else "SPARK_REMOTE" in os.environ:
        return (builder.remote(master) if master else builder).getOrCreate()
    context = SparkContext.getOrCreate(SparkConf().setAll(list(_options(master).items())))
    context.setLogLevel("WARN")
    return builder.enableHiveSupport().getOrCreate() if with_tables else context


def _stop(spark: SparkSession | SparkContext) -> None:
    """PySpark would wait a second for its accumulators' server, which can end by itself."""
    if server := vars(spark).pop("_accumulatorServer", None):
        Thread(target=server.shutdown, daemon=True).start()
    spark.stop()


def _options(master: str | None) -> dict[str, str]:
    options = {"spark.app.name": "genreconf"} | ({"spark.master": master} if master else {})
    if "PYSPARK_GATEWAY_PORT" in os.environ:  # Under spark-submit.
        return options
    if not shutil.which("java") and "JAVA_HOME" not in os.environ:
        raise UserError("Spark needs Java 17 or later. Install it, or use --engine local.")
    if master and not master.startswith("local"):
        return options
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    return options | {"spark.ui.enabled": "false", "spark.driver.memory": "2g"}
