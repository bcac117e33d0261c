"""What `--level` gains over cut labels, and what `--by` costs."""

import numpy as np
import pandas as pd
import peers
from harness import PARTS, here, parts_of, row

from genreconf.coding.levels import Level

HEADER = "Set", "Model", "Share that is auto (right, of those)"
LEVELS = {"jobads": ("major", "submajor"), "kldb": ("area", "group"), "naics": ("sector", "group")}
NOISES = 0.1, 0.25  # The shares of the noisy subgroup's labels that are drawn at random.


def trained(bench, frame, *options):
    frame.to_parquet(bench.scratch / "train.parquet")
    model = bench.scratch / "model"
    here("train", bench.scratch / "train.parquet", "--label", "code", "--model", model, *options)
    return model


def predicted(bench, model, test, *options):
    """The test records, with whether each is `auto` and whether it is right."""
    source, out = bench.scratch / "test.parquet", bench.scratch / "out.parquet"
    test.to_parquet(source)
    here("predict", source, "--model", model, "--out", out, *options)
    rows = pd.read_parquet(out)
    return test.assign(
        is_auto=(rows.status == "auto").to_numpy(),
        is_right=rows.predicted.to_numpy() == test.code.to_numpy(),
    )


def described(rows):
    right = f" ({rows.is_right[rows.is_auto].mean():.1%})" if rows.is_auto.any() else ""
    return f"{rows.is_auto.mean():.1%}{right}"


def at_level(bench, name, part):
    train, test = map(peers.read, bench.files(name))
    cut = Level.of(PARTS[name], part).cut
    test, level = test.assign(code=test.code.map(cut)), ("--level", part)
    for what, model, options in (
        ("cut labels", lambda: trained(bench, train.assign(code=train.code.map(cut))), ()),
        ("train --level", lambda: trained(bench, train, *parts_of(name), *level), ()),
        ("predict --level", lambda: bench.trained(name), level),
    ):
        folder = model()
        results = (
            f"at {target}: "
            + described(predicted(bench, folder, test, *options, "--target-accuracy", target))
            for target in (0.8, 0.9, 0.95)
        )
        row(f"{name}, {part}", what, "; ".join(results))


def levels(bench):
    """Test records at two levels of each set."""
    for name, parts in LEVELS.items():
        for part in parts:
            at_level(bench, name, part)


def with_noisy_subgroup(frame, noise, seed):
    """A random quarter of the records form a subgroup, in which some labels are other records'."""
    draw = np.random.default_rng(seed)
    is_noisy = draw.random(len(frame)) < 1 / 4
    is_replaced = is_noisy & (draw.random(len(frame)) < noise)
    codes = np.where(is_replaced, draw.permutation(frame.code.to_numpy()), frame.code)
    return frame.assign(code=codes, source=np.where(is_noisy, "noisy", "clean"))


def with_and_without_by(bench, name, noise):
    train, test = (
        with_noisy_subgroup(peers.read(path), noise, seed)
        for seed, path in enumerate(bench.files(name))
    )
    for options in (), ("--by", "source"):
        model = trained(bench, train, *parts_of(name), *options)
        for target in 0.8, 0.9:
            rows = predicted(bench, model, test, "--target-accuracy", target)
            groups = [("all", rows), *rows.groupby("source")]
            results = "; ".join(f"{group} {described(part)}" for group, part in groups)
            row(f"{name}, {noise:.0%} noise, at {target}", " ".join(options) or "pooled", results)


def subgroups(bench):
    """The same records with and without `--by`. Training and test labels are equally noisy."""
    for noise in NOISES:
        with_and_without_by(bench, "kldb", noise)
