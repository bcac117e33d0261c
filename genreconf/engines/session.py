"""Start or join Spark, with a site's own settings before ours."""

import os
import re
import shutil
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyspark
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from genreconf.errors import UserError

_LOCAL_DEFAULTS = {"spark.ui.enabled": "false", "spark.driver.memory": "2g"}


@contextmanager
def session(master: str | None, with_tables: bool) -> Iterator[SparkSession]:
    """The active session, or else a new one that ends with the block.

    The master is the one given, or else spark-submit's or the site's, or else all local cores.
    """
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    if active := SparkSession.getActiveSession():
        yield active
        return
    try:
        spark = _launch(master, with_tables)
    except PySparkException as error:
        raise UserError(f"Spark did not start: {error} Check Java (17+) and --master.") from None
    try:
        yield spark
    finally:
        spark.stop()


def has_remote_driver(spark: SparkSession) -> bool:
    """Whether the job runs in cluster mode, which a Kubernetes driver sees as client mode."""
    return (
        setting(spark, "spark.submit.deployMode") == "cluster"
        or setting(spark, "spark.kubernetes.submitInDriver") == "true"
    )


def setting(spark: SparkSession, name: str) -> str | None:
    """A setting that the session began with. Only on Connect does this start Spark SQL."""
    try:
        return spark.sparkContext.getConf().get(name, None)
    except PySparkException:
        return spark.conf.get(name, None)


def _launch(master: str | None, with_tables: bool) -> SparkSession:
    builder = SparkSession.builder
    if master.startswith("sc://") if master else "SPARK_REMOTE" in os.environ:
        return (builder.remote(master) if master else builder).getOrCreate()
    options = {"spark.master": master} if master else {}
    if "PYSPARK_GATEWAY_PORT" not in os.environ:  # Which spark-submit sets.
        options |= _defaults(master)
    context = pyspark.SparkContext.getOrCreate(pyspark.SparkConf().setAll(list(options.items())))
    settings = context.getConf()
    if not settings.contains("spark.log.level"):
        context.setLogLevel("WARN")
    if with_tables and not settings.contains("spark.sql.catalogImplementation"):
        builder = builder.enableHiveSupport()
    return builder.getOrCreate()


def _defaults(master: str | None) -> dict[str, str]:
    """What we set when we start Spark ourselves. Only a local one is bound to loopback."""
    if not shutil.which("java") and "JAVA_HOME" not in os.environ:
        raise UserError("Spark needs Java 17 or later. Install it, or use --engine local.")
    site, defaults = _site_settings(), {"spark.app.name": "genreconf"}
    if (master or site.get("spark.master") or os.getenv("MASTER", "local")).startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        defaults |= _LOCAL_DEFAULTS
    return {name: value for name, value in defaults.items() if name not in site}


def _site_settings() -> dict[str, str]:
    """What Spark is about to read. It would tell us only once its driver is bound to an address."""
    home = Path(os.getenv("SPARK_HOME") or Path(pyspark.__file__).parent)
    file = Path(os.getenv("SPARK_CONF_DIR") or home / "conf", "spark-defaults.conf")
    text = file.read_text("latin-1") if file.is_file() else ""
    arguments = os.getenv("PYSPARK_SUBMIT_ARGS", "")
    pairs = re.findall(r"(?m)^[ \t]*(spark\.[\w.]+)[ \t=:]+(\S+)", text)
    pairs += re.findall(r"(spark\.[\w.]+)=(\S+)", arguments)
    for flag, value in re.findall(r"--(master|driver-memory)[ =]+(\S+)", arguments):
        pairs.append((f"spark.{flag.replace('-', '.')}", value))
    return dict(pairs)
