"""What each part of `auto` is worth, by held-out accuracy on training data."""

import time
from unittest.mock import patch

import numpy as np
import peers
from harness import PARTS, in_process, row
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neural_network import MLPClassifier

from genreconf.estimator import GenreConfClassifier
from genreconf.model.meta_classifier import FOLDS, MetaClassifier
from genreconf.model.tie_breaker import TieBreaker
from genreconf.training import plan

HEADER = "Set", "Held-out accuracy", "Change in points without..."
MOST_RECORDS = 8000
TEXTS = "naics", "kldb", "jobads", "onet", "esco", "msha", "clinc", "news20", "ftd", "brown"


def training_file(bench, name):
    if name in TEXTS:
        frame = peers.read(bench.file(name, "train")).rename(columns={"code": "label"})
    else:
        frame = bench.featurised(name)
    frame.sample(min(len(frame), MOST_RECORDS), random_state=0).to_parquet(bench.scratch / "t.pq")
    return bench.scratch / "t.pq", *(("--parts", PARTS[name]) if PARTS.get(name) else ())


def held_out_accuracy(bench, arguments):
    in_process("train", *arguments, "--model", bench.scratch / "model")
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


def network(bench):
    """The meta-classifier beside scikit-learn's, which judge each candidate by itself."""
    rivals = {
        "MLPClassifier": MLPClassifier(
            [32], early_stopping=True, n_iter_no_change=3, random_state=0
        ),
        "boosted trees": HistGradientBoostingClassifier(random_state=0),
    }
    for name in "naics", "kldb":
        with patch.object(MetaClassifier, "fit", side_effect=MetaClassifier.fit) as fit:
            held_out_accuracy(bench, training_file(bench, name))
        (names, features), given = fit.call_args
        present, right, folds = given["present"], given["right"], given["folds"]
        start = time.process_time()
        meta, odds = MetaClassifier.fit(names, features, **given)
        results = {"ours": (odds, time.process_time() - start)}
        scaled = (features - meta.means) * meta.scales
        for rival, learner in rivals.items():
            odds, start = np.zeros(right.shape), time.process_time()
            for fold in range(FOLDS):
                known, asked = (present & side[:, None] for side in (folds != fold, folds == fold))
                odds[asked] = learner.fit(scaled[known], right[known]).predict_proba(scaled[asked])[
                    :, 1
                ]
            results[rival] = odds, time.process_time() - start
        cells = []
        for rival, (odds, seconds) in results.items():
            accuracy = right[np.arange(len(odds)), odds.argmax(axis=1)].mean()
            cells.append(f"{rival} {accuracy:.3f} in {seconds:.1f} s")
        row(name, "; ".join(cells), "")


CASES = [members, network]
