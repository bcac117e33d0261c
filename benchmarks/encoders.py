"""What `--encoder` gains, and what it costs beside sentence-transformers."""

import os
import sys

import pandas as pd
from costs import process
from harness import HERE, accuracy_and_coverage, genreconf, parts_of, row

HEADER = "Measurement", "Set", "Result"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
OURS = "-m", "genreconf"


def cpu_seconds(*arguments):
    """Of a whole Python process on one thread."""
    before = os.times()
    process(sys.executable, *arguments, OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")
    after = os.times()
    return (
        after.children_user + after.children_system - before.children_user - before.children_system
    )


def with_encoder(bench, name):
    """A set's model, which is trained once for a run."""
    options = "--label", "code", "--encoder", ENCODER
    training = "train", bench.file(name, "train"), *options, *parts_of(name)

    def train(model):
        row(
            "CPU seconds of `train`", name, f"{cpu_seconds(*OURS, *training, '--model', model):.0f}"
        )

    return bench.once(f"{name}-encoder", train)


def encoder_accuracy(bench):
    """A set of short answers and one of narratives. Each takes minutes."""
    out = bench.scratch / "out.parquet"
    for name in "naics", "msha":
        test = bench.file(name, "test")
        genreconf("predict", test, "--model", with_encoder(bench, name), "--out", out)
        row("Accuracy (coverage at 90%)", name, accuracy_and_coverage(pd.read_parquet(out), test))


def encoder_speed(bench):
    """The peer only encodes the texts, and is spared the classifying."""
    test, out = bench.file("naics", "test"), bench.scratch / "out.parquet"
    model = with_encoder(bench, "naics")
    ours = cpu_seconds(*OURS, "predict", test, "--model", model, "--out", out)
    theirs = cpu_seconds(HERE / "peer_jobs.py", "encode", ENCODER, test)
    result = f"{ours:.1f}; {theirs:.1f}: {theirs / ours:.1f}x"
    row("CPU seconds of `predict`; of sentence-transformers", "naics", result)
