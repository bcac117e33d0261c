"""The default learner: its time, memory and size. And the slowest learner, `forest`."""

from functools import partial

import made_up
import peers
from costs import timed
from harness import (
    COMPARISON,
    LEARNER_ONLY,
    accuracy_and_coverage,
    compare,
    megabytes,
    parts_of,
    row,
)

from genreconf.estimator import GenreConfClassifier

HEADER = COMPARISON
TARGETS = {
    "naics": {"linear_svc": 5, "fast_text": 2},
    "jobads": {"linear_svc": 5, "fast_text": 2},
    "news20": {"linear_svc": 1, "fast_text": 2},
    "msha": {"fast_text": 2},
}


def auto(bench):
    """`train` and `predict`, as whole processes."""
    for name, targets in TARGETS.items():
        train, test = bench.files(name)
        ours, predictions = bench.ours(train, test, *parts_of(name), under=10)
        work = f"auto, {name}: a model of {megabytes(bench.scratch / 'model'):.1f} MB"
        for peer, target in targets.items():
            theirs, others = bench.peer(peer, train, test, under=10)
            note = ", ".join(accuracy_and_coverage(one, test) for one in (predictions, others))
            compare(work, peer, ours, theirs, target, note)


def distinct_texts(bench):
    """Both code texts in memory with a loaded model of naics. fastText uses one core for that."""
    known, other = map(peers.read, bench.files("naics"))
    asked = peers.read(bench.file("onet", "train")).drop_duplicates("text")

    def with_fresh_model():
        """So that no answer can be remembered from an earlier run."""
        model = GenreConfClassifier.load(bench.trained("naics"))
        model.code(other.text[:100])
        return timed(partial(model.code, asked.text))

    ours = bench.median(with_fresh_model)
    theirs = bench.warm(partial(peers.fast_text, None, asked, peers.fit_fast_text(known)))
    rates = ", ".join(f"{len(asked) / cost.seconds:,.0f}" for cost in (ours, theirs))
    work = f"auto, predict {len(asked):,} distinct texts"
    compare(work, "fast_text", ours, theirs, 3, f"records a second: {rates}")


def census(bench):
    """Beside the same job with each text once, which is the least that it could cost."""
    records, distinct = bench.scaled(2_000_000), bench.scaled(38_000)
    options = "--model", bench.trained("onet"), "--out", bench.scratch / "out.parquet"
    for count in records, distinct:
        cost = bench.command("predict", made_up.census(bench, count, distinct), *options, under=10)
        work = f"auto, predict {count:,} records of {distinct:,} onet titles"
        row(work, "", cost, "", "", "", f"{count / cost.seconds:,.0f} records a second")


def forest(bench):
    train, test = bench.files("news20")
    cost, predictions = bench.ours(train, test, "--learner", "forest")
    row("forest, news20", "", cost, "", "", "", accuracy_and_coverage(predictions, test))
    cost, _ = bench.ours(train, test, "--learner", "forest", *LEARNER_ONLY)
    row("The same with --reliability none", "", cost, "", "", "", "")
