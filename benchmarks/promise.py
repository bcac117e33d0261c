"""Whether `auto` can be believed on intakes that are not a tidy test set."""

import itertools

import numpy as np
import pandas as pd
import peers
import simulations
from harness import here, row

HEADER = "Measurement", "Result"


def promise(bench):
    seeds = range(bench.scaled(100))
    for scenario, learner in itertools.product(simulations.SCENARIOS, ("auto", "bayes")):
        runs = [simulations.simulate(scenario, learner, n, bench.scratch) for n in seeds]
        missed = (sum(one.missed(stratum) for one in runs) for stratum in ("all", "seen", "new"))
        worst = min(one.accuracy.get("all", 1) for one in runs)
        share = np.mean([one.share for one in runs])
        row(
            f"{scenario.__name__}, {learner}: misses among all, seen, new; the worst run; coded",
            f"{', '.join(map(str, missed))} of {len(seeds)}; {worst:.3f}; {share:.0%}",
        )


def coded(bench, training, *intakes):
    """Each intake's predictions, from a model of the training frame."""
    model, source, out = (bench.scratch / name for name in ("model", "in.parquet", "out.parquet"))
    training.to_parquet(source)
    here("train", source, "--model", model)
    for intake in intakes:
        intake.to_parquet(source)
        here("predict", source, "--model", model, "--out", out)
        yield pd.read_parquet(out).assign(truth=intake.label.to_numpy())


def labelled(bench, name, side):
    return peers.read(bench.file(name, side)).rename(columns={"code": "label"})


def described(rows):
    auto = rows[rows.status == "auto"]
    right = f" at {(auto.predicted == auto.truth).mean():.3f}" if len(auto) else ""
    return f"{len(auto) / len(rows):.1%}{right}"


def strangers(bench):
    foreign = peers.read(bench.file("clinc", "foreign")).assign(label="")
    sides = labelled(bench, "clinc", "train"), labelled(bench, "clinc", "test"), foreign
    test, strange = coded(bench, *sides)
    row("clinc: test; foreign", f"{described(test)}; {described(strange)}")
    for name in "pdfs", "scans":
        documents = pd.read_parquet(bench.featurised(name)).sample(frac=1, random_state=0)
        known, strange = [], []
        for number, pair in enumerate(itertools.combinations(sorted(set(documents.label)), 2)):
            is_left_out = documents.label.isin(pair)
            others = documents[~is_left_out]
            is_test = np.arange(len(others)) % 4 == number % 4
            results = coded(bench, others[~is_test], others[is_test], documents[is_left_out])
            for shares, rows in zip((known, strange), results, strict=True):
                shares.append((rows.status == "auto").mean())
        for what, shares in ("trained", known), ("left out", strange):
            spread = f"{np.mean(shares):.1%} ({min(shares):.0%} to {max(shares):.0%})"
            row(f"{name} without each two genres: `auto` among the {what}", spread)
