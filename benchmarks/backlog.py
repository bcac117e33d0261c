"""Finish a backlog from nothing but its list of codes, beside a scikit-learn loop."""

import shutil

import numpy as np
import pandas as pd
import peers
from harness import row
from job import Job
from scipy.sparse import hstack
from scipy.stats import binom
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

HEADER = "Backlog", "Records", "Coded by people", "Rows", "Nights", "Model's rows right"

SETS = ("clinc", 0.95), ("msha", 0.9), ("naics", 0.9)
SIZE, PEER_AUDITS = 20_000, 800


def records_of(bench, data):
    both = pd.concat(peers.read(bench.file(data, side)) for side in ("train", "test"))
    return both.sample(frac=1, random_state=0)[: bench.scaled(SIZE)]


def finish(job, name):
    """Both sheets come back every night, with true labels, until they are empty."""
    nights, rows = job.finish(0)
    final = job.export()
    assert (final.code != "").all()
    people, right = (final.decided_by == "person").mean(), job.accuracy(final)
    row(
        name, f"{len(final):,}", f"{people:.3f}", f"{rows / len(final):.3f}", nights, f"{right:.3f}"
    )


def backlog(bench, sets=SETS, options=""):
    for data, target in sets:
        records = records_of(bench, data)
        job = Job(
            bench,
            f"backlog-{data}",
            target,
            options=f'codebook = "book.csv"\n{options}',
            nightly="review-rows = 500\nretrain-days = 1",
        )
        if data == "naics":
            shutil.copy(bench.file(data, "codebook"), job.folder / "book.csv")
        else:
            job.list_codes(records.code)
        job.deliver(0, records)
        finish(job, f"{data} at {target}")


def backlog_encoder(bench):
    backlog(bench, SETS[:1], 'encoder = "sentence-transformers/all-MiniLM-L6-v2"')


def backlog_documents(bench):
    for data in "pdfs", "scans":
        job = Job(
            bench,
            f"backlog-{data}",
            0.9,
            options='codebook = "book.csv"',
            nightly="review-rows = 30\naudit-size = 30\nretrain-days = 1",
        )
        files = sorted(path for path in (bench.data / data).glob("*/*") if path.is_file())
        for number, path in enumerate(files):  # Their names and folders would give the genre away.
            name = f"{number * 7919 % 10007}{path.suffix}"
            shutil.copy(path, job.inbox(0) / name)
            job.truth[name] = path.parent.name
        job.list_codes(job.truth.values())
        finish(job, f"{data} at 0.9")


def backlog_peer(bench):
    for data, target in SETS[:2]:
        records = records_of(bench, data)
        row(
            f"{data} at {target}",
            f"{len(records):,}",
            f"{peer_share(records, target):.3f}",
            "-",
            "-",
            "-",
        )


def peer_share(records, target):
    """Uncertainty sampling, certified by random audits, at the round that proves best."""
    kinds = {"ngram_range": (1, 2)}, {"analyzer": "char_wb", "ngram_range": (3, 5), "min_df": 2}
    vectors = normalize(
        hstack(
            [
                TfidfVectorizer(sublinear_tf=True, **kind).fit_transform(records.text)
                for kind in kinds
            ]
        ).tocsr()
    )
    labels, draw = records.code.to_numpy(), np.random.default_rng(0)
    is_coded, best = np.zeros(len(labels), bool), 1.0
    is_coded[:500] = True
    while is_coded.mean() < best:
        learner = LinearSVC(C=0.5).fit(vectors[is_coded], labels[is_coded])
        rest = np.flatnonzero(~is_coded)
        scores = learner.decision_function(vectors[rest])
        margins = np.diff(np.sort(scores, axis=1)[:, -2:], axis=1)[:, 0]
        right = learner.classes_[scores.argmax(axis=1)] == labels[rest]
        is_audit = draw.permutation(len(rest)) < PEER_AUDITS
        is_auto = ~is_audit & (margins >= certified(margins[is_audit], right[is_audit], target))
        best = min(best, 1 - is_auto.sum() / len(labels))
        is_coded[rest[np.argsort(margins)[: 500 if is_coded.sum() < 3000 else 1000]]] = True
    return best


def certified(margins, right, target):
    """Binomial tests at a risk of 5%, from the surest quarter of the audits down."""
    order, least = np.argsort(-margins), np.inf
    for count in range(len(order) // 4, len(order) + 1):
        if binom.sf(right[order[:count]].sum() - 1, count, target) > 0.05:
            break
        least = margins[order[count - 1]]
    return least
