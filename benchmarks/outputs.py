"""Writing predictions, beside pandas."""

from functools import partial

import speed
from harness import compare, genreconf
from pyarrow import parquet

from genreconf.storage import tables

HEADER = speed.HEADER


def write_json_lines(bench):
    model, coded = bench.scratch / "model", bench.scratch / "coded.parquet"
    options = "--label", "code", "--learner", "bayes", "--reliability", "none"
    genreconf("train", bench.file("jobads", "train"), "--model", model, *options)
    genreconf("predict", bench.repeated("esco", "train", 3), "--model", model, "--out", coded)
    rows, path = parquet.read_table(coded), bench.scratch / "coded.jsonl"
    theirs = partial(rows.to_pandas().to_json, path, orient="records", lines=True)
    compare(
        f"Write {len(rows):,} predictions as JSON Lines",
        "pandas",
        bench.warm(partial(tables.write, path, [rows])),
        bench.warm(theirs),
        1,
    )


CASES = [write_json_lines]
