"""The size of report.html, and how long it takes to open in Chromium."""

import os
import shutil
from functools import partial

import numpy as np
import pyarrow as pa
from harness import PARTS, here, row
from playwright.sync_api import sync_playwright
from pyarrow import parquet

HEADER = "Report", "Size", "Opens in"


def hinting(path, classes, records):
    """Half of the answers name their class, and the others a random one."""
    random = np.random.default_rng(1)
    labels = random.integers(classes, size=records)
    hints = np.where(random.random(records) < 0.5, labels, random.integers(classes, size=records))
    texts = [f"kind{hint} of work{hint}" for hint in hints]
    codes = [f"{label:04}" for label in labels]
    parquet.write_table(pa.table({"id": np.arange(records), "text": texts, "code": codes}), path)
    return path


def report(bench):
    naics = bench.data / "coded" / "naics" / "codebook.csv"
    runs = {"naics": (bench.file("naics", "train"), "--parts", PARTS["naics"], "--codebook", naics)}
    records = bench.scaled(200_000)
    for classes in bench.scaled(1000), bench.scaled(10_000):
        path = hinting(bench.scratch / f"{classes}.parquet", classes, records)
        runs[f"{classes:,} classes, {records:,} records"] = path, "--parts", "{a:2}{b:1}{c:1}"
    out = bench.scratch / "results"
    options = "--label", "code", "--learner", "bayes", "--features", "words", "--folds", 2
    with sync_playwright() as playwright:
        program = os.getenv("CHROMIUM") or shutil.which("chromium")
        page = playwright.chromium.launch(executable_path=program).new_page()
        for title, data in runs.items():
            here("evaluate", *data, *options, "--reliability=none", "--examples", "--out", out)
            opening = bench.warm(partial(_open, page, (out / "report.html").as_uri()))
            row(title, f"{(out / 'report.html').stat().st_size / 1e6:.2f} MB", opening)


def _open(page, address):
    page.goto("about:blank")
    page.goto(address)
    page.wait_for_selector("#example ol")
