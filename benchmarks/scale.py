"""Time and memory as inputs grow, on the local engine."""

import shutil
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
from harness import BAYES, genreconf, here, marks, parts_of, row
from made_up import folder_of, generated, repeated
from peers import read

from genreconf.training import plan

HEADER = "Work", "Size", "Cost"


def growth(bench):
    model, out = bench.scratch / "model", bench.scratch / "out.parquet"
    label, cost = ("--label", "code"), partial(bench.command, under=2)

    def train_and_predict(size, data):
        row("Bayes train", size, cost("train", data, *label, "--model", model, *BAYES))
        predicting = "predict", data, "--model", model, "--out", out, "--keep", "code"
        row("Bayes predict", size, cost(*predicting))

    for records in bench.scaled(500_000), bench.scaled(5_000_000):
        data, size = generated(bench, records), f"{records:,} records"
        train_and_predict(size, data)
        row("featurise", size, cost("featurise", data, *label, "--out", bench.scratch / "parsed"))
        row("confusion", size, cost("confusion", out, *label, "--out", bench.scratch / "tables"))
    for times in bench.scaled(4), bench.scaled(40):
        train_and_predict(
            f"news20 x{times}", repeated(bench, "news20", "train", times, padded=True)
        )


def quality(bench, name, model):
    test, out = bench.file(name, "test"), bench.scratch / "out.parquet"
    here("predict", test, "--model", model, "--out", out)
    coded = pd.read_parquet(out)
    is_auto = coded.status == "auto"
    right, auto_right = (marks(rows, test).mean() for rows in (coded, coded[is_auto]))
    return f"{right:.3f}; {is_auto.mean():.1%} auto, at {auto_right:.3f}"


def beyond_a_worker(bench):
    """A lower cap makes esco stand for a set of ten times what a worker holds."""
    model = bench.scratch / "model"
    options = bench.file("esco", "train"), "--label", "code", *parts_of("esco")
    for name, terms in ("whole", plan.WORKER_TERMS), ("a worker holds a tenth", 2_500_000):
        with mock.patch.object(plan, "WORKER_TERMS", terms):
            here("train", *options, "--model", model)
        row("auto on esco", name, quality(bench, "esco", model))


def repeats(bench):
    """The records of kldb alone, and with many more copies of them, by Zipf's law."""
    records = read(bench.file("kldb", "train")).sample(frac=1, random_state=0)
    model, random = bench.scratch / "model", np.random.default_rng(0)
    shares = 1 / np.arange(1, len(records) + 1)
    for count in 0, bench.scaled(3_000_000):
        drawn = random.choice(len(records), count, p=shares / shares.sum())
        rows = pd.concat([records, records.iloc[drawn]], ignore_index=True)
        table = pa.table(rows.assign(id=rows.index))
        data = folder_of(bench, f"kldb-repeats-{count}", [table], row_group_size=100_000)
        cost = bench.command("train", data, "--label", "code", "--model", model, *parts_of("kldb"))
        row("auto train on kldb", f"{count:,} repeats", f"{cost}; {quality(bench, 'kldb', model)}")


def auto_growth(bench):
    """Within one worker, and past it."""
    model, out = bench.scratch / "model", bench.scratch / "out.parquet"
    for records in bench.scaled(250_000), bench.scaled(1_000_000):
        data, size = generated(bench, records, classes=426), f"{records:,} records"
        row("auto train", size, genreconf("train", data, "--label", "code", "--model", model))
    data = generated(bench, count := bench.scaled(200_000), "test", classes=426)
    row(
        "auto predict",
        f"{count:,} records",
        genreconf("predict", data, "--model", model, "--out", out),
    )


def pdf_memory(bench):
    for times in 1, 4:
        folder = bench.scratch / f"pdfs-{times}"
        for copy in range(times):
            shutil.copytree(bench.data / "pdfs", folder / str(copy), copy_function=shutil.copyfile)
        cost = genreconf("featurise", folder, "--out", f"{folder}-parsed")
        row("featurise", f"{len(list(folder.rglob('*.pdf'))):,} PDFs", cost)
