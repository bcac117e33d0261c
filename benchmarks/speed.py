"""Our time beside each peer's, on the same cores."""

import sys
from functools import partial

import numpy as np
import pandas as pd
import peers
import pyarrow as pa
from harness import CODED, HERE, PARTS, compare, genreconf, marks, process, row, spark_submit, timed

from genreconf.commands.predict import predict
from genreconf.commands.train import train
from genreconf.estimator import GenreConfClassifier
from genreconf.features import terms
from genreconf.features.fields import Fields
from genreconf.features.kinds import Channel
from genreconf.features.spelling import normalise
from genreconf.features.statistics import MeasureSums, TermCounts, fit_featuriser
from genreconf.features.vocabulary import Vocabulary
from genreconf.settings import Settings
from genreconf.tally import RowTally

HEADER = "Work", "Peer", "Ours", "Peer's", "Ratio", "Target", "Accuracy (ours, peer's) or note"
ALONE = "--reliability", "none"


def accuracies(test, *predictions):
    return ", ".join(f"{marks(one, test).mean():.3f}" for one in predictions)


def session():
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.master("local[*]").config("spark.driver.memory", "10g")
    spark = builder.config("spark.ui.showConsoleProgress", "false").getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    return spark


def on_warm_spark(bench, training, test, **options):
    common = {"engine": "spark", "model": str(bench.scratch / "model")}
    out = str(bench.scratch / "ours.parquet")
    fitting = {"inputs": training, "label": "code", "reliability": "none", "features": "words"}

    def work():
        train(Settings.of(common | fitting | options))
        predict(Settings.of(common | {"inputs": test, "out": out}))

    return bench.warm(work), pd.read_parquet(out)


def warm_bayes(bench):
    import mllib

    spark, out = session(), str(bench.scratch / "mllib.parquet")
    mllib.bayes(
        spark, bench.repeated("news20", "train", 1), bench.repeated("news20", "test", 1), out
    )
    for name, times in ("news20", 10), ("esco", 4):
        files = [bench.repeated(name, side, times) for side in ("train", "test")]
        ours, predictions = on_warm_spark(bench, *files, learner="bayes")
        theirs = bench.median(partial(timed, partial(mllib.bayes, spark, *files, out)))
        note = accuracies(files[1], predictions, pd.read_parquet(out))
        compare(f"Bayes, warm Spark, {name} x{times}", "MLlib", ours, theirs, 10, note)
    spark.stop()


def whole_bayes(bench):
    files = [bench.repeated("news20", side, 20) for side in ("train", "test")]
    ours, predictions = bench.ours(*files, "--learner", "bayes", *ALONE)
    theirs, others = bench.peer("sklearn_bayes", *files)
    note = accuracies(files[1], predictions, others)
    compare("Bayes, local processes, news20 x20", "scikit-learn", ours, theirs, 8, note)
    ours, predictions = bench.ours(*files, "--learner", "bayes", *ALONE, launch=spark_submit)
    out = bench.scratch / "mllib.parquet"
    theirs = bench.median(lambda: spark_submit(HERE / "mllib.py", *files, out))
    note = accuracies(files[1], predictions, pd.read_parquet(out))
    compare("Bayes, spark-submit, news20 x20", "MLlib", ours, theirs, 4, note)


def tokenise(bench):
    """A vocabulary and a count matrix, on one core."""
    from sklearn.feature_extraction.text import CountVectorizer

    def ours(texts, kind):
        step = len(texts) * 2**20 // texts.nbytes
        found = [kind(normalise(texts[at : at + step])) for at in range(0, len(texts), step)]
        tally = RowTally()
        for piece in found:
            tally.add_rows(*piece)
        vocabulary = Vocabulary.fit(*tally.items(), len(texts), idf_power=0)
        return [vocabulary.vectors(piece) for piece in found]

    grams = {"analyzer": "char_wb", "ngram_range": (3, 5)}
    for name, kind, options in ("news20", terms.words, {}), ("esco", terms.chars, grams):
        texts = peers.read(bench.file(name, "train")).text
        column = pa.array(texts.tolist())
        own = bench.warm(partial(ours, column, kind))
        theirs = bench.median(
            partial(timed, partial(CountVectorizer(**options).fit_transform, texts))
        )
        note = f"{column.nbytes / 1e6 / own.seconds:.0f} MB/s"
        compare(f"Count {kind.__name__}, {name}", "scikit-learn", own, theirs, 10, note)
        if kind is terms.words:
            theirs = bench.warm(partial(_polars_count, texts))
            reading = bench.warm(
                partial(pd.read_parquet, bench.repeated(name, "train", 1), use_threads=False)
            )
            compare(
                "Count words, news20", "Polars", own, theirs, 2.5, f"reading Parquet: {reading}"
            )


def _polars_count(texts):
    import polars as pl

    words = pl.col("text").str.to_lowercase().str.extract_all(r"\w+")
    frame = pl.DataFrame({"text": pa.array(texts)}).lazy().with_row_index().with_columns(words)
    return frame.explode("text").group_by("index", pl.col("text").hash()).len().collect()


def search(bench):
    """The same vectors for both, in order of class, and 4,000 queries on one thread."""
    from scipy.sparse import csr_matrix
    from sparse_dot_topn import sp_matmul_topn

    from genreconf.learners.search import Index

    for name, kinds, target in ("esco", "words pairs chars", 10), ("news20", "words", 4):
        known = peers.read(bench.file(name, "train")).sample(frac=1, random_state=0)
        asked = peers.read(bench.file(name, "test")).sample(4000, random_state=0)
        frames = known.sort_values("code", kind="stable"), asked
        fields = [Fields(pa.record_batch({"text": one.text.tolist()})) for one in frames]
        channels = [Channel("text", kind) for kind in kinds.split()]
        counts = TermCounts(channels, 1)
        counts.add(fields[0], np.zeros(len(known), int))
        featuriser = fit_featuriser(channels, "tfidf", "", counts, MeasureSums({}))
        vectors, queries = (featuriser.vectors(one).matrix for one in fields)
        index, by_term = Index.of(vectors, np.ones(len(known))), csr_matrix(vectors.T)
        ours = bench.warm(partial(index.search, queries, 20))
        theirs = bench.warm(partial(sp_matmul_topn, csr_matrix(queries), by_term, 20))
        compare(f"Exact top 20, {name}", "sparse_dot_topn", ours, theirs, target)


def neighbours(bench):
    files = bench.file("esco", "train"), bench.file("esco", "test")
    ours, predictions = bench.ours(*files, "--learner", "neighbours", *ALONE)
    theirs, others = bench.peer("topn_neighbours", *files)
    note = accuracies(files[1], predictions, others)
    compare("Neighbours, processes, esco", "sparse_dot_topn", ours, theirs, 5, note)


def spark_neighbours(bench):
    import mllib
    from scipy.sparse import csr_matrix, vstack

    def rows(frame):
        return vstack(
            [
                csr_matrix((one.values, one.indices, [0, len(one.values)]), (1, one.size))
                for one in frame.features
            ]
        )

    spark, found = session(), []
    files = [bench.repeated("naics", side, 1) for side in ("train", "test")]
    ours, predictions = on_warm_spark(bench, *files, learner="neighbours")
    theirs = timed(lambda: found.extend(mllib.lsh_neighbours(spark, *files)))
    near, known, asked = found[0], found[1].toPandas(), found[2].toPandas()
    exact = -np.sort(-(rows(asked) @ rows(known).T).toarray(), axis=1)[:, :20]
    near["similarity"] = 1 - near.distance**2 / 2
    cuts = pd.Series(exact[:, -1], asked.id)[near.id].to_numpy()
    recall = (near.similarity >= cuts - 1e-6).sum() / (exact > 0).sum()
    votes = near.assign(confidence=near.similarity**4).groupby(["id", "code"]).confidence.sum()
    others = (
        votes.sort_values()
        .reset_index()
        .groupby("id")
        .tail(1)
        .rename(columns={"code": "predicted"})
    )
    note = f"{accuracies(files[1], predictions, others)}; its recall {recall:.2f}"
    compare("Neighbours, warm Spark, naics", "MLlib LSH", ours, theirs, 20, note)
    spark.stop()


def auto(bench):
    for name in CODED:
        files = bench.file(name, "train"), bench.file(name, "test")
        ours, predictions = bench.ours(*files, "--parts", PARTS[name])
        for peer, title, target in ("fast_text", "fastText", 2), ("linear_svc", "LinearSVC", 5):
            theirs, others = bench.peer(peer, *files)
            note = accuracies(files[1], predictions, others)
            compare(f"auto, processes, {name}", title, ours, theirs, target, note)


def auto_predict(bench):
    """Both from a loaded model and texts in memory. The texts are distinct, and not naics's own."""
    known = peers.read(bench.file("naics", "train"))
    asked = peers.read(bench.file("onet", "train")).drop_duplicates("text")
    model = GenreConfClassifier(parts=PARTS["naics"]).fit(known.text, known.code)
    ours = bench.warm(partial(model.code, asked.text))
    theirs = bench.warm(partial(peers.fast_text, None, asked, peers.fit_fast_text(known)))
    rates = (f"{len(asked) / cost.seconds:,.0f}" for cost in (ours, theirs))
    note = "records a second: " + ", ".join(rates)
    compare("auto, predict alone, naics's model", "fastText", ours, theirs, 2, note)


def grid(bench):
    data = bench.file("naics", "train")
    options = "--label", "code", "--learner", "bayes,neighbours", "--weighting", "tf,tfidf", *ALONE
    ours = bench.median(
        lambda: genreconf("evaluate", data, *options, "--out", bench.scratch / "grid")
    )
    theirs = bench.median(lambda: process(sys.executable, HERE / "peer_jobs.py", "grid", data))
    compare("10-fold grid, naics", "cross_val_predict", ours, theirs, 10)


def confusion(bench):
    from sklearn.metrics import confusion_matrix

    from genreconf import confusion_tables

    random = np.random.default_rng(0)
    true = random.integers(0, 1000, 10_000_000)
    guess = np.where(
        random.random(len(true)) < 0.7, true, (true + random.geometric(0.05, len(true))) % 1000
    )
    codes = pa.array([f"{number:04}" for number in range(1000)])
    for kind, pair in (
        ("text", [codes.take(one).to_pandas() for one in (true, guess)]),
        ("integers", [true, guess]),
    ):
        frame = pd.DataFrame(dict(zip("ab", pair, strict=True)))
        costs = {"pandas": bench.warm(frame.value_counts)}
        if kind == "integers":  # On text it takes minutes.
            costs["scikit-learn"] = bench.warm(partial(confusion_matrix, *pair))
        fastest = min(costs, key=lambda name: costs[name].seconds)
        ours = bench.warm(partial(confusion_tables, *pair))
        compare(
            f"Confusion, 10 M rows of {kind}",
            fastest,
            ours,
            costs[fastest],
            3,
            "the peer only counts",
        )


def small_predict(bench):
    data, few = bench.file("esco", "train"), bench.scratch / "few.csv"
    peers.read(bench.file("esco", "test")).head(100).to_csv(few, index=False)
    model, stored, job = (
        bench.scratch / "model",
        bench.scratch / "model.joblib",
        HERE / "peer_jobs.py",
    )
    genreconf("train", data, "--label", "code", "--model", model, "--learner", "bayes", *ALONE)
    process(sys.executable, job, "dump", data, stored)
    ours = bench.median(
        lambda: genreconf("predict", few, "--model", model, "--out", bench.scratch / "few.jsonl")
    )
    theirs = bench.median(lambda: process(sys.executable, job, "load", few, stored))
    compare("Predict 100 records, Bayes of esco", "joblib pipeline", ours, theirs, 2)
    row("--help", "", bench.median(lambda: genreconf("train", "--help")), "", "", "0.3 s", "")


def documents(bench):
    options = "--features", "image,style,words", "--learner", "bayes,linear,forest", *ALONE
    folder = bench.data / "pdfs"
    ours = bench.median(
        lambda: genreconf("evaluate", folder, *options, "--out", bench.scratch / "pdfs")
    )
    theirs = bench.median(
        lambda: process(sys.executable, HERE / "peer_jobs.py", "documents", folder)
    )
    compare("Parse PDFs, 3 x 3 grid, 10 folds", "pypdfium2 + scikit-learn", ours, theirs, 2)


def chain(bench):
    for name, levels in ("naics", "2,3,4,5,6"), ("kldb", "2,3,4,5"), ("jobads", "1,2,3,4"):
        files = bench.file(name, "train"), bench.file(name, "test")
        options = "--learner", "bayes", "--parts", PARTS[name], "--hierarchy", "chain", *ALONE
        ours, predictions = bench.ours(*files, *options)
        theirs, others = bench.peer("hiclass_bayes", *files, LEVELS=levels)
        compare(
            f"Bayes chain, {name}",
            "HiClass",
            ours,
            theirs,
            2,
            accuracies(files[1], predictions, others),
        )


def read_csv(bench):
    from pyarrow import csv

    from genreconf.inputs.tables.base import Wanted
    from genreconf.inputs.tables.formats import open_table
    from genreconf.locations import Location

    def ours(path):
        (table,) = open_table(Location.of(path), Wanted(dict.fromkeys(("id", "text", "code"), "")))
        return list(table.batches())

    for name, times in ("esco", 10), ("news20", 5):
        path = str(bench.scratch / "clean.csv")
        pd.read_parquet(bench.repeated(name, "train", times)).to_csv(path, index=False)
        options = csv.ParseOptions(newlines_in_values=name == "news20")
        theirs = bench.warm(partial(csv.read_csv, path, parse_options=options))
        compare(
            f"Read CSV, {name} x{times}",
            "pyarrow.csv",
            bench.warm(partial(ours, path)),
            theirs,
            0.83,
        )


CASES = [
    *(warm_bayes, whole_bayes, tokenise, search, neighbours, spark_neighbours, auto),
    *(auto_predict, grid, confusion, small_predict, documents, chain, read_csv),
]
