"""Bayes beside MLlib's, and `auto` beside the local engine, on a Spark session that is running."""

from functools import partial

import mllib
import pandas as pd
from harness import BAYES, COMPARISON, LEARNER_ONLY, accuracies, compare, here
from made_up import both_sides, repeated, sentences
from pyspark.sql import SparkSession

HEADER = COMPARISON


def session():
    builder = SparkSession.builder.master("local[*]").config("spark.driver.memory", "10g")
    builder = builder.config("spark.ui.showConsoleProgress", "false")
    spark = builder.config("spark.ui.enabled", "false").getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    return spark


def train_and_predict(bench, train, test):
    """On words, like the peer. The executors write the predictions, as they do for the peer."""
    common = "--engine", "spark", "--model", bench.scratch / "model"
    options = "--label", "code", *BAYES, *LEARNER_ONLY
    here("train", train, *common, *options)
    here("predict", test, *common, "--out", f"{bench.scratch}/ours/")


def warm_bayes(bench):
    """Each side is warmed up on the same set, twice over."""
    out = str(bench.scratch / "mllib")
    our_job = partial(train_and_predict, bench)
    their_job = partial(mllib.bayes, session(), out=out)
    for name, times, target in ("news20", bench.scaled(40), 12), ("esco", bench.scaled(16), 12):
        few, files = both_sides(bench, name, 2), both_sides(bench, name, times)
        our_job(*few)
        ours = bench.timed(partial(our_job, *files), under=15)
        their_job(*few)
        theirs = bench.timed(partial(their_job, *files), under=15)
        note = accuracies(files[1], pd.read_parquet(bench.scratch / "ours"), pd.read_parquet(out))
        compare(f"Bayes, warm Spark, {name} x{times}", "MLlib", ours, theirs, target, note)
        copies = repeated(bench, name, "test", times)
        ours = bench.timed(partial(our_job, files[0], copies), under=15)
        compare("The same, with exact copies to code", "MLlib", ours, theirs, target)
        distinct = repeated(bench, name, "train", times, padded=True)
        ours = bench.timed(partial(our_job, distinct, files[1]), under=15)
        compare("The same, with no exact copies to learn", "MLlib", ours, theirs, target)


def warm_auto(bench):
    """The target is at most 1.3 times the local engine's time."""
    session()
    options = "--label", "code", "--model", bench.scratch / "model", "--engine"
    inputs = {"20,000 sentences": sentences(bench, "train", bench.scaled(20_000))}
    for name, data in (inputs | {"naics": bench.file("naics", "train")}).items():
        jobs = (partial(here, "train", data, *options, engine) for engine in ("spark", "local"))
        on_spark, local = (bench.warm(job) for job in jobs)
        compare(f"`auto` `train`, warm Spark, {name}", "local engine", on_spark, local, 0.77)
