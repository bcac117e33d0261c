"""Scans of a genre that the model has not learned."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pages import WORDS, typed
from support import read_rows

from genreconf.features import layout
from genreconf.features.measures import Moments, Scaler
from genreconf.learners.base import Examples, Targets
from genreconf.learners.centroids import fit_centroids


def test_a_scan_with_known_words_but_a_strange_layout_is_not_auto(run):
    draw, size = np.random.default_rng(0), len(layout.describe(typed("Dear Sir")))
    layouts = {genre: draw.uniform(100, 150, size) for genre in WORDS}

    def write(name, count, spread):
        rows = [
            {
                "id": f"{genre}/{number}",
                "label": genre,
                "text": " ".join(draw.choice(WORDS[genre].split(), 12)),
                "_image": draw.normal(layouts[genre], spread).astype(np.uint8).tobytes(),
                "_evidence": "ocr",
            }
            for genre in WORDS
            for number in range(count)
        ]
        pq.write_table(pa.Table.from_pylist(rows), f"{name}.parquet")

    def statuses(name, spread):
        write(name, 30, spread)
        run("predict", f"{name}.parquet", "--model", "model", "--out", f"{name}.csv")
        return [row["reason"] or row["status"] for row in read_rows(f"{name}.csv")]

    write("training", 60, spread=10)
    run("train", "training.parquet", "--model", "model")
    assert statuses("usual", spread=10).count("auto") >= 0.7 * 90
    # These are still much nearer to their genre than to any other.
    assert set(statuses("strange", spread=20)) == {"unfamiliar"}


def test_centroid_scores_are_distances_in_the_variances_of_the_class():
    draw, classes = np.random.default_rng(0), np.arange(60) % 3
    shifts = 9 * classes[:, None]
    values = draw.normal(100 + shifts, 5 + shifts, (60, 8)).astype(np.uint8)
    moments = Moments()
    moments.add(values)
    scaler = Scaler.fit(moments, "squares", np.zeros(0, np.uint64), muted=2)
    vectors = scaler.vectors(values, np.ones(60, bool), 1)
    ones = np.ones(60, np.int64)
    learner = fit_centroids(Examples(vectors, classes, ones, ones), Targets.flat(3), 0)
    z_scores = ((values - scaler.means) / scaler.spreads).clip(-8, 8)[:, 2:]
    for number, scores in enumerate(learner.scores(vectors)[0].T):
        members = z_scores[classes == number]
        variances = (20 * members.var(axis=0) + 2) / 22 + 0.3
        distances = ((z_scores - members.mean(axis=0)) ** 2 / variances).mean(axis=1)
        np.testing.assert_allclose(scores, 1 - distances, atol=1e-4)
