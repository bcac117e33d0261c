"""Whether `auto` can be believed on intakes that are not a tidy test set.

Case `promise` also runs in pieces, with the folder `tests` on the PYTHONPATH:
`python benchmarks/promise.py DATA SCENARIO... [--learner NAME] [--seeds FIRST COUNT]`.
"""

import argparse
import itertools
import random
import string
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import peers
import simulations
from harness import Bench, here, row

HEADER = "Measurement", "Result"
FIRST_SEED = 1000  # The bound was designed with lower seeds in view.
REAL_INTAKE = 4000


def with_typo(text, draw):
    place = draw.randrange(len(text))
    return text[:place] + draw.choice(string.ascii_lowercase) + text[place + 1 :]


def naics_typos(sample, draw):
    """Half the records again, with one letter changed."""
    again = sample[: len(sample) // 2]
    return [sample, again.assign(text=[with_typo(text, draw) for text in again.text])]


def clinc_serials(sample, draw):
    """Every record three times, each with a serial number."""
    return [
        sample.assign(text=[f"{text} ref {draw.randrange(10**6)}" for text in sample.text])
        for _ in range(3)
    ]


def jobads_tripled(sample, _):
    """Three eighths of the records three times."""
    return [sample, *[sample[: 3 * len(sample) // 8]] * 2]


# Each way of copying, with the real set and the size of the sample that it is applied to.
COPIED = {
    naics_typos: ("naics", 5000),
    clinc_serials: ("clinc", 1000),
    jobads_tripled: ("jobads", 2000),
}
SCENARIOS = {scenario.__name__: scenario for scenario in (*simulations.SCENARIOS, *COPIED)}


def promise(bench):
    seeds = range(FIRST_SEED, FIRST_SEED + bench.scaled(100))
    for scenario, learner in itertools.product(SCENARIOS.values(), ("auto", "bayes")):
        measure(bench, scenario, learner, seeds)


def measure(bench, scenario, learner, seeds):
    if scenario in COPIED:
        records = labelled(bench, COPIED[scenario][0], "train").drop(columns="id")
        runs = [copied_run(bench, records, scenario, learner, seed) for seed in seeds]
    else:
        runs = [simulations.simulate(scenario, learner, seed, bench.scratch) for seed in seeds]
    missed = (sum(run.missed(stratum) for run in runs) for stratum in ("all", "seen", "new"))
    worst = min(run.accuracy.get("all", 1) for run in runs)
    share = np.mean([run.share for run in runs])
    row(
        f"{scenario.__name__}, {learner}: misses among all, seen, new; the worst run; coded",
        f"{', '.join(map(str, missed))} of {len(seeds)}; {worst:.3f}; {share:.0%}",
    )


def copied_run(bench, records, scenario, learner, seed):
    """Train on a sample with copies and without ids, and code other records of the same set."""
    shuffled = records.sample(frac=1, random_state=seed)
    intake, sample = shuffled[:REAL_INTAKE], shuffled[-COPIED[scenario][1] :]
    training = pd.concat(scenario(sample, random.Random(seed)), ignore_index=True)
    options = "--learner", learner, "--seed", seed
    (rows,) = coded(bench, training, intake.reset_index(drop=True), options=options)
    is_auto, is_seen = (
        (rows.status == "auto").to_numpy(),
        intake.text.isin(training.text).to_numpy(),
    )
    strata = {"all": is_auto, "seen": is_auto & is_seen, "new": is_auto & ~is_seen}
    accuracy = {
        name: (rows.predicted == rows.truth)[chosen].mean()
        for name, chosen in strata.items()
        if chosen.sum() > simulations.FEWEST_JUDGED
    }
    return simulations.Result(is_auto.mean(), accuracy)


def coded(bench, training, *intakes, options=()):
    """Each intake's predictions, from a model of the training frame."""
    model, source, out = (bench.scratch / name for name in ("model", "in.parquet", "out.parquet"))
    training.to_parquet(source)
    here("train", source, "--model", model, *options)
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


def main():
    parser = argparse.ArgumentParser(description="Some scenarios of the case `promise`.")
    parser.add_argument("data", type=Path)
    parser.add_argument("scenarios", nargs="+", choices=SCENARIOS)
    parser.add_argument("--learner", default="auto")
    parser.add_argument("--seeds", nargs=2, type=int, default=(FIRST_SEED, 100))
    given = parser.parse_args()
    first, count = given.seeds
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(given.data, Path(scratch), Path(scratch), repeats=1, scale=1)
        for name in given.scenarios:
            measure(bench, SCENARIOS[name], given.learner, range(first, first + count))


if __name__ == "__main__":
    main()
