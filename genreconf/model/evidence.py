"""The evidence for answers: the nearest training records, and the weightiest words."""

import re

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.batches import roles_of
from genreconf.learners.base import IMPOSSIBLE
from genreconf.learners.neighbours import Neighbours
from genreconf.learners.search import ONE
from genreconf.model.model import Model

SHOWN = 3

_MOST_WORDS = 300  # Of a long text, only the first so many different words are weighed.
_WORD = re.compile(r"[^\s,;:()\[\]/\"]+")


def nearest_records(model: Model, batch: pa.RecordBatch) -> pa.Array:
    """For each record, lines like `0.83 2221 17: staff nurse`. Empty if the model has no index."""
    listed: list[list[str]] = [[] for _ in range(len(batch))]
    for featuriser, learner in list(model.ensemble.learners(Neighbours))[:1]:
        hits = learner.nearest(featuriser.vectors(model.ensemble.fields(batch)).matrix, SHOWN)
        lines = [
            f"{similarity / ONE:.2f} {model.classes[number]} {name}".rstrip()
            for similarity, number, name in zip(
                hits.similarities, hits.classes, hits.names.to_pylist(), strict=True
            )
        ]
        for row, own in enumerate(listed):
            own += sorted(lines[hits.starts[row] : hits.starts[row + 1]], reverse=True)[:SHOWN]
    return pa.array(listed, pa.list_(pa.string()))


def weightiest_words(model: Model, batch: pa.RecordBatch, answers: Array) -> pa.Array:
    """For each record, the words that by themselves favour its answer most, like `2.41 nurse`.

    A word's weight is the first learner's score of the answer, less its mean score of all classes.
    """
    view = model.ensemble.views[0]

    def scores_of(words: list[tuple[str, str]]) -> Array:
        vectors = view.featuriser.vectors(model.ensemble.fields(_alone(batch, words)))
        return view.learners[0].scores(vectors.matrix)[0]

    blank = scores_of([("", "")])
    texts = {name: batch[name].fill_null("").to_pylist() for name in roles_of(batch.schema, "text")}
    listed = []
    for row, answer in enumerate(answers):
        found = (
            (name, word) for name, own in texts.items() for word in _WORD.findall(own[row].lower())
        )
        words = list(dict.fromkeys(found))[:_MOST_WORDS] if answer >= 0 else []
        scores = scores_of(words)
        gains = np.where(np.minimum(scores, blank) > IMPOSSIBLE / 2, scores - blank, 0)
        weights = gains[:, answer] - gains.mean(axis=1)
        best = np.argsort(-weights, kind="stable")[:SHOWN]
        listed.append([f"{weights[at]:.2f} {words[at][1]}" for at in best if weights[at] > 0])
    return pa.array(listed, pa.list_(pa.string()))


def _alone(batch: pa.RecordBatch, words: list[tuple[str, str]]) -> pa.RecordBatch:
    """One record for each word, which has that word in its field and nothing else."""
    columns = [
        pa.array([word if name == field.name else None for name, word in words], field.type)
        for field in batch.schema
    ]
    return pa.record_batch(columns, batch.schema)
