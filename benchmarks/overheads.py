"""What our own options and front ends cost, beside the plain command."""

import cProfile
import gc
import sys
from functools import partial

import peers
import pyarrow as pa
from harness import Cost, genreconf, process, row
from numba.core.registry import CPUDispatcher
from speed import ALONE, on_warm_spark, session

from genreconf.commands.predict import predict
from genreconf.commands.train import train
from genreconf.estimator import GenreConfClassifier
from genreconf.settings import Settings

HEADER = "Work", "Time", "Beside", "Ratio"
SEVEN_PARTS = "{a:1}{b:1}-{c:1}{d:1}{e:1}{f:1}.{g}"


def against(work, cost, base):
    row(
        work, f"{cost.seconds:.2f} s", f"{base.seconds:.2f} s", f"{cost.seconds / base.seconds:.2f}"
    )


def chain_cost(bench):
    model, out = bench.scratch / "model", bench.scratch / "out.parquet"
    for learner in "bayes", "neighbours":
        costs = []
        for hierarchy in "chain", "flat":
            options = "--learner", learner, "--parts", SEVEN_PARTS, "--hierarchy", hierarchy, *ALONE
            fitting = (
                "train",
                bench.file("onet", "train"),
                "--label",
                "code",
                "--model",
                model,
                *options,
            )
            coding = "predict", bench.file("onet", "test"), "--model", model, "--out", out
            costs.append([bench.median(partial(genreconf, *one)) for one in (fitting, coding)])
        for command, chain, flat in zip(("train", "predict"), *costs, strict=True):
            against(f"{learner} `{command}`, onet: a chain of 7 parts beside flat", chain, flat)


def interfaces(bench):
    """All warm, so that no side pays for imports or for starting Spark."""
    from genreconf import ml

    files = [bench.repeated("jobads", side, 1) for side in ("train", "test")]
    model, out = str(bench.scratch / "model"), str(bench.scratch / "out.parquet")

    def command(engine):
        train(Settings.of({"inputs": files[0], "label": "code", "model": model, "engine": engine}))
        predict(Settings.of({"inputs": files[1], "model": model, "out": out, "engine": engine}))

    def estimator():
        GenreConfClassifier(label="code").fit(peers.read(files[0])).code(peers.read(files[1]))

    def pipeline():
        fitted = ml.GenreConfClassifier(label="code").fit(spark.read.parquet(files[0]))
        fitted.transform(spark.read.parquet(files[1])).write.parquet(f"{out}.ml", "overwrite")

    against(
        "scikit-learn beside the command, jobads",
        bench.warm(estimator),
        bench.warm(partial(command, "local")),
    )
    spark = session()
    against(
        "`pyspark.ml` beside the command on Spark, jobads",
        bench.warm(pipeline),
        bench.warm(partial(command, "spark")),
    )
    spark.stop()


def first_run(bench):
    """An empty cache of kernels, as after installing."""
    for title, options in ("Bayes", ("--learner", "bayes", *ALONE)), ("auto", ()):
        command = sys.executable, "-m", "genreconf", "train", bench.file("jobads", "train")
        command += "--label", "code", "--model", bench.scratch / "model", *options
        costs = [process(*command, NUMBA_CACHE_DIR=str(bench.scratch / title)) for _ in range(2)]
        against(f"{title} `train`, jobads: the first run beside the second", *costs)


def kernel_share(bench):
    """Kernels are timed on one local thread, where a profiler sees them."""
    model, out = str(bench.scratch / "model"), str(bench.scratch / "ours.parquet")
    spark, cores = session(), pa.cpu_count()
    for name, times in ("news20", 10), ("esco", 4):
        files = [bench.repeated(name, side, times) for side in ("train", "test")]
        job, _ = on_warm_spark(bench, *files, learner="bayes")
        options = {"label": "code", "learner": "bayes", "features": "words", "reliability": "none"}
        pa.set_cpu_count(1)
        for _ in range(2):
            with cProfile.Profile() as profile:
                train(Settings.of(options | {"inputs": files[0], "model": model}))
                predict(Settings.of({"inputs": files[1], "model": model, "out": out}))
        pa.set_cpu_count(cores)
        kernels = {one.py_func.__code__ for one in gc.get_objects() if type(one) is CPUDispatcher}
        seconds = sum(one.inlinetime for one in profile.getstats() if one.code in kernels)
        title = f"Bayes, {name} x{times}: kernels a core beside the warm Spark job"
        against(title, Cost(seconds / cores), job)
    spark.stop()


CASES = [chain_cost, interfaces, first_run, kernel_share]
