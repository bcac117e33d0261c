"""What each part of `auto` is worth, by held-out accuracy and coverage on training data."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import peers
from harness import here, parts_of, row

from genreconf.estimator import GenreConfClassifier
from genreconf.model.tie_breaker import TieBreaker
from genreconf.training import plan

HEADER = "Set", "Held-out accuracy (coverage at the target)", "Change in points without..."
MOST_RECORDS = 8000
SMALL_SET, SEEDS_OF_SMALL_SETS = (
    2000,
    3,
)  # With fewer records, one seed's coverage is mostly chance.
TEXTS = "naics", "kldb", "jobads", "onet", "esco", "msha", "clinc", "news20", "ftd", "brown"


def training_file(bench, name):
    if name in TEXTS:
        frame = peers.read(bench.file(name, "train")).rename(columns={"code": "label"})
    else:
        frame = pd.read_parquet(bench.featurised(name))
    path = bench.scratch / "sample.parquet"
    frame.sample(min(len(frame), MOST_RECORDS), random_state=0).to_parquet(path)
    return path, *parts_of(name)


def held_out_scores(bench, arguments, seeds):
    """The held-out accuracy and the share that is `auto` at the target, as means over seeds."""
    scores = []
    for seed in range(seeds):
        here("train", *arguments, "--seed", seed, "--model", bench.scratch / "model")
        strata = GenreConfClassifier.load(bench.scratch / "model").model_.expectations()["strata"]
        unseen = pd.DataFrame([stratum for name, stratum in strata.items() if name != "seen"])
        scores.append(np.average(unseen[["accuracy", "auto_share"]], 0, unseen.records))
    return np.mean(scores, axis=0)


def name_of(view, learner):
    return f"{learner} on {view.channels[0].kind}"


def without_member(left_out, chosen_views):
    """A context in which `auto` lacks a member. It lists all its views in `chosen_views`."""
    choose_views = plan.choose_views

    def choose_others(*arguments):
        chosen_views[:] = choose_views(*arguments)
        kept = (
            view._replace(learners=tuple(x for x in view.learners if name_of(view, x) != left_out))
            for view in chosen_views
        )
        return tuple(view for view in kept if view.learners)

    return patch.object(plan, "choose_views", choose_others)


def without_tie_breaker():
    return patch.object(TieBreaker, "decide", lambda _, __, probabilities: probabilities)


def members(bench):
    for name in *TEXTS, "pdfs", "scans":
        arguments, views = training_file(bench, name), []
        seeds = SEEDS_OF_SMALL_SETS if len(pd.read_parquet(arguments[0])) < SMALL_SET else 1
        with without_member(None, views):
            whole = held_out_scores(bench, arguments, seeds)
        parts = [name_of(view, learner) for view in views for learner in view.learners]
        changes = {part: without_member(part, []) for part in parts}
        if any(view.channels[0].is_dense for view in views):
            changes["tie-breaker"] = without_tie_breaker()
        cells = []
        for part, change in changes.items():
            with change:
                accuracy, coverage = 100 * (held_out_scores(bench, arguments, seeds) - whole)
            cells.append(f"{part} {accuracy:+.1f} ({coverage:+.1f})")
        row(name, f"{whole[0]:.3f} ({whole[1]:.3f})", "; ".join(cells))
