"""Jobs under spark-submit, with executors in processes of their own, and files on S3."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import services
import synthetic
from pages import write_pdf
from services import ROOT, SPARK_HOME
from support import read_json, read_rows, write_csv

from genreconf import locations as places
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


def upload(path, uri):
    place = Location.of(uri)
    with place.files.open_output_stream(place.path, compression=None) as file:
        file.write(Path(path).read_bytes())


def submit(command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout


def test_spark_submit_on_a_local_cluster(run, example, model):
    run("predict", example / "coded.csv", "--model", model, "--out", "a.csv")
    launcher = [
        SPARK_HOME / "bin" / "spark-submit",
        "--master",
        "local-cluster[2,1,1024]",
        "--conf",
        "spark.ui.enabled=false",
    ]
    job = [ROOT / "jobs" / "predict.py", example / "coded.csv", "--model", model, "--out", "b.csv"]
    home = Path("spark").resolve()  # A local cluster keeps its work in SPARK_HOME.
    home.mkdir()
    for part in "bin", "jars", "python", "RELEASE":
        (home / part).symlink_to(SPARK_HOME / part)
    subprocess.run(
        [*launcher, *job],
        env=os.environ | {"SPARK_HOME": str(home), "SPARK_SCALA_VERSION": "2.13"},
        check=True,
    )
    assert Path("a.csv").read_bytes() == Path("b.csv").read_bytes()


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
        run("evaluate", source, "--model", f"{root}/model", "--out", f"{root}/results")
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
        yield "featurise", "s3://bucket/sorted", "--out", f"{root}/parsed"
        yield "nightly", "--config", "c.toml", "--date", "2025-01-01"

    for step in steps("here"):
        run(*step)
    for step in steps("s3://bucket/there"):
        submit(cluster.command(*step))
    there = Location.of("s3://bucket/there")
    for name in "out.csv", "confusion/pairs.csv", "results/metrics.json", "parsed/records.parquet":
        assert (there / name).read() == Path("here", name).read_bytes(), name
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
        yield "predict", Path("t.csv").resolve(), "--model", name, "--out", f"{name}.csv"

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
    assert read_rows("a.csv") == read_rows("b.csv")
