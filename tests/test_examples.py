"""Training records as examples, against a dictionary of them."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from genreconf.features.fields import Fields, with_cached_terms
from genreconf.learners.base import WEIGHT_UNIT
from genreconf.settings import Settings
from genreconf.training.ensemble import fit_ensemble
from genreconf.training.examples import DistinctExamples
from genreconf.training.folds import in_memory
from genreconf.training.plan import Plan
from genreconf.training.statistics import dataset_stats


@pytest.mark.parametrize("is_carried", [False, True])
def test_equal_records_become_one_example_whatever_their_order_and_batches(is_carried):
    random = np.random.default_rng(0)
    texts = [f"word{first} word{second}" for first, second in random.integers(30, size=(5000, 2))]
    labels = random.choice(["a", "b", "c"], len(texts)).tolist()
    ids = [f"{number:04}" for number in range(len(texts))]
    reasons = pa.nulls(len(ids), pa.string())
    batch = pa.record_batch({"id": ids, "text0": texts, "label": labels, "reason": reasons})
    stats = dataset_stats(in_memory(batch), numbered=False, seed=0)
    plan = Plan.of(Settings.of({"learner": "linear", "examples": False}), stats, None, None)
    featuriser = fit_ensemble(in_memory(batch), plan).ensemble.views[0].featuriser
    given = with_cached_terms(plan.cached_channels if is_carried else [], batch)

    distinct = DistinctExamples([given], plan)
    examples, places = distinct.examples(featuriser), list(map(int, distinct.names().to_pylist()))
    pairs = list(zip(texts, labels, strict=True))
    copies = Counter(pairs)
    assert sorted(places) == sorted(map(pairs.index, copies))
    assert examples.copies.tolist() == [copies[pairs[place]] for place in places]
    assert (examples.weights == examples.copies * WEIGHT_UNIT).all()
    assert [plan.classes[number] for number in examples.classes] == [
        labels[first] for first in places
    ]
    assert (examples.vectors != featuriser.vectors(Fields(batch.take(places))).matrix).nnz == 0

    shuffled = given.take(random.permutation(len(given)))
    again = DistinctExamples([shuffled[:7], shuffled[:0], shuffled[7:]], plan)
    assert again.names() == distinct.names()
    assert (again.examples(featuriser).vectors != examples.vectors).nnz == 0
