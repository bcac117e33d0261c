"""Every command through every interface, with default settings.

The records are sentences of the long documents, a task unlike those of the other cases.
"""

import shutil
import sys
from functools import partial
from pathlib import Path

import pandas as pd
from costs import process
from harness import BAYES, HERE, LEARNER_ONLY, genreconf, here, row
from made_up import both_sides, sentences
from warm_spark import session

from genreconf import confusion_tables, estimator, ml

HEADER = "Work", "Cost", "Beside", "Ratio of times"


def against(work, cost, base):
    row(work, cost, base, f"{cost.seconds / base.seconds:.2f}")


def inputs(bench):
    known, asked = bench.scaled(20_000), bench.scaled(100_000)
    row(f"{known:,} sentences to train on, and {asked:,} to code", "", "", "")
    return sentences(bench, "train", known), sentences(bench, "test", asked)


def spark_submit(command, *arguments, **options):
    launcher = Path(sys.executable).with_name("spark-submit")
    script = HERE.parent / "jobs" / f"{command}.py"
    return process(launcher, "--driver-memory", "4g", script, *arguments, **options)


def commands(bench):
    """Whole processes. `evaluate` has two folds, and the first night also trains."""
    known, asked = inputs(bench)
    model, coded, home = (bench.scratch / name for name in ("model", "coded.parquet", "home"))
    out, config = bench.scratch / "out", bench.scratch / "nightly.toml"
    config.write_text(
        f'label = "code"\n[nightly]\nhome = "{home}"\ntraining = "{known}"\ninbox = "{asked}"\n'
        'corrections = "returned"\n'
    )
    (bench.scratch / "returned").mkdir()
    jobs = {
        "train": (known, "--label", "code", "--model", model),
        "predict": (asked, "--model", model, "--keep", "code", "--out", coded),
        "evaluate": (known, "--label", "code", "--folds", 2, "--out", out),
        "confusion": (coded, "--label", "code", "--out", out),
        "featurise": (asked, "--label", "code", "--out", out),
        "nightly": ("--config", config, "--date", "2025-01-01"),
        "export": ("--config", config, "--out", out),
    }

    def afresh(launch, command):
        shutil.rmtree(home if command == "nightly" else out, ignore_errors=True)
        return launch(command, *jobs[command], allowed=(0, 3))

    for command in jobs:
        local = bench.median(partial(afresh, genreconf, command))
        on_spark = afresh(spark_submit, command)
        against(f"`{command}`: spark-submit beside the local engine", on_spark, local)


def spark_bayes(bench):
    """`train` and `predict` as whole processes, so most of the time goes on starting Spark."""
    times, model = bench.scaled(20), ("--model", bench.scratch / "model")
    train, test = both_sides(bench, "news20", times)

    def both(launch):
        training = launch("train", train, "--label", "code", *model, *BAYES, *LEARNER_ONLY)
        return training + launch("predict", test, *model, "--out", bench.scratch / "out.parquet")

    local, on_spark = (bench.median(partial(both, launch)) for launch in (genreconf, spark_submit))
    against(f"Bayes, news20 x{times}: spark-submit beside the local engine", on_spark, local)


def interfaces(bench):
    """From Parquet to Parquet. All are warm, so that none pays for imports or to start Spark."""
    known, asked = inputs(bench)
    few, model = sentences(bench, "train", 1000), bench.scratch / "model"

    def command(engine, known, asked):
        options = "--model", model, "--engine", engine
        here("train", known, "--label", "code", *options)
        here("predict", asked, *options, "--out", f"{bench.scratch}/coded/")

    def scikit_learn(known, asked):
        fitted = estimator.GenreConfClassifier(label="code").fit(pd.read_parquet(known))
        fitted.code(pd.read_parquet(asked)).to_parquet(bench.scratch / "frame.parquet")

    def spark_ml(known, asked):
        fitted = ml.GenreConfClassifier(label="code").fit(spark.read.parquet(known))
        coded = fitted.transform(spark.read.parquet(asked))
        coded.write.parquet(str(bench.scratch / "transformed"), "overwrite")

    def cost(job):
        job(few, few)
        return bench.timed(partial(job, known, asked))

    base = cost(partial(command, "local"))
    against("scikit-learn beside `train` and `predict`", cost(scikit_learn), base)
    spark = session()
    base = cost(partial(command, "spark"))
    against("`pyspark.ml` beside them on Spark; target 1.2", cost(spark_ml), base)

    coded = str(bench.scratch / "transformed")
    options = "--label", "code", "--out", bench.scratch / "tables"
    base = bench.warm(partial(here, "confusion", coded, *options, "--engine", "spark"))
    tables = bench.warm(
        lambda: confusion_tables("code", "predicted", data=spark.read.parquet(coded))
    )
    against("`confusion_tables` of a DataFrame beside `confusion` on Spark", tables, base)


def first_run(bench):
    """An empty cache of kernels, as after installing."""
    training = "train", bench.file("jobads", "train"), "--label", "code"
    for name, options in ("bayes", LEARNER_ONLY), ("auto", ()):
        options += "--learner", name, "--model", bench.scratch / "model"
        cache = str(bench.scratch / name)
        costs = [genreconf(*training, *options, NUMBA_CACHE_DIR=cache) for _ in range(2)]
        against(f"{name} `train`, jobads: the first run beside the second", *costs)
    row("`--help`", bench.command("train", "--help"), "", "")
