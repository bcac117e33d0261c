"""What each part of `auto` is worth, by held-out accuracy on training data."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import peers
from harness import here, parts_of, row

from genreconf.estimator import GenreConfClassifier
from genreconf.model.tie_breaker import TieBreaker
from genreconf.training import plan

HEADER = "Set", "Held-out accuracy", "Change in points without..."
MOST_RECORDS = 8000
TEXTS = "naics", "kldb", "jobads", "onet", "esco", "msha", "clinc", "news20", "ftd", "brown"


def training_file(bench, name):
    if name in TEXTS:
        frame = peers.read(bench.file(name, "train")).rename(columns={"code": "label"})
    else:
        frame = pd.read_parquet(bench.featurised(name))
    path = bench.scratch / "sample.parquet"
    frame.sample(min(len(frame), MOST_RECORDS), random_state=0).to_parquet(path)
    return path, *parts_of(name)


def held_out_accuracy(bench, arguments):
    here("train", *arguments, "--model", bench.scratch / "model")
    strata = GenreConfClassifier.load(bench.scratch / "model").model_.expectations()["strata"]
    unseen = [own for name, own in strata.items() if name != "seen"]
    return np.average(
        [own["accuracy"] for own in unseen], weights=[own["records"] for own in unseen]
    )


def name_of(view, learner):
    return f"{learner} on {view.channels[0].kind}"


def members(bench):
    choose, views = plan.choose_views, []

    def choosing(left_out):
        def chosen(*arguments):
            views[:] = choose(*arguments)
            kept = (
                view._replace(
                    learners=tuple(x for x in view.learners if name_of(view, x) != left_out)
                )
                for view in views
            )
            return tuple(view for view in kept if view.learners)

        return patch.object(plan, "choose_views", chosen)

    for name in *TEXTS, "pdfs", "scans":
        arguments = training_file(bench, name)
        with choosing(None):
            whole = held_out_accuracy(bench, arguments)
        changes = {
            name_of(view, x): choosing(name_of(view, x)) for view in views for x in view.learners
        }
        if any(view.channels[0].is_dense for view in views):
            changes["tie-breaker"] = patch.object(TieBreaker, "decide", lambda _, __, odds: odds)
        cells = []
        for part, change in changes.items():
            with change:
                cells.append(f"{part} {100 * (held_out_accuracy(bench, arguments) - whole):+.1f}")
        row(name, f"{whole:.3f}", "; ".join(cells))
