"""Single steps beside the libraries that specialise in them. These cases call our modules."""

import os
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from harness import BAYES, COMPARISON, LEARNER_ONLY, compare, here, row
from made_up import generated, repeated
from peers import read
from pyarrow import csv, parquet
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import CountVectorizer
from sparse_dot_topn import sp_matmul_topn

from genreconf.features import terms
from genreconf.features.fields import Fields
from genreconf.features.kinds import Channel
from genreconf.features.spelling import normalise
from genreconf.features.statistics import MeasureSums, TermCounts, fit_featuriser
from genreconf.features.vocabulary import Vocabulary
from genreconf.inputs.tables.base import ColumnRequest
from genreconf.inputs.tables.formats import open_table
from genreconf.learners.search import Index
from genreconf.locations import Location
from genreconf.storage import tables
from genreconf.tally import RowTally

HEADER = COMPARISON


def tokenise(bench):
    """A vocabulary and a count matrix, on one core."""
    grams = {"analyzer": "char_wb", "ngram_range": (3, 5)}
    for name, kind, options in ("news20", terms.words, {}), ("esco", terms.chars, grams):
        texts, work = read(bench.file(name, "train")).text, f"Count {kind.__name__}, {name}"
        ours = bench.warm(partial(count_terms, pa.array(texts.tolist()), kind))
        theirs = bench.timed(partial(CountVectorizer(**options).fit_transform, texts))
        compare(work, "scikit-learn", ours, theirs, 10)
        if kind is terms.words:
            compare(work, "Polars", ours, bench.warm(partial(count_with_polars, texts)), 2.5)


def count_terms(texts, kind):
    step = len(texts) * 2**20 // texts.nbytes
    found = [kind(normalise(texts[at : at + step])) for at in range(0, len(texts), step)]
    tally = RowTally()
    for piece in found:
        tally.add_rows(*piece)
    vocabulary = Vocabulary.fit(*tally.items(), len(texts), idf_power=0)
    return [vocabulary.vectors(piece) for piece in found]


def count_with_polars(texts):
    os.environ["POLARS_MAX_THREADS"] = "1"  # It is read on import.
    import polars as pl

    words = pl.col("text").str.to_lowercase().str.extract_all(r"\w+")
    frame = pl.DataFrame({"text": pa.array(texts)}).lazy().with_row_index().with_columns(words)
    return frame.explode("text").group_by("index", pl.col("text").hash()).len().collect()


def search(bench):
    """The same vectors for both, in order of class, and 4,000 queries on one thread."""
    for name, kinds, target in ("esco", "words pairs chars", 10), ("news20", "words", 4):
        known, asked = (read(one).sample(frac=1, random_state=0) for one in bench.files(name))
        frames = known.sort_values("code", kind="stable"), asked[:4000]
        fields = [Fields(pa.record_batch({"text": one.text.tolist()})) for one in frames]
        channels = [Channel("text", kind) for kind in kinds.split()]
        counts = TermCounts(channels, 1)
        counts.add(fields[0], np.zeros(len(known), int))
        featuriser = fit_featuriser(channels, "tfidf", "", counts, MeasureSums({}))
        vectors, queries = (featuriser.vectors(one).matrix for one in fields)
        index, by_term = Index.of(vectors, np.ones(len(known))), csr_matrix(vectors.T)
        ours = bench.warm(partial(index.search, queries, 20))
        theirs = bench.timed(partial(sp_matmul_topn, csr_matrix(queries), by_term, 20), under=2)
        compare(f"Exact top 20, {name}", "sparse_dot_topn", ours, theirs, target)


def read_csv(bench):
    path = str(bench.scratch / "clean.csv")

    def with_our_reader():
        (table,) = open_table(
            Location.of(path), ColumnRequest(dict.fromkeys(("id", "text", "code"), ""))
        )
        return list(table.batches())

    for name, times in ("esco", bench.scaled(10)), ("news20", bench.scaled(5)):
        pd.read_parquet(repeated(bench, name, "train", times)).to_csv(path, index=False)
        options = csv.ParseOptions(newlines_in_values=name == "news20")
        theirs = bench.warm(partial(csv.read_csv, path, parse_options=options))
        ours = bench.warm(with_our_reader)
        compare(f"Read CSV, {name} x{times}", "pyarrow.csv", ours, theirs, 0.83)


def json_lines(bench):
    """The whole command for each format, with a quick model, and then the writer by itself."""
    records, model = bench.scaled(1_000_000), bench.scratch / "model"
    training = "train", bench.file("jobads", "train"), "--label", "code", "--model", model
    here(*training, *BAYES, *LEARNER_ONLY)
    predicting = "predict", generated(bench, records), "--model", model
    for suffix in "parquet", "csv", "jsonl":
        cost = bench.command(*predicting, "--out", bench.scratch / f"coded.{suffix}")
        row(f"Predict {records:,} records to .{suffix}", "", cost, "", "", "", "")
    rows, path = parquet.read_table(bench.scratch / "coded.parquet"), bench.scratch / "rows.jsonl"
    ours = bench.warm(partial(tables.write, path, [rows]))
    theirs = bench.timed(partial(rows.to_pandas().to_json, path, orient="records", lines=True))
    compare(f"Write {records:,} predictions as JSON Lines", "pandas", ours, theirs, 1)
