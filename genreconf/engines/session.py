"""Start or join Spark, with a site's own settings before ours."""

import os
import re
import shutil
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeAlias

import pyspark
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from genreconf.engines.sizing import cluster_parallelism
from genreconf.errors import UserError

Spark: TypeAlias = SparkSession | pyspark.SparkContext
"""A bare context starts a second sooner than a session, and many jobs need no more."""

_launched: list[Spark] = []

_LOCAL_DEFAULTS = {"spark.ui.enabled": "false", "spark.driver.memory": "2g"}


@contextmanager
def session(master: str | None, with_tables: bool) -> Iterator[Spark]:
    """The running Spark, or else a new one that ends with the block. Tables get a session.

    The master is the one given, or else spark-submit's or the site's, or else all local cores.
    """
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    if active := _launched[0] if _launched else SparkSession.getActiveSession():
        yield sql_session(active, with_tables) if with_tables else active
        return
    try:
        spark = _launch(master)
    except PySparkException as error:
        raise UserError(f"Spark did not start: {error} Check Java (17+) and --master.") from None
    _launched.append(spark)
    try:
        yield sql_session(spark, with_tables) if with_tables else spark
    finally:
        _launched.pop().stop()


def context_of(spark: Spark) -> pyspark.SparkContext | None:
    """The context, or None on Connect."""
    try:
        return spark if isinstance(spark, pyspark.SparkContext) else spark.sparkContext
    except PySparkException:
        return None


def sql_session(spark: Spark, with_tables: bool = False) -> SparkSession:
    """The session, which a bare context gets now if it has none."""
    if not isinstance(spark, pyspark.SparkContext):
        return spark
    builder = SparkSession.builder
    if with_tables and setting(spark, "spark.sql.catalogImplementation") is None:
        builder = builder.enableHiveSupport()
    return builder.getOrCreate()


def has_remote_driver(spark: Spark) -> bool:
    """Whether the job runs in cluster mode, which a Kubernetes driver sees as client mode."""
    return (
        setting(spark, "spark.submit.deployMode") == "cluster"
        or setting(spark, "spark.kubernetes.submitInDriver") == "true"
    )


def setting(spark: Spark, name: str) -> str | None:
    """A setting that the session began with. Only on Connect does this start Spark SQL."""
    if context := context_of(spark):
        return context.getConf().get(name, None)
    return sql_session(spark).conf.get(name, None)


def parallelism(spark: Spark) -> int:
    """The tasks to plan for. Only in local mode are the cores at the start all there will be."""
    context = context_of(spark)
    if chosen := setting(spark, "spark.default.parallelism"):
        return int(chosen)
    if context and str(context.master).partition("[")[0] == "local":
        return context.defaultParallelism
    present = context.defaultParallelism if context else 0
    return cluster_parallelism(partial(setting, spark), present)


def _launch(master: str | None) -> Spark:
    builder = SparkSession.builder
    if master.startswith("sc://") if master else "SPARK_REMOTE" in os.environ:
        return (builder.remote(master) if master else builder).getOrCreate()
    options = {"spark.master": master} if master else {}
    if "PYSPARK_GATEWAY_PORT" not in os.environ:  # Which spark-submit sets.
        options |= _defaults(master)
    context = pyspark.SparkContext.getOrCreate(pyspark.SparkConf().setAll(list(options.items())))
    if setting(context, "spark.log.level") is None:
        context.setLogLevel("WARN")
    return context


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
