"""Time and memory as inputs grow."""

import shutil

import numpy as np
import pandas as pd
import peers
import pyarrow as pa
import pyarrow.compute as pc
from harness import genreconf, row
from pyarrow import parquet

HEADER = "Work", "Size", "Cost"
BAYES = "--learner", "bayes", "--features", "words"


def generated(bench, records, side="train"):
    """Mostly distinct records in 10,000 classes: an esco label after a word of a similar one."""
    folder = bench.scratch / f"generated-{side}-{records}"
    if not folder.exists():
        folder.mkdir()
        frame = peers.read(bench.file("esco", side))
        last = frame.text.str.split().str[-1]
        classes = (
            pd.factorize(frame.code, sort=True)[0] * 24
            + pd.util.hash_array(last.to_numpy(object)) % 24
        )
        order = np.argsort(classes := (classes % 10_000).astype(int), kind="stable")
        texts, words, classes = (
            pa.array(frame.text.tolist()).take(order),
            pa.array(last.tolist()).take(order),
            classes[order],
        )
        random = np.random.default_rng(0)
        for start in range(0, records, 100_000):
            one = random.integers(0, len(frame), 100_000)
            other = (one + random.integers(-300, 300, len(one))) % len(frame)
            text = pc.binary_join_element_wise(words.take(other), texts.take(one), " ")
            columns = {
                "id": np.arange(start, start + len(one)),
                "text": text,
                "code": classes[one] + 10_000,
            }
            parquet.write_table(pa.table(columns), folder / f"{start:09}.parquet")
    return folder


def growth(bench):
    model, out = bench.scratch / "model", bench.scratch / "out.parquet"
    for records in 500_000, 5_000_000:
        data, size = generated(bench, records), f"{records:,} records"
        row(
            "Bayes train",
            size,
            genreconf("train", data, "--label", "code", "--model", model, *BAYES),
        )
        row(
            "Bayes predict",
            size,
            genreconf("predict", data, "--model", model, "--out", out, "--keep", "code"),
        )
        row(
            "featurise",
            size,
            genreconf("featurise", data, "--label", "code", "--out", bench.scratch / "parsed"),
        )
        row(
            "confusion",
            size,
            genreconf("confusion", out, "--label", "code", "--out", bench.scratch / "tables"),
        )
    for times in 10, 100:
        data = bench.repeated("news20", "train", times)
        row(
            "Bayes train",
            f"news20 x{times}",
            genreconf("train", data, "--label", "code", "--model", model, *BAYES),
        )
        row(
            "Bayes predict",
            f"news20 x{times}",
            genreconf("predict", data, "--model", model, "--out", out),
        )
        shutil.rmtree(data)


def pdf_memory(bench):
    for times in 1, 10:
        folder = bench.scratch / f"pdfs-{times}"
        for copy in range(times):
            shutil.copytree(bench.data / "pdfs", folder / str(copy), copy_function=shutil.copyfile)
        row(
            "featurise PDFs",
            f"pdfs x{times}",
            genreconf("featurise", folder, "--out", f"{folder}-parsed"),
        )


CASES = [growth, pdf_memory]
