"""Jobs on a standalone cluster of two one-core executors. These cases need `make archive` first."""

import gzip
import tarfile
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import services
from costs import ROLES, process
from harness import BAYES, LEARNER_ONLY, Bench, here, megabytes, row
from made_up import FILE_ROWS, generated, long_documents
from peers import read
from pyarrow import csv, parquet

HEADER = "Work", "Seconds", *(f"{role}: MB, CPU seconds" for role in ROLES)
MANY_TASKS = "--conf", "spark.default.parallelism=32"  # As when the cores are unknown.


@dataclass
class Jobs:
    """Each job prints what it cost, and returns its seconds."""

    bench: Bench
    cluster: services.Cluster
    options: tuple

    def train(self, title, data, *options):
        return self._submit(f"Train: {title}", 2, "train", data, "--label", "code", *options)

    def predict(self, title, data, executors=2):
        out = f"{self.bench.scratch}/out/"
        return self._submit(f"Predict: {title}", executors, "predict", data, "--out", out)

    def _submit(self, title, executors, *arguments):
        options = "--conf", f"spark.cores.max={executors}", *self.options
        model = "--model", self.bench.scratch / "model"
        command = self.cluster.command(*arguments, *model, options=options)
        cost = process(*command, also=self.cluster.processes)
        print_cost(title, cost)
        return cost.seconds


def print_cost(title, cost):
    cells = (f"{cost.peaks[role]:,.0f}, {cost.cpu_seconds[role]:.0f}" for role in ROLES)
    row(title, f"{cost.seconds:.1f}", *cells)


@contextmanager
def jobs_on_cluster(bench, *options):
    assert services.ARCHIVE.exists(), "Run `make archive` first."
    with services.Cluster.running(bench.scratch) as running:
        yield Jobs(bench, running, options)


def starting(bench):
    """The whole of spark-submit, for 100 records and a default model. The target is 20 s."""
    data, unpacked = bench.scratch / "new.csv", bench.scratch / "env"
    read(bench.file("naics", "test")).head(100).to_csv(data, index=False)
    job = "predict", data, "--model", bench.trained("naics"), "--out", f"{bench.scratch}/out/"
    here(*job)
    expected = parquet.read_table(bench.scratch / "out")
    with tarfile.open(services.ARCHIVE) as archive:
        archive.extractall(unpacked, filter="data")
    with jobs_on_cluster(bench) as jobs:
        for title, archive in (
            ("The full archive", services.ARCHIVE),
            ("The light archive", services.LIGHT_ARCHIVE),
            ("The full archive, unpacked beforehand", unpacked),
        ):
            command = jobs.cluster.command(*job, options=services.LOG_KERNELS, archive=archive)
            submit = partial(process, *command, also=jobs.cluster.processes)
            print_cost(title, bench.median(submit, under=30))
            assert parquet.read_table(bench.scratch / "out") == expected
        loaded, compiled = jobs.cluster.kernels()
    row("Kernels that the executors loaded, and compiled", f"{len(loaded)}, {len(compiled)}")


def executors(bench):
    records = bench.scaled(20_000_000)
    data, title = generated(bench, records), f"Bayes, {records:,}"
    with jobs_on_cluster(bench) as jobs:
        jobs.train(title, data, *BAYES)
        two = jobs.predict(title, data)
        written = parquet.read_table(bench.scratch / "out", columns=["id"])
        assert len(written) == records
        one = jobs.predict(f"{title}, one executor", data, executors=1)
        size = megabytes(bench.scratch / "out")
    row("Two executors beside one; target 1.8x", f"{one / two:.2f}x")
    row("The predictions as Parquet", f"{size:,.0f} MB")


def cluster(bench):
    """A tenth of the records of `executors`, so that the two show what does not grow."""
    records, asked = bench.scaled(2_000_000), bench.scaled(200_000)
    data = generated(bench, records)
    with jobs_on_cluster(bench) as jobs:
        jobs.train(f"Bayes, {records:,}", data, *BAYES)
        jobs.predict(f"Bayes, {records:,}", data)
        jobs.train(f"auto, {records // 4:,}", generated(bench, records // 4))
        jobs.predict(f"auto, {asked:,}", generated(bench, asked, "test"))


def skew(bench):
    records, documents = bench.scaled(2_000_000), bench.scaled(2000)
    even = parquet.read_table(generated(bench, records))
    half, packed = bench.scratch / "half.parquet", bench.scratch / "packed.csv.gz"
    codes = np.where(np.arange(records) < records // 2, 10_000, even["code"])
    parquet.write_table(even.set_column(2, "code", [codes]), half, row_group_size=FILE_ROWS)
    with gzip.open(packed, "wb", compresslevel=1) as file:
        csv.write_csv(even, file)
    with jobs_on_cluster(bench, *MANY_TASKS) as jobs:
        jobs.train(f"Bayes, {records:,}, half in one class", half, *BAYES)
        jobs.train(f"Bayes, {records:,} in one gzip file", packed, *BAYES)
        jobs.train(f"auto, {documents:,} documents of 100 KB", long_documents(bench, documents))
        jobs.predict("the same", long_documents(bench, documents))


def sharding(bench):
    records, queries = bench.scaled(1_000_000), bench.scaled(50_000)
    data, asked = generated(bench, records), generated(bench, queries, "test")
    options = "--learner", "neighbours", *LEARNER_ONLY
    with jobs_on_cluster(bench, *MANY_TASKS) as jobs:
        jobs.train(f"neighbours, {records:,}", data, *options, "--shard-size", bench.scaled(256))
        model = bench.scratch / "model"
        index = f"{megabytes(model):,.0f} MB in {len(list(model.glob('shard-*')))} shards"
        jobs.predict(f"neighbours, {queries:,}, with {index}", asked)
