"""Whether `auto` can be believed on intakes that are not a tidy test set."""

import itertools

import numpy as np
import pandas as pd
import peers
import simulations
from harness import PARTS, in_process, row

HEADER = "Measurement", "Result"
SEEDS = 100
NON_ANSWERS = "refused", "n/a", "qwerty", "don't know", "none", "no answer", "xxx", "unknown"


def promise(bench):
    for scenario, learner in itertools.product(simulations.SCENARIOS, ("auto", "bayes")):
        runs = [simulations.simulate(scenario, learner, n, bench.scratch) for n in range(SEEDS)]
        missed = (sum(one.missed(stratum) for one in runs) for stratum in ("all", "seen", "new"))
        share = np.mean([one.share for one in runs])
        row(
            f"{scenario.__name__}, {learner}: misses among all, seen, new; coded",
            f"{', '.join(map(str, missed))} of {SEEDS}; {share:.0%}",
        )


def coded(bench, training, *intakes, options=()):
    """Each intake's predictions, from a model of the training frame."""
    model, source, out = (bench.scratch / name for name in ("model", "in.parquet", "out.parquet"))
    training.to_parquet(source)
    in_process("train", source, "--model", model, *options)
    for intake in intakes:
        intake.to_parquet(source)
        in_process("predict", source, "--model", model, "--out", out)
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
    for options in (), ("--parts", PARTS["clinc"]):
        test, strange = coded(bench, *sides, options=options)
        row(
            f"clinc {' '.join(options[:1])}: test; foreign",
            f"{described(test)}; {described(strange)}",
        )
    for name in "pdfs", "scans":
        documents = bench.featurised(name).sample(frac=1, random_state=0)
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


def messy(bench):
    """Real texts, at a target that jobads can meet."""
    train, test = (labelled(bench, "jobads", side) for side in ("train", "test"))
    train, target = train.sample(frac=1, random_state=0), ("--target-accuracy", 0.7)
    junk = pd.DataFrame({"text": NON_ANSWERS, "label": ""})
    repeated = pd.concat([train[:300]] * 30 + [train[300:1300]]).drop(columns="id")
    (rows,) = coded(bench, repeated, junk, options=(*target, "--parts", PARTS["jobads"]))
    row("Non-answers sent to review", f"{(rows.status == 'review').sum()} of {len(rows)}")
    for times in 1, 2:
        copies = pd.concat([train[:5000]] * times).drop(columns="id")
        (rows,) = coded(bench, copies, test, options=target)
        row(f"5,000 of jobads, given {times} times, at 0.7", described(rows))
    index = bench.scratch / "index.parquet"
    titles = labelled(bench, "esco", "train")
    titles[titles.text.map(str.isascii)].sample(30_000, random_state=0).to_parquet(index)
    for options in (), ("--index", index):
        (rows,) = coded(bench, train[:1000], test, options=(*target, *options))
        accuracy = (rows.predicted == rows.truth).mean()
        name = "with 30,000 esco titles as an index" if options else "alone"
        row(
            f"1,000 of jobads {name}, at 0.7: accuracy; coded", f"{accuracy:.3f}; {described(rows)}"
        )


CASES = [promise, strangers, messy]
