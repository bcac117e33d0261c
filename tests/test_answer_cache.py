"""A coder scores a text once, and answers as if it scored every record."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from support import read_rows

from genreconf.locations import Location
from genreconf.prediction import scoring
from genreconf.prediction.answer_cache import AnswerCache
from genreconf.prediction.coder import Coder
from genreconf.storage import models


@pytest.fixture
def loaded(model):
    return models.load(Location.of(str(model)))


@pytest.fixture
def batches(example, loaded):
    """Texts by Zipf's law, in batches of many sizes."""
    texts = [None, "", *dict.fromkeys(row["text"] for row in read_rows(example / "new.csv"))][:200]
    random = np.random.default_rng(0)
    drawn = (random.zipf(1.1, size) % len(texts) for size in [0, 1, 300, 0, *range(1, 200, 9)])
    return [batch_of(pa.array(texts).take(own), loaded) for own in drawn]


def batch_of(texts, model):
    roles = dict.fromkeys(["id", "reason", *model.columns], pa.nulls(len(texts), pa.string()))
    return pa.record_batch(roles | {"text0": texts})


@pytest.fixture
def scored(monkeypatch):
    texts, answers = [], scoring.score

    def noting(model, batch, branches=None):
        texts.extend(batch["text0"].fill_null("").to_pylist())
        return answers(model, batch, branches)

    monkeypatch.setattr(scoring, "score", noting)
    return texts


@pytest.mark.parametrize("capacity", [1, 7, 64, 1000])
def test_a_cache_of_any_size_changes_no_answer_on_any_thread(loaded, batches, capacity):
    cache = AnswerCache(capacity)
    with ThreadPoolExecutor(4) as pool:
        cached = list(pool.map(lambda batch: scoring.answers_of(loaded, batch, cache), batches))
    for batch, found in zip(batches, cached, strict=True):
        for column, expected in zip(found, scoring.score(loaded, batch), strict=True):
            np.testing.assert_array_equal(column, expected, strict=True)


def test_a_coder_scores_each_text_once(loaded, batches, scored):
    coder = Coder(loaded, "2025-01-01")
    for batch in batches:
        coder.answers(batch)
    assert len(scored) == len(set(scored)) > 100


def test_a_coders_answers_are_neither_pickled_nor_passed_on_to_a_changed_one(
    loaded, batches, scored
):
    coder = Coder(loaded, "2025-01-01")
    coder.answers(batches[2])
    once = len(scored)
    pickle.loads(pickle.dumps(coder)).answers(batches[2])
    replace(coder, model=loaded.aiming_at(0.5)).answers(batches[2])
    assert len(scored) == 3 * once


def test_a_record_alone_gets_the_very_answer_that_it_gets_in_a_batch(loaded, batches):
    together = scoring.score(loaded, batches[2])
    for row in range(40):
        for alone, column in zip(
            scoring.score(loaded, batches[2][row : row + 1]), together, strict=True
        ):
            np.testing.assert_array_equal(alone[0], column[row])
