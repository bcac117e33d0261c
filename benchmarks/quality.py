"""How many records are coded right, and whether the target holds."""

import json

import pandas as pd
from harness import CODED, HERE, accuracy_and_coverage, here, parts_of, row

HEADER = "Measurement", "Set", "Result"


def evaluated(bench, *arguments):
    """The metrics of each classifier, by name."""
    out = bench.scratch / "results"
    here("evaluate", *arguments, "--out", out)
    return json.loads((out / "metrics.json").read_text())["classifiers"]


def on_test(bench, name, model, *options):
    (metrics,) = evaluated(bench, bench.file(name, "test"), "--model", model, *options).values()
    return metrics


def share(metrics, status):
    if not metrics[f"{status}_share"]:
        return "none"
    return f"{metrics[f'{status}_share']:.1%} at {metrics[f'{status}_accuracy']:.3f}"


def accuracy(bench):
    for name in *CODED, "news20", "ftd", "brown":
        model = bench.trained(name)
        results = [on_test(bench, name, model, "--target-accuracy", x) for x in (0.8, 0.9, 0.95)]
        usual = results[1]
        hindsight = usual["reliability"]["meta"]["coverage_at_target"]
        row("auto: accuracy (coverage at 90%)", name, f"{usual['accuracy']:.3f} ({hindsight:.2f})")
        for status in "auto", "partial":
            shares = "; ".join(share(one, status) for one in results)
            row(f"`{status}` rows at 0.8; 0.9; 0.95", name, shares)


def peer_accuracy(bench):
    """The better peer of each set that the case `auto` leaves out."""
    best = {"kldb": "fast_text", "onet": "linear_svc", "ftd": "linear_svc", "brown": "linear_svc"}
    for name, peer in best.items():
        train, test = bench.files(name)
        _, predictions = bench.peer(peer, train, test, under=0)
        row(f"{peer}: accuracy (coverage at 90%)", name, accuracy_and_coverage(predictions, test))


def learners(bench):
    model = bench.scratch / "model"

    def tested(name, *options):
        training = "train", bench.file(name, "train"), "--label", "code", *parts_of(name)
        here(*training, "--model", model, *options)
        return on_test(bench, name, model)

    for name in CODED:
        for learner in "bayes", "neighbours":
            flat = tested(name, "--learner", learner)
            chain = tested(name, "--learner", learner, "--hierarchy", "chain")
            areas = (f"{flat['reliability'][kind]['area']:.3f}" for kind in ("meta", "threshold"))
            result = f"{flat['accuracy']:.3f}, {chain['accuracy']:.3f}; {', '.join(areas)}"
            row(f"{learner}: flat, chain; area by meta, by threshold", name, result)


def thesis(bench):
    for name in "onet", "esco":
        options = "--config", HERE.parent / "conf" / "thesis.toml", *parts_of(name)
        for classifier, own in evaluated(bench, bench.file(name, "train"), *options).items():
            row(classifier, name, f"{own['mean_accuracy']:.3f} (sd {own['accuracy_sd']:.3f})")


def genres(bench):
    parsed, by_source = bench.featurised("pdfs"), bench.scratch / "by-source.parquet"
    sources = pd.read_csv(bench.data / "pdfs-manifest.csv").set_index("path").group
    pd.read_parquet(parsed).join(sources, on="id").query("label != 'paper'").to_parquet(by_source)
    grid = "--config", HERE.parent / "conf" / "genres.toml"
    for title, source in ("pdfs", [parsed]), ("pdfs by source", [by_source, "--group", "group"]):
        classifiers = evaluated(bench, *source, *grid) | evaluated(bench, *source)
        for classifier, own in classifiers.items():
            row(classifier, title, f"{own['accuracy']:.3f}")
    (own,) = evaluated(bench, bench.featurised("scans"), "--folds", 5).values()
    row("auto, 5 folds; `auto` rows", "scans", f"{own['accuracy']:.3f}; {share(own, 'auto')}")
