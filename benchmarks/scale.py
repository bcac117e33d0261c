"""Time and memory as inputs grow, on the local engine."""

import shutil
from functools import partial

from harness import BAYES, genreconf, row
from made_up import generated, repeated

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


def pdf_memory(bench):
    for times in 1, 4:
        folder = bench.scratch / f"pdfs-{times}"
        for copy in range(times):
            shutil.copytree(bench.data / "pdfs", folder / str(copy), copy_function=shutil.copyfile)
        cost = genreconf("featurise", folder, "--out", f"{folder}-parsed")
        row("featurise", f"{len(list(folder.rglob('*.pdf'))):,} PDFs", cost)
