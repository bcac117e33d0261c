"""Start or join a Spark session."""

import os
import shutil
import sys
import warnings

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from genreconf.engines.shipping import is_connect
from genreconf.engines.spark import SparkEngine
from genreconf.errors import UserError


def start(master: str | None, with_tables: bool) -> SparkEngine:
    """An engine on the session that is there already, or else on a new one.

    Under spark-submit the master is left alone unless `master` is given. Otherwise the default is
    local mode on all cores.
    """
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    if active := SparkSession.getActiveSession():
        return SparkEngine(active)
    builder = SparkSession.builder.appName("genreconf")
    submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    remote = master.startswith("sc://") if master else "SPARK_REMOTE" in os.environ
    if master:
        builder = builder.remote(master) if remote else builder.master(master)
    if not submitted and not remote:
        if not shutil.which("java") and "JAVA_HOME" not in os.environ:
            raise UserError("Spark needs Java 17 or later. Install it, or use --engine local.")
        if not master or master.startswith("local"):
            os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
            os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
            builder = builder.config("spark.ui.enabled", "false")
            builder = builder.config("spark.driver.memory", "2g")
        if with_tables:
            builder = builder.enableHiveSupport()
    try:
        spark = builder.getOrCreate()
    except PySparkException as error:
        raise UserError(f"Spark did not start: {error} Check Java (17+) and --master.") from None
    if not is_connect(spark):
        spark.sparkContext.setLogLevel("WARN")
    return SparkEngine(spark, owns=True)
