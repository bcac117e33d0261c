"""A standalone Spark cluster and an S3 server, both on the loopback address."""

import os
import re
import socket
import subprocess
import sys
import time
import venv
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pyspark
from pyarrow import parquet

from genreconf.locations import Location

ROOT = Path(__file__).parent.parent
SPARK_HOME = Path(pyspark.__file__).parent
ARCHIVE = ROOT / "dist" / "genreconf-env.tar.gz"
LIGHT_ARCHIVE = ROOT / "dist" / "genreconf-light.tar.gz"
LOG_KERNELS = "--conf", "spark.executorEnv.NUMBA_DEBUG_CACHE=1"


def upload(path, uri):
    with Location.of(uri).create() as file:
        file.write(Path(path).read_bytes())


def rows_at(uri):
    place = Location.of(uri)
    return parquet.read_table(place.path, filesystem=place.files).to_pylist()


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@contextmanager
def server(command, port, environment, log=subprocess.DEVNULL):
    process = psutil.Popen(list(map(str, command)), env=environment, stdout=log, stderr=log)
    try:
        for _ in range(600):
            assert process.poll() is None, f"{command} has ended"
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.2)
        else:
            raise TimeoutError(f"{command} did not start")
        yield process
    finally:
        children = process.children(recursive=True) if process.poll() is None else []
        for member in [process, *children]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


@contextmanager
def s3():
    """Yields the environment under which `s3://bucket` is an empty bucket on moto."""
    import boto3

    port = free_port()
    address = f"http://127.0.0.1:{port}"
    with server(
        [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], port, os.environ
    ):
        boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=address,
            aws_access_key_id="x",
            aws_secret_access_key="x",
        ).create_bucket(Bucket="bucket")
        yield s3_environment(port)


def s3_environment(port):
    """Under which no client asks any address but that port."""
    keys = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "x")
    addresses = dict.fromkeys(
        ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"), f"http://127.0.0.1:{port}"
    )
    return keys | addresses | {"AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}


class Cluster:
    """A master and two one-core workers. Their Python has no packages, and they have no home."""

    def __init__(self, url, folder, workers):
        self.url, self.folder, self.workers = url, folder, workers
        self.python = folder / "bare" / "bin" / "python"

    def kernels(self):
        """The kernels that executors have loaded, and compiled, in jobs with `LOG_KERNELS`."""
        logs = "".join(log.read_text() for log in self.folder.glob("*/app-*/*/stderr"))
        return [re.findall(f"data {event} (.*)", logs) for event in ("loaded from", "saved to")]

    def command(self, job, *arguments, options=(), archive=ARCHIVE):
        """A job as the manual submits it. The archive may be a folder, in which it is unpacked."""
        launcher = [SPARK_HOME / "bin" / "spark-submit", "--master", self.url]
        launcher += ["--properties-file", ROOT / "conf" / "standalone.properties"]
        for name, value in {
            "spark.archives": "" if archive.is_dir() else f"{archive}#env",
            "spark.executorEnv.PYTHONPATH": archive if archive.is_dir() else "env",
            "spark.executor.cores": 1,
            "spark.pyspark.python": self.python,
            "spark.pyspark.driver.python": sys.executable,
            "spark.ui.enabled": "false",
            "spark.scheduler.minRegisteredResourcesRatio": 1,
            "spark.cores.max": 2,
        }.items():
            launcher += ["--conf", f"{name}={value}"]
        return list(map(str, [*launcher, *options, ROOT / "jobs" / f"{job}.py", *arguments]))

    def processes(self):
        return [child for worker in self.workers for child in worker.children(recursive=True)]

    @classmethod
    @contextmanager
    def running(cls, folder, **extra):
        venv.create(folder / "bare")
        environment = (
            os.environ
            | extra
            | {
                "SPARK_HOME": str(SPARK_HOME),
                "SPARK_LOCAL_IP": "127.0.0.1",
                "HOME": os.devnull,
                "PYTHONPATH": "",
            }
        )

        def daemon(name, *arguments):
            port = free_port()
            command = [SPARK_HOME / "bin" / "spark-class", f"org.apache.spark.deploy.{name}"]
            command += [
                "--host",
                "127.0.0.1",
                "--port",
                port,
                "--webui-port",
                free_port(),
                *arguments,
            ]
            return server(
                command,
                port,
                environment | {"SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false"},
            ), port

        def worker(name):
            return daemon(
                "worker.Worker", "--cores", 1, "--memory", "2g", "--work-dir", folder / name, url
            )[0]

        master, port = daemon("master.Master")
        url = f"spark://127.0.0.1:{port}"
        with master, worker("first") as first, worker("second") as second:
            yield cls(url, folder, [first, second])
