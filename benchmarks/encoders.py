"""What `--encoder` gains, and what it costs beside transformers and sentence-transformers."""

import os
import sys

import pandas as pd
from harness import HERE, PARTS, coverage, genreconf, marks, process, row
from peers import read

HEADER = "Measurement", "Set", "Result"
ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
OURS = "-m", "genreconf"
PEERS = HERE / "encoder_peers.py"


def cpu_seconds(*arguments):
    """Of a whole Python process on one thread."""
    before = os.times()
    process(sys.executable, *arguments, OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")
    after = os.times()
    return (
        after.children_user + after.children_system - before.children_user - before.children_system
    )


def scores(out, test):
    right = marks(pd.read_parquet(out), test)
    return f"{right.mean():.3f} ({coverage(right):.2f})"


def encoder_accuracy(bench):
    """About half an hour of one core."""
    model, out = bench.scratch / "model", bench.scratch / "out.parquet"
    for name in "clinc", "naics", "jobads", "onet", "kldb", "msha":
        options = ["--encoder", MULTILINGUAL if name == "kldb" else ENGLISH]
        if parts := (PARTS | {"clinc": "{domain}/{intent}"}).get(name):
            options += ["--parts", parts]
        genreconf("train", bench.file(name, "train"), "--label", "code", "--model", model, *options)
        genreconf("predict", test := bench.file(name, "test"), "--model", model, "--out", out)
        row("auto with an encoder: accuracy (coverage at 90%)", name, scores(out, test))
        if name == "clinc":
            genreconf("predict", bench.file(name, "foreign"), "--model", model, "--out", out)
            share = (pd.read_parquet(out).status == "auto").mean()
            row("Requests of no class that are `auto`", name, f"{share:.1%}")


def encoder_speed(bench):
    """Train on a fifth of naics, and give the peer twice our time. Then code all its test set."""
    model, out = bench.scratch / "model", bench.scratch / "out.parquet"
    train, test = (str(bench.scratch / f"{side}.parquet") for side in ("train", "test"))
    for side, path in ("train", train), ("test", test):
        records = read(bench.file("naics", side))
        records[records.code.str.startswith("33")].reset_index(drop=True).to_parquet(path)
    options = "--label", "code", "--parts", PARTS["naics"], "--model", model, "--encoder", ENGLISH
    ours = cpu_seconds(*OURS, "train", train, *options)
    genreconf("predict", test, "--model", model, "--out", out)
    row(f"`train`, in {ours:.0f} CPU seconds", "naics 33", scores(out, test))
    peers_out = bench.scratch / "peer.parquet"
    cpu_seconds(PEERS, "fine_tune", ENGLISH, test, peers_out, train, 2 * ours)
    row(f"transformers, in {2 * ours:.0f} CPU seconds", "naics 33", scores(peers_out, test))

    everything = bench.file("naics", "test")
    ours = cpu_seconds(*OURS, "predict", everything, "--model", model, "--out", out)
    theirs = cpu_seconds(PEERS, "encode", ENGLISH, everything, bench.scratch / "vectors")
    result = f"{ours:.1f}; {theirs:.1f}: {theirs / ours:.1f}x"
    row("CPU seconds of `predict`; of sentence-transformers", "naics", result)


CASES = [encoder_accuracy, encoder_speed]
