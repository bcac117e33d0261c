"""The evidence for answers: the nearest training records, and the most influential words."""

import re

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.learners.base import IMPOSSIBLE
from genreconf.learners.neighbours import Neighbours
from genreconf.learners.search import ONE
from genreconf.model.model import Model
from genreconf.prediction.branches import Branches
from genreconf.records import Record

SHOWN = 3

_MAX_WORDS = 300  # Of a long text, only this many distinct words from the start are weighed.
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
        for row, nearest in enumerate(listed):
            nearest += sorted(lines[hits.starts[row] : hits.starts[row + 1]], reverse=True)[:SHOWN]
    return pa.array(listed, pa.list_(pa.string()))


def most_influential_words(
    model: Model, batch: pa.RecordBatch, answers: Array, branches: Branches | None = None
) -> pa.Array:
    """For each record, the words that by themselves favour its answer most, like `2.41 nurse`.

    A word's weight is the score of the answer, less the mean score of all classes, by the first
    learner that reads its field. At a level, the answer's score is the highest in its branch.
    """
    views = {
        channel.column: view
        for view in reversed(model.ensemble.views)
        for channel in view.featuriser.channels
    }

    def weights_of(name: str, words: list[str], answer: int) -> Array:
        view = views.get(name, model.ensemble.views[0])
        single = _single_words(batch, [(name, word) for word in ["", *words]])
        vectors = view.featuriser.vectors(model.ensemble.fields(single))
        blank, scores = np.split(view.learners[0].scores(vectors.matrix)[0], [1])
        gains = np.where(np.minimum(scores, blank) > IMPOSSIBLE / 2, scores - blank, 0)
        members = branches.representatives[:-1] == answer if branches else [answer]
        return gains[:, members].max(axis=1) - gains.mean(axis=1)

    texts = {name: text.fill_null("").to_pylist() for name, text in Record(batch).texts.items()}
    listed = []
    for row, answer in enumerate(answers):
        words: list[str] = []
        weights = np.zeros(0)
        for name, column in texts.items() if answer >= 0 else ():
            distinct = list(dict.fromkeys(_WORD.findall(column[row].lower())))[:_MAX_WORDS]
            words, weights = (
                words + distinct,
                np.append(weights, weights_of(name, distinct, answer)),
            )
        best = np.argsort(-weights, kind="stable")[:SHOWN]
        listed.append([f"{weights[i]:.2f} {words[i]}" for i in best if weights[i] > 0])
    return pa.array(listed, pa.list_(pa.string()))


def _single_words(batch: pa.RecordBatch, words: list[tuple[str, str]]) -> pa.RecordBatch:
    """One record for each word, which has that word in its field and nothing else."""
    columns = [
        pa.array([word if name == field.name else None for name, word in words], field.type)
        for field in batch.schema
    ]
    return pa.record_batch(columns, batch.schema)
