"""Single learners and the other commands beside their peers, on the same cores."""

import sys
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from costs import process
from harness import COMPARISON, HERE, LEARNER_ONLY, accuracies, compare, parts_of
from made_up import both_sides
from sklearn.metrics import confusion_matrix

from genreconf import confusion_tables

HEADER = COMPARISON


def beside_peer(bench, work, files, options, peer, target, **environment):
    """`train` and `predict` of one learner beside a program of peers.py, as whole processes."""
    ours, predictions = bench.ours(*files, *options, *LEARNER_ONLY)
    theirs, others = bench.peer(peer, *files, **environment)
    compare(work, peer, ours, theirs, target, accuracies(files[1], predictions, others))


def whole_bayes(bench):
    times = bench.scaled(20)
    files = both_sides(bench, "news20", times)
    beside_peer(bench, f"Bayes, news20 x{times}", files, ("--learner", "bayes"), "sklearn_bayes", 8)


def neighbours(bench):
    options = "--learner", "neighbours"
    beside_peer(bench, "Neighbours, esco", bench.files("esco"), options, "topn_neighbours", 5)


def chain(bench):
    for name, levels in ("naics", "2,3,4,5,6"), ("kldb", "2,3,4,5"), ("jobads", "1,2,3,4"):
        options = "--learner", "bayes", "--hierarchy", "chain", *parts_of(name)
        work = f"Bayes chain, {name}"
        beside_peer(bench, work, bench.files(name), options, "hiclass_bayes", 2, LEVELS=levels)


def evaluations(bench, job, data, *options):
    """The costs of `evaluate`, and of a job of peer_jobs.py."""
    ours = bench.command("evaluate", data, *options, *LEARNER_ONLY, "--out", bench.scratch / job)
    return ours, process(sys.executable, HERE / "peer_jobs.py", job, data)


def grid(bench):
    options = "--label", "code", "--learner", "bayes,neighbours", "--weighting", "tf,tfidf"
    costs = evaluations(bench, "grid", bench.file("naics", "train"), *options)
    compare("4 classifiers, 10 folds, naics", "cross_val_predict", *costs, 10)


def documents(bench):
    options = "--features", "image,style,words", "--learner", "bayes,linear,forest"
    costs = evaluations(bench, "documents", bench.data / "pdfs", *options)
    compare("Parse PDFs, 3 x 3 grid, 10 folds", "pypdfium2 + scikit-learn", *costs, 2)


def confusion(bench):
    random, rows = np.random.default_rng(0), bench.scaled(10_000_000)
    true = random.integers(0, 1000, rows)
    guess = np.where(random.random(rows) < 0.7, true, (true + random.geometric(0.05, rows)) % 1000)
    codes = pa.array([f"{number:04}" for number in range(1000)])
    as_text = [codes.take(one).to_pandas() for one in (true, guess)]
    for kind, pair in ("text", as_text), ("integers", [true, guess]):
        frame = pd.DataFrame(dict(zip("ab", pair, strict=True)))
        costs = {"pandas": bench.warm(frame.value_counts)}
        if kind == "integers":  # On text it takes minutes.
            costs["scikit-learn"] = bench.warm(partial(confusion_matrix, *pair))
        fastest = min(costs, key=lambda name: costs[name].seconds)
        ours = bench.warm(partial(confusion_tables, *pair))
        work = f"Confusion, {rows:,} rows of {kind}"
        compare(work, fastest, ours, costs[fastest], 3, "the peer only counts")
