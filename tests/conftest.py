import os
import sys

import pytest
import synthetic
from hypothesis import HealthCheck, settings
from support import QUICK_JVM, ROOT, Command, write_csv

from genreconf import locations

# Kernels compile on first use, so no example has a deadline.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
os.environ["PYTHONPATH"] = f"{ROOT}{os.pathsep}{ROOT / 'tests'}"  # For Spark's workers.
os.environ["PYSPARK_PYTHON"] = sys.executable
os.environ["SPARK_SUBMIT_OPTS"] = QUICK_JVM


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in the test's own folder."""
    monkeypatch.chdir(tmp_path)
    return Command(capsys)


@pytest.fixture(scope="session")
def hadoop(tmp_path_factory):
    """Real HDFS, for tests with the mark `hadoop`."""
    from hadoop_cluster import Hadoop

    with Hadoop.running(tmp_path_factory.mktemp("hadoop")) as running:
        yield running


@pytest.fixture
def hdfs(hadoop, tmp_path, monkeypatch):
    """The URI of the test's own folder on HDFS."""
    for name, value in hadoop.environment.items():
        monkeypatch.setenv(name, value)
    yield f"hdfs:///user/analyst/{tmp_path.name}"
    locations._connect.cache_clear()


@pytest.fixture(scope="session")
def example(tmp_path_factory):
    folder = tmp_path_factory.mktemp("synthetic")
    synthetic.write(folder)
    write_csv(folder / "test.csv", synthetic.records(1500, seed=2))
    write_csv(folder / "small.csv", synthetic.records(600, seed=3))
    return folder


@pytest.fixture(scope="session")
def model(example):
    """The default model of the example, with its parts and code book."""
    from genreconf.cli import main

    options = [
        "--label",
        "code",
        "--parts",
        synthetic.PARTS,
        "--codebook",
        example / "codebook.csv",
    ]
    assert not main(
        list(map(str, ["train", example / "coded.csv", "--model", example / "model", *options]))
    )
    return example / "model"


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    """A real session. With TEST_SPARK_CONNECT set, it is a Connect one."""
    from pyspark.sql import SparkSession

    options = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "4",
        "spark.default.parallelism": "2",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.connect.grpc.binding.address": "127.0.0.1",
    }
    builder = SparkSession.builder.config(map=options)
    builder = (
        builder.remote("local[2]")
        if os.getenv("TEST_SPARK_CONNECT")
        else builder.master("local[2]")
    )
    session = builder.getOrCreate()
    yield session
    session.stop()
