"""Jobs under spark-submit, with executors in processes of their own, and files on S3."""

import json
import os
import re
import subprocess
import sys
import tarfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import services
import synthetic
from pages import write_pdf
from services import SPARK_HOME, rows_at, upload
from support import read_json, read_rows, write_csv, write_table

from genreconf import locations as places
from genreconf.engines import session
from genreconf.locations import Location

OPTIONS = "--label", "code", "--parts", synthetic.PARTS


@pytest.fixture(scope="module")
def s3():
    with services.s3() as environment, pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        yield environment
    places._connect.cache_clear()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, s3):
    with services.Cluster.running(tmp_path_factory.mktemp("cluster"), **s3) as running:
        yield running


def submit(command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout


def test_a_sites_cluster_whose_executors_come_late_gets_a_task_for_each_file(run, model):
    for number in range(12):
        write_table(f"{number:02}.parquet", synthetic.records(1200, seed=number))
    run("predict", "*.parquet", "--model", model, "--out", "a.jsonl")
    home = Path("spark").resolve()  # A local cluster keeps its work in SPARK_HOME.
    (home / "conf").mkdir(parents=True)
    for part in "bin", "jars", "python", "RELEASE":
        (home / part).symlink_to(SPARK_HOME / part)
    site = {
        "spark.master": "local-cluster[2,1,1024]",
        "spark.app.name": "theirs",
        "spark.dynamicAllocation.enabled": "true",
        "spark.speculation": "true",
        "spark.speculation.multiplier": 1,
        "spark.speculation.quantile": 0.1,
        "spark.eventLog.enabled": "true",
        "spark.eventLog.compress": "false",
        "spark.eventLog.dir": home / "conf",
    }
    lines = (f"{name} {value}\n" for name, value in site.items())
    (home / "conf" / "spark-defaults.conf").write_text("".join(lines))
    job = ["predict", "*.parquet", "--model", model, "--out", "b/", "--engine", "spark"]
    subprocess.run(
        [sys.executable, "-m", "genreconf", *job],
        env=os.environ | {"SPARK_HOME": str(home), "SPARK_SCALA_VERSION": "2.13"},
        check=True,
    )
    assert read_rows("b/") == read_rows("a.jsonl")
    assert len(list(Path("b").glob("part-*"))) == 12
    events = "".join(log.read_text() for log in home.glob("conf/*/events_*"))
    assert '"App Name":"theirs"' in events
    assert '"Executor ID":"0"' in events


@pytest.mark.parametrize(
    ("site", "is_local"),
    [("", True), ("spark.master local[4]", True), ("#\n  spark.master=yarn", False)],
)
def test_only_a_local_driver_is_bound_to_loopback(tmp_path, monkeypatch, site, is_local):
    (tmp_path / "spark-defaults.conf").write_text(f"{site}\nspark.driver.memory 8g\n")
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    monkeypatch.delenv("SPARK_LOCAL_IP")
    assert "spark.driver.memory" not in session._defaults(None)
    assert ("SPARK_LOCAL_IP" in os.environ) == is_local


@pytest.mark.parametrize(
    "setting", [("spark.submit.deployMode", "cluster"), ("spark.kubernetes.submitInDriver", "true")]
)
def test_cluster_deploy_mode_refuses_an_output_that_would_be_lost(
    tmp_path, example, model, setting
):
    launcher = [SPARK_HOME / "bin" / "spark-submit", "--conf", "spark.ui.enabled=false"]
    (tmp_path / "job.py").write_text(
        "import sys, pyspark, genreconf.cli\n"
        f"pyspark.SparkContext(conf=pyspark.SparkConf().set{setting})\n"
        "sys.exit(genreconf.cli.main(sys.argv[1:], engine='spark'))"
    )
    job = ["job.py", "predict", example / "new.csv", "--model", model, "--out", "out/"]
    done = subprocess.run([*launcher, *job], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert "would be deleted with the driver's working folder" in done.stdout + done.stderr


def test_spark_starts_by_itself_and_a_workers_refusal_is_one_message(tmp_path, model):
    (tmp_path / "t.csv").write_bytes(b"id,text\n" + b"1,nurse\n" * 50_000 + b"2,\xff\n")
    command = [
        sys.executable,
        "-m",
        "genreconf",
        "predict",
        "t.csv",
        "--model",
        model,
        "--out",
        "o.csv",
        "--engine",
        "spark",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert "line 50,002" in done.stderr
    assert "Traceback" not in done.stderr


def test_inputs_models_and_outputs_on_s3(run, s3, example):
    upload(example / "coded.csv", "s3://bucket/in put/coded.csv")
    options = *OPTIONS, "--learner", "neighbours", "--shard-size", 1
    for root, source in (
        ("s3a://bucket/job", "s3://bucket/in put/*.csv"),
        (".", example / "coded.csv"),
    ):
        for _ in range(2):
            run("train", source, "--model", f"{root}/model", *options)
            run("predict", source, "--model", f"{root}/model", "--out", f"{root}/out.csv")
            run("predict", source, "--model", f"{root}/model", "--out", f"{root}/parts/")
        run("evaluate", source, "--model", f"{root}/model", "--out", f"{root}/results")
    assert rows_at("s3://bucket/job/parts") == read_rows("parts/")
    assert not [one for one, _ in Location.of("s3://bucket").listing(True) if "draft" in one.path]
    for name in "model/model.json", "out.csv", "results/parts/level/belief.csv":
        assert Location.of(f"s3://bucket/job/{name}").read() == Path(name).read_bytes()


@pytest.mark.cluster
def test_every_command_on_a_standalone_cluster(run, cluster, example):
    upload(example / "coded.csv", "s3://bucket/coded.csv")
    upload(example / "new.csv", "s3://bucket/inbox/new.csv")
    for genre in "form", "letter":
        upload(write_pdf(Path(f"{genre}.pdf"), genre, 0), f"s3://bucket/sorted/{genre}/1.pdf")

    def steps(root):
        Path("c.toml").write_text(
            f'label = "code"\n[nightly]\nhome = "{root}/home"\n'
            'training = "s3://bucket/coded.csv"\ninbox = "s3://bucket/inbox"'
        )
        source = "s3://bucket/coded.csv"
        yield (
            "train",
            source,
            *OPTIONS,
            "--learner",
            "neighbours",
            "--shard-size",
            1,
            "--model",
            f"{root}/model",
        )
        yield (
            "predict",
            source,
            "--model",
            f"{root}/model",
            "--keep",
            "code",
            "--out",
            f"{root}/out.csv",
        )
        yield "confusion", f"{root}/out.csv", "--label", "code", "--out", f"{root}/confusion"
        yield "evaluate", source, *OPTIONS, "--folds", 2, "--out", f"{root}/results"
        yield "featurise", "s3://bucket/sorted", "--out", f"{root}/parsed/"
        yield "nightly", "--config", "c.toml", "--date", "2025-01-01", "--out", f"{root}/night/"
        yield "export", "--config", "c.toml", "--out", f"{root}/final/"

    for step in steps("here"):
        run(*step)
    for step in steps("s3://bucket/there"):
        submit(cluster.command(*step))
    there = Location.of("s3://bucket/there")
    for name in "out.csv", "confusion/pairs.csv", "results/pairs.csv", "final/totals.csv":
        assert (there / name).read() == Path("here", name).read_bytes(), name
    for name in "parsed", "night", "final/coded.parquet":
        assert rows_at(f"s3://bucket/there/{name}") == read_rows(f"here/{name}/"), name
    manifest = "home/runs/2025-01-01/manifest.json"
    assert (
        json.loads((there / manifest).read())["profile"] == read_json(f"here/{manifest}")["profile"]
    )


@pytest.mark.cluster
def test_killing_an_executor_changes_nothing(run, cluster):
    def busy_executor():
        for process in cluster.processes():
            with suppress(psutil.Error):
                if process.name() == "java" and any(
                    child.cpu_times().user > 2.5 for child in process.children(True)
                ):
                    return process
        return None

    rows = [
        (id, f"{text} at school {n}", code)
        for n, (id, text, code) in enumerate(synthetic.records(40_000))
    ]
    write_csv("t.csv", rows)

    def steps(name):
        yield "train", Path("t.csv").resolve(), *OPTIONS, "--model", name
        yield "predict", Path("t.csv").resolve(), "--model", name, "--out", f"s3://bucket/{name}/"

    for step in steps("a"):
        run(*step)
    for step in steps("b"):
        with open("log", "w") as log, subprocess.Popen(cluster.command(*step), stderr=log) as job:
            while not (executor := busy_executor()):
                assert job.poll() is None, Path("log").read_text()
                time.sleep(0.1)
            executor.kill()
        assert job.returncode == 0
        assert "Lost executor" in Path("log").read_text()
    assert rows_at("s3://bucket/a") == rows_at("s3://bucket/b")


@pytest.mark.cluster
def test_executors_compile_nothing_from_the_light_archive(run, cluster, example):
    """Numba is told of another processor than the one on which the archive was built."""
    options = *services.LOG_KERNELS, "--conf", "spark.executorEnv.NUMBA_CPU_NAME=nehalem"
    model, out = Path("model").resolve(), f"{Path.cwd()}/out/"
    for step in (
        ("train", example / "coded.csv", *OPTIONS, "--model", model),
        ("predict", example / "new.csv", "--model", model, "--out", out),
    ):
        submit(cluster.command(*step, options=options, archive=services.LIGHT_ARCHIVE))
    loaded, compiled = cluster.kernels()
    assert loaded
    assert compiled == []


@pytest.mark.cluster
def test_the_archive_holds_the_kernels_of_ordinary_jobs():
    """If one is missing, add a command that needs it to scripts/archive.py."""
    with tarfile.open(services.LIGHT_ARCHIVE) as archive:
        shipped = set(re.findall(r"/(\w+\.\w+)_[0-9a-f]{8}-.*\.nbc", "\n".join(archive.getnames())))
    declared = {
        f"{source.stem}.{name}"
        for source in (services.ROOT / "genreconf").rglob("*.py")
        if source.parent.name != "encoder"
        for name in re.findall(r"@kernel\ndef (\w+)", source.read_text())
    }
    assert declared - shipped == {
        "counting._count",  # Only the Python interface calls it.
        "outlines._pairs_with_sorted",  # Only training on millions of texts does.
    }
