"""How many records are coded right, and whether the target holds."""

import json

import pandas as pd
from harness import CODED, HERE, PARTS, coverage, genreconf, marks, row

HEADER = "Measurement", "Set", "Result"
SEVEN = (*CODED, "news20", "ftd", "brown")


def evaluated(bench, *arguments):
    out = bench.scratch / "results"
    genreconf("evaluate", *arguments, "--out", out)
    return json.loads((out / "metrics.json").read_text())["classifiers"]


def on_test(bench, name, *options, targets=(0.9,)):
    """Train on a set, and give the test set's metrics at each target."""
    model, parts = bench.scratch / "model", ("--parts", PARTS[name]) if PARTS[name] else ()
    genreconf(
        "train", bench.file(name, "train"), "--label", "code", "--model", model, *parts, *options
    )
    test = bench.file(name, "test"), "--model", model
    return [
        next(iter(evaluated(bench, *test, "--target-accuracy", one).values())) for one in targets
    ]


def share(metrics, status):
    if not metrics[f"{status}_share"]:
        return "none"
    return f"{metrics[f'{status}_share']:.1%} at {metrics[f'{status}_accuracy']:.3f}"


def accuracy(bench):
    for name in SEVEN:
        results = on_test(bench, name, targets=(0.8, 0.9, 0.95))
        usual = results[1]
        hindsight = usual["reliability"]["meta"]["coverage_at_target"]
        row("auto: accuracy (coverage at 90%)", name, f"{usual['accuracy']:.3f} ({hindsight:.2f})")
        for status in "auto", "partial":
            row(
                f"`{status}` rows at 0.8; 0.9; 0.95",
                name,
                "; ".join(share(one, status) for one in results),
            )


def peer_accuracy(bench):
    for name in SEVEN:
        test = bench.file(name, "test")
        for peer in "linear_svc", "fast_text":
            right = marks(bench.peer(peer, bench.file(name, "train"), test)[1], test)
            row(
                f"{peer}: accuracy (coverage at 90%)",
                name,
                f"{right.mean():.3f} ({coverage(right):.2f})",
            )


def learners(bench):
    for name in CODED:
        for learner in "bayes", "neighbours":
            (flat,) = on_test(bench, name, "--learner", learner)
            (chain,) = on_test(bench, name, "--learner", learner, "--hierarchy", "chain")
            areas = (f"{flat['reliability'][kind]['area']:.3f}" for kind in ("meta", "threshold"))
            result = f"{flat['accuracy']:.3f}, {chain['accuracy']:.3f}; {', '.join(areas)}"
            row(f"{learner}: flat, chain; area by meta, by threshold", name, result)


def thesis(bench):
    for name in "onet", "esco":
        options = "--config", HERE.parent / "conf" / "thesis.toml", "--parts", PARTS[name]
        for classifier, own in evaluated(bench, bench.file(name, "train"), *options).items():
            row(classifier, name, f"{own['mean_accuracy']:.3f} (sd {own['accuracy_sd']:.3f})")


def genres(bench):
    parsed, by_source = bench.scratch / "parsed", bench.scratch / "by-source.parquet"
    genreconf("featurise", bench.data / "pdfs", "--out", parsed)
    sources = pd.read_csv(bench.data / "pdfs-manifest.csv").set_index("path").group
    pd.read_parquet(parsed).join(sources, on="id").query("label != 'paper'").to_parquet(by_source)
    grid = "--config", HERE.parent / "conf" / "genres.toml"
    for title, source in ("pdfs", [parsed]), ("pdfs by source", [by_source, "--group", "group"]):
        for classifier, own in (
            evaluated(bench, *source, *grid) | evaluated(bench, *source)
        ).items():
            row(classifier, title, f"{own['accuracy']:.3f}")


CASES = [accuracy, peer_accuracy, learners, thesis, genres]
