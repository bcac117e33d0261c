"""Jobs on real YARN, from `conf/yarn.properties` and the archives, with their files on HDFS.

Each is compared with the same command on the local engine and a local disk.
"""

import io
import json
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest
import synthetic
from hadoop_cluster import HOST
from hdfs_native import Client
from pages import write_pdf
from services import ARCHIVE, LIGHT_ARCHIVE, rows_at, upload
from support import read_rows, write_csv

from genreconf.locations import Location

pytestmark = pytest.mark.hadoop

MODES = "client", "cluster"
CODES = "--label", "code", "--parts", synthetic.PARTS
SHARDS = "--learner", "neighbours", "--shard-size", 1
TWO_EXECUTORS = "--num-executors", 2


class Yarn:
    """Submits jobs, and reads how they ended from their status file."""

    def __init__(self, hadoop, root):
        self.hadoop, self.root = hadoop, root

    def start(self, *arguments, archive=LIGHT_ARCHIVE, cached=True, **options):
        status = "--status-file", f"{self.root}/status.json"
        archive = self.hadoop.shared(archive) if cached else archive
        command = self.hadoop.command(*arguments, *status, archive=archive, **options)
        with open("job.log", "w") as log:
            return subprocess.Popen(command, stdout=log, stderr=log)

    def finish(self, job, status=0):
        """The job's summary, or its message."""
        job.wait()
        file = Location.of(f"{self.root}/status.json")
        assert file.exists(), Path("job.log").read_text()[-4000:]
        ended = json.loads(file.read())
        file.delete()
        assert (ended["exit_status"], bool(job.returncode)) == (status, bool(status)), ended
        return ended["message"]

    def __call__(self, *arguments, status=0, **options):
        return self.finish(self.start(*arguments, **options), status)

    def put(self, *paths):
        """Copy local files and folders to the same names on HDFS."""
        for path in map(Path, paths):
            for file in filter(Path.is_file, [path, *path.rglob("*")]):
                upload(file, f"{self.root}/{file}")

    def assert_same(self, *names):
        """Files by their bytes, and a name with a closing slash by its Parquet rows."""
        for name in names:
            if name.endswith("/"):
                assert rows_at(f"{self.root}/{name}") == read_rows(name), name
            else:
                assert Location.of(f"{self.root}/{name}").read() == Path(name).read_bytes(), name


@pytest.fixture
def yarn(run, hadoop, hdfs):
    hadoop.start_yarn()
    yield Yarn(hadoop, hdfs)
    listening = set()
    for process in hadoop.processes():
        with suppress(psutil.Error):
            listening |= {c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"}
    assert listening <= {HOST, f"::ffff:{HOST}"}


def both(run, yarn, *arguments, **options):
    """`@` stands for the test's folder: on the local disk, and then on HDFS."""
    run(*(str(word).replace("@", ".") for word in arguments))
    return yarn(*(str(word).replace("@", yarn.root) for word in arguments), **options)


@pytest.mark.parametrize("mode", MODES)
def test_train_and_predict(run, yarn, mode):
    yarn.put(write_csv("t.csv", synthetic.records(3000)))
    both(run, yarn, "train", "@/t.csv", *CODES, "--model", "@/model", mode=mode)
    predict = "predict", "@/t.csv", "--model", "@/model", "--out", "@/out/"
    assert "3,000" in both(run, yarn, *predict, mode=mode, cached=mode == "client")
    yarn.assert_same("model/model.json", "out/")


@pytest.mark.parametrize("mode", MODES)
def test_evaluate_and_confusion(run, yarn, mode):
    yarn.put(write_csv("t.csv", synthetic.records(600)))
    both(run, yarn, "evaluate", "@/t.csv", *CODES, "--folds", 2, "--out", "@/results", mode=mode)
    options = "--label", "code", "--predicted", "code", "--out", "@/confusion"
    both(run, yarn, "confusion", "@/t.csv", *options, mode=mode)
    yarn.assert_same("results/pairs.csv", "confusion/belief.csv")


@pytest.mark.parametrize("mode", MODES)
def test_featurise_needs_the_full_archive(run, yarn, mode):
    yarn.put(*(write_pdf(Path("sorted", genre, "1.pdf"), genre, 0) for genre in ("form", "letter")))
    command = "featurise", "@/sorted", "--out", "@/parsed/"
    assert "genreconf-env.tar.gz" in both(run, yarn, *command, mode=mode, status=2)
    both(run, yarn, *command, mode=mode, archive=ARCHIVE)
    there, here = map(pd.DataFrame, (rows_at(f"{yarn.root}/parsed"), read_rows("parsed/")))
    assert list(there["_link"]) == [f"{yarn.root}/sorted/{name}" for name in here["id"]]
    place_and_time = ["_link", "_stamp"]
    assert there.drop(columns=place_and_time).equals(here.drop(columns=place_and_time))


def busy_executor(hadoop):
    for process in hadoop.processes():
        with suppress(psutil.Error):
            is_executor = process.name() == "java" and "--executor-id" in process.cmdline()
            if is_executor and any(c.cpu_times().user > 1 for c in process.children(True)):
                return process
    return None


@pytest.mark.parametrize("command", ["train", "predict"])
def test_a_killed_container_changes_nothing(run, yarn, command):
    records = enumerate(synthetic.records(20_000))
    yarn.put(write_csv("t.csv", [(id, f"{text} at {n}", code) for n, (id, text, code) in records]))
    run("train", "t.csv", *CODES, *SHARDS, "--model", "model")
    run("predict", "t.csv", "--model", "model", "--out", "out/")
    if command == "predict":
        yarn.put("model")
    options = (*CODES, *SHARDS) if command == "train" else ("--out", f"{yarn.root}/out/")
    places = f"{yarn.root}/t.csv", "--model", f"{yarn.root}/model"
    job = yarn.start(command, *places, *options, options=TWO_EXECUTORS)
    while not (executor := busy_executor(yarn.hadoop)):
        assert job.poll() is None, Path("job.log").read_text()
        time.sleep(0.1)
    executor.kill()
    yarn.finish(job)
    assert "ExecutorLostFailure" in Path("job.log").read_text()
    yarn.assert_same("model/model.json" if command == "train" else "out/")


def test_a_stopped_datanode_changes_nothing(run, yarn, model):
    yarn.put(write_csv("t.csv", synthetic.records(3000)))
    command = "predict", "@/t.csv", "--model", model, "--out", "@/out/"
    yarn.hadoop.shared(LIGHT_ARCHIVE)
    with yarn.hadoop.without("datanode-1"):
        both(run, yarn, *command)
        yarn.assert_same("out/")


def test_a_folder_without_permission_is_one_message(run, yarn, model):
    closed = Location.of(f"{yarn.root}/closed")
    yarn.put(write_csv("t.csv", synthetic.records(100)), write_csv("closed/notes.csv", []))
    Client().set_permission(closed.path, 0o500)
    command = "predict", f"{yarn.root}/t.csv", "--model", model, "--out", f"{closed}/out/"
    message = yarn(*command, mode="cluster", status=2)
    assert message.startswith(f"Cannot write in {closed}: Permission denied: user=analyst")
    assert closed.names() == ["notes.csv"]


def test_three_nights_with_sheets_and_their_export(run, yarn):
    def office(root, submit):
        """What people see each night, and the final file. They return both sheets in full."""
        places = {
            "home": "home",
            "training": "coded.csv",
            "inbox": "in/{date}",
            "corrections": "back",
        }
        lines = [f'{key} = "{root}/{path}"' for key, path in places.items()]
        lines = ['label = "code"', "[nightly]", "retrain-days = 2", "audit-size = 40", *lines]
        Path("c.toml").write_text("\n".join(lines))
        Location.of(f"{root}/back").make_folder()
        seen = []
        for date, mode in zip(dates, ("cluster", "client", "cluster"), strict=True):
            out = "--out", f"{root}/coded/{{date}}/"
            submit(mode, "nightly", "--config", "c.toml", "--date", date, *out)
            night = Location.of(f"{root}/home/runs/{date}")
            manifest = json.loads((night / "manifest.json").read())
            seen += [manifest["counts"], rows_at(f"{root}/coded/{date}")]
            for name in "review", "audit":
                book = io.BytesIO((night / manifest["outputs"][name]).read())
                sheet = pd.read_excel(book, dtype=str, engine="openpyxl")
                decided = list(zip(sheet["ref"], sheet["id"].map(truth), strict=True))
                file = write_csv("sheet.csv", decided, ("ref", "decision"))
                upload(file, f"{root}/back/{name}-{date}.csv")
                seen.append(list(sheet["id"]))
        for mode in MODES:
            submit(mode, "export", "--config", "c.toml", "--out", f"{root}/final/")
        assert len(run("models", "--config", "c.toml").splitlines()) > 1
        return seen

    dates, truth = [f"2025-01-0{day}" for day in (1, 2, 3)], {}
    for seed, date in enumerate(dates, start=10):
        rows = [(f"{date}/{id}", *rest) for id, *rest in synthetic.records(300, seed=seed)]
        truth |= {id: code for id, _, code in rows}
        write_csv(f"in/{date}/a.csv", [row[:2] for row in rows], ("id", "text"))
    yarn.put("in", write_csv("coded.csv", synthetic.records(1500)))
    here = office(".", lambda _, *words: run(*words))
    files = "--files", "c.toml"
    assert office(yarn.root, lambda mode, *words: yarn(*words, mode=mode, options=files)) == here
    yarn.assert_same("final/coded.parquet/", "final/totals.csv")
    assert sorted(row["id"] for row in read_rows("final/coded.parquet/")) == sorted(truth)
    assert all(here[2::4]), "There was something to review each night."
