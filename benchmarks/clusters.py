"""Jobs on a standalone cluster of two one-core executors. These cases need `make archive` first."""

import gzip
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import peers
import pyarrow as pa
import services
from harness import genreconf, process, row
from pyarrow import csv, parquet
from scale import BAYES, generated

ROLES = "driver JVM", "Python driver", "executor JVM", "Python worker"
HEADER = "Work", "Seconds", *(f"{role}, MB" for role in ROLES)


@contextmanager
def jobs(bench):
    """Functions that train and predict on the cluster, and print what that cost."""
    model, out = bench.scratch / "model", bench.scratch / "out.parquet"
    with services.Cluster.running(Path(tempfile.mkdtemp(dir=bench.scratch))) as running:

        def submit(title, *arguments, executors=2):
            command = running.command(
                *arguments, options=("--conf", f"spark.cores.max={executors}")
            )
            cost = process(*command, also=running.processes)
            row(title, f"{cost.seconds:.0f}", *(f"{cost.by_process[one]:,.0f}" for one in ROLES))

        def train(title, data, *options, **how):
            submit(title, "train", data, "--label", "code", "--model", model, *options, **how)

        def predict(title, data, **how):
            submit(title, "predict", data, "--model", model, "--out", out, **how)
            return out

        yield train, predict


def cluster(bench):
    with jobs(bench) as (train, predict):
        for millions in 2, 20:
            data = generated(bench, millions * 1_000_000)
            train(f"Bayes train, {millions} million", data, *BAYES)
            predict(f"Bayes predict, {millions} million", data)
        train("auto train, 2 million", generated(bench, 2_000_000))
        predict("auto predict, 200,000", generated(bench, 200_000, "test"))


def executors(bench):
    with jobs(bench) as (train, predict):
        train("auto train, 100,000", generated(bench, 100_000))
        for count in 2, 1:
            asked = generated(bench, 1_000_000, "test")
            predict(f"auto predict, 1 million, executors: {count}", asked, executors=count)


def skew(bench):
    even = parquet.read_table(generated(bench, 2_000_000))
    half, packed = bench.scratch / "half.parquet", bench.scratch / "packed.csv.gz"
    codes = np.where(np.arange(len(even)) < len(even) // 2, 10_000, even["code"])
    parquet.write_table(even.set_column(2, "code", [codes]), half, row_group_size=100_000)
    with gzip.open(packed, "wb", compresslevel=1) as file:
        csv.write_csv(parquet.read_table(generated(bench, 20_000_000)), file)
    with jobs(bench) as (train, predict):
        train("Bayes train, 2 million, half in one class", half, *BAYES)
        train("Bayes train, 20 million in one gzip file", packed, *BAYES)
        documents = long_documents(bench, 20_000)
        train("auto train, 20,000 documents of 100 KB", documents)
        predict("auto predict, the same", documents)


def long_documents(bench, count):
    """Each is random posts of one newsgroup, in a single Parquet file."""
    path, random = bench.scratch / "long.parquet", np.random.default_rng(0)
    groups = list(peers.read(bench.file("news20", "train")).groupby("code").text.agg(list).items())
    schema = pa.schema({"id": pa.int64(), "text": pa.string(), "code": pa.string()})
    with parquet.ParquetWriter(path, schema) as writer:
        for start in range(0, count, 2000):
            rows = []
            for number in range(start, start + 2000):
                code, posts = groups[number % len(groups)]
                text = " ".join(posts[one] for one in random.integers(0, len(posts), 120))
                rows.append({"id": number, "text": text[:100_000], "code": code})
            writer.write_table(pa.Table.from_pylist(rows, schema))
    return path


def sharding(bench):
    asked, options = generated(bench, 100_000, "test"), ("--learner", "neighbours")
    options += "--reliability", "none"
    with jobs(bench) as (train, predict):
        for records in 100_000, 1_000_000:
            data = generated(bench, records)
            train(f"Neighbours train, {records:,}", data, *options, "--shard-size", 256)
            model = bench.scratch / "model"
            size = sum(path.stat().st_size for path in model.iterdir()) >> 20
            shards = len(list(model.glob("shard-*"))) or 1
            out = predict(f"Neighbours predict, 100,000; {size} MB, shards: {shards}", asked)
    whole, expected = bench.scratch / "whole", bench.scratch / "whole.parquet"
    genreconf("train", data, "--label", "code", "--model", whole, *options, "--shard-size", 4096)
    genreconf("predict", asked, "--model", whole, "--out", expected)
    first, second = (pd.read_parquet(one).drop(columns="model") for one in (out, expected))
    row(f"Equal to the local engine's unsharded answers: {first.equals(second)}")


CASES = [cluster, executors, skew, sharding]
